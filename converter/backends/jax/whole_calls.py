"""A call of NumPy code under `jit`, as one equation, so that kernels can run all its arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from converter.backends.jax import checks, optimising, versions
from converter.backends.protocol import Values, WholeCall


class _Hidden(Exception):
    """The call has left traced values where they cannot be replaced."""


def exactly(function: Callable[..., tuple[Any, checks.Failure | None]]) -> Callable[..., Any]:
    """For a function that gives its failure beside its result."""

    def call(*inputs: Any) -> Any:
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*inputs)
        results = optimising.with_exact_arithmetic(program, inputs, checks.report_in(*shapes))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


def trace(call: WholeCall) -> Any:
    if not call.is_numpy_code or not _is_staging():
        return call()
    result, inner = list[Any](), dict[int, Any]()

    def note(value: Any) -> Any:
        if versions.is_of_current_trace(value):
            inner[id(value)] = value
        return value

    def run() -> Values:
        result.append(call())
        if not call.replace_left_behind(result, note):
            raise _Hidden
        return list(inner.values())

    try:
        with jax.check_tracer_leaks(False):
            outer, failure = exactly(checks.returning_failure(run))()
    except _Hidden:
        call.undo()
        return call()
    checks.report(failure)
    replacements = dict(zip(inner, outer, strict=True))
    call.replace_left_behind(result, lambda value: replacements.get(id(value), value))
    return result[0]


def _is_staging() -> bool:
    """Under `grad` or `vmap` alone, operations run one by one, on values that Python can test."""
    return not versions.is_in_kernel() and isinstance(lax.iota(int, 1), jax.core.Tracer)
