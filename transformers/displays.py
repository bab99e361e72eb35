"""Expressions that make a list, a set, a dict or a generator."""

from __future__ import annotations

import gast

from converter.pyct.walking import walk
from converter.transformers.base import place, without_line_numbers
from converter.transformers.lowering import Lowering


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
                node.values[position] = self.operation("mapping", node.values[position])
            else:
                node.keys[position] = self._key(key)
        return self.operation("new", node)

    def visit_keyword(self, node: gast.keyword) -> gast.keyword:
        self.generic_visit(node)
        if node.arg is None:
            node.value = self.operation("mapping", node.value)
        return node

    def visit_ListComp(self, node: gast.expr) -> gast.expr:
        return self.operation("new", super().visit_ListComp(node))

    visit_GeneratorExp = visit_ListComp

    def visit_SetComp(self, node: gast.SetComp) -> gast.expr:
        super().visit_SetComp(node)
        return self.operation("set_of", place(gast.ListComp(node.elt, node.generators), node))

    def visit_DictComp(self, node: gast.DictComp) -> gast.expr:
        super().visit_DictComp(node)
        node.key = self._key(node.key)
        return self.operation("new", node)

    def _key(self, key: gast.expr) -> gast.expr:
        return key if type(key) is gast.Constant else self.operation("key", key)

    def visit_Assign(self, node: gast.Assign) -> gast.stmt | list[gast.stmt]:
        rests = [
            part.value.id
            for part in walk(node.targets)
            if type(part) is gast.Starred and type(part.value) is gast.Name
            if type(part.ctx) is gast.Store
        ]
        notes = [gast.Expr(self.operation("new", self.name(name))) for name in rests]
        assignment = super().visit_Assign(node)
        return [assignment, *without_line_numbers(notes)] if notes else assignment
