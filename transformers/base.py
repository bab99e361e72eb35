"""The base class of passes."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import gast

from converter.pyct import templates
from converter.pyct.walking import ENTITIES
from converter.transformers.forms.context import Context

_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")


class Base(gast.NodeTransformer):  # type: ignore[misc]
    """A gast transformer that knows its conversion and where in the function it is.

    `enclosing_entities` holds the functions, lambdas and classes around the node being visited,
    outermost first, and that node too if it is one. A replacement that has no position takes
    that of the node it replaces.
    """

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.enclosing_entities: tuple[gast.AST, ...] = ()

    def visit(self, node: gast.AST) -> Any:
        kind = type(node)
        method: Any = getattr(self, "visit_" + kind.__name__, self.generic_visit)
        if kind in ENTITIES:
            outer = self.enclosing_entities
            self.enclosing_entities = (*outer, node)
            try:
                result = method(node)
            finally:
                self.enclosing_entities = outer
        else:
            result = method(node)
        if result is not node and result is not None:
            for replacement in result if isinstance(result, list) else [result]:
                if not hasattr(replacement, "lineno"):
                    place(replacement, node)
        return result


def read_of(name: str) -> gast.Name:
    return gast.Name(name, gast.Load(), None, None)


def capture_of(variables: Iterable[str]) -> gast.Lambda:
    """A function whose closure has these variables' cells. A frame shows only their values."""
    names = [read_of(name) for name in sorted(variables)]
    function = templates.replace_as_expression("lambda: (names,)", names=names)
    function.is_never_called = True
    return function


def place(node: gast.AST, at: gast.AST) -> gast.AST:
    """Give `node` the position of `at`, if that has one."""
    source = vars(at)
    if "lineno" in source:
        vars(node).update({name: source.get(name) for name in _POSITION})
    return node


def without_line_numbers(statements: list[gast.stmt]) -> list[gast.stmt]:
    """Give our own statements no line, so that debuggers and coverage tools do not see them."""
    for statement in statements:
        statement.lineno = -1
    return statements


def guard_without_line_numbers(
    guard: list[gast.stmt], following: list[gast.stmt]
) -> list[gast.stmt]:
    """As `without_line_numbers`, for an `if` of ours from which plain values go to `following`.

    From Python 3.14 coverage.py follows the user's branch as far as the next conditional jump, and
    must have met the line that it leads to by then.
    """
    if sys.version_info >= (3, 14) and (line := first_line(following)):
        at_line(guard[0].test, line)
    return without_line_numbers(guard)


def at_line(node: gast.AST, line: int) -> gast.AST:
    node.lineno = node.end_lineno = line
    node.col_offset = node.end_col_offset = 0
    return node


def first_line(suite: list[gast.stmt]) -> int | None:
    """The line on which `suite` starts to run."""
    for statement in suite:
        start = (getattr(statement, "decorator_list", None) or [statement])[0]
        line: int | None = getattr(start, "lineno", -1)
        if line == -1 and isinstance(statement, gast.If):
            line = getattr(statement.test, "lineno", None)
        elif line == -1:
            line = first_line(statement.body) if isinstance(statement, gast.With) else None
        if line and not isinstance(statement, gast.Global | gast.Nonlocal):
            return line
    return None


def place_at_start(statements: list[gast.stmt], at: gast.AST) -> list[gast.stmt]:
    """Put our own statements on the first line of `at`, so that tracers see no other line."""
    for statement in statements:
        if hasattr(at, "lineno"):
            statement.lineno = statement.end_lineno = at.lineno
            statement.col_offset = statement.end_col_offset = getattr(at, "col_offset", 0)
    return statements
