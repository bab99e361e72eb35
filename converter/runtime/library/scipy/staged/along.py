"""Work along one axis of an array."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from converter.runtime.library.numpy.rows import for_each_row
from converter.runtime.library.scipy.staged import known

IS_CONVERTED = True


def require(is_staged: object) -> None:
    """Otherwise the call is left to SciPy, which also has the error for a faulty one."""
    if not is_staged:
        known.decline()


def axis_of(array: Any, axis: Any) -> int:
    """Counted from the front."""
    return range(array.ndim)[operator.index(axis)]


def axes_of(array: Any, axes: Any) -> list[int]:
    """For one axis, several that differ, or None for all."""
    chosen = range(array.ndim) if axes is None else axes if np.ndim(axes) else [axes]
    found = [axis_of(array, axis) for axis in chosen]
    require(len(set(found)) == len(found))
    return found


def part(array: Any, axis: int, start: Any, stop: Any, step: int | None = None) -> Any:
    return array[(slice(None),) * axis + (slice(start, stop, step),)]


def reverse(array: Any, axis: int) -> Any:
    return part(array, axis, None, None, -1)


def resized(shape: tuple[Any, ...], axis: int, length: Any) -> tuple[Any, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def spread(vector: Any, axis: int, ndim: int) -> Any:
    """The vector, so that it broadcasts along one of so many axes."""
    return vector[(slice(None),) + (None,) * (ndim - axis - 1)]


def for_each_line(fill: Any, axis: int, *arrays: Any) -> None:
    """Calls `fill` with a view of each array along the axis, for each index of the other axes."""
    for_each_row(fill, *[np.moveaxis(array, axis, -1) for array in arrays])


def is_inexact(dtype: Any) -> bool:
    """Whether it is one of the four types that SciPy's compiled code computes in."""
    return dtype.char in "fdFD"


def require_finite(*arrays: Any) -> None:
    for array in arrays:
        if not np.isfinite(array).all():
            raise ValueError("array must not contain infs or NaNs")
