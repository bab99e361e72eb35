"""Python 3.15's unpacking in comprehensions."""

from __future__ import annotations

import gast

from converter.pyct import templates
from converter.transformers.base import Base


class UnpackingTransformer(Base):
    """Rewrites `[*x for x in xs]` to `[item for x in xs for item in x]`, and `{**d for ...}` alike.

    It runs before every other pass, so that none meets an element that is not an expression.
    """

    def visit_ListComp(self, node: gast.expr) -> gast.expr:
        self.generic_visit(node)
        if type(node.elt) is gast.Starred:
            item, template = self.ctx.namer.fresh("item__"), "[item for item in items]"
            loop = templates.replace_as_expression(template, item=item, items=node.elt.value)
            node.elt = loop.elt
            node.generators += loop.generators
        return node

    visit_SetComp = visit_GeneratorExp = visit_ListComp

    def visit_DictComp(self, node: gast.expr) -> gast.expr:
        self.generic_visit(node)
        if node.value is None:
            names = {name: self.ctx.namer.fresh(f"{name}__") for name in ("key", "value")}
            template = "{key: value for key, value in {**mapping}.items()}"
            loop = templates.replace_as_expression(template, mapping=node.key, **names)
            node.key, node.value = loop.key, loop.value
            node.generators += loop.generators
        return node
