"""Operations that a kernel has as one step, where `jax.numpy` builds them from less exact parts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs, versions
from converter.frameworks.jax.composite import Axis
from converter.frameworks.jax.versions import ClosedJaxpr

ROUTINE = composite.primitive("routine", can_split=True)

#: As C's library has them, so that `log2(8)` is 3.
ELEMENTWISE = frozenset({"exp2", "hypot", "log10", "log2", "high_product"})


@dataclass(frozen=True, repr=False)
class Routine(composite.Rules):
    name: str
    primitive = ROUTINE

    def __repr__(self) -> str:
        return self.name

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        if self.name not in ELEMENTWISE:
            return super().batch(quick, axis, inputs, mapped)
        program, outputs = versions.batched(quick, axis, [True] * len(inputs))
        pairs = zip(inputs, mapped, strict=True)
        return self.bind(
            program, [versions.lanes_first(x, 0 if m else None, axis) for x, m in pairs]
        ), outputs


def _bound(name: str, *inputs: Any) -> Any:
    if versions.is_in_kernel() or not any(isinstance(x, jax.core.Tracer) for x in inputs):
        return by_jax(name)(*inputs)
    return Routine(name).bind(jaxprs.trace(lambda *x: [by_jax(name)(*x)], *inputs), inputs)[0]


def by_jax(name: str) -> Callable[..., Any]:
    if name == "true_positions":
        return lambda mask, _: jnp.nonzero(mask, size=mask.size)[0]
    if name == "high_product":
        return _high_product
    function: Callable[..., Any] = getattr(jnp, name)
    return function


def _high_product(first: Any, second: Any) -> Any:
    """The upper 64 bits of a product, from those of the halves."""
    (a, b), (c, d) = ((x >> 32, x & 0xFFFFFFFF) for x in (first, second))
    middle = a * d + (b * d >> 32)
    return a * c + (middle >> 32) + ((middle & 0xFFFFFFFF) + b * c >> 32)


def _elementwise(name: str, *inputs: Any) -> Any:
    dtype = jnp.result_type(*inputs)
    if not jnp.issubdtype(dtype, jnp.floating) or any(jnp.result_type(x) != dtype for x in inputs):
        return by_jax(name)(*inputs)
    return _bound(name, *(jnp.broadcast_arrays(*inputs) if len(inputs) > 1 else inputs))


def function(name: str) -> Callable[..., Any] | None:
    if name == "high_product":
        return functools.partial(_bound, name)
    return functools.partial(_elementwise, name) if name in ELEMENTWISE else None


def true_positions(mask: Any, count: Any) -> Any:
    """Where a vector is true, which it is `count` times, and then zeros."""
    return _bound("true_positions", mask, count)
