"""A form of `__init__` that can stand for the call of its class."""

from __future__ import annotations

import gast

from converter.pyct import scopes, templates
from converter.pyct.walking import FUNCTIONS, children, walk
from converter.transformers.base import Base, place_at_start, read_of


class Unsuitable(Exception):
    """This `__init__` returns a value, yields, or rebinds `self`."""


class ReturnSelfTransformer(Base):
    """Makes every way out of the outermost function return its first argument."""

    def visit_FunctionDef(self, node: gast.FunctionDef) -> gast.FunctionDef:
        positional = [*node.args.posonlyargs, *node.args.args]
        if not positional or scopes.analyse(node)[node].yields:
            raise Unsuitable
        name = positional[0].id
        for part in walk(node.body):
            if name in scopes.names_bound_by(part):
                raise Unsuitable
            if type(part) is gast.Name and part.id == name:
                if isinstance(part.ctx, gast.Store | gast.Del):
                    raise Unsuitable
        pending = list(node.body)
        while pending:
            part = pending.pop()
            if isinstance(part, gast.Return):
                if part.value is not None:
                    raise Unsuitable
                part.value = read_of(name)
            elif not isinstance(part, FUNCTIONS):
                pending += children(part)
        node.body += place_at_start(templates.replace("return name", name=name), node)
        return node

    def visit_AsyncFunctionDef(self, node: gast.AST) -> gast.AST:
        raise Unsuitable

    visit_Lambda = visit_AsyncFunctionDef
