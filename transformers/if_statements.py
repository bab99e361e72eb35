"""`if`, `elif` and `else`."""

from __future__ import annotations

import gast

from converter.transformers.base import unseen
from converter.transformers.jumps import JumpTransformer
from converter.transformers.lowering import cannot_be_traced


class IfTransformer(JumpTransformer):
    """Hands an `if` to the runtime when its test is traced.

        if test: body       ->      if <test is true or traced>:
        else: other                     if test__ is not True: ag__.stage(0, test__)
                                        else: body
                                    else: other

    The `else` stays where it was, so a chain of `elif` gets no deeper.
    """

    def visit_If(self, node: gast.If) -> gast.If:
        native = super().visit_If(node)
        if not cannot_be_traced(node.test):
            staged = self.staged("stage", self.sites.of_statement[node], self.tested)
            body = self.code(
                "if test__ is not True: staged\nelse: body", body=native.body, staged=staged
            )
            native.test, native.body = self.true_or_traced(node.test), unseen(body)
        return native
