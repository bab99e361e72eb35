"""Chooses the loops that run in the lanes of vectors, and those that run on threads."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from converter.kernels.analysis import costs
from converter.kernels.analysis.independence import (
    Independence,
    independence_of,
    running_nodes,
    shared_accesses,
)
from converter.kernels.analysis.strides import Strides
from converter.kernels.analysis.undoing import Rows, rows_written_by
from converter.kernels.ir.graph import MOST_ITEMS, Block, Check, Loop, Operation
from converter.kernels.llvm.maths import VECTOR_FUNCTIONS
from converter.sizes import dims
from converter.sizes.dims import Whole

_MOST_LANES = 32
#: Vectors must gain this much, since the costs are rough.
_LEAST_GAIN = 1.25
#: Cycles: the least work that is worth waking threads for, and the least that one takes at a time.
WORTH_THREADS, _GRAIN = 24_000, 6_000
#: The bytes of the arrays that each lane has for itself.
_MOST_PRIVATE_BYTES = 16 << 20
_ENDLESS = 8 * MOST_ITEMS


@dataclass
class Way:
    """How a loop runs."""

    independence: Independence
    lanes: int = 1
    #: Whether the last iterations run in a vector too, under a mask.
    is_masked: bool = False
    strides: Strides | None = None
    #: For a loop on threads: the fewest iterations that are shared out, and the fewest in a chunk.
    threshold: int = 0
    grain: int = 0
    #: If the work of an iteration grows with this size, those two are for a size of 1.
    scale: Whole = 1
    #: What it puts back if it runs on threads and raises.
    saved: list[Rows] = field(default_factory=list)
    no_lanes: str | None = None
    no_threads: str | None = None
    cycles: float = 0
    #: For inner loops that each lane leaves when its data say: the cycles of one iteration, as
    #: scalars and in vectors. If too few lanes are busy for that to pay, the rest run one by one.
    wagers: dict[Loop, tuple[int, int]] = field(default_factory=dict)


def may_not_end(loop: Loop) -> bool:
    return loop.counter is None or loop.trips.high >= _ENDLESS


def has_checks(block: Block) -> bool:
    return any(isinstance(node, Check) for node in block.walk())


def _inner_loops(block: Block) -> list[Loop]:
    """Those with no other loop between them and the block."""
    found: list[Loop] = []
    for node in block.nodes:
        if isinstance(node, Loop):
            found.append(node)
        elif not isinstance(node, Check):
            found += [loop for side in node.blocks for loop in _inner_loops(side)]
    return found


def schedule(block: Block, vector_bytes: int) -> dict[Loop, Way]:
    scheduler = _Scheduler(vector_bytes)
    for loop in _inner_loops(block):
        scheduler.choose_lanes(loop)
        scheduler.choose_threads(loop)
    return scheduler.ways


class _Scheduler:
    def __init__(self, vector_bytes: int) -> None:
        self._vector_bytes = vector_bytes
        self.ways: dict[Loop, Way] = {}

    def _inside(self, loop: Loop) -> list[Way]:
        return [self.ways[node] for node in loop.body.walk() if node in self.ways]

    def choose_lanes(self, loop: Loop) -> float:
        """Gives the cycles that it then takes."""
        if loop.is_rare:
            return 0
        found = independence_of(loop)
        way = self.ways[loop] = Way(found, no_lanes=found.obstacle, no_threads=found.obstacle)
        trips = costs.expected_trips(loop)
        one = max(0.5 + costs.of_scalars(loop.body, self.choose_lanes), costs.recurrence(loop))
        way.cycles = 2 + trips * one
        way.no_lanes = way.no_lanes or _obstacle_to_lanes(loop)
        if not way.no_lanes:
            self._try_lanes(loop, way, trips)
        way.cycles += trips * costs.misses(loop)
        return way.cycles

    def _try_lanes(self, loop: Loop, way: Way, trips: float) -> None:
        strides, nodes = Strides(loop), list(running_nodes(loop.body))
        varying = [x for node in nodes for x in node.outputs if strides.of(x) is None]
        varying += [n.inputs[1] for n in nodes if isinstance(n, Operation) and n.name == "store"]
        widest = max((value.dtype.itemsize for value in varying), default=8)
        one = costs.of_iteration(loop)
        # An item must not depend on whether it is among the last, which C's library would compute.
        has_functions = any(
            isinstance(node, Operation)
            and node.name in VECTOR_FUNCTIONS
            and strides.of(node.output) is None
            for node in nodes
        )
        has_loops, full = any(isinstance(n, Loop) for n in nodes), self._vector_bytes // widest
        options = []
        for lanes in {min(max(full * n // 2, 2), _MOST_LANES) for n in (1, 2, 4, 8)}:
            vector = costs.VectorCosts(strides, lanes, self._vector_bytes)
            left = trips % lanes if loop.trips.constant is not None else min(trips, (lanes - 1) / 2)
            for is_masked in {
                bool(left) and has_functions,
                bool(left) and (has_functions or has_loops),
            }:
                each = vector.of_iteration(loop, is_masked)
                total = (trips - left) / lanes * each + (each if is_masked else left * one)
                total += 4 + len(loop.state) * lanes / 2
                # Wider code takes longer to compile.
                options.append((total * (1 + 0.07 * lanes / full), total, lanes, is_masked))
        _, total, lanes, is_masked = min(options)
        if total * _LEAST_GAIN > way.cycles:
            is_inner = any(inner.lanes > 1 for inner in self._inside(loop))
            way.no_lanes = "a loop inside it has them" if is_inner else "they would not be faster"
            return
        way.lanes, way.is_masked, way.strides, way.cycles = lanes, is_masked, strides, total
        vector = costs.VectorCosts(strides, lanes, self._vector_bytes)
        for node in nodes if not has_functions else ():
            if isinstance(node, Loop) and strides.of(node.goes_on) != 0:
                way.wagers[node] = (
                    round(costs.of_iteration(node)),
                    round(vector.of_iteration(node, True)),
                )
        for inner in self._inside(loop):
            inner.lanes, inner.no_lanes = 1, "a loop around it has them"
            inner.no_threads = inner.no_threads or "it runs in the lanes of a loop around it"

    def choose_threads(self, loop: Loop) -> None:
        if loop.is_rare:
            return
        way, trips = self.ways[loop], max(costs.expected_trips(loop), 1)
        each = way.cycles / trips
        # After an error in a `prange`, Numba does not say which iterations have run.
        if has_checks(loop.body) and not (loop.origin and loop.origin.is_independent):
            way.saved = (written := rows_written_by(loop)) or []
            saving = sum(dims.usual(rows.bytes_each) for rows in way.saved)
            if written is None or saving > each:
                way.no_threads = way.no_threads or "it writes to an argument, and may raise"
        if way.independence.sums:
            way.no_threads = way.no_threads or "two iterations may add to one item of an array"
        if not loop.goes_on.equals(True):
            way.no_threads = way.no_threads or "it may end early"
        if not way.no_threads and (
            loop.trips.high * each < WORTH_THREADS or loop.trips.high < 2 * way.lanes
        ):
            way.no_threads = "it is too little work"
        inner = _inner_loops(loop.body)
        if not way.no_threads and loop.trips.high < 8 and any(map(self._is_wide, inner)):
            way.no_threads = "a loop inside it has more iterations to share"
        if way.no_threads:
            for each_inner in inner:
                self.choose_threads(each_inner)
            return
        way.scale = self._scale_of(loop)
        each /= dims.usual(way.scale)
        way.threshold, way.grain = math.ceil(WORTH_THREADS / each), math.ceil(_GRAIN / each)
        for within in self._inside(loop):
            within.no_threads = "a loop around it has them"

    def _scale_of(self, loop: Loop) -> Whole:
        inner = [each for each in _inner_loops(loop.body) if each in self.ways]
        if not inner:
            return 1
        main = max(inner, key=lambda each: self.ways[each].cycles)
        return costs.size_behind(main) * self._scale_of(main)

    def _is_wide(self, loop: Loop) -> bool:
        way = self.ways.get(loop)
        return way is not None and not way.no_threads and way.cycles >= WORTH_THREADS


def _obstacle_to_lanes(loop: Loop) -> str | None:
    """At a failed check or a `break`, the lanes' iterations run again one by one."""
    body, nodes = loop.body, list(running_nodes(loop.body))
    private = [(dims.highest(x.size), x.dtype.itemsize) for node in nodes for x in node.outputs]
    if sum(size * width for size, width in private) > _MOST_PRIVATE_BYTES:
        return "each iteration has a large array of its own"
    if any(x.shape for node in nodes if isinstance(node, Loop) for x in node.state):
        return "a loop inside it swaps arrays"
    if any(node.origin and node.origin.is_draw for node in nodes):
        if any(isinstance(node, Operation) and node.name in VECTOR_FUNCTIONS for node in nodes):
            return "it draws random numbers, and so needs the very digits of C's functions"
    ends_early = not loop.goes_on.equals(True)
    if not ends_early and not has_checks(body):
        return None
    if any(isinstance(node, Loop) and may_not_end(node) for node in nodes):
        return "it may end early, and a loop inside it has no bound"
    last = max((at for at, n in enumerate(body.nodes) if has_checks(Block(0, [n]))), default=0)
    before = list(running_nodes(Block(0, body.nodes if ends_early else body.nodes[: last + 1])))
    everywhere = shared_accesses(nodes, body.depth)
    for buffer, accesses in shared_accesses(before, body.depth).items():
        is_read = any(x.name == "load" or x.params.get("adds") for x in everywhere[buffer])
        if any(node.name == "store" for node in accesses) and (
            is_read or ends_early or buffer.is_callers
        ):
            return "it writes to an array before it may end early"
    return None
