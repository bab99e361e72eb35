"""Python numbers that are staged.

TensorFlow converts a Python number to the dtype of the tensor that it meets, and never converts a
tensor. So a staged number is not a tensor either: it holds a 64-bit one, and converts as it would.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from converter.errors import Location
from converter.frameworks.tensorflow import internals, lite, scopes
from converter.runtime.core.session import state
from converter.runtime.values.number.numbers import known_of
from converter.state import tree

#: In the order in which they give way.
WIDE = {bool: tf.bool, int: tf.int64, float: tf.float64, complex: tf.complex128}
_KINDS = list(WIDE)
_DEFAULT = {**WIDE, int: tf.int32, float: tf.float32}


def rank_of(dtype: Any) -> int:
    """How far up bool, int, float and complex a dtype is, or -1 if it holds no numbers."""
    tests = dtype.is_bool, dtype.is_integer, dtype.is_floating, dtype.is_complex
    return tests.index(True) if any(tests) else -1


class Number:
    """A traced bool, int, float or complex. Inside the runtime it may be a stack of them."""

    __array_ufunc__ = None  # NumPy's operators leave it to ours.

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.kind: type = _KINDS[rank_of(tensor.dtype)]

    @property
    def dtype(self) -> Any:
        return _DEFAULT[self.kind]

    @property
    def shape(self) -> Any:
        return self.tensor.shape

    def __repr__(self) -> str:
        return f"<traced {self.kind.__name__}>"

    def _needs_contents(self, *_: Any, **__: Any) -> NoReturn:
        raise tf.errors.OperatorNotAllowedInGraphError(
            f"The value of this {self.kind.__name__} is not known until the graph runs."
        )

    __bool__ = __index__ = __int__ = __float__ = __hash__ = __array__ = _needs_contents

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """With NumPy behaviour on, TensorFlow asks NumPy for the dtype of each result."""
        if function is not np.result_type:
            self._needs_contents()
        return function(*(arg.kind() if type(arg) is Number else arg for arg in args))

    def __tf_tracing_type__(self, _: Any) -> _Argument:
        return _Argument(self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Number:
        return Number(lite.compute(tf.negative, _at_least(self, int)))

    def __pos__(self) -> Number:
        return Number(_at_least(self, int))

    def __abs__(self) -> Number:
        tensor = _at_least(self, int)
        if tensor.dtype.is_integer:  # TensorFlow Lite has no `abs` of an int64.
            return Number(tf.maximum(tensor, -tensor))
        return Number(lite.compute(tf.abs, tensor))

    def __invert__(self) -> Number:
        return Number(tf.bitwise.invert(_at_least(self, int)))


class _Argument(tf.types.experimental.TraceType):  # type: ignore[misc]
    """A `tf.function` is traced for each number that it is given, as it is for Python's."""

    def __init__(self, number: Number) -> None:
        self._number = number

    def __eq__(self, other: object) -> bool:
        return type(other) is _Argument and self._number is other._number

    def __hash__(self) -> int:
        return id(self._number)

    def is_subtype_of(self, other: Any) -> bool:
        return bool(self == other)

    def most_specific_common_supertype(self, others: Any) -> _Argument | None:
        return self if all(self == other for other in others) else None

    def placeholder_value(self, _: Any) -> Number:
        return self._number

    def cast(self, value: Number, _: Any) -> Number:
        return value


def _kind_of(number: Any) -> type:
    if type(number) is Number:
        return number.kind
    return next(kind for kind in _KINDS if isinstance(number, kind))


def _at_least(number: Any, kind: type) -> Any:
    dtype = WIDE[max(_kind_of(number), kind, key=_KINDS.index)]
    if type(number) is Number:
        return tf.cast(number.tensor, dtype)
    return tf.constant(dtype.as_numpy_dtype(number))


def _bitwise(for_bools: Any, for_ints: Any) -> Callable[[Any, Any], Any]:
    return lambda a, b: (for_bools if a.dtype.is_bool else for_ints)(a, b)


#: Each operator's function, and the least kind that it computes in.
_OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], type]] = {
    "add": (tf.add, int),
    "sub": (tf.subtract, int),
    "mul": (tf.multiply, int),
    "truediv": (tf.truediv, float),
    "floordiv": (tf.math.floordiv, int),
    "mod": (tf.math.floormod, int),
    "pow": (tf.pow, int),
    "lshift": (tf.bitwise.left_shift, int),
    "rshift": (tf.bitwise.right_shift, int),
    "and": (_bitwise(tf.logical_and, tf.bitwise.bitwise_and), bool),
    "or": (_bitwise(tf.logical_or, tf.bitwise.bitwise_or), bool),
    "xor": (_bitwise(tf.not_equal, tf.bitwise.bitwise_xor), bool),
}
_COMPARISONS = {
    "eq": (tf.equal, bool),
    "ne": (tf.not_equal, bool),
    "lt": (tf.less, int),
    "le": (tf.less_equal, int),
    "gt": (tf.greater, int),
    "ge": (tf.greater_equal, int),
}


def _operate(name: str, first: Any, second: Any) -> Any:
    operands = [first, second]
    if any(isinstance(value, np.ndarray | np.generic) for value in operands):
        return _with_numpy(name, operands)
    if not all(isinstance(value, Number | int | float | complex) for value in operands):
        return NotImplemented  # A tensor's own operator converts the number.
    function, least = _OPERATORS.get(name) or _COMPARISONS[name]
    if name == "pow" and type(second) is int and second < 0:
        least = float
    kind = max(least, *map(_kind_of, operands), key=_KINDS.index)
    return Number(lite.compute(function, *(_at_least(value, kind) for value in operands)))


def _with_numpy(name: str, operands: list[Any]) -> Any:
    """A NumPy scalar gives way to a tensor as a Python number does, so the result is one too."""
    if all(type(value) is Number or not value.shape for value in operands):
        return _operate(name, *(v if type(v) is Number else v.item() for v in operands))
    dtype = np.result_type(*operands)
    tensors = [tf.cast(v.tensor if type(v) is Number else v, dtype) for v in operands]
    return getattr(operator, f"__{name}__")(*tensors)


def _define(name: str) -> None:
    setattr(Number, f"__{name}__", lambda self, other: _operate(name, self, other))
    if name in _OPERATORS:
        setattr(Number, f"__r{name}__", lambda self, other: _operate(name, other, self))


for _name in (*_OPERATORS, *_COMPARISONS):
    _define(_name)


def _to_tensor(number: Number, dtype: Any = None, name: Any = None, as_ref: bool = False) -> Any:
    if dtype is None:
        # A result that has left converted code keeps all its digits.
        dtype = number.dtype if scopes.current().graphs else number.tensor.dtype
        if dtype == tf.int32 and number.tensor.dtype == tf.int64:
            _require_32_bits(number)
    if rank_of(dtype) < rank_of(number.dtype) or number.kind is bool and rank_of(dtype) < 0:
        raise TypeError(f"Cannot convert a {number.kind.__name__} to a tensor of {dtype.name}.")
    return tf.cast(number.tensor, dtype)


def _require_32_bits(number: Number) -> None:
    """Eagerly, a larger int would become an int64."""
    session, known = state.session, known_of(number)
    fits = -(2**31) <= known.low and known.high < 2**31
    if not (fits or session.rolling or internals.is_for_xla()) and session.options.checks:
        narrowed = tf.cast(tf.cast(number.tensor, tf.int32), tf.int64)
        message = (
            f"OverflowError: This int does not fit int32. Give its dtype. ({Location.current()})"
        )
        tf.raw_ops.Assert(condition=tf.reduce_all(narrowed == number.tensor), data=[message])
        scopes.current().checks_made += 1


def holds_number(items: Any) -> bool:
    return Number in map(type, tree.leaves(items, tree.flatten_sequence))


def _pack(items: Any, dtype: Any = None, name: Any = None, as_ref: bool = False) -> Any:
    """A list such as the `[n, 3]` of `tf.zeros([n, 3])`."""
    if tf.executing_eagerly() or not holds_number(items):
        return NotImplemented
    leaves = tf.nest.flatten(items)
    dtype = dtype or next((leaf.dtype for leaf in leaves if tf.is_tensor(leaf)), None)
    if dtype is None:
        dtype = max((tf.convert_to_tensor(leaf).dtype for leaf in leaves), key=rank_of)
    leaves = [_to_tensor(leaf, dtype) if type(leaf) is Number else leaf for leaf in leaves]
    return tf.convert_to_tensor(tf.nest.pack_sequence_as(items, leaves), dtype, name=name)


tf.register_tensor_conversion_function(Number, _to_tensor)
tf.register_tensor_conversion_function((list, tuple), _pack, priority=98)


def _cast(x: Any, dtype: Any, name: Any = None) -> Any:
    return tf.cast(x.tensor if type(x) is Number else x, dtype, name)


def _constant(value: Any, dtype: Any = None, shape: Any = None, name: Any = "Const") -> Any:
    if not holds_number([value]):
        return tf.constant(value, dtype, shape, name)
    tensor = tf.convert_to_tensor(value, dtype, name=name)
    if shape is None:
        return tensor
    return tf.reshape(tensor, shape) if tensor.shape.rank else tf.fill(shape, tensor)


#: These do not ask for a conversion to the dtype that they were given.
REPLACEMENTS: dict[int, Callable[..., Any]] = {id(tf.cast): _cast, id(tf.constant): _constant}
