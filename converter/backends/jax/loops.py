"""Loops that end on a traced test, and their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from converter.backends.protocol import Values
from converter.errors import Location, StagingError


def while_loop(
    body: Callable[..., Values], state: Values, bound: int | None, where: Location
) -> Values:
    if bound is None:
        final = lax.while_loop(lambda s: s[0], lambda s: list(body(*s)), list(state))
        return [_forward_only.bind(v, where=where) if _is_float(v) else v for v in final]
    step = jax.make_jaxpr(lambda *s: list(body(*s)))(*state)

    def iterate(constants: Values, carried: Values) -> list[Any]:
        return list(jax.core.eval_jaxpr(step.jaxpr, constants, *carried))

    # A `while` stops early but has no reverse mode, so it gives way to a scan for gradients only.
    @jax.custom_jvp
    def loop(constants: Values, start: Values) -> Values:
        return lax.while_loop(lambda s: s[0], lambda s: iterate(constants, s), list(start))

    def masked_scan(constants: Values, start: Values) -> Values:
        def maybe(carried: Values, _: None) -> tuple[Values, None]:
            return lax.cond(carried[0], lambda s: iterate(constants, s), list, carried), None

        return lax.scan(maybe, list(start), length=bound)[0]

    loop.defjvp(lambda primals, tangents: jax.jvp(masked_scan, primals, tangents))
    return loop(list(step.consts), list(state))


def _is_float(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jnp.inexact))


def _refuse_reverse_mode(*_: Any, where: Location) -> NoReturn:
    raise StagingError(
        "A reverse-mode gradient goes through this loop, and the number of its iterations is traced. "
        "JAX needs a bound for that. Make `set_loop_options(maximum_iterations=n)` the loop's first "
        "statement, or use forward mode.",
        where,
    )


#: The identity on a loop's results. Reverse mode meets it just before the loop, and it knows the line.
_forward_only = core.Primitive("forward_only")
_forward_only.def_impl(lambda value, where: value)
_forward_only.def_abstract_eval(lambda value, where: value)
ad.deflinear2(_forward_only, _refuse_reverse_mode)
batching.defvectorized(_forward_only)
mlir.register_lowering(_forward_only, lambda _, value, where: [value])
