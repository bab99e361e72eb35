"""Reads the numbers of a typed list or dict, in the dtypes of the values that are kept for them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from converter.runtime.library.numba import values
from converter.runtime.library.numba.dtypes import UINT
from converter.runtime.library.numba.internals import numba, types

#: Python takes microseconds for each item. From this length a compiled copy soon repays itself.
_LONG = 1000


def _copy_items(items: Any, column: Any) -> None:
    for position, item in enumerate(items):
        column[position] = item


def _copy_entries(table: Any, keys: Any, items: Any) -> None:
    for position, (key, item) in enumerate(table.items()):
        keys[position], items[position] = key, item


_compiled = functools.cache(numba.njit)


def _blank(kind: Any, room: int) -> Any:
    is_tuple = isinstance(kind, types.UniTuple)
    dtype = values.dtype_of(kind.dtype if is_tuple else kind)
    assert dtype is not None
    kept = dtype if dtype == UINT else type(dtype.type().item())
    return np.zeros((room, kind.count) if is_tuple else room, kept)


def of_list(real: Any, kind: Any) -> Any:
    if len(real) < _LONG:
        return list(real)
    _compiled(_copy_items)(real, column := _blank(kind, len(real)))
    return column.tolist()


def of_dict(real: Any, kinds: tuple[Any, Any], room: int) -> list[Any]:
    columns = [_blank(kind, room) for kind in kinds]
    (_copy_entries if len(real) < _LONG else _compiled(_copy_entries))(real, *columns)
    return columns
