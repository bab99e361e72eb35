"""Calls."""

from __future__ import annotations

import gast

from converter.transformers.base import place
from converter.transformers.lowering import Lowering


class CallTransformer(Lowering):
    """Rewrites `f(x)` to `ag__.call(f)(x)`, so that the call still happens in the user's frame."""

    def visit_Call(self, node: gast.Call) -> gast.expr:
        super().visit_Call(node)
        callee = node.func
        if self._is_ours(callee) or (type(callee) is gast.Name and callee.id == "super"):
            return node
        if type(callee) is gast.Attribute:
            _move_to_method_name(node)
        node.func = place(self.expression("ag__.call(callee)", callee=callee), node)
        return node

    def _is_ours(self, callee: gast.expr) -> bool:
        while type(callee) is gast.Attribute:
            callee = callee.value
        return type(callee) is gast.Name and callee.id == self.ctx.runtime


def _move_to_method_name(call: gast.Call) -> None:
    """Python reports a method call that spans lines at the line of the method's name."""
    method = call.func
    line = getattr(method, "end_lineno", None)
    if line is not None and line != getattr(call, "lineno", line):
        call.lineno = line
        call.col_offset = max(method.end_col_offset - len(method.attr.encode()), 0)
