"""The operations that find each item of their result from a few items of their operands."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Operation, Value
from converter.kernels.ir.operations import ELEMENTWISE
from converter.kernels.lowering import items
from converter.kernels.lowering.arrays import Array, Computed, Index, Uniform, reshaped, transposed
from converter.sizes import dims

Recipe = Callable[[Builder, Operation, list[Array]], Array]


def scalar_of(build: Builder, array: Array) -> Value:
    return array.item([build.index(0)] * len(array.shape))


def start_within(build: Builder, start: Value, last: int) -> Value:
    """The nearest position from 0 to `last`."""
    return build.convert(build.clamped(start, 0, last), build.index_dtype)


def window_starts(build: Builder, node: Operation, starts: Sequence[Array]) -> list[Value]:
    axes = zip(starts, node.inputs[0].shape, node.sizes, strict=True)
    return [start_within(build, scalar_of(build, at), extent - size) for at, extent, size in axes]


def _elementwise(build: Builder, node: Operation, operands: list[Array]) -> Array:
    shape = node.output.shape

    def item(index: Index) -> Value:
        inputs = [operand.item(index) for operand in operands]
        return items.apply(build, node.name, inputs, node.output.dtype, node.params)

    if all(isinstance(operand, Uniform) for operand in operands):
        return Uniform(item([]), shape, node.output.dtype)
    operands = [_spread(build, x, shape, range(len(x.shape))) for x in operands]
    return Computed(build, node.output, operands, item, all(x.is_flat for x in operands))


def _spread(build: Builder, array: Array, shape: Sequence[int], axes: Sequence[int]) -> Array:
    if array.shape == tuple(shape) or isinstance(array, Uniform):
        return reshaped(build, array, shape)

    def item(index: Index) -> Value:
        pairs = zip(axes, array.shape, strict=True)
        return array.item([build.index(0) if size == 1 else index[axis] for axis, size in pairs])

    return Computed(build, Array(shape, array.dtype), [array], item)


def _iota(build: Builder, node: Operation, _: list[Array]) -> Array:
    axis, dtype = node.params["dimension"], node.output.dtype
    positions = Computed(build, node.output, [], lambda at: items.convert(build, at[axis], dtype))
    positions.has_positions = True
    return positions


def _trimmed(build: Builder, node: Operation, operands: list[Array]) -> Array:
    array, *lengths = operands
    if isinstance(array, Uniform) and type(array.size) is int:
        return array
    trimmed = copy.copy(array)
    pairs = zip(node.params["axes"], lengths, strict=True)
    trimmed.lengths = {
        axis: start_within(build, scalar_of(build, length), array.shape[axis])
        for axis, length in pairs
    }
    return trimmed


def _read(build: Builder, node: Operation, operands: list[Array]) -> Array:
    array, starts = operands[0], window_starts(build, node, operands[1:])

    def item(index: Index) -> Value:
        rest = iter(index)
        pairs = zip(starts, node.sizes, strict=True)
        return array.item([at if n == 1 else build.apply("add", at, next(rest)) for at, n in pairs])

    return Computed(build, node.output, [array], item)


def _slice(build: Builder, node: Operation, operands: list[Array]) -> Array:
    starts, steps = node.params["start_indices"], node.params["strides"]

    def item(index: Index) -> Value:
        axes = zip(index, starts, steps, strict=True)
        return operands[0].item([build.plus(build.times(at, by), first) for at, first, by in axes])

    return Computed(build, node.output, operands, item)


def _reversed(build: Builder, node: Operation, operands: list[Array]) -> Array:
    def item(index: Index) -> Value:
        index = list(index)
        for axis in node.params["dimensions"]:
            index[axis] = build.apply("sub", build.index(node.output.shape[axis] - 1), index[axis])
        return operands[0].item(index)

    return Computed(build, node.output, operands, item)


def pieces_of(build: Builder, node: Operation, operands: list[Array]) -> tuple[int, list[Array]]:
    """The axis along which arrays are joined, and those that are not empty."""
    if node.name == "concatenate":
        return node.params["dimension"], [piece for piece in operands if piece.size]
    axis, shape = node.params["axis"], node.output.shape
    return axis, [reshaped(build, x, (*shape[:axis], 1, *shape[axis + 1 :])) for x in operands]


def _joined(build: Builder, node: Operation, operands: list[Array]) -> Array:
    axis, pieces = pieces_of(build, node, operands)
    starts = [0, *itertools.accumulate(piece.shape[axis] for piece in pieces)]

    def item(index: Index) -> Value:
        at, found = index[axis], None
        for piece, start, stop in zip(pieces, starts, starts[1:], strict=False):
            if at.high >= dims.lowest(start) and at.low < dims.highest(stop):
                inside = start_within(build, build.plus(at, -start), stop - start - 1)
                own = piece.item([*index[:axis], inside, *index[axis + 1 :]])
                is_reached = build.apply("le", build.index(start), at)
                found = items.select(build, is_reached, own, found or own)
        return found or scalar_of(build, pieces[0])

    return Computed(build, node.output, pieces, item)


def _padded(build: Builder, node: Operation, operands: list[Array]) -> Array:
    array, filler = operands[0], scalar_of(build, operands[1])
    if not array.size:
        return Uniform(filler, node.output.shape, node.output.dtype)

    def item(index: Index) -> Value:
        place, tests = [], list[Value]()
        margins = node.params["padding_config"]
        for at, (before, _, between), size in zip(index, margins, array.shape, strict=True):
            at, step, last = build.plus(at, -before), between + 1, (size - 1) * (between + 1)
            inside = start_within(build, at, last)
            place.append(build.apply("div", inside, build.index(step)))
            tests += build.apply("le", build.index(0), at), build.apply("le", at, build.index(last))
            gap = build.apply("rem", inside, build.index(step))
            tests.append(build.apply("eq", gap, build.index(0)))
        return items.select(build, build.all_of(tests), array.item(place), filler)

    padded = Computed(build, node.output, [array], item)
    padded.has_positions = True
    return padded


def indexed_place(
    build: Builder,
    shape: Sequence[int],
    sizes: Sequence[int],
    offsets: dict[int, Value],
    starts: dict[int, Value],
) -> tuple[list[Value], Value]:
    """An item of a window of `sizes` that is moved inside the array, and whether it was inside."""
    place, tests = [], []
    for axis, (extent, size) in enumerate(zip(shape, sizes, strict=True)):
        given = starts.get(axis, build.index(0))
        start = start_within(build, given, extent - size)
        place.append(build.apply("add", start, offsets.get(axis, build.index(0))))
        tests.append(build.apply("le", build.constant(0, given.dtype), given))
        if given.high > dims.lowest(extent - size):
            tests.append(build.apply("le", given, build.constant(extent - size, given.dtype)))
    return place, build.all_of(tests)


def _gathered(build: Builder, node: Operation, operands: list[Array]) -> Array:
    (array, indices), params = operands, node.params
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    skipped = *numbers.collapsed_slice_dims, *numbers.operand_batching_dims
    window_axes = [axis for axis in range(len(sizes)) if axis not in skipped]

    def item(index: Index) -> Value:
        which = [at for axis, at in enumerate(index) if axis not in numbers.offset_dims]
        offsets = dict(zip(window_axes, (index[axis] for axis in numbers.offset_dims), strict=True))
        starts = {
            axis: indices.item([*which, build.index(position)])
            for position, axis in enumerate(numbers.start_index_map)
        }
        shared = numbers.operand_batching_dims, numbers.start_indices_batching_dims
        starts.update({axis: which[own] for axis, own in zip(*shared, strict=True)})
        place, is_inside = indexed_place(build, array.shape, sizes, offsets, starts)
        if params["mode"].name != "FILL_OR_DROP":
            return array.item(place)
        filler = items.constant(build, params["fill_value"], array.dtype)
        return items.select(build, is_inside, array.item(place), filler)

    return Computed(build, node.output, operands, item)


RECIPES: dict[str, Recipe] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "reshape": lambda build, node, x: reshaped(build, x[0], node.output.shape),
    "broadcast": lambda build, node, x: _spread(
        build, x[0], node.output.shape, node.params["axes"]
    ),
    "transpose": lambda build, node, x: transposed(build, x[0], node.params["permutation"]),
    "iota": _iota,
    "trim": _trimmed,
    "read": _read,
    "slice": _slice,
    "rev": _reversed,
    "concatenate": _joined,
    "stack": _joined,
    "pad": _padded,
    "gather": _gathered,
}
