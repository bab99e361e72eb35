"""JAX's types as `ArrayType`. The detail is the dtype itself, and how the value is sharded."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import primitives

from converter.backends.values import ArrayType
from converter.frameworks.jax import versions

_CONVERT = primitives.convert_element_type_p
DIMENSION = type(jax.export.symbolic_shape("n")[0])


class Detail(NamedTuple):
    #: Set for a dtype that NumPy cannot name, such as a random key's.
    extended_dtype: Any = None
    #: Under `shard_map`, the mesh axes along which its shards differ.
    varying: frozenset[str] = frozenset()
    #: With explicit sharding, its sharding. None if no axis is split.
    sharding: jax.sharding.NamedSharding | None = None


_PLAIN = Detail()


def is_dimension_type(kind: type) -> bool:
    return kind is DIMENSION


def type_of(value: Any) -> ArrayType:
    return _from_abstract(jax.typeof(0 if type(value) in (int, DIMENSION) else value))


@functools.lru_cache(maxsize=4096)
def _from_abstract(aval: versions.Aval) -> ArrayType:
    aval = aval.inner_aval if versions.is_ref(aval) else aval
    is_extended = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended)
    sharding = aval.sharding if any(aval.sharding.spec) else None
    detail = Detail(aval.dtype if is_extended else None, versions.varying_axes(aval), sharding)
    return ArrayType(aval.shape, str(aval.dtype), aval.weak_type, detail)


def _detail(kind: ArrayType) -> Detail:
    return kind.detail if isinstance(kind.detail, Detail) else Detail()


def is_plain(kind: ArrayType) -> bool:
    return _detail(kind) == _PLAIN


def sharding_of(value: Any) -> jax.sharding.NamedSharding | None:
    return _detail(type_of(value)).sharding


def with_whole_rows(array: Any) -> Any:
    """`array`, not split along its first axis. With explicit sharding JAX indexes no split axis."""
    sharding = sharding_of(array)
    if sharding is None or sharding.spec[0] is None:
        return array
    spec = jax.sharding.PartitionSpec(None, *sharding.spec[1:])
    return versions.reshard(array, sharding.update(spec=spec))


def unsharded(array: Any) -> Any:
    return _resharded(array, None) if sharding_of(array) else array


def _dtype(kind: ArrayType) -> Any:
    return _detail(kind).extended_dtype or jnp.dtype(kind.dtype)


def promote(first: ArrayType, second: ArrayType) -> ArrayType:
    if first == second:
        return first
    varying = _detail(first).varying | _detail(second).varying
    sharding = _detail(first).sharding or _detail(second).sharding
    detail = _detail(first)._replace(varying=varying, sharding=sharding)
    result = dataclasses.replace(first, detail=detail)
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
        is_small = type(value) is bool or type(value) is int and 0 <= value < 128
        if is_small and is_plain(to):  # Much quicker than `asarray`.
            value = _CONVERT.bind(
                dtype.type(value), new_dtype=dtype, weak_type=to.weak, sharding=None
            )
        else:
            value = jnp.asarray(value, dtype)
    own = type_of(value)
    if (own.dtype, own.weak) != (to.dtype, to.weak):
        # Only the primitive can make a value weakly typed.
        value = _CONVERT.bind(value, new_dtype=dtype, weak_type=to.weak, sharding=None)
    if own.shape != shape:
        value = lax.broadcast(value, shape)
    if _detail(own).sharding != _detail(to).sharding or _lacks_mesh(value):
        value = _resharded(value, _detail(to).sharding)
    return versions.vary(value, _detail(to).varying) if _detail(to).varying else value


def _lacks_mesh(value: Any) -> bool:
    """A constant belongs to no mesh, so `vmap` could not give it lanes that are sharded."""
    return (
        bool(jax.sharding.get_abstract_mesh().explicit_axes)
        and jax.typeof(value).sharding.mesh.empty
    )


def on_mesh(value: Any) -> Any:
    return _resharded(value, None) if _lacks_mesh(value) else value


def _resharded(value: Any, sharding: jax.sharding.NamedSharding | None) -> Any:
    if sharding is None:
        mesh = jax.sharding.get_abstract_mesh()
        mesh = jax.typeof(value).sharding.mesh if mesh.empty else mesh
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    elif len(sharding.spec) != value.ndim:
        # The type of a stack was made from that of its rows.
        spec = (*[None] * value.ndim, *sharding.spec)[len(sharding.spec) :]
        sharding = sharding.update(spec=jax.sharding.PartitionSpec(*spec))
    return versions.reshard(value, sharding)


def zeros(aval: versions.Aval) -> Any:
    return cast(False, _from_abstract(aval))


def abstract(kind: ArrayType) -> Any:
    """What `make_jaxpr` takes for a placeholder."""
    if _detail(kind).varying or _detail(kind).sharding:
        return cast(False, kind)
    return jax.ShapeDtypeStruct(kind.shape or (), _dtype(kind), weak_type=kind.weak)
