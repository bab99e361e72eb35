"""Makes the garbage collector wait longer while a program is built, most of which stays alive."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

#: New objects between two collections. With the default they take a quarter of a long trace.
_THRESHOLD = 200_000


@contextlib.contextmanager
def patient() -> Iterator[None]:
    """The setting belongs to the interpreter, so whoever changed it puts it back."""
    first, *others = gc.get_threshold()
    if not 0 < first < _THRESHOLD:
        yield
        return
    gc.set_threshold(_THRESHOLD, *others)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _THRESHOLD:
            gc.set_threshold(first, *others)
