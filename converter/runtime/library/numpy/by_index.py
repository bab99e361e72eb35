"""The functions that are subscripts under another name, and so share their checks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from converter.errors import StagingError
from converter.runtime.core import guesses
from converter.runtime.library.numpy import creation, indexing, mapped, traced_order, ufuncs, views
from converter.runtime.library.numpy.checking import rehearsal
from converter.runtime.library.numpy.checking.preconditions import require
from converter.runtime.library.numpy.table import HANDLERS, handles
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyValue, result_of
from converter.runtime.values.numpy_array.buffer import Doubt
from converter.runtime.values.numpy_array.framework import Framework, is_static
from converter.runtime.values.numpy_array.operands import as_staged, framework_among, operand_of

_ALL = slice(None)


def _along(array: NumpyArray, axis: int | None) -> tuple[NumpyArray, int]:
    if axis is None:
        return views.ravel(array.framework, array), 0
    return array, normalize_axis_index(axis, array.ndim)


def _into(out: Any, result: NumpyValue) -> Any:
    if out is not None:
        return ufuncs.into(result.framework, out, result.value)
    if type(result) is NumpyArray and (result.parent is not None or result.order):
        return views.dense_copy(result, "C")
    return result


def _by_mode(framework: Framework, indices: Any, size: Any, mode: str) -> Any:
    own = operand_of(framework, indices).dtype
    if own.kind in "fc" and isinstance(indices, NumpyArray | np.ndarray):
        raise TypeError(f"Cannot cast array data from {own!r} to an integer dtype")
    indices = creation.asarray(framework, indices, np.intp)
    if mode == "raise":
        return indices
    if mode not in ("wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)


def ranks(framework: Framework, size: int) -> Any:
    """`np.arange(size)`, which is staged if that stands for other sizes."""
    return np.arange(size) if type(size) is int else HANDLERS["arange"](framework, size)


def fixed_shape(array: NumpyArray, name: str) -> tuple[int, ...]:
    """For code that is unrolled, or computed by NumPy itself. It ties the trace to these sizes."""
    return tuple(map(int, static_shape(array, name)))


def static_shape(array: NumpyArray, name: str) -> tuple[int, ...]:
    if not is_static(array.shape):
        raise StagingError(
            f"`{name}` needs an array whose shape is not traced. Keep the whole array, and choose "
            "its items with `np.where`."
        )
    return array.shape


def flat_index(array: NumpyArray, index: Any) -> Any:
    """The subscript of the array that `array.flat[index]` stands for."""
    if array.ndim == 1:
        return index
    framework, shape = array.framework, static_shape(array, "flat")
    size = math.prod(shape)
    if not framework_among([index]):
        size, shape = int(size), fixed_shape(array, "flat")
        is_one = isinstance(index, int | np.integer)
        return np.unravel_index(
            np.broadcast_to(0, size)[index] + index % size if is_one else np.arange(size)[index],
            shape or (1,),
        )
    if type(index) is slice or operand_of(framework, index).dtype == bool:
        index = indexing.get_item(as_staged(framework, np.arange(size)), index)
    position = indexing.position_in(operand_of(framework, index), size, 0)
    return _unravelled(result_of(framework, position), shape)


def _unravelled(position: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    parts = []
    for size in shape[:0:-1]:
        position, part = divmod(position, max(size, 1))
        parts.append(part)
    return position, *reversed(parts)


def read_flat(array: NumpyArray, index: Any) -> Any:
    if (layout := array.in_memory) is not None and layout.is_contiguous:
        return _into(None, indexing.get_item(views.ravel(array.framework, array), index))
    return _into(None, indexing.get_item(array, flat_index(array, index)))


def write_flat(array: NumpyArray, index: Any, values: Any) -> None:
    """Values that are too few are repeated."""
    framework = array.framework
    if (layout := array.in_memory) is not None and layout.is_contiguous:
        array = views.ravel(framework, array)
    index = flat_index(array, index)
    source = operand_of(framework, values)
    if source.shape != ():
        shape = indexing.get_item(array, index).shape
        if is_static(shape) and source.shape != shape:
            if 0 in source.shape:
                return
            repeats = np.arange(math.prod(shape)).reshape(shape) % math.prod(source.shape)
            values = read_flat(as_staged(framework, values), repeats)
    indexing.set_item(array, index, values)


@handles("take")
def _take(
    framework: Framework,
    a: Any,
    indices: Any,
    axis: int | None = None,
    out: Any = None,
    mode: str = "raise",
) -> Any:
    array, axis = _along(as_staged(framework, a), axis)
    positions = _by_mode(framework, indices, array.shape[axis], mode)
    return _into(out, indexing.get_item(array, (*[_ALL] * axis, positions)))


def _fancy_along(array: NumpyArray, indices: Any, axis: int) -> tuple[Any, ...]:
    if operand_of(array.framework, indices).dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if np.ndim(indices) != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    shape = static_shape(array, "np.take_along_axis")
    grid = [
        ranks(array.framework, n)[(..., *[None] * (len(shape) - at))]
        for at, n in enumerate(shape, 1)
    ]
    grid[axis] = indices
    return tuple(grid)


@handles("take_along_axis")
def _take_along_axis(framework: Framework, arr: Any, indices: Any, axis: int | None = -1) -> Any:
    array, axis = _along(as_staged(framework, arr), axis)
    return indexing.get_item(array, _fancy_along(array, indices, axis))


@handles("put_along_axis", writes="arr")
def _put_along_axis(framework: Framework, arr: Any, indices: Any, values: Any, axis: Any) -> None:
    array = ufuncs.writable(framework, arr)
    if axis is None:
        return write_flat(array, indices, values)
    index = _fancy_along(array, indices, normalize_axis_index(axis, array.ndim))
    indexing.set_item(array, index, values)


@handles("put", writes="a")
def _put(framework: Framework, a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    array = ufuncs.writable(framework, a)
    write_flat(array, views.ravel(framework, _by_mode(framework, ind, array.size, mode)), v)


@handles("copyto", writes="dst", is_rehearsed=True)
def _copyto(
    framework: Framework, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True
) -> None:
    array, source = ufuncs.writable(framework, dst), operand_of(framework, src)
    dtype = np.result_type(source.example, array.dtype) if source.weak else source.dtype
    if not np.can_cast(framework.stored(dtype), array.dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {dtype!r} to {array.dtype!r} according to the rule "
            f"{casting!r}"
        )
    if where is True:
        return indexing.set_item(array, ..., src)
    ufuncs.write_out(array, source.lowered(array.dtype), where)


def _write_where(array: NumpyArray, mask: Any, values: Any, ranks: Any) -> None:
    framework = array.framework
    values = views.ravel(framework, values)
    chosen = values[ranks % values.size].reshape(array.shape)
    ufuncs.write_out(array, chosen.value, views.reshape(framework, mask, array.shape))


@handles("putmask", writes="a", is_rehearsed=True)
def _putmask(framework: Framework, a: Any, mask: Any, values: Any) -> None:
    array = ufuncs.writable(framework, a)
    _write_where(array, mask, values, np.arange(array.size))


@handles("place", writes="arr", is_rehearsed=True)
def _place(framework: Framework, arr: Any, mask: Any, vals: Any) -> None:
    places = np.cumsum(creation.asarray(framework, mask, bool)) - 1
    vals = views.ravel(framework, vals)
    if not is_static(vals.shape):  # It may be empty, if the mask is.
        is_empty, error = vals.size == 0, ValueError("Cannot insert from an empty array!")
        is_used: Any = np.any(places >= 0)
        framework.require(is_used.value & is_empty, error)
        places, vals = places % (vals.size + is_empty), np.append(vals, np.zeros(1, vals.dtype))
    _write_where(ufuncs.writable(framework, arr), mask, vals, places)


@handles("fill_diagonal", writes="a")
def _fill_diagonal(framework: Framework, a: Any, val: Any, wrap: bool = False) -> None:
    array = ufuncs.writable(framework, a)
    shape = static_shape(array, "np.fill_diagonal")
    if array.ndim == 2 and not wrap and not operand_of(framework, val).shape:
        return indexing.set_item(array, (ranks(framework, min(shape)),) * 2, val)
    marks = np.zeros(shape, bool)
    np.fill_diagonal(marks, True, wrap)
    write_flat(array, np.flatnonzero(marks), val)


@handles("choose", is_rehearsed=True)
def _choose(
    framework: Framework, a: Any, choices: Any, out: Any = None, mode: str = "raise"
) -> Any:
    positions = _by_mode(framework, a, len(choices), mode)
    if mode == "raise":
        failed = (positions < 0) | (positions >= len(choices))
        framework.require(failed.value, ValueError("invalid entry in choice array"))
    result = select(framework, [positions == at for at in range(len(choices))], choices, False)
    return ufuncs.into(framework, out, result.value)


@handles("select", is_rehearsed=True)
def select(framework: Framework, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    examples = [operand_of(framework, choice).example for choice in [*choicelist, default]]
    result = creation.asarray(framework, default, np.result_type(*examples))
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = _where(framework, test, choice, result)
    return result


@handles("where")
def _where(framework: Framework, condition: Any, *choices: Any) -> Any:
    if not choices:
        return _nonzero(framework, condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [operand_of(framework, value) for value in (condition, *choices)]
    test, *sides = operands = ufuncs.broadcastable(operands)
    dtype = np.result_type(*(side.example for side in sides))
    value = framework.call("where", test.lowered(bool), *(side.lowered(dtype) for side in sides))
    return NumpyArray.holding(framework, value, rehearsal.elementwise_order(operands))


@handles("flatnonzero")
def _flatnonzero(framework: Framework, a: Any) -> Any:
    mask = views.ravel(framework, creation.asarray(framework, a, bool))
    if mask.layout is None:
        return (np.cumsum(np.ones_like(mask, np.intp)) - 1)[mask]
    return indexing.get_item(as_staged(framework, ranks(framework, mask.size)), mask)


@handles("nonzero")
def _nonzero(framework: Framework, a: Any) -> Any:
    shape = operand_of(framework, a).shape
    if not shape:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return _unravelled(_flatnonzero(framework, a), shape)


@handles("argwhere")
def _argwhere(framework: Framework, a: Any) -> Any:
    mask = creation.asarray(framework, a, bool)
    shape = static_shape(mask, "np.argwhere")
    places: Any = np.zeros((1, 0), np.intp)
    if shape:
        places = np.stack(_unravelled(ranks(framework, mask.size), shape), 1)
    found: Any = indexing.get_item(as_staged(framework, places), views.ravel(framework, mask))
    if mask.ndim > 1:  # NumPy's is column-major, which an array of traced length cannot be.
        found.buffer.doubt = Doubt.ORDER
    return found


@handles("compress", is_rehearsed=True)
def _compress(
    framework: Framework, condition: Any, a: Any, axis: int | None = None, out: Any = None
) -> Any:
    array, axis = _along(as_staged(framework, a), axis)
    is_traced = framework_among([condition])
    mask = (
        creation.asarray(framework, condition, bool) if is_traced else np.asarray(condition, bool)
    )
    if is_static(sizes := (mask.shape[0], array.shape[axis])) and sizes[0] > sizes[1]:
        require(framework, mask[sizes[1] :], IndexError("`condition` selects an item past the end"))
        mask = mask[: sizes[1]]
    head: Any = indexing.get_item(array, (*[_ALL] * axis, slice(mask.shape[0])))
    return _into(out, indexing.get_item(head, (*[_ALL] * axis, mask)))


@handles("extract")
def _extract(framework: Framework, condition: Any, arr: Any) -> Any:
    mask = creation.asarray(framework, condition) if framework_among([condition]) else condition
    return _compress(framework, np.ravel(mask), arr)


@handles("unique unique_values", is_rehearsed=True)
def _unique(
    framework: Framework,
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    array: Any = as_staged(framework, ar)
    shape = static_shape(array, "np.unique")
    if axis is not None and array.ndim > 1:
        raise StagingError("`np.unique` with `axis` is not staged. Combine each row into one key.")
    order = np.argsort(array.ravel(), kind="stable")
    items = array.ravel()[order]
    is_new = items[1:] != items[:-1]
    if equal_nan and items.dtype.kind in "fc":
        is_new &= ~np.isnan(items[:-1])
    edge = np.ones(min(items.size, 1), bool)
    is_first, is_last = np.concatenate([edge, is_new]), np.concatenate([is_new, edge])
    results = [items[is_first]]
    if return_index:
        results.append(order[is_first])
    if return_inverse:
        results.append((np.cumsum(is_first) - 1)[np.argsort(order)].reshape(shape))
    if return_counts:
        results.append(np.flatnonzero(is_last) - np.flatnonzero(is_first) + 1)
    return results[0] if len(results) == 1 else tuple(results)


@handles("bincount", is_rehearsed=True)
def _bincount(framework: Framework, x: Any, weights: Any = None, minlength: int = 0) -> Any:
    values: Any = as_staged(framework, x)
    if values.dtype.kind not in "biu":
        raise TypeError(f"Cannot cast array data from {values.dtype!r} to an integer dtype")
    framework.require(
        (values < 0).value, ValueError("'list' argument must have no negative elements")
    )
    is_padded = framework.backend.padding() is not None
    if framework_among([minlength]):
        mapped.needs_value("bincount", "minlength")
    if not framework_among([x]):
        size = max(int(np.max(x, initial=-1)) + 1, minlength)
    elif minlength and (guesses.guess(True) or not is_padded):
        size, needs_more = minlength, (values >= minlength).any().exported()
        message = "`np.bincount` has `minlength` bins here, and a value needs more. Raise that"
        guesses.check(framework.backend, needs_more, message)
    elif not is_padded:
        raise StagingError(
            "The size of the result of `np.bincount` depends on traced values here. Give the "
            "number of bins as `minlength`."
        )
    else:
        size = np.max(values.astype(np.intp), initial=minlength - 1) + 1
    is_whole = weights is None or values.layout is not None and not values.size
    counts = as_staged(framework, creation.full(framework, size, 0, np.intp if is_whole else float))
    indexing.set_item(counts, values.astype(np.intp), 1 if weights is None else weights, "add")
    return counts


@handles("unravel_index", is_rehearsed=True)
def _unravel_index(framework: Framework, indices: Any, shape: Any, order: str = "C") -> Any:
    if framework_among([shape]):
        mapped.needs_value("unravel_index", "shape")
    sizes = tuple(np.atleast_1d(shape).tolist())
    position = creation.asarray(framework, indices, np.intp) + 0
    failed = (position < 0) | (position >= math.prod(sizes))
    framework.require(failed.value, ValueError("index is out of bounds for the array's size"))
    step = -1 if traced_order.order_named(order) == "F" else 1
    return _unravelled(position, sizes[::step])[::step]


@handles("ravel_multi_index", is_rehearsed=True)
def _ravel_multi_index(
    framework: Framework, multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C"
) -> Any:
    modes = [mode] * len(dims) if isinstance(mode, str) else mode
    axes = list(zip(multi_index, dims, modes, strict=True))
    total: Any = 0
    for index, size, own_mode in axes[::-1] if traced_order.order_named(order) == "F" else axes:
        position = _by_mode(framework, index, size, own_mode)
        failed = (position < 0) | (position >= size)
        framework.require(failed.value, ValueError("invalid entry in coordinates array"))
        total = total * size + position
    return total


@handles("ix_", is_rehearsed=True)
def _ix(framework: Framework, *lines: Any) -> Any:
    def one(axis: int, line: Any) -> Any:
        line = as_staged(framework, line) if framework_among([line]) else np.ix_(line)[0]
        line = np.flatnonzero(line) if line.dtype == bool else line
        return line[(*[None] * axis, _ALL, *[None] * (len(lines) - axis - 1))]

    return tuple(one(axis, line) for axis, line in enumerate(lines))
