"""Attributes."""

from __future__ import annotations

import gast

from converter.transformers.base import place
from converter.transformers.forms.lowering import Lowering


class PropertyTransformer(Lowering):
    """Rewrites `x.name`, read, written or deleted, to `ag__.attrs(x).name`.

    The runtime then logs the write, and converts a property or a `__getattr__` like any callee.
    """

    def visit_Attribute(self, node: gast.Attribute) -> gast.expr:
        if not self.is_ours(node):
            owner = self.visit(node.value)
            node.value = place(self.operation("attrs", owner), owner)
        return node
