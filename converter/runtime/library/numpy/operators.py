"""The operators of staged arrays and scalars."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from converter.runtime.core.session import state
from converter.runtime.library.numpy import ufuncs
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar, NumpyValue
from converter.runtime.values.numpy_array.framework import Framework, is_static

# fmt: off
BINARY: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift,
    "rshift": np.right_shift, "divmod": np.divmod,
}
COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
# fmt: on


def is_frameworks_array(framework: Framework, value: Any) -> bool:
    """Whether an operator is the framework's, as it is when a NumPy array meets this value."""
    if not framework.owns(value):
        return False
    return numbers.python_type(value, or_perhaps=bool(state.session.options.numpy)) is None


def binary(framework: Framework, name: str, first: Any, second: Any) -> Any:
    """An operator by its name in `operator`. One operand, at least, has NumPy's meaning."""
    first, second = sized.for_user(first), sized.for_user(second)
    for own, other, order in (first, second, 1), (second, first, -1):
        if isinstance(other, NumpyValue | np.generic) or type(other) in numbers.PYTHON_NUMBERS:
            continue
        if is_frameworks_array(framework, other):
            array = own.exported() if is_static(own.shape) else own.value
            operands = (framework.layer.beside(array, other), other)[::order]
            return (divmod if name == "divmod" else getattr(operator, f"__{name}__"))(*operands)
        if other is None or isinstance(other, str):
            is_equality = name in ("eq", "ne")
            return np.full(own.shape, name == "ne")[()] if is_equality else NotImplemented
        if not _is_array_like(other):
            return NotImplemented
        if name == "mul" and isinstance(other, list | tuple) and type(own) is NumpyScalar:
            return NotImplemented  # A repetition.
    if name == "pow" and type(second) is int and second == 2 and type(first) is NumpyArray:
        if first.dtype == bool:  # The operator squares, in a narrower dtype than `np.power`.
            return ufuncs.call(framework, np.square, first)
    return ufuncs.call(framework, BINARY.get(name) or COMPARISONS[name], first, second)


def _is_array_like(value: Any) -> bool:
    known = np.ndarray, np.generic, list, tuple, range, int, float, complex, kinds.Staged
    return isinstance(value, known) or state.session.backends.owner(value) is not None


def in_place(array: NumpyArray, name: str, other: Any) -> Any:
    framework, ufunc, other = array.framework, BINARY[name], sized.for_user(other)
    if not _is_array_like(other):
        return NotImplemented
    try:
        return ufuncs.call(framework, ufunc, array, other, out=array)
    except (TypeError, ValueError):
        if is_frameworks_array(framework, other):  # NumPy leaves it to the framework: it rebinds.
            return binary(framework, name, array, other)
        raise


def _define(name: str) -> None:
    setattr(NumpyValue, f"__{name}__", lambda a, b: binary(a.framework, name, a, b))
    if name in BINARY:
        setattr(NumpyValue, f"__r{name}__", lambda a, b: binary(a.framework, name, b, a))
        setattr(NumpyArray, f"__i{name}__", lambda a, b: in_place(a, name, b))


for _name in BINARY | COMPARISONS:
    _define(_name)
for _name, _ufunc in UNARY.items():
    setattr(NumpyValue, f"__{_name}__", lambda a, ufunc=_ufunc: ufuncs.call(a.framework, ufunc, a))
