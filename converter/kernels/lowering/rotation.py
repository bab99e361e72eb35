"""A loop in which buffers change places, as in `old, new = new, old`, so that none is copied."""

from __future__ import annotations

import functools

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Loop, Operation, Value
from converter.kernels.lowering import loops
from converter.kernels.lowering.arrays import Index, Stored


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


def rotating(build: Builder, loop: Loop, moves: dict[Value, Value]) -> list[Value]:
    """Place the loop. After an iteration, each home's array is in the buffer that `moves` gives."""
    cycles, count = _cycles(moves), len(loop.state)
    names = [buffer for cycle in cycles for buffer in cycle]
    real = {x: x if x in moves else build.allocate(x.shape, x.dtype) for x in names}

    def body(counter: Value | None, state: list[Value]) -> list[Value]:
        current = dict(zip(names, state[count:], strict=False))
        results = _Rotator(build, current).iteration(loop, counter, state[:count])
        results += [current[buffer] for cycle in cycles for buffer in [*cycle[1:], cycle[0]]]
        for cycle, turn in zip(cycles, state[count + len(names) :], strict=True):
            is_last = build.apply("eq", turn, build.index(len(cycle) - 1))
            results.append(build.select(is_last, build.index(0), build.plus(turn, 1)))
        return results

    initial = [*loop.initial, *real.values(), *[build.index(0)] * len(cycles)]
    outputs = build.place(build.loop(loop.counter and loop.trips, loop.starts, initial, body))
    build.origin = None
    for cycle, turn in zip(cycles, outputs[count + len(names) :], strict=True):
        for turns in range(1, len(cycle)):
            places = zip(cycle, [*cycle[turns:], *cycle[:turns]], strict=True)
            back = {home: real[place] for home, place in places if home in moves}
            test = build.apply("eq", turn, build.index(turns))
            build.place(build.branch(test, [functools.partial(_move_back, build, back), list]))
    return outputs[:count]


def _move_back(build: Builder, places: dict[Value, Value]) -> list[Value]:
    shape = (next(iter(places)).size,)

    def move(index: Index) -> None:
        found = [Stored(build, place, shape).item(index) for place in places.values()]
        for home, item in zip(places, found, strict=True):
            Stored(build, home, shape).set(index, item)

    loops.each(build, shape, move)
    return []
