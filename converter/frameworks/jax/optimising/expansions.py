"""Primitives that a kernel has no rule for, written with those that it has."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.jaxprs import Equation, Function
from converter.frameworks.jax.optimising import factorising
from converter.frameworks.jax.optimising.sorting import in_total_order, sort
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.kernels.ir.graph import kind_of


def _split(params: dict[str, Any], array: Any) -> Values:
    ends = itertools.pairwise([0, *itertools.accumulate(map(int, params["sizes"]))])
    return [lax.slice_in_dim(array, start, stop, axis=params["axis"]) for start, stop in ends]


def _unstack(params: dict[str, Any], array: Any) -> Values:
    axis = params["axis"]
    return [lax.index_in_dim(array, at, axis, keepdims=False) for at in range(array.shape[axis])]


def _tile(params: dict[str, Any], array: Any) -> Values:
    pairs = list(zip(params["reps"], array.shape, strict=True))
    spread = lax.broadcast_in_dim(array, sum(pairs, ()), range(1, 2 * array.ndim, 2))
    return [lax.reshape(spread, [count * size for count, size in pairs])]


def _empty(params: dict[str, Any]) -> Values:
    return [jnp.zeros(params.get("shape", ()), params["dtype"])]


def _one_minus_square(_: dict[str, Any], x: Any) -> Values:
    return [(1 + x) * (1 - x)]


def _while_in_lanes(params: dict[str, Any], *operands: Any) -> Values:
    """`vmap` has given each lane a test of its own."""
    for_test, for_body, initial = jaxprs.split_operands(params, operands)

    def test(state: Values) -> Any:
        return jaxprs.run(params["cond_jaxpr"], *for_test, *state)[0]

    def body(state: Values) -> Values:
        flags, after = test(state), jaxprs.run(params["body_jaxpr"], *for_body, *state)
        return [
            lax.select(lax.broadcast_in_dim(flags, old.shape, range(flags.ndim)), new, old)
            for new, old in zip(after, state, strict=True)
        ]

    return lax.while_loop(lambda state: jnp.any(test(state)), body, initial)


def _switch(params: dict[str, Any], index: Any, *operands: Any) -> Values:
    first, *others = params["branches"]
    if not others:
        return jaxprs.run(first, *operands)
    results: Values = lax.cond(
        index <= 0,
        lambda: jaxprs.run(first, *operands),
        lambda: _switch({"branches": others}, index - 1, *operands),
    )
    return results


def _linear_solve(params: dict[str, Any], *operands: Any) -> Values:
    counts = params["const_lengths"]
    constants = operands[counts.matvec + counts.vecmat :][: counts.solve]
    return jaxprs.run(params["jaxprs"].solve, *constants, *operands[sum(counts) :])


def _on_cpu(params: dict[str, Any], _: Any, *operands: Any) -> Values:
    sides = zip(params["branches_platforms"], params["branches"], strict=True)
    return jaxprs.run(next(side for names, side in sides if not names or "cpu" in names), *operands)


_EXPANSIONS: dict[str, Callable[..., Values]] = {
    "empty": _empty,
    "empty2": _empty,
    "eq_to": lambda _, *pair: [lax.eq(*map(in_total_order, pair))],
    "le_to": lambda _, *pair: [lax.le(*map(in_total_order, pair))],
    "lt_to": lambda _, *pair: [lax.lt(*map(in_total_order, pair))],
    "sort": sort,
    "split": _split,
    "unstack": _unstack,
    "tile": _tile,
    "one_minus_square": _one_minus_square,
    "custom_linear_solve": _linear_solve,
    "remat2": lambda params, *x: jaxprs.run(ClosedJaxpr(params["jaxpr"], ()), *x),
    "custom_vjp_call": lambda params, *x: jaxprs.run(params["call_jaxpr"], *x),
}


def _is_real(variable: Any) -> bool:
    return kind_of(variable.aval.dtype) in "biuf"


def expansion_of(equation: Equation) -> Function | None:
    name, params = equation.primitive.name, equation.params
    expand = _EXPANSIONS.get(name)
    if name == versions.HIGH_CALL:
        return versions.expansion_of_high_call(equation)
    if name == "sort" and not all(map(_is_real, equation.invars[: params["num_keys"]])):
        return None
    if name == "while" and params["cond_jaxpr"].out_avals[0].shape:
        expand = _while_in_lanes
    elif name == "cond" and params.get("branches_platforms"):
        expand = _on_cpu
    elif name == "cond" and len(params["branches"]) != 2:
        expand = _switch
    return functools.partial(expand, params) if expand else factorising.expansion_of(equation)
