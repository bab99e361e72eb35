"""Expressions that make a list, a set, a dict or a generator."""

from __future__ import annotations

import gast

from converter.pyct.walking import walk
from converter.transformers.base import place, read_of, without_line_numbers
from converter.transformers.forms.lowering import Lowering

_SEE_THEIR_FRAME = frozenset("super locals vars dir eval exec _getframe currentframe".split())


def _needs_its_frame(node: gast.AST) -> bool:
    if isinstance(node, gast.NamedExpr | gast.Await | gast.Yield | gast.YieldFrom):
        return True
    name = getattr(node, "id", None) or getattr(node, "attr", None)
    return name in _SEE_THEIR_FRAME or bool(getattr(node, "is_async", False))


class DisplayTransformer(Lowering):
    """Rewrites `[a, b]` to `ag__.new([a, b])`, and other displays and comprehensions likewise.

    A staged block's writes to an object that it has made need not be undone or merged. Keys go
    through `ag__.key`, and a set is made by `ag__.set_of`, because a traced value has no hash.
    """

    def visit_List(self, node: gast.List) -> gast.expr:
        self.generic_visit(node)
        return self.operation("new", node) if type(node.ctx) is gast.Load else node

    def visit_Set(self, node: gast.Set) -> gast.expr:
        self.generic_visit(node)
        if all(type(item) is gast.Constant for item in node.elts):
            return self.operation("new", node)
        return self.operation("set_of", gast.List(node.elts, gast.Load()))

    def visit_Dict(self, node: gast.Dict) -> gast.expr:
        self.generic_visit(node)
        for position, key in enumerate(node.keys):
            if key is None:
                node.values[position] = self.operation(
                    "mapping", node.values[position], gast.Constant(True, None)
                )
            else:
                node.keys[position] = self._key(key)
        return self.operation("new", node)

    def visit_keyword(self, node: gast.keyword) -> gast.keyword:
        self.generic_visit(node)
        if node.arg is None:
            node.value = self.operation("mapping", node.value)
        return node

    def visit_GeneratorExp(self, node: gast.expr) -> gast.expr:
        return self.operation("new", super().visit_ListComp(node))

    def visit_ListComp(self, node: gast.expr) -> gast.expr:
        return self._list_from(node, "elt")

    def visit_SetComp(self, node: gast.SetComp) -> gast.expr:
        return self.operation("set_of", self._list_from(node, "elt"))

    def visit_DictComp(self, node: gast.DictComp) -> gast.expr:
        pair = place(gast.Tuple([node.key, node.value], gast.Load()), node.key)
        node.key, node.value = place(gast.Constant(None, None), node.key), pair
        return self.operation("dict_of", self._list_from(node, "value"))

    def _list_from(self, node: gast.expr, field: str) -> gast.expr:
        """The elements of a comprehension, whose iterables may have a traced length.

        [y for x in xs]  ->  ag__.comprehension(lambda rows: [y for x in rows], xs, False)
        """
        inside = list(walk([getattr(node, field), *node.generators]))
        is_tied = any(map(_needs_its_frame, inside))
        has_closures = any(isinstance(part, gast.Lambda | gast.GeneratorExp) for part in inside)
        super().visit_ListComp(node)
        element, generators = getattr(node, field), node.generators
        if is_tied:
            return self.operation("new", place(gast.ListComp(element, generators), node))
        # A closure would see one variable for each run of an inner `for`, and not one in all.
        groups = [generators] if has_closures else [[generator] for generator in generators]
        for group in reversed(groups):
            rows = self.ctx.namer.fresh("rows")
            source, group[0].iter = group[0].iter, place(read_of(rows), group[0].iter)
            element = self.expression(
                "ag__.comprehension(lambda rows: elements, source, is_nested)",
                rows=rows,
                elements=place(gast.ListComp(element, group), node),
                source=source,
                is_nested=gast.Constant(group is not groups[-1], None),
            )
        return element

    def _key(self, key: gast.expr) -> gast.expr:
        return key if type(key) is gast.Constant else self.operation("key", key)

    def visit_Assign(self, node: gast.Assign) -> gast.stmt | list[gast.stmt]:
        rests = [
            part.value.id
            for part in walk(node.targets)
            if type(part) is gast.Starred and type(part.value) is gast.Name
            if type(part.ctx) is gast.Store
        ]
        notes = [gast.Expr(self.operation("new", read_of(name))) for name in rests]
        assignment = super().visit_Assign(node)
        return [assignment, *without_line_numbers(notes)] if notes else assignment
