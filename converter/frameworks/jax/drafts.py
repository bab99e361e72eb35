"""Keeps tracing linear: a block is replayed as one equation, and spliced in once, at the end.

Replaying it operation by operation would bind each again for every branch and loop around it.
"""

from __future__ import annotations

import contextvars
import functools
import weakref
from typing import Any

from converter.frameworks.jax import composite, jaxprs, versions
from converter.frameworks.jax.jaxprs import Equation, Function
from converter.frameworks.jax.versions import ClosedJaxpr, Jaxpr
from converter.python.context import setting

#: Any trace that is open is ours, since no code of the user's runs.
EVERYWHERE = object()
#: The trace whose program will go through `spliced`, or `EVERYWHERE`, or None.
_draft = contextvars.ContextVar[object]("draft", default=None)
drafting = functools.partial(setting, _draft)


class _Block(composite.Rules):
    primitive = composite.primitive("block")


BLOCK, _RULES = _Block.primitive, _Block()
_is_block = jaxprs.named(BLOCK.name)


def is_draft() -> bool:
    trace = _draft.get()
    return trace is EVERYWHERE or trace is not None and trace == versions.trace_state()


def call(closed: ClosedJaxpr, *inputs: Any) -> list[Any]:
    """As `jaxprs.run`."""
    if not is_draft():
        return jaxprs.run(spliced(closed), *inputs)
    if len(closed.eqns) < 2 or versions.has_state(closed) or versions.is_in_kernel():
        return jaxprs.run(closed, *inputs)
    return _RULES.bind(versions.without_constants(closed), [*closed.consts, *inputs])


def in_place_of(equation: Equation, closed: ClosedJaxpr, operands: list[Any]) -> Equation:
    """A block with the equation's results."""
    params = {"quick": closed, "rules": _RULES}
    return jaxprs.replaced(equation, primitive=BLOCK, invars=operands, params=params)


def caller(closed: ClosedJaxpr) -> Function:
    return functools.partial(call, closed)


def spliced(closed: ClosedJaxpr) -> ClosedJaxpr:
    """The same program, with each block's equations in its place."""
    result: ClosedJaxpr = jaxprs.map_programs(closed, _spliced)
    return result


_done: weakref.WeakKeyDictionary[Jaxpr, Jaxpr] = weakref.WeakKeyDictionary()


def _spliced(program: Jaxpr) -> Jaxpr:
    if not jaxprs.search(program, _is_block):
        return program
    if program not in _done:
        equations: list[Equation] = []
        results = _splice(program, [*program.constvars, *program.invars], None, equations)
        _done[program] = program.replace(eqns=equations, outvars=results)
    return _done[program]


def _splice(program: Jaxpr, given: list[Any], scopes: Any, equations: list[Equation]) -> list[Any]:
    def add(equation: Equation, inputs: list[Any]) -> list[Any]:
        source = equation.source_info
        if scopes is not None:
            source = source.replace(name_stack=scopes + source.name_stack)
        if _is_block(equation):
            return _splice(equation.params["quick"].jaxpr, inputs, source.name_stack, equations)
        # New variables, since a block may be spliced in twice.
        outputs = [type(variable)(variable.aval) for variable in equation.outvars]
        params = {k: jaxprs.map_programs(v, _spliced) for k, v in equation.params.items()}
        equations.append(
            equation.replace(invars=inputs, outvars=outputs, params=params, source_info=source)
        )
        return outputs

    return jaxprs.interpret(program, given, add, lambda literal: literal)
