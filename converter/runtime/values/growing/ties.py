"""NumPy arrays that are items of a growing container, which holds only their contents.

A tie says that a buffer is, or may be, such an item. A write to the buffer is repeated in the
container and in the other tied buffers, wherever their places are known. The rest are outdated by
it, and refuse to be used again. A loop's second trace finds a use that comes before the write.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from converter.errors import Location, StagingError
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.state import log
from converter.state.markers import ATOMS, UNBOUND

#: One write is repeated in at most so many other buffers, the newest ones.
_MOST_FOLLOWING = 8
_clock = itertools.count()


def _outdated(what: str) -> str:
    where = Location.current()
    return (
        f"{what} may have missed the write to an array{f' on line {where.line}' if where else ''}. "
        "That array is also an item of a container of traced size, at a place that is not known. "
        "Put a `.copy()` in the container, or assign a new item: `items[i] = items[i] + change`."
    )


class Family:
    """Containers that may have items in common, and the buffers that are tied to them."""

    def __init__(self, *members: Any) -> None:
        self._joined: Family | None = None
        self.members = list(members)
        self.ties: list[Tie] = []
        #: Ties whose array has been stored once more.
        self.duplicates: list[Tie] = []
        #: Why the containers must not be used any more.
        self.outdated: str | None = None
        self.is_writing = False

    @property
    def root(self) -> Family:
        family = self
        while family._joined is not None:
            family = family._joined
        return family

    def join(self, other: Family) -> None:
        mine, theirs = sorted((self.root, other.root), key=lambda family: -len(family.members))
        if mine is not theirs:
            theirs._joined = mine
            mine.members += theirs.members
            mine.ties += theirs.ties
            mine.duplicates += theirs.duplicates
            mine.outdated = mine.outdated or theirs.outdated

    @property
    def has_duplicates(self) -> bool:
        is_shared = any(member.has_shared_items for member in self.members)
        return is_shared or any(tie.left is None for tie in self.duplicates)

    def require_current(self) -> None:
        if reason := self.root.outdated:
            raise StagingError(reason)

    def forget_places(self, but_in: Any = None) -> None:
        for tie in self.root.ties:
            if tie.container is not but_in:
                tie.position = None

    def tie(self, buffer: Any, **facts: Any) -> Tie:
        made = Tie(weakref.ref(buffer), self, **facts)
        buffer.ties.append(made)
        self.root.ties.append(made)
        return made

    def hold(self, array: Any, original_of: Any = UNBOUND) -> None:
        """The contents of `array` are being stored, or are those of a concrete container's item."""
        if not hasattr(array, "buffer"):  # The back end cannot stage NumPy's arrays.
            return
        buffer = array.buffer.root
        own = [tie for tie in buffer.ties if tie.left is None]
        if original_of is not UNBOUND:
            if not any(tie.is_original and tie.family.root is self.root for tie in own):
                self.tie(buffer, container=original_of, is_original=True)
            return
        self.root.duplicates += [tie for tie in own if tie.family.root is self.root]
        self.tie(buffer)


@dataclass(eq=False)
class Tie:
    buffer: weakref.ref[Any]
    family: Family
    container: Any = None
    #: Where the buffer is in the container, if that is known, and the user's subscript for it.
    position: Any = None
    key: Any = UNBOUND
    #: For a part of an item: its column, and the layout of the columns. None for a whole item.
    column: tuple[int, Any] | None = None
    #: The container's counts when it was tied.
    moves: int = 0
    shifts: int = 0
    is_original: bool = False
    #: When it stopped being an item, if it has. One that was popped was never seen as one.
    left: int | None = None
    is_popped: bool = False
    made: int = field(default_factory=_clock.__next__)
    run: object = field(default_factory=log.current_run)

    def place(self, container: Any, position: Any, key: Any) -> None:
        self.container, self.position, self.key = container, position, key
        self.moves, self.shifts = container.moves, container.moves - container.overwrites

    def leave(self) -> None:
        self.left = next(_clock)

    @property
    def is_placed(self) -> bool:
        if self.position is None or self.left is not None or not log.is_running(self.run):
            return False
        return bool(self.container.moves == self.moves and self.container.has_column(self.column))


def pop(family: Family, buffer: Any) -> None:
    family.tie(buffer, is_popped=True).leave()


def stack(family: Family, buffer: Any) -> None:
    """`buffer` is a row of a scan's output, apart from the others, for the array in `family`."""
    family.tie(buffer, is_popped=True, left=sys.maxsize, made=sys.maxsize)


def of_whole(value: Any) -> list[Tie]:
    """The ties of an array that is all of its buffer."""
    buffer = getattr(value, "buffer", None) if kinds.is_staged_array(value) else None
    return buffer.ties if buffer is not None and value.is_whole else []


def is_at(value: Any, container: Any, key: Any) -> bool:
    """Whether `value` is the array `container[key]`, as it is at the end of `items[i] += x`."""
    return any(
        tie.container is container and tie.column is None and _is_same_key(tie.key, key)
        for tie in of_whole(value)
        if tie.is_placed
    )


def are_one_item(first: Any, second: Any) -> bool:
    return any(
        one.container is other.container
        and one.position is other.position
        and one.column == other.column
        for one in of_whole(first)
        for other in of_whole(second)
        if one.is_placed and other.is_placed
    )


def overwrite(container: Any, key: Any) -> None:
    """`container[key]` has been assigned, so what this block has read there is no item now."""
    shifts = container.moves - container.overwrites
    for tie in container.family.root.ties:
        if tie.container is container and tie.run is log.current_run() and tie.left is None:
            if tie.shifts == shifts and _is_same_key(tie.key, key):
                tie.leave()


def _is_same_key(first: Any, second: Any) -> bool:
    if type(first) is type(second) is tuple:
        return len(first) == len(second) and all(map(_is_same_key, first, second))
    return first is second or type(first) is type(second) in ATOMS and first == second


def inherit(buffer: Any, sources: Iterable[Any]) -> None:
    """`buffer` is one of `sources`, depending on the path."""
    families: dict[Family, bool] = {}
    for tie in (tie for source in sources for tie in source.ties):
        families[tie.family.root] = families.get(tie.family.root, True) and tie.is_popped
    for family, is_popped in families.items():
        if is_popped:
            pop(family, buffer)
        else:
            family.tie(buffer)


def after_write(buffer: Any) -> None:
    for tie in buffer.ties:
        family = tie.family.root
        if not family.is_writing:
            family.is_writing = True
            try:
                _pass_on(buffer, tie, family)
            finally:
                family.is_writing = False


def _pass_on(buffer: Any, tie: Tie, family: Family) -> None:
    family.ties = [other for other in family.ties if other.buffer() is not None]
    others = [other for other in family.ties if other.buffer() is not buffer]
    if tie.is_original and tie.container is not None and tie.container.reads_original():
        others = [other for other in others if not other.is_original]
    elif family.has_duplicates or tie.left is None and not tie.is_placed:
        family.outdated = _outdated("This container")
        if not family.has_duplicates:
            others = [other for other in others if not other.is_popped or other.made > tie.made]
    elif tie.left is not None:
        others = [other for other in others if not other.is_popped and other.made < tie.left]
    else:
        tie.container.write_array(tie, buffer)
        others = _not_following(buffer, tie, [other for other in others if not other.is_popped])
    for other in others:
        if (held := other.buffer()) is not None:
            held.outdate(_outdated("This array"))


def _not_following(buffer: Any, tie: Tie, others: list[Tie]) -> list[Tie]:
    """Repeat a write in those of `others` that have a place in the same container."""
    placed = [
        other
        for other in others
        if other.container is tie.container and other.is_placed
        if (other.column is None) == (tie.column is None)
    ][-_MOST_FOLLOWING:]
    for other in placed:
        held = other.buffer()
        if held is not None and other.column == tie.column and held.shape == buffer.shape:
            is_same = other.position is tie.position or other.position == tie.position
            if is_same is not False:
                held.follow(is_same is True or tie.container.backend.truth(is_same), buffer)
    return [other for other in others if other not in placed]


def as_they_were() -> contextlib.AbstractContextManager[None]:
    """For reading the items that a container had before it began to grow, outdated or not."""
    return state.session.setting("reads_outdated", True)


def refuse_outdated(reason: str) -> None:
    if not state.session.reads_outdated:
        raise StagingError(reason)
