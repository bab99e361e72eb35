"""The methods of a ufunc, such as `np.add.reduce` and `np.add.at`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.errors import StagingError
from converter.runtime.library.numpy import by_index, creation, indexing, mapped, ufuncs, views
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import as_staged, framework_among, operand_of

_REDUCTIONS = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
    np.fmax: "nanmax",
    np.fmin: "nanmin",
    np.logical_and: "all",
    np.logical_or: "any",
}
_ACCUMULATIONS = {np.add: "cumsum", np.multiply: "cumprod"}
#: The order of their operands does not matter, so they can be applied by halves.
_ASSOCIATIVE = frozenset("""
    add bitwise_and bitwise_or bitwise_xor fmax fmin gcd hypot lcm logaddexp logaddexp2 logical_and
    logical_or logical_xor maximum minimum multiply
""".split())  # fmt: skip
_ABSENT: Any = object()


def _rows(framework: Framework, array: Any, axis: Any, dtype: Any, name: str) -> Any:
    """With the axes to combine as its first."""
    array = creation.asarray(framework, array, dtype)
    shape = by_index.fixed_shape(array, name)
    axes = range(array.ndim) if axis is None else np.atleast_1d(axis).tolist()
    moved = np.moveaxis(array, axes, range(len(axes)))
    return moved.reshape(int(np.prod([shape[at] for at in axes])), *moved.shape[len(axes) :])


def reduce(
    framework: Framework,
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _ABSENT,
    where: Any = True,
) -> Any:
    if isinstance(array, list | tuple):
        array = creation.asarray(framework, array)
    if initial is _ABSENT and ufunc in (np.gcd, np.hypot):  # It takes the sign off a lone item.
        initial = ufunc.identity
    initial = _ABSENT if initial is None else initial
    options: dict[str, Any] = {
        "axis": axis if np.ndim(array) else None,
        "out": out,
        "keepdims": keepdims,
    }
    if ufunc in _REDUCTIONS:
        options |= {} if initial is _ABSENT else {"initial": initial}
        options |= {} if where is True else {"where": where}
        if dtype is not None and ufunc in _ACCUMULATIONS:
            options["dtype"] = dtype
        elif dtype is not None:
            array = creation.asarray(framework, array, dtype)
        return mapped.call(framework, _REDUCTIONS[ufunc], array, **options)
    if where is not True:
        array = as_staged(framework, array)
        array = np.where(where, array, ufunc.identity)
    model = np.broadcast_to(np.ones((), operand_of(framework, array).dtype), np.shape(array))
    with np.errstate(all="ignore"):
        start: dict[str, Any] = {} if initial is _ABSENT else {"initial": 1}
        model = ufunc.reduce(model, axis, dtype, keepdims=keepdims, **start)
    rows = _rows(framework, array, axis, model.dtype, f"np.{ufunc.__name__}.reduce")
    while ufunc.__name__ in _ASSOCIATIVE and len(rows) > 2:
        half = len(rows) // 2
        pairs = ufunc(rows[:half], rows[half : 2 * half])
        rows = np.concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    items = [*([] if initial is _ABSENT else [initial]), *rows] or [ufunc.identity]
    value = operand_of(framework, functools.reduce(ufunc, items)).lowered(model.dtype)
    value = framework.reshape(framework.broadcast_to(value, rows.shape[1:]), model.shape)
    return ufuncs.into(framework, out, value)


def accumulate(
    framework: Framework,
    ufunc: np.ufunc,
    array: Any,
    axis: int = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    if ufunc in _ACCUMULATIONS:
        return mapped.call(framework, _ACCUMULATIONS[ufunc], array, axis, dtype, out)
    dtype = ufunc.accumulate(np.ones(1, operand_of(framework, array).dtype), dtype=dtype).dtype
    rows = _rows(framework, array, axis, dtype, f"np.{ufunc.__name__}.accumulate").copy()
    if ufunc.__name__ in _ASSOCIATIVE:
        for level in range(max(len(rows) - 1, 0).bit_length()):
            rows[2**level :] = ufunc(rows[: -(2**level)], rows[2**level :])
    else:
        for at in range(1, len(rows)):
            rows[at] = ufunc(rows[at - 1], rows[at])
    result = views.dense_copy(np.moveaxis(rows, 0, axis), "C")
    return result if out is None else ufuncs.into(framework, out, result.value)


def reduceat(
    framework: Framework,
    ufunc: np.ufunc,
    array: Any,
    indices: Any,
    axis: int = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    if framework_among([indices]):
        mapped.needs_value(f"{ufunc.__name__}.reduceat", "indices")
    rows = _rows(framework, array, axis, None, f"np.{ufunc.__name__}.reduceat")
    np.add.reduceat(np.zeros(len(rows)), indices)  # For its errors.
    spans = zip(indices, [*indices[1:], len(rows)], strict=True)
    parts = [reduce(framework, ufunc, rows[at : max(end, at + 1)], 0, dtype) for at, end in spans]
    return mapped.call(framework, "stack", parts, axis, out)


def outer(framework: Framework, ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    if ufunc.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    second = as_staged(framework, b)
    first = indexing.get_item(as_staged(framework, a), (..., *[None] * second.ndim))
    return ufuncs.call(framework, ufunc, first, second, **options)


def at(framework: Framework, ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    array, name = ufuncs.writable(framework, a), ufunc.__name__
    subscript = indexing.Subscript(array, indices)
    if indexing.Positions not in map(type, subscript.parts):  # No item is repeated.
        operands = [indexing.get_item(array, indices), *([] if b is None else [b])]
        return indexing.set_item(array, indices, ufuncs.call(framework, ufunc, *operands))
    is_exact = b is not None and (
        array.dtype.kind in "fc"
        or array.dtype.kind in "iu"
        and operand_of(framework, b).dtype.kind in "biu"
    )
    if is_exact and name in ("minimum", "maximum") and array.dtype.kind in "iu":
        other = operand_of(framework, b)  # It is compared before it wraps.
        is_exact = bool(other.weak) or np.can_cast(other.dtype, array.dtype)
    if is_exact:
        if name == "subtract":  # In the array's dtype, since an unsigned one would wrap.
            b = ufuncs.call(framework, ufunc, 0, b, dtype=array.dtype, casting="unsafe")
        with contextlib.suppress(NotImplementedError):
            return indexing.set_item(array, indices, b, "add" if name == "subtract" else name)
    raise StagingError(
        f"`np.{name}.at` on an array of {array.dtype} has no counterpart in "
        f"{framework.backend.name}. Write it as a loop over the indices."
    )


METHODS: dict[str, Callable[..., Any]] = {
    "__call__": ufuncs.call,
    "reduce": reduce,
    "accumulate": accumulate,
    "reduceat": reduceat,
    "outer": outer,
    "at": at,
}
