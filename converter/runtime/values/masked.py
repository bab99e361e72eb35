"""The elements of a comprehension whose `if` is traced."""

from __future__ import annotations

from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.state.markers import Record


class Masked(Record):
    """An element of a comprehension that is there only if `is_present`, which is traced."""

    is_mergeable = True

    def __init__(self, value: Any, is_present: Any, backend: Backend) -> None:
        self.value, self.is_present, self.backend = value, is_present, backend


def length_is_traced(where: Location | None) -> StagingError:
    return StagingError(
        "This condition is traced, so the number of elements in the comprehension would be too. "
        "Write a list comprehension with the condition after its last `for`, or a `for` loop that "
        "appends to a list.",
        where,
    )
