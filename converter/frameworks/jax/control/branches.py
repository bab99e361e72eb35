"""A branch as `lax.cond`, or as a select where that is cheaper and changes nothing."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.interpreters import ad, batching

from converter.backends.values import Values
from converter.frameworks.jax import drafts, jaxprs, routines, types, versions
from converter.frameworks.jax.checks import collecting
from converter.frameworks.jax.checks.marks import is_mark, marked
from converter.frameworks.jax.control import checkifying, shards
from converter.frameworks.jax.versions import ClosedJaxpr

#: A `cond` in a loop costs as much as a few hundred elementwise operations.
_SELECT_BUDGET = 512
_LARGEST_SELECTED_WHOLE = 16
_FREE = frozenset(
    """
    broadcast_in_dim check_mark convert_element_type copy copy_p pvary reshape squeeze stop_gradient
    trim
    """.split()
)
# These cannot fail or hang on the values of a path that is not taken, and cost what they output.
_CHEAP = _FREE | frozenset("""
    abs add and ceil clamp concatenate cos div dynamic_slice dynamic_update_slice eq exp floor
    gather ge gt integer_pow iota is_finite le log lt max min mul ne neg not or pow rem round rsqrt
    scatter select_n shift_left shift_right_arithmetic shift_right_logical sign sin slice sqrt
    square stack sub tanh xor
""".split())  # fmt: skip
_REDUCTIONS = frozenset("reduce_and reduce_max reduce_min reduce_or reduce_sum".split())


#: `stop_gradient` that can be transposed, for a branch on tangents, as in a `custom_jvp` rule.
#: It has the name of JAX's own, so that whatever reads programs treats the two alike.
_FROZEN = jaxprs.identity("stop_gradient")
ad.primitive_jvps[_FROZEN] = lambda primals, _: (
    _FROZEN.bind(*primals),
    jaxprs.no_tangent(*primals),
)
ad.primitive_transposes[_FROZEN] = lambda cotangent, value: [None]
batching.defvectorized(_FROZEN)


def _size(variables: Any) -> float:
    shapes = [variable.aval.shape for variable in variables]
    is_static = all(type(size) is int for shape in shapes for size in shape)
    return sum(map(math.prod, shapes)) if is_static else math.inf


def _is_item_write(equation: Any) -> bool:
    """Selecting between a written array and the old one would take time for each of its items."""
    name = equation.primitive.name
    is_write = name == "dynamic_update_slice" or name.startswith("scatter")
    return bool(is_write and _size(equation.outvars) > _LARGEST_SELECTED_WHOLE)


def _cost(jaxpr: Any) -> float:
    total: float = 0
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if total > _SELECT_BUDGET:
            break
        if name in versions.JIT_NAMES:
            total += _cost(equation.params["jaxpr"].jaxpr)
        elif _is_item_write(equation):
            return math.inf
        elif equation.primitive in (drafts.BLOCK, checkifying.BRANCH, routines.ROUTINE):
            total += _cost(equation.params["quick"].jaxpr)
        elif name in _REDUCTIONS:
            total += _size(equation.invars)
        elif name not in _FREE:
            total += _size(equation.outvars) if name in _CHEAP else math.inf
    return total


def select(test: Any, first: Any, second: Any) -> Any:
    kind, flag = types.type_of(first), types.type_of(test)
    if kind == types.type_of(second) and flag == types.type_of(True) and not kind.shape:
        return types.cast(lax.select_n(test, second, first), kind)  # It is much quicker to trace.
    chosen = jnp.where(test, first, second)
    return types.cast(chosen, types.promote(types.type_of(chosen), types.type_of(first)))


def cond(test: Any, then: Callable[[], Values], orelse: Callable[[], Values]) -> Values:
    sides = [jaxprs.trace(then), jaxprs.trace(orelse)]
    if any(map(collecting.concerns, sides)):
        return collecting.through_branch(sides, functools.partial(cond, test))
    if shards.axes_of(test):
        return shards.cond(test, sides)
    cost = sum(_cost(side.jaxpr) + _size(side.jaxpr.outvars) for side in sides)
    if cost > _SELECT_BUDGET or any(side.effects for side in sides):
        return checkifying.as_cond(test, sides)
    return checkifying.branch(_as_select, test, sides)


def _as_select(test: Any, sides: Any) -> Values:
    first, second = _run_masked(sides[0], test, True), _run_masked(sides[1], test, False)
    return [select(test, a, b) for a, b in zip(first, second, strict=True)]


def _run_masked(side: Any, test: Any, outcome: bool) -> Values:
    """Run a side whose gradient, which may be NaN, is cut off when it is not taken."""

    def mask(value: Any) -> Any:
        if not (jaxprs.has_gradient(value) and side.jaxpr.eqns):
            return value
        pair = value, _FROZEN.bind(value)
        return lax.select(test, *(pair if outcome else pair[::-1]))

    def only_if_taken(equation: Any) -> jaxprs.Function | None:
        if not jaxprs.holds(equation, is_mark):
            return None
        if not is_mark(equation):
            inner = equation.params.get("jaxpr") or equation.params["quick"]
            return functools.partial(jaxprs.run_with, inner, only_if_taken)
        is_taken = test if outcome else lax.bitwise_not(test)
        return lambda fails, *shown: [marked(fails & is_taken, shown, **equation.params)]

    masked = ClosedJaxpr(side.jaxpr, [mask(value) for value in side.consts])
    return jaxprs.run_with(masked, only_if_taken)
