"""Undoes the taking apart of an array whose rows are then stacked again.

A loop that appends gives its list one value for each row, and `np.array` of that list follows.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from jax import lax

from converter.backends.values import ArrayType, Values
from converter.frameworks.jax import drafts, jaxprs, types
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.versions import ClosedJaxpr, Jaxpr

_KEEP_ITEMS = frozenset({"squeeze", "reshape", "broadcast_in_dim", "copy", "convert_element_type"})
_FEWEST = 8


class _Rows(NamedTuple):
    """With no `stop`, all of the array."""

    array: Any
    start: int = 0
    stop: int | None = None


def restacked(closed: ClosedJaxpr) -> ClosedJaxpr:
    if not jaxprs.search(closed, _joins_many):
        return closed
    changed = drafts.spliced(jaxprs.map_programs(closed, _in_program))
    return (
        closed
        if changed is closed
        else jaxprs.with_results(changed, [True] * len(closed.out_avals))
    )


def _joins_many(equation: Equation) -> bool:
    return equation.primitive.name in ("stack", "concatenate") and len(equation.invars) >= _FEWEST


def _in_program(program: Jaxpr) -> Jaxpr:
    if not jaxprs.search(program, _joins_many):
        return program
    known: dict[int, _Rows] = {}
    equations = [_in_equation(equation, known) for equation in program.eqns]
    is_same = all(new is old for new, old in zip(equations, program.eqns, strict=True))
    return program if is_same else jaxprs.replaced(program, eqns=equations)


def _in_equation(equation: Equation, known: dict[int, _Rows]) -> Equation:
    """`known` has the variables that hold the items of some rows, in order."""
    name, params = equation.primitive.name, equation.params
    if name in _KEEP_ITEMS and len(equation.invars) == 1 and id(equation.invars[0]) in known:
        before, after = (_type_of(x[0]) for x in (equation.invars, equation.outvars))
        is_turned = name == "reshape" and params["dimensions"] is not None
        if (before.size, before.dtype) == (after.size, after.dtype) and not is_turned:
            known[id(equation.outvars[0])] = known[id(equation.invars[0])]
    elif (
        name == "slice"
        and set(params["strides"] or ()) <= {1}
        and len(shape := _type_of(equation.invars[0]).shape)
    ):
        if (
            all(type(size) is int for size in shape)
            and _type_of(equation.outvars[0]).shape[1:] == shape[1:]
            and _type_of(equation.outvars[0]).size
        ):
            ends = params["start_indices"][0], params["limit_indices"][0]
            known[id(equation.outvars[0])] = _Rows(equation.invars[0], *ends)
    elif name == "unstack" and params["axis"] == 0:
        rows = enumerate(equation.outvars)
        known.update((id(row), _Rows(equation.invars[0], at, at + 1)) for at, row in rows)
    elif name in ("stack", "concatenate") and not params.get("axis", params.get("dimension")):
        runs = _runs_of([known.get(id(atom), _Rows(atom)) for atom in equation.invars])
        if len(runs) == 1 and runs[0].stop:
            known[id(equation.outvars[0])] = runs[0]
        if len(runs) < len(equation.invars):
            return _joining(equation, runs)
    elif "jaxpr" in params and jaxprs.holds(equation, _joins_many):
        inner = jaxprs.map_programs(params["jaxpr"], _in_program)
        if inner is not params["jaxpr"]:
            return jaxprs.replaced(equation, params={**params, "jaxpr": inner})
    return equation


def _type_of(atom: Any) -> Any:
    return atom.aval


def _runs_of(parts: list[_Rows]) -> list[_Rows]:
    runs = parts[:1]
    for part in parts[1:]:
        if part.stop and part.array is runs[-1].array and part.start == runs[-1].stop:
            runs[-1] = runs[-1]._replace(stop=part.stop)
        else:
            runs.append(part)
    return runs


def _joining(equation: Equation, runs: list[_Rows]) -> Equation:
    result = _type_of(equation.outvars[0])

    def join(*arrays: Any) -> Values:
        pairs = zip(arrays, runs, strict=True)
        parts = [x[run.start : run.stop] if run.stop else x for x, run in pairs]
        shapes = [(x.size // math.prod(result.shape[1:]), *result.shape[1:]) for x in parts]
        whole = lax.concatenate([*map(lax.reshape, parts, shapes)], 0)
        return [types.cast(whole, ArrayType(result.shape, str(result.dtype), result.weak_type))]

    if not all(type(size) is int for size in result.shape) or not result.size:
        return equation
    operands = [run.array for run in runs]
    return drafts.in_place_of(equation, jaxprs.trace(join, *map(_type_of, operands)), operands)
