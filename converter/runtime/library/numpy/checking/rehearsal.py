"""Runs NumPy itself on stand-ins for the traced arguments of a call.

That finds what is wrong with its shapes, dtypes and constants, in NumPy's words. It also shows the
result's dtype and order in memory. Large arrays are shrunk first, and get their true sizes only to
confirm an error.
"""

from __future__ import annotations

import contextlib
import math
import operator
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.runtime.core import checks
from converter.runtime.values import kinds
from converter.runtime.values.number import sized
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyValue, TracedOrder
from converter.runtime.values.numpy_array.framework import Framework, is_static
from converter.runtime.values.numpy_array.layout import inverse
from converter.runtime.values.numpy_array.operands import Operand, framework_among, operand_of
from converter.sizes import dims
from converter.sizes.dims import Dim
from converter.sizes.memory import memory_order
from converter.state import tree

#: A call with a larger array than this is shrunk.
_MOST_ITEMS = 1024
#: Sizes up to this one keep their meaning, as in `cross`. A traced size is taken to be this.
_LEAST_SHRUNK = 4
_ERRORS = TypeError, ValueError, IndexError, ArithmeticError
#: These errors may be the fault of a stand-in's values, so they are left to checks at run time.
_OF_VALUES = re.compile("monotonic|larger than min|positive definite|ingular|converge|condition a")


class Rehearsal(NamedTuple):
    #: NumPy's result. None if the rehearsal has shown nothing.
    result: Any = None
    #: The stand-ins had the true shapes.
    is_exact: bool = False
    #: The array that the call returns as it is.
    returned: Any = None
    #: No traced argument has an item, so the result is the true one.
    is_known: bool = False


def rehearse(
    framework: Framework, function: Callable[..., Any], args: Any, kwargs: Any, shrinks: bool = True
) -> Rehearsal:
    """Raises NumPy's error, if the call fails whatever the traced values are."""
    if _may_trust_its_sizes(function):
        return Rehearsal()
    operands: dict[int, Operand] = {}
    wholes: list[Any] = [n for given in (*args, *kwargs.values()) for n in _extremes_of(given)]
    for leaf in tree.leaves((args, kwargs)):
        now = kinds.current(leaf)
        if type(whole := sized.known(now)) in (int, Dim):
            wholes.append(whole)
            continue
        if isinstance(now, np.ndarray) or framework_among([now]):
            if not isinstance(now, NumpyValue | np.ndarray) and not framework.owns(now):
                return Rehearsal()
            operands[id(leaf)] = operand_of(framework, now)
    if any(operand.dtype.kind not in "biufc" for operand in operands.values()):
        return Rehearsal()
    shapes = [operand.shape for operand in operands.values()]
    _guard_errors(lengths := [size for shape in shapes for size in shape], wholes)
    is_any_size = any(type(dims.plain(size)) is Dim for size in (*lengths, *wholes))
    shapes = [tuple(dims.example(n) if type(n) is Dim else n for n in shape) for shape in shapes]
    sizes = sorted({n for shape in shapes for n in shape if type(n) is int and n > _LEAST_SHRUNK})
    is_ragged = not all(map(is_static, shapes))
    is_large = any(math.prod(n for n in shape if type(n) is int) > _MOST_ITEMS for shape in shapes)
    attempts: list[dict[int, int]] = [] if is_large and is_ragged else [{}]
    if is_large and shrinks:
        attempts.insert(0, {n: rank for rank, n in enumerate(sizes, _LEAST_SHRUNK + 1)})
    failure = None
    for shrunk in attempts:
        for whole in 0, 1:  # An index may have to be 0, and a weight cannot be.
            try:
                result, returned = _run(function, (args, kwargs), operands, shrunk, whole)
            except _ERRORS as error:
                failure = error
                continue
            is_exact = not shrunk and not is_ragged and not is_any_size
            is_known = is_exact and all(o.is_concrete or 0 in o.shape for o in operands.values())
            return Rehearsal(result, is_exact, returned, is_known)
    is_certain = not is_ragged or isinstance(failure, TypeError | np.exceptions.AxisError)
    if failure is None or not is_certain or _OF_VALUES.search(str(failure)):
        return Rehearsal()
    raise checks.as_if_raised(failure) from None


def _may_trust_its_sizes(function: Callable[..., Any]) -> bool:
    """Another library's gufunc may index by an argument, and so write outside a shrunk array."""
    if not isinstance(function, np.ufunc) or function.signature is None:
        return False
    return getattr(np, function.__name__, None) is not function


def _extremes_of(given: Any) -> list[int]:
    """Of an argument that may be an index, or several."""
    if isinstance(given, np.ndarray | np.generic) and given.dtype.kind in "iu" and given.size:
        return [int(given.min()), int(given.max())]
    parts = [x for x in (given if type(given) in (list, tuple) else [given]) if type(x) is int]
    return [min(parts), max(parts)] if parts else []


def _guard_errors(lengths: list[Any], wholes: list[Any]) -> None:
    """Only these sizes are rehearsed, so the trace must not serve others that NumPy refuses."""
    for whole in wholes:
        operator.lt(whole, 0)
    fixed = {size for size in lengths if type(size) is int}
    for size in (size for size in lengths if type(size) is Dim):
        if size <= _LEAST_SHRUNK or dims.example(size) in fixed:
            size.region.settle(size.terms)
        for whole in (abs(whole) for whole in wholes if type(whole) is int):
            operator.lt(size, whole), operator.gt(size, whole)


def _run(
    function: Callable[..., Any],
    given: tuple[Any, Any],
    operands: dict[int, Operand],
    shrunk: dict[int, int],
    whole: int,
) -> tuple[Any, Any]:
    made = {key: _stand_in(operand, shrunk, whole) for key, operand in operands.items()}

    def stand_in(leaf: Any) -> Any:
        size = sized.known(kinds.current(leaf))
        return dims.example(size) if type(size) in (int, Dim) else made.get(id(leaf), leaf)

    args, kwargs = tree.mapped(stand_in, given)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        result = function(*args, **kwargs)
    same = (operands[key].source for key, stand_in in made.items() if stand_in is result)
    return result, next((source for source in same if type(source) is NumpyArray), None)


def _stand_in(operand: Operand, shrunk: dict[int, int], whole: int) -> Any:
    shape = [dims.example(n) if type(n) is Dim else n for n in operand.shape]
    shape = [shrunk.get(n, n) if type(n) is int else _LEAST_SHRUNK for n in shape]
    if operand.is_concrete:
        return operand.source[(*map(slice, shape), ...)].copy("K")
    fill = whole if operand.dtype.kind in "iu" else 1
    if operand.weak is not None:
        return operand.weak(fill)
    array = _in_order_of(operand, shape, operand.dtype)
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    array[...] = np.eye(shape[-1]) if is_square else fill
    return array if type(operand.source) is NumpyArray else array[()]


def _in_order_of(operand: Operand, shape: list[int], dtype: Any) -> NDArray[Any]:
    order = _own_order(operand) or range(len(shape))
    return np.empty([shape[axis] for axis in order], dtype).transpose(inverse(order))


def _own_order(operand: Operand) -> tuple[int, ...]:
    source = operand.source
    return source.order if type(source) is NumpyArray else order_of(source)


def order_of(array: Any) -> tuple[int, ...]:
    """The axes of a real array from the one that varies slowest in memory. () is row-major."""
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous or 0 in array.strides:
        return ()
    return memory_order(array.strides)


def elementwise_order(operands: list[Operand], asked: str | None = None) -> tuple[int, ...]:
    """The order in memory of what is computed from these, item by item."""
    if asked in (None, "K", "A"):
        if traced := [order for o in operands if type(order := _own_order(o)) is TracedOrder]:
            return traced[0]
    if asked is None and not any(len(o.shape) > 1 and _own_order(o) for o in operands):
        return ()
    shapes = [[min(n, 2) if dims.is_whole(n) else 2 for n in o.shape] for o in operands]
    arrays = [_in_order_of(o, shape, bool) for o, shape in zip(operands, shapes, strict=True)]
    with contextlib.suppress(ValueError):
        walk = np.nditer([*arrays, None], ["zerosize_ok"], order=asked or "K")  # type: ignore[call-overload]
        return order_of(walk.operands[-1])
    return ()
