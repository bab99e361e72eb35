"""`type_of`, and the types of the values that are not arrays."""

from __future__ import annotations

import dataclasses
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import Enum
from types import MethodType
from typing import Any, Self

from converter.tracing.components import class_key, is_array, is_named_tuple, split
from converter.tracing.tensor_spec import TensorSpec
from converter.tracing.trace_type import TraceType
from converter.tracing.type_spec import TypeSpec

_LITERALS = frozenset({type(None), bool, int, float, complex, str, bytes})


def type_of(value: object) -> TraceType:
    """The most specific trace type of `value`. A trace type, at any depth, stands for itself."""
    return _type_of(value, set())


TypeSpec._type_of = type_of


class _Singleton(TraceType):
    """A type with one value, and so without subtypes."""

    def is_subtype_of(self, other: TraceType) -> bool:
        return self == other

    def most_specific_common_supertype(self, others: Iterable[TraceType]) -> Self | None:
        return self if all(self == other for other in others) else None


class LiteralType(_Singleton):
    """The type of a value that is known by its class and content."""

    def __init__(self, value: object) -> None:
        self.value = value
        self._key = split(value, None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LiteralType) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"Literal[{self.value!r}]"


class IdentityType(_Singleton):
    """The type of one object. It does not keep the object alive, where Python allows that."""

    def __init__(self, value: object) -> None:
        self._id = id(value)
        self._name = getattr(value, "__qualname__", None) or f"{type(value).__name__} object"
        self._referent: Callable[[], object]
        try:
            self._referent = weakref.ref(value)
        except TypeError:
            self._referent = lambda: value

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        value = self._referent()  # Once it is dead, another object may have its id.
        return isinstance(other, IdentityType) and value is not None and value is other._referent()

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"<{self._name} at {self._id:#x}>"


class ContainerType(TypeSpec):
    """The type of a container: its class, its keys or field names if any, and its items' types."""

    def __init__(self, cls: type, keys: tuple[Any, ...] | None, items: Sequence[TraceType]) -> None:
        self.cls = cls
        self.keys = keys
        self.items = tuple(items)
        self._key = class_key(cls), len(self.items), split(keys, None)

    def serialize(self) -> tuple[Any, ...]:
        return self.cls, self.keys, self.items

    def _split(self) -> tuple[Hashable, Sequence[TraceType]]:
        return self._key, self.items

    def _with_types(self, types: Sequence[TraceType]) -> Self:
        return type(self)(self.cls, self.keys, types)

    def __repr__(self) -> str:
        if self.keys is None:
            return f"{self.cls.__name__}[{', '.join(map(str, self.items)) or '()'}]"
        pairs = zip(self.keys, self.items, strict=True)
        if issubclass(self.cls, Mapping):
            return f"{self.cls.__name__}[{', '.join(f'{key!r}: {item}' for key, item in pairs)}]"
        return f"{self.cls.__name__}({', '.join(f'{key}={item}' for key, item in pairs)})"


def _type_of(value: Any, enclosing: set[int]) -> TraceType:
    cls: Any = type(value)
    if cls in _LITERALS:
        return LiteralType(value)
    if isinstance(value, TraceType):
        return value
    if hasattr(cls, "__trace_type__"):
        declared = value.__trace_type__()
        if not isinstance(declared, TraceType):
            raise TypeError(
                f"{cls.__name__}.__trace_type__() must return a TraceType, not {declared!r}"
            )
        return declared
    contents = contents_of(value)
    if contents is not None:
        if id(value) in enclosing:
            raise ValueError(f"a {cls.__name__} that contains itself has no trace type")
        keys, items = contents
        enclosing.add(id(value))
        types = [_type_of(item, enclosing) for item in items]
        enclosing.remove(id(value))
        return ContainerType(cls, keys, types)
    if is_array(value):
        return TensorSpec(value.shape, value.dtype)
    if isinstance(value, set):
        return ContainerType(cls, None, [LiteralType(frozenset(value))])
    if isinstance(value, bytearray):
        return ContainerType(cls, None, [LiteralType(bytes(value))])
    if (cls.__eq__ is object.__eq__ and not isinstance(value, Enum)) or cls.__hash__ is None:
        return IdentityType(value)
    return LiteralType(value)


def contents_of(value: Any) -> tuple[tuple[Any, ...] | None, Iterable[Any]] | None:
    """The keys and items of a container, or `None` for any other value."""
    cls = type(value)
    if hasattr(cls, "__dataclass_fields__"):
        names = tuple(f.name for f in dataclasses.fields(value) if hasattr(value, f.name))
        return names, [getattr(value, name) for name in names]
    if isinstance(value, tuple | list | deque):
        return (cls._fields if is_named_tuple(cls) else None), value
    if isinstance(value, defaultdict):
        # What a missing key gives is part of the type; `...` reads as "any other key".
        return (*value, ...), [*value.values(), value.default_factory]
    if isinstance(value, Mapping):
        return tuple(value), value.values()
    if isinstance(value, slice):
        return ("start", "stop", "step"), (value.start, value.stop, value.step)
    if isinstance(value, MethodType):  # Made anew on each attribute access.
        return ("function", "self"), (value.__func__, value.__self__)
    return None
