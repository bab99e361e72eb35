"""The standard library's objects that hold functions: properties, partials and their like."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from converter.python.callables import CACHED


def functions_in(holder: object) -> list[Any]:
    """Nothing, if `holder` is not one of these."""
    if isinstance(holder, staticmethod | classmethod):
        return [holder.__func__]
    if isinstance(holder, property):
        return [f for f in (holder.fget, holder.fset, holder.fdel) if f is not None]
    if isinstance(holder, functools.partial | functools.partialmethod | functools.cached_property):
        return [holder.func]
    if isinstance(holder, functools.singledispatchmethod):
        return [holder.func, *holder.dispatcher.registry.values()]
    return [holder.__wrapped__] if isinstance(holder, CACHED) else []


def replacing(holder: object, replace: Callable[[Any], Any]) -> Any:
    """`holder` around `replace(function)` for each of its functions; a copy, if any is new."""
    old = functions_in(holder)
    new = list(map(replace, old))
    if all(map(operator.is_, old, new)):
        return holder
    rebuilt = _round(holder, new)
    for name, value in getattr(holder, "__dict__", {}).items():
        vars(rebuilt).setdefault(name, value)
    return rebuilt


def _round(holder: Any, functions: list[Any]) -> Any:
    """Past the constructor of a subclass, whose parameters could be any."""
    kind, first = type(holder), functions[0]
    if issubclass(kind, functools.partial):
        return functools.partial.__new__(kind, first, *holder.args, **holder.keywords)
    if kind is CACHED:
        return functools.lru_cache(**holder.cache_parameters())(first)
    base: Any = next(
        (b for b in (property, staticmethod, classmethod) if issubclass(kind, b)), None
    )
    if base is property:
        accessors = holder.fget, holder.fset, holder.fdel
        functions = [f if f is None else functions.pop(0) for f in accessors] + [holder.__doc__]
    if base is not None:
        rebuilt = base.__new__(kind, *functions)
        base.__init__(rebuilt, *functions)
        return rebuilt
    rebuilt = object.__new__(kind)
    rebuilt.func = first
    if issubclass(kind, functools.singledispatchmethod):
        functools.singledispatchmethod.__init__(rebuilt, first)
        for case, function in zip(holder.dispatcher.registry, functions[1:], strict=True):
            rebuilt.register(case, function)
    return rebuilt
