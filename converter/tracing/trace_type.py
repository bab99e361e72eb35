"""The interface of every type of traced value."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable


class TraceType(ABC):
    """A set of values that one trace can serve."""

    @abstractmethod
    def is_subtype_of(self, other: TraceType) -> bool:
        """Whether every value of this type is also a value of `other`."""

    @abstractmethod
    def most_specific_common_supertype(self, others: Iterable[TraceType]) -> TraceType | None:
        """The least type above this one and all `others`, or `None` if there is none."""

    @abstractmethod
    def __eq__(self, other: object) -> bool: ...

    @abstractmethod
    def __hash__(self) -> int: ...

    def _overlaps(self, other: TraceType) -> bool:
        """Whether some value is known to have both types."""
        return self.is_subtype_of(other) or other.is_subtype_of(self)
