"""The passes, in the order in which they run, and the two forms that they make."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import gast

from converter.pyct import scopes
from converter.pyct.errors import ConversionError
from converter.pyct.trees import copy_tree
from converter.pyct.walking import FUNCTIONS, walk
from converter.transformers.analysis import reachable
from converter.transformers.arithmetic import ArithmeticTransformer
from converter.transformers.asserts import AssertTransformer
from converter.transformers.base import Base
from converter.transformers.calls import CallTransformer
from converter.transformers.comprehensions import ComprehensionTransformer
from converter.transformers.conditional_expressions import ConditionalExpressionTransformer
from converter.transformers.context_managers import WithTransformer
from converter.transformers.displays import DisplayTransformer
from converter.transformers.for_loops import ForTransformer
from converter.transformers.forms.boundaries import BoundaryTransformer
from converter.transformers.forms.context import Context
from converter.transformers.forms.lowering import Lowering
from converter.transformers.forms.plain import PlainTransformer
from converter.transformers.function_body import FunctionBodyTransformer
from converter.transformers.hand_over import HandOverTransformer, suspends
from converter.transformers.if_statements import IfTransformer
from converter.transformers.items import ItemTransformer
from converter.transformers.jumps import require_options_first
from converter.transformers.logical import LogicalTransformer
from converter.transformers.match_statements import MatchTransformer
from converter.transformers.messages import MessageTransformer
from converter.transformers.optionals import OptionalTransformer
from converter.transformers.properties import PropertyTransformer
from converter.transformers.try_statements import TryTransformer
from converter.transformers.unpacking import UnpackingTransformer
from converter.transformers.while_loops import WhileTransformer

Passes = Sequence[type[Base]]

#: These rewrite newer syntax, before even the user's passes.
FIRST: tuple[type[Base], ...] = (UnpackingTransformer,) if sys.version_info >= (3, 15) else ()

#: Where two passes handle one node, the later one wraps the work of the earlier.
BUILT_IN: tuple[type[Base], ...] = (
    IfTransformer,
    WhileTransformer,
    ForTransformer,
    LogicalTransformer,
    ConditionalExpressionTransformer,
    MatchTransformer,
    ComprehensionTransformer,
    AssertTransformer,
    OptionalTransformer,
    ArithmeticTransformer,
    PropertyTransformer,
    MessageTransformer,
    ItemTransformer,
    DisplayTransformer,
    TryTransformer,
    WithTransformer,
    BoundaryTransformer,
    CallTransformer,
    HandOverTransformer,
    FunctionBodyTransformer,
)


def run(ctx: Context, node: gast.AST, passes: Passes) -> gast.AST:
    """Transform a function's tree, in place. The lowering passes among `passes` share one walk."""
    lowerings: tuple[Any, ...] = tuple(kind for kind in passes if issubclass(kind, Lowering))
    for kind in passes:
        if kind in lowerings[1:]:
            continue
        node = (_fused(lowerings) if kind in lowerings else kind)(ctx).visit(node)
        if not isinstance(node, (*FUNCTIONS, gast.Lambda)):
            raise ConversionError(
                f"{kind.__name__} turned `{ctx.definition.qualname}` into {type(node).__name__}. "
                "A visit method must return the node, or what replaces it."
            )
    return node


@functools.cache
def _fused(passes: tuple[type[Lowering], ...]) -> type[Lowering]:
    """One pass that does the work of all of `passes`."""
    rank = {kind: position for position, kind in enumerate(BUILT_IN)}
    last_first = sorted(passes, key=lambda kind: -rank.get(kind, len(rank)))
    return type("Lowering", (*last_first, Lowering), {})


def survey(ctx: Context, tree: gast.AST) -> None:
    """Note what the tree holds, and refuse loop options that are out of place.

    Each function gets a number that its copies keep, so that its two forms find each other.
    """
    nodes = list(walk([tree]))
    functions = (node for node in nodes if isinstance(node, (*FUNCTIONS, gast.Lambda)))
    for number, function in enumerate(functions):
        function.function_number = number
    kinds = set(map(type, nodes))
    ctx.holds_functions = number > 0
    ctx.holds_with = not kinds.isdisjoint({gast.With, gast.AsyncWith})
    ctx.yields = not kinds.isdisjoint({gast.Yield, gast.YieldFrom})
    if "set_loop_options" in ctx.definition.identifiers:
        require_options_first(ctx, nodes)


def plain_form(ctx: Context, tree: gast.AST, staged: Callable[[int], gast.AST]) -> gast.AST:
    """A new tree. `staged(number)` gives the staging form of a generator or coroutine inside it."""
    lowering, tree = PlainTransformer(ctx), copy_tree(tree)
    in_cells: dict[gast.AST, list[str]] = {}
    if sys.version_info >= (3, 14):
        in_cells = reachable.written_through_frames(scopes.analyse(tree, ctx.definition.freevars))
    tree = FunctionBodyTransformer(ctx).visit(lowering.visit(tree))
    HandOverTransformer(ctx, lowering.scopes).visit(tree)
    for function in lowering.scopes:
        if suspends(function, lowering.scopes):
            function.body = copy_tree(staged(function.function_number).body)
            for node in walk(function.body if type(function.body) is list else [function.body]):
                if type(node) is gast.Name and node.id == ctx.runtime:
                    node.id = ctx.staging_runtime
    for function, names in in_cells.items():
        reachable.keep_in_cells(function, names)
    return tree
