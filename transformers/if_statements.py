"""`if`, `elif` and `else`."""

from __future__ import annotations

import gast

from converter.transformers.forms.lowering import cannot_be_traced
from converter.transformers.jumps import JumpTransformer


class IfTransformer(JumpTransformer):
    """Hands an `if` to the runtime when its test is traced, and then skips all of it.

        if test: body       ->      if test__ := ag__.test(0, test): body
        else: other                 elif test__ is False: other

    `ag__.test` gives None once it has staged the statement. A chain of `elif` gets no deeper.
    """

    def visit_If(self, node: gast.If) -> gast.If:
        native = super().visit_If(node)
        if cannot_be_traced(node.test):
            return native
        native.test = self.true_or_staged(node, self.sites.of_statement[node])
        self.stages_itself.add(native)
        if len(native.orelse) == 1 and (arm := native.orelse[0]) in self.stages_itself:
            arm.test = self.expression("test__ is False and test", test=arm.test)
        else:
            native.orelse = self.unless_staged(native.orelse)
        return native
