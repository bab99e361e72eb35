"""The loops that go through an array's items."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from converter.kernels.ir.affine import Affine
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.facts import inequalities
from converter.kernels.ir.graph import (
    Operation,
    Shape,
    Value,
    behind,
    form_of_size,
    operations_in,
    prune,
)
from converter.kernels.lowering import items
from converter.kernels.lowering.arrays import Array, Computed, Index, Stored, Uniform, flat_position
from converter.kernels.passes.narrowing import Literal, guard_of_change, holds, narrowed, tamed
from converter.sizes import dims

#: So many items are written out one by one.
_MOST_UNROLLED = 4

Step = Callable[[Index, list[Value]], Sequence[Value]]


def fold(build: Builder, shape: Shape, state: Sequence[Value], step: Step) -> list[Value]:
    """Calls `step` for each index in C order, with items as state."""
    dtypes = [item.dtype for item in state]

    def from_axis(index: Index, reals: list[Value]) -> list[Value]:
        if not (rest := shape[len(index) :]):
            return items.parts(step(index, items.joined(build, reals, dtypes)))
        if rest[0] == 1 or dims.usual(math.prod(rest)) <= _MOST_UNROLLED:
            for position in range(rest[0]):
                reals = from_axis([*index, build.index(position)], reals)
            return reals
        loop = build.repeat(rest[0], reals, lambda at, given: from_axis([*index, at], given))
        return narrowed(build, loop)

    if not math.prod(shape):
        return list(state)
    return items.joined(build, from_axis([], items.parts(state)), dtypes)


def each(build: Builder, shape: Shape, action: Callable[[Index], object]) -> None:
    def step(index: Index, state: list[Value]) -> list[Value]:
        action(index)
        return state

    fold(build, shape, [], step)


def walked(array: Array) -> Shape:
    """The shape with the fewest loops that reach all its items."""
    return (array.size,) if array.is_flat and array.shape and not array.lengths else array.shape


def within_lengths(build: Builder, array: Array, index: Index) -> list[Literal]:
    return [(build.apply("lt", index[axis], n), True) for axis, n in array.lengths.items()]


def set_if(build: Builder, guard: Sequence[Literal], target: Stored, at: Index, new: Value) -> None:
    """The loops around it then leave out the positions that fail the guard."""
    target.set(at, items.select(build, holds(build, guard), new, target.item(at)) if guard else new)


def _is_positional(literal: Literal, index: Index, depth: int) -> bool:
    """Whether the test compares positions with values from outside the loops."""
    unknowns = [unknown for form in inequalities(*literal) for unknown, _ in form.terms]
    return any(unknown in index for unknown in unknowns) and all(
        unknown in index or isinstance(unknown, Value) and unknown.depth <= depth
        for unknown in unknowns
    )


def mask_of(build: Builder, item: Value, index: Index, depth: int) -> tuple[list[Literal], Value]:
    """Tests on the index, and the one value from `depth` that the item has if any of them fails."""
    found: dict[Literal, Value] = {}
    for value in behind([item], lambda x: x.depth > depth and not x.made_by("load")):
        is_test = value.depth > depth and (value.made_by("lt") or value.made_by("le"))
        for literal in [(value, True), (value, False)] if is_test else ():
            if _is_positional(literal, index, depth):
                if filler := _unless(build, item, literal, depth, {}):
                    found[literal] = filler
    filler = next(iter(found.values()), item)
    return [literal for literal, value in found.items() if value is filler], filler


def _unless(
    build: Builder, value: Value, literal: Literal, depth: int, done: dict[Value, Value | None]
) -> Value | None:
    """What the value is if the test fails, if that is the same at each position."""
    maker = value.maker
    if value.depth <= depth:
        return value
    if value is literal[0]:
        return build.false if literal[1] else build.true
    if maker is None or maker.name == "load":
        return None
    if value not in done:
        inputs = [_unless(build, each, literal, depth, done) for each in maker.inputs]
        known = [each for each in inputs if each]
        if maker.name == "select_n" and inputs[0] and inputs[0].constant is not None:
            done[value] = inputs[1 + int(inputs[0].constant)]
        elif (decisive := {"and": build.false, "or": build.true}.get(maker.name)) in known:
            done[value] = decisive
        else:
            done[value] = build.like(maker, known) if len(known) == len(inputs) else None
    return done[value]


def fill(build: Builder, target: Stored, array: Array) -> None:
    def copy(at: Index) -> None:
        set_if(build, within_lengths(build, array, at), target, at, array.item(at))

    each(build, walked(array) if target.is_flat else array.shape, copy)


def keep(build: Builder, target: Stored, array: Array) -> Array:
    """The same items, from `target`. Those of a traced length's padding are not stored."""
    depth, forms = build.depth, list[Affine]()
    if array.has_positions and not array.lengths:
        with build.block():
            counters = [build.position_below(size) for size in array.shape]
            guard, filler = mask_of(build, array.item(counters), counters, depth)
            found = [form for literal in guard for form in inequalities(*literal)]
        forms = [tamed(build, form) for form in found]
    if not forms:
        fill(build, target, array)
        target.lengths = array.lengths
        return target

    def is_real(index: Index) -> Value:
        tests = []
        for form in forms:
            for counter, at in zip(counters, index, strict=True):
                form = form.substituted(counter, at.form)
            tests.append(build.apply("le", build.index(0), build.of_form(form)))
        return build.all_of(tests)

    def store(at: Index) -> None:
        set_if(build, [(is_real(at), True)], target, at, array.item(at))

    each(build, array.shape, store)
    kept = Computed(
        build, array, [target], lambda at: items.select(build, is_real(at), target.item(at), filler)
    )
    kept.has_positions = True
    return kept


class Window:
    """A block of a stored array that is about to be replaced. `starts` keep it inside."""

    def __init__(self, build: Builder, target: Stored, starts: Index, update: Array) -> None:
        if (
            update.shape == target.shape
            and update.is_flat
            and target.is_flat
            and not update.lengths
        ):
            target, starts = Stored(build, target.buffer, (target.size,)), [build.index(0)]
            self._shape = target.shape
        else:
            self._shape = update.shape
        self._build, self._target, self._starts, self._update = build, target, starts, update

    def _place(self, index: Index) -> list[Value]:
        return [self._build.apply("add", *pair) for pair in zip(self._starts, index, strict=True)]

    def _guard(self, index: Index, depth: int) -> list[Literal]:
        """The tests on the index that must hold for an item to change."""
        new, old = self._update.item(index), self._target.item(self._place(index))
        pairs = zip(items.parts([new]), items.parts([old]), strict=True)
        first, *others = (guard_of_change(*pair) or [] for pair in pairs)
        shared = [literal for literal in first if all(literal in other for other in others)]
        positional = [literal for literal in shared if _is_positional(literal, index, depth)]
        return positional + within_lengths(self._build, self._update, index)

    def write(self) -> None:
        build, update = self._build, self._update

        def copy(at: Index) -> None:
            guard = within_lengths(build, update, at)
            set_if(build, guard, self._target, self._place(at), update.item(at))

        each(build, self._shape, copy)

    def write_through(self, buffer: Value) -> None:
        """Find all the new items before any is written."""
        build, depth = self._build, self._build.depth
        spare = Stored(build, buffer, self._shape)

        def first(index: Index) -> None:
            set_if(build, self._guard(index, depth), spare, index, self._update.item(index))

        def second(index: Index) -> None:
            guard = self._guard(index, depth)
            set_if(build, guard, self._target, self._place(index), spare.item(index))

        each(build, self._shape, first)
        each(build, self._shape, second)

    def reads_what_it_writes(self) -> bool:
        """Whether a new item may depend on an old one that another new item replaces."""
        build, depth, buffer = self._build, self._build.depth, self._target.buffer
        if buffer not in self._update.buffers:
            return False
        with build.block():
            index = [build.position_below(size) for size in self._shape]
            test = holds(build, guard := self._guard(index, depth))
            bounds = [form for literal in guard for form in inequalities(*literal)]
            with build.block() as block:
                build.facts.assume(test, True)
                block.results = items.parts([self._update.item(index)])
                loads = [x for x in operations_in(prune(block), "load") if x.inputs[0] is buffer]
                return not all(self._is_harmless(load, index, bounds) for load in loads)

    def _is_harmless(self, load: Operation, index: Index, bounds: list[Affine]) -> bool:
        """An item is replaced only at an index where none of the `bounds` is negative."""
        read, shape = load.starts, load.params["shape"]
        place, own_shape = self._target.place(self._place(index))
        if self._target.dtype.kind == "c":
            read, shape = read[:-1], shape[:-1]
        if shape != own_shape:
            flat = (
                flat_position(self._build, *pair) for pair in ((read, shape), (place, own_shape))
            )
            return next(flat).form == next(flat).form
        axes = zip(self._starts, self._shape, index, self._target.shape, strict=True)
        spans = [(start, size, own) for start, size, own, extent in axes if extent != 1]
        proves, is_in_step = self._build.facts.proves, True
        for at, own, (start, size, position) in zip(read, place, spans, strict=True):
            offset = at.form - start.form
            of_axis = [x for x in bounds if [i for i in index if x.factor_of(i)] == [position]]
            there = [offset, form_of_size(size - 1) - offset]
            there += [form.substituted(position, offset) for form in of_axis]
            if any(proves(form * -1 - 1) for form in there):
                return True
            is_in_step &= size == 1 or at.form == own.form
        return is_in_step


def zero(build: Builder, like: Value | Array) -> Uniform:
    return Uniform(items.constant(build, 0, like.dtype), like.shape, like.dtype)
