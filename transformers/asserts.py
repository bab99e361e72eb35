"""`assert`."""

from __future__ import annotations

import copy

import gast

from converter.transformers.lowering import Lowering, cannot_be_traced
from converter.transformers.sites import Assertion


class AssertTransformer(Lowering):
    """Rewrites `assert test` so that a traced test becomes a check at run time:

    assert <test is true or traced> and (test__ is True or ag__.stage(0, test__))
    """

    def visit_Assert(self, node: gast.Assert) -> gast.Assert:
        node.test, node.msg = self.test(node.test), node.msg and self.visit(node.msg)
        if not cannot_be_traced(node.test):
            site = self.add(Assertion(copy.copy(node), self.scope))
            node.test = self.expression(
                "test and (test__ is True or staged)",
                test=self.true_or_traced(node.test),
                staged=self.enter("stage", site, self.tested),
            )
        return node
