"""Arrays that lie differently in memory on different traced paths.

Whether `ravel` and its like give a view or a copy of one then depends on the path. They give a copy
here, and a write to either of the two makes the other refuse to be read.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.errors import StagingError
from converter.runtime.values.numpy_array import addresses
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.buffer import Doubt
from converter.runtime.values.numpy_array.framework import is_static


def order_named(order: Any, default: str = "C") -> str:
    """The letter for an `order` argument, which may be None, in lower case, or bytes."""
    if order is None:
        return default
    np.empty(0).copy(order)  # For its error.
    return str(order.decode() if isinstance(order, bytes) else order)[0].upper()


def require_known(array: NumpyArray, use: str, doubt: Doubt = Doubt.GAPS) -> None:
    if array.buffer.root.doubt >= doubt:
        raise StagingError(
            f"How this array lies in memory depends on a traced value, so {use} cannot be staged. "
            "Assign a `.copy()` where a staged branch or loop chooses the array."
        )


def strides(array: Any) -> tuple[int, ...]:
    require_known(array, "`strides`")
    if any(array.buffer.gaps):
        raise StagingError(
            "`strides` of an argument that has gaps is not staged. Pass a `.copy()`."
        )
    root = array.buffer.root
    address = root.whole and addresses.of_view(array.buffer, array.layout, (0, *root.whole.strides))
    steps = (
        array.layout.strides if array.layout and root is array.buffer else address and address[1:]
    )
    if steps is None or not is_static(steps):
        raise StagingError(
            "`strides` is not staged for this array, which has a traced length or is a view with "
            "another dtype. Use a `.copy()` whose shape is not traced."
        )
    return tuple(step * array.itemsize for step in steps)


def view_or_copy(array: Any, result: Any, order: str = "C") -> Any:
    """For a `result` that NumPy makes a view of `array` only if that is contiguous."""
    if type(array) is not NumpyArray or not (root := array.buffer.root).doubt:
        return result
    if order in ("K", "A") and array.ndim > 1:
        require_known(array, f"`order={order!r}`", Doubt.ORDER)
    if type(result) is not NumpyArray or result.size <= 1:
        return result
    copy = NumpyArray.holding(result.framework, result.value, result.order)
    copy.buffer.stand_for_view_of(root)
    return copy


def reshaped(array: Any, result: Any, order: str) -> Any:
    """Splitting one axis, or adding axes of size 1, always gives a view."""
    if type(array) is not NumpyArray or type(result) is not NumpyArray or array.layout is None:
        return result
    before, after = ([size for size in each.shape if size != 1] for each in (array, result))
    return result if len(before) < 2 or before == after else view_or_copy(array, result, order)
