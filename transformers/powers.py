"""Arithmetic whose meaning changes once a Python number is staged."""

from __future__ import annotations

import functools

import gast

from converter.transformers.lowering import Lowering


class PowerTransformer(Lowering):
    """Rewrites `10 ** -k` to `10 ** ag__.exponent(-k)`.

    On Python ints that gives a float. Once `k` is staged, it would be an integer power.
    Likewise `flag + flag` becomes `ag__.addend(flag) + flag`, where both look like bools.
    """

    def visit_BinOp(self, node: gast.BinOp) -> gast.expr:
        counts = type(node.op) in (gast.Add, gast.Sub) and self._is_flag(node.left)
        counts = counts and self._is_flag(node.right)
        self.generic_visit(node)
        if counts:
            node.left = self.expression("ag__.addend(x)", x=node.left)
        match node:
            case gast.BinOp(op=gast.Pow(), right=gast.UnaryOp(op=gast.USub(), operand=operand)):
                if type(operand) is not gast.Constant:
                    node.right = self.expression("ag__.exponent(x)", x=node.right)
            case gast.BinOp(
                left=gast.Constant(value=int()), op=gast.Pow(), right=gast.BinOp(op=gast.Sub())
            ):
                node.right = self.expression("ag__.natural(x)", x=node.right)
        return node

    def visit_Assign(self, node: gast.Assign) -> gast.stmt:
        if self._is_flag(node.value):
            self._flags_seen.update(name.id for name in node.targets if type(name) is gast.Name)
        return super().visit_Assign(node)

    @functools.cached_property
    def _flags_seen(self) -> set[str]:
        return set()

    def _is_flag(self, node: gast.expr) -> bool:
        match node:
            case gast.Constant(value=bool()) | gast.UnaryOp(op=gast.Not()):
                return True
            case gast.Call(func=gast.Name(id="bool")):
                return True
        return type(node) is gast.Name and node.id in self._flags_seen
