"""`while`."""

from __future__ import annotations

import gast

from converter.pyct.walking import suspension_in
from converter.transformers.base import unseen
from converter.transformers.jumps import JumpTransformer
from converter.transformers.lowering import cannot_be_traced
from converter.transformers.sites import Loop


class WhileTransformer(JumpTransformer):
    """Hands the rest of a `while`, and its `else`, to the runtime once the test is traced.

    while test:         ->      while <test is true or traced>:
        body                        if test__ is not True:
                                        ag__.stage(0, test__)
                                        break
                                    body
    """

    def visit_While(self, node: gast.While) -> gast.stmt:
        native = super().visit_While(node)
        site = self.sites.of_statement[node]
        assert isinstance(site, Loop)
        if not cannot_be_traced(node.test):
            staged = self.staged("stage", site, self.tested)
            guard = self.code("if test__ is not True:\n staged\n break", staged=staged)
            native.test = self.true_or_traced(node.test)
            native.body = unseen(guard) + native.body
        if site.options is None or suspension_in([node]):
            return native
        # Options apply from the first iteration, so the runtime takes the whole loop.
        return self.while_tracing(site, native)
