"""Keeps a kernel from storing an item that it has just loaded into the caller's memory.

That is how a masked write leaves an item as it is, and it would undo another thread's write.
"""

from __future__ import annotations

import functools

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Block, Node, Operation, Value


def guarded(build: Builder, block: Block) -> Block:
    """For a lowered block."""
    return _Guard(build, stores).program(block) if (stores := _rewriting(block)) else block


def _rewriting(block: Block) -> dict[Node, set[Value]]:
    """Each store that may leave its item as it is, with the loads that still equal that item."""
    found: dict[Node, set[Value]] = {}
    loads: list[Operation] = []
    for node in block.nodes:
        for inner in node.blocks:
            found |= _rewriting(inner)
        if isinstance(node, Operation) and node.name == "load" and node.inputs[0].is_callers:
            loads.append(node)
        elif isinstance(node, Operation) and node.name == "store":
            place = [node.inputs[0], *node.starts], node.params
            same = {load.output for load in loads if (load.inputs, load.params) == place}
            if _may_be(node.inputs[1], same):
                found[node] = same
            loads = [x for x in loads if x.inputs[0] is not node.inputs[0] or _are_parts(x, node)]
        elif node.has_effects:
            loads = []
    return found


def _are_parts(load: Operation, store: Operation) -> bool:
    """Of one complex number."""
    return load.inputs[0].dtype.kind == "c" and load.starts[-1] is not store.starts[-1]


def _may_be(item: Value, olds: set[Value]) -> bool:
    return item in olds or any(_may_be(side, olds) for side in item.made_by("select_n")[1:])


class _Guard(Copier):
    def __init__(self, build: Builder, stores: dict[Node, set[Value]]) -> None:
        super().__init__(build)
        self._stores = stores

    def node(self, node: Node) -> list[Value]:
        if node not in self._stores:
            return super().node(node)
        changes = self._changes(node.inputs[1], self._stores[node])
        store = functools.partial(super().node, node)
        return self.build.place(self.build.branch(changes, [store, list]))

    def _changes(self, item: Value, olds: set[Value]) -> Value:
        if item in olds or not _may_be(item, olds):
            return self.build.false if item in olds else self.build.true
        test, otherwise, then = item.made_by("select_n")
        sides = (self._changes(side, olds) for side in (then, otherwise))
        return self.build.select(self.get(test), *sides)
