"""f-strings."""

from __future__ import annotations

import gast

from converter.pyct import templates
from converter.transformers.forms.lowering import Lowering


class MessageTransformer(Lowering):
    """Rewrites `f"x={x:.3f}"` to `ag__.text('x=', ag__.field(x, '.3f'))`.

    Text that is made from a traced value is not known yet, so it cannot be a `str`.
    """

    def visit_JoinedStr(self, node: gast.JoinedStr) -> gast.expr:
        if all(type(part) is gast.Constant for part in node.values):
            return templates.constant("".join(part.value for part in node.values))
        return self.operation("text", *map(self._part, node.values))

    def _part(self, part: gast.expr) -> gast.expr:
        if type(part) is not gast.FormattedValue:
            return part
        arguments = [self.visit(part.value)]
        if part.format_spec or part.conversion != -1:
            arguments.append(self.visit(part.format_spec or templates.constant("")))
        if part.conversion != -1:
            arguments.append(templates.constant(chr(part.conversion)))
        return self.operation("field", *arguments)

    def visit_Interpolation(self, node: gast.AST) -> gast.AST:
        """The format of a template string's field must stay an f-string."""
        node.value = self.visit(node.value)
        return node
