"""What NumPy makes of its arguments: staged values, real arrays, numbers and nested lists."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from converter.backends.numpy_layer import Tensor
from converter.errors import StagingError
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.values import kinds, packed
from converter.runtime.values.growing import arrays as padded
from converter.runtime.values.number import affine, numbers, sized
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyValue
from converter.runtime.values.numpy_array.framework import Framework, framework_of, is_static
from converter.sizes import dims
from converter.sizes.dims import Dim

_SEQUENCES = (list, tuple, deque)
_ORDINARY = frozenset({*numbers.PYTHON_NUMBERS, str, type, type(None), range})


@dataclass(slots=True)
class Operand:
    framework: Framework
    #: A Python number, a real array, a NumpyValue, or one of the framework's arrays.
    source: Any
    dtype: np.dtype[Any]
    shape: tuple[Any, ...]
    is_concrete: bool
    #: The class of a Python number, which takes the dtype of the array that it meets.
    weak: type | None = None

    @property
    def example(self) -> Any:
        """What stands for it in `np.result_type`."""
        return self.dtype if self.weak is None else self.weak()

    def lowered(self, dtype: DTypeLike | None = None) -> Tensor:
        """As one of the framework's arrays."""
        framework, source = self.framework, self.source
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if self.is_concrete:
            return framework.constant(source, dtype)
        if isinstance(source, NumpyValue):
            return framework.astype(source.value, dtype)
        if self.weak is int and dtype.kind in "iu":
            self._require_fit(framework.stored(dtype))
        if self.weak is not None:
            source = framework.layer.imported(source)
        return framework.astype(source, dtype)

    def _require_fit(self, dtype: np.dtype[Any]) -> None:
        limits, own = np.iinfo(dtype), np.iinfo(self.framework.stored(np.intp))
        lowest, highest = affine.extremes(self.source)
        may_be_low = limits.min > (own.min if lowest is None else lowest)
        may_be_high = limits.max < (own.max if highest is None else highest)
        if may_be_low or may_be_high:
            value = self.framework.layer.imported(self.source)
            failed = value < limits.min
            if may_be_high:
                failed = failed | (value > limits.max)
            self.framework.require(
                failed, OverflowError(f"Python integer out of bounds for {dtype}")
            )


def operand_of(framework: Framework, value: Any) -> Operand:
    kind = type(value := dims.plain(value))
    if kind in numbers.PYTHON_NUMBERS:
        weak = None if kind is bool else kind
        return Operand(framework, value, np.dtype(kind), (), True, weak)
    value = sized.for_user(kinds.current(value))
    if isinstance(value, NumpyValue):
        return Operand(framework, value, value.dtype, value.shape, False)
    if is_frameworks(framework, value):
        number = numbers.python_type(value, or_perhaps=True)
        if number is not None and number is not bool:
            return Operand(framework, value, np.dtype(number), (), False, number)
        return _holding(framework, framework.imported(value))
    if isinstance(value, kinds.Staged):
        return _of_other_kind(framework, value)
    if isinstance(value, _SEQUENCES) and framework_among(value):
        return _stacked(framework, [operand_of(framework, item) for item in value])
    if isinstance(value, np.matrix | np.ma.MaskedArray):
        raise StagingError(
            f"A `{type(value).__name__}` meets a traced value here. Only plain arrays are staged: "
            "use `np.asarray` of it."
        )
    array = np.asarray(value)
    return Operand(framework, array, array.dtype, array.shape, True)


def _of_other_kind(framework: Framework, value: kinds.Staged) -> Operand:
    """A list of traced length, or `a.flat`."""
    stacked = getattr(type(value), "stacked", None)
    array = stacked(value) if stacked else packed.exported(value)
    if not framework.owns(array) and not isinstance(array, NumpyValue):
        value.refuse("making a NumPy array of it")
    return operand_of(framework, array)


def _holding(framework: Framework, array: Tensor) -> Operand:
    return Operand(framework, array, framework.dtype_of(array), framework.shape_of(array), False)


def _stacked(framework: Framework, items: list[Operand]) -> Operand:
    shapes = [item.shape for item in items if is_static(item.shape)]
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError(
            "setting an array element with a sequence. The requested array has an inhomogeneous "
            f"shape: its items have the shapes {sorted(set(shapes))}."
        )
    dtype = np.result_type(*{item.dtype for item in items})
    stack = _holding(framework, framework.call("stack", [item.lowered(dtype) for item in items]))
    stack.dtype = dtype
    return stack


def is_frameworks(framework: Framework, value: Any) -> bool:
    """Whether it is an array or a staged number of the framework's, which NumPy cannot read."""
    if isinstance(value, padded.Padded):
        return True
    is_owned = state.session.backends.owner(value) is framework.backend
    return is_owned and framework.layer.is_opaque(value)


def framework_among(values: Iterable[Any]) -> Framework | None:
    """The framework of the first staged value, at any depth of lists, tuples and slices."""
    for value in values:
        if type(value) in _ORDINARY:
            continue
        if type(value) is Dim:
            return framework_of(state.session.backends.tracing()[0])
        value = kinds.current(value)
        if isinstance(value, NumpyValue):
            return value.framework
        if isinstance(value, kinds.Staged):
            found = framework_of(value.backend)
        elif isinstance(value, _SEQUENCES):
            found = framework_among(value)
        elif type(value) is slice:
            found = framework_among((value.start, value.stop, value.step))
        else:
            backend = state.session.backends.owner(value)
            found = framework_of(backend) if backend else None
            if found and not found.layer.is_opaque(value):
                continue
        if found:
            return found
    return None


def as_array(framework: Framework, value: Any) -> NumpyArray | NDArray[Any]:
    """`np.asarray(value)`."""
    operand = operand_of(framework, value)
    if type(operand.source) is NumpyArray:
        return operand.source
    if operand.is_concrete:
        return np.asarray(operand.source)
    array = NumpyArray.holding(framework, operand.lowered())
    if operand.shape != () and is_frameworks(framework, value):
        message = (
            f"This writes to a NumPy view of one of {framework.backend.name}'s arrays, which that "
            "array would not see. If the function is NumPy code, convert it with `numpy=True`. "
            "Otherwise write to a copy: `np.array(x)`."
        )
        array.write_error = StagingError, message
        if framework.backend.owns(type(value)):
            array.buffer.borrow_from(framework.backend, value)
    return array


def as_staged(framework: Framework, value: Any) -> NumpyArray:
    """`np.asarray(value)`, to be read. A real array is copied."""
    array = as_array(framework, value)
    if isinstance(array, NumpyArray):
        return array
    return NumpyArray.holding(framework, framework.constant(array))


def fitted(operand: Operand, dtype: np.dtype[Any], shape: tuple[Any, ...]) -> Tensor:
    """The value that `a[...] = operand` stores in an array of this dtype and shape."""
    framework, own = operand.framework, operand.shape
    if operand.weak is complex and dtype.kind != "c":
        raise TypeError(f"{dtype} items cannot be set to a 'complex'")
    value = operand.lowered(dtype)
    if own == () == shape:
        return value
    extra = max(len(own) - len(shape), 0)
    pairs = [*zip(own[::-1], shape[::-1], strict=False), *((size, 1) for size in own[:extra])]
    if any(is_static(pair) and pair[0] not in (1, pair[1]) for pair in pairs):
        raise ValueError(f"could not broadcast input array from shape {own} into shape {shape}")
    if extra:
        value = framework.reshape(value, own[extra:])
    for axis, (size, wanted) in enumerate(pairs[: len(own) - extra], 1):
        if not dims.is_whole(size) and dims.is_whole(wanted) and framework.backend.padding():
            error = ValueError(
                f"could not broadcast input array into shape {shape}"
                if Dim not in map(type, shape)
                else "could not broadcast input array"
            )
            checks.require(framework.backend, (size != wanted) & (size != 1), error)
            rows = framework.call("multiply", framework.call("arange", wanted), size != 1)
            value = framework.call("take", value, rows, -axis)
    return framework.broadcast_to(value, shape)
