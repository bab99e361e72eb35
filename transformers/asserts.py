"""`assert`."""

from __future__ import annotations

import copy

import gast

from converter.transformers.analysis.sites import Assertion
from converter.transformers.forms.lowering import Lowering, cannot_be_traced


class AssertTransformer(Lowering):
    """Rewrites `assert test` to `assert ag__.holds(0, test)`: a traced test becomes a check."""

    def visit_Assert(self, node: gast.Assert) -> gast.Assert:
        node.test, node.msg = self.test(node.test), node.msg and self.visit(node.msg)
        if not cannot_be_traced(node.test):
            site = self.add(Assertion(copy.copy(node), self.scope))
            node.test = self.enter("holds", site, node.test)
        return node
