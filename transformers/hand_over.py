"""The way from the plain form to the staging form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gast

from converter.pyct import templates
from converter.pyct.naming import mangle
from converter.pyct.scopes import Scope
from converter.pyct.walking import split_docstring
from converter.transformers.base import Base, at_line, capture_of, first_line, read_of
from converter.transformers.forms.context import Context


def suspends(node: gast.AST, analysed: Mapping[gast.AST, Scope]) -> bool:
    """Whether `node` defines a generator or a coroutine.

    One may be made outside a trace and resumed inside one, so it has only the staging form.
    """
    kind = type(node)
    if kind is gast.AsyncFunctionDef:
        return True
    return kind in (gast.FunctionDef, gast.Lambda) and node in analysed and analysed[node].yields


class HandOverTransformer(Base):
    """Starts each function of the plain form with its one test:

        if ag__.tracing(): return ag__.hand_over(0, lambda: (free, variables))(its, arguments)

    It leaves the staging form as it is.
    """

    def __init__(self, ctx: Context, analysed: Mapping[gast.AST, Scope] | None = None) -> None:
        super().__init__(ctx)
        self._scopes = analysed or {}

    def visit(self, node: gast.AST) -> Any:
        for function, scope in self._scopes.items():
            is_function = type(function) in (gast.FunctionDef, gast.Lambda)
            if is_function and not suspends(function, self._scopes):
                self._add_test(function, scope, function is node)
        return node

    def _add_test(self, node: gast.AST, scope: Scope, is_outermost: bool) -> None:
        ag = self.ctx.runtime
        free = set(self.ctx.definition.freevars) if is_outermost else scope.free
        arguments = [templates.constant(node.function_number)]
        if free:
            arguments.append(capture_of(free))
        staging = self.ctx.runtime_call("hand_over", *arguments)
        call = _call_with_parameters(staging, node.args, scope.class_name)
        if isinstance(node, gast.Lambda):
            node.body = templates.replace_as_expression(
                "call if ag.tracing() else body", call=call, ag=ag, body=node.body
            )
            return
        docstring, body = split_docstring(node.body)
        test = templates.replace("if ag.tracing(): return call", ag=ag, call=call)
        if line := first_line(body):
            at_line(test[0], line)
        node.body = docstring + test + body


def _call_with_parameters(callee: gast.expr, own: gast.arguments, owner: str | None) -> gast.Call:
    args: list[gast.expr] = [read_of(name.id) for name in (*own.posonlyargs, *own.args)]
    if own.vararg:
        args.append(gast.Starred(read_of(own.vararg.id), gast.Load()))
    keywords = [gast.keyword(mangle(name.id, owner), read_of(name.id)) for name in own.kwonlyargs]
    if own.kwarg:
        keywords.append(gast.keyword(None, read_of(own.kwarg.id)))
    return gast.Call(callee, args, keywords)
