"""How a value of the program's stands for a real one, as a routine's argument or result."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.backends.numpy_layer import Tensor
from converter.runtime.values.number import numbers
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar, NumpyValue
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import operand_of


class Form(NamedTuple):
    #: A Python number's class, `np.generic` or `np.ndarray`.
    kind: type
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]

    def real(self, array: NDArray[Any]) -> Any:
        array = array.astype(self.dtype)  # A copy, and of full width.
        return (
            array
            if self.kind is np.ndarray
            else array[()]
            if self.kind is np.generic
            else array.item()
        )

    def staged(self, framework: Framework, tensor: Tensor) -> Any:
        if self.kind is np.ndarray:
            return NumpyArray.holding(framework, tensor)
        if self.kind is np.generic:
            return NumpyScalar(framework, tensor)
        return numbers.as_number(framework.backend, tensor)


def of_real(value: Any) -> Form | None:
    kind = type(value)
    if kind in numbers.PYTHON_NUMBERS:
        return Form(kind, (), np.dtype(kind))
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufc":
        return Form(np.ndarray if kind is np.ndarray else np.generic, value.shape, value.dtype)
    return None


def lowered(framework: Framework, value: Any) -> tuple[Form, Tensor]:
    """For a number or an array, traced or not."""
    is_plain = type(value) in numbers.PYTHON_NUMBERS
    number = type(value) if is_plain else numbers.python_type(value, or_perhaps=True)
    operand = operand_of(framework, value)
    is_scalar = isinstance(value, np.generic) or isinstance(value, NumpyValue) and value.is_scalar
    kind = number or (np.generic if is_scalar else np.ndarray)
    dtype = np.dtype(number) if number else operand.dtype
    return Form(kind, operand.shape, dtype), operand.lowered(dtype)
