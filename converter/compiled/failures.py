"""What a call raises when a check fails, and whether Python must run it to make its writes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from converter.backends.compiler import NeedsEagerRun
from converter.backends.failures import Check
from converter.errors import StagingError
from converter.runtime.core.capacity import CapacityExceeded
from converter.runtime.core.checks import UNCHECKED_EAGERLY
from converter.runtime.core.guesses import WrongGuess
from converter.runtime.library.stdlib.repeats import Said

_AFTER_WRITES = "_converter_after_writes"
WRITES_NOT_MADE = (
    "This call writes to arrays in place, draws random numbers or calls back, so `function` could "
    "not repeat it in Python. What it wrote before this error may be lost."
)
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

    def __init__(self, error: Exception | None = None, said: Said | None = None) -> None:
        #: What the call raises even if Python does not, as when its floats round another way.
        self.error = error
        #: The output that the run has made by then.
        self.said = said


def after_writes(error: Exception) -> Exception:
    vars(error)[_AFTER_WRITES] = True
    return error


def is_pythons(error: Exception) -> bool:
    """Whether the uncompiled function would raise it too, and soon."""
    is_ours = isinstance(error, StagingError | CapacityExceeded | WrongGuess | MemoryError)
    return not (is_ours or UNCHECKED_EAGERLY in vars(error))


def has_lost_writes(error: Exception) -> bool:
    """For an error that a trace has ended in."""
    return _AFTER_WRITES in vars(error) and is_pythons(error)
