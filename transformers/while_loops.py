"""`while`."""

from __future__ import annotations

import gast

from converter.pyct.liveness import is_always_true
from converter.pyct.walking import suspension_in
from converter.transformers.analysis.sites import LoopSite
from converter.transformers.base import place
from converter.transformers.forms.lowering import cannot_be_traced
from converter.transformers.jumps import JumpTransformer


class WhileTransformer(JumpTransformer):
    """Hands the rest of a `while`, and its `else`, to the runtime once the test is traced.

    while test: body    ->      while ag__.test(0, test): body
    """

    def visit_While(self, node: gast.While) -> gast.stmt:
        native = super().visit_While(node)
        site = self.sites.of_statement[node]
        assert isinstance(site, LoopSite)
        if not cannot_be_traced(node.test):
            native.test = self.true_or_staged(node, site)
            native.orelse = self.unless_staged(native.orelse)
        elif is_always_true(node.test) and not suspension_in([node]):
            native.test = place(self.enter("goes_on", site), node.test)
            native.orelse = native.orelse and self.code("if False: orelse", orelse=native.orelse)
        if site.options is None or suspension_in([node]):
            return native
        # Options apply from the first iteration, so the runtime takes the whole loop.
        return self.while_tracing(site, native)
