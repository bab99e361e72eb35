"""Makes several nests of an independent loop that holds several, so that each can be a grid."""

from __future__ import annotations

import dataclasses
import itertools

from converter.kernels.analysis import costs
from converter.kernels.analysis.schedule import has_checks, may_not_end
from converter.kernels.gpu.grids import obstacle_to_lanes, repeatable
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Block, Check, Loop, Node, Value

#: The iterations of an inner loop that are worth a launch of its own.
_WIDE = 32


class Divider(Copier):
    def loop(self, loop: Loop) -> list[Value]:
        if loop.state or loop.is_rare or not any(map(_is_wide, loop.body.nodes)):
            return super().loop(loop)
        if obstacle_to_lanes(loop) or may_not_end(loop) and has_checks(loop.body):
            return super().loop(loop)
        again = repeatable(loop.body)
        nodes = [node for node in loop.body.nodes if node not in again]
        cuts = [at for at in range(1, len(nodes)) if _can_cut(nodes[:at], nodes[at:])]
        for start, stop in itertools.pairwise([0, *cuts, len(nodes)]):
            kept = again.union(nodes[start:stop])
            body = dataclasses.replace(loop.body, nodes=[x for x in loop.body.nodes if x in kept])
            super().loop(dataclasses.replace(loop, blocks=[body]))
        return []


def _is_wide(node: Node) -> bool:
    if not isinstance(node, Loop) or node.is_rare or node.state:
        return False
    return costs.expected_trips(node) >= _WIDE and not obstacle_to_lanes(node)


def _can_cut(before: list[Node], after: list[Node]) -> bool:
    if isinstance(before[-1], Check) or not (_is_wide(before[-1]) or _is_wide(after[0])):
        return False
    made = {value for node in before for value in node.outputs}
    if any(not made.isdisjoint(node.uses()) for node in after):
        return False
    # A late iteration must not fail, or run for ever, before an early one has had its checks.
    return not has_checks(Block(0, after)) or not any(
        isinstance(node, Check) or isinstance(node, Loop) and may_not_end(node)
        for node in Block(0, before).walk()
    )
