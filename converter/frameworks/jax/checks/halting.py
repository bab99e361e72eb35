"""A program runs on after a failed check, but must not print, write, or loop on bad values."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from converter.backends.values import Values
from converter.frameworks.jax import drafts, jaxprs, versions
from converter.frameworks.jax.checks import refs, reporting
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.printing import PRINT
from converter.frameworks.jax.versions import ClosedJaxpr


def unless_failed(flag: Any, failed: Any = None) -> Any:
    """`flag`, or false if a check has failed: by default, one that is not yet reported."""
    failed = reporting.has_failed() if failed is None else failed
    if failed is None:
        return flag
    shards, failed_shards = (versions.varying_axes(jax.typeof(x)) for x in (flag, failed))
    # Shards that agree on a test may wait for each other inside the loop.
    return UNLESS_FAILED.bind(flag, failed) if failed_shards <= shards else flag


def _combine(flag: Any, failed: Any) -> Any:
    return lax.bitwise_and(flag, lax.bitwise_not(failed))


def _batch(axis: Any, operands: Values, dimensions: Values) -> tuple[Any, int | None]:
    flag, failed = operands
    if dimensions[0] is not None:
        flag = versions.lanes_first(flag, dimensions[0], axis)
        failed = versions.lanes_first(failed, dimensions[1], axis)
        return jnp.expand_dims(~failed, range(failed.ndim, flag.ndim)) & flag, 0
    # A test that the lanes share stays shared, or the loop would select its whole state in each
    # iteration. One lane must not stop it: that lane's failure may yet be masked.
    if dimensions[1] is not None:
        if not axis.size:  # With no lanes, none has failed.
            return flag, None
        failed = jnp.all(failed, dimensions[1])
    return UNLESS_FAILED.bind(flag, failed), None


def _differentiate(primals: Values, _: Values) -> tuple[Any, Any]:
    result = UNLESS_FAILED.bind(*primals)
    return result, jaxprs.no_tangent(result)


UNLESS_FAILED = core.Primitive("unless_failed")
UNLESS_FAILED.def_impl(_combine)
UNLESS_FAILED.def_abstract_eval(lambda flag, failed: flag)
ad.primitive_jvps[UNLESS_FAILED] = _differentiate
batching.fancy_primitive_batchers[UNLESS_FAILED] = _batch
mlir.register_lowering(UNLESS_FAILED, mlir.lower_fun(_combine, multiple_results=False))


def is_counted(step: ClosedJaxpr, fixed: int) -> bool:
    """Whether a loop's flag, its first result, is false once a counter reaches a constant."""
    program = drafts.spliced(step).jaxpr
    made_by = {variable: equation for equation in program.eqns for variable in equation.outvars}
    state = program.invars[fixed:]
    before = {id(new): old for new, old in zip(program.outvars, state, strict=True)}
    constants = {*program.constvars, *program.invars[:fixed]}

    def source(atom: Any) -> tuple[str, Values]:
        equation = None if isinstance(atom, core.Literal) else made_by.get(atom)
        return (equation.primitive.name, equation.invars) if equation else ("", ())

    def uncast(atom: Any) -> Any:
        name, operands = source(atom)
        return uncast(operands[0]) if name in ("convert_element_type", "pvary") else atom

    def is_counter(atom: Any) -> bool:
        name, operands = source(atom)
        if name != "add" or before.get(id(atom)) is not operands[0] or atom.aval.dtype.kind != "i":
            return False
        return isinstance(operands[1], core.Literal) and bool(operands[1].val == 1)

    def ends(atom: Any) -> bool:
        name, operands = source(uncast(atom))
        if name == "lt":
            count, limit = map(uncast, operands)
            return is_counter(count) and (isinstance(limit, core.Literal) or limit in constants)
        return name == "and" and any(map(ends, operands))

    return ends(program.outvars[0])


def flag_of(equation: Equation) -> int | None:
    """For a `while` that runs on a flag, the first of its state: that operand's position."""
    if equation.primitive.name != "while":
        return None
    params = equation.params
    test = params["cond_jaxpr"].jaxpr
    if test.eqns or params["cond_nconsts"] or not test.invars:
        return None
    return int(params["body_nconsts"]) if test.outvars[0] is test.invars[0] else None


def must_halt(equation: Equation) -> bool:
    if (position := flag_of(equation)) is not None:
        return not is_counted(equation.params["body_jaxpr"], position)
    return equation.primitive is PRINT or refs.is_write(equation)
