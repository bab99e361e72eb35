"""Which results of a program depend on which of its inputs."""

from __future__ import annotations

from collections.abc import Sequence

import jax

from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.versions import ClosedJaxpr


def reached(closed: ClosedJaxpr, inputs: Sequence[bool]) -> list[bool]:
    """The results that depend on these inputs, or on an array of JAX's that the program holds."""
    held = [isinstance(constant, jax.Array) for constant in closed.consts]
    return jaxprs.interpret(closed.jaxpr, [*held, *inputs], _through, lambda _: False)


def _through(equation: Equation, operands: list[bool]) -> list[bool]:
    name, params = equation.primitive.name, equation.params
    if not any(operands):
        return [False] * len(equation.outvars)
    if "quick" in params or name in versions.JIT_NAMES:
        return reached(params["quick" if "quick" in params else "jaxpr"], operands)
    if name == "cond" and not operands[0]:
        sides = [reached(side, operands[1:]) for side in params["branches"]]
        return list(map(any, zip(*sides, strict=True)))
    if name == "scan":
        return _settled(params["jaxpr"], operands, *versions.scan_layout(params))
    if name == "while":
        split, fixed = params["cond_nconsts"], params["body_nconsts"]
        state = _settled(params["body_jaxpr"], operands[split:], fixed, len(equation.outvars))
        if not any(reached(params["cond_jaxpr"], [*operands[:split], *state])):
            return state
    return [True] * len(equation.outvars)


def _settled(body: ClosedJaxpr, operands: list[bool], fixed: int, count: int) -> list[bool]:
    """The results of a loop whose state is `count` operands, after `fixed` others."""
    operands = list(operands)
    while True:
        before, results = operands[fixed : fixed + count], reached(body, operands)
        after = [old or new for old, new in zip(before, results, strict=False)]
        if after == before:
            return [*after, *results[count:]]
        operands[fixed : fixed + count] = after
