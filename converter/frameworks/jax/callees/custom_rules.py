"""Functions under `custom_jvp` and `custom_vjp`, whose rules JAX traces only when it needs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs, versions
from converter.frameworks.jax.composite import Axis, Changes, Rules
from converter.frameworks.jax.jaxprs import Change, Equation
from converter.frameworks.jax.versions import ClosedJaxpr

CALLS = ("custom_jvp_call", "custom_vjp_call")
_FUNCTIONS = {jax.custom_jvp: ("fun", "jvp"), jax.custom_vjp: ("fun", "fwd", "bwd")}


def with_converted_functions(callee: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy whose function and rules are converted. None if it has none of the user's."""
    changed = {}
    for name in _FUNCTIONS.get(type(callee), ()):
        function = getattr(callee, name)
        converted = function and convert(function)
        if converted is not function and not _is_jaxs(function):
            changed[name] = converted
    if not changed:
        return None
    twin = object.__new__(type(callee))
    vars(twin).update(vars(callee) | changed)
    return twin


def _is_jaxs(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] == "jax"


@dataclass(frozen=True, eq=False, repr=False)
class ChangedRule(Rules):
    """Runs a program, and applies `change` to its derivative."""

    change: Change
    primitive = composite.primitive("changed_rule")

    def in_place_of(self, equation: Equation) -> Equation:
        params = {"quick": jaxprs.of_equation(equation), "rules": self}
        return jaxprs.replaced(equation, primitive=self.primitive, params=params)

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        return composite.jvp(quick, primals, tangents, self.change)

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        program, outputs = versions.batched(quick, axis, mapped)
        return self.bind(program, inputs), outputs
