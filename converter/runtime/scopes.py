"""Function scopes.

On ordinary values a scope records nothing: `current_scope` reads the names off the live stack,
which is right for threads, tasks and suspended generators at no cost to a call.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType, TracebackType

from converter.backends.registry import Backends
from converter.errors import StagingError, is_generated, raised
from converter.runtime import fast_paths
from converter.runtime.core import failures
from converter.runtime.core.frames import frame_running
from converter.runtime.core.session import state
from converter.runtime.values import copies
from converter.state.places import FrameVariables
from converter.state.walk import Snapshot
from converter.transformers.function_body import scope_name

SUSPENDS = 0x20 | 0x80 | 0x200  # The code flags of generators and coroutines.


class TracingScope:
    """Names the framework's operations, and sees to it that a StagingError gets out."""

    def __init__(self, name: str, backends: Backends, frame: FrameType) -> None:
        self._name, self._backends = name, backends
        self._names = contextlib.ExitStack()
        self._initial: Snapshot | None = None
        if not state.scope_depth:
            self._initial = Snapshot(backends)
            self._initial.add([variables := FrameVariables(frame)])
            self._initial.add_globals(frame.f_globals, frame.f_code.co_names, ())
            del self._initial.entries[variables.identity]

    def __enter__(self) -> None:
        for backend in self._backends.tracing():
            self._names.enter_context(backend.name_scope(self._name))
        state.scope_depth += 1
        if self._initial is not None:
            raised.is_watched = True
            fast_paths.set_tracing(True)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        state.scope_depth -= 1
        try:
            self._names.__exit__(kind, error, traceback)
            if raised.error is not None and not isinstance(error, StagingError):
                raise raised.error  # Something in this function has swallowed it.
            if self._initial is not None and error is None:
                copies.verify()
            elif self._initial is not None and error is not None:
                if cause := failures.caused_by_staging(error, self._backends):
                    raise cause from error
        finally:
            if self._initial is not None:
                self._end_tracing(self._initial)

    @staticmethod
    def _end_tracing(initial: Snapshot) -> None:
        has_failed = raised.error is not None
        raised.is_watched, raised.error = False, None
        state.forget()
        fast_paths.set_tracing(False)
        if has_failed:
            initial.restore()


_named: dict[FrameType, list[str]] = {}


class function_scope:
    """`with function_scope("name"):` adds a level to `current_scope()` and to operation names."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"The name of a scope must be a str, not {type(name).__name__}.")
        self._name = name
        self._entered: list[tuple[FrameType, contextlib.ExitStack]] = []

    def __enter__(self) -> None:
        frame, names = _user_of_scope(sys._getframe(1)), contextlib.ExitStack()
        for backend in () if frame.f_code.co_flags & SUSPENDS else _GLOBAL_BACKENDS.tracing():
            names.enter_context(backend.name_scope(self._name))
        self._entered.append((frame, names))
        _named.setdefault(frame, []).append(self._name)

    def __exit__(self, *_: object) -> None:
        frame, names = self._entered.pop()
        _named[frame].pop()
        if not _named[frame]:
            del _named[frame]
        names.close()


_GLOBAL_BACKENDS = Backends()


def _user_of_scope(frame: FrameType) -> FrameType:
    """The frame whose `with` this is, past `ExitStack` and `contextmanager`."""
    while frame.f_back and contextlib.__name__ in (
        frame.f_globals.get("__name__"),
        frame.f_code.co_flags & SUSPENDS and frame.f_back.f_globals.get("__name__"),
    ):
        frame = frame.f_back
    return frame


def current_scope() -> str:
    """The converted functions that are running, outermost first: `outer/Model/step`."""
    return "/".join(reversed(list(_names_outwards(sys._getframe(1)))))


def _names_outwards(frame: FrameType | None) -> Iterator[str]:
    while frame is not None:
        code = frame.f_code
        yield from reversed(_named.get(frame, ()))
        if is_generated(code) and "function_scope" in code.co_names and _has_scope(frame):
            yield scope_name(code.co_qualname)
        frame = frame.f_back


def _has_scope(frame: FrameType) -> bool:
    """Blocks and lambdas may name `function_scope` too, but have none of their own."""
    return frame_running(frame) is None and not frame.f_code.co_name.startswith("<")
