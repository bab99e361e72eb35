"""The NumPy functions that call the user's code or iterate, written as loops to be staged."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.control.looping.carry import MOST_UNROLLED
from converter.runtime.core import checks, frames
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import registry
from converter.runtime.library.numpy import calls
from converter.runtime.library.stdlib import algorithms
from converter.runtime.library.syntax.operators import operate
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.number import sized
from converter.runtime.values.numpy_array.framework import is_static
from converter.runtime.values.numpy_array.operands import as_staged, framework_among
from converter.runtime.values.sequences import Cursor

_NOT_ONE_NUMBER = "A vectorized function is staged only if it returns one number."


def _each(function: Callable[..., Any], columns: list[Any], dtype: Any) -> Any:
    """The first result decides the shape, and the dtype if none is given."""
    first = np.asarray(function(*[column[0] for column in columns]), dtype)
    results = np.empty((len(columns[0]), *first.shape), first.dtype)
    results[0] = first
    for position, items in enumerate(zip(*[column[1:] for column in columns], strict=True), 1):
        results[position] = function(*items)
    return results


def elementwise(runtime: Runtime, function: Callable[..., Any], args: Any, dtype: Any) -> Any:
    """`function` of each item of the broadcast arguments, one of which is staged."""
    framework = framework_among(args)
    assert framework is not None
    arrays = calls.by_name(framework, "broadcast_arrays", *(as_staged(framework, x) for x in args))
    shape = arrays[0].shape
    if not math.prod(shape):
        return np.zeros(shape, dtype)
    results = algorithms.run(runtime, _each, function, [array.ravel() for array in arrays], dtype)
    if results.ndim > 1:
        raise StagingError(_NOT_ONE_NUMBER)
    return runtime.call(np.reshape)(results, shape)


def vectorized(wrapper: np.vectorize, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if not framework_among([args, *kwargs.values()]):
        return wrapper(*args, **kwargs)
    if kwargs or wrapper.signature or wrapper.excluded:
        raise StagingError(
            "`np.vectorize` is staged only with positional arguments, and without `signature` or "
            "`excluded`. Write the loop instead."
        )
    if len(wrapper.otypes or ()) > 1:
        raise StagingError(_NOT_ONE_NUMBER)
    result = elementwise(runtime, wrapper.pyfunc, args, wrapper.otypes and wrapper.otypes[0])
    if type(result) is np.ndarray and not result.size and not wrapper.otypes:
        error = ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        raise checks.as_if_raised(error)
    return result


@registry.overload(np.apply_along_axis)
def _apply_along_axis(
    runtime: Runtime, /, func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    def apply(row: Any) -> Any:
        return runtime.call(func1d)(row, *args, **kwargs)

    framework = framework_among([arr, args, *kwargs.values()])
    if framework is None:
        return np.apply_along_axis(apply, axis, arr)
    array: Any = as_staged(framework, arr)
    rows = np.moveaxis(array, axis, -1)
    results = algorithms.run(runtime, _each, apply, [rows.reshape(-1, rows.shape[-1])], None)
    results = as_staged(framework, results).reshape(rows.shape[:-1] + results.shape[1:])  # type: ignore[attr-defined]
    own = range(array.ndim - 1, results.ndim)
    return np.moveaxis(results, own, range(axis % array.ndim, axis % array.ndim + len(own)))


@registry.overload(np.fromfunction)
def _fromfunction(
    runtime: Runtime, /, function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    return runtime.call(function)(*np.indices(shape, dtype), **kwargs)


@registry.overload(np.fromiter)
def _fromiter(runtime: Runtime, /, iter: Any, dtype: Any, count: int = -1) -> Any:
    items = iter if count < 0 else runtime.call(itertools.islice)(iter, count)
    array = runtime.call(np.array)(runtime.call(list)(items), dtype)
    if count > 0:
        algorithms.run(runtime, _require_length, array, count)
    return array


def _require_length(array: Any, count: int) -> None:
    if len(array) < count:
        raise ValueError(f"iterator too short: Expected {count} items.")


@registry.overload(np.ndenumerate)
def _ndenumerate(runtime: Runtime, /, arr: Any) -> Any:
    if not (framework := framework_among([arr])):
        return np.ndenumerate(arr)
    array: Any = as_staged(framework, arr)
    return _by_index(array.backend, array.shape, lambda index: (index, array[index]))


@registry.overload(np.ndindex)
def _ndindex(runtime: Runtime, /, *shape: Any) -> Any:
    sizes = sized.known(shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape)
    backend = next(iter(runtime.backends.tracing()), None)
    if backend is None or not is_static(sizes) or not all(size > 0 for size in sizes):
        return np.ndindex(*shape)
    return _by_index(backend, sizes, lambda index: index)


def _by_index(backend: Backend, shape: Sequence[Any], item_at: Callable[[Any], Any]) -> Any:
    total = math.prod(shape)
    if not is_static(shape) or type(total) is int and total <= MOST_UNROLLED:
        return (item_at(index) for index in np.ndindex(*shape))
    runtime = frames.current_runtime()

    def read(position: Any) -> Any:
        index = []
        for size in sized.for_user(tuple(shape[:0:-1])):
            index.append(operate(runtime, operator.mod, position, size))
            position = operate(runtime, operator.floordiv, position, size)
        return item_at((position, *reversed(index)))

    return Cursor(Positions.up_to(backend, sized.for_user(total), read), backend)


def joined(joiner: Any, index: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`."""
    parts = index if type(index) is tuple else (index,)
    if not (framework := framework_among(parts)):
        return NotImplemented
    if any(type(part) is str or type(part) is slice and framework_among([part]) for part in parts):
        raise StagingError(
            "`np.r_` and `np.c_` are staged for arrays and numbers. Use `np.concatenate`."
        )
    parts = tuple(np.r_[part] if type(part) is slice else part for part in parts)
    typed = [as_staged(framework, part) if isinstance(part, list) else part for part in parts]
    dtype = calls.by_name(framework, "result_type", *typed)
    arrays = [calls.by_name(framework, "array", part, dtype, ndmin=1) for part in parts]
    return calls.by_name(framework, "concatenate" if joiner is np.r_ else "column_stack", arrays)


#: For the manual.
NAMES = "apply_along_axis c_ fromfunction fromiter ndenumerate ndindex r_ vectorize".split()
