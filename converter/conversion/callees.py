"""Decides what converted code calls instead of each callee."""

from __future__ import annotations

import functools
import logging
import threading
import warnings
import weakref
from collections.abc import Callable, Container
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends, as_instance
from converter.conversion import cache, constructors
from converter.conversion.cache import Role
from converter.conversion.entries import Entry, Table
from converter.decorators import Decorator
from converter.dispatch import resolver_of
from converter.dispatch.operations import OVERLOADED, on_first_overload
from converter.errors import is_generated
from converter.options import Options
from converter.pyct.errors import ConversionError, ConversionWarning, SourceUnavailable
from converter.pyct.limits import headroom
from converter.python import callables, origins
from converter.python.origins import HEAP_TYPE
from converter.runtime.core import failures
from converter.runtime.library import framework_calls, introspection, overloads
from converter.runtime.namespace import Runtime
from converter.transformers.context import Rejection

logger = logging.getLogger("converter")

_INTROSPECTION = {id(builtin): staged for builtin, staged in introspection.OVERLOADS.items()}
_OVERLOADS = {id(builtin): staged for builtin, staged in overloads.OVERLOADS.items()}
#: The builtins that `resolve` may replace.
_SPECIAL = {*_INTROSPECTION, *_OVERLOADS, *map(id, OVERLOADED)}
#: Those of them that it may replace while nothing is being traced.
_ALWAYS_SPECIAL = {*_INTROSPECTION, *map(id, OVERLOADED)}
on_first_overload.append(lambda operation: _SPECIAL.add(id(operation)))
on_first_overload.append(lambda operation: _ALWAYS_SPECIAL.add(id(operation)))


class Callees:
    """Shared by all the code that was converted with one set of options."""

    _all: weakref.WeakValueDictionary[Options, Callees] = weakref.WeakValueDictionary()
    _lock = threading.Lock()

    @classmethod
    def of(cls, options: Options) -> Callees:
        with cls._lock:
            callees = cls._all.get(options)
            if callees is None:
                callees = cls._all[options] = cls(options)
            return callees

    @classmethod
    def forget(cls, callee: object) -> None:
        """Have the next call of `callee` decided anew."""
        with cls._lock:
            for callees in cls._all.values():
                callees.table.discard(callee)

    def __init__(self, options: Options) -> None:
        self.options = options
        self.backends = Backends(tuple(map(as_instance, options.backends)))
        self.special: Container[int] = _ALWAYS_SPECIAL
        #: The ids of immortal types whose instances are called as they are, such as `ufunc`.
        self.inert_types: set[int] = set()
        self.table = Table()
        self._refused: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Callees.of, (self.options,)

    def resolve(self, callee: Any, runtime: Runtime) -> Any:
        """What to call, once, instead of `callee`."""
        if overload := _INTROSPECTION.get(id(callee)):
            return functools.partial(overload, runtime.program.ctx.namer.generated)
        if self.backends.is_tracing():
            for backend in self.backends.tracing():
                if replacement := backend.intercept(callee, runtime.callback):
                    return replacement
            if overload := _OVERLOADS.get(id(callee)):
                return _dispatching(callee, functools.partial(overload, runtime))
            if type(callee) is BuiltinFunctionType:
                if overload := overloads.METHODS.get((type(callee.__self__), callee.__name__)):
                    return functools.partial(overload, runtime, callee.__self__)
        if id(callee) in _SPECIAL:
            return _dispatching(callee, callee)
        if issubclass(type(callee), type):
            return self._constructor(callee, runtime)
        return self._callable(callee, runtime)

    @staticmethod
    def is_overloaded(callee: Any) -> bool:
        return id(callee) in _SPECIAL

    def own(self, function: Any) -> FunctionType:
        """One of the runtime's own functions, converted."""
        return cache.convert_function(function, self, Role())

    def callback(self, callee: Any, runtime: Runtime) -> Any:
        """What to call, any number of times, instead of `callee`."""
        if id(callee) in _INTROSPECTION:  # It looks at its caller's frame.
            return self.resolve(callee, runtime)
        if issubclass(type(callee), type) or id(callee) in _SPECIAL:
            return lambda *args, **kwargs: self.resolve(callee, runtime)(*args, **kwargs)
        return self._callable(callee, runtime)

    def _callable(self, callee: Any, runtime: Runtime) -> Any:
        kind = type(callee)
        if kind is FunctionType:
            if resolver := resolver_of(callee):
                return lambda *args, **kwargs: runtime.call(resolver(args, kwargs))(*args, **kwargs)
            return self._function(callee, runtime) or framework_calls.adapt(callee, runtime)
        if kind is MethodType:
            if type.__subclasscheck__(Backend, type(callee.__self__)):
                return callee
            if callee.__func__ is Decorator.__call__:  # Through `super()`.
                return self.callback(callee.__self__.__wrapped__, runtime)
            if method := framework_calls.array_method(callee, runtime):
                return method
            function = self.callback(callee.__func__, runtime)
            if function is not callee.__func__:
                return MethodType(function, callee.__self__)
            return self._by_backend(callee, runtime) or framework_calls.adapt(callee, runtime)
        if kind is BuiltinFunctionType or callables.is_left_alone(callee):
            return callee
        if kind is staticmethod:
            return self.callback(callee.__func__, runtime)
        if kind is functools.partial:
            function = self.callback(callee.func, runtime)
            if function is callee.func:
                return callee
            return functools.partial(function, *callee.args, **callee.keywords)
        if replacement := self._by_backend(callee, runtime):
            return replacement
        method = callables.special_method(kind, "__call__")
        if method is Decorator.__call__:
            return self.callback(callee.__wrapped__, runtime)
        if type(method) is FunctionType and (function := self._function(method, runtime)):
            return MethodType(function, callee)
        if not kind.__flags__ & HEAP_TYPE:
            self.inert_types.add(id(kind))
        return framework_calls.adapt(callee, runtime)

    def _by_backend(self, callee: Any, runtime: Runtime) -> Any:
        for backend in self.backends.all():
            if replacement := backend.convert_object(callee, runtime.callback, explicit=False):
                return replacement
        return None

    def _constructor(self, kind: type, runtime: Runtime) -> Any:
        if callables.is_left_alone(kind) or not kind.__flags__ & HEAP_TYPE:
            return kind
        if callables.special_method(type(kind), "__call__") is not type.__call__:
            return self._callable(kind, runtime)
        return constructors.constructor(kind, self._function, runtime)

    def _function(self, callee: FunctionType, runtime: Runtime) -> FunctionType | None:
        entry = self.table.get(callee)
        if entry is None:
            with headroom():  # A callee may first be met with the stack nearly full.
                entry = self._entry(callee, runtime)
            self.table.add(callee, entry)
        return entry.function

    def _entry(self, callee: FunctionType, runtime: Runtime) -> Entry:
        return Entry(callee, *self._convert(callee, runtime))

    def _convert(self, callee: FunctionType, runtime: Runtime) -> tuple[FunctionType | None, str]:
        code = callee.__code__
        if is_generated(code):
            return None, ""
        reason = self._refused.get(code) or self._reason_to_leave(callee)
        if reason is None:
            try:
                return cache.convert_function(callee, self, Role()), ""
            except SourceUnavailable as error:
                reason = str(error)
            except ConversionError as error:
                if self.options.strict or isinstance(error, Rejection):
                    raise
                reason = str(error)
                message = f"`{code.co_qualname}` runs unconverted. {reason}"
                warnings.warn_explicit(
                    message, ConversionWarning, code.co_filename, code.co_firstlineno
                )
            self._refused[code] = reason
        if origins.library_of_function(callee) is None:
            failures.unconverted[code] = reason
        elif vars(callee).get("_is_torch_compile"):
            pass  # Dynamo will read the function inside, and cannot follow a converted callee.
        elif rebuilt := callables.around_converted(
            callee, lambda inner: self._function(inner, runtime)
        ):
            return rebuilt, ""
        logger.debug("skipped: %s: %s", code.co_qualname, reason)
        return None, reason

    def _reason_to_leave(self, callee: FunctionType) -> str | None:
        module = callee.__globals__.get("__name__")
        library, chosen = origins.library_of_function(callee), self.options.chooses(module)
        if callables.is_left_alone(callee):
            return "it is marked with do_not_convert."
        if chosen is False:
            return f"`exclude` names its module, {module}."
        if (
            library == "converter"
            or chosen is None
            and library
            and not framework_calls.is_container(callee)
        ):
            return f"it belongs to {library}."
        if chosen is None and not self.options.recursive:
            return "its caller was converted with recursive=False."
        return None


def _dispatching(operation: Any, fallback: Callable[..., Any]) -> Callable[..., Any]:
    dispatcher = OVERLOADED.get(operation)
    if dispatcher is None:
        return fallback

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        result = dispatcher.dispatch(args, kwargs)
        return fallback(*args, **kwargs) if result is NotImplemented else result

    return dispatch
