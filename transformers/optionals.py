"""`is`, and variables that may be unassigned."""

from __future__ import annotations

import gast

from converter.pyct import liveness, scopes, templates
from converter.pyct.scopes import Scope
from converter.pyct.walking import walk
from converter.transformers.forms.lowering import Lowering


class OptionalTransformer(Lowering):
    """After staged control flow, which object a variable holds may be traced, or whether any.

    x is None       ->      ag__.is_(x, None)
    x               ->      ag__.read(x, 'x'), if some path leaves it unassigned
    """

    def function_body(self, body: list[gast.stmt]) -> list[gast.stmt]:
        inherited = frozenset(filter(self._is_optional, self.scope.free))
        self.sites.optional[self.scope] = inherited | _maybe_unassigned(self.scope, body)
        return super().function_body(body)

    def comparison(self, left: gast.expr, op: gast.cmpop, right: gast.expr) -> gast.expr:
        name = {gast.Is: "is_", gast.IsNot: "is_not"}.get(type(op))
        return self.operation(name, left, right) if name else super().comparison(left, op, right)

    def visit_Name(self, node: gast.Name) -> gast.expr:
        if type(node.ctx) is gast.Load and self._is_optional(node.id):
            return self.operation("read", node, templates.constant(node.id))
        return node

    def _is_optional(self, name: str) -> bool:
        owner = self.scope.owner_of(name)
        return owner is not None and name in self.sites.optional.get(owner, ())


def _maybe_unassigned(function: Scope, body: list[gast.stmt]) -> frozenset[str]:
    """Only variables whose every read this pass sees."""
    if function.introspects or not body:
        return frozenset()
    assert function.node is not None
    parameters = {name.id for name in scopes.parameters(function.node.args)}
    own = function.bound - function.globals - function.nonlocals - parameters
    if not own:
        return frozenset()
    unsure = liveness.analyse(body)[body[0]].before & own
    if unsure & function.shared:
        # Class bodies are not converted, and `locals()` in an inner function reads directly.
        for node in walk(body):
            if type(node) is gast.ClassDef or getattr(node, "id", "") in scopes.INTROSPECTION:
                unsure -= function.shared
    return unsure | (liveness.bound_in_operands(body) & own if function.loosely_bound else set())
