"""Tells when Python code starts to run, converted or not."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

from converter.python import origins, stack


@contextlib.contextmanager
def watching(on_start: Callable[[CodeType, dict[str, Any]], None]) -> Iterator[None]:
    """Call `on_start` with each code object of the user's and its globals, before it first runs."""
    seen: dict[tuple[int, int], CodeType] = {}
    other = sys.gettrace()

    def on_call(frame: FrameType, event: Any, argument: object) -> Any:
        code, namespace = frame.f_code, frame.f_globals
        if (key := (id(code), id(namespace))) not in seen:
            seen[key] = code
            if code.co_name != "<module>" and origins.library_of_namespace(namespace) is None:
                on_start(code, namespace)
        if other is None:
            return None
        traces_lines = other(frame, event, argument)
        sys.settrace(on_call)  # A coverage tool puts itself back when it is called.
        return traces_lines

    with contextlib.ExitStack() as leaving:
        if gc.isenabled():  # Finalizers and the collector's callbacks are no part of the call.
            gc.disable()
            leaving.callback(gc.enable)
        leaving.callback(sys.settrace, other)
        sys.settrace(on_call)
        yield


def has_profiler() -> bool:
    return sys.getprofile() is not None


@contextlib.contextmanager
def profiling(
    on_start: Callable[[FrameType], None], on_cached: Callable[[object, str, object], None]
) -> Iterator[Iterable[tuple[CodeType, dict[str, Any]]]]:
    """As `watching`, and inside it too, but on the profiler's hook. Nothing, if that is taken.

    `on_cached` gets the object, the name and the value when a `cached_property` has been read.
    Gives all the code that starts, a library's too, each with its globals.
    """
    if has_profiler():
        yield ()
        return
    seen: dict[int, tuple[CodeType, dict[str, Any]]] = {}

    def on_event(frame: FrameType, event: str, result: object) -> None:
        if event == "return" and frame.f_code is functools.cached_property.__get__.__code__:
            on_cached(frame.f_locals["instance"], frame.f_locals["self"].attrname, result)
        if event == "call" and id(code := frame.f_code) not in seen:
            seen[id(code)] = code, frame.f_globals
            is_users = not origins.library_of(frame.f_globals.get("__name__"), code.co_filename)
            if is_users and code.co_name != "<module>" and not _is_collectors(frame):
                on_start(frame)

    sys.setprofile(on_event)
    try:
        yield seen.values()
    finally:
        sys.setprofile(None)


def receiver_of(frame: FrameType) -> object:
    """The first argument of a function that has just started."""
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None


def _is_collectors(frame: FrameType) -> bool:
    """Whether the garbage collector runs it. That may happen anywhere, and is no call's doing."""
    callbacks = [getattr(callback, "__code__", None) for callback in gc.callbacks]
    codes = (each.f_code for each in stack.frames_from(frame))
    return any(code.co_name == "__del__" or any(code is c for c in callbacks) for code in codes)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    watcher = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(watcher)
