"""Holds back what an attempt prints, since one that outgrows its capacity is made again."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from converter.pyct import locks


class HeldPrints:
    """The staged prints of one trace. An attempt's text is held back until it is known to count."""

    def __init__(self) -> None:
        #: The trace may outgrow its capacity.
        self.is_needed = False
        #: Python makes the call again if it fails.
        self.may_be_repeated = False
        self.has_outlets = False
        self._held: list[tuple[Any, str]] | None = None
        self._lock = locks.lock()

    @property
    def _holds(self) -> bool:
        return self.is_needed or self.may_be_repeated

    def outlet(self, file: Any) -> _Outlet:
        self.has_outlets = True
        return _Outlet(self, file)

    def write(self, file: Any, text: str) -> None:
        if (held := self._held) is None or not self._holds:
            (file or sys.stdout).write(text)
        else:
            held.append((file, text))

    @contextlib.contextmanager
    def holding(self, is_traced: bool) -> Iterator[list[tuple[Any, str]]]:
        """What is left in the list at the end is printed."""
        if is_traced and not (self.has_outlets and self._holds):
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
