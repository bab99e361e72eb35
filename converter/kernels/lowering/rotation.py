"""A loop in which buffers change places, as in `old, new = new, old`, so that none is copied."""

from __future__ import annotations

import functools
import math

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Loop, Operation, Value
from converter.kernels.lowering import loops
from converter.kernels.lowering.arrays import Index, Stored

_MOST_TRIPS = 2**60


class _Rotator(Copier):
    def operation(self, node: Operation, inputs: list[Value]) -> Value:
        is_carried = node.name == "allocate" and node.output in self.replaced
        return self.replaced[node.output] if is_carried else super().operation(node, inputs)


def _cycles(moves: dict[Value, Value]) -> list[list[Value]]:
    """Each buffer takes over from the next. A spare comes last, and takes over from the first."""
    cycles: list[list[Value]] = []
    for first in sorted(moves, key=lambda home: home in moves.values()):
        if not any(first in cycle for cycle in cycles):
            cycles.append(cycle := [first])
            while (following := moves.get(cycle[-1], first)) is not first:
                cycle.append(following)
    return cycles


def rotating(build: Builder, loop: Loop, moves: dict[Value, Value], unrolls: bool) -> list[Value]:
    """Place the loop. After an iteration, each home's array is in the buffer that `moves` gives.

    If it `unrolls`, each access names its buffer, as a reverse sweep needs.
    """
    cycles, count = _cycles(moves), len(loop.state)
    real = {x: x if x in moves else build.allocate(x.shape, x.dtype) for c in cycles for x in c}
    outputs = (_unrolled if unrolls else _with_buffers_as_state)(build, loop, cycles, real)
    build.origin = None
    for cycle, turn in zip(cycles, outputs[-len(cycles) :], strict=True):
        for turns in range(1, len(cycle)):
            places = zip(cycle, [*cycle[turns:], *cycle[:turns]], strict=True)
            back = {home: real[place] for home, place in places if home in moves}
            test = build.apply("eq", turn, build.index(turns))
            build.place(build.branch(test, [functools.partial(_move_back, build, back), list]))
    return outputs[:count]


def _with_buffers_as_state(
    build: Builder, loop: Loop, cycles: list[list[Value]], real: dict[Value, Value]
) -> list[Value]:
    """Gives the state, and last how far each cycle has turned."""
    count = len(loop.state)

    def body(counter: Value | None, state: list[Value]) -> list[Value]:
        current = dict(zip(real, state[count:], strict=False))
        results = _Rotator(build, current).iteration(loop, counter, state[:count])
        results += [current[buffer] for cycle in cycles for buffer in [*cycle[1:], cycle[0]]]
        for cycle, turn in zip(cycles, state[count + len(real) :], strict=True):
            is_last = build.apply("eq", turn, build.index(len(cycle) - 1))
            results.append(build.select(is_last, build.index(0), build.plus(turn, 1)))
        return results

    initial = [*loop.initial, *real.values(), *[build.index(0)] * len(cycles)]
    return build.place(build.loop(loop.counter and loop.trips, loop.starts, initial, body))


def _unrolled(
    build: Builder, loop: Loop, cycles: list[list[Value]], real: dict[Value, Value]
) -> list[Value]:
    """Each iteration is a whole turn of all the cycles, unless the loop ends before that."""
    period, count = math.lcm(*map(len, cycles)), len(loop.state)
    trips = build.convert(loop.trips, build.index_dtype)
    is_even = trips.constant is not None and not trips.low % period

    def from_step(step: int, number: Value | None, state: list[Value]) -> list[Value]:
        current = {x: real[c[(at + step) % len(c)]] for c in cycles for at, x in enumerate(c)}
        counter = number and build.plus(build.times(number, period), step)
        own = counter and build.convert(counter, loop.trips.dtype)
        goes_on, *state = _Rotator(build, current).iteration(loop, own, state)
        turns = [build.index((step + 1) % len(cycle)) for cycle in cycles]
        if step + 1 == period:
            return [goes_on, *state, *turns]
        if counter and not is_even:
            goes_on = build.apply("and", goes_on, build.apply("lt", build.plus(counter, 1), trips))
        if goes_on.equals(True):
            return from_step(step + 1, number, state)
        sides = [lambda: from_step(step + 1, number, state), lambda: [build.false, *state, *turns]]
        flag, *outputs = build.place(build.branch(goes_on, sides))
        return [build.true if loop.goes_on.equals(True) else flag, *outputs]

    rounds = build.plus(build.clamped(trips, 0, _MOST_TRIPS), period - 1)
    rounds = build.apply("div", rounds, build.index(period))
    initial = [*loop.initial, *[build.index(0)] * len(cycles)]
    copy = build.loop(
        loop.counter and rounds, loop.starts, initial, lambda at, x: from_step(0, at, x[:count])
    )
    outputs = build.place(copy)
    return outputs[:count] + (initial if is_even and loop.runs_to_the_end else outputs)[count:]


def _move_back(build: Builder, places: dict[Value, Value]) -> list[Value]:
    shape = (next(iter(places)).size,)

    def move(index: Index) -> None:
        found = [Stored(build, place, shape).item(index) for place in places.values()]
        for home, item in zip(places, found, strict=True):
            Stored(build, home, shape).set(index, item)

    loops.each(build, shape, move)
    return []
