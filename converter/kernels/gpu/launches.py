"""Rewrites a program by its plan, so that each grid is a launch of lanes that carry nothing."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from converter.kernels.analysis.independence import Independence
from converter.kernels.analysis.reductions import identity
from converter.kernels.gpu.grids import Grid
from converter.kernels.gpu.plan import Plan
from converter.kernels.ir.builder import Step
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import INT64, Block, Loop, Value

#: The most lanes in a launch, and the most if each leaves a result. Past that, each takes several.
MOST_LANES, MOST_RESULTS = 1 << 30, 1 << 17
#: So many results are combined by one lane.
FAN = 512


class Launches(NamedTuple):
    """The lanes of a launch may run in any order, or at once.

    A failed check ends its lane, and the lowest such lane reports. A higher lane must then leave
    any loop that has no bound.
    """

    program: Block
    #: Each launch, with the buffers to which its additions must be atomic.
    sums: dict[Loop, list[Value]]


def launches_of(plan: Plan) -> Launches:
    launcher = _Launcher(plan)
    return Launches(launcher.program(plan.program), launcher.sums)


class _Launcher(Copier):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.build)
        self._ways = plan.choice.ways
        self.sums: dict[Loop, list[Value]] = {}

    def loop(self, loop: Loop) -> list[Value]:
        if (way := self._ways.get(loop)) is None or (grid := way.grid) is None:
            return super().loop(loop)
        build, found = self.build, grid.independence
        zero, one = build.index(0), build.index(1)
        lengths = {each: self._length(grid, each) for each in grid.loops}
        lengths[loop] = build.select(self.get(loop.starts), lengths[loop], zero)
        # An inner loop with no iterations keeps a lane, for the checks that precede it.
        widths = {each: build.apply("max", length, one) for each, length in lengths.items()}
        sides = (widths[each] for each in grid.loops[1:])
        count = functools.reduce(functools.partial(build.apply, "mul"), sides, lengths[loop])
        *faster, slowest = dict.fromkeys([grid.fastest, *grid.loops[::-1]])

        def point(number: Value, state: list[Value]) -> list[Value]:
            counters = {}
            for each in faster:
                counters[each] = build.apply("rem", number, widths[each])
                number = build.apply("div", number, widths[each])
            return self._iteration(grid.loops, counters | {slowest: number}, state)

        launch = _Launch(self, found, grid.keeps_order, self.all(list(found.sums)))
        most = MOST_RESULTS if loop.state else MOST_LANES
        return launch.run(count, most, self.all(loop.initial), point)

    def _length(self, grid: Grid, loop: Loop) -> Value:
        if not grid.has_fixed_length(loop):
            return self.build.index(loop.trips.high)
        trips = self.build.convert(self.get(loop.trips), INT64)
        return self.build.apply("max", trips, self.build.index(0))

    def _iteration(
        self, loops: Sequence[Loop], counters: dict[Loop, Value], state: list[Value]
    ) -> list[Value]:
        build, loop = self.build, loops[0]
        assert loop.counter is not None
        counter = build.convert(counters[loop], loop.counter.dtype)
        if len(loops) == 1:
            return self.iteration(loop, counter, state)[1:]
        self.replaced.update([(loop.counter, counter), *zip(loop.state, state, strict=True)])
        self.block(Block(loop.body.depth, loop.body.nodes[:-1]))
        trips, starts, *initial = self.all((inner := loops[1]).inputs)
        is_inside = build.apply("lt", counters[inner], build.convert(trips, INT64))
        run = functools.partial(self._iteration, loops[1:], counters, initial)
        test = build.apply("and", starts, is_inside)
        after = run() if test.equals(True) else build.place(build.branch(test, [run, initial.copy]))
        self.replaced.update(zip(inner.outputs, after, strict=True))
        return self.all(loop.following)


class _Launch(NamedTuple):
    launcher: _Launcher
    found: Independence
    #: Whether a lane that takes several points takes consecutive ones, so that lanes are in the
    #: points' order. If not, neighbouring lanes take neighbouring points.
    keeps_order: bool
    sums: list[Value]

    def run(self, count: Value, most: int, initial: list[Value], point: Step) -> list[Value]:
        """Gives the state after so many points. The lanes' results are combined in a tree."""
        build = self.launcher.build
        shape = (max(min(count.high, most), 2),)
        results = [build.allocate(shape, value.dtype) for value in initial]
        start = list(initial)
        for slot, name in self.found.reductions.items():
            start[slot] = build.constant(identity(name, start[slot].dtype), start[slot].dtype)
        lanes, work = (count, point) if count.high <= most else self._shared(count, most, point)

        def lane(number: Value, _: list[Value]) -> list[Value]:
            for buffer, item in zip(results, work(number, start), strict=True):
                build.store(buffer, item, [number], shape)
            return []

        def merge(number: Value, state: list[Value]) -> list[Value]:
            return self._merged(state, [build.load(x, [number], shape, x.dtype) for x in results])

        build.place(launch := build.repeat(lanes, [], lane))
        self.launcher.sums[launch] = self.sums
        if not initial:
            return []
        if shape[0] <= FAN:
            return build.place(build.repeat(lanes, initial, merge))
        lanes = build.clamped(lanes, 0, shape[0])
        return self._replace(sums=[]).run(lanes, -(-shape[0] // FAN), initial, merge)

    def _shared(self, count: Value, most: int, point: Step) -> tuple[Value, Step]:
        """The number of lanes, each of which has some points, and the work of one."""
        build, apply = self.launcher.build, self.launcher.build.apply

        def parts(total: Value, size: Value) -> Value:
            whole = build.plus(apply("div", build.plus(total, -1), size), 1)
            return build.select(apply("lt", build.index(0), total), whole, build.index(0))

        each = apply("max", parts(count, limit := build.index(most)), build.index(1))

        def work(number: Value, start: list[Value]) -> list[Value]:
            first = apply("mul", number, each) if self.keeps_order else number
            left, gap = apply("sub", count, first), 1 if self.keeps_order else most

            def step(turn: Value, state: list[Value]) -> Sequence[Value]:
                return point(apply("add", first, build.times(turn, gap)), state)

            own = apply("min", each, left) if self.keeps_order else parts(left, limit)
            return build.place(build.repeat(own, start, step))

        return parts(count, each) if self.keeps_order else apply("min", count, limit), work

    def _merged(self, state: list[Value], later: list[Value]) -> list[Value]:
        build, result = self.launcher.build, list(later)
        for slot, name in self.found.reductions.items():
            result[slot] = build.apply(name, state[slot], later[slot])
        for extreme in self.found.arg_extremes:
            pair = state[extreme.key], later[extreme.key]
            wins = build.apply("lt", *(pair if extreme.wins == "largest" else pair[::-1]))
            for slot in extreme.slots:
                result[slot] = build.select(wins, later[slot], state[slot])
        return result
