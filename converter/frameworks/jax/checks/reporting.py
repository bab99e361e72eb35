"""The `check` primitive, and the collectors that hold failures back until a function ends."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from converter.backends.failures import Check
from converter.backends.values import Values
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.checks.failure import Failure
from converter.frameworks.jax.checks.marks import marked
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.versions import ClosedJaxpr, Jaxpr
from converter.runtime.core.session import state
from converter.sizes import dims

#: Items of one array in an error. A loop carries them, at a cost in each iteration.
_MOST_SHOWN = 64


@dataclass(eq=False)
class Collector:
    """Takes the checks that are made in one trace, in place of their equations."""

    #: Whether an enclosing block had failed before this one began. None if it cannot have.
    failed_outside: Any = None
    #: False for a block whose checks stay equations, for its branch or loop to collect.
    is_taking: bool = True
    failure: Failure | None = None
    trace: object = field(default_factory=versions.trace_state)

    def has_failed(self) -> Any:
        if self.failure is None:
            return self.failed_outside
        here = self.failure.happened
        return here if self.failed_outside is None else lax.bitwise_or(self.failed_outside, here)


class _Open(threading.local):
    def __init__(self) -> None:
        self.collectors: list[Collector] = []


_open = _Open()


def _current() -> Collector | None:
    trace = versions.trace_state()
    return next((each for each in reversed(_open.collectors) if each.trace == trace), None)


@contextlib.contextmanager
def opened(collector: Collector) -> Iterator[Collector]:
    collectors = _open.collectors
    collectors.append(collector)
    try:
        yield collector
    finally:
        collectors.remove(collector)


def undeferred(failed_outside: Any = None) -> contextlib.AbstractContextManager[Collector]:
    return opened(Collector(failed_outside, is_taking=False))


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Report the checks of this trace as one, at the end of the outermost such block."""
    if _current() is not None:
        yield
        return
    collector = Collector()
    try:
        with opened(collector):
            yield
    finally:
        # Also after an exception, which a caller that is not converted may catch.
        report(collector.failure)


def is_deferring() -> bool:
    collector = _current()
    return collector is not None and collector.is_taking


def may_have_failed() -> bool:
    collector = _current()
    return collector is not None and (
        collector.failure is not None or collector.failed_outside is not None
    )


def has_failed() -> Any:
    """Whether a check that is not yet reported has failed. None if there is no such check."""
    collector = _current()
    return None if collector is None else collector.has_failed()


def fail_unless(ok: Any, check: Check, values: Values = ()) -> None:
    if versions.is_in_kernel():
        if not (check.is_users or check.must_be_kept):
            return
        # On a CPU it is interpreted, and can call back.
        if jax.default_backend() != "cpu" or versions.is_in_export():
            raise check.refusal("A Pallas kernel cannot raise")
    if not all(map(_can_be_shown, values)):
        check, values = replace(check, value_count=0, with_values=None), ()
    shown = tuple(lax.stop_gradient(jnp.asarray(value)) for value in values)
    if versions.is_in_kernel():
        _call_back(lax.bitwise_not(ok), *shown, checks=(check,))
    else:
        left = state.session.written_inputs()
        fails = marked(lax.bitwise_not(ok), [*shown, *left.values()], check, tuple(left))
        report(Failure(fails, shown, (check,)))


def _can_be_shown(value: Any) -> bool:
    """A value that the failing block itself made has gone with its trace."""
    if versions.has_escaped(value) or not isinstance(value, jax.Array):
        return False
    is_small = all(map(dims.is_whole, value.shape)) and value.size <= _MOST_SHOWN
    return is_small and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended)


def report(failure: Failure | None) -> None:
    if failure is not None:
        CHECK.bind(failure.code, *failure.values, checks=failure.checks)


def is_check(equation: Equation) -> bool:
    return equation.primitive is CHECK


def holds_checks(program: Jaxpr | ClosedJaxpr) -> bool:
    return jaxprs.search(program, is_check)


class _CheckPrimitive(core.Primitive):
    multiple_results = True

    def bind_with_trace(self, trace: Any, operands: Values, /, *rest: Any) -> Any:
        # Here and not in `bind`, to catch one that `grad` or `vmap` hands on to the trace below.
        with versions.in_trace(trace):
            collector = _current()
            if collector is not None and collector.is_taking:
                code, *values = map(jnp.asarray, operands)
                new, old = Failure(code, tuple(values), rest[-1]["checks"]), collector.failure
                collector.failure = new if old is None else old.then(new)
                return []
        return core.Primitive.bind_with_trace(self, trace, operands, *rest)


class CheckEffect(versions.Effect):
    def __str__(self) -> str:
        return "Check"


_EFFECT = CheckEffect()
versions.allow_everywhere(CheckEffect, is_ordered=False)


def _effects(*_: Any, checks: tuple[Check, ...]) -> tuple[Values, set[CheckEffect]]:
    # An effect keeps a call alive whose results are unused. It also takes a program off JAX's fast
    # dispatch path, which a check that nobody asked for must not cause.
    return [], {_EFFECT} if any(check.is_users for check in checks) else set()


def raise_now(code: Any, *values: Any, checks: tuple[Check, ...]) -> Values:
    if check := Failure(code, values, checks).check_that_failed():
        raise check.exception(jax.errors.JaxRuntimeError)
    return []


def _call_back(code: Any, *values: Any, checks: tuple[Check, ...]) -> Values:
    def fail(code: Any, *values: Any) -> None:
        if check := Failure(code, values, checks).check_that_failed():
            raise RuntimeError(check.message)

    happened = Failure(code, values, checks).happened
    lax.cond(happened, lambda: jax.debug.callback(fail, code, *values), lambda: None)
    return []


def _lower(context: mlir.LoweringRuleContext, *operands: Any, checks: tuple[Check, ...]) -> Any:
    if versions.is_for_export(context):
        if kept := [check for check in checks if check.must_be_kept]:
            first = max(kept, key=lambda check: check.is_users)
            raise first.refusal("An exported program cannot raise")
        return []
    return mlir.lower_fun(_call_back, multiple_results=True)(context, *operands, checks=checks)


def _batch(axis: Any, operands: Values, dimensions: Values, checks: tuple[Check, ...]) -> Any:
    if all(dimension is None for dimension in dimensions):
        return CHECK.bind(*operands, checks=checks), []
    pairs = zip(operands, dimensions, strict=True)
    code, *values = (versions.lanes_first(value, dimension, axis) for value, dimension in pairs)
    report(Failure(code, tuple(values), checks).of_first_lane())
    return [], []


CHECK: core.Primitive = _CheckPrimitive("check")
CHECK.def_impl(raise_now)
CHECK.def_effectful_abstract_eval(_effects)
ad.primitive_jvps[CHECK] = lambda primals, _, checks: (CHECK.bind(*primals, checks=checks), [])
ad.primitive_transposes[CHECK] = lambda _, *operands, checks: [None] * len(operands)
batching.fancy_primitive_batchers[CHECK] = _batch
versions.never_remove(CHECK)
versions.lower_each_time(CHECK, _lower)
