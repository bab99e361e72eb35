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

from converter import conversion, library_calls, origins, wrappers
from converter.backends.protocol import Backend
from converter.backends.registry import Backends, as_instance
from converter.conversion import Role
from converter.dispatch import resolver_of
from converter.dispatch.operations import OVERLOADED, on_first_overload
from converter.errors import is_generated
from converter.options import Options
from converter.origins import HEAP_TYPE
from converter.pyct.errors import ConversionError, ConversionWarning, SourceUnavailable
from converter.pyct.limits import headroom
from converter.runtime import failures, introspection, overloads
from converter.runtime.namespace import Runtime
from converter.transformers.constructors import ReturnSelfTransformer, Unsuitable
from converter.transformers.context import Rejection

logger = logging.getLogger("converter")

_INTROSPECTION = {id(builtin): staged for builtin, staged in introspection.OVERLOADS.items()}
_OVERLOADS = {id(builtin): staged for builtin, staged in overloads.OVERLOADS.items()}
#: The builtins that `resolve` may replace.
_SPECIAL = {*_INTROSPECTION, *_OVERLOADS, *map(id, OVERLOADED)}
on_first_overload.append(lambda operation: _SPECIAL.add(id(operation)))

_CONSTRUCTOR = Role(first_passes=(ReturnSelfTransformer,))


class Entry:
    """A callee's converted form, or None if it runs as it is.

    The converted form shares the callee's closure and globals, which may lead back to the callee,
    so no table may hold it strongly. The entry holds itself instead: it lasts until the callee
    dies or the garbage collector next finds it, and is then rebuilt from the cached code.
    """

    __slots__ = ("__weakref__", "_self", "code", "fixed_for", "function", "is_final", "reason")

    def __init__(self, callee: FunctionType, function: Any, reason: str = "") -> None:
        self.code, self.function, self.reason = callee.__code__, function, reason
        #: A call needs nothing but `function`, or else the callee itself.
        self.is_final = bool(function) or not library_calls.is_adapted(callee)
        #: The code for which that holds with no further test. Defaults can be reassigned.
        has_defaults = function and (callee.__defaults__ or callee.__kwdefaults__)
        self.fixed_for = self.code if self.is_final and not has_defaults else None
        self._self: Entry | None = self

    def is_current(self, callee: FunctionType) -> bool:
        return (
            self.is_final
            and self.code is callee.__code__
            and self.function.__defaults__ is callee.__defaults__
            and self.function.__kwdefaults__ is callee.__kwdefaults__
        )

    def release(self) -> None:
        self._self = None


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

    def __init__(self, options: Options) -> None:
        self.options = options
        self.backends = Backends(tuple(map(as_instance, options.backends)))
        self.special: Container[int] = _SPECIAL
        #: The ids of immortal types whose instances are called as they are, such as `ufunc`.
        self.inert_types: set[int] = set()
        self.converted: dict[int, weakref.ref[Entry]] = {}
        self._watched: dict[int, weakref.ref[FunctionType]] = {}
        self._refused: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Callees.of, (self.options,)

    def resolve(self, callee: Any, runtime: Runtime) -> Any:
        """What to call, once, instead of `callee`."""
        if overload := _INTROSPECTION.get(id(callee)):
            return functools.partial(overload, runtime.program.ctx.namer.generated)
        is_special = id(callee) in _SPECIAL
        if (
            is_special or not runtime.plain or type(callee) is not type
        ) and self.backends.is_tracing():
            for backend in self.backends.tracing():
                if replacement := backend.intercept(callee, runtime.callback):
                    return replacement
            if overload := _OVERLOADS.get(id(callee)):
                return _dispatching(callee, functools.partial(overload, runtime))
        if is_special:
            return _dispatching(callee, callee)
        if issubclass(type(callee), type):
            return self._constructor(callee, runtime)
        return self._callable(callee, runtime)

    def callback(self, callee: Any, runtime: Runtime) -> Any:
        """What to call, any number of times, instead of `callee`."""
        if issubclass(type(callee), type) or id(callee) in _SPECIAL:
            return lambda *args, **kwargs: self.resolve(callee, runtime)(*args, **kwargs)
        return self._callable(callee, runtime)

    def _callable(self, callee: Any, runtime: Runtime) -> Any:
        kind = type(callee)
        if kind is FunctionType:
            if resolver := resolver_of(callee):
                return lambda *args, **kwargs: runtime.call(resolver(args, kwargs))(*args, **kwargs)
            return self._function(callee, runtime) or library_calls.adapt(callee, runtime)
        if kind is MethodType:
            if issubclass(type(callee.__self__), Backend):
                return callee
            if method := library_calls.array_method(callee, runtime):
                return method
            function = self.callback(callee.__func__, runtime)
            if function is not callee.__func__:
                return MethodType(function, callee.__self__)
            return self._by_backend(callee, runtime) or library_calls.adapt(callee, runtime)
        if kind is functools.partial:
            function = self.callback(callee.func, runtime)
            if function is callee.func:
                return callee
            return functools.partial(function, *callee.args, **callee.keywords)
        if kind is BuiltinFunctionType or wrappers.is_left_alone(callee):
            return callee
        if replacement := self._by_backend(callee, runtime):
            return replacement
        method = wrappers.special_method(kind, "__call__")
        if type(method) is FunctionType and (function := self._function(method, runtime)):
            return MethodType(function, callee)
        if not kind.__flags__ & HEAP_TYPE:
            self.inert_types.add(id(kind))
        return library_calls.adapt(callee, runtime)

    def _by_backend(self, callee: Any, runtime: Runtime) -> Any:
        for backend in self.backends.all():
            if replacement := backend.convert_object(callee, runtime.callback, explicit=False):
                return replacement
        return None

    def _constructor(self, kind: type, runtime: Runtime) -> Any:
        if wrappers.is_left_alone(kind) or not kind.__flags__ & HEAP_TYPE:
            return kind
        if wrappers.special_method(type(kind), "__call__") is not type.__call__:
            return self._callable(kind, runtime)
        new, init = (wrappers.special_method(kind, name) for name in ("__new__", "__init__"))
        if new is object.__new__ and not hasattr(kind, "__del__"):
            if type(init) is not FunctionType or getattr(kind, "__abstractmethods__", None):
                return kind
            if not self._function(init, runtime):
                return self._with_post_init(kind, init, runtime)
            try:
                # It returns the instance, so that no frame of ours stands between it and its caller.
                function = conversion.convert_function(init, self, _CONSTRUCTOR)
                return MethodType(function, object.__new__(kind))
            except (Unsuitable, ConversionError):
                pass
        methods = [getattr(method, "__func__", method) for method in (new, init)]
        if any(type(m) is FunctionType and self._function(m, runtime) for m in methods):
            return functools.partial(_construct, kind, runtime)
        return kind

    def _with_post_init(self, kind: type, init: FunctionType, runtime: Runtime) -> Any:
        """A dataclass's `__init__` has no source, so its call of `__post_init__` is not converted."""
        post_init = wrappers.special_method(kind, "__post_init__")
        if type(post_init) is not FunctionType or "__post_init__" not in init.__code__.co_names:
            return kind
        if not hasattr(kind, "__dataclass_fields__") or not kind.__dictoffset__:
            return kind
        converted = self._function(post_init, runtime)
        return functools.partial(_construct_dataclass, kind, init, converted) if converted else kind

    def _function(self, callee: FunctionType, runtime: Runtime) -> FunctionType | None:
        known = self.converted.get(id(callee))
        entry = known() if known else None
        if entry is None or entry.code is not callee.__code__:
            with headroom():  # A callee may first be met with the stack nearly full.
                entry = self._remember(callee, *self._convert(callee, runtime))
        function: FunctionType | None = entry.function
        if function is not None and entry.fixed_for is None and not entry.reason:
            function.__defaults__, function.__kwdefaults__ = (
                callee.__defaults__,
                callee.__kwdefaults__,
            )
        return function

    def _remember(self, callee: FunctionType, function: Any, reason: str) -> Entry:
        key, entry = id(callee), Entry(callee, function, reason)
        converted, watched = self.converted, self._watched

        def forget(_: object) -> None:
            watched.pop(key, None)
            if (known := converted.pop(key, None)) and (current := known()):
                current.release()

        watched[key] = weakref.ref(callee, forget)
        converted[key] = weakref.ref(entry)
        return entry

    def _convert(self, callee: FunctionType, runtime: Runtime) -> tuple[FunctionType | None, str]:
        code = callee.__code__
        if is_generated(code):
            return None, ""
        reason = self._refused.get(code) or self._reason_to_leave(callee)
        if reason is None:
            try:
                return conversion.convert_function(callee, self, Role()), ""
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
        elif rebuilt := wrappers.around_converted(
            callee, lambda inner: self._function(inner, runtime)
        ):
            return rebuilt, ""
        logger.debug("skipped: %s: %s", code.co_qualname, reason)
        return None, reason

    def _reason_to_leave(self, callee: FunctionType) -> str | None:
        module = callee.__globals__.get("__name__")
        library, chosen = origins.library_of_function(callee), self.options.chooses(module)
        if wrappers.is_left_alone(callee):
            return "it is marked with do_not_convert."
        if chosen is False:
            return f"`exclude` names its module, {module}."
        if (
            library == "converter"
            or chosen is None
            and library
            and not library_calls.is_container(callee)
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


def _construct(kind: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """What `type.__call__` does."""
    instance = runtime.call(kind.__new__)(kind, *args, **kwargs)
    if kind in type(instance).__mro__:
        init = wrappers.special_method(type(instance), "__init__")
        if hasattr(type(init), "__get__"):
            init = init.__get__(instance, type(instance))
        if (result := runtime.call(init)(*args, **kwargs)) is not None:
            raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def _construct_dataclass(kind: Any, init: Any, post_init: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = object.__new__(kind)
    attributes = vars(instance)

    def once(*values: Any) -> None:
        del attributes["__post_init__"]
        post_init(instance, *values)

    attributes["__post_init__"] = once
    init(instance, *args, **kwargs)
    return instance
