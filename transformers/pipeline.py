"""The passes, in the order in which they run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gast

from converter.pyct.errors import ConversionError
from converter.pyct.walking import FUNCTIONS
from converter.transformers.arithmetic import ArithmeticTransformer
from converter.transformers.asserts import AssertTransformer
from converter.transformers.base import Base
from converter.transformers.calls import CallTransformer
from converter.transformers.comprehensions import ComprehensionTransformer
from converter.transformers.conditional_expressions import ConditionalExpressionTransformer
from converter.transformers.context import Context
from converter.transformers.for_loops import ForTransformer
from converter.transformers.function_body import FunctionBodyTransformer
from converter.transformers.hand_over import HandOverTransformer
from converter.transformers.if_statements import IfTransformer
from converter.transformers.items import ItemTransformer
from converter.transformers.logical import LogicalTransformer
from converter.transformers.lowering import Lowering, fuse
from converter.transformers.match_statements import MatchTransformer
from converter.transformers.messages import MessageTransformer
from converter.transformers.optionals import OptionalTransformer
from converter.transformers.properties import PropertyTransformer
from converter.transformers.while_loops import WhileTransformer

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
    CallTransformer,
    HandOverTransformer,
    FunctionBodyTransformer,
)


def run(ctx: Context, passes: Sequence[type[Base]]) -> gast.AST:
    """Transform the context's function. The lowering passes among `passes` share one walk."""
    lowerings: tuple[Any, ...] = tuple(kind for kind in passes if issubclass(kind, Lowering))
    node = ctx.definition.node
    for kind in passes:
        if kind in lowerings[1:]:
            continue
        node = (fuse(lowerings) if kind in lowerings else kind)(ctx).visit(node)
        if not isinstance(node, (*FUNCTIONS, gast.Lambda)):
            raise ConversionError(
                f"{kind.__name__} turned `{ctx.definition.qualname}` into {type(node).__name__}. "
                "A visit method must return the node, or what replaces it."
            )
    return node
