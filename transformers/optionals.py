"""`is`, and variables that may be unassigned."""

from __future__ import annotations

import gast

from converter.pyct import liveness, scopes, templates
from converter.pyct.scopes import Scope
from converter.transformers.lowering import Lowering


class OptionalTransformer(Lowering):
    """After staged control flow, which object a variable holds may be traced, or whether any.

    x is None       ->      ag__.is_(x, None)
    x               ->      ag__.read(x, 'x'), if some path leaves it unassigned
    """

    def function_body(self, body: list[gast.stmt]) -> list[gast.stmt]:
        self.sites.optional[self.scope] = _maybe_unassigned(self.scope, body)
        return super().function_body(body)

    def comparison(self, left: gast.expr, op: gast.cmpop, right: gast.expr) -> gast.expr:
        name = {gast.Is: "is_", gast.IsNot: "is_not"}.get(type(op))
        return self.operation(name, left, right) if name else super().comparison(left, op, right)

    def visit_Name(self, node: gast.Name) -> gast.expr:
        function = self.scope.function
        if type(node.ctx) is gast.Load and node.id in self.sites.optional.get(function, ()):
            if self.scope.owner_of(node.id) is function:
                return self.operation("read", node, templates.constant(node.id))
        return node


def _maybe_unassigned(function: Scope, body: list[gast.stmt]) -> frozenset[str]:
    """Only variables whose every read this pass sees."""
    if function.introspects or not body:
        return frozenset()
    assert function.node is not None
    parameters = {name.id for name in scopes.parameters(function.node.args)}
    own = function.bound - function.shared - function.globals - function.nonlocals - parameters
    return liveness.analyse(body)[body[0]].before & own if own else frozenset()
