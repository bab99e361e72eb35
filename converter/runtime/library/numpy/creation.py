"""The functions that make arrays and scalars, and those that ask about their types."""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from converter.runtime.core.session import state
from converter.runtime.library.numpy import mapped, traced_order, views
from converter.runtime.library.numpy.checking.preconditions import require
from converter.runtime.library.numpy.table import HANDLERS, handles, real_function
from converter.runtime.library.numpy.traced_order import order_named
from converter.runtime.values import kinds
from converter.runtime.values.growing import lengths
from converter.runtime.values.number import affine, numbers, sized
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar, NumpyValue
from converter.runtime.values.numpy_array.framework import Framework, is_static
from converter.runtime.values.numpy_array.layout import inverse
from converter.runtime.values.numpy_array.operands import (
    as_array,
    as_staged,
    fitted,
    framework_among,
    operand_of,
)
from converter.sizes import dims

_FILLS = {"zeros": 0, "ones": 1, "empty": 0}


@handles("array")
def array(
    framework: Framework,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    **_: Any,
) -> Any:
    if (
        dtype is not None
        and not isinstance(object, NumpyValue)
        and not operand_of(framework, object).shape
    ):
        result = NumpyArray.holding(framework, operand_of(framework, object).lowered(dtype))
    else:
        result = as_staged(framework, object)
    if isinstance(copy, enum.Enum):  # NumPy's older way to say True, False or None.
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    is_cast = dtype is not None and framework.stored(dtype) != result.dtype
    is_in_order, order = True, order_named(order, "K")
    if (layout := result.in_memory) is not None and order in ("C", "F"):
        is_in_order = layout.is_contiguous if order == "C" else layout.is_f_contiguous
        is_in_order = is_in_order and not views.is_interleaved(result)
    if copy or is_cast or not is_in_order:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        result = views.dense_copy(result, order, dtype)
    elif order in ("C", "F"):
        result = traced_order.view_or_copy(result, result)
    for _axis in range(ndmin - result.ndim):
        result = HANDLERS["expand_dims"](framework, result, 0)
    return result


@handles("asanyarray")
def asarray(
    framework: Framework, a: Any, dtype: Any = None, order: str | None = None, **options: Any
) -> Any:
    return array(framework, a, dtype, order=order, copy=options.get("copy"))


@handles("asarray")
def _as_plain_array(framework: Framework, /, *args: Any, **kwargs: Any) -> Any:
    result = asarray(framework, *args, **kwargs)
    return result if result.python_type is np.ndarray else result.viewed(result.layout)


@handles("ascontiguousarray")
def _ascontiguousarray(framework: Framework, a: Any, dtype: Any = None) -> Any:
    return array(framework, a, dtype, order="C", copy=None, ndmin=1)


@handles("asfortranarray")
def _asfortranarray(framework: Framework, a: Any, dtype: Any = None) -> Any:
    return array(framework, a, dtype, order="F", copy=None, ndmin=1)


@handles("asarray_chkfinite")
def _asarray_chkfinite(framework: Framework, a: Any, dtype: Any = None, order: Any = None) -> Any:
    result = asarray(framework, a, dtype, order)
    if result.dtype.kind in "fc":
        failed = framework.call("logical_not", framework.call("isfinite", result.value))
        framework.require(failed, ValueError("array must not contain infs or NaNs"))
    return result


@handles("copy")
def _copy(framework: Framework, a: Any, order: str = "K", subok: bool = False) -> Any:
    return array(framework, a, order=order)


@handles("astype")
def astype(
    framework: Framework,
    x: Any,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
    device: Any = None,
) -> Any:
    operand = operand_of(framework, x)
    if not np.can_cast(operand.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {operand.dtype!r} to {np.dtype(dtype)!r} according to "
            f"the rule {casting!r}"
        )
    if type(x) is NumpyScalar:
        return NumpyScalar(framework, operand.lowered(dtype))
    return array(framework, x, np.dtype(dtype), order=order, copy=copy or None)


def scalar(framework: Framework, kind: type[np.generic], value: Any) -> Any:
    """`np.float32(value)`, which gives an array for an array."""
    operand = operand_of(framework, value)
    if operand.shape == ():
        return NumpyScalar(framework, operand.lowered(kind))
    return array(framework, value, kind, copy=None)


@handles("full")
def full(
    framework: Framework, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", **_: Any
) -> Any:
    fill = operand_of(framework, fill_value)
    dtype = fill.dtype if dtype is None else np.dtype(dtype)
    is_one_size = not isinstance(shape, tuple | list) and not operand_of(framework, shape).shape
    sizes = tuple(_size(framework, size) for size in ([shape] if is_one_size else shape))
    if all(type(size) is int for size in sizes) and fill.is_concrete:
        return np.full(sizes, fill.source, dtype, order)  # type: ignore[call-overload]
    if order != "C" or any(dims.is_whole(size) and size < 0 for size in sizes):
        np.empty([min(n, 0) for n in sizes if dims.is_whole(n)], order=order)  # type: ignore[call-overload]  # For its errors.
    axes = range(len(sizes))[::-1] if order_named(order) == "F" else ()
    return NumpyArray.holding(framework, fitted(fill, dtype, sizes), axes)


def _size(framework: Framework, size: Any) -> Any:
    if dims.is_whole(size := dims.plain(sized.known(size))):
        return size
    operand = operand_of(framework, size)
    if operand.dtype.kind not in "iu":
        raise TypeError(f"'{operand.dtype}' object cannot be interpreted as an integer")
    if operand.is_concrete:
        return int(operand.source)
    if framework.backend.padding() is None:
        mapped.needs_value("zeros", "shape")
    return size if operand.weak else operand.lowered(np.intp)


def _filled(
    name: str, framework: Framework, shape: Any, dtype: Any = None, order: str = "C", **_: Any
) -> Any:
    return full(framework, shape, _FILLS[name], float if dtype is None else dtype, order)


@handles("full_like")
def _full_like(
    framework: Framework,
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    **_: Any,
) -> Any:
    """Gives a real array where it can, since the contents of `a` do not matter."""
    model = operand_of(framework, a)
    dtype = model.dtype if dtype is None else dtype
    if shape is None and not is_static(model.shape):
        fill = operand_of(framework, fill_value).lowered(dtype)
        like = framework.call("zeros_like", model.lowered(dtype))
        return NumpyArray.holding(
            framework, framework.call("where", framework.astype(like, bool), like, fill)
        )
    order = order_named(order, "K")
    axes = views.order_for(a, order) if type(a) is NumpyArray else ()
    if shape is not None or not axes or operand_of(framework, fill_value).shape:
        is_fortran = order == "F" or bool(axes) and views.is_fortran(a)
        shape = model.shape if shape is None else shape
        return full(framework, shape, fill_value, dtype, "CF"[is_fortran])
    in_memory = full(framework, [model.shape[axis] for axis in axes], fill_value, dtype)
    return in_memory.transpose(inverse(axes))


def _filled_like(name: str, framework: Framework, /, *args: Any, **kwargs: Any) -> Any:
    first, *rest = args or [kwargs.pop("prototype" if name == "empty" else "a")]
    return _full_like(framework, first, _FILLS[name], *rest, **kwargs)


for _name in _FILLS:
    HANDLERS[_name] = functools.partial(_filled, _name)
    HANDLERS[f"{_name}_like"] = functools.partial(_filled_like, _name)


@handles("arange")
def _arange(
    framework: Framework, start: Any = None, stop: Any = None, step: Any = 1, dtype: Any = None
) -> Any:
    if stop is None:
        start, stop = 0, start
    if (
        all(map(dims.is_whole, ends := sized.known([0 if start is None else start, stop, step])))
        and ends[2] != 0
    ):
        ranks: Any = NumpyArray.holding(framework, framework.call("arange", dims.count(*ends)))
        return astype(framework, ranks * step + ends[0], dtype or np.intp)
    bounds = [operand_of(framework, 0 if value is None else value) for value in (start, stop, step)]
    common = np.result_type(np.intp, *(bound.dtype for bound in bounds))
    scalars: list[Any] = [NumpyScalar(framework, bound.lowered(common)) for bound in bounds]
    first, last, stride = scalars
    if not bounds[2].is_concrete or not step:
        is_python = all(bound.weak for bound in bounds)
        error = ZeroDivisionError("division by zero") if is_python else ValueError("`step` is zero")
        require(framework, stride == 0, error)
    if common.kind in "iu":
        count = np.maximum(-((first - last) // stride), 0)
    else:
        count = np.ceil((last - first) / stride)
        require(framework, ~np.isfinite(count), ValueError("arange: cannot compute length"))
        count = np.maximum(count, 0)
    if framework.backend.padding() is None:
        mapped.needs_value("arange", "stop")
    given = [0 if start is None else start, stop, step]
    is_plain = all(bound.weak is int for bound in bounds) and bounds[2].is_concrete
    width = affine.difference(given[1], given[0]) if is_plain else None
    if width is not None:
        ranks = np.arange(len(range(0, width, step)))
    else:
        is_count = is_plain and bounds[0].is_concrete and (given[0], step) == (0, 1)
        size = lengths.sized(framework.backend, stop if is_count else count.value, "this array")
        ranks = NumpyArray.holding(framework, framework.call("arange", size))
    return astype(framework, ranks * stride + first, dtype or common)


@handles("eye")
def _eye(
    framework: Framework, N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C"
) -> Any:
    sizes = sized.known([N, N if M is None else M])
    if not is_static(sizes) or any(size < 0 for size in sizes):
        mapped.needs_value("eye", "N")
    rows, columns = (_arange(framework, size) for size in sizes)
    return astype(framework, rows[:, None] + k == columns, dtype, order)


@handles("identity")
def _identity(framework: Framework, n: Any, dtype: Any = float) -> Any:
    return _eye(framework, n, dtype=dtype)


@handles("meshgrid")
def _meshgrid(
    framework: Framework, *axes: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> Any:
    lines = [views.ravel(framework, axis) for axis in axes]
    models = np.meshgrid(*[[0, 0]] * len(lines), sparse=True, indexing=indexing)  # type: ignore[call-overload]
    shapes = ([-1 if size > 1 else 1 for size in model.shape] for model in models)
    grids = [views.reshape(framework, *pair) for pair in zip(lines, shapes, strict=True)]
    if not sparse:
        grids = HANDLERS["broadcast_arrays"](framework, *grids)
    return tuple(views.dense_copy(grid, "C") if copy else grid for grid in grids)


def _about_type(name: str, framework: Framework, /, *args: Any, **kwargs: Any) -> Any:
    """Runs the real function on a value of the same type."""

    def example(value: Any) -> Any:
        if not framework_among([value]):
            return value
        operand = operand_of(framework, value)
        if operand.weak is not None:
            return operand.weak()
        if type(value) is NumpyScalar:
            return operand.dtype.type()
        shape = [
            int(n) if is_static([n]) and name.endswith("_from") else n if type(n) is int else 1
            for n in operand.shape
        ]
        return np.broadcast_to(np.zeros((), operand.dtype), shape)

    named = {key: example(value) for key, value in kwargs.items()}
    return real_function(name)(*map(example, args), **named)


for _name in """
    can_cast common_type diag_indices_from finfo iinfo iscomplexobj isrealobj iterable ndim
    result_type tril_indices_from triu_indices_from
""".split():
    HANDLERS[_name] = functools.partial(_about_type, _name)


@handles("isscalar")
def _isscalar(framework: Framework, element: Any) -> bool:
    if isinstance(element, NumpyValue):
        return element.is_scalar
    if kinds.is_staged(element):
        return element.python_type is str
    is_owned = state.session.backends.owner(element) is framework.backend
    return is_owned and numbers.python_type(element) is not None


@handles("shape")
def _shape(framework: Framework, a: Any) -> Any:
    return as_array(framework, a).shape


@handles("size")
def _size_of(framework: Framework, a: Any, axis: int | None = None) -> Any:
    array = as_array(framework, a)
    return array.size if axis is None else array.shape[normalize_axis_index(axis, array.ndim)]


@handles("isfortran")
def _isfortran(framework: Framework, a: Any) -> bool:
    return views.is_fortran(as_staged(framework, a))
