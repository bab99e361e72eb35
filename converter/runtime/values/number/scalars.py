"""Python's meaning for operations on traced scalars."""

from __future__ import annotations

import dataclasses
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.values.number.numbers import cast_to_python, wide_enough


def require_scalar(backend: Backend, value: Any) -> Any:
    shape = backend.type_of(value).shape
    if shape is not None and any(type(size) is int and size != 1 for size in shape):
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return backend.get_item(value, (0,) * len(shape)) if shape else value


def to_int(backend: Backend, value: Any) -> Any:
    return cast_to_python(backend, require_scalar(backend, value), int)


def to_float(backend: Backend, value: Any) -> Any:
    return cast_to_python(backend, require_scalar(backend, value), float)


def is_integral(backend: Backend, value: Any) -> bool:
    dtype = backend.type_of(value).dtype
    return "int" in dtype or dtype == "bool"


def promoted(backend: Backend, first: Any, second: Any) -> tuple[Any, Any]:
    """Both as the back end's values of one type. A scalar takes the other's shape."""
    types = [backend.type_of(first), backend.type_of(second)]
    shape = types[0].shape if types[0].shape != () else types[1].shape
    kind = backend.promote(*(dataclasses.replace(kind, shape=shape) for kind in types))
    kind = wide_enough(backend, kind, (first, second))
    return backend.cast(first, kind), backend.cast(second, kind)


def select(backend: Backend, test: Any, first: Any, second: Any) -> Any:
    if type(test) is bool:
        return first if test else second
    return backend.select(test, *promoted(backend, first, second))
