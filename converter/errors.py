"""The error for what cannot be staged, and the place in the user's code that it names."""

from __future__ import annotations

import linecache
import os
import sys
import threading
from types import CodeType, FrameType
from typing import NamedTuple


def is_generated(code: CodeType) -> bool:
    """Whether we compiled `code`: a converted function, or anything defined inside one."""
    return code.co_consts[-1:] == (GENERATED_MARK,)


#: The last constant of every code object that we compile. Unlike a registry, it survives pickling.
GENERATED_MARK = "<converted>"


_RUNTIME = os.path.join(os.path.dirname(__file__), "runtime", "")


def is_ours(filename: str) -> bool:
    """The runtime converts some code of its own."""
    return filename.startswith(_RUNTIME)


def _is_users(code: CodeType) -> bool:
    return is_generated(code) and not is_ours(code.co_filename)


class Location(NamedTuple):
    """A line of the user's code."""

    filename: str
    line: int
    function: str

    @classmethod
    def current(cls) -> Location | None:
        """The line that the innermost converted function is running."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not _is_users(frame.f_code):
            frame = frame.f_back
        return frame and cls.of(frame.f_code, frame.f_lineno)

    @classmethod
    def of(cls, code: CodeType, line: int | None) -> Location:
        return cls(code.co_filename, line or code.co_firstlineno, code.co_name)

    def __str__(self) -> str:
        return f"{self.filename}, line {self.line}, in {self.function}"


class _Made(threading.local):
    #: The StagingErrors of the traced call that is under way, if one is.
    errors: list[StagingError] | None = None


_made = _Made()


def watch_errors(is_on: bool) -> None:
    _made.errors = [] if is_on else None


def pending_error() -> StagingError | None:
    """One that has been raised in this traced call. It must get out, whatever has swallowed it."""
    return next((error for error in reversed(_made.errors or ()) if error.__traceback__), None)


def clear_pending_error() -> None:
    """The runtime has caught its own StagingError, to try another way."""
    if _made.errors:
        _made.errors.clear()


class StagingError(Exception):
    """A construct met a traced value and cannot become the framework's control flow."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason, location or Location.current())
        if _made.errors is not None:  # Unconverted code may catch it, where we cannot see that.
            _made.errors.append(self)

    @property
    def reason(self) -> str:
        return str(self.args[0])

    @property
    def location(self) -> Location | None:
        location: Location | None = self.args[1]
        return location

    def __str__(self) -> str:
        if self.location is None:
            return self.reason
        source = linecache.getline(self.location.filename, self.location.line).strip()
        lines = [str(self.location), source and f"    {source}", self.reason]
        return "\n".join(filter(None, lines))
