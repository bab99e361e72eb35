"""The functions that NumPy defines by others, or whose results have dtypes of their own."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from converter.runtime.core import checks
from converter.runtime.library.numpy import by_index, creation, indexing, mapped, ufuncs, views
from converter.runtime.library.numpy.checking.preconditions import require
from converter.runtime.library.numpy.table import HANDLERS, handles, real_function
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.numpy_array.arrays import NumpyArray, result_of
from converter.runtime.values.numpy_array.framework import Framework, broadcast_shapes, is_static
from converter.runtime.values.numpy_array.operands import as_staged, framework_among, operand_of
from converter.sizes import dims
from converter.state import tree


@handles("clip")
def _clip(
    framework: Framework,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    result = as_staged(framework, a)
    limits = np.iinfo(result.dtype) if result.dtype.kind in "iu" else None
    steps = [(np.maximum, options.pop("min", a_min)), (np.minimum, options.pop("max", a_max))]
    for ufunc, bound in steps:
        if limits and type(bound) is int and not limits.min <= bound <= limits.max:
            bound = min(max(bound, limits.min), limits.max)
        if bound is not None:
            result = ufuncs.call(framework, ufunc, result, bound)
    if out is not None or options or all(bound is None for _, bound in steps):
        return ufuncs.call(framework, np.positive, result, out=out, **options)
    return result_of(framework, result.value, getattr(result, "order", ()))


def _as_bool(framework: Framework, flags: Any) -> Any:
    every = mapped.call(framework, "all", flags)
    return numbers.as_number(framework.backend, every.exported())


@handles("isclose")
def _isclose(
    framework: Framework,
    a: Any,
    b: Any,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
) -> Any:
    dtype = np.result_type(operand_of(framework, a).example, operand_of(framework, b).example, 1.0)
    x, y = (creation.asarray(framework, value, dtype) for value in (a, b))
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | np.isnan(x) & np.isnan(y) if equal_nan else close


@handles("allclose")
def _allclose(framework: Framework, *args: Any, **kwargs: Any) -> Any:
    return _as_bool(framework, _isclose(framework, *args, **kwargs))


@handles("array_equal")
def _array_equal(framework: Framework, a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    if a1 is None or a2 is None:
        return False
    first: Any = as_staged(framework, a1)
    second: Any = as_staged(framework, a2)
    if first.ndim != second.ndim:
        return False
    if operator.ne(*(by_index.static_shape(array, "np.array_equal") for array in (first, second))):
        return False
    same = first == second
    return _as_bool(framework, same | (first != first) & (second != second) if equal_nan else same)


@handles("array_equiv")
def _array_equiv(framework: Framework, a1: Any, a2: Any) -> Any:
    first, second = as_staged(framework, a1), as_staged(framework, a2)
    shapes = [by_index.static_shape(array, "np.array_equiv") for array in (first, second)]
    try:
        broadcast_shapes(*shapes)
    except ValueError:
        return False
    return _as_bool(framework, ufuncs.call(framework, np.equal, first, second))


@handles("fix")
def _fix(framework: Framework, x: Any, out: Any = None) -> Any:
    return ufuncs.call(framework, np.trunc, x, out=out)


def _split(
    name: str, framework: Framework, ary: Any, indices_or_sections: Any, axis: Any = 0
) -> Any:
    array, cuts = as_staged(framework, ary), tree.mapped(sized.fixed, indices_or_sections)
    if framework_among([axis := sized.fixed(axis)]):
        mapped.needs_value(name, "axis")
    if array.layout is not None and not framework_among([cuts]):
        return views.viewed(array, lambda model: real_function(name)(model, cuts, axis))
    size = array.shape[axis]
    if shape := operand_of(framework, cuts).shape:
        if not is_static(shape):
            mapped.needs_value(name, "indices_or_sections")
        ends = [cuts[at] for at in range(shape[0])]
    elif framework_among([cuts]):
        mapped.needs_value(name, "indices_or_sections")
    elif (count := int(cuts)) <= 0:
        return real_function(name)(np.empty(0), cuts)  # For its error.
    else:
        each, extra = size // count, size % count
        if name == "split":
            error = ValueError("array split does not result in an equal division")
            checks.require(framework.backend, extra != 0, error)
        ends = [at * each + framework.backend.apply("minimum", extra, at) for at in range(1, count)]
    before = [slice(None)] * (axis % array.ndim)
    spans = map(slice, [None, *ends], [*ends, None])
    return [indexing.get_item(array, (*before, span)) for span in spans]


def _split_along(name: str, framework: Framework, ary: Any, indices_or_sections: Any) -> Any:
    array, axis = as_staged(framework, ary), "vhd".index(name[0])
    real_function(name)(np.empty((0,) * array.ndim), 1)  # For its error.
    return _split("split", framework, array, indices_or_sections, min(axis, array.ndim - 1))


HANDLERS.update({name: functools.partial(_split, name) for name in ("split", "array_split")})
HANDLERS.update({f"{a}split": functools.partial(_split_along, f"{a}split") for a in "vhd"})


@handles("repeat")
def _repeat(framework: Framework, a: Any, repeats: Any, axis: Any = None) -> Any:
    is_known = dims.is_whole(sized.known(repeats)) or not framework_among([repeats])
    if is_known or framework.backend.padding() is None or framework_among([axis]):
        return mapped.call(framework, "repeat", a, repeats, axis)
    array = as_staged(framework, a)
    counts: Any = as_staged(framework, repeats)
    if axis is None or not array.ndim:
        array, axis = views.ravel(framework, array), axis or 0
    if counts.ndim > 1:
        raise ValueError("object too deep for desired array")
    is_array = isinstance(kinds.current(repeats), NumpyArray)
    counts = creation.astype(framework, counts, np.intp, casting="safe" if is_array else "unsafe")
    size = array.shape[normalize_axis_index(axis, array.ndim)]
    counts = as_staged(framework, creation.full(framework, size, counts))
    require(framework, np.less(counts, 0), ValueError("repeats may not contain negative values."))
    places = HANDLERS["arange"](framework, np.sum(counts))
    sources = np.searchsorted(np.cumsum(counts), places, side="right")
    return HANDLERS["take"](framework, array, sources, axis)
