"""What a call raises when a check fails, and how an attempt that outgrew its capacity is undone."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from converter.backends.compiler import NeedsEagerRun
from converter.backends.failures import Check
from converter.errors import StagingError
from converter.pyct import locks
from converter.runtime.core.capacity import CapacityExceeded
from converter.runtime.core.checks import UNCHECKED_BY_NUMBA
from converter.runtime.core.guesses import WrongGuess

_AFTER_WRITES = "_converter_after_writes"
#: TensorFlow escapes a message.
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def as_users(error: Exception, checks: Sequence[Check]) -> Exception:
    """For a framework's error that reports a check: the one that Python raises."""
    text = str(error)
    text += re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text)
    reported = [check for check in checks if check.error is not None and check.message in text]
    if not reported or any(isinstance(error, type(check.error)) for check in reported):
        return error
    return max(reported, key=lambda check: len(check.message)).exception(type(error))


class LostWrites(NeedsEagerRun):
    """The call has raised and lost its writes, so Python must run it."""


def after_writes(error: Exception) -> Exception:
    vars(error)[_AFTER_WRITES] = True
    return error


def is_pythons(error: Exception) -> bool:
    """Whether the uncompiled function would raise it too, and soon."""
    is_ours = isinstance(error, StagingError | CapacityExceeded | WrongGuess | MemoryError)
    return not (is_ours or UNCHECKED_BY_NUMBA in vars(error))


def has_lost_writes(error: Exception) -> bool:
    """For an error that a trace has ended in."""
    return _AFTER_WRITES in vars(error) and is_pythons(error)


class HeldPrints:
    """The staged prints of one trace. An attempt's text is held back until it is known to count."""

    def __init__(self) -> None:
        #: The trace may outgrow its capacity.
        self.is_needed = False
        self.has_outlets = False
        self._held: list[tuple[Any, str]] | None = None
        self._lock = locks.lock()

    def outlet(self, file: Any) -> _Outlet:
        self.has_outlets = True
        return _Outlet(self, file)

    def write(self, file: Any, text: str) -> None:
        if (held := self._held) is None or not self.is_needed:
            (file or sys.stdout).write(text)
        else:
            held.append((file, text))

    @contextlib.contextmanager
    def holding(self, is_traced: bool) -> Iterator[list[tuple[Any, str]]]:
        """What is left in the list at the end is printed."""
        if is_traced and not (self.is_needed and self.has_outlets):
            yield []
            return
        with self._lock:
            held = self._held = []
            try:
                yield held
            finally:
                self._held = None
                for file, text in held:
                    self.write(file, text)


class _Outlet:
    def __init__(self, prints: HeldPrints, file: Any) -> None:
        self._prints, self._file = prints, file

    def write(self, text: str) -> None:
        self._prints.write(self._file, text)
