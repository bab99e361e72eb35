"""Puts a plan into words."""

from __future__ import annotations

from typing import Any

from converter.kernels.analysis import costs
from converter.kernels.gpu.grids import Grid
from converter.kernels.gpu.plan import Choice, Role, Way, planned
from converter.kernels.ir.graph import Loop
from converter.kernels.kernel import Kernel

#: The cores that a GPU has to beat, and the cycles in which a byte goes to it or comes back.
_CORES, _COPY = 4, 0.15


class Outlook:
    """What the kernels of one program would gain."""

    def __init__(self, copied_bytes: int) -> None:
        self._copying, self._on_gpu, self._on_cpu = copied_bytes * _COPY, Choice(), 0.0
        #: Whether all of the program is in its kernels, and whether they hold any of its loops.
        self.is_whole, self._has_loops = True, False

    def descriptions(self, kernel: Kernel) -> list[tuple[Any, str]]:
        """Count a kernel in. For each place in the framework's program, how its loops would run."""
        choice, ways = planned(kernel.program).choice, kernel.ways
        self._on_gpu.add(choice)
        self._on_cpu += costs.of_scalars(
            kernel.program, lambda x: ways[x].cycles if x in ways else 0
        )
        heaviest = {
            id(loop.origin.place): (loop.origin.place, _in_words(loop, choice.ways[loop]))
            for loop in sorted(choice.ways, key=costs.as_scalars)
            if loop.origin and not loop.is_rare
        }
        self._has_loops |= bool(heaviest)
        return list(heaviest.values())

    def verdict(self) -> str:
        gpu = self._on_gpu
        if not self.is_whole:
            return "Part of it has no plan, so there is no estimate of what it would gain."
        if (gpu.cycles + self._copying) * _CORES < self._on_cpu:
            return "Its loops have enough parallel work to gain. That is an estimate."
        if not self._has_loops:
            return "It has too little parallel work to gain: no loop is left after tracing."
        _, cause = max(
            (gpu.in_one_lane, "most of the work is in one lane"),
            (gpu.in_lanes, "it has too few lanes to fill a GPU"),
            (gpu.launching, "most of the time would go on launches"),
            (self._copying, "most of the time would go on copying its arrays"),
        )
        return f"Its loops have too little parallel work to gain: {cause}. That is an estimate."


def _in_words(loop: Loop, way: Way) -> str:
    if way.grid:
        return _of_lanes(loop, way.grid)
    if way.role is Role.LAUNCHES:
        waits = "" if loop.goes_on.equals(True) else "; each iteration waits for its test"
        return f"launches its inner loops in turn, because {way.reason}{waits}"
    return (
        "inside each lane" if way.role is Role.IN_EACH_LANE else f"one lane, because {way.reason}"
    )


def _of_lanes(loop: Loop, grid: Grid) -> str:
    if loop is not grid.loops[0]:
        return "lanes, with the loop around it"
    is_known = all(x.trips.constant is not None or not grid.has_fixed_length(x) for x in grid.loops)
    parts = [f"{grid.expected_points():,.0f} lanes" if is_known else "lanes"]
    parts[0] += f", over {len(grid.loops)} nested loops" * (len(grid.loops) > 1)
    parts += ["their results combine in a tree"] * bool(loop.state)
    parts += ["additions to one item are atomic"] * bool(grid.independence.sums)
    return "; ".join(parts)
