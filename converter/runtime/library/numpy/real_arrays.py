"""Operators, items and attributes of real NumPy arrays while something is being traced."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.protocol import Backend
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.numpy import indexing, looping, methods, operators
from converter.runtime.library.syntax.operators import SPELLINGS
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array import concrete, subclasses
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar
from converter.runtime.values.numpy_array.framework import (
    Framework,
    framework_of,
    is_static,
    shared_copy,
)
from converter.runtime.values.numpy_array.operands import as_staged, framework_among
from converter.state import log, tree

_PLAIN = np.ndarray, np.generic, int, float, complex


def captured(array: NDArray[Any]) -> NDArray[Any]:
    """A framework may keep the array that it is given, and read it when the trace has ended."""
    if not array.flags.writeable and array.base is None or array.dtype.kind not in "biufc":
        return array
    return shared_copy(array, array.copy("K"))


def tracing() -> Framework | None:
    return next(filter(None, map(framework_of, state.session.backends.tracing())), None)


def for_writing(targets: Any) -> Framework | None:
    """The framework, if a write of concrete values to one of these arrays has to be staged."""
    is_staged = any(
        type(array) is np.ndarray and not concrete.may_write(array) for array in targets
    )
    return tracing() if is_staged else None


def arrays_in(nest: Any) -> Iterator[NDArray[Any]]:
    return (value for value in tree.leaves(nest) if issubclass(type(value), np.ndarray))


def noting_new(result: Any, given: Any) -> Any:
    """Tell the log of the arrays that a real call has made, which the block may then write."""
    if not isinstance(result, np.generic) and (arrays := list(arrays_in([result]))):
        if any(type(array) not in kinds.LIFTINGS for array in arrays):
            subclasses.follow_all()
        older = {id(concrete.owner_of(array)) for array in arrays_in(given)}
        for owner in map(concrete.owner_of, arrays):
            if id(owner) not in older:
                concrete.note_made(owner)
    return result


def staged(framework: Framework, value: Any, is_written: bool) -> Any:
    if type(value) is np.flatiter:
        return methods.Flat(staged(framework, value.base, is_written))
    if isinstance(value, np.generic):
        return NumpyScalar(framework, framework.constant(value))
    return concrete.lift(framework, value) if is_written else as_staged(framework, value)


@precedence.OPERATORS.add("real NumPy arrays")
def _operate(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    first = operands[0]
    if operation is operator.getitem and (first is np.r_ or first is np.c_):
        return looping.joined(*operands)
    if type(first) is not np.ndarray and _writes(operation) and subclasses.can_stage(type(first)):
        is_real = not (framework := framework_among(operands)) and concrete.may_write(first)
        if not is_real and (framework := framework or tracing()):
            result = operation(stand_in := subclasses.lifted(framework, first), *operands[1:])
            return first if result is stand_in else result
    if operation in _ACCESSES:
        is_ours = type(first) is np.ndarray or type(first) is np.flatiter
        return _ACCESSES[operation](*operands) if is_ours and tracing() else NotImplemented
    spelling = SPELLINGS.get(operation)
    if spelling is None or not any(isinstance(x, np.ndarray | np.generic) for x in operands):
        return NotImplemented
    name = SPELLINGS[spelling.plain or operation].method.strip("_")
    if name == "mul" and any(isinstance(x, np.generic) for x in operands):
        if any(isinstance(x, list | tuple) for x in operands):
            return NotImplemented  # A repetition.
    if spelling.plain and isinstance(first, NumpyArray):
        return operators.in_place(first, name, operands[1])
    framework = framework_among(operands)
    if spelling.plain and type(first) is np.ndarray:
        if framework := framework or for_writing([first]):
            result = operators.in_place(concrete.lift(framework, first), name, operands[1])
            return first if result is concrete.current(first) else result
    if framework is None:
        is_plain = all(isinstance(x, _PLAIN) for x in operands)
        return noting_new(operation(*operands), operands) if is_plain else NotImplemented
    if not any(operators.is_frameworks_array(framework, x) for x in operands):
        return operators.binary(framework, name, *operands)
    return NotImplemented if kinds.staged_in(operands) else operation(*kinds.captured(operands))


def _writes(operation: Any) -> bool:
    spelling = SPELLINGS.get(operation)
    return operation is operator.setitem or bool(spelling and spelling.plain)


def _read(array: Any, index: Any) -> Any:
    framework = framework_among([index])
    if framework is None:
        return noting_new(array[index], [array.base if type(array) is np.flatiter else array])
    if type(array) is np.flatiter:
        return staged(framework, array, False)[index]
    parts = index if type(index) is tuple else [index]
    tensors = [part for part in parts if framework.backend.owns(type(part))]
    if not all(_has_static_shape(framework.backend, tensor) for tensor in tensors):
        return NotImplemented  # The result is the framework's, with its dynamic sizes.
    return indexing.get_item(concrete.for_reading(framework, array), index)


def _has_static_shape(backend: Backend, tensor: Any) -> bool:
    shape = backend.type_of(tensor).shape
    return shape is not None and is_static(shape)


def _write(array: Any, index: Any, value: Any) -> None:
    base = array.base if type(array) is np.flatiter else array
    framework = framework_among([index] if base.dtype == object else [index, value])
    if framework := framework or for_writing([base]):
        array = staged(framework, array, True)
    array[index] = value


def _set_attribute(array: Any, name: str, value: Any) -> None:
    """`a.real = x`, `a.flat = x` and `a.shape = s`."""
    is_write = name != "shape" or log.block()
    if framework := framework_among([value]) or is_write and for_writing([array]):
        array = concrete.lift(framework, array)
    setattr(array, name, value)


_ACCESSES: dict[Any, Callable[..., Any]] = {
    operator.getitem: _read,
    operator.setitem: _write,
    setattr: _set_attribute,
}
