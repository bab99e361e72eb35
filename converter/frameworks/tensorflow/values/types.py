"""TensorFlow's values as `ArrayType`, and as the plain tensors that its control flow carries."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import tensorflow as tf

from converter.backends.values import ArrayType, Values
from converter.errors import StagingError
from converter.frameworks.tensorflow import internals
from converter.frameworks.tensorflow.values.numbers import WIDE, Number, rank_of

#: The detail of a NumPy value, which TensorFlow converts to the dtype of the tensor that it meets.
_FROM_NUMPY = "numpy"
_DATASET = "dataset"
_ITERATOR = "iterator"
_HANDLES = (tf.Variable, tf.data.Dataset, tf.data.Iterator)


@dataclasses.dataclass(frozen=True)
class _Contents:
    """The detail of a variant tensor. Gradients need it; two values need not agree on it."""

    description: Any = dataclasses.field(compare=False)


def is_keras_variable(kind: type) -> bool:
    return internals.TensorLike in kind.__mro__ and any(
        base.__module__.startswith("keras.") for base in kind.__mro__
    )


def is_tensor_or_array(value: Any) -> bool:
    is_array = type(value) is np.ndarray and value.dtype.kind in "biufc"
    return is_array or internals.TensorLike in type(value).__mro__


def is_composite(value: Any) -> bool:
    """Whether `value` is carried as the tensors that it is made of."""
    return internals.CompositeTensor in type(value).__mro__ and not isinstance(value, _HANDLES)


def type_of(value: Any) -> ArrayType:
    if type(value) is Number:
        return ArrayType(tuple(value.shape), value.tensor.dtype.name, weak=True)
    if type(value) in WIDE:
        return ArrayType((), WIDE[type(value)].name, weak=True)
    if isinstance(value, np.ndarray | np.generic):
        detail = None if internals.has_numpy_promotion() else _FROM_NUMPY
        return ArrayType(value.shape, tf.as_dtype(value.dtype).name, detail=detail)
    if isinstance(value, tf.data.Dataset):
        return ArrayType((), _DATASET, detail=tf.data.DatasetSpec.from_value(value))
    if not isinstance(value, internals.TensorLike):
        return ArrayType((), _ITERATOR)
    shape, dtype = tf.TensorShape(value.shape), tf.as_dtype(value.dtype)
    contents = None
    if dtype == tf.variant and tf.is_symbolic_tensor(value):
        contents = _Contents(internals.contents_of(value))
    return ArrayType(None if shape.rank is None else tuple(shape), dtype.name, detail=contents)


def spec_of(kind: ArrayType) -> Any:
    """The spec of the tensor that carries a value of this type."""
    if kind.dtype == _ITERATOR:
        raise StagingError(
            "Which iterator this is would depend on a traced value. Make the iterator before the "
            "staged block, or choose between datasets and iterate over the result."
        )
    return tf.TensorSpec(kind.shape, tf.variant if kind.dtype == _DATASET else kind.dtype)


def promote(first: ArrayType, second: ArrayType) -> ArrayType:
    if first.dtype == second.dtype and (first.dtype != _DATASET or first == second):
        return max(second, first, key=_firmness)
    dtypes = [spec_of(kind).dtype for kind in (first, second)]
    ranks = [rank_of(dtype) for dtype in dtypes]
    if -1 in ranks:
        names = [kind.detail if kind.dtype == _DATASET else kind.dtype for kind in (first, second)]
        raise StagingError(
            f"A value here is {names[0]} on one traced path and {names[1]} on another, and no "
            "type holds both. Convert one to the other's type."
        )
    if ranks[0] != ranks[1]:
        higher, lower = (first, second) if ranks[0] > ranks[1] else (second, first)
        # A bool tensor beside a Python number has no dtype of that kind to offer.
        return dataclasses.replace(higher, weak=higher.weak and (lower.weak or lower.shape == ()))
    if _firmness(first) != _firmness(second):
        return max(first, second, key=_firmness)
    if {dtype.name for dtype in dtypes} == {"float16", "bfloat16"}:
        return dataclasses.replace(first, dtype="float32")
    wider = np.promote_types(*(dtype.as_numpy_dtype for dtype in dtypes))
    return dataclasses.replace(first, dtype=tf.as_dtype(wider).name)


def _firmness(kind: ArrayType) -> int:
    return 0 if kind.weak else 1 if kind.detail == _FROM_NUMPY else 2


def lower(value: Any) -> Any:
    """The tensor that carries `value`."""
    if type(value) is Number:
        return value.tensor
    if isinstance(value, tf.data.Dataset):
        return tf.data.experimental.to_variant(value)
    if isinstance(value, tf.Tensor):
        return value
    return tf.convert_to_tensor(value, spec_of(type_of(value)).dtype)


def lift(tensor: Any, kind: ArrayType) -> Any:
    """The value that `tensor` carries."""
    if isinstance(kind.detail, tf.data.DatasetSpec):
        return tf.data.experimental.from_variant(tensor, kind.detail.element_spec)
    if isinstance(kind.detail, _Contents) and not internals.contents_of(tensor).is_set:
        internals.set_contents(tensor, kind.detail.description)
    return Number(tensor) if kind.weak else tensor


def lift_all(tensors: Values, kinds: list[ArrayType]) -> list[Any]:
    return [lift(tensor, kind) for tensor, kind in zip(tensors, kinds, strict=True)]


def cast(value: Any, to: ArrayType) -> Any:
    if isinstance(value, Number | internals.SymbolicTensor) and type_of(value) == to:
        return value
    spec = spec_of(to)
    if type(value) in WIDE:
        tensor = _constant(value, spec.dtype)
    elif isinstance(value, np.ndarray | np.generic):
        tensor = tf.constant(value.astype(spec.dtype.as_numpy_dtype))
    else:
        tensor = tf.cast(lower(value), spec.dtype)
        if not tf.is_symbolic_tensor(tensor):
            tensor = tf.identity(tensor)
    if to.shape and tensor.shape.rank == 0:
        if None in to.shape and value is not False and internals.is_for_xla():
            raise StagingError(
                f"A scalar here becomes {to.spec} on another path or in a later iteration, and "
                "`jit_compile=True` needs one shape. Start from `tf.zeros_like(...)`."
            )
        # One item along an axis of unknown size broadcasts, as the scalar did.
        tensor = tf.broadcast_to(tensor, [1 if size is None else size for size in to.shape])
    if not tf.TensorSpec(tensor.shape).is_subtype_of(tf.TensorSpec(spec.shape)):
        tensor = tf.ensure_shape(tensor, spec.shape)
    if type_of(tensor).shape != to.shape and not tf.executing_eagerly():
        tensor = _known_only_as(tensor, spec.shape)
    return lift(tensor, to)


def _known_only_as(tensor: Any, shape: Any) -> Any:
    forget = tf.compat.v1.placeholder_with_default
    if shape.rank is None:
        # Given a placeholder of unknown rank, the optimiser takes a loop's first shape for good.
        return tf.reshape(tensor, forget(tf.shape(tensor), [None]))
    return forget(tensor, shape)


def _constant(number: Any, dtype: Any) -> Any:
    """Where the dtype holds no numbers, the runtime asks for a value that nothing will read."""
    if dtype == tf.string:
        return tf.constant("")
    if dtype == tf.variant:
        return tf.raw_ops.OptionalNone()
    return tf.constant(np.array(number, dtype.as_numpy_dtype))


def flatten(value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
    if not is_composite(value):
        return None
    spec = tf.type_spec_from_value(value)

    def rebuild(parts: Values) -> Any:
        return tf.nest.pack_sequence_as(spec, parts, expand_composites=True)

    return tf.nest.flatten(value, expand_composites=True), spec, rebuild
