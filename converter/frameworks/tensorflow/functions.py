"""The functions that the runtime asks for by NumPy's names."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from converter.frameworks.tensorflow import lite
from converter.frameworks.tensorflow.values import types
from converter.frameworks.tensorflow.values.numbers import Number

_numpy = tf.experimental.numpy
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"arc{name}": getattr(tf.math, f"a{name}") for name in "sin cos tan tan2".split()},
    **{f"arc{name}": getattr(tf.math, f"a{name}") for name in "sinh cosh tanh".split()},
    "isnan": tf.math.is_nan,
    "isinf": tf.math.is_inf,
    "isfinite": tf.math.is_finite,
    "fabs": tf.abs,
    "power": tf.pow,
    "copy": tf.identity,
    "fmod": tf.truncatemod,
    "trunc": lambda x: tf.where(x < 0, tf.math.ceil(x), tf.floor(x)),
    "cbrt": lambda x: tf.sign(x) * tf.abs(x) ** (1 / 3),
    "exp2": lambda x: 2**x,
    "log2": _numpy.log2,
    "log10": _numpy.log10,
    "hypot": lambda x, y: tf.abs(tf.complex(x, y)),
    # The reciprocal has the sign of a zero, too.
    "copysign": lambda x, y: tf.where((y < 0) | (1 / y < 0), -tf.abs(x), tf.abs(x)),
    "sum": lambda x: tf.reduce_sum(tf.cast(x, tf.int64) if x.dtype.is_bool else x, 0),
    "min": lambda x: (tf.reduce_all if x.dtype.is_bool else tf.reduce_min)(x, 0),
    "max": lambda x: (tf.reduce_any if x.dtype.is_bool else tf.reduce_max)(x, 0),
    "any": lambda x: tf.reduce_any(nonzero(x), 0),
    "all": lambda x: tf.reduce_all(nonzero(x), 0),
}


def nonzero(tensor: Any) -> Any:
    return tensor if tensor.dtype.is_bool else tf.not_equal(tensor, tf.zeros((), tensor.dtype))


def apply(name: str, *args: Any) -> Any:
    if name == "moveaxis":
        return _numpy.moveaxis(*args)
    if name == "where":
        return tf.where(*map(types.lower, args))
    kinds = [types.type_of(arg) for arg in args]
    common = functools.reduce(types.promote, kinds)
    function = _FUNCTIONS.get(name) or getattr(tf.math, name)
    tensors = [tf.cast(types.lower(arg), common.dtype) for arg in args]
    result = lite.compute(function, *tensors) if common.weak else function(*tensors)
    return Number(result) if common.weak or name in ("any", "all") else result
