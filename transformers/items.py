"""Item reads and writes, and unpacking."""

from __future__ import annotations

from typing import Any

import gast

from converter.pyct import templates
from converter.transformers.base import place
from converter.transformers.inline_tests import InlineTests
from converter.transformers.slice_sizes import sizes_in


class ItemTransformer(InlineTests):
    """Rewrites `x[i]`, read or written, to `ag__.items(x)[i]`.

    `items` returns `x` itself, or a stand-in that takes traced indices and writes to immutable
    arrays. The subscript stays in the user's frame, and in a loop an inline test spares lists
    and dicts the call.
    """

    def visit_Subscript(self, node: gast.Subscript) -> gast.expr:
        inner = node.value
        if type(node.ctx) is gast.Store and type(inner) is gast.Subscript:
            node.value = self._part_to_write(inner)
        else:
            node.value = self._items(self.visit(inner), sizes_in(node.slice))
        node.slice = self.visit(node.slice)
        return node

    def _part_to_write(self, node: gast.Subscript) -> gast.expr:
        """In `x[i][j] = v`, the write has to reach `x`."""
        inner = node.value
        whole = self._part_to_write(inner) if type(inner) is gast.Subscript else self.visit(inner)
        node.value = self.expression("ag__.parts(whole)", whole=whole)
        node.slice = self.visit(node.slice)
        return self.expression("ag__.items(part)", part=node)

    def _items(self, container: gast.expr, sizes: tuple[str | None, ...]) -> gast.expr:
        if sizes:
            call = self.expression("ag__.windows(x, n)", x=container, n=templates.constant(sizes))
            if self.is_hot and type(container) is gast.Name:
                call = gast.IfExp(self.is_plain(container.id), self.name(container.id), call)
            return place(call, container)
        if self.is_unscoped:
            return place(self.expression("ag__.stand_in(x)", x=container), container)
        if self.is_hot and type(container) is gast.Name:
            name, guard = container.id, "x if is_plain else ag__.items(x)"
            return place(self.expression(guard, x=name, is_plain=self.is_plain(name)), container)
        return place(self.expression("ag__.items(x)", x=container), container)

    def visit_Attribute(self, node: gast.Attribute) -> gast.expr:
        super().visit_Attribute(node)
        if node.attr in ("T", "mT") and type(node.ctx) is gast.Load:  # NumPy gives a view.
            node.value = self.expression("ag__.transposable(x)", x=node.value)
        return node

    def visit_Assign(self, node: gast.Assign) -> gast.stmt:
        super().visit_Assign(node)
        if len(node.targets) == 1 and not isinstance(node.value, gast.Tuple | gast.List):
            node.value = unpackable(self.ctx.runtime, node.value, node.targets[0])
        return node

    def iterable(self, node: gast.expr) -> gast.expr:
        return place(self.expression("ag__.elements(x)", x=super().iterable(node)), node)


def unpackable(runtime: str, value: gast.expr, target: gast.expr) -> gast.expr:
    """`value`, ready to be unpacked into `target` even if Python cannot iterate over it."""
    if (layout := _layout(target)) is None:
        return value
    nested = [templates.constant(layout)] if any(layout) else []
    call = templates.replace_as_expression("ag.elements(args)", ag=runtime, args=[value, *nested])
    return place(call, value)


def _layout(target: gast.expr) -> tuple[Any, ...] | None:
    return tuple(map(_layout, target.elts)) if isinstance(target, gast.Tuple | gast.List) else None
