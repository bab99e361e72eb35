"""The types of numbers under Numba, where a Python int is an int64 and gives way to nothing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import calls
from converter.runtime.library.syntax.operators import COMPARISONS, Operation
from converter.runtime.values.number import numbers
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar

DType: TypeAlias = np.dtype[Any]
BOOL, INT, UINT, FLOAT, COMPLEX = (np.dtype(code) for code in "? i8 u8 f8 c16".split())
#: On these, Python's and NumPy's rules choose the types that Numba's do.
WIDE = frozenset({INT, FLOAT, COMPLEX})
_PYTHONS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_BITWISE = frozenset({operator.and_, operator.or_, operator.xor, operator.invert})


def of_scalar(value: Any) -> DType | None:
    kind = type(value)
    if kind in numbers.PYTHON_NUMBERS:
        return UINT if kind is int and value >= 2**63 else np.dtype(kind)
    if kind is NumpyScalar or issubclass(kind, np.generic):
        return value.dtype if value.dtype.kind in _PYTHONS else None
    number = numbers.python_type(value, or_perhaps=True)
    return None if number is None else np.dtype(number)


def is_array(value: Any) -> bool:
    return type(value) in (NumpyArray, np.ndarray) and value.dtype.kind in _PYTHONS


def of(value: Any) -> DType | None:
    return value.dtype if is_array(value) else of_scalar(value)


def is_concrete(value: Any) -> bool:
    return type(value) in numbers.PYTHON_NUMBERS or isinstance(value, np.generic)


def is_numpys(value: Any) -> bool:
    return isinstance(value, NumpyScalar | np.generic)


def of_operands(operation: Operation, given: Sequence[DType]) -> list[DType]:
    """What an operator converts its scalar operands to."""
    if all(x == BOOL for x in given) and operation is not operator.truediv:
        return list(given) if operation in _BITWISE | COMPARISONS else [INT] * len(given)
    if len(given) == 1:  # It is widened afterwards.
        return list(given)
    if operation is operator.pow and given[0].kind == "f" and given[1].kind in "biu":
        common = given[0]
    elif operation in COMPARISONS or any(x.kind in "fc" for x in given):
        common = np.result_type(*given)
    elif operation is operator.truediv:
        common = FLOAT
    else:
        deciding = given[:1] if operation in (operator.lshift, operator.rshift) else given
        common = UINT if all(x.kind == "u" for x in deciding) else INT
    return [common] * len(given)


def as_numpy(runtime: Runtime, value: Any) -> Any:
    """A Python number as the NumPy scalar of its type."""
    dtype = None if is_numpys(value) else of_scalar(value)
    return value if dtype is None else calls.as_usual(runtime, dtype.type)(value)


def cast(runtime: Runtime, value: Any, dtype: DType) -> Any:
    """A number or an array, converted as C converts it."""
    if (own := of(value)) is not None and own == dtype:
        return value
    if is_array(value):
        return runtime.call(value.astype)(dtype)
    if is_concrete(value):
        return np.array(value).astype(dtype)[()]
    return calls.as_usual(runtime, dtype.type)(as_numpy(runtime, value))


def as_python(runtime: Runtime, value: Any) -> Any:
    """A scalar as the Python number that Numba gives Python for it."""
    dtype = of_scalar(value) if is_numpys(value) else None
    return value if dtype is None else calls.as_usual(runtime, _PYTHONS[dtype.kind])(value)
