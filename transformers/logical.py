"""`and`, `or`, `not`, chained comparisons and `in`."""

from __future__ import annotations

import copy

import gast

from converter.pyct import templates
from converter.transformers.base import place
from converter.transformers.lowering import Lowering, cannot_be_traced
from converter.transformers.sites import Choice


class LogicalTransformer(Lowering):
    """Stages the right operand when the left one is traced.

        v = a and b     ->      v = ag__.stage(0, a) if ag__.traced(a) else a and b

    Where only its truth is used, `a and b` becomes `b if a else False`: the value form would
    have a false `a` tested a second time.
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
        is_and = isinstance(op, gast.And)
        *others, right = operands
        for left in reversed(others):
            if cannot_be_traced(left):
                right = gast.BoolOp(op, [left, right])
                continue
            decided = templates.constant(not is_and) if as_test else None
            then, orelse = (right, decided) if is_and else (decided, right)
            keyword = "and" if is_and else "or"
            site = self.add(
                Choice(node, self.scope, keyword, then, orelse, as_test and not keeps_last)
            )
            if as_test:
                right = self.choose(left, then, orelse, site)
            else:
                kept, tested, taken = self._keep(left)
                right = self.expression(
                    "staged if ag__.traced(kept) else native",
                    staged=self.enter("stage", site, tested),
                    kept=kept,
                    native=gast.BoolOp(op, [taken, right]),
                )
        return right if right is operands[-1] else place(right, node)

    def _keep(self, value: gast.expr) -> tuple[gast.expr, gast.expr, gast.expr]:
        """Expressions that evaluate `value`, read it again, and read it for the last time."""
        if type(value) is gast.Name:
            return value, copy.copy(value), copy.copy(value)
        kept = self.expression("(test__ := value)", value=value)
        return kept, self.name(self.tested), self.expression("(test__, test__ := None)[0]")

    def visit_UnaryOp(self, node: gast.UnaryOp) -> gast.expr:
        if type(node.op) is not gast.Not:
            return self.generic_visit(node)
        node.operand = self.test(node.operand)
        if cannot_be_traced(node.operand):
            return node
        return self.expression(
            "(False if test__ is True else ag__.not_(test__)) if test else True",
            test=self.true_or_traced(node.operand),
        )

    def visit_Compare(self, node: gast.Compare) -> gast.expr:
        if len(node.ops) > 1:
            return self.combine(node, gast.And(), self._links(node), as_test=False)
        lowered = super().visit_Compare(node)
        if lowered is node and isinstance(node.ops[0], gast.Is | gast.IsNot):
            # A Python bool that was carried through staged code is no longer True or False.
            if type(getattr(node.comparators[0], "value", None)) is bool:
                same = self.expression("ag__.is_bool(x, y)", x=node.left, y=node.comparators[0])
                is_negated = isinstance(node.ops[0], gast.IsNot)
                return self.expression("ag__.not_(same)", same=same) if is_negated else same
        if lowered is node and isinstance(node.ops[0], gast.In | gast.NotIn):
            # A container asks for the truth of each `==`, which a traced item cannot give.
            if (
                type(node.left) is not gast.Constant
                and type(node.comparators[0]) is not gast.Constant
            ):
                return self._membership(node)
            if type(node.left) is gast.Constant and type(node.left.value) in (int, float):
                return self._number_in(node)
        elif lowered is node and not cannot_be_traced(node):
            # Tuples too ask for the truth of each item's comparison.
            if type(node.left) is gast.Tuple and node.left.elts:
                node.left = self.expression("ag__.comparable(x)", x=node.left)
            elif type(right := node.comparators[0]) is gast.Tuple and right.elts:
                node.comparators = [self.expression("ag__.comparable(x)", x=right)]
        return lowered

    def _membership(self, node: gast.Compare) -> gast.expr:
        container = node.comparators[0]
        guard = "holds_traced" if type(node.left) is gast.Tuple else "traced"
        kept, tested, node.left = self._keep(node.left)
        staged = self.expression("ag__.is_in(item, container)", container=container, item=tested)
        if isinstance(node.ops[0], gast.NotIn):
            staged = self.expression("ag__.not_(staged)", staged=staged)
        return self.expression(
            f"staged if ag__.{guard}(kept) else native", staged=staged, kept=kept, native=node
        )

    def _number_in(self, node: gast.Compare) -> gast.expr:
        kept, tested, node.comparators[0] = self._keep(node.comparators[0])
        staged = self.expression("ag__.is_in(item, container)", container=tested, item=node.left)
        if isinstance(node.ops[0], gast.NotIn):
            staged = self.expression("ag__.not_(staged)", staged=staged)
        return self.expression(
            "staged if ag__.holds_traced(kept) else native", staged=staged, kept=kept, native=node
        )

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
            links.append(place(gast.Compare(left, [op], [right]), node))
            left = following
        return links
