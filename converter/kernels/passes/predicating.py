"""Replaces a branch by both of its sides. A write on one side writes the old item otherwise."""

from __future__ import annotations

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import (
    Block,
    Branch,
    Operation,
    Value,
    prune,
    writes_behind,
)
from converter.kernels.ir.operations import INLINE, LAYOUT
from converter.kernels.ir.simplifying import is_held
from converter.sizes import dims


def work_of(node: Operation) -> int:
    """How many elements an operation goes through."""
    values = node.outputs if node.name in ("read", "gather") else [*node.inputs, *node.outputs]
    return max(dims.usual(x.size) for x in (node.inputs[1:2] if node.name == "write" else values))


def flattened(build: Builder, branch: Branch, budget: int) -> list[Value] | None:
    """The branch's results without a branch, unless both sides are more work than `budget`."""
    nodes = [node for side in branch.blocks for node in prune(side).nodes]
    operations = [node for node in nodes if isinstance(node, Operation) and node.name in INLINE]
    work = sum(work_of(node) for node in operations if node.name not in LAYOUT)
    if len(operations) < len(nodes) or work > budget:
        return None
    depth, (then, otherwise) = build.depth + 1, branch.blocks
    arrays: dict[int, Value] = {}
    for slot, (first, second) in enumerate(zip(then.results, otherwise.results, strict=True)):
        array = writes_behind(first, depth)[0]
        if first is second:
            continue
        if array is writes_behind(second, depth)[0] and array not in arrays.values():
            arrays[slot] = array
        elif not is_held(first):
            return None
    test = branch.inputs[0]
    firsts = _Guarded(build, test, then, list(arrays), {}).block(then)
    # If the second side is the one taken, the first has left these arrays as they were.
    unchanged = {array: firsts[slot] for slot, array in arrays.items()}
    opposite = build.apply("not", test)
    seconds = _Guarded(build, opposite, otherwise, list(arrays), unchanged).block(otherwise)
    return [
        second if slot in arrays else build.select(test, first, second)
        for slot, (first, second) in enumerate(zip(firsts, seconds, strict=True))
    ]


class _Guarded(Copier):
    def __init__(
        self, build: Builder, test: Value, side: Block, slots: list[int], known: dict[Value, Value]
    ) -> None:
        super().__init__(build, known)
        self._test = test
        chains = (writes_behind(side.results[slot], build.depth + 1)[1] for slot in slots)
        self._writes = {write for chain in chains for write in chain}

    def operation(self, node: Operation, inputs: list[Value]) -> Value:
        if node in self._writes:
            return self.build.write_if(self._test, inputs[0], inputs[1], inputs[2:], node.sizes)
        return super().operation(node, inputs)


class Flattener(Copier):
    """Copies a block, without the branches that are within `budget`."""

    def __init__(self, build: Builder, budget: int) -> None:
        super().__init__(build)
        self.budget = budget

    def joined(self, branch: Branch) -> list[Value]:
        results = flattened(self.build, branch, self.budget)
        return self.build.place(branch) if results is None else results
