"""`do_not_convert`."""

from __future__ import annotations

import functools
from types import FunctionType, MethodType
from typing import Any, TypeVar

from converter.conversion.cache import runtime_of
from converter.conversion.callees import Callees
from converter.decorators import make_decorator
from converter.errors import is_generated
from converter.pyct import loader
from converter.python import callables, function_holders

T = TypeVar("T")
_DESCRIPTORS = (
    staticmethod, classmethod, property, functools.cached_property, functools.partialmethod,
    functools.singledispatchmethod,
)  # fmt: skip


def do_not_convert(target: T) -> T:
    """Mark a function, class or callable object, so that converted code calls it as it is.

    A class stands for its methods too. A function that `convert` has returned stays converted.
    """
    marked: T = _mark(target)
    return marked


def _mark(target: Any) -> Any:
    if isinstance(target, MethodType):
        _mark(target.__func__)
        return target
    if isinstance(target, _DESCRIPTORS):
        return function_holders.replacing(target, _mark)
    if not callable(target):
        raise TypeError(f"do_not_convert takes a callable, not {target!r}.")
    if isinstance(target, type):
        _mark_methods(target)
    elif type(target) is FunctionType and is_generated(target.__code__):
        target = _as_written(target)
    try:
        callables.leave_alone(target)
    except TypeError:  # It allows no weak reference.
        return _mark(make_decorator(target, lambda *args, **kwargs: target(*args, **kwargs)))
    Callees.forget(target)
    return target


def _mark_methods(kind: type) -> None:
    for name, member in list(vars(kind).items()):
        function = next(iter(function_holders.functions_in(member)), member)
        # A function that the class has only borrowed may have other callers.
        if type(function) is FunctionType and function.__qualname__.startswith(kind.__qualname__):
            if (marked := _mark(member)) is not member:
                type.__setattr__(kind, name, marked)


def _as_written(function: FunctionType) -> FunctionType:
    """For a function that was converted only because it is defined inside another."""
    place = function.__code__.co_name, function.__code__.co_firstlineno
    runtime = runtime_of(function)
    inner = runtime.program.original_inner if runtime else ()
    found = [code for code in inner if (code.co_name, code.co_firstlineno) == place]
    if len(found) == 1 and set(found[0].co_freevars) <= set(function.__code__.co_freevars):
        return loader.instantiate(found[0], function, {})
    return function
