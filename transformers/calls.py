"""Calls."""

from __future__ import annotations

import copy

import gast

from converter.pyct.walking import walk
from converter.transformers.base import place
from converter.transformers.inline_tests import PLAIN_TYPES, InlineTests

INLINE_BUILTINS = frozenset(
    "abs all any bool divmod enumerate float int isinstance len list max min ord range reversed "
    "round sorted str sum tuple zip".split()
)
_PLAIN_METHODS = frozenset(name for kind in PLAIN_TYPES for name in vars(kind) if name[0] != "_")
_MOST_NODES_TO_REPEAT = 12


class CallTransformer(InlineTests):
    """Rewrites `f(x)` to `ag__.call(f)(x)`, so that the call still happens in the user's frame.

    In a loop, an inline test spares common builtins, and the methods of lists, dicts and strings,
    the call to the runtime.
    """

    def visit_Call(self, node: gast.Call) -> gast.expr:
        super().visit_Call(node)
        callee = node.func
        if self._is_ours(callee) or (type(callee) is gast.Name and callee.id == "super"):
            return node
        direct = copy.copy(node) if self.is_hot and _may_be_plain_method(node) else None
        if type(callee) is gast.Attribute:
            _move_to_method_name(node)
        if self.is_hot and type(callee) is gast.Name and callee.id in INLINE_BUILTINS:
            guard = self.expression("f if f is ag__.idle.f else ag__.call(f)", f=callee.id)
        elif self.is_unscoped:
            guard = self.expression("ag__.call_unscoped(callee)", callee=callee)
        else:
            guard = self.expression("ag__.call(callee)", callee=callee)
        node.func = place(guard, node)
        if direct is None:
            return node
        return gast.IfExp(self.is_plain(callee.value.id), direct, node)

    def _is_ours(self, callee: gast.expr) -> bool:
        while type(callee) is gast.Attribute:
            callee = callee.value
        return type(callee) is gast.Name and callee.id == self.ctx.runtime


def _may_be_plain_method(call: gast.Call) -> bool:
    method = call.func
    if type(method) is not gast.Attribute or type(method.value) is not gast.Name:
        return False
    if method.attr not in _PLAIN_METHODS:
        return False
    sizes = zip(walk([*call.args, *call.keywords]), range(_MOST_NODES_TO_REPEAT + 1), strict=False)
    return len(list(sizes)) <= _MOST_NODES_TO_REPEAT


def _move_to_method_name(call: gast.Call) -> None:
    """Python reports a method call that spans lines at the line of the method's name."""
    method = call.func
    line = getattr(method, "end_lineno", None)
    if line is not None and line != getattr(call, "lineno", line):
        call.lineno = line
        call.col_offset = max(method.end_col_offset - len(method.attr.encode()), 0)
