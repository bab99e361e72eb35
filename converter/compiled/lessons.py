"""What tracing a function has shown that its source does not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from converter.errors import Location

#: The capacity that a function starts with, where it needs one and the user gave none.
FIRST_CAPACITY = 128


class Root(NamedTuple):
    """A value that the code gets from a library, as it does a module from `import_module`."""

    label: str
    fetch: Callable[..., Any]
    args: tuple[Any, ...]

    @classmethod
    def of(cls, label: str, value: Any) -> Root:
        return cls(label, _itself, (value,))


def _itself(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Lessons:
    #: Attributes that were read, though the code does not spell them.
    names: frozenset[str] = frozenset()
    roots: tuple[Root, ...] = ()
    #: The modules whose whole namespace was read.
    whole_modules: frozenset[str] = frozenset()
    #: The attributes of modules that were assigned, each with its module's name.
    stored: frozenset[tuple[str, str]] = frozenset()
    #: Some of the user's code has run unconverted.
    has_blind_code: bool = False
    #: The labels of the number arguments whose values the code needs.
    static: frozenset[str] = frozenset()
    #: The labels of the NumPy arrays outside the arguments that the code writes to.
    written: frozenset[str] = frozenset()
    capacity: int = FIRST_CAPACITY
    #: The message of the error that last enlarged it.
    outgrown: str = ""
    #: Where the size of a new array or list is traced even when all number arguments are static.
    growing_sizes: frozenset[Location | None] = frozenset()
    #: It may outgrow its capacity after it has written to an input in place.
    may_overflow: bool = False


class Retrace(BaseException):
    """The call has had no effect, and must start again. User code must not catch it."""

    def __init__(self, lessons: Lessons, reason: str = "") -> None:
        super().__init__(reason)
        self.lessons, self.reason = lessons, reason
