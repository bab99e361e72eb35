"""Variables that start as None."""

from __future__ import annotations

import functools
from typing import Any

import gast

from converter.pyct import templates
from converter.pyct.scopes import Scope
from converter.transformers.base import place
from converter.transformers.lowering import Lowering


def may_be_optional(name: str, scope: Scope) -> bool:
    """Whether every read of `name` is one that this pass sees."""
    function = scope.function
    return (
        name in function.set_to_none
        and name not in function.shared
        and not function.introspects
        and scope.owner_of(name) is function
    )


class OptionalTransformer(Lowering):
    """Guards the reads of a variable that the function sets to None.

        best is None    ->    ag__.is_none(best)
        best + 1        ->    ag__.present(best) + 1

    After staged control flow, whether it is still None may be traced. The variable then holds
    the runtime's record of that, which must not reach any other code.
    """

    def _is_optional(self, node: gast.expr) -> bool:
        return (
            type(node) is gast.Name
            and type(node.ctx) is gast.Load
            and may_be_optional(node.id, self.scope)
        )

    def visit_Name(self, node: gast.Name) -> gast.expr:
        if not self._is_optional(node):
            return node
        guard = "ag__.required(x)" if node in self._never_none else "ag__.present(x)"
        return self.expression(guard, x=node)

    @functools.cached_property
    def _never_none(self) -> set[gast.AST]:
        """Expressions whose value cannot be None."""
        return set()

    def visit(self, node: gast.AST) -> Any:
        if type(node) in (gast.BinOp, gast.Subscript) and self.scope.function.set_to_none:
            if type(node) is gast.Subscript:
                self._never_none.update([node.value, *getattr(node.slice, "elts", [node.slice])])
            elif type(node.op) is not gast.Mod:  # `"%s" % None` is text.
                self._never_none.update([node.left, node.right])
        return super().visit(node)

    def test(self, node: gast.expr) -> gast.expr:
        if self._is_optional(node):
            return place(self.expression("ag__.testable(x)", x=node), node)
        return super().test(node)

    def visit_Compare(self, node: gast.Compare) -> gast.expr:
        match node:
            case gast.Compare(
                ops=[gast.Is() | gast.IsNot()], comparators=[gast.Constant(value=None)]
            ):
                if self._is_optional(node.left):
                    expected = templates.constant(isinstance(node.ops[0], gast.Is))
                    return self.expression(
                        "ag__.is_none(x, expected)", x=node.left, expected=expected
                    )
        return super().visit_Compare(node)
