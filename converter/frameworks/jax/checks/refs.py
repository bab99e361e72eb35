"""A write to a `Ref` that Python would not reach, because it has raised, changes nothing."""

from __future__ import annotations

from types import FunctionType, MethodType
from typing import Any

import jax
import jax.numpy as jnp

from converter.backends.values import Values
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.jaxprs import Equation

WRITES = ("swap", "addupdate")


def is_write(equation: Equation) -> bool:
    return equation.primitive.name in WRITES


def is_writer(callee: Any) -> bool:
    """Whether it is one of JAX's functions or methods that write to a `Ref`."""
    if type(callee) not in (FunctionType, MethodType):
        return False
    name, receiver = getattr(callee, "__name__", None), getattr(callee, "__self__", None)
    if name not in ("set", "swap", "addupdate", "ref_set", "ref_swap", "ref_addupdate"):
        return False
    if isinstance(receiver, versions.REF | jax.core.Tracer):
        return versions.is_ref(jax.typeof(receiver))
    return str(getattr(callee, "__module__", "")).startswith(("jax._src.state", "jax.ref"))


def written_if(happens: Any, equation: Equation, ref: Any, value: Any, *index: Any) -> Values:
    if equation.primitive.name == "swap":
        idle = versions.read_ref(ref, index, equation.params)
    else:
        idle = -jnp.zeros_like(value)  # Adding 0.0 would change -0.0.
    return jaxprs.bind(equation, ref, jnp.where(happens, value, idle), *index)
