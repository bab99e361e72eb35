"""Calls."""

from __future__ import annotations

import gast

from converter.transformers.base import place
from converter.transformers.forms.lowering import Lowering


class CallTransformer(Lowering):
    """Rewrites `f(x)` to `ag__.call(f)(x)`, so that the call still happens in the user's frame."""

    def visit_Call(self, node: gast.Call) -> gast.expr:
        callee = node.func
        is_direct = self.is_ours(callee) or type(callee) is gast.Name and callee.id == "super"
        super().visit_Call(node)
        if is_direct:
            return node
        if type(callee) is gast.Attribute:
            _move_to_method_name(node, callee)
        return self.guarded_call(node)

    def guarded_call(self, node: gast.Call) -> gast.expr:
        node.func = place(self.operation("call", node.func), node)
        return node


def _move_to_method_name(call: gast.Call, method: gast.Attribute) -> None:
    """Python reports a method call that spans lines at the line of the method's name."""
    line = getattr(method, "end_lineno", None)
    if line is not None and line != getattr(call, "lineno", line):
        call.lineno = line
        call.col_offset = max(method.end_col_offset - len(method.attr.encode()), 0)
