"""A call of NumPy code under `jit`, as one equation, so that kernels can run all its arithmetic."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from converter.backends.hooks import WholeCall
from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.errors import StagingError
from converter.frameworks.jax import versions
from converter.frameworks.jax.checks import collecting, marks, reporting
from converter.frameworks.jax.optimising import nests
from converter.frameworks.jax.restacking import restacked
from converter.kernels.cpu import machine
from converter.python.context import setting
from converter.state import log

_is_in_hand = contextvars.ContextVar("is_in_hand", default=False)
#: For one who will make a single equation of the whole program.
as_they_are = functools.partial(setting, _is_in_hand, True)


def trace(backend: Backend, call: WholeCall) -> Any:
    if not call.is_numpy_code or _is_in_hand.get() or machine.obstacle() or not is_staging():
        return call()
    outcome, setters = list[Any](), list[Callable[[Values], None]]()
    has_unlogged_effects = log.watch_unlogged()

    def run() -> Values:
        try:
            outcome[:] = call(), None
        except StagingError:
            raise
        except Exception as error:  # It is raised once what the call wrote is in the outer trace.
            outcome[:] = None, error
        found = call.left_behind(backend, outcome)
        setters[:] = found[1:] if found else ()
        return found[0] if found else []

    with jax.check_tracer_leaks(False), as_they_are():
        program, shapes = jax.make_jaxpr(collecting.returning_failure(run), return_shape=True)()
    if setters:
        outputs = nests.with_exact_arithmetic(restacked(program), [], marks.report_in(*shapes))
        values, failure = jax.tree.unflatten(jax.tree.structure(shapes), outputs)
        reporting.report(failure)
        setters[0](values)
    elif outcome[1] is None:  # A traced value is where it cannot be replaced.
        if has_unlogged_effects():
            raise StagingError(
                "This NumPy code leaves a traced value in an object that cannot be rebuilt, such "
                "as a set or a `functools.partial`. Keep it in a tuple, a list or an attribute."
            )
        call.undo()
        return call()
    if outcome[1] is not None:
        raise outcome.pop()
    return outcome[0]


def is_staging() -> bool:
    """Under `grad` or `vmap` alone, operations run one by one, on values that Python can test."""
    return not versions.is_in_kernel() and isinstance(lax.iota(int, 1), jax.core.Tracer)
