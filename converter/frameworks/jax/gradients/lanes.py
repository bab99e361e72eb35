"""One step of a loop for all the lanes of a `vmap`, some of which may have ended."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs, versions
from converter.frameworks.jax.composite import Axis
from converter.frameworks.jax.jaxprs import Function


def goes_on(state: Values) -> Any:
    return jnp.any(state[0]) if jnp.ndim(state[0]) else state[0]


def step_unless_ended(step: Function, constants: Values, state: Values) -> list[Any]:
    after: list[Any] = lax.cond(
        goes_on(state), lambda before: list(step(*constants, *before)), list, list(state)
    )
    return after


def repeated(values: Values, mapped: Sequence[bool], wider: Sequence[bool], axis: Axis) -> Values:
    """`values`, with lanes for those that are to have them and do not."""
    return [
        versions.lanes_first(value, None, axis) if will and not has else value
        for value, has, will in zip(values, mapped, wider, strict=True)
    ]


def in_first(value: Any, axis: Axis) -> Any:
    """`value` in the first lane, and zeros in the others."""
    return _where(jnp.arange(axis.size) == 0, versions.lanes_first(value, None, axis), 0)


def _where(is_chosen: Any, first: Any, second: Any) -> Any:
    return jnp.where(jnp.expand_dims(is_chosen, range(1, first.ndim)), first, second)


def step_of_all(
    step: Function, fixed: int, axis: Axis, mapped: Sequence[bool], has_effects: bool
) -> Function:
    """A lane that has ended keeps its state, and adds nothing to a gradient: not even a NaN."""

    def in_each_lane(function: Function) -> Function:
        return composite.vmap(lambda *x: list(function(*x)), axis, mapped, list(mapped[fixed:]))

    def masked(*inputs: Any) -> Values:
        return step_unless_ended(step, inputs[:fixed], inputs[fixed:])

    def borrowing(*inputs: Any) -> Values:
        """Lanes that have ended repeat the work of one that has not, and discard it."""
        is_running = jax.vmap(jnp.any)(inputs[fixed])
        lender = jnp.argmax(is_running)
        safe = [
            _where(is_running, value, lax.stop_gradient(value[lender])) if has_lanes else value
            for value, has_lanes in zip(inputs, mapped, strict=True)
        ]
        pairs = zip(in_each_lane(step)(*safe), inputs[fixed:], strict=True)
        return [_where(is_running, after, before) for after, before in pairs]

    def either(*inputs: Any) -> Values:
        # A mapped `cond` gives each lane a copy of every constant, which turns one matrix product
        # into many. Borrowing copies the constants that have lanes instead.
        constants = list(zip(inputs[:fixed], mapped, strict=False))
        shared = sum(_size(x.shape) for x, has in constants if not has and jaxprs.is_float(x))
        own = sum(_size(x.shape[1:]) for x, has in constants if has)
        is_local = not (has_effects or axis.explicit_mesh_axis or axis.spmd_name)
        can_borrow = is_local and axis.size != 0
        return (borrowing if can_borrow and shared > own else in_each_lane(masked))(*inputs)

    return either if mapped[fixed] else in_each_lane(step)


def _size(shape: Sequence[Any]) -> int:
    return math.prod(length for length in shape if type(length) is int)
