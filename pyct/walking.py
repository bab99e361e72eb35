"""Quick walks over a gast tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import gast

FUNCTIONS = (gast.FunctionDef, gast.AsyncFunctionDef)
ENTITIES = (*FUNCTIONS, gast.Lambda, gast.ClassDef)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
_SUSPENSIONS = frozenset({gast.Yield, gast.YieldFrom, gast.Await, gast.AsyncFor, gast.AsyncWith})
_NOT_ENTERED = frozenset({*FUNCTIONS, gast.Lambda, gast.Name, gast.Constant, gast.Load})


def children(node: gast.AST) -> list[gast.AST]:
    found: list[gast.AST] = []
    for field in node._fields:
        value = getattr(node, field, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, gast.AST)]
        elif isinstance(value, gast.AST):
            found.append(value)
    return found


def walk(nodes: Iterable[gast.AST]) -> Iterator[gast.AST]:
    """Every node under `nodes`, in no particular order and without recursion."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        pending += children(node)


def suspension_in(nodes: Iterable[gast.AST]) -> gast.AST | None:
    """A `yield` or `await`, explicit or not, that would suspend the function holding `nodes`."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        kind = type(node)
        if kind in _NOT_ENTERED:
            continue
        if kind in _SUSPENSIONS:
            return node
        if kind is gast.comprehension and node.is_async:
            return node.iter
        if kind is gast.GeneratorExp:
            pending.append(node.generators[0].iter)
        else:
            pending += children(node)
    return None


def split_docstring(body: list[gast.stmt]) -> tuple[list[gast.stmt], list[gast.stmt]]:
    match body:
        case [gast.Expr(value=gast.Constant(value=str())), *_]:
            return body[:1], body[1:]
    return [], body
