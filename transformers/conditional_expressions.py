"""`a if test else b`."""

from __future__ import annotations

from collections.abc import Callable

import gast

from converter.transformers.base import place
from converter.transformers.lowering import Lowering, cannot_be_traced
from converter.transformers.sites import Choice


class ConditionalExpressionTransformer(Lowering):
    """Rewrites `a if test else b` to

    (a if test__ is True else ag__.stage(0, test__)) if <test is true or traced> else b
    """

    def visit_IfExp(self, node: gast.IfExp) -> gast.expr:
        return self._conditional(node, self.visit, as_test=False)

    def test(self, node: gast.expr) -> gast.expr:
        if type(node) is gast.IfExp:
            return self._conditional(node, self.test, as_test=True)
        return super().test(node)

    def _conditional(
        self, node: gast.IfExp, lower: Callable[[gast.expr], gast.expr], as_test: bool
    ) -> gast.expr:
        node.test, node.body, node.orelse = (
            self.test(node.test),
            lower(node.body),
            lower(node.orelse),
        )
        if cannot_be_traced(node.test):
            return node
        site = self.add(Choice(node, self.scope, "if", node.body, node.orelse, as_test))
        return place(self.choose(node.test, node.body, node.orelse, site), node)
