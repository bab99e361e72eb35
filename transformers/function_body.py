"""Function scopes."""

from __future__ import annotations

from typing import Any

import gast

from converter.pyct import templates
from converter.pyct.walking import split_docstring
from converter.transformers.base import Base, at_line, first_line, without_line_numbers


def scope_name(qualname: str) -> str:
    """`Class/method` for `outer.<locals>._Class._method`."""
    parts = qualname.rpartition("<locals>.")[2].split(".")
    return "/".join(part.lstrip("_") or part for part in parts)


class FunctionBodyTransformer(Base):
    """Rewrites `def f(): body` to `def f(): with ag__.function_scope('f'): body`."""

    def visit(self, node: gast.AST) -> Any:
        return node if isinstance(node, gast.expr) else super().visit(node)

    def visit_FunctionDef(self, node: gast.FunctionDef) -> gast.FunctionDef:
        self.generic_visit(node)
        docstring, body = split_docstring(node.body)  # Inside the `with` it would not be `__doc__`.
        scope = templates.replace(
            "with ag.function_scope(name): body",
            ag=self.ctx.runtime,
            name=templates.constant(scope_name(self._qualname())),
            body=body,
        )
        # Without a line of its own, entering the scope would count as a visit to the `def`.
        if (line := first_line(body or docstring)) is not None:
            at_line(scope[0].items[0].context_expr.func, line)
        node.body = docstring + without_line_numbers(scope)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def _qualname(self) -> str:
        qualname = self.ctx.definition.qualname
        entities = self.enclosing_entities
        for outer, inner in zip(entities, entities[1:], strict=False):
            qualname += ("." if isinstance(outer, gast.ClassDef) else ".<locals>.") + inner.name
        return qualname
