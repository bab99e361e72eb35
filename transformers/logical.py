"""`and`, `or`, `not`, `in` and chained comparisons."""

from __future__ import annotations

import copy

import gast

from converter.pyct import templates
from converter.transformers.analysis.sites import Choice
from converter.transformers.base import place
from converter.transformers.forms.lowering import Lowering, cannot_be_traced

#: Longer chains are staged as a balanced tree, so that their blocks do not nest too deeply.
_LONGEST_NESTED_CHAIN = 8


class LogicalTransformer(Lowering):
    """Stages the right operand when the left one is traced.

        a and b     ->      ag__.value() if ag__.settles(0, a) else b

    `settles` holds the result if `a` decides it, or if `a` is traced and it has staged `b`.
    """

    def test(self, node: gast.expr) -> gast.expr:
        if type(node) is gast.BoolOp:
            operands = [self.test(value) for value in node.values]
            return self.combine(node, node.op, operands, as_test=True)
        if type(node) is gast.Compare and len(node.ops) > 1:
            return self.combine(node, gast.And(), self._links(node), as_test=True)
        return super().test(node)

    def visit_BoolOp(self, node: gast.BoolOp) -> gast.expr:
        return self.combine(node, node.op, self._operands(node), as_test=False)

    def _operands(self, node: gast.BoolOp) -> list[gast.expr]:
        operands = []
        for value in node.values:
            if type(value) is gast.BoolOp and type(value.op) is type(node.op):
                operands += self._operands(value)
            elif type(value) is gast.BoolOp and value is not node.values[-1]:
                # In `(a and b) or c` a false `a` is dropped, so it need not be tested again.
                inner = self._operands(value)
                operands.append(self.combine(value, value.op, inner, as_test=True, keeps_last=True))
            else:
                operands.append(self.visit(value))
        return operands

    def combine(
        self,
        node: gast.AST,
        op: gast.boolop,
        operands: list[gast.expr],
        as_test: bool,
        keeps_last: bool = False,
    ) -> gast.expr:
        """Join operands that are already lowered."""
        if len(operands) > _LONGEST_NESTED_CHAIN:
            halves = operands[: len(operands) // 2], operands[len(operands) // 2 :]
            operands = [self.combine(node, op, half, as_test, keeps_last) for half in halves]
        is_and = isinstance(op, gast.And)
        *others, right = operands
        for left in reversed(others):
            if cannot_be_traced(left):
                right = gast.BoolOp(op, [left, right])
                continue
            decided = templates.constant(not is_and) if as_test else None
            then, orelse = (right, decided) if is_and else (decided, right)
            keyword = "and" if is_and else "or"
            site = Choice(node, self.scope, keyword, then, orelse, as_test and not keeps_last)
            settles = self.enter("settles", self.add(site), left)
            right = self.expression("ag__.value() if settles else b", settles=settles, b=right)
        return right if right is operands[-1] else place(right, node)

    def visit_UnaryOp(self, node: gast.UnaryOp) -> gast.expr:
        if type(node.op) is not gast.Not:
            return super().visit_UnaryOp(node)
        node.operand = self.test(node.operand)
        return node if cannot_be_traced(node.operand) else self.operation("not_", node.operand)

    def visit_Compare(self, node: gast.Compare) -> gast.expr:
        if len(node.ops) > 1:
            return self.combine(node, gast.And(), self._links(node), as_test=False)
        return super().visit_Compare(node)

    def comparison(self, left: gast.expr, op: gast.cmpop, right: gast.expr) -> gast.expr:
        name = {gast.In: "is_in", gast.NotIn: "is_not_in"}.get(type(op))
        return self.operation(name, left, right) if name else super().comparison(left, op, right)

    def _links(self, node: gast.Compare) -> list[gast.expr]:
        """The comparisons that make up `a < b < c`, with `b` evaluated once."""
        links, left = [], self.visit(node.left)
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = following = self.visit(comparator)
            if type(right) in (gast.Name, gast.Constant):
                following = copy.copy(right)
            elif comparator is not node.comparators[-1]:
                middle = self.sites.temporary("middle__")
                right = self.expression("(middle := right)", middle=middle, right=right)
                following = self.expression("(middle, middle := None)[0]", middle=middle)
            links.append(place(self.comparison(left, op, right), node))
            left = following
        return links
