"""A bounded table of traces, looked up by subtyping."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, TypeVar

from converter.tracing.trace_type import TraceType

T = TypeVar("T")


class TraceCache(Generic[T]):
    """When it is full, the entry that was found longest ago goes."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: dict[TraceType, T] = {}

    def __iter__(self) -> Iterator[T]:
        """The entries, latest first."""
        return reversed(list(self._entries.values()))

    def find(self, kind: TraceType) -> T | None:
        """The entry of the most specific type above `kind`."""
        best = kind if kind in self._entries else None
        for candidate in self._entries if best is None else ():
            if kind.is_subtype_of(candidate) and (best is None or candidate.is_subtype_of(best)):
                best = candidate
        if best is None:
            return None
        entry = self._entries[best] = self._entries.pop(best)
        return entry

    def add(self, kind: TraceType, entry: T) -> None:
        self._entries[kind] = entry
        if len(self._entries) > self._capacity:
            del self._entries[next(iter(self._entries))]

    def discard(self, kind: TraceType) -> None:
        self._entries.pop(kind, None)
