"""NumPy's functions that make structured arrays, and those that take one whole."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.runtime.library.numpy import calls, creation, real_arrays, rules
from converter.runtime.library.tabular.columnar import MAKERS
from converter.runtime.library.tabular.fields import RecordType, record_type
from converter.runtime.library.tabular.records import FUNCTIONS, Records
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import as_staged


def _type(dtype: Any, kind: type = np.ndarray) -> RecordType | None:
    """If all the fields of a structured dtype hold numbers."""
    rules.require_known_dtype(dtype)
    if not issubclass(type(dtype), np.dtype | list | dict | str) or not np.dtype(dtype).names:
        return None
    found = record_type(np.dtype((np.record, dtype) if kind is np.recarray else dtype), kind)
    return found if all(leaf.is_numeric for leaf in found.leaves) else None


def _filled(framework: Framework, fill: int, kind: RecordType, shape: Any) -> Records:
    is_one_size = not isinstance(shape, tuple | list | np.ndarray)
    sizes = (shape,) if is_one_size else tuple(shape)
    made = (creation.full(framework, (*sizes, *f.shape), fill, f.dtype) for f in kind.leaves)
    return Records(kind, [as_staged(framework, column) for column in made])


def _new(fill: int, cls: type, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("shape", "dtype", "order"), args, strict=False), **kwargs)
    if given.keys() == {"shape", "dtype"} and (kind := _type(given["dtype"], cls)):
        if framework := real_arrays.tracing():
            return _filled(framework, fill, kind, given["shape"])
    return NotImplemented


def _of_rows(*args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("object", "dtype", "order"), args, strict=False), **kwargs)
    if given.keys() == {"object", "dtype"} and (kind := _type(given["dtype"])):
        rows, framework = given["object"], real_arrays.tracing()
        if framework and getattr(rows, "python_type", type(rows)) is list:
            return Records.of_rows(framework, kind, rows)
    return NotImplemented


MAKERS.update(
    {
        id(np.zeros): functools.partial(_new, 0, np.ndarray),
        id(np.empty): functools.partial(_new, 0, np.ndarray),
        id(np.ones): functools.partial(_new, 1, np.ndarray),
        id(np.recarray): functools.partial(_new, 0, np.recarray),
        id(np.array): _of_rows,
        id(np.asarray): _of_rows,
    }
)


def _like(fill: int) -> Callable[..., Any]:
    def make(a: Any, dtype: Any = None) -> Any:
        if dtype is not None and _type(dtype) is None:
            return creation.full(a.framework, a.shape, fill, dtype)
        a.every("a new array")
        kind = a.type.like(a.dtype if dtype is None else np.dtype(dtype), False)
        return _filled(a.framework, fill, kind, a.shape)

    return make


def _as_array(a: Records, dtype: Any = None) -> Any:
    if dtype is not None and a.dtype != dtype or a.type.is_scalar:
        return NotImplemented
    return a if a.python_type is np.ndarray else a.view(np.ndarray)


def _copy(a: Records, dtype: Any = None) -> Any:
    plain = _as_array(a, dtype)
    return plain if plain is NotImplemented else plain.copy()


def _concatenate(arrays: Any) -> Any:
    parts = list(map(kinds.current, arrays))
    first = next(part for part in parts if type(part) is Records)
    parts = [p if type(p) is Records else Records.copy_of(first.framework, p) for p in parts]
    if any(part is None or part.dtype != first.dtype or not part.ndim for part in parts):
        return NotImplemented
    columns = zip(*([column for _, column in p.every("`concatenate`")] for p in parts), strict=True)
    joined = [calls.by_name(first.framework, "concatenate", list(each)) for each in columns]
    return Records(record_type(first.dtype, np.ndarray), joined)


FUNCTIONS.update(
    {
        np.zeros_like: _like(0),
        np.empty_like: _like(0),
        np.ones_like: _like(1),
        np.asarray: _as_array,
        np.array: _copy,
        np.copy: lambda a: _copy(a),
        np.concatenate: _concatenate,
        np.reshape: lambda a, shape: a.reshape(shape),
        np.argsort: lambda a, *, kind=None, order=None: a.argsort(kind=kind, order=order),
        np.sort: lambda a, *, kind=None, order=None: a[a.argsort(kind=kind, order=order)],
        np.shape: lambda a: a.shape,
        np.size: lambda a: a.size,
        np.ndim: lambda a: a.ndim,
    }
)
