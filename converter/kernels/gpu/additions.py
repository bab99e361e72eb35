"""Makes one atomic addition of the load, the sum and the store in `counts[bins[i]] += 1`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from converter.kernels.analysis.independence import independence_of
from converter.kernels.analysis.reductions import identity, reduction_of
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value

#: Bytes. A GPU has no atomic addition of narrower items.
_NARROWEST = 4


def with_additions(build: Builder, block: Block) -> Block:
    """Only where that frees a loop's iterations, since it may round a sum in another order."""
    if not (loads := dict(_updates(block))):
        return block
    trial = _Adder(build, loads)
    found = [independence_of(x) for x in trial.program(block).walk() if isinstance(x, Loop)]
    shared = {x for each in found if not each.obstacle for xs in each.sums.values() for x in xs}
    needed = {store: load for store, load in loads.items() if trial.made.get(store) in shared}
    return _Adder(build, needed).program(block) if needed else block


def _updates(block: Block) -> Iterator[tuple[Node, Operation]]:
    """Each store that adds to an item, with the load of it, which nothing else uses."""
    loads: list[Operation] = []
    for node in block.nodes:
        for inner in node.blocks:
            yield from _updates(inner)
        if isinstance(node, Operation) and node.name == "load":
            loads.append(node)
        elif isinstance(node, Operation) and node.name == "store":
            yield from ((node, load) for load in loads if _adds_to(block, node, load))
        if node.has_effects:
            loads = [load for load in loads if load.inputs[0] not in node.uses()]


def _adds_to(block: Block, store: Operation, load: Operation) -> bool:
    return (
        (load.inputs, load.params) == ([store.inputs[0], *store.starts], store.params)
        and load.output.dtype.itemsize >= _NARROWEST
        and reduction_of(block, load.output, store.inputs[1], store) == "add"
    )


class _Adder(Copier):
    """With zero in place of the old item, what was stored is what is added."""

    def __init__(self, build: Builder, loads: Mapping[Node, Operation]) -> None:
        super().__init__(build)
        self._stores, self._loads = set(loads), set(loads.values())
        self.made: dict[Node, Node] = {}

    def node(self, node: Node) -> list[Value]:
        if node in self._loads:
            dtype = node.outputs[0].dtype
            return [self.build.constant(identity("add", dtype), dtype)]
        if node not in self._stores:
            return super().node(node)
        assert isinstance(node, Operation)
        self.build.effect("store", self.all(node.inputs), {**node.params, "adds": True})
        self.made[node] = self.build.current.nodes[-1]
        return []
