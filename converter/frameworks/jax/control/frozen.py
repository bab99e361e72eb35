"""`stop_gradient` that can be transposed, for a branch on tangents, as in a `custom_jvp` rule."""

from __future__ import annotations

from typing import Any

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir


def frozen(value: Any) -> Any:
    return _FROZEN.bind(value)


def _differentiate(primals: Any, _: Any) -> tuple[Any, ad.Zero]:
    return frozen(*primals), ad.Zero(jax.typeof(primals[0]).to_tangent_aval())


#: It has the name of JAX's own, so that whatever reads programs treats the two alike.
_FROZEN = core.Primitive("stop_gradient")
_FROZEN.def_impl(lambda value: value)
_FROZEN.def_abstract_eval(lambda aval: aval)
ad.primitive_jvps[_FROZEN] = _differentiate
ad.primitive_transposes[_FROZEN] = lambda cotangent, value: [None]
batching.defvectorized(_FROZEN)
mlir.register_lowering(_FROZEN, lambda _, value: [value])
