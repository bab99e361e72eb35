"""A routine on the host as one equation. Its results travel in one array of floats, bit for bit."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from numpy.typing import NDArray

from converter.backends.foreign import Routine
from converter.backends.values import Values
from converter.errors import StagingError
from converter.frameworks.jax import jaxprs, versions

HOST = core.Primitive("host")


@functools.cache
def _carrier(dtype: np.dtype[Any], word: np.dtype[Any]) -> np.dtype[Any]:
    """What an item is widened to."""
    kind = dtype.kind if dtype.kind in "fcu" else "i"
    return np.dtype(f"{kind}{word.itemsize * (1 + (kind == 'c'))}")


def _words(shape: Sequence[Any], dtype: np.dtype[Any]) -> Any:
    return math.prod(shape) * (1 + (dtype.kind == "c"))


def fill(routine: Routine, flat: NDArray[Any], *inputs: NDArray[Any]) -> None:
    start = 0
    for result, (_, dtype) in zip(routine.run(*inputs), routine.types, strict=True):
        words = np.asarray(result, _carrier(dtype, flat.dtype)).ravel().view(flat.dtype)
        flat[start : start + len(words)] = words
        start += len(words)


def call(routine: Routine, inputs: Values) -> Values:
    word, results, start = jnp.result_type(float), [], 0
    flat = HOST.bind(
        *(lax.stop_gradient(jnp.asarray(x)) for x in inputs), routine=routine, word=word
    )
    for shape, dtype in routine.types:
        count, carrier = _words(shape, dtype), _carrier(dtype, word)
        part = flat if len(routine.types) == 1 else lax.slice_in_dim(flat, start, start + count)
        if dtype.kind == "c":
            pairs = part.reshape(-1, 2)
            part = lax.complex(pairs[:, 0], pairs[:, 1])
        elif carrier != word:
            part = lax.bitcast_convert_type(part, carrier)
        results.append(part.reshape(shape).astype(jax.dtypes.canonicalize_dtype(dtype)))
        start += count
    return results


def _type(*_: Any, routine: Routine, word: np.dtype[Any]) -> Any:
    return jax.core.ShapedArray((sum(_words(*each) for each in routine.types),), word)


def _run(*inputs: Any, routine: Routine, word: np.dtype[Any]) -> Any:
    flat = np.zeros(_type(routine=routine, word=word).shape, word)
    fill(routine, flat, *map(np.asarray, inputs))
    return jnp.asarray(flat)


def _in_halves(*inputs: Any, routine: Routine, word: np.dtype[Any]) -> Any:
    """JAX would narrow what a callback takes and gives, on a thread that is not set to 64 bits."""
    dtypes, size = [x.dtype for x in inputs], _type(routine=routine, word=word).size

    def halves(array: Any) -> Any:
        array = jnp.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
        return lax.bitcast_convert_type(array, np.uint32) if array.dtype.itemsize == 8 else array

    def on_host(*given: Any) -> NDArray[Any]:
        parts = zip(given, dtypes, shapes, strict=True)
        arrays = (np.array(x).ravel().view(dtype).reshape(shape) for x, dtype, shape in parts)
        fill(routine, flat := np.zeros(size, word), *arrays)
        return flat.view(np.uint32).reshape(wanted.shape)

    shapes = [x.shape for x in inputs]
    wanted = jax.ShapeDtypeStruct((size, 2)[: word.itemsize // 4], np.uint32)
    return lax.bitcast_convert_type(jax.pure_callback(on_host, wanted, *map(halves, inputs)), word)


def _lower(context: Any, *operands: Any, routine: Routine, word: np.dtype[Any]) -> Any:
    is_remote = versions.is_for_export(context) or [*context.module_context.platforms] != ["cpu"]
    if (portable := routine.portable) and is_remote:
        with versions.with_64_bits(word.itemsize == 8):
            rule = mlir.lower_fun(lambda *x: portable(*x).ravel().astype(word), False)
            return rule(context, *operands)
    if versions.is_for_export(context):
        raise StagingError(
            f"`{routine.name}` runs on the host, in Python, so it cannot be part of an exported "
            "program. Call it outside, or write that step with functions that are staged.",
            routine.where,
        )
    with versions.with_64_bits(word.itemsize == 8):
        rule = mlir.lower_fun(_in_halves, multiple_results=False)
        return rule(context, *operands, routine=routine, word=word)


def _batch(inputs: Values, axes: Values, routine: Routine, word: np.dtype[Any]) -> Any:
    """Python goes through the lanes, in one call."""
    count = next(x.shape[axis] for x, axis in zip(inputs, axes, strict=True) if axis is not None)
    size, pairs = _type(routine=routine, word=word).size, list(zip(inputs, axes, strict=True))
    if routine.ufunc is not None and len(routine.types) == 1:
        ((shape, dtype),) = routine.types
        wider = dataclasses.replace(routine, types=[((count, *shape), dtype)])
        inputs = [batching.bdim_at_front(x, axis, count) for x, axis in pairs]
        inputs = [jnp.broadcast_to(x, (count, *shape)) for x in inputs]
        return HOST.bind(*inputs, routine=wider, word=word).reshape(count, size), 0

    def run(*arrays: NDArray[Any]) -> list[NDArray[Any]]:
        rows = np.zeros((count, size), word)
        for lane, row in enumerate(rows):
            own = (x if at is None else x[lane, ...] for x, at in zip(arrays, axes, strict=True))
            fill(routine, row, *own)
        return [rows]

    wider = Routine(routine.name, routine.where, run, [((count, size), word)])
    inputs = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    return HOST.bind(*inputs, routine=wider, word=word).reshape(count, size), 0


def _jvp(primals: Values, _: Values, **params: Any) -> Any:
    return (flat := HOST.bind(*primals, **params)), jaxprs.no_tangent(flat)


HOST.def_impl(_run)
HOST.def_abstract_eval(_type)
ad.primitive_jvps[HOST] = _jvp
batching.primitive_batchers[HOST] = _batch
versions.lower_each_time(HOST, _lower)
