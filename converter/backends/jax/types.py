"""JAX's types as `ArrayType`. The detail is the dtype itself, and the mesh axes it varies over."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import primitives

from converter.backends.protocol import ArrayType

_DIMENSION = type(jax.export.symbolic_shape("n")[0])


class Detail(NamedTuple):
    #: Set for a dtype that NumPy cannot name, such as a random key's.
    extended_dtype: Any = None
    varying: frozenset[str] = frozenset()


def is_dimension_type(kind: type) -> bool:
    return kind is _DIMENSION


def type_of(value: Any) -> ArrayType:
    aval = jax.typeof(0 if type(value) is _DIMENSION else value)
    is_extended = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended)
    detail = Detail(aval.dtype if is_extended else None, frozenset(aval.manual_axis_type.varying))
    return ArrayType(aval.shape, str(aval.dtype), aval.weak_type, detail)


def _detail(kind: ArrayType) -> Detail:
    return kind.detail if isinstance(kind.detail, Detail) else Detail()


def _dtype(kind: ArrayType) -> Any:
    return _detail(kind).extended_dtype or jnp.dtype(kind.dtype)


def promote(first: ArrayType, second: ArrayType) -> ArrayType:
    varying = _detail(first).varying | _detail(second).varying
    result = dataclasses.replace(first, detail=_detail(first)._replace(varying=varying))
    if first.dtype == second.dtype:
        return dataclasses.replace(result, weak=first.weak and second.weak)
    examples = [np.zeros((), _dtype(k)).item() if k.weak else _dtype(k) for k in (first, second)]
    dtype, weak = jax.dtypes.result_type(*examples, return_weak_type_flag=True)
    return dataclasses.replace(result, dtype=str(dtype), weak=weak)


def cast(value: Any, to: ArrayType) -> Any:
    dtype, shape = _dtype(to), to.shape or ()
    if _detail(to).extended_dtype is not None and type(value) is bool:
        value = jnp.zeros(shape, dtype)
    elif not isinstance(value, jax.Array):
        value = jnp.asarray(value, dtype)
    own = type_of(value)
    if (own.dtype, own.weak) != (to.dtype, to.weak):
        # Only the primitive can make a value weakly typed.
        convert = primitives.convert_element_type_p
        value = convert.bind(value, new_dtype=dtype, weak_type=to.weak, sharding=None)
    if own.shape != shape:
        value = lax.broadcast(value, shape)
    if missing := _detail(to).varying - _detail(own).varying:
        value = lax.pcast(value, tuple(missing), to="varying")
    return value


def abstract(kind: ArrayType) -> Any:
    """What `make_jaxpr` takes for a placeholder."""
    if _detail(kind).varying:
        return cast(False, kind)
    return jax.ShapeDtypeStruct(kind.shape or (), _dtype(kind), weak_type=kind.weak)
