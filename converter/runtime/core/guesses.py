"""Where a result's type depends on traced values, the program takes one and checks it.

If that check fails under `function`, the call is traced again with the other.
"""

from __future__ import annotations

from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location
from converter.runtime.core import checks
from converter.runtime.core.session import state


class WrongGuess(OverflowError):
    """Raised when the program runs."""

    where: Location


def guess(first: bool) -> bool:
    return first != (Location.current() in state.session.reversed_guesses)


def check(backend: Backend, is_wrong: Any, message: str) -> None:
    if state.session.options.checks and (where := Location.current()):
        error = WrongGuess(message)
        error.where = where
        checks.raise_if(backend, backend.truth(is_wrong), error, where)
