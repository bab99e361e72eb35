"""What a function shares with other code: its cells, its globals and its results."""

from __future__ import annotations

import gast

from converter.pyct import templates
from converter.pyct.naming import mangle
from converter.transformers.base import capture_of, place, without_line_numbers
from converter.transformers.forms.lowering import Lowering


class BoundaryTransformer(Lowering):
    """Tells the log of the variables that outlive a call, and prepares results for the caller.

    nonlocal n; n = 1       ->      ag__.will_assign(lambda: (n,)); n = 1
    return x                ->      return ag__.result(x)
    """

    def function_body(self, body: list[gast.stmt]) -> list[gast.stmt]:
        scope, notes = self.scope, []
        assert scope.node is not None
        if own := scope.shared - scope.free:
            notes.append(self.operation("new_cells", capture_of(own)))
        if keywords := scope.node.args.kwarg:
            notes.append(self.operation("new", keywords.id))
        assigned = sorted(mangle(name, scope.class_name) for name in scope.globals & scope.bound)
        if scope.nonlocals or assigned:
            names = map(templates.constant, assigned)
            notes.append(self.operation("will_assign", capture_of(scope.nonlocals), *names))
        # A name cannot be used before its `nonlocal` statement, but a lambda may capture it.
        return [*without_line_numbers(list(map(gast.Expr, notes))), *super().function_body(body)]

    def visit_Return(self, node: gast.Return) -> gast.AST:
        node.value = node.value and self._result(self.visit(node.value))
        return node

    visit_Yield = visit_Return

    def visit_Lambda(self, node: gast.Lambda) -> gast.Lambda:
        super().visit_Lambda(node)
        node.body = self._result(node.body)
        return node

    def _result(self, value: gast.expr) -> gast.expr:
        is_constant = type(value) is gast.Constant
        return value if is_constant else place(self.operation("result", value), value)
