"""Loops: their checks become state, and their gradients need no bound."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import drafts, jaxprs, types, versions
from converter.frameworks.jax.checks import collecting, halting, reporting
from converter.frameworks.jax.checks.marks import Report
from converter.frameworks.jax.control import shards
from converter.frameworks.jax.gradients.loop import WhileLoop
from converter.frameworks.jax.jaxprs import Function
from converter.frameworks.jax.optimising import nests
from converter.frameworks.jax.versions import ClosedJaxpr

ScanBody = Callable[[Values, Values], tuple[Values, Values]]


def while_loop(body: Function, state: Values, bound: int | None) -> Values:
    """`while state[0]: state = body(*state)`."""
    if versions.is_in_kernel():
        return lax.while_loop(lambda s: s[0], lambda s: list(body(*s)), list(state))
    step, constants = jaxprs.trace_open(body, *state)
    may_spin = bound is None and not halting.is_counted(step, len(constants))
    if may_spin or collecting.concerns(step) and not reporting.holds_checks(step):
        state = [halting.unless_failed(state[0]), *state[1:]]
    if not reporting.holds_checks(step):
        return _emit(step, constants, state, bound)
    carried, count = collecting.Carried(step), len(state)

    def checked(*before: Any) -> Values:
        (goes_on, *after), failure = carried.step(before[count:], *constants, *before[:count])
        return [carried.unless_failed(goes_on, failure) if may_spin else goes_on, *after, *failure]

    start = [*state, *carried.start]
    final = _emit(*jaxprs.trace_open(checked, *start), start, bound, carried.report_at(count))
    carried.finish(final[count:])
    return final[:count]


def _emit(
    step: ClosedJaxpr,
    constants: Values,
    state: Values,
    bound: int | None,
    report: Report | None = None,
) -> Values:
    inputs = [*constants, *state]
    function = drafts.caller(step)
    if (axes := shards.axes_of(state[0])) and not shards.has_collective(step, axes):
        function, inputs = shards.per_shard(step, axes), shards.varied(inputs, axes)
    loop = WhileLoop(function, len(constants), bound)
    if versions.has_state(step):  # It must run once only, so the gradient is JAX's own.
        return loop.as_while(*inputs)
    return nests.nest(loop, inputs, report)


def scan(body: ScanBody, state: Values, arrays: Values, length: int) -> Values:
    """Gives the final state, and then the stacked rows."""
    count, arrays = len(state), [types.with_whole_rows(array) for array in arrays]

    def flat(*inputs: Any) -> Values:
        after, rows = body(inputs[:count], inputs[count:])
        return [*after, *rows]

    step = jaxprs.trace(flat, *state, *(versions.row_type(jax.typeof(x)) for x in arrays))
    carried = collecting.Carried(step) if step.effects or collecting.concerns(step) else None

    def iterate(before: Values, items: Values) -> tuple[list[Any], Values]:
        inputs = *before[:count], *items
        results, failure = (
            carried.step(before[count:], *inputs) if carried else (drafts.call(step, *inputs), [])
        )
        return [*results[:count], *failure], results[count:]

    def whole(*start: Any) -> Values:
        final, rows = lax.scan(iterate, list(start), arrays, length)
        return [*final, *rows]

    start = [*state, *(carried.start if carried else ())]
    results = nests.nest(whole, start, carried.report_at(count) if carried else None)
    final, rows = results[: len(start)], results[len(start) :]
    if carried:
        carried.finish(final[count:])
    return [*final[:count], *rows]
