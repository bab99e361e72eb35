"""Reads of properties."""

from __future__ import annotations

import functools
import linecache
import re

import gast

from converter.transformers.lowering import Lowering

_GETTER = re.compile(r"^( +)@property\s+def (\w+)(\(.*\n(?:\1 .*\n|[ \t]*\n)*)", re.MULTILINE)
_MAY_NEED_STAGING = re.compile(r"\b(if|while|for|and|or|not|assert)\b|\w\(")


@functools.lru_cache(maxsize=32)
def _getters_in(source: str) -> frozenset[str]:
    found = _GETTER.finditer(source)
    return frozenset(getter[2] for getter in found if _MAY_NEED_STAGING.search(getter[3]))


class PropertyTransformer(Lowering):
    """Rewrites `x.name` to `ag__.getters(x).name`, if this file has a property of that name.

    Python calls a getter with no call for us to see. Guarding every attribute would slow all code.
    """

    @functools.cached_property
    def _getters(self) -> frozenset[str]:
        return _getters_in("".join(linecache.getlines(self.ctx.filename)))

    def visit_Attribute(self, node: gast.Attribute) -> gast.expr:
        node = super().visit_Attribute(node)
        if type(node.ctx) is gast.Load and node.attr in self._getters:
            node.value = self.expression("ag__.getters(x)", x=node.value)
        return node
