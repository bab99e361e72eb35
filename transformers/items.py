"""Item reads and writes, and unpacking."""

from __future__ import annotations

from typing import Any

import gast

from converter.pyct import templates
from converter.transformers.base import place
from converter.transformers.forms.context import Context
from converter.transformers.forms.lowering import Lowering

#: For each target of an unpacking: None, or the layout of the targets inside it.
Layout = tuple[Any, ...]


class ItemTransformer(Lowering):
    """Rewrites `x[i]`, read, written or deleted, to `ag__.items(x)[i]`.

    Whatever Python iterates over or unpacks goes through `ag__.elements`.
    """

    def visit_Subscript(self, node: gast.Subscript) -> gast.expr:
        inner = node.value
        if type(node.ctx) is gast.Store and type(inner) is gast.Subscript:
            node.value = self._part_to_write(inner)
        else:
            node.value = self.items_of(self.visit(inner))
        node.slice = self.visit(node.slice)
        return node

    def _part_to_write(self, node: gast.Subscript) -> gast.expr:
        """In `x[i][j] = v`, the write has to reach `x`."""
        inner = node.value
        whole = self._part_to_write(inner) if type(inner) is gast.Subscript else self.visit(inner)
        node.value = self.operation("parts", whole)
        node.slice = self.visit(node.slice)
        return self.operation("items", node)

    def items_of(self, container: gast.expr) -> gast.expr:
        return place(self.operation("items", container), container)

    def visit_Assign(self, node: gast.Assign) -> gast.stmt:
        super().visit_Assign(node)
        layout = layout_of(node.targets[0]) if len(node.targets) == 1 else None
        if layout is not None and (any(layout) or type(node.value) is not gast.Tuple):
            node.value = unpackable(self.ctx, node.value, node.targets[0])
        return node

    def visit_Starred(self, node: gast.Starred) -> gast.expr:
        self.generic_visit(node)
        if type(node.ctx) is gast.Load:
            node.value = place(self.operation("elements", node.value), node.value)
        return node

    def visit_YieldFrom(self, node: gast.YieldFrom) -> gast.expr:
        node.value = place(self.operation("each", self.visit(node.value)), node)
        return node

    def iterable(self, node: gast.expr, target: gast.expr) -> gast.expr:
        arguments = [super().iterable(node, target)]
        if (layout := layout_of(target)) is not None:
            arguments.append(templates.constant(layout))
        return place(self.operation("each", *arguments), node)


def unpackable(ctx: Context, value: gast.expr, target: gast.expr) -> gast.expr:
    """`value`, ready to be unpacked into `target` even if Python cannot iterate over it."""
    if (layout := layout_of(target)) is None:
        return value
    nested = [templates.constant(layout)] if any(layout) else []
    return place(ctx.runtime_call("elements", value, *nested), value)


def layout_of(target: gast.expr) -> Layout | None:
    is_unpacked = isinstance(target, gast.Tuple | gast.List)
    return tuple(map(layout_of, target.elts)) if is_unpacked else None
