"""Callees that report: converted ones through a pass, and the others with the reason."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from converter import api
from converter.compiled.function import Function
from converter.conversion import cache
from converter.conversion.callees import Callees
from converter.conversion.entries import Replacement
from converter.errors import Location, is_generated
from converter.explanation.reporting import ReportingTransformer
from converter.options import Options
from converter.python import callables, origins
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import observe


class WatchedCallees(Callees):
    @classmethod
    def beside(cls, options: Options) -> Callees:
        """Converts as `options` do, and reports. The user's passes never see the reports."""
        return cls.of(dataclasses.replace(options, passes=(*options.passes, ReportingTransformer)))

    def quick_call(self, runtime: Runtime) -> Callable[[Any], Any]:
        """Every call has to be reported, so none takes the fast path."""
        return functools.partial(self.resolve, runtime=runtime)

    def _convert(
        self, callee: FunctionType, runtime: Runtime, is_staging: bool
    ) -> tuple[FunctionType | None, str]:
        own = api.callees_of(callee) if is_generated(callee.__code__) else None
        if own is None or isinstance(own, WatchedCallees):
            return super()._convert(callee, runtime, is_staging)
        if original := api.original_of(callee):
            watched = self.beside(own.options)
            return cache.convert_function(original, watched, cache.Role()), ""
        return None, "it was converted earlier, with the function around it. Explain that one."

    def _met(self, callee: FunctionType, entry: Replacement) -> None:
        if entry.reason:
            is_users = origins.library_of_function(callee) is None
            # A library's class or object is reported under its own name, not as `__call__`.
            if is_users or not callee.__name__.startswith("__"):
                _report(callee, entry.reason, is_users)

    def resolve(self, callee: object, runtime: Runtime) -> Any:
        callee = as_python(callee)
        inner = callee
        while isinstance(inner, functools.partial | MethodType):
            inner = inner.func if isinstance(inner, functools.partial) else inner.__func__
        replacement = super().resolve(callee, runtime)
        if type(inner) is not FunctionType and not self.is_overloaded(inner):
            _report_object(inner, is_replaced=replacement is not callee)
        return replacement


def as_python(callee: object) -> Any:
    """What a `function` or a Numba dispatcher was made from. Compiled code cannot report."""
    if type(callee) is MethodType and isinstance(callee.__func__, Function):
        return MethodType(as_python(callee.__func__), callee.__self__)
    if isinstance(callee, Function):
        return callee.__wrapped__
    is_numbas = type(callee).__module__.partition(".")[0] == "numba"
    return getattr(callee, "py_func", callee) if is_numbas else callee


def _report_object(callee: Any, is_replaced: bool) -> None:
    """Reports a callable that is not a Python function, unless it is one of Python's builtins."""
    kind = callee if isinstance(callee, type) else type(callee)
    library = origins.library_of_class(kind)
    wrapped = getattr(callee, "__wrapped__", None) if library and kind is not callee else None
    if callables.is_left_alone(callee):
        _report(callee, "it is marked with do_not_convert.", is_users=True)
    elif kind is BuiltinFunctionType:
        owner = callee.__self__
        home = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
        if (callee.__module__ or home) != "builtins":
            _report(callee, "it is not written in Python.", is_users=False)
    elif type(wrapped) is FunctionType and not origins.library_of_function(wrapped):
        if not is_replaced:
            reason = f"{library} wraps it, and calls it itself. Explain it on its own."
            _report(wrapped, reason, is_users=True)
    elif library and kind.__module__ != "builtins":
        owner = type(wrapped) is FunctionType and origins.library_of_function(wrapped)
        _report(callee, f"it belongs to {owner or library}.", is_users=False)


def _report(callee: object, reason: str, is_users: bool) -> None:
    is_library_call = not is_users and isinstance(callee, BuiltinFunctionType | FunctionType)
    name = getattr(callee, "__name__" if is_library_call else "__qualname__", None)
    name = name or getattr(callee, "__name__", type(callee).__name__)
    caller = Location.current() if is_users else None
    observe("left alone", str(name).rpartition("<locals>.")[2], reason=reason, caller=caller)
