"""The dispatchable classes, and a cache for answers that depend on them."""

from __future__ import annotations

import functools
import sys
import weakref
from abc import ABCMeta, get_cache_token
from collections.abc import Callable
from typing import Generic, TypeVar

from converter.pyct import locks

_Class = TypeVar("_Class", bound=type)
_Answer = TypeVar("_Answer")

# Replaced, never changed: readers need no lock, and its identity dates a cached answer.
_registered: tuple[weakref.ref[type], ...] = ()
_registered_by_value: tuple[weakref.ref[type], ...] = ()
_registering = locks.lock()


def register_dispatchable_type(cls: _Class) -> _Class:
    """Lets instances of `cls` and of its subclasses select an overload. Returns `cls`."""
    global _registered, _registered_by_value
    if not isinstance(cls, type):
        raise TypeError(f"register_dispatchable_type takes a class, not {cls!r}")
    try:
        issubclass(object, cls)
    except TypeError as error:  # It would fail in every later dispatch.
        raise TypeError(f"{cls.__qualname__} cannot be dispatchable: {error}") from None
    with _registering:
        others = [ref for ref in _registered if ref() is not None and ref() is not cls]
        _registered = (*others, weakref.ref(cls))
        _registered_by_value = tuple(ref for ref in _registered if looks_at_instances(ref()))
    return cls


def looks_at_instances(cls: type | None) -> bool:
    """Whether `isinstance` may say more than `issubclass`, as it does for `jax.Array`."""
    test = getattr(type(cls), "__instancecheck__", type.__instancecheck__)
    return test not in (type.__instancecheck__, ABCMeta.__instancecheck__)


def is_dispatchable_by_value(value: object) -> bool:
    """Whether a registered class that looks at instances takes `value` for one of its own."""
    for ref in _registered_by_value:
        cls = ref()
        if cls is not None and isinstance(value, cls):
            return True
    return False


class ClassCache(Generic[_Answer]):
    """Remembers an answer per class, until the class dies or any class is registered anywhere."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[_Answer, object, object, weakref.ref[type]]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, cls: type, compute: Callable[[type], _Answer]) -> _Answer:
        # PyTorch's tracer can follow the computation, but not the cache.
        compiler = sys.modules.get("torch.compiler")
        if hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling():  # type: ignore[union-attr]
            return compute(cls)
        # Read before computing, so that a registration meanwhile leaves the entry out of date.
        registered, abc_token = _registered, get_cache_token()
        entry = self._entries.get(id(cls))
        if entry is not None and entry[1] is registered and entry[2] == abc_token:
            return entry[0]
        answer, evict = compute(cls), functools.partial(self._entries.pop, id(cls))
        self._entries[id(cls)] = answer, registered, abc_token, weakref.ref(cls, evict)
        return answer


_dispatchable: ClassCache[bool] = ClassCache()


def is_dispatchable_type(cls: type) -> bool:
    """Whether `cls` is a registered class or a subclass of one."""
    return _dispatchable.get(cls, _has_registered_base)


def _has_registered_base(cls: type) -> bool:
    for ref in _registered:
        base = ref()
        if base is not None and issubclass(cls, base):
            return True
    return False
