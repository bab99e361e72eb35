"""The error for what cannot be staged, and the place in the user's code that it names."""

from __future__ import annotations

import linecache
import sys
import threading
from types import CodeType, FrameType
from typing import NamedTuple


def is_generated(code: CodeType) -> bool:
    """Whether we compiled `code`: a converted function, or anything defined inside one."""
    return code.co_consts[-1:] == (GENERATED_MARK,)


#: The last constant of every code object that we compile. Unlike a registry, it survives pickling.
GENERATED_MARK = "<converted>"


class Location(NamedTuple):
    """A line of the user's code."""

    filename: str
    line: int
    function: str

    @classmethod
    def current(cls) -> Location | None:
        """The line that the innermost converted function is running."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not is_generated(frame.f_code):
            frame = frame.f_back
        return frame and cls.of(frame.f_code, frame.f_lineno)

    @classmethod
    def of(cls, code: CodeType, line: int | None) -> Location:
        return cls(code.co_filename, line or code.co_firstlineno, code.co_name)

    def __str__(self) -> str:
        return f"{self.filename}, line {self.line}, in {self.function}"


class Raised(threading.local):
    """The latest StagingError of this thread, which a function scope raises again if it is lost."""

    error: StagingError | None = None
    is_watched = False


raised = Raised()


class StagingError(Exception):
    """A construct met a traced value and cannot become the framework's control flow."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason, location or Location.current())
        if raised.is_watched:
            raised.error = self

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
