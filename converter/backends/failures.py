"""A check that the compiled program makes, and the exception that reports its failure."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from converter.errors import Location, StagingError
from converter.python.origins import HEAP_TYPE

ErrorT = TypeVar("ErrorT", bound=BaseException)

_PLACE = re.compile(r".* \((.*), line (\d+), in (\S+)\)", re.DOTALL)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    #: Says what failed, and at which line.
    message: str
    #: What Python would raise. It holds no traceback and no traced value.
    error: Exception | None = None
    #: The user asked for it. Any other check is kept off the framework's slow paths.
    is_users: bool = True
    #: How many traced values the error shows, and what makes the check again from their contents.
    value_count: int = 0
    with_values: Callable[[Sequence[Any]], Check] | None = None
    #: A target that cannot raise may leave it out: it is of a step by one, or of an argument that
    #: an exported program takes as an array.
    is_optional: bool = False

    def __repr__(self) -> str:
        return repr(self.message)

    def __post_init__(self) -> None:
        # The frameworks hand the message to C++, where a lone surrogate is fatal.
        encoded = self.message.replace("\0", "\\x00").encode(errors="backslashreplace")
        object.__setattr__(self, "message", encoded.decode())

    @property
    def must_be_kept(self) -> bool:
        return self.is_users or not self.is_optional

    def refusal(self, reason: str) -> StagingError:
        """For a target that cannot raise, as `reason` says."""
        place = _PLACE.fullmatch(self.message)
        return StagingError(
            f"{reason}, and this needs a check that would say: {self.message}\n"
            "To leave the checks out, write `convert(..., checks=False)`.",
            place and Location(place[1], int(place[2]), place[3]),
        )

    def exception(self, otherwise: type[Exception]) -> Exception:
        """What Python would raise, or else an error of the framework's class, `otherwise`."""
        if self.error is None:
            return otherwise(self.message)
        error = copy_of(self.error)
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), self.message]
        return error


def copy_of(error: ErrorT) -> ErrorT:
    """A copy without its traceback. No `__init__` of the user's runs."""
    built_in: Any = next(base for base in type(error).__mro__ if not base.__flags__ & HEAP_TYPE)
    arguments = built_in.__reduce__(error)[1]
    copy: ErrorT = built_in.__new__(type(error), *arguments)
    built_in.__init__(copy, *arguments)
    vars(copy).update(vars(error))
    return copy
