"""Keeps a running function's variables where an item write on an immutable array can replace them.

Newer Pythons need this in two ways, and neither changes what the function does.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping

import gast

from converter.pyct import scopes, templates
from converter.pyct.scopes import Scope
from converter.pyct.walking import FUNCTIONS, children, split_docstring, walk
from converter.transformers.base import capture_of, without_line_numbers
from converter.transformers.forms.context import Context

_INLINED = (gast.ListComp, gast.SetComp, gast.DictComp)
_WITH_IMMUTABLE_ARRAYS = ("jax", "tensorflow")


def rename_hiding_targets(ctx: Context, tree: gast.AST) -> None:
    """`y = x; [f() for y in ys]` becomes `y = x; [f() for y__ in ys]`.

    Since Python 3.12 the comprehension runs in its function's frame, and meanwhile the outer `y`
    waits on the interpreter's stack, out of reach.
    """
    if sys.version_info < (3, 12) or not any(type(node) in _INLINED for node in walk([tree])):
        return
    analysed = scopes.analyse(tree, ctx.definition.freevars, ctx.definition.class_name)
    introspecting = {scope.function for scope in analysed.values() if scope.introspects}
    for node, scope in reversed(analysed.items()):  # Inner ones first.
        if type(node) not in _INLINED or scope.function in introspecting:
            continue
        assert scope.parent is not None
        first, *others = node.generators
        results = [child for child in children(node) if child not in node.generators]
        inside = walk([first.target, *first.ifs, *others, *results])
        names = [name for name in inside if type(name) is gast.Name]
        keywords = {name.id for name in names if type(name.ctx) is gast.Param}
        targets = walk(generator.target for generator in node.generators)
        bound = {n.id for n in targets if type(n) is gast.Name and type(n.ctx) is gast.Store}
        for old in sorted(bound - keywords):
            owner = scope.parent.owner_of(old)
            if owner is not None and owner.function is scope.function and not owner.is_class:
                new = ctx.namer.fresh(f"{old.strip('_')}__")
                for name in names:
                    name.id = new if name.id == old else name.id


def written_through_frames(analysed: Mapping[gast.AST, Scope]) -> dict[gast.AST, list[str]]:
    """By function: the variables that item writes may replace again and again."""
    found = {}
    # Without such a framework, it would only slow the code down.
    counts_arguments = any(name in sys.modules for name in _WITH_IMMUTABLE_ARRAYS)
    for function, scope in analysed.items():
        if isinstance(function, FUNCTIONS) and not scope.introspects:
            uses = [use for node in walk(function.body) for use in _uses(node, counts_arguments)]
            names = {use.id for use in uses if type(use) is gast.Name}
            found[function] = sorted(names & scope.bound - scope.globals - scope.nonlocals)
    return found


def _uses(node: gast.AST, counts_arguments: bool) -> list[gast.expr]:
    if type(node) is gast.Call and counts_arguments:
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    if type(node) is not gast.Subscript or type(node.ctx) is not gast.Store:
        return []
    while type(node) is gast.Subscript:
        node = node.value
    return [node]


def keep_in_cells(function: gast.AST, names: list[str]) -> None:
    """Since Python 3.14 a frame keeps each value that is replaced from outside, until it returns.

    A cell does not, and a lambda that is never made is enough to put a variable in one.
    """
    if names:
        capture = templates.replace("if False: capture", capture=capture_of(names))
        docstring, body = split_docstring(function.body)
        function.body = [*docstring, *without_line_numbers(capture), *body]
