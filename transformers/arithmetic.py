"""Operators."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import gast

from converter.transformers.analysis.reduced import reduced_in
from converter.transformers.base import place, read_of
from converter.transformers.forms.lowering import Lowering

#: The runtime's names are those of the `operator` module.
BINARY = {
    gast.Add: "add", gast.Sub: "sub", gast.Mult: "mul", gast.MatMult: "matmul",
    gast.Div: "truediv", gast.FloorDiv: "floordiv", gast.Mod: "mod", gast.Pow: "pow",
    gast.LShift: "lshift", gast.RShift: "rshift", gast.BitAnd: "and_", gast.BitOr: "or_",
    gast.BitXor: "xor",
}  # fmt: skip
_UNARY = {gast.USub: "neg", gast.UAdd: "pos", gast.Invert: "invert"}
_COMPARISONS = {
    gast.Eq: "eq", gast.NotEq: "ne", gast.Lt: "lt", gast.LtE: "le", gast.Gt: "gt", gast.GtE: "ge",
}  # fmt: skip


def _is_literal(node: gast.expr) -> bool:
    """Python's compiler folds it, so even under Numba `10**-3` is 0.001."""
    if type(node) is gast.BinOp:
        return _is_literal(node.left) and _is_literal(node.right)
    return _is_literal(node.operand) if type(node) is gast.UnaryOp else type(node) is gast.Constant


class ArithmeticTransformer(Lowering):
    """Rewrites `a + b` to `ag__.add(a, b)`, and every other operator and comparison likewise.

    x += y          ->      x = ag__.iadd(x, y)
    x[i] += y       ->      ag__.updating(x)[i] += y
    a * b % m       ->      ag__.mod(ag__.wrapping(ag__.mul, a, b), m)
    """

    _reduced: frozenset[gast.AST] | None = None

    @contextmanager
    def inside(self, node: gast.AST) -> Iterator[None]:
        if self._reduced is None:
            self._reduced = frozenset(reduced_in(node))
        with super().inside(node):
            yield

    def _arithmetic(self, node: gast.AST, name: str, *operands: gast.expr) -> gast.expr:
        call = self.operation(name, *operands)
        is_reduced = node in (self._reduced or ())
        return self.operation("wrapping", call.func, *operands) if is_reduced else call

    def visit_BinOp(self, node: gast.BinOp) -> gast.expr:
        self.generic_visit(node)
        if _is_literal(node):
            return node
        return self._arithmetic(node, BINARY[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: gast.UnaryOp) -> gast.expr:
        if type(node.op) is gast.Not:
            return super().visit_UnaryOp(node)
        self.generic_visit(node)
        if _is_literal(node):
            return node
        return self._arithmetic(node, _UNARY[type(node.op)], node.operand)

    def comparison(self, left: gast.expr, op: gast.cmpop, right: gast.expr) -> gast.expr:
        name = _COMPARISONS.get(type(op))
        return self.operation(name, left, right) if name else super().comparison(left, op, right)

    def visit_AugAssign(self, node: gast.AugAssign) -> gast.stmt:
        target = node.target
        if type(target) is gast.Name:
            old = self.visit(place(read_of(target.id), target))
            in_place = "i" + BINARY[type(node.op)].rstrip("_")
            new = place(self._arithmetic(node, in_place, old, self.visit(node.value)), node)
            return gast.Assign([target], new, None)
        self.generic_visit(node)
        node.target.value = self.operation("updating", node.target.value)
        return node
