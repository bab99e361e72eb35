"""`a if test else b`."""

from __future__ import annotations

from collections.abc import Callable

import gast

from converter.transformers.analysis.sites import Choice
from converter.transformers.base import place
from converter.transformers.forms.lowering import Lowering, cannot_be_traced


class ConditionalExpressionTransformer(Lowering):
    """Rewrites `a if test else b` to

        ag__.value() if ag__.settles(0, test) else a if ag__.value() else b

    `settles` stages a traced test and holds the result. Otherwise it holds the test's truth.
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
        node.test = self.test(node.test)
        node.body, node.orelse = lower(node.body), lower(node.orelse)
        if cannot_be_traced(node.test):
            return node
        site = self.add(Choice(node, self.scope, "if", node.body, node.orelse, as_test))
        chosen = self.expression(
            "ag__.value() if settles else then if ag__.value() else orelse",
            settles=self.enter("settles", site, node.test),
            then=node.body,
            orelse=node.orelse,
        )
        return place(chosen, node)
