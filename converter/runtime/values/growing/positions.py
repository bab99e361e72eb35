"""A `for` over a growing value, which reads each item when it gets there."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from converter.backends.protocol import Backend
from converter.runtime.core import checks, conditions
from converter.runtime.core.session import state
from converter.runtime.values.sequences import Range, Rows, When


def differs(now: Any, before: Any) -> Any:
    return now is not before and conditions.truth(state.session.backends, now != before)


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
    #: What Python does when it asks for an item after the last.
    ending: Callable[[Any], None] | None = None
    #: Reading an item runs the user's code.
    is_computed: bool = False
    is_mergeable = False

    @staticmethod
    def up_to(backend: Backend, length: Any, read: Callable[[Any], Any]) -> Positions:
        return Positions(Range(backend, 0, 1, length), read)

    def while_unchanged(self, is_changed: Callable[[], Any], error: Exception) -> Positions:
        """For an iterator that raises `error` at its next step once its container has changed."""
        backend = self.positions.backend

        def check(is_asked: Any) -> None:
            checks.require(backend, conditions.both(backend, is_asked, is_changed()), error)

        def read(position: Any) -> Any:
            check(True)
            return self.read(position)

        return dataclasses.replace(self, read=read, ending=check)

    def end(self, is_asked: Any, when: When) -> None:
        if self.ending is not None:
            self.ending(is_asked)

    def discard(self, index: Any, is_asked: Any, when: When) -> None:
        if self.is_computed:
            when(is_asked, lambda: self.at(index))
        else:
            self.end(is_asked, when)

    @property
    def is_watched(self) -> bool:
        return self.is_computed or self.ending is not None

    def assemble(self, values: Iterator[Any]) -> Any:
        return self.read(next(values))

    def lengths_now(self) -> list[Any]:
        return [self.live_length()] if self.live_length else []

    def has_row(self, index: Any) -> Any:
        if self.live_length is None:
            return super().has_row(index)
        is_there = self.positions.value_at(index) < self.live_length()
        return is_there if self.positions.step > 0 else is_there & (index < self.length)
