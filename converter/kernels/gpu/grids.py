"""The nests whose iterations can all be lanes of one launch."""

from __future__ import annotations

import math
from dataclasses import dataclass

from converter.kernels.analysis import costs
from converter.kernels.analysis.independence import (
    CALLS_BLAS,
    Independence,
    independence_of,
    running_nodes,
)
from converter.kernels.analysis.schedule import has_checks
from converter.kernels.analysis.strides import Strides
from converter.kernels.ir.graph import Block, Check, Loop, Node, Operation, Value
from converter.sizes import dims

#: The lanes that run at once, and the bytes of the arrays that they have for themselves.
RESIDENT, _MOST_PRIVATE_BYTES = 1 << 14, 1 << 30
#: Where an inner loop's length varies, it may have so many times the lanes that it needs.
_MOST_WASTE = 4
_MOST_POINTS = 2**62


@dataclass
class Grid:
    #: Outermost first. Each but the last ends with the next.
    loops: list[Loop]
    independence: Independence
    #: The loop in whose counter neighbouring lanes differ.
    fastest: Loop

    @property
    def keeps_order(self) -> bool:
        """Whether the lanes' numbers must say which failure, or which best value, came first."""
        outer = self.loops[0]
        return has_checks(outer.body) or len(self.independence.reductions) < len(outer.state)

    def has_fixed_length(self, loop: Loop) -> bool:
        """If not, it gets lanes for its greatest length, and those past its end are idle."""
        return loop.trips.depth < self.loops[0].body.depth

    def expected_points(self) -> float:
        return math.prod(
            costs.expected_trips(loop) if self.has_fixed_length(loop) else loop.trips.high
            for loop in self.loops
        )


def obstacle_to_lanes(loop: Loop) -> str | None:
    if obstacle := independence_of(loop).obstacle:
        is_product = obstacle == CALLS_BLAS
        return "a matrix product in it is a launch of its own" if is_product else obstacle
    if not loop.goes_on.equals(True):
        return "it may end early"
    if any(value.shape for value in loop.state):
        return "it carries an array"
    buffers = [x for node in running_nodes(loop.body) for x in node.outputs if x.shape]
    private = sum(dims.highest(x.size) * x.dtype.itemsize for x in buffers)
    if private * min(loop.trips.high, RESIDENT) > _MOST_PRIVATE_BYTES:
        return "each iteration has a large array of its own"
    return None


def repeatable(body: Block) -> set[Node]:
    """The operations that give one iteration the same value whenever they run."""
    written = {x.inputs[0] for x in body.walk() if isinstance(x, Operation) and x.has_effects}
    found, changing = set[Node](), set[Value]()
    for node in body.nodes:
        is_pure = isinstance(node, Operation) and not node.has_effects and node.name != "allocate"
        if is_pure and changing.isdisjoint(node.inputs) and written.isdisjoint(node.inputs):
            found.add(node)
        else:
            changing.update(node.outputs)
    return found


def grid_of(loop: Loop) -> Grid:
    """For a loop that has no `obstacle_to_lanes`."""
    grid = Grid([loop], independence_of(loop), loop)
    while inner := _next_axis(grid):
        grid.loops.append(inner)
        for buffer, additions in independence_of(inner).sums.items():
            grid.independence.sums.setdefault(buffer, additions)
    axes = grid.loops[-1:] if grid.keeps_order else grid.loops[::-1]
    grid.fastest = min(axes, key=_scattered_accesses)
    return grid


def _next_axis(grid: Grid) -> Loop | None:
    outer = grid.loops[-1]
    if not outer.body.nodes:
        return None
    *before, inner = outer.body.nodes
    if not isinstance(inner, Loop) or inner.is_rare or obstacle_to_lanes(inner):
        return None
    again = repeatable(outer.body)
    if not all(node in again or isinstance(node, Check) for node in before):
        return None
    passed_on = set(zip(inner.initial, inner.outputs, strict=True))
    if passed_on != set(zip(outer.state, outer.following, strict=True)):
        return None
    if len(outer.state) != len(inner.state):
        return None
    if not grid.has_fixed_length(inner):
        if inner.trips.high > _MOST_WASTE * costs.expected_trips(inner):
            return None
    points = math.prod(max(loop.trips.high, 1) for loop in (*grid.loops, inner))
    return inner if points < _MOST_POINTS else None


def _scattered_accesses(loop: Loop) -> int:
    strides = Strides(loop)
    return sum(
        strides.of_place(node) not in (-1, 0, 1)
        for node in running_nodes(loop.body)
        if isinstance(node, Operation) and node.name in ("load", "store")
    )
