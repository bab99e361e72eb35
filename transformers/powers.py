"""Negative powers."""

from __future__ import annotations

import gast

from converter.transformers.lowering import Lowering


class PowerTransformer(Lowering):
    """Rewrites `10 ** -k` to `10 ** ag__.exponent(-k)`.

    On Python ints that gives a float. Once `k` is staged, it would be an integer power.
    """

    def visit_BinOp(self, node: gast.BinOp) -> gast.expr:
        self.generic_visit(node)
        match node:
            case gast.BinOp(op=gast.Pow(), right=gast.UnaryOp(op=gast.USub(), operand=operand)):
                if type(operand) is not gast.Constant:
                    node.right = self.expression("ag__.exponent(x)", x=node.right)
        return node
