"""`with`."""

from __future__ import annotations

import gast

from converter.transformers.base import place
from converter.transformers.forms.lowering import Lowering


class WithTransformer(Lowering):
    """Rewrites `with manager:` to `with ag__.context(manager):`, which converts its methods."""

    def visit_withitem(self, node: gast.withitem) -> gast.withitem:
        self.generic_visit(node)
        node.context_expr = place(self.operation("context", node.context_expr), node.context_expr)
        return node
