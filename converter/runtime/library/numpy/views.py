"""The functions that give a view. NumPy works out each one on a model of the array."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from converter.errors import StagingError
from converter.runtime.library.numpy import mapped, traced_order, ufuncs
from converter.runtime.library.numpy.table import HANDLERS, handles, real_function
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.numpy_array import concrete
from converter.runtime.values.numpy_array.arrays import (
    NumpyArray,
    NumpyScalar,
    result_of,
)
from converter.runtime.values.numpy_array.buffer import READ_ONLY, Derived
from converter.runtime.values.numpy_array.framework import (
    Framework,
    broadcast_shapes,
    is_static,
    public_name,
)
from converter.runtime.values.numpy_array.layout import Layout, dense_strides
from converter.runtime.values.numpy_array.operands import (
    as_array,
    as_staged,
    framework_among,
    operand_of,
)
from converter.sizes import dims
from converter.sizes.dims import Dim
from converter.state import tree

_OF_AXES = """
    expand_dims flip fliplr flipud matrix_transpose moveaxis permute_dims rollaxis rot90 squeeze
    swapaxes transpose linalg.matrix_transpose
""".split()
_OF_ITEMS = "unstack linalg.diagonal lib.stride_tricks.sliding_window_view".split()


def viewed(array: NumpyArray, change: Callable[[Any], Any]) -> Any:
    """What `change` gives for the array, or None for a copy or a scalar."""
    layout = array.layout
    assert layout is not None
    memory = array.buffer.model()
    model = layout.model(memory)

    def staged(view: Any) -> Any:
        if isinstance(view, list | tuple):
            return type(view)(map(staged, view))
        if view is model:
            return array
        if view.size and not np.may_share_memory(view, memory):
            return None
        result = array.viewed(Layout.of(view, memory)._replace(picks=layout.picks))
        if result.in_memory is None:
            return None
        if not view.flags.writeable:
            result.write_error = ValueError, READ_ONLY
        return result

    return staged(change(model))


def _rearranged(array: NumpyArray, change: Callable[[Any], Any]) -> Any:
    """As `viewed`, for a change that only moves, turns, adds and drops axes, at whatever sizes."""
    layout = array.layout
    assert layout is not None
    if type(layout.size) is int:
        return viewed(array, change)
    model = np.empty([min(size, 2) for size in layout.shape], np.uint8)
    if (view := change(model)) is model:
        return array
    axes = {step: axis for axis, step in enumerate(model.strides) if model.shape[axis] > 1}
    shape, strides, offset = [], [], layout.offset
    for count, step in zip(view.shape, view.strides, strict=True):
        size, stride = (1, 0)
        if count > 1:
            size, stride = layout.shape[axes[abs(step)]], layout.strides[axes[abs(step)]]
        offset += (size - 1) * stride if step < 0 else 0
        shape.append(size)
        strides.append(-stride if step < 0 else stride)
    return array.viewed(Layout(tuple(shape), tuple(strides), offset, layout.picks))


def _broadcast_to(framework: Framework, array: Any, shape: Any, subok: bool = False) -> Any:
    given, sizes = as_staged(framework, array), _as_shape(shape)
    layout = given.layout
    if layout is None or not _has_dims(sizes) or broadcast_shapes(layout.shape, sizes) != sizes:
        return _view("broadcast_to", framework, array, shape)
    strides = [0 if n == 1 else step for n, step in zip(layout.shape, layout.strides, strict=True)]
    view = given.viewed(
        layout._replace(shape=sizes, strides=(*[0] * (len(sizes) - given.ndim), *strides))
    )
    view.write_error = ValueError, READ_ONLY
    return view


def _diagonal(framework: Framework, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    array = as_staged(framework, a)
    layout, is_usual = array.layout, (type(offset), axis1, axis2, array.ndim) == (int, 0, 1, 2)
    if layout is None or type(layout.size) is int or not is_usual:
        return _view("diagonal", framework, a, offset, axis1, axis2)
    starts = max(-offset, 0), max(offset, 0)
    size = max(min(map(operator.sub, layout.shape, starts)), 0)
    first = layout.offset + sum(map(operator.mul, starts, layout.strides))
    view = array.viewed(Layout((size,), (sum(layout.strides),), first, layout.picks))
    view.write_error = ValueError, READ_ONLY
    return view


@handles("lib.stride_tricks.as_strided")
def _as_strided(
    framework: Framework,
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
) -> Any:
    array = as_array(framework, x)
    if isinstance(array, np.ndarray):
        array = concrete.for_reading(framework, array)
    own, layout = traced_order.strides(array), array.layout
    if layout is None or array.buffer is not array.buffer.root:
        _refuse_strides("of a slice at a traced position")
    sizes = layout.shape if shape is None else _whole_numbers("shape", shape)
    if strides is None and layout.is_contiguous:
        steps = dense_strides(sizes)
    else:
        given = own if strides is None else _whole_numbers("strides", strides)
        if any(step % array.dtype.itemsize for step in given):
            _refuse_strides("with a stride that is no multiple of the size of an item")
        steps = tuple(step // array.dtype.itemsize for step in given)
    if len(steps) != len(sizes):
        raise ValueError("mismatch in length of strides and shape")
    if any(size < 0 for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    layout = Layout.dense(sizes) if 0 in sizes else layout._replace(shape=sizes, strides=steps)
    lowest, highest = layout.span
    if layout.size and (lowest < 0 or highest >= math.prod(array.buffer.shape)):
        _refuse_strides("that may reach outside its array")
    view = array.viewed(layout)
    if not writeable:
        view.write_error = ValueError, READ_ONLY
    return view


def _whole_numbers(parameter: str, given: Any) -> tuple[Any, ...]:
    known = () if kinds.is_staged(given) else _as_shape(tuple(given))
    if kinds.is_staged(given) or framework_among(n for n in known if type(n) is not Dim):
        mapped.needs_value("lib.stride_tricks.as_strided", parameter)
    return tuple(n if type(n) is Dim else operator.index(n) for n in known)


def _refuse_strides(case: str) -> NoReturn:
    raise StagingError(
        f"`as_strided` {case} is not staged. Use `sliding_window_view`, or index with an array."
    )


def _as_shape(shape: Any) -> tuple[Any, ...]:
    sizes = shape if type(shape) in (tuple, list) else [shape]
    return tuple(map(dims.plain, sized.known(list(sizes))))


def _has_dims(shape: tuple[Any, ...]) -> bool:
    return is_static(shape) and Dim in map(type, shape) and all(size > 0 for size in shape)


def _view(name: str, framework: Framework, /, *args: Any, **kwargs: Any) -> Any:
    first, *rest = args or [kwargs.pop(next(iter(kwargs)))]
    array = as_staged(framework, first)
    rest, kwargs = tree.mapped(sized.fixed, (rest, kwargs))
    if array.layout is None or framework_among([rest, *kwargs.values()]):
        return _of_traced_size(name, array, rest, kwargs)
    function = real_function(name)
    if type(first) is NumpyScalar and name in ("squeeze", "transpose", "flip"):
        return first
    view = (_rearranged if name in _OF_AXES else viewed)(
        array, lambda model: function(model, *rest, **kwargs)
    )
    if name == "unstack" and array.ndim == 1:
        return tuple(array.at([at]) for at in range(array.shape[0]))
    return array.at([]) if view is None else view


def _of_traced_size(name: str, array: NumpyArray, rest: list[Any], kwargs: dict[str, Any]) -> Any:
    """A view that follows its base, and cannot be written."""
    framework = array.framework
    if name not in ("reshape", "broadcast_to") and framework_among([rest, *kwargs.values()]):
        mapped.needs_value(name, "axis")
    if name == "reshape" and array.layout is not None:
        mapped.needs_value(name, "shape")
    if name == "unstack":
        raise StagingError(f"`{public_name(name)}` needs an array whose shape is not traced.")

    def take(real: Any, given: Any, named: Any) -> Any:
        return real_function(name)(real, *given, **dict(named))

    put, taken = functools.partial(_refuse_write, name), (take, (rest, [*kwargs.items()]))
    return array.derived(lambda value: framework.call(name, value, *rest, **kwargs), put, taken)


def _refuse_write(name: str, *_: Any) -> NoReturn:
    raise StagingError(
        f"This writes through `{public_name(name)}` of an array of traced length. Write to "
        "that array itself, or to a copy."
    )


HANDLERS.update({name: functools.partial(_view, name) for name in _OF_AXES + _OF_ITEMS})
HANDLERS.update(broadcast_to=_broadcast_to, diagonal=_diagonal)


@handles("reshape")
def reshape_for_user(
    framework: Framework, a: Any, shape: Any = None, order: str | None = "C", **options: Any
) -> Any:
    order = traced_order.order_named(order)
    return traced_order.reshaped(a, reshape(framework, a, shape, order, **options), order)


@handles("ravel")
def ravel_for_user(framework: Framework, a: Any, order: str | None = "C") -> Any:
    order = traced_order.order_named(order)
    return traced_order.view_or_copy(a, ravel(framework, a, order), order)


def reshape(
    framework: Framework, a: Any, shape: Any = None, order: str = "C", **options: Any
) -> Any:
    array, shape = as_staged(framework, a), options.pop("newshape", shape)
    if (
        order == "C"
        and not options
        and (result := _reshaped_at_any_size(array, _as_shape(shape))) is not None
    ):
        return result
    shape = tree.mapped(sized.fixed, shape)
    copy = options.pop("copy", None)
    if array.layout is None or framework_among([shape]):
        array = dense_copy(array, "C") if copy else array
        if order == "K":
            np.empty(0).reshape(0, order=order)  # type: ignore[call-overload]  # For its error.
        if not _is_read_by_columns(array, order):
            return _of_traced_size("reshape", array, [shape], {})
        turned = HANDLERS["transpose"](framework, array)
        return HANDLERS["transpose"](framework, reshape(framework, turned, _as_shape(shape)[::-1]))
    if copy is False:
        options["copy"] = False
    view = None if copy else viewed(array, lambda m: m.reshape(shape, order=order, **options))
    if view is None and copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    if view is not None:
        return view.at([]) if type(a) is NumpyScalar and not view.ndim else view
    return reshape(framework, dense_copy(array, order), shape, order)


def _is_read_by_columns(array: NumpyArray, order: str) -> bool:
    """For an array of traced length, whose order in memory is not followed."""
    if order in ("K", "A") and array.ndim > 1:
        raise StagingError(
            f"`order={order!r}` cannot be staged for an array of traced length. Use 'C' or 'F'."
        )
    return order == "F"


def _reshaped_at_any_size(array: NumpyArray, shape: tuple[Any, ...]) -> NumpyArray | None:
    if array.layout is None or type(size := array.layout.size) is int or not is_static(shape):
        return None
    if (rest := -math.prod(shape)) > 0 and shape.count(-1) == 1:
        shape = tuple(size // rest if n == -1 else n for n in shape)
    if not all(n > 0 for n in shape) or math.prod(shape) != size:
        return None
    if (layout := array.layout.reshaped(shape)) and array.with_gaps(layout):
        return array.viewed(layout)
    return dense_copy(array, "C").viewed(Layout.dense(shape))


def ravel(framework: Framework, a: Any, order: str = "C") -> Any:
    array = as_staged(framework, a)
    if array.layout is None:
        if _is_read_by_columns(array, order):
            array = HANDLERS["transpose"](framework, array)
        return array if array.ndim == 1 else _of_traced_size("ravel", array, [], {})
    if order == "F" and type(array.layout.size) is not int:
        return ravel(framework, _rearranged(array, np.transpose))
    if order == "C" and type(array.layout.size) is not int:
        is_dense = _is_dense(array)
        return reshape(framework, array if is_dense else dense_copy(array, order), -1)
    view = None if is_interleaved(array) else viewed(array, lambda model: model.ravel(order))
    view = view if view is None or _is_dense(view) else None
    return ravel(framework, dense_copy(array, order), order) if view is None else view


def order_for(array: NumpyArray, order: str) -> tuple[int, ...]:
    """The axes of a copy in memory, for the letter that `order_named` gives."""
    backwards = tuple(reversed(range(array.ndim)))
    if order == "K":
        return array.order
    return backwards if order == "F" or order == "A" and is_fortran(array) else ()


class _Part(Derived):
    """The real or the imaginary parts of an array, which in NumPy alternate in memory."""


def is_interleaved(array: NumpyArray) -> bool:
    return type(array.buffer) is _Part and (array.layout is None or array.size > 1)


def _is_dense(array: NumpyArray) -> bool:
    layout = array.in_memory
    return layout is not None and layout.is_contiguous and not is_interleaved(array)


def is_fortran(array: NumpyArray) -> bool:
    layout = array.in_memory
    return layout is not None and not layout.is_contiguous and layout.is_f_contiguous


def dense_copy(array: NumpyArray, order: str, dtype: Any = None) -> NumpyArray:
    value = array.value if dtype is None else array.framework.astype(array.value, dtype)
    return NumpyArray.holding(array.framework, value, order_for(array, order))


def _at_least(rank: int, framework: Framework, /, *values: Any) -> Any:
    function = getattr(np, f"atleast_{rank}d")

    def one(value: Any) -> Any:
        array = as_array(framework, value)
        if isinstance(array, np.ndarray):
            return function(array)
        if array.ndim >= rank:
            return array
        if array.layout is None:
            return _of_traced_size(function.__name__, array, [], {})
        return _rearranged(array, function)

    return one(values[0]) if len(values) == 1 else tuple(map(one, values))


HANDLERS.update({f"atleast_{rank}d": functools.partial(_at_least, rank) for rank in (1, 2, 3)})


@handles("broadcast_arrays")
def _broadcast_arrays(framework: Framework, *values: Any, subok: bool = False) -> Any:
    arrays = [as_array(framework, value) for value in values]
    if not all(is_static(array.shape) for array in arrays):
        return _broadcast_to_traced_size(framework, [as_staged(framework, a) for a in arrays])
    shape = broadcast_shapes(*(array.shape for array in arrays))

    def one(array: Any) -> Any:
        if array.shape == shape:
            return array
        if isinstance(array, np.ndarray) and not _has_dims(shape):
            return np.broadcast_to(array, shape)
        return _broadcast_to(framework, array, shape)

    return tuple(map(one, arrays))


def _broadcast_to_traced_size(framework: Framework, arrays: list[NumpyArray]) -> tuple[Any, ...]:
    """A ufunc knows how traced lengths stretch, and checks that they can."""
    blanks = (HANDLERS["zeros_like"](framework, array, bool) for array in arrays)
    blank = functools.reduce(functools.partial(ufuncs.call, framework, np.logical_or), blanks)

    def stretched(value: Any) -> Any:
        items = result_of(framework, value)
        return HANDLERS["where"](framework, blank, items, items).value

    def one(array: NumpyArray) -> NumpyArray:
        if framework.has_shape(array.value, framework.shape_of(blank.value)):
            return array
        put = functools.partial(_refuse_write, "broadcast_arrays")
        return array.derived(stretched, put, (np.broadcast_to, (blank.shape,)))

    return tuple(map(one, arrays))


@handles("einsum")
def _einsum(framework: Framework, *operands: Any, **options: Any) -> Any:
    """It gives a view where it has one array, and sums over none of its axes."""
    result = mapped.call(framework, "einsum", *operands, **options)
    arrays = [value for value in operands if not isinstance(value, str | list)]
    if options.keys() - {"optimize"} or len(arrays) != 1 or type(result) is not NumpyArray:
        return result
    if type(array := arrays[0]) is not NumpyArray or array.layout is None:
        return result
    view = viewed(array, lambda model: np.einsum(*(model if x is array else x for x in operands)))
    return result if view is None else view


@handles("diag")
def _diag(framework: Framework, v: Any, k: int = 0) -> Any:
    array = as_staged(framework, v)
    if array.ndim == 2:
        return _diagonal(framework, array, k)
    if array.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    if type(array.size) is Dim and k == 0:
        ranks = HANDLERS["arange"](framework, array.size)
        return np.where(ranks[:, None] == ranks, array, np.zeros((), array.dtype))  # type: ignore[call-overload]
    return mapped.call(framework, "diagflat", array, k)


def _part(name: str, framework: Framework, val: Any) -> Any:
    operand = operand_of(framework, val)
    if operand.weak is not None:
        part = _part(name, framework, NumpyScalar(framework, operand.lowered()))
        return numbers.as_number(framework.backend, part.exported())
    if operand.dtype.kind != "c":
        if name == "real":
            return val
        zeros = HANDLERS["zeros"](framework, operand.shape, operand.dtype)
        zeros.flags.writeable = False
        return zeros[()]
    if type(val) is not NumpyArray:
        return result_of(framework, framework.call(name, operand.lowered()))

    def put(whole: Any, new: Any) -> Any:
        parts = {key: framework.call(key, whole) for key in ("real", "imag")} | {name: new}
        return framework.call("complex", parts["real"], parts["imag"])

    get = functools.partial(framework.call, name)
    buffer = _Part(val.buffer, val.layout, get, put, (getattr, (name,)))
    return val.viewed(buffer.whole, buffer)


HANDLERS.update({name: functools.partial(_part, name) for name in ("real", "imag")})


@handles("may_share_memory shares_memory")
def _shares_memory(framework: Framework, a: Any, b: Any, max_work: Any = None) -> bool:
    first, second = as_array(framework, a), as_array(framework, b)
    for array in first, second:
        if isinstance(array, NumpyArray):
            array.buffer.root.is_compared = True
    if not isinstance(first, NumpyArray) or not isinstance(second, NumpyArray):
        staged = first if isinstance(first, NumpyArray) else second
        is_known = not isinstance(staged, NumpyArray) or not staged.buffer.root.live_links()
        if is_known:
            return False
    elif first.buffer.root is not second.buffer.root:
        if all(other is not second.buffer.root for _, other in first.buffer.root.live_links()):
            return False
    elif first.buffer is second.buffer and first.layout and second.layout:
        if not first.layout.picks and not second.layout.picks:
            return first.buffer.overlap(first.layout, second.layout)
    raise StagingError("Whether these two arrays share memory depends on a traced value.")
