"""Arithmetic whose meaning changes once a Python number is staged."""

from __future__ import annotations

import functools

import gast

from converter.transformers.lowering import Lowering


class ArithmeticTransformer(Lowering):
    """Rewrites `10 ** -k` to `10 ** ag__.exponent(-k)`.

    On Python ints that gives a float. Once `k` is staged, it would be an integer power.
    Likewise `flag + flag` becomes `ag__.addend(flag) + flag`, where both look like bools.
    And `a / b` becomes `a / ag__.divisor(b)` in a `try` that expects a ZeroDivisionError.
    """

    def visit_BinOp(self, node: gast.BinOp) -> gast.expr:
        counts = type(node.op) in (gast.Add, gast.Sub) and self._is_flag(node.left)
        counts = counts and self._is_flag(node.right)
        self.generic_visit(node)
        if counts:
            node.left = self.expression("ag__.addend(x)", x=node.left)
        node.right = self._right_operand(node, node.right)
        match node:
            case gast.BinOp(op=gast.Pow(), right=gast.UnaryOp(op=gast.USub(), operand=operand)):
                if type(operand) is not gast.Constant:
                    node.right = self.expression("ag__.exponent(x)", x=node.right)
            case gast.BinOp(
                left=gast.Constant(value=int()), op=gast.Pow(), right=gast.BinOp(op=gast.Sub())
            ):
                node.right = self.expression("ag__.natural(x)", x=node.right)
        return node

    def visit_AugAssign(self, node: gast.AugAssign) -> gast.stmt:
        self.generic_visit(node)
        node.value = self._right_operand(node, node.value)
        return node

    def _right_operand(self, node: gast.BinOp | gast.AugAssign, operand: gast.expr) -> gast.expr:
        divides = type(node.op) in (gast.Div, gast.FloorDiv, gast.Mod)
        if divides and any(_expects_zero(c, self.line) for _, c in self.sites.catchers):
            return self.expression("ag__.divisor(x)", x=operand)
        return operand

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


def _expects_zero(catcher: gast.stmt, line: int) -> bool:
    """Whether this `try` or `with` holds the line, and names the error that dividing raises."""
    if not getattr(catcher, "lineno", 0) <= line <= (getattr(catcher, "end_lineno", None) or 0):
        return False
    handlers = getattr(catcher, "handlers", None)
    kinds = [h.type for h in handlers if h.type] if handlers else getattr(catcher, "items", [])
    names = {getattr(part, "id", None) for kind in kinds for part in gast.walk(kind)}
    return not names.isdisjoint({"ZeroDivisionError", "ArithmeticError"})
