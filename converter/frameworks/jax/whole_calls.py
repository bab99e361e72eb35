"""A call of NumPy code under `jit`, as one equation, so that kernels can run all its arithmetic."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax import lax

from converter.backends.protocol import Backend, Values, WholeCall
from converter.errors import StagingError
from converter.frameworks.jax import checks, optimising, versions
from converter.kernels.cpu import machine

_is_in_hand = contextvars.ContextVar("is_in_hand", default=False)


@contextlib.contextmanager
def as_they_are() -> Iterator[None]:
    """For one who will make a single equation of the whole program."""
    token = _is_in_hand.set(True)
    try:
        yield
    finally:
        _is_in_hand.reset(token)


def trace(backend: Backend, call: WholeCall) -> Any:
    if not call.is_numpy_code or _is_in_hand.get() or machine.obstacle() or not _is_staging():
        return call()
    result, setters = list[Any](), list[Callable[[Values], None]]()

    def run() -> Values:
        result.append(call())
        if (found := call.left_behind(backend, result)) is None:
            raise LookupError("A traced value is held where it cannot be replaced.")
        setters.append(found[1])
        return found[0]

    try:
        with jax.check_tracer_leaks(False), as_they_are():
            program, shapes = jax.make_jaxpr(checks.returning_failure(run), return_shape=True)()
    except StagingError:
        raise
    except Exception:  # What it has written so far would belong to a trace that has ended.
        call.undo()
        program = None
    if program is None:
        return call()
    outputs = optimising.with_exact_arithmetic(program, [], checks.report_in(*shapes))
    values, failure = jax.tree.unflatten(jax.tree.structure(shapes), outputs)
    checks.report(failure)
    setters[-1](values)
    return result[-1]


def _is_staging() -> bool:
    """Under `grad` or `vmap` alone, operations run one by one, on values that Python can test."""
    return not versions.is_in_kernel() and isinstance(lax.iota(int, 1), jax.core.Tracer)
