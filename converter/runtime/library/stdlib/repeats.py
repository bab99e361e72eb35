"""While Python repeats a call whose program has failed, leaves out what that program has said."""

from __future__ import annotations

import builtins
import collections
import contextlib
import functools
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from converter.python.callables import no_stack_level
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import registry
from converter.runtime.library.stdlib import messages
from converter.runtime.library.stdlib.messages import Message
from converter.runtime.library.stdlib.watching import Stream, Wrapper, Wrappers

_PRINT = builtins.print


class Said:
    """How much output a run has made. Text is measured in lines, as a float's digits may differ."""

    def __init__(self) -> None:
        self._messages = collections.Counter[object]()
        #: By a file's id: the whole lines, and the characters after them.
        self._text: dict[int, tuple[int, int]] = {}
        self.names_files = False

    def __bool__(self) -> bool:
        return bool(self._messages or self._text)

    def add(self, file: Any, text: str) -> None:
        if isinstance(file, Message):
            if file.is_once:  # Python's repeat finds the cache full.
                return
            if file.subject is not None:
                self._messages[file.subject(text)] += 1
                return
            file = None
        self.names_files |= file is not None
        lines, rest = self._text.get(key := _key(file or sys.stdout), (0, 0))
        _, newline, last = text.rpartition("\n")
        self._text[key] = lines + text.count("\n"), len(last) + (0 if newline else rest)

    def take_message(self, subject: Hashable) -> bool:
        was_said = self._messages[subject] > 0
        self._messages[subject] -= was_said
        return was_said

    def take_text(self, file: Any, text: str) -> str:
        """Gives the part that is new."""
        lines, rest = self._text.get(key := _key(file), (0, 0))
        *whole, text = text.split("\n", lines)
        if lines := lines - len(whole):
            self._text[key] = lines, rest
            return ""
        start = min(rest, len(text.partition("\n")[0]))
        self._text[key] = 0, 0 if "\n" in text else rest - start
        return text[start:]


def _key(file: Any) -> int:
    while isinstance(file, Stream):
        file = file.wrapped
    return id(file)


class _Thread(threading.local):
    said: Said | None = None


_thread = _Thread()


@contextlib.contextmanager
def leaving_out(said: Said) -> Iterator[None]:
    # Traces in other threads guard the builtins, so `print` stays unless it is needed.
    with _WRAPPERS.in_place(), _FOR_FILES.in_place() if said.names_files else _NOTHING:
        outer, _thread.said = _thread.said, said
        try:
            yield
        finally:
            _thread.said = outer


class _Stream(Stream):
    def write(self, text: str) -> Any:
        if (said := _thread.said) is None or not isinstance(text, str):
            return self.wrapped.write(text)
        if new := said.take_text(self.wrapped, text):
            self.wrapped.write(new)
        return len(text)


@no_stack_level
def _print(*values: Any, file: Any = None, **options: Any) -> None:
    file = sys.stdout if file is None else file
    is_plain = _thread.said is None or file is None or isinstance(file, Stream)
    _PRINT(*values, file=file if is_plain else _Stream(file), **options)


@registry.interceptor(_print)
def _print_as_wrapped(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    return runtime.call(_PRINT)(*args, **kwargs)


def _unless_said(send: Callable[..., None], subject: Callable[..., Hashable]) -> Any:
    @functools.wraps(send)
    def filtered(*args: Any) -> None:
        if (said := _thread.said) is None or not said.take_message(subject(*args)):
            send(*args)

    return filtered


def _wrappers() -> Iterator[Wrapper]:
    for name in messages.LOGGER_METHODS:
        subject = functools.partial(messages.subject_of_record, name)
        yield logging.Logger, name, _unless_said(getattr(logging.Logger, name), subject)
    # It comes after the filters, however `warn` was looked up.
    show = warnings._showwarnmsg  # type: ignore[attr-defined]
    yield warnings, "_showwarnmsg", _unless_said(show, lambda x: (x.category, str(x.message)))
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is not None:
            yield sys, name, _Stream(stream)


_WRAPPERS, _FOR_FILES = Wrappers(_wrappers), Wrappers(lambda: [(builtins, "print", _print)])
_NOTHING = contextlib.nullcontext()
