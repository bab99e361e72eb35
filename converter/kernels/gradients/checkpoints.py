"""Reverses a loop whose tape would pass the budget, a segment at a time.

The state at the start of each segment is saved in a slot that the segment's last digit other than
zero selects, in some radix. Whatever segment has been reached, the slots then hold a state from
which the one before it is soon reached. Each digit of the number of segments costs one more run.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from converter.kernels.gradients.plans import Plan
from converter.kernels.gradients.tapes import Tapes, copy_row, new_array
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Loop, Node, Value
from converter.kernels.lowering.arrays import Stored

_MOST_BITS = 8
#: No loop lives to have more.
_MOST_SEGMENTS, _MOST_ITERATIONS = 2**32, 2**56

#: Takes the first iteration, their number, and the adjoints after them. Gives those before them.
Reverse = Callable[[Value, Value, list[Value]], list[Value]]


class _Reached(NamedTuple):
    """The segment that is on the tapes, its first iteration, and the one after its last."""

    segment: Value
    first: Value
    stop: Value


class Checkpoints:
    def __init__(self, build: Builder, plan: Plan, tapes: Tapes, loop: Loop) -> None:
        self._build, self._tapes, self._loop = build, tapes, loop
        self._length, self._stacked_bytes, self._buffers = plan.segments[loop]
        self._has_stacks = bool(tapes.stacks_in(loop.body))
        count = loop.trips.high if self._has_stacks else -(-loop.trips.high // self._length)
        digits = max(min(count, _MOST_SEGMENTS) - 1, 1).bit_length()
        size = sum(x.bytes for x in (*self._buffers, *loop.state, loop.trips))
        self._bits = min(max(int(math.log2(plan.budget.usual / size)), 1), _MOST_BITS, digits)
        self._slots = -(-digits // self._bits) << self._bits
        scalars = loop.trips, *loop.state
        self._scalars = [new_array(build, (self._slots,), x.dtype) for x in scalars]
        self._arrays = [new_array(build, (self._slots, x.size), x.dtype) for x in self._buffers]
        self._reached = [new_array(build, (), build.index_dtype) for _ in _Reached._fields]
        others = set(loop.uses()) - set(self._buffers)
        #: What they write is there already.
        self.needless: list[Node] = [
            x for x in loop.body.walk() if x.has_effects and not x.blocks and x.inputs[0] in others
        ]

    def run_first(self, forward: Copier, state: Sequence[Value]) -> list[Value]:
        zero = self._build.index(0)
        reached, state = self._run(forward, zero, zero, state, None)
        for cell, value in zip(self._reached, reached, strict=True):
            cell.set([], value)
        return state

    def reverse(self, forward: Copier, reverse: Reverse, adjoints: list[Value]) -> list[Value]:
        build, count = self._build, len(_Reached._fields)

        def body(_: Value | None, given: list[Value]) -> list[Value]:
            segment, first, stop = given[:count]
            length = build.clamped(build.apply("sub", stop, first), 0, self._length)
            adjoints = reverse(self._tamed(first), length, given[count:])
            goes_on = build.apply("lt", build.index(0), segment)
            sides = [lambda: self._run_up_to(forward, segment), lambda: [first, stop]]
            span = build.place(build.branch(goes_on, sides))
            return [goes_on, build.plus(segment, -1), *span, *adjoints]

        start = [*(cell.item([]) for cell in self._reached), *adjoints]
        return build.place(build.loop(None, build.true, start, body))[count:]

    def _tamed(self, iteration: Value) -> Value:
        return self._build.clamped(iteration, 0, min(self._loop.trips.high, _MOST_ITERATIONS))

    def _run_up_to(self, forward: Copier, later: Value) -> list[Value]:
        """Put the segment before `later` on the tapes. Gives its ends."""
        build, do = self._build, self._build.apply
        segment = do("sub", later, do("shift_left", build.index(1), self._shift_of(later)))
        slot = [self._slot_of(segment)]
        first, *state = (array.item(slot) for array in self._scalars)
        for buffer, array in zip(self._buffers, self._arrays, strict=True):
            copy_row(build, array, slot, Stored(build, forward.get(buffer), (buffer.size,)), [])
        return list(self._run(forward, segment, first, state, later)[0][1:])

    def _shift_of(self, segment: Value) -> Value:
        """The bits below its last digit other than zero."""
        build, do = self._build, self._build.apply
        below = build.plus(do("and", segment, do("neg", segment)), -1)
        zeros = do("and", do("population_count", below), build.index(63))
        return do("sub", zeros, do("rem", zeros, build.index(self._bits)))

    def _slot_of(self, segment: Value) -> Value:
        build, do, shift = self._build, self._build.apply, self._shift_of(segment)
        digit = do("and", do("shift_right_logical", segment, shift), build.index(2**self._bits - 1))
        level = build.times(do("div", shift, build.index(self._bits)), 2**self._bits)
        return build.clamped(do("add", level, digit), 0, self._slots - 1)

    def _run(
        self,
        forward: Copier,
        segment: Value,
        first: Value,
        state: Sequence[Value],
        end: Value | None,
    ) -> tuple[_Reached, list[Value]]:
        """Until the loop ends, or the segment `end` would start."""
        build, trips = self._build, forward.get(self._loop.trips)

        def body(_: Value | None, given: list[Value]) -> list[Value]:
            segment, _, first, *state = given
            self._save(forward, [self._slot_of(segment)], [first, *state])
            goes_on, count, *state = self._segment(forward, self._tamed(first), state)
            segment, stop = build.plus(segment, 1), build.apply("add", first, count)
            tests = [goes_on, build.apply("lt", stop, trips)]
            tests += [build.apply("lt", segment, end)] if end else []
            return [build.all_of(tests), segment, first, stop, *state]

        loop = build.loop(None, build.true, [segment, first, first, *state], body)
        segment, first, stop, *state = build.place(loop)
        return _Reached(build.plus(segment, -1), first, stop), state

    def _save(self, forward: Copier, slot: list[Value], scalars: Sequence[Value]) -> None:
        build = self._build
        for array, value in zip(self._scalars, scalars, strict=True):
            array.set(slot, value)
        for buffer, array in zip(self._buffers, self._arrays, strict=True):
            copy_row(build, Stored(build, forward.get(buffer), (buffer.size,)), [], array, slot)

    def _segment(self, forward: Copier, first: Value, state: list[Value]) -> list[Value]:
        """Gives whether the loop goes on, the iterations that have run, and the state."""
        build, loop, tapes = self._build, self._loop, self._tapes
        tapes.empty_stacks(loop.body)
        trips = build.clamped(build.apply("sub", forward.get(loop.trips), first), 0, self._length)
        is_whole = loop.runs_to_the_end and not self._has_stacks
        own = [] if is_whole else [build.true, build.index(0)]

        def body(row: Value | None, given: list[Value]) -> list[Value]:
            assert row is not None
            with tapes.at([row]):
                counter = build.apply("add", first, row)
                goes_on, *after = forward.iteration(loop, counter, given[len(own) :])
            if is_whole:
                return [goes_on, *after]
            most = build.index(self._stacked_bytes)
            has_room = build.apply("lt", tapes.stacked_bytes(loop.body), most)
            return [build.apply("and", goes_on, has_room), goes_on, build.plus(row, 1), *after]

        outputs = build.place(build.loop(trips, build.true, [*own, *state], body))
        return [build.true, trips, *outputs] if is_whole else outputs
