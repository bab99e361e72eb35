"""Tracing, searching, rewriting and running JAX's programs."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core

from converter.backends.values import Values
from converter.frameworks.jax import versions
from converter.frameworks.jax.versions import ClosedJaxpr, Jaxpr

Function = Callable[..., Values]
Equation = core.JaxprEqn
#: Gives an equation, one with the same types to take its place, or None to remove it.
Change = Callable[[Equation], Equation | None]


class Rewritable:
    """A parameter of an equation that traces its program later."""

    def rewritten(self, change: Change) -> Rewritable:
        return self


_Part = TypeVar("_Part", Equation, Jaxpr)


def replaced(part: _Part, **fields: Any) -> _Part:
    changed: _Part = part.replace(**fields)
    return changed


def is_float(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(jax.typeof(value).dtype, jnp.inexact))


def trace(function: Function, *inputs: Any) -> ClosedJaxpr:
    """`inputs` are values or their abstract types."""
    return versions.traced(function, inputs)


def trace_open(function: Function, *inputs: Any) -> tuple[ClosedJaxpr, list[Any]]:
    """A program that holds no tracer, and what `function` closed over: its first inputs."""
    closed = trace(function, *inputs)
    return versions.without_constants(closed), list(closed.consts)


def run(closed: ClosedJaxpr, *inputs: Any) -> list[Any]:
    return list(core.jaxpr_as_fun(closed)(*inputs))


def _programs_in(value: object) -> Iterator[Jaxpr]:
    for part in value if type(value) is tuple else (value,):
        if isinstance(part, ClosedJaxpr):
            yield part.jaxpr
        elif isinstance(part, Jaxpr):
            yield part


def holds(equation: Equation, test: Callable[[Equation], bool]) -> bool:
    """Whether the equation passes the test, or one at any depth inside it does."""
    return test(equation) or any(
        search(inner, test) for value in equation.params.values() for inner in _programs_in(value)
    )


_searched: weakref.WeakKeyDictionary[Jaxpr, dict[object, bool]] = weakref.WeakKeyDictionary()


def search(program: Jaxpr | ClosedJaxpr, test: Callable[[Equation], bool]) -> bool:
    """The answer is kept, since each block around a program asks again."""
    program = program if isinstance(program, Jaxpr) else program.jaxpr
    answers = _searched.setdefault(program, {})
    if test not in answers:
        answers[test] = any(holds(equation, test) for equation in program.eqns)
    return answers[test]


def map_programs(value: Any, change: Callable[[Jaxpr], Jaxpr]) -> Any:
    """A parameter of an equation, with its programs changed."""
    if isinstance(value, Jaxpr):
        return change(value)
    if isinstance(value, ClosedJaxpr):
        inner = change(value.jaxpr)
        return value if inner is value.jaxpr else ClosedJaxpr(inner, value.consts)
    if type(value) is tuple and any(True for _ in _programs_in(value)):
        parts = tuple(map_programs(part, change) for part in value)
        return value if _are_same(parts, value) else parts
    return value


def rewritten(closed: ClosedJaxpr, change: Change) -> ClosedJaxpr:
    """The program with `change` applied to each equation, at every depth."""
    lost: set[object] = set()

    def in_equation(equation: Equation) -> Equation | None:
        changed = change(equation)
        if changed is None:
            lost.update(equation.effects)
        if changed is not equation:
            return changed
        params = {name: map_programs(x, in_program) for name, x in equation.params.items()}
        if _are_same(params.values(), equation.params.values()):
            return equation
        for name, value in params.items():
            params[name] = value.rewritten(change) if isinstance(value, Rewritable) else value
        return replaced(equation, params=params, effects=set(equation.effects) - lost)

    def in_program(program: Jaxpr) -> Jaxpr:
        equations = [in_equation(equation) for equation in program.eqns]
        if _are_same(equations, program.eqns):
            return program
        kept = [equation for equation in equations if equation is not None]
        return replaced(program, eqns=kept, effects=set(program.effects) - lost)

    result: ClosedJaxpr = map_programs(closed, in_program)
    return result


def _are_same(first: Any, second: Any) -> bool:
    return all(a is b for a, b in zip(first, second, strict=True))


class _StandIn(core.Primitive):
    """Takes the place of an equation's primitive, for one run."""

    multiple_results = True

    def __init__(self, function: Function) -> None:
        super().__init__("stand_in")
        self._function = function

    def bind(self, *operands: Any, **_: Any) -> Values:
        return self._function(*operands)


def run_with(
    closed: ClosedJaxpr, rule_for: Callable[[Equation], Function | None], *inputs: Any
) -> list[Any]:
    """Run the program, calling a function in place of each equation that `rule_for` has one for."""

    def replaced(equation: Equation) -> Equation:
        rule = rule_for(equation)
        return equation if rule is None else equation.replace(primitive=_StandIn(rule), params={})

    program = closed.jaxpr.replace(eqns=[replaced(equation) for equation in closed.eqns])
    return run(ClosedJaxpr(program, closed.consts), *inputs)


def bind(equation: Equation, *operands: Any) -> list[Any]:
    """Emit an equation of a primitive that takes no function, on other operands."""
    return list(equation.primitive.bind(*operands, **equation.params))


def of_equation(equation: Equation) -> ClosedJaxpr:
    """A program of this one equation, which takes each of its operands."""
    inputs = trace(lambda *_: [], *(operand.aval for operand in equation.invars)).jaxpr
    alone = equation.replace(invars=list(inputs.invars))
    info = inputs.debug_info._replace(result_paths=("",) * len(alone.outvars))
    program = inputs.replace(
        eqns=[alone], outvars=alone.outvars, effects=alone.effects, debug_info=info
    )
    return ClosedJaxpr(program, ())
