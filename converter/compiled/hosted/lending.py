"""Gives stand-ins to the tables and the bundles of a call.

An outside one stays where it is, so that other threads and caches never meet a traced value.
Converted code finds its stand-in by its id, and unconverted code that can reach it is refused. The
call is then traced again with that value as a constant.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from converter.compiled.reach import Reach
from converter.guards.paths import Node
from converter.python.names import any_names_in
from converter.runtime.core.session import state
from converter.runtime.values.growing import containers
from converter.runtime.values.growing.containers import Growing
from converter.state.walk import Walk

#: With these, code that is not converted can read a global that it does not name.
_EVALUATORS = frozenset({"eval", "exec"})


class Lending:
    def __init__(self, reach: Reach, inputs: Mapping[Node, Any]) -> None:
        """Takes the stand-in of each input."""
        backend = reach.framework.backend
        reach.make_constant(_read_unseen(reach))
        self.stand_ins = {node: inputs[node] for node in reach.tables}
        for node, packing, columns in reach.walk.bundles:
            self.stand_ins[node] = packing.stand_in(backend, node, [inputs[c] for c in columns])
        for node, stand_in in self.stand_ins.items():
            state.session.lent[id(node.value)] = stand_in
            if isinstance(stand_in, Growing):
                containers.stand_ins()[id(node.value)] = node.value, stand_in
        self._stores = {n: v.store for n, v in self.stand_ins.items() if isinstance(v, Growing)}

    def changed(self) -> list[Node]:
        return [n for n, store in self._stores.items() if self.stand_ins[n].store is not store]

    def changed_lists(self) -> list[tuple[Node, Growing]]:
        return [(node, self.stand_ins[node]) for node in self.changed()]


def _read_unseen(reach: Reach) -> list[Node]:
    """Python itself calls some of the user's functions, as when it sorts, and no check is made."""
    code, outside = reach.walk.code, [node for node in reach.optional if node.parameter is None]
    if not outside or code.has_blind_code or not _EVALUATORS.isdisjoint(code.mentioned):
        return outside
    walk = Walk(state.session.backends)
    walk.add_values(code.unconverted)
    names = {name for function in code.unconverted for name in any_names_in(function.__code__)}

    def is_named(node: Node | None) -> bool:
        return node is not None and (node.key in names or is_named(node.parent))

    return [node for node in outside if id(node.value) in walk.objects or is_named(node)]
