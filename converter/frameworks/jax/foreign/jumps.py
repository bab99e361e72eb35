"""Finds a test such as `t < start`, whose jump the derivatives of its two sides would miss."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax

from converter.backends.foreign import Routine
from converter.backends.values import Values
from converter.errors import StagingError
from converter.frameworks.jax import jaxprs, versions


class _From(enum.Flag):
    """What a float is computed from."""

    NOTHING = 0
    POINT = enum.auto()
    MOVING = enum.auto()
    STATE = enum.auto()


def _is_float(aval: Any) -> bool:
    return getattr(getattr(aval, "dtype", None), "kind", None) == "f"


def refuse_any(
    function: Callable[..., Any], constants: Values, moves: Values, given: Values, routine: Routine
) -> None:
    """`function` takes its constants, whose tangents are `moves`, then the point and any state."""
    program = jax.make_jaxpr(function)(list(constants), *given).jaxpr
    sources = [_From.NOTHING] * len(program.constvars)
    sources += [_From.NOTHING if move is None else _From.MOVING for move in moves]
    sources += [_From.POINT, _From.STATE][: len(given)]

    def apply(equation: jaxprs.Equation, inputs: list[_From]) -> Sequence[_From]:
        name = equation.primitive.name
        if name in ("lt", "le", "gt", "ge") and {*inputs} == {_From.POINT, _From.MOVING}:
            raise StagingError(
                f"The function that `{routine.name}` integrates compares its variable with a value "
                "that is differentiated, and the gradient would miss a jump there. Split the range "
                "at that value. For a kink, `np.minimum` or `np.maximum` will do.",
                routine.where,
            )
        whole = functools.reduce(operator.or_, inputs, _From.NOTHING)
        whole &= ~_From.MOVING if name == "stop_gradient" else whole
        ways = []
        for inner in versions.jaxprs_in_params(equation.params):
            own = inputs[name == "cond" :]
            if len(inner.invars) == len(own) and len(inner.outvars) == len(equation.outvars):
                ways.append(run(inner, [_From.NOTHING] * len(inner.constvars) + own))
        outputs = [functools.reduce(operator.or_, each) for each in zip(*ways, strict=True)]
        pairs = zip(outputs or [whole] * len(equation.outvars), equation.outvars, strict=True)
        return [source if _is_float(var.aval) else _From.NOTHING for source, var in pairs]

    def run(inner: Any, inputs: Sequence[_From]) -> list[_From]:
        return jaxprs.interpret(inner, inputs, apply, lambda _: _From.NOTHING)

    run(program, sources)
