"""Turns the checks inside a program into a result of it, through branches, loops and calls."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import drafts, jaxprs, types, versions
from converter.frameworks.jax.callees import custom_rules
from converter.frameworks.jax.checks import halting, refs, reporting
from converter.frameworks.jax.checks.failure import Failure
from converter.frameworks.jax.checks.marks import Report
from converter.frameworks.jax.checks.reporting import Collector, holds_checks, is_check, report
from converter.frameworks.jax.gradients.loop import LOOP
from converter.frameworks.jax.jaxprs import Change, Equation, Function
from converter.frameworks.jax.printing import PRINT
from converter.frameworks.jax.versions import ClosedJaxpr

Collected = tuple[list[Any], Failure | None]


def concerns(closed: ClosedJaxpr) -> bool:
    """Whether the program holds a check, or something that an earlier check must stop."""
    return holds_checks(closed) or (
        reporting.may_have_failed() and jaxprs.search(closed, halting.must_halt)
    )


def collect(closed: ClosedJaxpr, *inputs: Any, failed_before: Any = None) -> Collected:
    """Run the program. Gives its results, and its failure if it has any check."""
    with reporting.opened(Collector(failed_before)) as collector:
        results = _run(closed, *inputs)
    return results, collector.failure


def _run(closed: ClosedJaxpr, *inputs: Any) -> list[Any]:
    return jaxprs.run_with(closed, _rule_for, *inputs)


class _Collected:
    """A program, traced again to take `failed_before` first and to give its failure last."""

    def __init__(self, closed: ClosedJaxpr, failed_before: Any) -> None:
        def function(failed: Any, *inputs: Any) -> Collected:
            return collect(closed, *inputs, failed_before=failed)

        traced = jax.make_jaxpr(function, return_shape=True)(failed_before, *closed.in_avals)
        self._program: ClosedJaxpr = traced[0]
        self._structure = jax.tree.structure(traced[1])
        #: The failure with abstract types for its values.
        self.failure_type: Failure | None = jax.tree.unflatten(
            self._structure, self._program.out_avals
        )[1]

    def __call__(self, failed_before: Any, *inputs: Any) -> Collected:
        flag = [] if failed_before is None else [failed_before]
        results: Collected = jax.tree.unflatten(
            self._structure, drafts.call(self._program, *flag, *inputs)
        )
        return results


def through_branch(
    sides: Sequence[ClosedJaxpr], choose: Callable[..., Values], operands: Values = ()
) -> Values:
    """`choose(*functions)` emits the branch, given a function with no check for each side."""
    failed = reporting.has_failed()
    collected = [_Collected(side, failed) for side in sides]
    failures = [side.failure_type for side in collected if side.failure_type is not None]
    shards = frozenset().union(*(versions.varying_axes(failure.code) for failure in failures))

    def run_side(chosen: _Collected) -> Values:
        results, own = chosen(failed, *operands)
        code, values, before = types.on_mesh(jnp.int32(0)), list[Any](), 0
        for side in collected:
            if side is chosen and own is not None:
                code, values = own.numbered(before), [*values, *own.values]
            elif side.failure_type is not None:
                values += map(types.zeros, side.failure_type.values)
            before += len(side.failure_type.checks) if side.failure_type else 0
        return [*results, versions.vary(code, shards), *values] if failures else results

    with reporting.undeferred():  # The sides have taken in what failed before.
        results = choose(*(functools.partial(run_side, side) for side in collected))
    count = len(sides[0].out_avals)
    if failures:
        checks = tuple(check for failure in failures for check in failure.checks)
        report(Failure(results[count], tuple(results[count + 1 :]), checks))
    return results[:count]


class Carried:
    """The body of a loop, with its failure as further state. That starts as `start`."""

    def __init__(self, body: ClosedJaxpr) -> None:
        # Carried though it may never change: `grad` moves a print out of a scan if nothing that it
        # depends on is carried.
        halted = None
        if jaxprs.search(body, halting.must_halt):
            halted = reporting.has_failed()
            halted = types.on_mesh(jnp.bool_(False)) if halted is None else halted
        self._body, first = _Collected(body, halted), None
        if (kind := self._body.failure_type) is not None:
            shards = versions.varying_axes(kind.code)
            if halted is not None and shards - versions.varying_axes(jax.typeof(halted)):
                halted = versions.vary(halted, shards)
                self._body = _Collected(body, halted)
            zeros = types.on_mesh(jnp.int32(0)), *map(types.zeros, kind.values)
            code, *values = (versions.vary(zero, shards) for zero in zeros)
            first = Failure(code, tuple(values), kind.checks)
        self.start, self._structure = jax.tree.flatten((halted, first))

    def step(self, state: Values, *inputs: Any) -> tuple[list[Any], list[Any]]:
        """The body's results, and the new state."""
        halted, old = jax.tree.unflatten(self._structure, state)
        results, new = self._body(halted, *inputs)
        if halted is not None:
            halted = lax.bitwise_or(halted, False if new is None else new.happened)
        return results, jax.tree.leaves((halted, old and old.then_again(new)))

    def unless_failed(self, flag: Any, state: Values) -> Any:
        failure = jax.tree.unflatten(self._structure, state)[1]
        return flag if failure is None else halting.unless_failed(flag, failure.happened)

    def report_at(self, position: int) -> Report | None:
        """For a loop that has this state among its results, from `position` on."""
        halted, failure = jax.tree.unflatten(self._structure, self.start)
        return failure and Report(position + (halted is not None), failure.checks)

    def finish(self, state: Values) -> None:
        report(jax.tree.unflatten(self._structure, state)[1])


def _rule_for(equation: Equation) -> Function | None:
    name = equation.primitive.name
    rule = _through_jit if name in versions.JIT_NAMES else RULES.get(name)
    if rule is None:
        return None  # Its checks, if it has any, report for themselves.
    has_checks = jaxprs.holds(equation, is_check)
    if not has_checks and not jaxprs.holds(equation, halting.must_halt):
        return None

    def run(*operands: Any) -> Values:
        if has_checks or reporting.may_have_failed():
            return rule(equation, *operands)
        return jaxprs.bind(equation, *operands)

    return run


def _halted(position: int, equation: Equation, *operands: Any) -> Values:
    changed = list(operands)
    changed[position] = halting.unless_failed(changed[position])
    return jaxprs.bind(equation, *changed)


def _halted_write(equation: Equation, *operands: Any) -> Values:
    return refs.written_if(halting.unless_failed(np.True_), equation, *operands)


def _through_jit(equation: Equation, *operands: Any) -> Values:
    if not versions.is_plain_jit(equation.params):
        return jaxprs.bind(equation, *operands)
    closed = equation.params["jaxpr"]
    failed = reporting.has_failed() if jaxprs.search(closed, halting.must_halt) else None
    if closed not in _calls:
        program = weakref.ref(closed)

        def checked(failed: Any, *inputs: Any) -> Collected:
            with drafts.drafting(None):  # JAX keeps this trace.
                return collect(cast(ClosedJaxpr, program()), *inputs, failed_before=failed)

        checked.__name__ = equation.params["name"]
        _calls[closed] = jax.jit(checked)
    results, failure = _calls[closed](failed, *operands)
    report(failure)
    return results


#: So that a program that is called many times is traced and lowered once.
_calls: weakref.WeakKeyDictionary[ClosedJaxpr, Callable[..., Collected]] = (
    weakref.WeakKeyDictionary()
)


def _through_remat(equation: Equation, *operands: Any) -> Values:
    params, failed = equation.params, reporting.has_failed()
    if params["differentiated"] or type(params["prevent_cse"]) is not bool:
        return jaxprs.bind(equation, *operands)

    def call(*inputs: Any) -> Collected:
        return collect(ClosedJaxpr(params["jaxpr"], ()), *inputs, failed_before=failed)

    options = {"prevent_cse": params["prevent_cse"], "policy": params["policy"]}
    results, failure = jax.checkpoint(call, **options)(*operands)
    report(failure)
    return list(results)


def _through_cond(equation: Equation, index: Any, *operands: Any) -> Values:
    if equation.params.get("branches_platforms"):  # Lowering picks the side.
        return jaxprs.bind(equation, index, *operands)
    sides = equation.params["branches"]
    return through_branch(sides, lambda *functions: lax.switch(index, functions), operands)


def _through_scan(equation: Equation, *operands: Any) -> Values:
    params = equation.params
    constants, state, arrays = jaxprs.split_operands(params, operands)
    body, count = Carried(params["jaxpr"]), len(state)

    def step(before: tuple[Values, Values], items: Values) -> tuple[tuple[Values, Values], Values]:
        results, failure = body.step(before[1], *constants, *before[0], *items)
        return (results[:count], failure), results[count:]

    start: tuple[Values, Values] = state, body.start
    options = params["length"], params["reverse"], params["unroll"]
    (final, failure), rows = lax.scan(step, start, arrays, *options)
    body.finish(failure)
    return [*final, *rows]


def _through_while(equation: Equation, *operands: Any) -> Values:
    params, flag = equation.params, halting.flag_of(equation)
    test, step = params["cond_jaxpr"], params["body_jaxpr"]
    if flag is not None and not holds_checks(step):
        return _halted(flag, equation, *operands)
    if test.out_avals[0].shape:  # `vmap` has given each lane a test of its own.
        return jaxprs.bind(equation, *operands)
    for_test, for_body, initial = jaxprs.split_operands(params, operands)

    def step_and_test(*state: Any) -> Values:
        after = jaxprs.run(step, *for_body, *state)
        return [*jaxprs.run(test, *for_test, *after), *after]

    first = halting.unless_failed(_run(test, *for_test, *initial)[0])
    body = Carried(jaxprs.trace(step_and_test, *initial))

    def iterate(state: tuple[Any, Values, Values]) -> tuple[Any, Values, Values]:
        (goes_on, *after), failure = body.step(state[2], *state[1])
        return body.unless_failed(goes_on, failure), after, failure

    start: tuple[Any, Values, Values] = first, initial, body.start
    _, final, failure = lax.while_loop(lambda state: state[0], iterate, start)
    body.finish(failure)
    return final


def _through_custom(equation: Equation, *operands: Any) -> Values:
    """Its derivative has no place for a further result, so the checks run in a copy beside it."""
    if not jaxprs.holds(equation, is_check):
        return jaxprs.run(jaxprs.of_equation(equation), *operands)

    def without(primitive: object) -> Change:
        return lambda inner: None if inner.primitive is primitive else inner

    copy = jaxprs.rewritten(equation.params["call_jaxpr"], without(PRINT))
    _run(copy, *map(lax.stop_gradient, operands))
    unchecked = jaxprs.rewritten(jaxprs.of_equation(equation), without(reporting.CHECK))
    return custom_rules.ChangedRule(without(reporting.CHECK)).bind(unchecked, operands)


#: By primitive, `rule(equation, *operands)`: emits it, and reports its checks as one after it.
RULES: dict[str, Callable[..., Values]] = {
    drafts.BLOCK.name: lambda equation, *operands: _run(equation.params["quick"], *operands),
    "cond": _through_cond,
    "scan": _through_scan,
    "while": _through_while,
    "remat2": _through_remat,
    "checkpoint": _through_remat,
    **dict.fromkeys(custom_rules.CALLS, _through_custom),
    **dict.fromkeys(refs.WRITES, _halted_write),
    PRINT.name: functools.partial(_halted, 0),
    LOOP.name: lambda equation, *x: _halted(equation.params["rules"].fixed, equation, *x),
}


def gathered(function: Callable[..., Any], not_raised: Any = True) -> Callable[..., Any]:
    """For a function that traces and returns arrays, such as `lax.scan`: its checks join ours.

    It writes to no `Ref` after a failed check, or where the flag `not_raised` is false.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        is_deferring = reporting.is_deferring() and not versions.is_in_kernel()
        if not_raised is True and not is_deferring or versions.is_jit_disabled():
            return function(*args, **kwargs)
        closed, shapes = jax.make_jaxpr(lambda: function(*args, **kwargs), return_shape=True)()
        if not_raised is not True and jaxprs.search(closed, refs.is_write):
            closed = _writing_if(not_raised, closed)
        results = _run(closed) if is_deferring else jaxprs.run(closed)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


def _writing_if(happens: Any, closed: ClosedJaxpr) -> ClosedJaxpr:
    def idle() -> Values:
        return list(map(types.zeros, closed.out_avals))

    return jaxprs.trace(lambda: lax.cond(happens, lambda: jaxprs.run(closed), idle))


def returning_failure(function: Callable[..., Any]) -> Callable[..., tuple[Any, Failure | None]]:
    """For use under `jit`: the function's result and its failure, so that it needs no callback."""

    def call(*args: Any) -> tuple[Any, Failure | None]:
        # As one call, a program that has no check is not traced a second time.
        closed, shapes = jax.make_jaxpr(jax.jit(lambda *x: function(*x)), return_shape=True)(*args)
        results, failure = collect(closed, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(shapes), results), failure

    return call


def raising(compiled: Callable[..., tuple[Any, Failure | None]]) -> Callable[..., Any]:
    """Undoes `returning_failure`. The error is raised in Python, unless the call is traced."""

    def call(*args: Any) -> Any:
        result, failure = compiled(*args)
        if failure is not None:
            if isinstance(failure.code, jax.core.Tracer):
                report(failure)
            else:
                reporting.raise_now(failure.code, *failure.values, checks=failure.checks)
        return result

    return call
