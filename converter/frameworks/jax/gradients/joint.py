"""Forward mode in which each loop carries its tangents beside its own values.

JAX cannot transpose such a program, but a kernel can.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs, versions
from converter.frameworks.jax.composite import Changes, Rules
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.versions import ClosedJaxpr

Joint = tuple[ClosedJaxpr, list[bool]]
_known: weakref.WeakKeyDictionary[ClosedJaxpr, dict[Hashable, Joint]] = weakref.WeakKeyDictionary()


def jointly(
    closed: ClosedJaxpr, moving: Sequence[bool], wanted: list[bool] | bool = False
) -> Joint:
    """As `versions.differentiated`."""
    known, key = _known.setdefault(closed, {}), (*moving, str(wanted))
    if key not in known:
        joint, moved = versions.differentiated(jaxprs.rewritten(closed, _wrapped), moving, wanted)
        known[key] = jaxprs.rewritten(joint, _unwrapped), moved
    return known[key]


@dataclass(frozen=True, eq=False, repr=False)
class _Wrapper(Rules):
    """`quick` is one equation."""

    rule: Callable[[Equation, Values, Changes], tuple[Values, Changes]]
    primitive = composite.primitive("jointly")

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        return self.rule(quick.eqns[0], primals, tangents)


def _wrapped(equation: Equation) -> Equation:
    rule = _RULES.get(equation.primitive.name)
    operands: list[Any] = [variable.aval for variable in equation.invars]
    if rule is None or not any(map(jaxprs.is_float_type, operands)):
        return equation
    params = {"quick": jaxprs.of_equation(equation), "rules": _Wrapper(rule)}
    return jaxprs.replaced(equation, primitive=_Wrapper.primitive, params=params)


def _unwrapped(equation: Equation) -> Equation:
    if equation.primitive is not _Wrapper.primitive:
        return equation
    (inner,) = equation.params["quick"].eqns
    return jaxprs.replaced(equation, primitive=inner.primitive, params=inner.params)


def _of_composite(equation: Equation, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
    rules, quick = equation.params["rules"], equation.params["quick"]
    results, changes = rules.joint_jvp(quick, primals, tangents)
    return results, changes


def _of_routine(equation: Equation, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
    changes = composite.jvp(equation.params["quick"], primals, tangents)[1]
    return jaxprs.bind(equation, *primals), changes


def _of_move(equation: Equation, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
    """The tangents go where the items do. JAX's rule for a scatter costs the whole array."""
    pairs = zip(primals, _filled(primals, tangents), strict=True)
    operands = [change if jaxprs.is_float(value) else value for value, change in pairs]
    if equation.params.get("update_jaxpr") is not None:
        return composite.jvp(jaxprs.of_equation(equation), primals, tangents)
    return jaxprs.bind(equation, *primals), jaxprs.bind(equation, *operands)


def _of_extreme(equation: Equation, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
    """JAX multiplies the loser by zero, which keeps its NaN."""
    (best,), (first, second) = jaxprs.bind(equation, *primals), _filled(primals, tangents)
    is_first, is_second = (lax.eq(value, best) for value in primals)
    of_first = jnp.where(is_second, (first + second) * 0.5, first)
    change = jnp.where(is_first, of_first, jnp.where(is_second, second, jnp.zeros_like(best)))
    return [best], [lax.convert_element_type(change, best.dtype)]


def _filled(primals: Values, tangents: Changes) -> Values:
    pairs = zip(primals, tangents, strict=True)
    return [jnp.zeros_like(value) if change is None else change for value, change in pairs]


_RULES = {
    **dict.fromkeys(["loop", "loop_nest"], _of_composite),
    **dict.fromkeys(["scatter", "trim"], _of_move),
    **dict.fromkeys(["max", "min"], _of_extreme),
    "routine": _of_routine,
}
