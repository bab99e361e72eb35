"""Rules for the primitives that hold a jaxpr: calls, control flow and custom derivatives."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.growing.dimensions import Dimensions
from converter.frameworks.jax.growing.equations import PaddedEquation, rule, run


@rule(" ".join(["closed_call", "remat2", *versions.JIT_NAMES]), spreads=False)
def _inline(step: PaddedEquation) -> Any:
    return run(step.params.get("jaxpr") or step.params["call_jaxpr"], step.sizes, *step.operands)


@rule("cond", spreads=False)
def _cond(step: PaddedEquation) -> Any:
    branches = [functools.partial(run, branch, step.sizes) for branch in step.params["branches"]]
    if step.params.get("branches_platforms") is not None:
        raise step.unsupported()
    return lax.switch(step.operands[0], branches, *step.operands[1:])


@rule("while", spreads=False)
def _while(step: PaddedEquation) -> Any:
    params, sizes = step.params, step.sizes
    for_test, for_body, state = jaxprs.split_operands(params, step.operands)
    return lax.while_loop(
        lambda carried: run(params["cond_jaxpr"], sizes, *for_test, *carried)[0],
        lambda carried: run(params["body_jaxpr"], sizes, *for_body, *carried),
        state,
    )


@rule("scan")
def _scan(step: PaddedEquation) -> Any:
    params, sizes = step.params, step.sizes
    constants, state, arrays = jaxprs.split_operands(params, step.operands)
    count, length = len(state), params["length"]

    def iteration(carried: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
        results = run(params["jaxpr"], sizes, *constants, *carried, *rows)
        return results[:count], results[count:]

    def skipped(carried: list[Any], _: list[Any]) -> tuple[list[Any], list[Any]]:
        kinds = params["jaxpr"].out_avals[count:]
        return carried, [jnp.zeros(sizes.padded_shape(kind.shape), kind.dtype) for kind in kinds]

    def if_real(carried: list[Any], item: tuple[Any, list[Any]]) -> Any:
        if not sizes.are_in(length):
            return iteration(carried, item[1])
        return lax.cond(item[0] < sizes.value(length), iteration, skipped, carried, item[1])

    items = jnp.arange(sizes.capacity(length)), arrays
    final, stacked = lax.scan(if_real, state, items, reverse=params["reverse"])
    return [*final, *stacked]


class _Custom:
    """A call with a derivative of its own, as a function of its inexact operands."""

    def __init__(self, step: PaddedEquation) -> None:
        self._step, equation = step, step.equation
        self.kinds = [variable.aval for variable in equation.invars]
        fixed = step.params["num_consts"]
        self.moving = [
            at for at, kind in enumerate(self.kinds) if at >= fixed and jaxprs.is_float_type(kind)
        ]
        self.results = [variable.aval for variable in equation.outvars]
        if not all(map(jaxprs.is_float_type, self.results)):
            raise step.unsupported()

    def _sizes(self, lengths: Sequence[Any]) -> Dimensions:
        """The lengths are arguments, because a derivative is traced after this trace has ended."""
        sizes = copy.copy(self._step.sizes)
        sizes.lengths = lengths
        return sizes

    def value(self, lengths: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
        return run(self._step.params["call_jaxpr"], self._sizes(lengths), *operands)

    def of_moving(self, operands: Sequence[Any]) -> Callable[..., list[Any]]:
        primitive, params = self._step.equation.primitive, self._step.params

        def function(*moving: Any) -> list[Any]:
            given = dict(zip(self.moving, moving, strict=True))
            arguments = [given.get(at, operand) for at, operand in enumerate(operands)]
            return list(versions.bind(primitive, arguments, params))

        return function

    def derivative(
        self,
        function: Callable[[list[Any], list[Any]], Any],
        lengths: Sequence[Any],
        operands: Sequence[Any],
        changes: Sequence[Any],
        kinds: Sequence[Any],
    ) -> list[Any]:
        """Trace `function(operands, changes)` with symbolic sizes, and run it on padded arrays."""
        abstract = [
            [jax.ShapeDtypeStruct(k.shape, k.dtype, weak_type=k.weak_type) for k in group]
            for group in (self.kinds, kinds)
        ]
        return run(jax.make_jaxpr(function)(*abstract), self._sizes(lengths), *operands, *changes)


@rule("custom_jvp_call")
def _custom_forward(step: PaddedEquation) -> Any:
    custom = _Custom(step)
    function = jax.custom_jvp(lambda lengths, operands: custom.value(lengths, operands))

    def forward(operands: list[Any], changes: list[Any]) -> Any:
        return jax.jvp(custom.of_moving(operands), [operands[i] for i in custom.moving], changes)

    @function.defjvp
    def _(primals: Any, tangents: Any) -> tuple[list[Any], list[Any]]:
        changes = [tangents[1][at] for at in custom.moving]
        kinds = [custom.kinds[at] for at in custom.moving]
        both = custom.derivative(forward, primals[0], primals[1], changes, kinds)
        return both[: len(custom.results)], both[len(custom.results) :]

    return function(list(step.sizes.lengths), step.operands)


@rule("custom_vjp_call")
def _custom_reverse(step: PaddedEquation) -> Any:
    custom = _Custom(step)
    function = jax.custom_vjp(lambda lengths, operands: custom.value(lengths, operands))

    def reverse(operands: list[Any], changes: list[Any]) -> Any:
        moving = [operands[at] for at in custom.moving]
        return jax.vjp(custom.of_moving(operands), *moving)[1](changes)

    def backward(saved: Any, changes: list[Any]) -> tuple[None, list[Any]]:
        found = custom.derivative(reverse, saved[0], saved[1], changes, custom.results)
        by_position = dict(zip(custom.moving, found, strict=True))
        return None, [by_position.get(at) for at in range(len(custom.kinds))]

    function.defvjp(lambda *inputs: (function(*inputs), inputs), backward)
    return function(list(step.sizes.lengths), step.operands)
