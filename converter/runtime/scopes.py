"""Function scopes.

On ordinary values a scope records nothing: `current_scope` reads the names off the live stack,
which is right for threads, tasks and suspended generators at no cost to a call.
"""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from types import FrameType, TracebackType
from typing import Any

from converter.backends.registry import Backends
from converter.errors import Location, StagingError, is_generated, pending_error, watch_errors
from converter.options import Options
from converter.python import collector, origins, stack
from converter.runtime.core import failures
from converter.runtime.core.catching import SUSPENDS
from converter.runtime.core.frames import frame_running
from converter.runtime.core.session import Session, state
from converter.runtime.library import numba, numpy
from converter.runtime.values import arguments, packed, widened
from converter.runtime.values.merging import copies
from converter.state import log
from converter.transformers.function_body import scope_name


class _IdleScope:
    """Enters and exits in C, with no Python frame. `__prepare__` takes anything and gives `{}`."""

    __enter__ = __exit__ = type.__prepare__


IDLE_SCOPE = _IdleScope()


class Entered:
    """Around traced code. The outermost begins and ends the session.

    It gives the framework's operations their `name`, and sees to it that a StagingError gets out.
    """

    def __init__(
        self,
        backends: Backends,
        options: Options,
        name: str | None = None,
        frame: FrameType | None = None,
    ) -> None:
        self._backends, self._options, self._name, self._frame = backends, options, name, frame
        self._contexts = contextlib.ExitStack()
        self.is_outermost, self._has_failed = not state.scope_depth, False
        #: For the outermost: all that the call has written.
        self.journal = log.Journal()

    def __enter__(self) -> Entered:
        self._depth = state.scope_depth
        self._outer = state.session.backends, state.session.options
        try:
            self._begin()
        except BaseException:  # Such as a RecursionError, or Ctrl-C. `__exit__` will not run.
            with self._contexts:
                self._leave()
            raise
        return self

    def _begin(self) -> None:
        if self.is_outermost:
            state.session = Session(self._backends, self._options, self._frame)
            numpy.rules_in_force()
            if numbas := numba.rules_in_force():
                numbas.begin()
            watch_errors(True)
            self._contexts.callback(self._end_session)
            self._contexts.enter_context(collector.patient())
            self._contexts.enter_context(log.opened(self.journal, sys._getframe(1)))
            for backend in self._backends.all():
                self._contexts.enter_context(backend.around_call())
        elif self._frame is not None and is_frameworks(self._frame.f_back):
            arguments.note(self._backends, list(stack.read_variables(self._frame).values()))
        state.scope_depth += 1
        # A converted callee has its own back ends and checks, and its caller's capacity by default.
        capacity = self._options.capacity or state.session.options.capacity
        if capacity != (options := self._options).capacity:
            options = dataclasses.replace(options, capacity=capacity)
        state.session.backends, state.session.options = self._backends, options
        if self._name is not None:
            for backend in self._backends.tracing():
                self._contexts.enter_context(backend.name_scope(self._name))
        if self.is_outermost and self._frame is not None:
            arguments.note(self._backends, list(stack.read_variables(self._frame).values()))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with contextlib.ExitStack() as leaving:
            leaving.push(self._contexts)
            leaving.callback(self._leave)
            if (refusal := pending_error()) is not None and not isinstance(error, StagingError):
                raise refusal  # Something in this function has swallowed it.
            if self.is_outermost and error is None:
                copies.verify()
                for callback in state.session.on_exit:
                    callback()
                if state.session.has_staged:
                    packed.export_writes(self.journal)
            elif self.is_outermost and error is not None:
                if cause := failures.refusal_for(error, self._backends):
                    self._has_failed = True
                    raise cause from error
                failures.reword(error)

    def _leave(self) -> None:
        # Not a step down: with the stack full, an inner scope may have failed to leave.
        state.scope_depth = self._depth
        if not self.is_outermost:
            state.session.backends, state.session.options = self._outer

    def _end_session(self) -> None:
        has_failed = self._has_failed or pending_error() is not None
        watch_errors(False)
        state.end_session()
        if has_failed:
            self.journal.undo()


def is_frameworks(frame: FrameType | None) -> bool:
    name = frame and frame.f_globals.get("__name__")
    return isinstance(name, str) and name.partition(".")[0] in origins.TRACING_FRAMEWORKS


def for_caller(result: Any, frame: FrameType, is_outermost: bool) -> Any:
    """What the function in `frame` returns. Only converted code knows our kinds of value."""
    if is_outermost:
        widened.before_leaving(result, Location.of(frame.f_code, frame.f_lineno))
        if state.session.has_staged:
            result = packed.export_inside(packed.exported(result), set())
        for backend in state.session.backends.tracing():
            result = backend.returned(result)
        return result
    if not state.session.has_staged:
        return result
    caller = frame.f_back
    if caller is None or not is_frameworks(caller):
        return result
    # A layer's result only passes through the framework, on its way to converted code.
    is_layer = caller.f_globals["__name__"].startswith(("torch.nn.", "keras."))
    return packed.exported(result, keeps_choices=is_layer)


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
    names: list[str] = []
    for frame in stack.frames_from(sys._getframe(1)):
        code = frame.f_code
        names += reversed(_named.get(frame, ()))
        if is_generated(code) and "function_scope" in code.co_names:
            # Blocks and lambdas may name `function_scope` too, but have none of their own.
            is_part = frame_running(frame) or code.co_name.startswith("<")
            if not is_part and frame not in state.handing_over:
                names.append(scope_name(code.co_qualname))
    return "/".join(reversed(names))
