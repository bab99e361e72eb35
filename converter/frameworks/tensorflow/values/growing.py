"""TensorFlow's tensor lists, which hold a growing container's columns without a capacity."""

from __future__ import annotations

import dataclasses
from typing import Any

import tensorflow as tf

from converter.backends.growth import OnStacked
from converter.backends.values import ArrayType
from converter.frameworks.tensorflow import internals
from converter.frameworks.tensorflow.values import types


def _position(value: Any) -> Any:
    return tf.cast(types.lower(value), tf.int32)


def _shape(item: ArrayType) -> Any:
    sizes = -1 if item.shape is None else [-1 if size is None else size for size in item.shape]
    return tf.constant(sizes, tf.int32)


class TensorLists:
    def are_available(self) -> bool:
        return not internals.is_for_xla()  # XLA needs the size of a list.

    def empty(self, item: ArrayType) -> Any:
        return tf.raw_ops.TensorListReserve(
            element_shape=_shape(item), num_elements=0, element_dtype=item.dtype
        )

    def of_rows(self, array: Any, item: ArrayType) -> Any:
        return tf.raw_ops.TensorListFromTensor(tensor=array, element_shape=_shape(item))

    def get(self, items: Any, position: Any, item: ArrayType) -> Any:
        value = tf.raw_ops.TensorListGetItem(
            input_handle=items,
            index=_position(position),
            element_shape=_shape(item),
            element_dtype=item.dtype,
        )
        return types.cast(value, item)

    def set(self, items: Any, position: Any, value: Any) -> Any:
        return tf.raw_ops.TensorListSetItem(
            input_handle=items,
            index=_position(position),
            item=types.lower(value),
            resize_if_index_out_of_bounds=True,
        )

    def stack(self, items: Any, start: Any, length: Any, item: ArrayType) -> Any:
        stacked = tf.raw_ops.TensorListGather(
            input_handle=items,
            indices=_position(start) + tf.range(_position(length)),
            element_shape=_shape(item),
            element_dtype=item.dtype,
        )
        shape = None if item.shape is None else (None, *item.shape)
        return types.cast(stacked, dataclasses.replace(item, shape=shape, weak=False))


LISTS = TensorLists()


def _stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    return tf.identity(tf.experimental.numpy.moveaxis(values, 0, axis) if axis else values, name)


def _concat(values: Any, axis: int, name: str | None = None) -> Any:
    axis %= values.shape.rank - 1
    moved = _stack(values, axis)
    sizes = tf.unstack(tf.shape(moved))
    joined = tf.reshape(moved, [*sizes[:axis], sizes[axis] * sizes[axis + 1], *sizes[axis + 2 :]])
    return tf.ensure_shape(joined, [*moved.shape[:axis], None, *moved.shape[axis + 2 :]], name)


def _add_n(inputs: Any, name: str | None = None) -> Any:
    return tf.reduce_sum(inputs, 0, name=name)


_JOINS = {
    id(tf.stack): OnStacked(_stack),
    id(tf.parallel_stack): OnStacked(_stack),
    id(tf.concat): OnStacked(_concat, joins=True, concatenates=True),
    id(tf.add_n): OnStacked(_add_n, joins=True),
    id(tf.constant): OnStacked(tf.convert_to_tensor),
}
_CONVERT_LISTS = ("math_ops", "array_ops", "nn_ops", "sort_ops", "tensor_conversion", "linalg_ops")


def on_stacked(callee: Any) -> OnStacked | None:
    module = str(getattr(callee, "__module__", ""))
    converts_lists = module.startswith("tensorflow.") and module.endswith(_CONVERT_LISTS)
    return _JOINS.get(id(callee)) or (OnStacked(callee) if converts_lists else None)
