"""Tracing, searching, rewriting and running JAX's programs."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, mlir
from jax.interpreters import partial_eval as pe

from converter.backends.values import Values
from converter.frameworks.jax import versions
from converter.frameworks.jax.versions import ClosedJaxpr, Jaxpr

T = TypeVar("T")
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
    return is_float_type(jax.typeof(value))


def is_float_type(aval: versions.Aval) -> bool:
    """Real or complex."""
    return bool(jax.dtypes.issubdtype(aval.dtype, jnp.inexact))


def has_gradient(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer) and jax.dtypes.issubdtype(value.dtype, jnp.inexact)


trace = versions.traced


def no_tangent(value: Any) -> ad.Zero:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def identity(name: str) -> core.Primitive:
    """A primitive that gives back its first operand, and is there for its other rules."""
    made = core.Primitive(name)
    made.def_impl(lambda value, *others, **params: value)
    made.def_abstract_eval(lambda aval, *others, **params: aval)
    mlir.register_lowering(made, lambda context, value, *others, **params: [value])
    return made


def trace_open(function: Function, *inputs: Any) -> tuple[ClosedJaxpr, list[Any]]:
    """A program that holds no tracer, and what `function` closed over: its first inputs."""
    closed = trace(function, *inputs)
    return versions.without_constants(closed), list(closed.consts)


def run(closed: ClosedJaxpr, *inputs: Any) -> list[Any]:
    return list(core.jaxpr_as_fun(closed)(*inputs))


def interpret(
    program: Jaxpr,
    given: Sequence[T],
    apply: Callable[[Equation, list[T]], Sequence[T]],
    literal: Callable[[core.Literal], T],
) -> list[T]:
    """Run a program on values of any kind. `given` has its constants, and then its inputs."""
    values = dict(zip([*program.constvars, *program.invars], given, strict=True))

    def get(atoms: Sequence[Any]) -> list[T]:
        return [literal(atom) if type(atom) is core.Literal else values[atom] for atom in atoms]

    for equation in program.eqns:
        values.update(zip(equation.outvars, apply(equation, get(equation.invars)), strict=True))
    return get(program.outvars)


def split_operands(params: dict[str, Any], operands: Sequence[T]) -> tuple[list[T], ...]:
    """In three parts.

    For a `scan`: its constants, its state and its arrays. For a `while`: the constants of its test,
    those of its body, and its state.
    """
    if "cond_nconsts" in params:
        first, second = params["cond_nconsts"], params["body_nconsts"]
    else:
        first, second = versions.scan_layout(params)
    return [*operands[:first]], [*operands[first : first + second]], [*operands[first + second :]]


def walk(equation: Equation) -> Iterator[Equation]:
    """The equation, and those at any depth inside it."""
    yield equation
    for program in versions.jaxprs_in_params(equation.params):
        for inner in program.eqns:
            yield from walk(inner)


def named(*names: str) -> Callable[[Equation], bool]:
    """A test for the equations of these primitives. `search` keeps its answers by the test."""
    return lambda equation: equation.primitive.name in names


is_loop = named("scan", "while")


def holds(equation: Equation, test: Callable[[Equation], bool]) -> bool:
    """Whether the equation passes the test, or one at any depth inside it does."""
    programs = versions.jaxprs_in_params(equation.params)
    return test(equation) or any(search(inner, test) for inner in programs)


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
    if type(value) is tuple and any(isinstance(part, Jaxpr | ClosedJaxpr) for part in value):
        parts = tuple(map_programs(part, change) for part in value)
        return value if _are_same(parts, value) else parts
    return value


def rewritten(closed: ClosedJaxpr, change: Change) -> ClosedJaxpr:
    """The program with `change` applied to each equation, at every depth."""
    result = _rewritten(closed, change, lost := set[object]())
    # Each side of a `cond` claims the other's effects too, so an earlier one may still have some.
    return _rewritten(result, lambda equation: equation, lost) if lost else result


def _rewritten(closed: ClosedJaxpr, change: Change, lost: set[object]) -> ClosedJaxpr:
    """`lost` gets the effects of the equations that go."""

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
        if _are_same(equations, program.eqns) and lost.isdisjoint(program.effects):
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
    results = equation.primitive.bind(*operands, **equation.params)
    return list(results) if equation.primitive.multiple_results else [results]


def with_results(closed: ClosedJaxpr, used: Sequence[bool]) -> ClosedJaxpr:
    """It keeps all its inputs."""
    program = pe.dce_jaxpr(closed.jaxpr, list(used), instantiate=True)[0]
    return ClosedJaxpr(program, closed.consts)


def of_equation(equation: Equation) -> ClosedJaxpr:
    """A program of this one equation, which takes each of its operands."""
    inputs = trace(lambda *_: [], *(operand.aval for operand in equation.invars)).jaxpr
    alone = equation.replace(invars=list(inputs.invars))
    info = inputs.debug_info._replace(result_paths=("",) * len(alone.outvars))
    program = inputs.replace(
        eqns=[alone], outvars=alone.outvars, effects=alone.effects, debug_info=info
    )
    return ClosedJaxpr(program, ())
