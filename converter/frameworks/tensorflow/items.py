"""Item reads with traced indices, and item writes, by NumPy's rules."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from converter.errors import StagingError
from converter.frameworks.tensorflow import internals
from converter.frameworks.tensorflow.values import types
from converter.frameworks.tensorflow.values.numbers import Number


def get_item(array: Any, index: Any) -> Any:
    if type(array) is Number:
        return Number(get_item(array.tensor, index))
    parts = _parts(index)
    if len(parts) == 1 and _is_mask(parts[0]):
        return tf.boolean_mask(array, parts[0])
    if any(map(_is_array, parts)):
        return _gather(types.lower(array), parts)
    return array[parts]


def set_item(array: Any, index: Any, value: Any) -> Any:
    tensor = types.lower(array)
    could_be_a_tuple = type(index) is list and 0 < len(index) <= (tensor.shape.rank or len(index))
    if could_be_a_tuple and not internals.has_numpy_slicing():
        raise StagingError(
            "TensorFlow reads `x[[i, j]]` as `x[i, j]`, and NumPy as two rows. Write `x[i, j]`, "
            "or index with an array."
        )
    updated = _updated(tensor, _parts(index), _as_dtype(value, tensor.dtype))
    updated.set_shape(tensor.shape)
    if not hasattr(array, "assign"):
        return updated
    array.assign(updated)
    return array


def _parts(index: Any) -> tuple[Any, ...]:
    return tuple(map(_part, index if type(index) is tuple else [index]))


def _part(part: Any) -> Any:
    """The tensors in one subscript must share a dtype."""
    if type(part) is slice:
        return slice(*map(_part, (part.start, part.stop, part.step)))
    if isinstance(part, np.integer):
        return int(part)
    if type(part) is list:
        part = tf.convert_to_tensor(part, None if part else tf.int32)
    if not isinstance(part, Number | internals.TensorLike | np.ndarray):
        return part
    tensor = types.lower(part)
    if not (tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise IndexError(f"An index must hold integers or bools, not {tensor.dtype.name}.")
    return tf.cast(tensor, tf.int64) if tensor.dtype.is_integer else tensor


def _is_mask(part: Any) -> bool:
    return bool(tf.is_tensor(part) and part.dtype.is_bool)


def _is_array(part: Any) -> bool:
    return bool(tf.is_tensor(part) and part.shape.rank)


def _is_position(part: Any) -> bool:
    return type(part) is int or tf.is_tensor(part) and not _is_mask(part) and not _is_array(part)


def _gather(tensor: Any, parts: tuple[Any, ...]) -> Any:
    picked = [at for at, part in enumerate(parts) if type(part) is int or tf.is_tensor(part)]
    has_gap = picked[-1] - picked[0] >= len(picked)
    if has_gap and any(map(_is_position, parts)):
        raise StagingError(
            "This subscript has a slice between an integer and an array of indices, for which "
            "TensorFlow orders the axes differently from NumPy. Index in two steps."
        )
    if not has_gap and picked[0] == 0 and not any(map(_is_mask, parts)):
        leading, rest = parts[: len(picked)], parts[len(picked) :]
        if not rest:
            return tf.gather_nd(tensor, _coordinates(tensor, leading))
    return internals.numpy_getitem(tensor, parts)


def _as_dtype(value: Any, dtype: Any) -> Any:
    if type(value) in (list, tuple):
        return tf.stack([_as_dtype(item, dtype) for item in value])
    if isinstance(value, str | bytes):
        return tf.constant(value, dtype)
    kind = dataclasses.replace(types.type_of(value), dtype=dtype.name, weak=False, detail=None)
    return types.cast(value, kind)


def _coordinates(tensor: Any, positions: tuple[Any, ...]) -> Any:
    """Positions along the first axes, counted from their starts and stacked along a last one."""
    rank, sizes = tensor.shape.rank, tf.shape(tensor, tf.int64)
    if rank is not None and len(positions) > rank:
        raise IndexError(f"too many indices: the array has {rank} axes, not {len(positions)}")
    columns = []
    for axis, position in enumerate(positions):
        size = None if rank is None else tensor.shape[axis]
        if type(position) is int and size is not None and not -size <= position < size:
            raise IndexError(f"index {position} is out of bounds for axis {axis} with size {size}")
        position = tf.convert_to_tensor(position, tf.int64)
        columns.append(tf.where(position < 0, position + sizes[axis], position))
    if len(columns) > 1 and any(map(_is_array, columns)):
        zeros = sum(map(tf.zeros_like, columns))
        columns = [column + zeros for column in columns]
    return tf.stack(columns, axis=-1)


def _updated(tensor: Any, parts: tuple[Any, ...], value: Any) -> Any:
    shape = tf.shape(tensor, tf.int64)
    if parts and all(map(_is_position, parts)):
        coordinates = _coordinates(tensor, parts)
        row = _broadcast(value, shape[len(parts) :], tensor.shape[len(parts) :])
        return tf.tensor_scatter_nd_update(tensor, coordinates[None], row[None])
    if len(parts) == 1 and _is_mask(parts[0]):
        mask = parts[0]
        mask.shape.assert_is_compatible_with(tensor.shape[: mask.shape.rank])
        if value.shape.rank == 0 and None not in (tensor.shape.rank, mask.shape.rank):
            padding = (None,) * (tensor.shape.rank - mask.shape.rank)
            return tf.where(mask[(..., *padding)], value, tensor)
    # Any other subscript: read it from an array of the positions, and write to those.
    positions = get_item(tf.reshape(tf.range(tf.size(tensor, tf.int64)), shape), parts)
    values = _broadcast(value, tf.shape(positions, tf.int64), positions.shape)
    flat = tf.tensor_scatter_nd_update(
        tf.reshape(tensor, [-1]), tf.reshape(positions, [-1, 1]), tf.reshape(values, [-1])
    )
    return tf.reshape(flat, shape)


def _broadcast(value: Any, shape: Any, known: Any) -> Any:
    if None not in (known.rank, value.shape.rank) and value.shape.rank > known.rank:
        value = tf.squeeze(value, list(range(value.shape.rank - known.rank)))
    return tf.broadcast_to(value, shape)
