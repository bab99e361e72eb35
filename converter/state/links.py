"""What an object leads to, other than through its attributes and items."""

from __future__ import annotations

import contextlib
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

from converter.python import references

_VIEWS = frozenset(
    type(view) for mapping in (dict[Any, Any](), OrderedDict[Any, Any]())
    for view in (mapping.keys(), mapping.values(), mapping.items())
)  # fmt: skip


def links_of(value: Any) -> Iterable[Any]:
    """An empty tuple, if its kind has none."""
    kind = type(value)
    if issubclass(kind, defaultdict):
        return [*dict.keys(value), value.default_factory]
    if issubclass(kind, dict):
        return dict.keys(value)
    if issubclass(kind, set | frozenset):
        return (set if issubclass(kind, set) else frozenset).__iter__(value)
    if issubclass(kind, BaseException):
        return list(value.args)
    if issubclass(kind, weakref.ref):
        return [weakref.ref.__call__(value)]
    if issubclass(kind, weakref.WeakKeyDictionary | weakref.WeakValueDictionary):
        return [part for pair in value.items() for part in pair]
    if issubclass(kind, weakref.WeakSet):
        return list(value)
    if kind in _VIEWS:
        return references.children(value)
    if kind is MappingProxyType:
        # Not the dict itself, which may be a class's, and must not be written to.
        mapping = references.children(value)[0]
        return [*mapping, *mapping.values()] if type(mapping) is dict else [mapping]
    with contextlib.suppress(ReferenceError, ValueError):  # It is dead, or released.
        if kind in weakref.ProxyTypes:
            return [getattr(value.__repr__, "__self__", None)]
        if kind is memoryview:
            return [value.obj]
    return ()
