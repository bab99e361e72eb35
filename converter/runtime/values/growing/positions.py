"""A `for` over a growing value, which reads each item when it gets there."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from converter.backends.protocol import Backend
from converter.runtime.values.sequences import Range, Rows


@dataclass(eq=False)
class ByPosition(Rows):
    positions: Range

    @property
    def length(self) -> Any:
        return self.positions.length

    def columns(self) -> list[Any]:
        return [self.positions]

    def without_first(self, count: int) -> Self:
        return dataclasses.replace(self, positions=self.positions.without_first(count))

    def reversed(self) -> Self:
        return dataclasses.replace(self, positions=self.positions.reversed())


@dataclass(eq=False)
class Positions(ByPosition):
    read: Callable[[Any], Any]
    #: For a list: its length now. Python goes on until it has passed that.
    live_length: Callable[[], Any] | None = None
    is_mergeable = False

    @staticmethod
    def up_to(backend: Backend, length: Any, read: Callable[[Any], Any]) -> Positions:
        return Positions(Range(backend, 0, 1, length), read)

    def assemble(self, values: Iterator[Any]) -> Any:
        return self.read(next(values))

    def lengths_now(self) -> list[Any]:
        return [self.live_length()] if self.live_length else []

    def has_row(self, index: Any) -> Any:
        if self.live_length is None:
            return super().has_row(index)
        is_there = self.positions.value_at(index) < self.live_length()
        return is_there if self.positions.step > 0 else is_there & (index < self.length)
