"""Moves what only one side of a branch uses into that side. The builder moves all it can out."""

from __future__ import annotations

from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value


def sink(block: Block) -> Block:
    """In place, for a lowered block."""
    #: For each value, the one side that uses it and that side's node. None if there is no such.
    homes: dict[Value, tuple[Block, Node] | None] = dict.fromkeys(block.results)
    #: For each buffer, the position of the next node that may write to it.
    next_write: dict[Value, int] = {}
    positions = {node: position for position, node in enumerate(block.nodes)}
    moved: dict[Block, list[Operation]] = {}
    kept: list[Node] = []
    for node in reversed(block.nodes):
        home = homes.get(node.output) if isinstance(node, Operation) and node.outputs else None
        if home and isinstance(node, Operation) and node.name != "allocate":
            limit = next_write.get(node.inputs[0], len(positions))
            if node.name != "load" or limit >= positions[home[1]]:
                moved.setdefault(home[0], []).append(node)
                _note(homes, node.inputs, home)
                continue
        kept.append(node)
        _note(homes, node.inputs, None)
        for side in node.blocks:
            _note(homes, side.uses(), None if isinstance(node, Loop) else (side, node))
        if node.has_effects:
            next_write.update((x, positions[node]) for x in node.uses() if x.shape)
    block.nodes = kept[::-1]
    for side, nodes in moved.items():
        _insert(side, nodes)
    for side in (side for node in block.nodes for side in node.blocks):
        sink(side)
    return block


def _note(
    homes: dict[Value, tuple[Block, Node] | None],
    values: list[Value],
    home: tuple[Block, Node] | None,
) -> None:
    for value in values:
        homes[value] = home if homes.get(value, home) == home else None


def _insert(side: Block, newest_first: list[Operation]) -> None:
    """After the checks that it need not precede, which may make its clamps needless."""
    used = [set(later.uses()) for later in side.nodes]
    for node in newest_first:
        node.output.depth = side.depth
        needs = {node.output, *node.inputs[: node.name == "load"]}
        at = next((at for at, each in enumerate(used) if not needs.isdisjoint(each)), len(used))
        side.nodes.insert(at, node)
        used.insert(at, set(node.inputs))
