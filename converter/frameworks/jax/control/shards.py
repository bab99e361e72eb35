"""Branches and loops whose test differs between the shards of a `shard_map`.

Where a value that all shards share meets one that they do not, JAX sums the first one's gradient
over the shards. Inside such a branch only some shards would take part in that sum. So the shared
inputs are made per-shard before the branch, and inside it the meeting sums nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.interpreters import ad, batching

from converter.backends.values import Values
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.callees import custom_rules
from converter.frameworks.jax.jaxprs import Change, Equation, Function
from converter.frameworks.jax.versions import ClosedJaxpr

Axes = frozenset[str]
_NONE: Axes = frozenset()


def axes_of(value: Any) -> Axes:
    return versions.varying_axes(jax.typeof(value))


def varied(values: Values, axes: Axes) -> list[Any]:
    return [x if versions.is_ref(jax.typeof(x)) else versions.vary(x, axes) for x in values]


def per_shard(closed: ClosedJaxpr, axes: Axes) -> Function:
    """The program, for inputs and results that all differ along `axes`."""
    closed = jaxprs.rewritten(closed, _without_sums(axes))

    def run(*inputs: Any) -> Values:
        pairs = zip(inputs, closed.in_avals, strict=True)
        own = [_retyped(value, versions.varying_axes(aval)) for value, aval in pairs]
        return [_retyped(value, axes_of(value) | axes) for value in jaxprs.run(closed, *own)]

    return run


def cond(test: Any, sides: Sequence[ClosedJaxpr]) -> Values:
    axes = axes_of(test)

    def prepared(side: ClosedJaxpr) -> Callable[[], Values]:
        if any(has_collective(each, axes) for each in sides):
            return functools.partial(jaxprs.run, side)
        program = per_shard(versions.without_constants(side), axes)
        return functools.partial(program, *varied(side.consts, axes))

    results: Values = lax.cond(test, *map(prepared, sides))
    return results


def has_collective(closed: ClosedJaxpr, axes: Axes) -> bool:
    """Whether the program makes a shared value from all shards, which must then all run it."""

    def shares(equation: Equation) -> bool:
        if not equation.primitive.name.endswith("_invariant"):
            return False
        return any(axes & versions.varying_axes(operand.aval) for operand in equation.invars)

    return jaxprs.search(closed, shares)


def _without_sums(axes: Axes) -> Change:
    def is_meeting(equation: Equation) -> bool:
        if equation.primitive is _RETYPE:
            return bool(axes & equation.params["summed"])
        return equation.primitive.name == "pvary" and not axes.isdisjoint(equation.params["axes"])

    def change(equation: Equation) -> Equation:
        if equation.primitive.name in custom_rules.CALLS and jaxprs.holds(equation, is_meeting):
            return custom_rules.ChangedRule(change).in_place_of(equation)
        if not is_meeting(equation):
            return equation
        summed = frozenset(equation.params.get("summed") or equation.params["axes"]) - axes
        params = {"axes": versions.varying_axes(equation.outvars[0].aval), "summed": summed}
        return jaxprs.replaced(equation, primitive=_RETYPE, params=params)

    return change


def _retyped(value: Any, axes: Axes) -> Any:
    if versions.is_ref(jax.typeof(value)) or axes_of(value) == axes:
        return value
    return _RETYPE.bind(value, axes=axes, summed=_NONE)


def _transpose(cotangent: Any, operand: Any, axes: Axes, summed: Axes) -> Values:
    total = lax.psum(cotangent, tuple(summed)) if summed else cotangent
    return [_retyped(total, versions.varying_axes(operand.aval))]


#: The identity, typed as differing along `axes`. Its gradient is summed along `summed` only.
_RETYPE = jaxprs.identity("retype_shards")
_RETYPE.def_abstract_eval(lambda aval, axes, summed: versions.with_varying_axes(aval, axes))
ad.deflinear2(_RETYPE, _transpose)
batching.defvectorized(_RETYPE)
