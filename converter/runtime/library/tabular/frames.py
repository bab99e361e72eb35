"""A Series or DataFrame that the code makes of traced arrays, mostly to name its results."""

from __future__ import annotations

import functools
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from converter.runtime.library.numpy import calls, indexing
from converter.runtime.library.tabular import columnar
from converter.runtime.library.tabular.series import COLUMN_NAMES, Frame, Index, Labels, Series
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array.arrays import NumpyArray


@functools.cache
def _pandas_copies() -> bool:
    """Before version 3, pandas shares an array's memory, in ways that depend on its options."""
    return not np.shares_memory(sys.modules["pandas"].Series(x := np.ones(1)).values, x)


def _column(values: Any, index: Any, name: Any) -> Series | None:
    values = kinds.current(values)
    if type(values) is not NumpyArray or values.ndim != 1 or kinds.is_staged(name):
        return None
    if index is None:
        labels = Index(sys.modules["pandas"].Series, None, True)
    elif type(index) is Labels and index.series.shape == values.shape:
        labels = index.series.labels
    else:
        return None
    own = calls.by_name(values.framework, "copy", values)
    read_only = calls.by_name(values.framework, "broadcast_to", own, own.shape)
    return Series(read_only, labels, name)


def _series(data: Any = None, index: Any = None, *, name: Any = None) -> Series | None:
    return _column(data, index, name)


def _frame(data: Any = None, index: Any = None, columns: Any = None) -> Frame | None:
    data, columns = kinds.current(data), kinds.current(columns)
    if type(data) is NumpyArray and data.ndim == 2:
        names = range(data.shape[1]) if columns is None else columns
        if type(names) not in (range, list, tuple) or not COLUMN_NAMES.issuperset(map(type, names)):
            return None
        if not len(names) == len({*names}) == data.shape[1]:
            return None
        data = {name: indexing.get_item(data, (..., at)) for at, name in enumerate(names)}
    elif not isinstance(data, dict) or columns is not None:
        return None
    made: dict[Hashable, Any] = {n: _column(values, index, n) for n, values in data.items()}
    if not made or any(series is None for series in made.values()):
        return None
    is_plain = len({*map(type, made)}) == 1 and COLUMN_NAMES.issuperset(map(type, made))
    shapes = [series.shape for series in made.values()]
    is_plain &= all(shape == shapes[0] for shape in shapes)
    return Frame(sys.modules["pandas"].DataFrame, made) if is_plain else None


def _made(maker: Any, /, *args: Any, **kwargs: Any) -> Any:
    """NotImplemented for an option or a kind of data that is not staged."""
    if not columnar.accepts(maker, args, kwargs):
        return NotImplemented
    made = maker(*args, **kwargs) if _pandas_copies() else None
    return NotImplemented if made is None else made


for _kind, _maker in ("Series", _series), ("DataFrame", _frame):
    columnar.MAKERS[id(getattr(sys.modules["pandas"], _kind))] = functools.partial(_made, _maker)
