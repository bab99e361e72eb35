"""What converted code does on ordinary values: decide, as cheaply as can be, to do nothing.

These are closures, not methods, because a cell is quicker to read than an attribute.
"""

from __future__ import annotations

import builtins
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from converter.dispatch.operations import OVERLOADED, on_first_overload
from converter.python.origins import HEAP_TYPE
from converter.transformers.calls import INLINE_BUILTINS
from converter.transformers.inline_tests import PLAIN_TYPES

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime

#: Generated code uses values of these types, and the builtins in this module, with no call to us.
#: Both are emptied while any thread is tracing, which sends it down the slow paths.
PLAIN = set(PLAIN_TYPES)
IDLE_BUILTINS = ModuleType("idle")
_tracing_threads: set[int] = set()
_lock = threading.Lock()


def set_tracing(is_tracing: bool) -> None:
    with _lock:
        (_tracing_threads.add if is_tracing else _tracing_threads.discard)(threading.get_ident())
        _refresh()


def _refresh(_: object = None) -> None:
    if _tracing_threads:
        PLAIN.clear()
    else:
        PLAIN.update(PLAIN_TYPES)
    for name, builtin in _BUILTINS.items():
        is_idle = not _tracing_threads and builtin not in OVERLOADED
        setattr(IDLE_BUILTINS, name, builtin if is_idle else _lock)  # No callee is that.


_BUILTINS = {name: getattr(builtins, name) for name in INLINE_BUILTINS}
_refresh()
on_first_overload.append(_refresh)


class _IdleScope:
    """Enters and exits in C, with no Python frame. `__prepare__` takes anything and gives `{}`."""

    __enter__ = __exit__ = type.__prepare__


IDLE_SCOPE = _IdleScope()
#: By any name, looked up in C.
IDLE_SCOPES: defaultdict[str, _IdleScope] = defaultdict(lambda: IDLE_SCOPE)


def make_traced(runtime: Runtime) -> Callable[[Any], bool]:
    ordinary, tracer = runtime.backends.ordinary, runtime.backends.tracer

    def traced(value: Any) -> bool:
        return type(value) not in ordinary and tracer(value) is not None

    return traced


def make_function_scope(runtime: Runtime) -> Callable[[str], Any]:
    backends, modules = runtime.backends, sys.modules

    def function_scope(name: str) -> Any:
        if len(modules) == backends.modules_seen:
            if not backends.probes:
                return IDLE_SCOPE
            for is_tracing in backends.probes:
                if is_tracing():
                    break
            else:
                return IDLE_SCOPE
        return runtime.enter_scope(name, sys._getframe(1))

    return function_scope


def make_call(runtime: Runtime) -> Callable[[Any], Any]:
    callees = runtime.callees
    recent, special, inert = callees.table.recent.get, callees.special, callees.inert_types

    def call(callee: Any) -> Any:
        """What to call instead of `callee`. The call itself is made in the user's frame."""
        if PLAIN:
            kind = type(callee)
            if kind is FunctionType:
                if (entry := recent(callee)) is not None and entry.code is callee.__code__:
                    return entry.direct or callee
                if entry := callees.table.final(callee):
                    return entry.direct or callee
            elif kind is MethodType:
                if type(function := callee.__func__) is FunctionType:
                    if (entry := recent(function)) is None or entry.code is not function.__code__:
                        entry = callees.table.final(function)
                    if entry is not None and entry.direct is not None:
                        return MethodType(entry.direct, callee.__self__)
            elif kind is BuiltinFunctionType or id(kind) in inert:
                if id(callee) not in special:
                    return callee
            elif kind is type and not callee.__flags__ & HEAP_TYPE and id(callee) not in special:
                return callee
        return callees.resolve(callee, runtime)

    return call


def make_items(runtime: Runtime) -> Callable[[Any], Any]:
    ordinary, plain = runtime.backends.ordinary, PLAIN

    def items(container: Any) -> Any:
        kind = type(container)
        if kind in plain or (plain and kind in ordinary and not OVERLOADED):
            return container
        return runtime.stand_in(container)

    return items
