"""Chooses which loops become lanes, which launch others, and which run in one lane."""

from __future__ import annotations

import enum
import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from converter.kernels.analysis import costs
from converter.kernels.gpu.additions import with_additions
from converter.kernels.gpu.dividing import Divider
from converter.kernels.gpu.grids import RESIDENT, Grid, grid_of, obstacle_to_lanes
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import INT64, Block, Branch, Loop, Node, Operation, operations_in
from converter.kernels.ir.simplifying import simplify

# These are assumptions, in a CPU's cycles. None has been measured on a GPU.
#: To start a launch, and to wait for a value from one.
LAUNCH, _WAIT = 15_000, 30_000
#: How many times longer one lane takes than one core, and what an atomic addition adds.
_SLOWER, _ATOMIC = 20, 10


class Role(enum.Enum):
    #: It is an axis of a grid.
    LANES = enum.auto()
    IN_EACH_LANE = enum.auto()
    #: The CPU runs it, and starts the launches in it.
    LAUNCHES = enum.auto()
    IN_ONE_LANE = enum.auto()


class Way(NamedTuple):
    role: Role
    grid: Grid | None = None
    #: Why it is not lanes.
    reason: str = ""


@dataclass
class Choice:
    """A way for each loop of some nodes, and the cycles that they then take."""

    launching: float = 0
    in_one_lane: float = 0
    in_lanes: float = 0
    ways: dict[Loop, Way] = field(default_factory=dict)

    @property
    def cycles(self) -> float:
        return self.launching + self.in_one_lane + self.in_lanes

    @property
    def is_one_lane(self) -> bool:
        return not self.launching

    def add(self, other: Choice, times: float = 1) -> None:
        self.launching += other.launching * times
        self.in_one_lane += other.in_one_lane * times
        self.in_lanes += other.in_lanes * times
        self.ways |= other.ways


class Plan(NamedTuple):
    build: Builder
    program: Block
    choice: Choice


def planned(program: Block) -> Plan:
    """For a lowered program that writes to no array of its caller's."""
    build = Builder(simplify, INT64)
    program = Divider(build).program(with_additions(build, Copier(build).program(program)))
    return Plan(build, program, _of_block(program))


def _of_block(block: Block) -> Choice:
    """Between launches, what touches memory needs a launch of one lane."""
    parts, total = [(node, _of_node(node)) for node in block.nodes], Choice()
    for _, part in parts:
        total.add(part)
    if not total.is_one_lane:
        for is_one_lane, group in itertools.groupby(parts, lambda pair: pair[1].is_one_lane):
            if is_one_lane and operations_in(Block(0, [x for x, _ in group]), "load", "store"):
                total.launching += LAUNCH
    return total


def _of_node(node: Node) -> Choice:
    if isinstance(node, Loop):
        return _of_loop(node)
    if isinstance(node, Branch):
        total = Choice()
        for side in node.blocks:
            total.add(_of_block(side), 1 / 2)
        total.launching += 0 if total.is_one_lane else _WAIT
        return total
    if not isinstance(node, Operation):
        return Choice()
    if node.name == "gemm":
        return Choice(LAUNCH, in_lanes=costs.of_one(node) * _SLOWER / RESIDENT)
    return Choice(_WAIT) if node.name == "host" else Choice(0, costs.of_one(node) * _SLOWER)


def _of_loop(loop: Loop) -> Choice:
    obstacle = obstacle_to_lanes(loop)
    options = [] if obstacle or loop.is_rare else [_as_lanes(grid_of(loop))]
    if not operations_in(loop.body, "gemm", "host"):
        ways = _for_all(loop.body, Way(Role.IN_ONE_LANE, reason="the loop around it is"))
        ways[loop] = Way(Role.IN_ONE_LANE, reason=obstacle or "it is too little work")
        options.append(Choice(0, costs.as_scalars(loop) * _SLOWER, 0, ways))
    if not (body := _of_block(loop.body)).is_one_lane:
        body.launching += 0 if loop.goes_on.equals(True) else _WAIT
        way = Way(Role.LAUNCHES, reason=obstacle or "they have more lanes")
        options.append(total := Choice(1, ways={loop: way}))
        total.add(body, 0 if loop.is_rare else costs.expected_trips(loop))
    return min(options, key=lambda option: option.cycles)


def _as_lanes(grid: Grid) -> Choice:
    *outer, innermost = grid.loops
    each = costs.of_iteration(innermost) + _ATOMIC * len(grid.independence.sums)
    each += sum(costs.of_scalars(Block(0, x.body.nodes[:-1]), costs.as_scalars) for x in outer)
    ways = _for_all(innermost.body, Way(Role.IN_EACH_LANE))
    ways |= dict.fromkeys(grid.loops, Way(Role.LANES, grid))
    rounds = math.ceil(grid.expected_points() / RESIDENT)
    return Choice(LAUNCH * (3 if innermost.state else 1), 0, rounds * each * _SLOWER, ways)


def _for_all(block: Block, way: Way) -> dict[Loop, Way]:
    return {node: way for node in block.walk() if isinstance(node, Loop)}
