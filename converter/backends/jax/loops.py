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

Function = Callable[..., Values]


def while_loop(body: Function, state: Values, bound: int | None, where: Location) -> Values:
    if bound is None:
        final = lax.while_loop(lambda s: s[0], lambda s: list(body(*s)), list(state))
        return [_forward_only.bind(v, where=where) if _is_float(v) else v for v in final]
    step = jax.make_jaxpr(lambda *s: list(body(*s)))(*state)
    jaxpr, count = step.jaxpr, len(step.consts)

    def iteration(inputs: Values) -> Callable[[Values], list[Any]]:
        return lambda carried: list(jax.core.eval_jaxpr(jaxpr, inputs[:count], *carried))

    def stopping_early(*inputs: Any) -> Values:
        return lax.while_loop(lambda s: s[0], iteration(inputs), list(inputs[count:]))

    def masked_scan(*inputs: Any) -> Values:
        def maybe(carried: list[Any], _: None) -> tuple[list[Any], None]:
            return lax.cond(carried[0], iteration(inputs), list, carried), None

        return lax.scan(maybe, list(inputs[count:]), length=bound)[0]

    return _either(stopping_early, masked_scan, [*step.consts, *state])


def _is_float(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jnp.inexact))


def _either(quick: Function, differentiable: Function, inputs: Values) -> Values:
    traced = jax.make_jaxpr(quick)(*inputs)
    results: Values = _bounded_loop.bind(*inputs, quick=traced, differentiable=differentiable)
    return results


def _run_quickly(*inputs: Any, quick: Any, differentiable: Function) -> Values:
    results: Values = core.jaxpr_as_fun(quick)(*inputs)
    return results


def _differentiate(primals: Values, tangents: Values, quick: Any, differentiable: Function) -> Any:
    moving = [index for index, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def of_moving(*values: Any) -> Values:
        given = dict(zip(moving, values, strict=True))
        return differentiable(*(given.get(index, value) for index, value in enumerate(primals)))

    results, changes = jax.jvp(
        of_moving, [primals[i] for i in moving], [tangents[i] for i in moving]
    )
    pairs = zip(results, changes, strict=True)
    return results, [
        t if _is_float(r) else ad.Zero(jax.typeof(r).to_tangent_aval()) for r, t in pairs
    ]


def _batch(axis: Any, inputs: Values, axes: Values, quick: Any, differentiable: Function) -> Any:
    def batched(function: Function) -> Function:
        return jax.vmap(function, tuple(axes), 0, axis.name, axis.size, axis.spmd_name)

    results = _either(batched(core.jaxpr_as_fun(quick)), batched(differentiable), inputs)
    return results, [0] * len(results)


#: A `while` stops early but has no reverse mode, so it gives way to a scan for gradients only.
#: `custom_jvp` would do that too, but it fails for `grad(vmap(f))` if the body holds a `cond`.
_bounded_loop = core.Primitive("bounded_loop")
_bounded_loop.multiple_results = True
_bounded_loop.def_impl(_run_quickly)
_bounded_loop.def_effectful_abstract_eval(lambda *_, quick, **__: (quick.out_avals, quick.effects))
ad.primitive_jvps[_bounded_loop] = _differentiate
batching.fancy_primitive_batchers[_bounded_loop] = _batch
mlir.register_lowering(_bounded_loop, mlir.lower_fun(_run_quickly, multiple_results=True))


def _refuse_reverse_mode(*_: Any, where: Location) -> NoReturn:
    raise StagingError(
        "A reverse-mode gradient goes through this loop, and the number of its iterations is "
        "traced. JAX needs a bound for that. Make `set_loop_options(maximum_iterations=n)` the "
        "loop's first statement, or use forward mode.",
        where,
    )


#: The identity on a loop's results. Reverse mode meets it just before the loop, and knows the line.
_forward_only = core.Primitive("forward_only")
_forward_only.def_impl(lambda value, where: value)
_forward_only.def_abstract_eval(lambda value, where: value)
ad.deflinear2(_forward_only, _refuse_reverse_mode)
batching.defvectorized(_forward_only)
mlir.register_lowering(_forward_only, lambda _, value, where: [value])
