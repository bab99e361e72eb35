"""Which accesses to a buffer may come after which, at the same item."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable

from converter.kernels.analysis.independence import are_apart, place_of
from converter.kernels.gradients.linearity import read_by
from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value


class Order:
    """For one run of a block, without the writes that are `skipped`."""

    def __init__(self, root: Block, skipped: Collection[Node] = ()) -> None:
        #: The loops and branches around each node, from the outside in.
        self.around: dict[Node, tuple[Node, ...]] = {}
        self.writes: dict[Value, list[Operation]] = defaultdict(list)
        self.reads: dict[Value, list[Operation]] = defaultdict(list)
        self.ranks: dict[Node, int] = {}
        self._blocks: dict[Node, Block] = {}
        self._known: dict[Hashable, bool] = {}
        self._visit(root, (), skipped)

    def _visit(self, block: Block, around: tuple[Node, ...], skipped: Collection[Node]) -> None:
        for node in block.nodes:
            self.around[node], self.ranks[node] = around, len(self.ranks)
            self._blocks[node] = block
            for inner in node.blocks:
                self._visit(inner, (*around, node), skipped)
            if isinstance(node, Operation) and node not in skipped:
                for buffer in read_by(node):
                    self.reads[buffer].append(node)
                if node.has_effects:
                    self.writes[node.inputs[0]].append(node)

    def is_in(self, node: Node, outer: Node) -> bool:
        return node is outer or outer in self.around[node]

    def may_follow(self, first: Operation, second: Operation, depth: int = 0) -> bool:
        """Only the iterations of loops that are inside `depth` count."""
        pairs = zip(self.around[first], self.around[second], strict=False)
        loops = [x for x, y in pairs if x is y and isinstance(x, Loop) and x.body.depth > depth]
        return self.follows_at_once(first, second) or any(
            self._may_meet(first, second, loop) for loop in loops
        )

    def follows_at_once(self, first: Operation, second: Operation) -> bool:
        """In the same iteration of each loop that is around both."""
        return self.ranks[first] < self.ranks[second] and self._may_meet(first, second, None)

    def _may_meet(self, first: Operation, second: Operation, loop: Loop | None) -> bool:
        if "gemm" in (first.name, second.name):  # The loop just around one goes through its stack.
            return first is not second or self.around[first][-1:] != (loop,)
        keeps_axes = first.params["shape"] == second.params["shape"]
        key = loop, place_of(second, keeps_axes), place_of(first, keeps_axes)
        if key not in self._known:
            self._known[key] = not are_apart(*key)
        return self._known[key]

    def is_overwritten(self, buffer: Value, reader: Node | None = None) -> bool:
        """Whether an item may change after it has been read, anywhere or by this node."""
        reads = [x for x in self.reads[buffer] if reader is None or self.is_in(x, reader)]
        return any(self.may_follow(x, y) for x in reads for y in self.writes[buffer])

    def loads_replaced_by(self, store: Operation) -> list[Operation]:
        """Those of its block that give the item which it replaces."""
        buffer, place = store.inputs[0], (store.starts, store.params["shape"])
        earlier = [x for x in self.writes[buffer] if self.ranks[x] < self.ranks[store]]
        return [
            load
            for load in self.reads[buffer]
            if load.name == "load" and (load.starts, load.params["shape"]) == place
            if self.ranks[load] < self.ranks[store] and self._blocks[load] is self._blocks[store]
            if not any(self.follows_at_once(load, write) for write in earlier)
        ]
