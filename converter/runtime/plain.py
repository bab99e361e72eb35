"""`ag__` in the plain form: it decides, as cheaply as can be, to do nothing.

Its parts are closures and not methods, because a cell is quicker to read than an attribute.
"""

from __future__ import annotations

import copy
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.dispatch.operations import INTACT, OVERLOADED
from converter.pyct import locks
from converter.runtime import hand_over
from converter.runtime.core.context import Callees, Runtime
from converter.runtime.core.frames import Cells
from converter.runtime.core.program import Program
from converter.runtime.library.syntax import items
from converter.runtime.namespace import StagingRuntime
from converter.runtime.scopes import IDLE_SCOPE
from converter.runtime.values import aliases, sequences
from converter.transformers.forms.plain import PLAIN_TYPES

#: By any name, looked up in C.
_IDLE_SCOPES: defaultdict[str, object] = defaultdict(lambda: IDLE_SCOPE)


class PlainRuntime(Runtime):
    def __init__(self, program: Program, callees: Callees, is_entry: bool = False) -> None:
        """`is_entry`: the user has converted this function by name."""
        super().__init__(program, callees)
        self.is_entry = is_entry
        self.type = type  # Generated code cannot name a builtin: the user may have rebound it.
        self.plain, self.builtins = PLAIN_TYPES, INTACT
        self.function_scope = _IDLE_SCOPES.__getitem__
        self.tracing: Callable[[], bool] = _make_tracing(self.backends)
        self.call = callees.quick_call(self)
        self.items = _make_items(self)

        def to_staging_form(number: int, cells: Cells = None) -> Callable[..., Any]:
            adopts = is_entry and number == 0
            return hand_over.staging_form(self.staging, sys._getframe(1), number, cells, adopts)

        self.hand_over = hand_over.or_leave_dynamo(to_staging_form)

    def __reduce__(self) -> tuple[Any, ...]:
        return PlainRuntime, (self.program, self.callees, self.is_entry)

    @locks.cached_property
    def staging(self) -> StagingRuntime:
        return StagingRuntime(self.program, self.callees)

    def for_untraced_call(self) -> PlainRuntime:
        """For a call whose caller knows that nothing is being traced, so that it need not ask."""
        if self.program.ctx.holds_functions:
            return self  # A function defined inside may be called at any other time.
        runtime = copy.copy(self)
        runtime.tracing = bool
        return runtime

    def parts(self, whole: Any) -> Any:
        if type(whole) in PLAIN_TYPES:
            return whole
        is_needed = type(whole) is items.Part or items.needs_help_eagerly(self, whole)
        return items.Parts(self, whole) if is_needed else whole

    def transposable(self, value: Any) -> Any:
        backend = self.backends.owner(value)
        return _Transposable(backend, value) if backend and backend.immutable_arrays else value

    def elements(self, iterable: Any, layout: tuple[Any, ...] = ()) -> Any:
        if type(iterable) in self.backends.ordinary and not layout:
            return iterable
        return sequences.elements(self.backends, iterable, layout)


def _make_tracing(backends: Backends) -> Callable[[], bool]:
    modules = sys.modules

    def tracing() -> bool:
        if len(modules) != backends.modules_seen:
            return backends.is_tracing()
        for is_tracing in backends.probes:
            if is_tracing():
                return True
        return False

    return hand_over.true_under_dynamo(tracing)


def _make_items(runtime: PlainRuntime) -> Callable[[Any], Any]:
    ordinary = runtime.backends.ordinary

    def stand_in(container: Any) -> Any:
        kind = type(container)
        if kind in PLAIN_TYPES or kind in ordinary and not OVERLOADED:
            return container
        is_needed = items.needs_help_eagerly(runtime, container)
        return items.Items(runtime, container) if is_needed else container

    return stand_in


class _Transposable:
    """The `x` of `x.T`, where `x` is immutable."""

    def __init__(self, backend: Backend, array: Any) -> None:
        self._backend, self._array = backend, array

    def __getattr__(self, name: str) -> Any:
        return aliases.note_shared_memory(self._backend, getattr(self._array, name), [self._array])
