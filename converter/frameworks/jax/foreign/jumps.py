"""Finds a jump in an integrand or a slope whose place depends on what is differentiated.

The derivatives of its two sides would miss it. Most tests make only a kink, so the program looks
between the points that the solver has visited, which crowd around a jump.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from converter.backends.foreign import Routine
from converter.backends.values import Values
from converter.frameworks.jax import jaxprs, versions

#: The variable, and then any state.
Point = NDArray[np.float64]
_STEPS = frozenset("ceil convert_element_type floor ge gt le lt rem round sign".split())
#: Of a component's largest value. A smaller jump is rounding, or a tail that is cut off.
_SMALLEST = 1e-6
_NUDGE = 1e-7


def may_have(function: Callable[..., Any], constants: Values, moves: Values, given: Values) -> bool:
    """`function` takes its constants, whose tangents are `moves`, and then `given`."""
    program, found = jax.make_jaxpr(function)(list(constants), *given).jaxpr, list[bool]()

    def apply(equation: jaxprs.Equation, inputs: list[bool]) -> Sequence[bool]:
        name = equation.primitive.name
        moves = any(inputs) and name != "stop_gradient"
        is_widening = name == "convert_element_type" and _is_float(equation.outvars[0].aval)
        found.append(moves and name in _STEPS and not is_widening)
        for inner in versions.jaxprs_in_params(equation.params) if moves else ():
            run(inner, [True] * (len(inner.constvars) + len(inner.invars)))
        return [moves] * len(equation.outvars)

    def run(inner: Any, inputs: Sequence[bool]) -> None:
        jaxprs.interpret(inner, inputs, apply, lambda _: False)

    moving = [move is not None for move in moves]
    run(program, [False] * len(program.constvars) + moving + [False, True][: len(given)])
    return any(found)


def _is_float(aval: Any) -> bool:
    return getattr(getattr(aval, "dtype", None), "kind", None) == "f"


def require_none(
    nudged: Callable[[float, Point], Any], points: Sequence[Point], routine: Routine
) -> None:
    """On the host. `nudged` takes a relative change of what is differentiated, and a point."""

    def at(point: Point, nudge: float = 0.0) -> NDArray[np.float64]:
        return np.array(nudged(nudge, point), float).ravel()

    visited = [(point, at(point)) for point in sorted(points, key=lambda point: point[0])]
    visited = [(point, value) for point, value in visited if np.isfinite(value).all()]
    if not visited:
        return
    scale = np.max([np.abs(value) for _, value in visited], 0) + np.finfo(float).tiny

    def gap(first: Any, second: Any) -> float:
        return float(np.max(np.abs(first - second) / scale, initial=0))

    for (left, low), (right, high) in itertools.pairwise(visited):
        for _ in range(60):
            whole, middle = gap(low, high), (left + right) / 2
            if not whole > _SMALLEST:
                break
            halves = gap(low, value := at(middle)), gap(value, high)
            if not max(halves) > 0.7 * whole:
                break
            if halves[0] > halves[1]:
                right, high = middle, value
            else:
                left, low = middle, value
        else:
            shift = np.append(0, _NUDGE * _direction(left[1:]))
            if gap(at(left + shift, _NUDGE), at(right + shift, _NUDGE)) < whole / 2:
                raise RuntimeError(
                    f"The function that `{routine.name}` integrates has a jump at {left[0]:.6g}, "
                    "whose place depends on what is differentiated. The gradient would miss it. "
                    f"Split the range there, or smooth the jump. ({routine.where})"
                )


def _direction(vector: Any) -> Any:
    """Each item moves by a share of its own, so that no difference or ratio stays as it is."""
    return (abs(vector) + (vector == 0)) * (1.5 + np.sin(1.0 + np.arange(vector.size)))


def nudge(vector: Any, amount: Any) -> Any:
    return vector - amount * _direction(vector)
