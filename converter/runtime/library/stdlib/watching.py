"""Hears what unconverted code prints, logs, warns of, and does to files, processes and sockets.

`logging`, `warnings` and `sys.stdout` are wrapped only while such code runs. Python cannot remove
an audit hook, and it slows `id` a little, so the hook is added when a callee first needs it.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from converter.pyct import locks
from converter.python import origins, stack
from converter.python.callables import no_stack_level
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import registry
from converter.runtime.library.stdlib import messages, output
from converter.runtime.library.stdlib.messages import Message

_EVENTS = {
    name: action
    for action, names in {
        "writes to a file": "open",
        "changes a file": """os.chmod os.chown os.link os.mkdir os.remove os.rename os.rmdir
            os.symlink os.truncate os.utime shutil.rmtree""",
        "uses another process": """os.exec os.fork os.forkpty os.kill os.killpg os.posix_spawn
            os.spawn os.startfile os.system subprocess.Popen""",
        "uses a socket": "socket.bind socket.connect socket.sendmsg socket.sendto",
    }.items()
    for name in names.split()
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
#: What these do as they trace, such as filling a cache on disk, is no part of the function.
_TRACERS = origins.TRACING_FRAMEWORKS | {"converter", "numba", "pytest"}
_PASS_CALLS_ON = ("converter.decorators", "converter.conversion.exemptions", __name__)
_WARN = warnings.warn
#: An object, the name of its attribute, and what to put there.
Wrapper = tuple[object, str, object]


@dataclass
class Watch:
    runtime: Runtime
    #: Is told what the code is about to do to the world, and raises.
    refuse: Callable[[str], None] | None = None
    #: For a cached callee: gets each message that is staged.
    once: list[Message] | None = None


class _Thread(threading.local):
    watch: Watch | None = None


_thread = _Thread()


@no_stack_level
def run(watch: Watch, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if watch.refuse is not None:
        _add_audit_hook()
    with _WRAPPERS.in_place(), _watching(watch):
        if getattr(function, "__func__", None) is _IS_ENABLED:  # It was looked up unwrapped.
            return _is_enabled(function.__self__, *args, **kwargs)
        return (_warn if function is _WARN else function)(*args, **kwargs)


def is_warn(callee: object) -> bool:
    return callee is _WARN


@contextlib.contextmanager
def _watching(watch: Watch | None) -> Iterator[None]:
    outer, _thread.watch = _thread.watch, watch
    try:
        yield
    finally:
        _thread.watch = outer


def _watch_over(caller: FrameType, *exempt: str) -> Watch | None:
    """The thread's watch, unless an import, a framework or a finalizer is at work below it."""
    for frame in stack.frames_from(caller) if _thread.watch else ():
        if frame.f_code is run.__code__:
            return _thread.watch
        module = str(frame.f_globals.get("__name__"))
        is_tracer = origins.library_of_namespace(frame.f_globals) in _TRACERS
        is_aside = module.partition(".")[0] in ("importlib", "_frozen_importlib", *exempt)
        if (
            is_tracer
            and module not in _PASS_CALLS_ON
            or is_aside
            or frame.f_code.co_name == "__del__"
        ):
            break
    return None


# Files, processes and sockets


@functools.cache
def _add_audit_hook() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or _thread.watch is None:
        return
    if event == "open" and (not args[2] & _WRITING or args[0] == os.devnull):
        return
    if (watch := _watch_over(sys._getframe(1), "logging")) and watch.refuse:
        watch.refuse(_EVENTS[event])


# Logging and warnings


def _stage(watch: Watch, message: Message, text: Any) -> None:
    if watch.once is not None:
        message.is_once = True
        watch.once.append(message)
    message.stage(text)


def _diverting(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def divert(logger: logging.Logger, record: logging.LogRecord) -> None:
        if (watch := _watch_over(sys._getframe(1))) is None:
            return method(logger, record)
        with _watching(None):
            _stage(watch, *messages.of_record(watch.runtime, logger, method.__name__, record))

    return divert


_IS_ENABLED = logging.Logger.isEnabledFor


def _is_enabled(logger: logging.Logger, level: int) -> bool:
    if _watch_over(sys._getframe(1)):
        with _watching(None):
            messages.guard_level(logger, level)
    return _IS_ENABLED(logger, level)


@no_stack_level
def _warn(
    message: Any, category: Any = None, stacklevel: int = 1, *more: Any, **named: Any
) -> None:
    if (watch := _watch_over(caller := sys._getframe(1))) is None:
        return _WARN(message, category, max(stacklevel, 1) + 1, *more, **named)
    with _watching(None):
        if staged := messages.of_warning(watch.runtime, message, category, stacklevel, caller):
            _stage(watch, *staged)


@registry.interceptor(_warn)
@no_stack_level
def _warn_as_wrapped(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """For converted code that has looked `warnings.warn` up while it was wrapped."""
    return run(Watch(runtime), _WARN, args, kwargs)


class Stream:
    """Stands in for a file."""

    def __init__(self, stream: Any) -> None:
        self.wrapped = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)


class _Stdout(Stream):
    def write(self, text: str) -> Any:
        # A debugger and a progress bar speak of the tracing itself.
        watch = _watch_over(sys._getframe(1), "bdb", "logging", "rich", "tqdm")
        if watch is None or type(text) is not str or output.backend_for(text) is None:
            return self.wrapped.write(text)
        with _watching(None):
            _stage(watch, Message(text, lambda text: print(text, end="")), text)
        return len(text)


class Wrappers:
    """They change nothing for a thread that has not asked for them."""

    def __init__(self, make: Callable[[], Iterable[Wrapper]]) -> None:
        self._make = make
        self._lock, self._users = locks.lock(), 0
        self._replaced: list[tuple[object, str, object, object]] = []

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._put()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._replaced and not self._users:
                    owner, name, original, wrapper = self._replaced.pop()
                    if getattr(owner, name) is wrapper:
                        setattr(owner, name, original)

    def _put(self) -> None:
        for owner, name, wrapper in self._make():
            self._replaced.append((owner, name, getattr(owner, name), wrapper))
            setattr(owner, name, wrapper)


def _wrappers() -> Iterator[Wrapper]:
    logger = logging.Logger
    for name in messages.LOGGER_METHODS:
        yield logger, name, _diverting(getattr(logger, name))
    if logger.isEnabledFor is _IS_ENABLED:
        yield logger, "isEnabledFor", _is_enabled
    if warnings.warn is _WARN:
        yield warnings, "warn", _warn
    if sys.stdout is not None:
        yield sys, "stdout", _Stdout(sys.stdout)


_WRAPPERS = Wrappers(_wrappers)
