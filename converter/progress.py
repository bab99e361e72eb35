"""One line on a terminal or in a notebook, while a first call keeps the user waiting."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TextIO

#: Seconds until the line appears, and between its updates.
DELAY, INTERVAL = 3.0, 1.0


class _Line(threading.Thread):
    def __init__(self, function: str, activity: str | None, stream: TextIO) -> None:
        super().__init__(name="converter progress", daemon=True)
        self._function, self.activity, self._stream = function, activity, stream
        self.is_done = threading.Event()

    def run(self) -> None:
        start, wait, width = time.monotonic(), DELAY, 0
        with contextlib.suppress(OSError, ValueError):  # The stream has been closed.
            while not self.is_done.wait(wait):
                wait = INTERVAL
                if self.activity is not None:
                    text = (
                        f"{self._function[-40:]}: {self.activity}, {time.monotonic() - start:.0f} s"
                    )
                    width = max(width, len(text))
                    print(f"\r{text:{width}}", end="", file=self._stream, flush=True)
            if width:
                print(f"\r{'':{width}}\r", end="", file=self._stream, flush=True)


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


def _is_watched(stream: TextIO) -> bool:
    try:
        return type(stream).__module__.startswith("ipykernel") or stream.isatty()
    except (AttributeError, ValueError):  # It is None, or closed.
        return False


@contextlib.contextmanager
def shown(function: str, activity: str | None = None) -> Iterator[None]:
    """Nothing is shown until there is an activity. Only the outermost call has a line."""
    if _line.get() or not _is_watched(sys.stderr):
        yield
        return
    line = _Line(function, activity, sys.stderr)
    line.start()
    _line.set(line)
    try:
        yield
    finally:
        _line.set(None)
        line.is_done.set()
        line.join()


def now(activity: str) -> None:
    if line := _line.get():
        line.activity = activity
