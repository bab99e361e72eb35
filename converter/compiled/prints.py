"""What an attempt prints must not come twice when the call is made again."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from converter.pyct import locks
from converter.runtime.library.stdlib.repeats import Said


@dataclass
class Output:
    """That of one attempt."""

    #: What is left here at the end is printed.
    held: list[tuple[Any, str]] = field(default_factory=list)
    #: What has gone out, which Python's repeat of the call leaves out.
    said: Said = field(default_factory=Said)


#: Nothing is ever added to it.
_UNWATCHED = Output()


class HeldPrints:
    """The staged prints of one trace. Text that may not count is held back until that is known."""

    def __init__(self) -> None:
        #: The trace may outgrow its capacity.
        self.is_needed = False
        self.has_outlets = False
        self._output: Output | None = None
        self._lock = locks.lock()

    def outlet(self, file: Any) -> _Outlet:
        self.has_outlets = True
        return _Outlet(self, file)

    def write(self, file: Any, text: str) -> None:
        if (output := self._output) is not None:
            if self.is_needed:
                return output.held.append((file, text))
            output.said.add(file, text)
        (file or sys.stdout).write(text)

    @contextlib.contextmanager
    def holding(self, is_traced: bool, may_be_repeated: bool) -> Iterator[Output]:
        """Attempts take turns, since a framework may print from a thread of its own."""
        if is_traced and not (self.has_outlets and (self.is_needed or may_be_repeated)):
            yield _UNWATCHED
            return
        with self._lock:
            output = self._output = Output()
            try:
                yield output
            finally:
                self._output = None
                for file, text in output.held:
                    self.write(file, text)


class _Outlet:
    def __init__(self, prints: HeldPrints, file: Any) -> None:
        self._prints, self._file = prints, file

    def write(self, text: str) -> None:
        self._prints.write(self._file, text)
