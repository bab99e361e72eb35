"""Finds the calls whose result a function returns as it is, with nothing left to do."""

from __future__ import annotations

from collections.abc import Iterator

import gast

from converter.pyct.walking import walk


def tail_calls(function: gast.AST) -> Iterator[gast.Call]:
    """For a function as the user wrote it."""
    if isinstance(function, gast.Lambda):
        return _in_expression(function.body)
    gives_none = not any(type(node) is gast.Return and node.value for node in walk(function.body))
    return _in_suite(function.body, gives_none)


def _in_suite(suite: list[gast.stmt], ends_function: bool) -> Iterator[gast.Call]:
    """`ends_function`: the function returns None after this suite, as it does everywhere."""
    for statement in suite:
        is_last = ends_function and statement is suite[-1]
        if type(statement) is gast.Return or type(statement) is gast.Expr and is_last:
            yield from _in_expression(statement.value)
        elif type(statement) is gast.If:
            yield from _in_suite(statement.body, is_last)
            yield from _in_suite(statement.orelse, is_last)
        elif type(statement) is gast.Match:
            for case in statement.cases:
                yield from _in_suite(case.body, is_last)


def _in_expression(node: gast.expr | None) -> Iterator[gast.Call]:
    if isinstance(node, gast.Call):
        yield node
    elif isinstance(node, gast.IfExp):
        yield from _in_expression(node.body)
        yield from _in_expression(node.orelse)
    elif isinstance(node, gast.BoolOp):
        yield from _in_expression(node.values[-1])
