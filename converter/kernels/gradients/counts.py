"""Gives each loop of a lowered program a counter, and a value that says how often it has run."""

from __future__ import annotations

from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Loop, Value

NO_BOUND = 2**60


def count_of(loop: Loop) -> Value:
    return loop.trips if loop.runs_to_the_end else loop.outputs[-1]


class Counting(Copier):
    def loop(self, loop: Loop) -> list[Value]:
        build = self.build
        trips, starts, *initial = self.all(loop.inputs)
        trips = build.convert(trips, build.index_dtype) if loop.counter else build.index(NO_BOUND)
        trips = build.select(starts, build.apply("max", trips, build.index(0)), build.index(0))
        if trips.high <= 0:
            return initial
        count, more = len(initial), [] if loop.goes_on.equals(True) else [build.index(0)]

        def body(counter: Value | None, state: list[Value]) -> list[Value]:
            assert counter is not None
            own = loop.counter and build.convert(counter, loop.counter.dtype)
            return self.iteration(loop, own, state[:count]) + [build.plus(counter, 1)] * len(more)

        copy = build.loop(trips, build.true, [*initial, *more], body)
        copy.is_rare = loop.is_rare
        return build.place(copy)[:count]
