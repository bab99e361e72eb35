"""Splits nested components into the trace types among them and a key for everything else."""

from __future__ import annotations

import copy
import dataclasses
import numbers
from collections.abc import Hashable, Iterator
from typing import Any

from converter.tracing.trace_type import TraceType

_EXACT_BY_EQUALITY = frozenset({type(None), bool, int, str, bytes, type})
_ARRAY_PROTOCOLS = ("__array__", "__array_namespace__", "__dlpack__")


def is_array(value: object) -> bool:
    """Whether `value` is some framework's array. Having a `shape` and a `dtype` is not enough."""
    cls = type(value)
    return (
        any(hasattr(cls, protocol) for protocol in _ARRAY_PROTOCOLS)
        and hasattr(value, "dtype")
        and hasattr(value, "shape")
    )


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def class_key(cls: Any) -> Hashable:
    """Identifies a class. Named tuples are often made anew, so they go by name and fields."""
    return (cls.__name__, tuple(cls._fields)) if is_named_tuple(cls) else cls


def split(value: Any, found: list[TraceType] | None) -> Hashable:
    """Appends the trace types in `value` to `found`, and returns a key for the rest.

    Two keys are equal only when code could not tell the values apart: `1` is not `True`, `0.0`
    is not `-0.0`, and a NaN is a NaN. With `found=None` the trace types are part of the key.
    """
    cls: Any = type(value)
    if cls in _EXACT_BY_EQUALITY:
        return cls, value
    if isinstance(value, TraceType):
        if found is None:
            return TraceType, value
        found.append(value)
        return TraceType
    if isinstance(value, tuple | list):
        return class_key(cls), tuple([split(item, found) for item in value])
    if isinstance(value, dict):
        return cls, tuple([(split(key, None), split(item, found)) for key, item in value.items()])
    return cls, _leaf_key(value)


def rebuild(value: Any, replacements: Iterator[TraceType]) -> Any:
    """Returns `value` with its trace types replaced, in the order that `split` found them."""
    if isinstance(value, TraceType):
        return next(replacements)
    if not isinstance(value, tuple | list | dict):
        return value
    old = list(value.values() if isinstance(value, dict) else value)
    new = [rebuild(item, replacements) for item in old]
    if all(before is after for before, after in zip(old, new, strict=True)):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), new)
    result: Any = copy.copy(value)  # Keeps a subclass's own state, such as a default factory.
    for key, item in zip(value if isinstance(value, dict) else range(len(new)), new, strict=True):
        result[key] = item
    return result


def _leaf_key(value: Any) -> Hashable:
    if isinstance(value, float):
        return value.hex()
    if isinstance(value, complex):
        return value.real.hex(), value.imag.hex()
    if isinstance(value, set | frozenset):
        return frozenset(split(item, None) for item in value)
    if isinstance(value, slice | range):
        return split((value.start, value.stop, value.step), None)
    if hasattr(type(value), "__dataclass_fields__") and value.__dataclass_params__.eq:
        return split([getattr(value, f.name) for f in dataclasses.fields(value) if f.compare], None)
    if is_array(value):  # `==` would compare element by element.
        host = value if hasattr(value, "tolist") else value.__array__()
        return str(value.dtype), tuple(value.shape), split(host.tolist(), None)
    if isinstance(value, numbers.Number) and not isinstance(value, numbers.Rational):
        return str(value)  # A decimal has NaNs, signed zeros and trailing zeros.
    try:
        hash(value)
    except TypeError:
        return _Unhashable(value)
    return (value,)


class _Unhashable:
    """Lets a value that has `==` but no hash be part of a key."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Unhashable) and (
            self.value is other.value or bool(self.value == other.value)
        )

    def __hash__(self) -> int:
        return hash(type(self.value))
