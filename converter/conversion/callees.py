"""Decides what converted code calls instead of each callee."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable, MutableMapping
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends, as_instance
from converter.conversion import cache, constructors
from converter.conversion.cache import Role
from converter.conversion.entries import Replacement, Table
from converter.decorators import Decorator
from converter.dispatch import resolver_of
from converter.dispatch.operations import REPLACED, dispatching
from converter.errors import is_generated
from converter.options import Options
from converter.pyct import locks
from converter.pyct.errors import ConversionError, ConversionWarning, SourceUnavailable
from converter.pyct.limits import headroom
from converter.python import callables, origins
from converter.python.origins import HEAP_TYPE
from converter.runtime.core import failures
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library import numba
from converter.runtime.library.calling import framework_calls, handed_numbers, registry
from converter.runtime.library.calling.calls import Forwarded
from converter.runtime.library.stdlib import introspection
from converter.runtime.plain import PlainRuntime
from converter.transformers.forms.context import Rejection

REPLACED.update(introspection.OVERLOADS)

_AUTOGRAPHS_EXEMPTION = "do_not_convert.<locals>.wrapper"


class Callees:
    """Shared by all the code that was converted with one set of options."""

    _all: weakref.WeakValueDictionary[Options, Callees] = weakref.WeakValueDictionary()
    _lock = locks.lock()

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
                callees._staging_table.discard(callee)

    def __init__(self, options: Options) -> None:
        self.options = options
        self.backends = Backends(tuple(map(as_instance, options.backends)))
        #: The ids of immortal types whose instances are called as they are, such as `ufunc`.
        self.inert_types: set[int] = set()
        #: What to call instead of each function: its plain form, and its staging form.
        self.table, self._staging_table = Table(), Table()
        #: Why, by file: equal code from another file may have a source.
        self._refused: MutableMapping[CodeType, dict[str, str]] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Callees.of, (self.options,)

    def resolve(self, callee: Any, runtime: Runtime) -> Any:
        """What to call, once, instead of `callee`."""
        if overload := introspection.OVERLOADS.get(id(callee)):
            return functools.partial(overload, callee, runtime.program.ctx.namer.generated)
        if id(callee) in REPLACED:
            return dispatching(callee, callee)
        if issubclass(type(callee), type):
            return self._constructor(callee, runtime)
        if type(callee) is MethodWrapperType and callee.__name__ == "__call__":
            kind: Any = callee.__self__
            if issubclass(type(kind), type) and callee.__objclass__ is type:
                # A metaclass calls `super().__call__`.
                made = constructors.constructor(kind, self._function, runtime)
                return callee if made is kind else made
        return self._callable(callee, runtime)

    def quick_call(self, runtime: Runtime) -> Callable[[Any], Any]:
        """`resolve`, for use while nothing is being traced."""
        table, special, inert = self.table, REPLACED, self.inert_types
        recent = table.recent.get
        # A `with` may begin a trace, and then a callee has to ask whether one is under way.
        may_trace = runtime.program.ctx.holds_with

        def call(callee: Any) -> Any:
            kind = type(callee)
            if kind is FunctionType:
                if (entry := recent(callee)) is None or entry.code is not callee.__code__:
                    entry = table.final(callee)
                if entry is not None:
                    return (entry.function if may_trace else entry.direct) or callee
            elif kind is MethodType:
                if type(function := callee.__func__) is FunctionType:
                    if (entry := recent(function)) is None or entry.code is not function.__code__:
                        entry = table.final(function)
                    if entry is not None and entry.direct is not None:
                        form: Any = entry.function if may_trace else entry.direct
                        return MethodType(form, callee.__self__)
            elif kind is BuiltinFunctionType or id(kind) in inert:
                if id(callee) not in special:
                    return callee
            elif kind is type and not callee.__flags__ & HEAP_TYPE and id(callee) not in special:
                return callee
            return self.resolve(callee, runtime)

        return call

    def converts(self, function: object, runtime: Runtime) -> bool:
        """Whether calling `function` from converted code runs converted code."""
        if type(function) is not FunctionType:
            return False
        if is_generated(function.__code__):
            return True
        return self._reason_to_leave(function) is None and bool(self._function(function, runtime))

    @staticmethod
    def is_overloaded(callee: object) -> bool:
        is_ours = id(callee) in REPLACED or registry.overload_of(callee) is not None
        return is_ours or numba.is_compiled(callee)

    def own(self, function: Any) -> FunctionType:
        """One of the runtime's own functions, converted."""
        return cache.convert_function(function, self, Role(), is_staging=True)

    def callback(self, callee: object, runtime: Runtime) -> Any:
        """What to call, any number of times, instead of `callee`."""
        if id(callee) in introspection.OVERLOADS:  # It looks at its caller's frame.
            return self.resolve(callee, runtime)
        # Unconverted code must be given the stand-in of a table, or be refused.
        is_watched = state.session.lent and origins.library_of_callee(callee) not in (
            None,
            "converter",
        )
        if not (issubclass(type(callee), type) or self.is_overloaded(callee) or is_watched):
            found, method = (
                self._callable(callee, runtime),
                callables.special_method(type(callee), "__call__"),
            )
            if found is not callee or not any(map(handed_numbers.is_watched, (callee, method))):
                return found
        return Forwarded(runtime.staging if isinstance(runtime, PlainRuntime) else runtime, callee)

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
            replacement = self.by_backend(callee, runtime.callback, explicit=False)
            return replacement or framework_calls.adapt(callee, runtime)
        if kind in (BuiltinFunctionType, Forwarded) or callables.is_left_alone(callee):
            return callee
        if kind is staticmethod:
            return self.callback(callee.__func__, runtime)
        if kind is functools.partial:
            function = self.callback(callee.func, runtime)
            if function is callee.func:
                return callee
            return functools.partial(function, *callee.args, **callee.keywords)
        if replacement := self.by_backend(callee, runtime.callback, explicit=False):
            return replacement
        method = callables.special_method(kind, "__call__")
        if method is Decorator.__call__:
            return self.callback(callee.__wrapped__, runtime)
        if type(method) is FunctionType and (function := self._function(method, runtime)):
            return MethodType(function, callee)
        if not kind.__flags__ & HEAP_TYPE:
            self.inert_types.add(id(kind))
        return framework_calls.adapt(callee, runtime)

    def by_backend(self, callee: object, convert: Callable[[Any], Any], explicit: bool) -> Any:
        """The first back end's answer, or None. A model may have a length, and so be false."""
        found = (b.convert_object(callee, convert, explicit=explicit) for b in self.backends.all())
        return next((answer for answer in found if answer is not None), None)

    def _constructor(self, kind: type, runtime: Runtime) -> Any:
        if callables.is_left_alone(kind) or not kind.__flags__ & HEAP_TYPE:
            return kind
        if callables.special_method(type(kind), "__call__") is not type.__call__:
            return self._callable(kind, runtime)
        return constructors.constructor(kind, self._function, runtime)

    def _function(self, callee: FunctionType, runtime: Runtime) -> FunctionType | None:
        # A lambda has no scope to begin a session, should it be kept and called in a later trace.
        is_staging = state.scope_depth and callee.__code__.co_name != "<lambda>"
        table = self._staging_table if is_staging else self.table
        entry = table.get(callee)
        if entry is None:
            with headroom():  # A callee may first be met with the stack nearly full.
                entry = Replacement(callee, *self._convert(callee, runtime, bool(is_staging)))
            table.add(callee, entry)
        self._met(callee, entry)
        return entry.function

    def _met(self, callee: FunctionType, entry: Replacement) -> None:
        """For `explain`."""

    def _convert(
        self, callee: FunctionType, runtime: Runtime, is_staging: bool
    ) -> tuple[FunctionType | None, str]:
        code = callee.__code__
        if is_generated(code):
            return None, ""
        reason = self._refused.get(code, {}).get(code.co_filename) or self._reason_to_leave(callee)
        if reason is None:
            try:
                return cache.convert_function(callee, self, Role(), is_staging), ""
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
            self._refused.setdefault(code, {})[code.co_filename] = reason
        if origins.library_of_function(callee) is None:
            failures.unconverted[code] = reason
        elif vars(callee).get("_is_torch_compile"):
            pass  # Dynamo will read the function inside, and cannot follow a converted callee.
        elif code.co_qualname == _AUTOGRAPHS_EXEMPTION:
            reason = "it is marked with AutoGraph's do_not_convert."
        elif rebuilt := callables.around_converted(
            callee, lambda inner: self._function(inner, runtime)
        ):
            return rebuilt, ""
        cache.logger.debug("skipped: %s: %s", code.co_qualname, reason)
        return None, reason

    def _reason_to_leave(self, callee: FunctionType) -> str | None:
        module = callee.__globals__.get("__name__")
        library, chosen = origins.library_of_function(callee), self.options.chooses(module)
        if library == "converter" and callee.__globals__.get("IS_CONVERTED"):
            return None  # One of our modules that are written to be staged.
        if callables.is_left_alone(callee):
            return "it is marked with do_not_convert."
        if chosen is False:
            return f"`exclude` names its module, {module}."
        is_librarys = chosen is None and library and not framework_calls.is_converted(callee)
        if is_librarys or library == "converter":
            return f"it belongs to {library}."
        if chosen is None and not self.options.recursive:
            return "its caller was converted with recursive=False."
        return None
