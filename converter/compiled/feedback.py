"""What tracing a function has shown that its source does not."""

from __future__ import annotations

import math
from dataclasses import dataclass

from converter.errors import Location
from converter.guards.hints import Hints

#: The capacity that a function starts with, where it needs one and the user gave none.
FIRST_CAPACITY = 128


@dataclass(frozen=True)
class Feedback(Hints):
    #: The labels of the number arguments, tables and long lists whose values the code needs.
    static: frozenset[str] = frozenset()
    #: The labels of the NumPy arrays outside the arguments that the code writes to.
    written: frozenset[str] = frozenset()
    capacity: int = FIRST_CAPACITY
    #: The message of the error that last enlarged it.
    outgrown: str = ""
    #: The most memory that one container may take at that capacity.
    most_bytes: float = math.inf
    #: Where the size of a new array or list is traced even when all number arguments are static.
    growing_sizes: frozenset[Location | None] = frozenset()
    reversed_guesses: frozenset[Location] = frozenset()
    #: It may outgrow its capacity after it has written to an input in place.
    may_overflow: bool = False


class Retrace(BaseException):
    """The call has had no effect, and must start again. User code must not catch it."""

    def __init__(self, feedback: Feedback, reason: str = "", keeps_trace: bool = False) -> None:
        super().__init__(reason)
        self.feedback, self.reason, self.keeps_trace = feedback, reason, keeps_trace
