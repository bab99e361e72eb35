"""Which expression converted code is running. It has the original's lines and columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from converter.python import stack


class Source(NamedTuple):
    start: tuple[int, int]
    end: tuple[int, int]
    #: The id of the frame that runs it.
    frame: int = 0

    @staticmethod
    def at(position: Iterable[int | None], frame: int = 0) -> Source:
        first, last, left, right = (number or 0 for number in position)
        return Source((first, left), (last, right), frame)

    @staticmethod
    def current() -> Source:
        frame = next(stack.generated_frames())
        positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
        return Source.at(next(positions), id(frame))

    def holds(self, part: Source) -> bool:
        is_inside = self.start <= part.start and part.end <= self.end
        return self.frame == part.frame and is_inside and self != part
