"""NumPy's functions on TensorFlow, without turning on its NumPy behaviour for the process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from converter.backends.numpy_layer import NumpyLayer, Tensor
from converter.backends.protocol import ArrayType, Backend

_numpy = tf.experimental.numpy
_ADAPTED: dict[str, Callable[..., Any]] = {
    "complex": tf.complex,
    "where": tf.where,
    "invert": tf.bitwise.invert,
    "left_shift": tf.bitwise.left_shift,
    "right_shift": tf.bitwise.right_shift,
    "rint": tf.math.rint,
    "trunc": _numpy.fix,
    "linalg.cholesky": tf.linalg.cholesky,
    "linalg.det": tf.linalg.det,
    "linalg.inv": tf.linalg.inv,
    "scipy.special.erf": tf.math.erf,
    "scipy.special.erfc": tf.math.erfc,
    "scipy.special.expit": tf.math.sigmoid,
    "scipy.special.gammaln": tf.math.lgamma,
}
#: These need the NumPy behaviour, or give other results than NumPy's.
_UNUSABLE = frozenset("""
""".split())  # fmt: skip
_SCATTERS = {None: "update", "add": "add", "minimum": "min", "maximum": "max"}


class TensorFlowNumpy(NumpyLayer):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def function(self, name: str) -> Callable[..., Any] | None:
        return None if name in _UNUSABLE else _ADAPTED.get(name) or getattr(_numpy, name, None)

    def is_opaque(self, value: Any) -> bool:
        return self._backend.is_traced(value) and not self._backend.is_stream(value)

    def dtype_of(self, array: Tensor) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(array.dtype.as_numpy_dtype)
        return dtype

    def shape_of(self, array: Tensor) -> tuple[Any, ...]:
        sizes = enumerate(array.shape)
        return tuple(tf.shape(array, tf.int64)[axis] if n is None else n for axis, n in sizes)

    def constant(self, array: NDArray[Any]) -> Tensor:
        if array.size > 1 and not any(array.strides):
            return tf.fill(array.shape, tf.constant(array.flat[0]))
        return tf.constant(array)

    def imported(self, value: Any) -> Tensor:
        kind = self._backend.type_of(value)
        return self._backend.cast(value, ArrayType(kind.shape, kind.dtype))

    def beside(self, array: Tensor, other: Any) -> Tensor:
        is_lossy = array.dtype.is_floating and not (
            other.dtype.is_floating or other.dtype.is_complex
        )
        return array if is_lossy else tf.cast(array, other.dtype)

    def astype(self, array: Tensor, dtype: np.dtype[Any]) -> Tensor:
        if dtype.kind == "b":
            return tf.not_equal(array, tf.zeros((), array.dtype))
        if array.dtype.is_complex and dtype.kind != "c":
            array = tf.math.real(array)
        return tf.cast(array, dtype)

    def reshape(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        return tf.reshape(array, shape)

    def transpose(self, array: Tensor, axes: Sequence[int]) -> Tensor:
        return tf.transpose(array, axes)

    def flip(self, array: Tensor, axes: Sequence[int]) -> Tensor:
        return tf.reverse(array, axes)

    def broadcast_to(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        sizes = [size if type(size) is int else self.imported(size) for size in shape]
        return tf.broadcast_to(
            array,
            tf.stack([tf.cast(n, tf.int64) for n in sizes])
            if any(type(n) is not int for n in sizes)
            else sizes,
        )

    def gather(self, array: Tensor, positions: Sequence[Tensor]) -> Tensor:
        return tf.gather_nd(array, tf.stack(list(positions), -1))

    def scatter(
        self, array: Tensor, positions: Sequence[Tensor], values: Tensor, combine: str | None = None
    ) -> Tensor:
        if combine not in _SCATTERS:
            raise NotImplementedError(combine)
        scatter = getattr(tf, f"tensor_scatter_nd_{_SCATTERS[combine]}")
        return scatter(array, tf.stack(list(positions), -1), values)
