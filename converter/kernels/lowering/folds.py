"""Reductions and products, each item of which is a loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from converter.kernels.analysis.reductions import identity
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import FLOAT32, FLOAT64, DType, Operation, Shape, Value
from converter.kernels.lowering import halves, items, loops
from converter.kernels.lowering.arrays import Array, Computed, Index, Stored, reshaped
from converter.kernels.lowering.recipes import Recipe
from converter.kernels.passes.narrowing import holds, narrowed
from converter.sizes import dims

COMBINED_BY = {
    **{f"reduce_{name}": name for name in ("and", "max", "min", "or", "xor")},
    **dict.fromkeys(["reduce_sum", "cumsum", "dot_general"], "add"),
    **dict.fromkeys(["reduce_prod", "cumprod"], "mul"),
    "cummax": "max",
    "cummin": "min",
}
#: A longer sum of float32 is kept in float64, or its error would pass that of NumPy's pairwise sum.
_LONGEST_NARROW_SUM = 1024
#: Past so many items, going down the columns of a matrix misses the caches at each step.
_LARGEST_BY_COLUMNS = 1 << 17
_STRIP = 1024


@dataclass
class Fold:
    """`result[outer]` combines `term(outer, inner)` for each `inner` in `shape`."""

    name: str
    result: Value
    shape: Shape
    term: Callable[[Index, Index], Value]
    sources: list[Array]
    #: Whether neighbours in the result's last axis come from neighbours in memory.
    goes_across: bool = False

    @property
    def dtype(self) -> DType:
        """That of the running value."""
        dtype = self.result.dtype
        if self.name == "add" and dtype in (FLOAT32, np.complex64):
            is_long = dims.highest(math.prod(self.shape)) > _LONGEST_NARROW_SUM
            return np.result_type(dtype, FLOAT64) if is_long else dtype
        return FLOAT32 if dtype == halves.HALF else dtype

    @property
    def is_by_rows(self) -> bool:
        """Whether to add whole rows to the result, in the order of memory."""
        is_large = dims.usual(self.result.size * math.prod(self.shape)) > _LARGEST_BY_COLUMNS
        is_plain = self.dtype == self.result.dtype and len(self.result.shape) == 1
        is_plain &= not any(source.has_positions for source in self.sources)
        return self.goes_across and is_large and is_plain and dims.usual(self.result.size) >= 64

    def start(self, build: Builder) -> Value:
        number = 0 if self.name == "add" else identity(self.name, self.dtype)
        return items.constant(build, number, self.dtype)

    def step(self, build: Builder, total: Value, outer: Index, inner: Index, depth: int) -> Value:
        term = items.convert(build, self.term(outer, inner), self.dtype)
        combined = items.apply(build, self.name, [total, term], self.dtype)
        if not any(source.has_positions for source in self.sources):
            return combined
        guard, filler = loops.mask_of(build, term, inner, depth)
        if filler is not self.start(build):
            return combined
        return items.select(build, holds(build, guard), combined, total)

    def computed(self, build: Builder) -> Array:
        def item(outer: Index) -> Value:
            depth = build.depth
            (total,) = loops.fold(
                build,
                self.shape,
                [self.start(build)],
                lambda inner, state: [self.step(build, state[0], outer, inner, depth)],
            )
            return items.convert(build, total, self.result.dtype)

        return Computed(build, self.result, self.sources, item)

    def add_rows(self, build: Builder, target: Stored) -> None:
        """In strips, which stay in the cache and can go to different threads."""
        size, depth, start = target.size, build.depth, self.start(build)
        usual = dims.usual(size)
        width = 16 * math.ceil(usual / math.ceil(usual / _STRIP / 2) / 2 / 16)

        def strip(number: Value, _: list[Value]) -> list[Value]:
            first = build.times(number, width)
            count = build.apply("sub", build.index(size), first)
            count = build.apply("min", count, build.index(width))

            def across(action: Callable[[Index], Value]) -> None:
                def update(offset: Value, _: list[Value]) -> list[Value]:
                    at = [build.apply("add", first, offset)]
                    target.set(at, action(at))
                    return []

                narrowed(build, build.repeat(count, [], update))

            def row(inner: Index) -> None:
                across(lambda at: self.step(build, target.item(at), at, inner, depth))

            across(lambda _: start)
            loops.each(build, self.shape, row)
            return []

        build.place(build.repeat((size + width - 1) // width, [], strip))


def merged(count: int, *parts: tuple[Sequence[int], Index]) -> list[Value]:
    """An index from the positions that each part gives for its axes."""
    given = {axis: at for axes, index in parts for axis, at in zip(axes, index, strict=True)}
    return [given[axis] for axis in range(count)]


def _others(array: Array, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(len(array.shape)) if axis not in axes]


def fold_of(build: Builder, node: Operation, operands: list[Array]) -> Fold:
    if node.name == "dot_general":
        return _product(build, node, *operands)
    array, axes = operands[0], sorted(node.params["axes"])
    if array.is_flat and len(axes) == len(array.shape) > 1:
        array, axes = reshaped(build, array, [array.size]), [0]
    kept, count = _others(array, axes), len(array.shape)
    return Fold(
        COMBINED_BY[node.name],
        node.output,
        tuple(array.shape[axis] for axis in axes),
        lambda outer, inner: array.item(merged(count, (kept, outer), (axes, inner))),
        [array],
        count - 1 in kept,
    )


def _product(build: Builder, node: Operation, left: Array, right: Array) -> Fold:
    summed, batch = node.params["dimension_numbers"]
    free = [_others(x, [*summed[side], *batch[side]]) for side, x in enumerate((left, right))]
    shared, dtype = len(batch[0]), node.output.dtype
    held = FLOAT32 if dtype == halves.HALF else dtype

    def term(outer: Index, inner: Index) -> Value:
        own = outer[shared : shared + len(free[0])], outer[shared + len(free[0]) :]
        factors = []
        for side, array in enumerate((left, right)):
            parts = (batch[side], outer[:shared]), (free[side], own[side]), (summed[side], inner)
            factors.append(items.convert(build, array.item(merged(len(array.shape), *parts)), held))
        return items.apply(build, "mul", factors, held)

    last = 1 if free[1] else 0
    goes_across = len((left, right)[last].shape) - 1 in free[last]
    shape = tuple(left.shape[axis] for axis in summed[0])
    return Fold("add", node.output, shape, term, [left, right], goes_across)


def _best_position(build: Builder, node: Operation, operands: list[Array]) -> Array:
    """The first place of the extreme, or of a NaN. Two plain reductions can both use vectors."""
    (array,), (axis,), name = operands, node.params["axes"], node.name.removeprefix("arg")
    length, do = array.shape[axis], build.apply

    def item(outer: Index) -> Value:
        def at(inner: Index) -> Value:
            return array.item([*outer[:axis], *inner, *outer[axis:]])

        first = at([build.index(0)])
        (best,) = loops.fold(
            build,
            (length,),
            [first],
            lambda i, s: [items.apply(build, name, [*s, at(i)], first.dtype)],
        )

        def earliest(inner: Index, state: list[Value]) -> list[Value]:
            own = at(inner)
            is_best = do("or", do("eq", own, best), do("ne", own, own))
            return [do("min", state[0], build.select(is_best, inner[0], build.index(length - 1)))]

        (found,) = loops.fold(build, (length,), [build.index(length - 1)], earliest)
        return build.convert(build.clamped(found, 0, length - 1), node.output.dtype)

    return Computed(build, node.output, operands, item)


def accumulate(build: Builder, node: Operation, array: Array, target: Stored) -> None:
    axis, name, dtype = node.params["axis"], COMBINED_BY[node.name], node.output.dtype
    length = array.shape[axis]

    def line(outer: Index) -> None:
        def step(inner: Index, state: list[Value]) -> list[Value]:
            at = inner[0]
            at = build.apply("sub", build.index(length - 1), at) if node.params["reverse"] else at
            index = [*outer[:axis], at, *outer[axis:]]
            total = items.apply(build, name, [*state, array.item(index)], dtype)
            target.set(index, total)
            return [total]

        loops.fold(build, (length,), [items.constant(build, identity(name, dtype), dtype)], step)

    loops.each(build, (*array.shape[:axis], *array.shape[axis + 1 :]), line)


def true_positions(build: Builder, mask: Array, count: Value, target: Stored) -> Array:
    """The places at which the mask holds, and then zeros."""
    depth = build.depth

    def note(index: Index, state: list[Value]) -> list[Value]:
        # Written whether the mask holds or not, which saves a branch. The count is never ahead.
        guard, otherwise = loops.mask_of(build, flag := mask.item(index), index, depth)
        guard = guard if otherwise is build.false else []
        loops.set_if(build, guard, target, state, build.convert(index[0], target.dtype))
        more = build.apply("add", state[0], build.convert(flag, build.index_dtype))
        return [build.select(holds(build, guard), more, state[0])]

    loops.fold(build, mask.shape, [build.index(0)], note)
    count = build.convert(build.clamped(count, 0, mask.size), build.index_dtype)

    def item(index: Index) -> Value:
        position = build.clamped(target.item(index), 0, mask.size - 1)
        is_real = build.apply("lt", index[0], count)
        return build.select(is_real, position, build.constant(0, target.dtype))

    positions = Computed(build, target, [target], item)
    positions.has_positions = True
    return positions


FOLDS = frozenset(name for name in COMBINED_BY if not name.startswith("cum"))
SEARCHES: dict[str, Recipe] = dict.fromkeys(["argmax", "argmin"], _best_position)
