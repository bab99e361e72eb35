"""Roughly how many cycles a lowered block takes, as scalars or in the lanes of vectors."""

from __future__ import annotations

import math
from collections.abc import Callable

from converter.kernels.analysis.strides import Strides
from converter.kernels.ir.graph import Block, Branch, Loop, Node, Operation, Value, behind
from converter.kernels.ir.operations import FROM_C
from converter.kernels.llvm.maths import VECTOR_FUNCTIONS
from converter.sizes import dims
from converter.sizes.dims import Dim

_SIMPLE, _ACCESS, _DIVISION, _CALL, _MISPREDICTION = 0.3, 0.5, 4.0, 25.0, 3.0
#: Bytes, and the cycles that reaching a line outside the cache costs when many are in flight.
_CACHED, _CACHE_LINE, _MISS = 1 << 18, 64, 3.0
#: The iterations that a loop is taken to have if its data decide that.
_BY_DATA, _BY_ARGUMENT = 16, 1000
_SUM_OF_LANES = 4


def expected_trips(loop: Loop) -> float:
    trips = loop.trips
    if loop.counter is None:
        return _BY_DATA
    if not loop.goes_on.equals(True):
        return min(trips.high, _BY_DATA if loop.body.depth > 1 else _BY_ARGUMENT)
    if isinstance(size := trips.form.in_sizes(), Dim):
        return dims.usual(size)
    if trips.low > trips.high / 2:
        return trips.low
    if any(x.depth and x.made_by("load") for x in behind([trips], lambda x: x.depth > 0)):
        return min(trips.high, _BY_DATA)
    return trips.high / 2 if trips.high < 2**24 else _BY_ARGUMENT


def size_behind(loop: Loop) -> Dim | int:
    """The size that its iterations grow with, if one stands for others. Otherwise 1."""
    if isinstance(size := loop.trips.form.in_sizes(), Dim):
        return size
    if loop.counter is None or expected_trips(loop) < _BY_ARGUMENT:
        return 1
    sources = list(behind([loop.trips], lambda _: True))
    limits = [unknown for x in sources for limit in x.limits for unknown, _ in limit.terms]
    return next((x.dim for x in (*sources, *limits) if x.dim is not None), 1)


def _is_call(node: Operation) -> bool:
    is_float_remainder = node.name == "rem" and node.output.dtype.kind == "f"
    return node.name in FROM_C or node.name == "complex_part" or is_float_remainder


def _is_division(node: Operation) -> bool:
    if node.name not in ("div", "rem", "sqrt"):
        return False
    return node.output.dtype.kind == "f" or node.inputs[-1].constant is None


def of_one(node: Operation) -> float:
    if node.name == "gemm":
        return dims.usual(math.prod(node.params["sizes"])) / 8
    if node.name in ("load", "store", "host"):  # A call of Python is mostly on a rare path.
        return _ACCESS
    return _CALL if _is_call(node) else _DIVISION if _is_division(node) else _SIMPLE


def recurrence(loop: Loop) -> float:
    """The cycles for which an iteration must wait on the one before."""
    waits = dict.fromkeys(loop.state, 0.0)
    for node in loop.body.nodes:
        if before := [waits[value] for value in node.uses() if value in waits]:
            waits.update(dict.fromkeys(node.outputs, max(before) + _latency(node)))
    read = {value for node in loop.body.nodes for value in node.uses()}
    pairs = zip(loop.state, loop.following, strict=True)
    return max((waits.get(after, 0) for before, after in pairs if before in read), default=0)


def _latency(node: Node) -> float:
    if not isinstance(node, Operation) or not node.outputs:
        return 4
    if _is_call(node) or _is_division(node):
        return 60 if _is_call(node) else 14
    return 3 if node.name == "load" or node.output.dtype.kind == "f" else 1


def misses(loop: Loop) -> float:
    """The cycles that an iteration loses by going down the columns of large arrays."""
    accesses = [
        node
        for node in loop.body.nodes
        if isinstance(node, Operation) and node.name in ("load", "store")
        if dims.usual(node.inputs[0].size) * node.inputs[0].dtype.itemsize > _CACHED
    ]
    if loop.counter is None or not accesses:
        return 0
    strides = Strides(loop)
    steps = [
        dims.usual(abs(strides.of_place(x) or 0)) * x.inputs[0].dtype.itemsize for x in accesses
    ]
    return _MISS * sum(step >= _CACHE_LINE for step in steps)


def of_scalars(block: Block, of_loop: Callable[[Loop], float]) -> float:
    total = 0.0
    for node in block.nodes:
        if isinstance(node, Operation):
            total += of_one(node)
        elif isinstance(node, Loop):
            total += of_loop(node)
        elif isinstance(node, Branch):
            total += _MISPREDICTION + sum(of_scalars(side, of_loop) for side in node.blocks) / 2
        else:
            total += _SIMPLE
    return total


def of_iteration(loop: Loop) -> float:
    return max(0.5 + of_scalars(loop.body, as_scalars), recurrence(loop))


def as_scalars(loop: Loop) -> float:
    return 0 if loop.is_rare else expected_trips(loop) * of_iteration(loop)


class VectorCosts:
    def __init__(self, strides: Strides, lanes: int, vector_bytes: int) -> None:
        self._strides, self._lanes, self._vector_bytes = strides, lanes, vector_bytes

    def _registers(self, value: Value) -> int:
        return math.ceil(self._lanes * int(value.dtype.itemsize) / self._vector_bytes)

    def of_iteration(self, loop: Loop, is_masked: bool) -> float:
        work = 1 + self._of_block(loop.body, is_masked)
        held = sum(self._registers(x) for x in loop.state if self._strides.of(x) is None)
        spilled = max(0, held - self._vector_bytes // 4)
        return max(work + 2 * spilled, recurrence(loop))

    def _of_block(self, block: Block, is_masked: bool) -> float:
        total = 0.0
        for node in block.nodes:
            if isinstance(node, Operation):
                total += self._of_operation(node, is_masked)
            elif isinstance(node, Loop):
                trips = expected_trips(node)
                if not self._strides.diverges(node):
                    total += trips * self.of_iteration(node, is_masked)
                else:  # All lanes wait for the last one.
                    masks = 3 + _ACCESS * sum(map(self._registers, node.state))
                    waiting = 1 + 0.12 * math.log2(self._lanes)
                    total += trips * waiting * (self.of_iteration(node, True) + masks)
            elif isinstance(node, Branch):
                diverges = self._strides.diverges(node)
                sides = sum(self._of_block(side, is_masked or diverges) for side in node.blocks)
                total += _MISPREDICTION + sides if diverges else sides / 2
            else:
                total += 1
        return total

    def _of_operation(self, node: Operation, is_masked: bool) -> float:
        strides, lanes = self._strides, self._lanes
        if node.name in ("load", "store"):
            registers = self._registers(node.inputs[1] if node.name == "store" else node.output)
            stride, is_private = strides.of_place(node), strides.is_private(node.inputs[0])
            if stride == 0 and not is_private:
                return _ACCESS + (registers + _SUM_OF_LANES) * bool(node.params.get("adds"))
            is_load = node.name == "load"
            if stride is not None and (stride == 0 if is_private else abs(stride) == 1):
                return (
                    registers * self._vector_bytes / 32 * (2 if is_masked and not is_load else 0.6)
                )
            if is_load and stride in (2, 3, 4) and not is_masked and not is_private:
                return registers * stride * 1.5
            return lanes * (1.0 if is_load else 3.0 if is_masked else 1.5)
        if not node.outputs or strides.of(node.output) is not None:
            return of_one(node)
        registers = max(map(self._registers, (node.output, *node.inputs)))
        if node.name in VECTOR_FUNCTIONS:
            return _CALL * registers
        if _is_call(node):
            return lanes * (of_one(node) + 1.5)
        if node.name in ("div", "rem") and node.output.is_index:
            return lanes * (1.25 if _is_division(node) else of_one(node) + 1.5)
        return registers * (_DIVISION * 1.25 if _is_division(node) else _ACCESS)
