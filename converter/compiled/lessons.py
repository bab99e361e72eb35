"""What tracing a function has shown that its source does not."""

from __future__ import annotations

from dataclasses import dataclass

#: The capacity that a function starts with, where it needs one and the user gave none.
FIRST_CAPACITY = 128


@dataclass(frozen=True)
class Lessons:
    #: The labels of the number arguments whose values the code needs.
    static: frozenset[str] = frozenset()
    #: The labels of the NumPy arrays outside the arguments that the code writes to.
    written: frozenset[str] = frozenset()
    capacity: int = FIRST_CAPACITY
    #: The size of some new array is traced even when all number arguments are static.
    sizes_may_grow: bool = False


class Retrace(BaseException):
    """The call has had no effect, and must start again. User code must not catch it."""

    def __init__(self, lessons: Lessons, reason: str = "") -> None:
        super().__init__(reason)
        self.lessons, self.reason = lessons, reason
