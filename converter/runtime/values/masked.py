"""The elements of a comprehension whose `if` is traced."""

from __future__ import annotations

from typing import Any, NoReturn

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.values.kinds import Staged


class Masked:
    """An element of a comprehension that is there only if `is_present`, which is traced."""

    def __init__(self, value: Any, is_present: Any, backend: Backend) -> None:
        self.value, self.is_present, self.backend = value, is_present, backend


class Filtered(Staged):
    """A list comprehension with masked elements. Only a reduction can take it."""

    python_type = list

    def __init__(self, backend: Backend, items: list[Any]) -> None:
        self.backend, self.items, self._where = backend, items, Location.current()

    def refuse(self, use: str = "") -> NoReturn:
        raise length_is_traced(self._where)

    def _any_use(self, *_: Any) -> NoReturn:
        self.refuse()

    __len__ = __iter__ = __getitem__ = __add__ = __radd__ = __eq__ = __bool__ = _any_use


def length_is_traced(where: Location | None) -> StagingError:
    return StagingError(
        "This condition is traced, so the number of elements in the comprehension would be too. "
        "Keep every element and mask it, as in `x if condition else 0`, or pass the comprehension "
        "straight to `sum`, `any`, `all`, `min` or `max`.",
        where,
    )
