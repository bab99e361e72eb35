"""Divides a program at the equations that no kernel holds, so that the rest can be nests."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection
from typing import Any

from jax import lax
from jax.extend import core, source_info_util

from converter.backends.values import Values
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.versions import ClosedJaxpr, Jaxpr


def run_in_groups(
    closed: ClosedJaxpr, names: Collection[str], emit: Callable[[ClosedJaxpr], Values], *inputs: Any
) -> Values:
    """`emit` runs each group of equations that holds no primitive with one of these names."""
    program, is_named = closed.jaxpr, jaxprs.named(*names)
    values = dict(
        zip([*program.constvars, *program.invars], [*closed.consts, *inputs], strict=True)
    )
    last_uses = {id(atom): at for at, each in enumerate(program.eqns) for atom in each.invars}
    last_uses |= dict.fromkeys(map(id, program.outvars), len(program.eqns))

    def get(atoms: Any) -> list[Any]:
        return [atom.val if type(atom) is core.Literal else values[atom] for atom in atoms]

    def run(equations: list[Equation], results: list[Any]) -> Values:
        for each in equations:
            params, operands = each.params, get(each.invars)
            with source_info_util.user_context(each.source_info.traceback):
                if _is_users_jit(each) and jaxprs.holds(each, is_named):
                    made = run_in_groups(params["jaxpr"], names, emit, *operands)
                else:
                    made = versions.bind(each.primitive, operands, params)
                    made = made if each.primitive.multiple_results else [made]
            values.update(zip(each.outvars, made, strict=True))
        return get(results)

    done, sloped = 0, _with_slopes(program)
    for is_apart, group in itertools.groupby(program.eqns, lambda x: jaxprs.holds(x, is_named)):
        done += len(equations := list(group))
        results = [x for each in equations for x in each.outvars if last_uses.get(id(x), 0) >= done]
        if is_apart:
            run(equations, results)
        else:
            traced = jaxprs.trace(functools.partial(run, equations, results))
            values.update(zip(results, emit(traced), strict=True))
        # A group gives each input a cotangent, and a zero times an infinite slope would be NaN.
        for result in (x for x in results if jaxprs.is_float_type(x.aval) and id(x) not in sloped):
            values[result] = lax.stop_gradient(values[result])
    return get(program.outvars)


def _with_slopes(program: Jaxpr) -> set[int]:
    """The ids of the variables from which a chain of floats leads to a result."""
    found = set(map(id, program.outvars))
    for equation in reversed(program.eqns):
        if any(id(x) in found and jaxprs.is_float_type(x.aval) for x in equation.outvars):
            found.update(map(id, equation.invars))
    return found


def _is_users_jit(equation: Equation) -> bool:
    if equation.primitive.name not in versions.JIT_NAMES:
        return False
    params = equation.params
    return versions.is_plain_jit(params) and not versions.is_jaxs_own(params["jaxpr"])
