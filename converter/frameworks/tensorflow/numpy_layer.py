"""NumPy's functions on TensorFlow, without turning on its NumPy behaviour for the process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from converter.backends.numpy_layer import NumpyLayer, Tensor, is_product
from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.frameworks.tensorflow.values import types

_numpy = tf.experimental.numpy


def _first_nan_or(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For `argmax` and `argmin`, which in NumPy stop at a NaN."""

    def find(a: Tensor, axis: int | None = None) -> Tensor:
        is_nan = tf.not_equal(a, a)
        return tf.where(_numpy.any(is_nan, axis), _numpy.argmax(is_nan, axis), function(a, axis))

    return find


def _argsort(a: Tensor, axis: int | None = -1) -> Tensor:
    """With NaNs last."""
    if axis is None:
        return _argsort(tf.reshape(a, [-1]))
    if not a.dtype.is_floating:
        return tf.argsort(a, axis, stable=True)
    is_nan = tf.math.is_nan(a)
    order = tf.argsort(tf.where(is_nan, tf.zeros_like(a), a), axis, stable=True)
    flags = _numpy.take_along_axis(tf.cast(is_nan, tf.int32), order, axis)
    return _numpy.take_along_axis(order, tf.argsort(flags, axis, stable=True), axis)


def _sort(a: Tensor, axis: int | None = -1) -> Tensor:
    if axis is None:
        return _sort(tf.reshape(a, [-1]))
    return _numpy.take_along_axis(a, _argsort(a, axis), axis) if 0 not in a.shape else a


def _norm(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tf.math.real(tf.norm(x, axis=axis, keepdims=keepdims))


def _pad(array: Tensor, pad_width: Any, mode: str = "constant", **options: Any) -> Tensor:
    widths = np.broadcast_to(pad_width, (array.shape.rank, 2))
    for size, width in zip(array.shape, widths.max(1), strict=True):
        if mode != "constant" and size is not None and width > size - (mode == "reflect"):
            raise ValueError("it mirrors an array only once")
    return _numpy.pad(array, widths, mode, **options)


def _inv(a: Tensor) -> Tensor:
    """NaN for a singular matrix. The runtime then raises NumPy's LinAlgError."""
    is_regular = tf.math.is_finite(tf.math.real(tf.linalg.slogdet(a)[1]))[..., None, None]
    regular = tf.where(is_regular, a, tf.eye(tf.shape(a)[-1], dtype=a.dtype))
    return tf.where(is_regular, tf.linalg.inv(regular), tf.constant(np.nan, a.dtype))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    """A zero has the divisor's sign too."""
    rest = tf.math.floormod(x, y)
    if not x.dtype.is_floating:
        return rest
    sign = 1 - 2 * tf.cast(y < 0, y.dtype)
    return (rest * sign - tf.stop_gradient(tf.where(tf.equal(rest, 0), rest * sign, 0))) * sign


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """From the remainder, since `x / y` may round up to a whole number."""
    if not x.dtype.is_floating:
        return tf.math.floordiv(x, y)
    rest = tf.math.floormod(x, y)
    whole = tf.where(tf.math.is_inf(rest), -tf.ones_like(rest), tf.math.rint((x - rest) / y))
    return tf.stop_gradient(tf.where(tf.equal(whole, 0), tf.abs(whole) * (x / y), whole))


def _power(x: Tensor, y: Tensor) -> Tensor:
    """TensorFlow takes `rsqrt` for an exponent of -0.5, which differs at -inf and -0.0."""
    if x.dtype.is_floating and np.all(tf.get_static_value(y) == -0.5):
        x = tf.where(tf.equal(x, 0) | tf.math.is_inf(x), tf.abs(x), x)
    if x.dtype.is_integer and not x.dtype.is_unsigned:  # The runtime raises NumPy's error.
        y = tf.maximum(y, 0)
    return tf.pow(x, y)


def _left_shift(x: Tensor, y: Tensor) -> Tensor:
    """TensorFlow clamps the count."""
    return tf.where(
        (y < 0) | (y >= 8 * x.dtype.size), tf.zeros_like(x), tf.bitwise.left_shift(x, y)
    )


def _right_shift(x: Tensor, y: Tensor) -> Tensor:
    is_outside = (y < 0) | (y >= 8 * x.dtype.size)
    return tf.where(
        is_outside, tf.cast(-tf.cast(x < 0, tf.int8), x.dtype), tf.bitwise.right_shift(x, y)
    )


def _signbit(x: Tensor) -> Tensor:
    if not x.dtype.is_floating:
        return x < 0
    return tf.bitcast(x, tf.as_dtype(f"int{8 * x.dtype.size}")) < 0


def _of_parts(test: Callable[..., Tensor], combine: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor) -> Tensor:
        if not x.dtype.is_complex:
            return test(x)
        return combine(test(tf.math.real(x)), test(tf.math.imag(x)))

    return apply


def _widened(function: Callable[..., Tensor], wider: dict[Any, Any]) -> Callable[..., Tensor]:
    """The runtime narrows again."""

    def widened(x: Any) -> Any:
        return tf.cast(x, wider[x.dtype]) if tf.is_tensor(x) and x.dtype in wider else x

    return lambda *args, **kwargs: function(*map(widened, args), **kwargs)


_ADAPTED: dict[str, Callable[..., Any]] = {
    "angle": lambda z: tf.math.atan2(tf.math.imag(z), tf.math.real(z)),
    "argmax": _first_nan_or(_numpy.argmax),
    "argmin": _first_nan_or(_numpy.argmin),
    "argsort": _argsort,
    "heaviside": lambda x, at_zero: tf.where(tf.math.is_nan(x), x, _numpy.heaviside(x, at_zero)),
    "copysign": lambda x, y: tf.where(_signbit(x) == _signbit(y), x, -x),
    "cbrt": lambda x: tf.where(tf.equal(x, 0), x, _numpy.cbrt(x)),
    "floor_divide": _floor_divide,
    "pad": _pad,
    "power": _power,
    "remainder": _remainder,
    "signbit": _signbit,
    "sort": _sort,
    "complex": tf.complex,
    "where": tf.where,
    "invert": tf.bitwise.invert,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
    "rint": _widened(tf.math.rint, {tf.float16: tf.float32}),
    "isfinite": _of_parts(_numpy.isfinite, tf.logical_and),
    "isinf": _of_parts(_numpy.isinf, tf.logical_or),
    "isnan": _of_parts(_numpy.isnan, tf.logical_or),
    "trunc": _numpy.fix,
    "linalg.cholesky": tf.linalg.cholesky,
    "linalg.det": tf.linalg.det,
    "linalg.inv": _inv,
    "linalg.norm": _norm,
    "scipy.special.erf": lambda x: tf.where(tf.math.is_inf(x), tf.sign(x), tf.math.erf(x)),
    "scipy.special.erfc": tf.math.erfc,
    "scipy.special.expit": tf.math.sigmoid,
    "scipy.special.gammaln": tf.math.lgamma,
}
_SCATTERS = {None: "update", "add": "add", "minimum": "min", "maximum": "max"}


class TensorFlowNumpy(NumpyLayer):
    reshape = staticmethod(tf.reshape)
    transpose = staticmethod(tf.transpose)
    flip = staticmethod(tf.reverse)

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def function(self, name: str) -> Callable[..., Any] | None:
        found = _ADAPTED.get(name) or getattr(_numpy, name, None)
        if not found or not is_product(name):
            return found
        wider = dict.fromkeys([tf.int8, tf.int16, tf.uint8, tf.uint16, tf.uint32], tf.int64)
        if tf.config.list_physical_devices("GPU"):
            # TensorFloat-32 can be turned off only for the whole process.
            if tf.config.experimental.tensor_float_32_execution_enabled():
                wider |= {tf.float32: tf.float64, tf.complex64: tf.complex128}
        return _widened(found, wider)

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

    def broadcast_to(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        if all(type(size) is int for size in shape):
            return tf.broadcast_to(array, list(shape))
        return tf.broadcast_to(array, tf.stack([tf.cast(types.lower(n), tf.int64) for n in shape]))

    def gather(self, array: Tensor, positions: Sequence[Tensor]) -> Tensor:
        return tf.gather_nd(array, tf.stack(list(positions), -1))

    def scatter(
        self, array: Tensor, positions: Sequence[Tensor], values: Tensor, combine: str | None = None
    ) -> Tensor:
        if combine not in _SCATTERS:
            raise NotImplementedError(combine)
        scatter = getattr(tf, f"tensor_scatter_nd_{_SCATTERS[combine]}")
        return scatter(array, tf.stack(list(positions), -1), values)
