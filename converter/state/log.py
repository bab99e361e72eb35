"""The log of this thread's writes, from which a staged block's effects are found and undone.

Whoever is about to write says so first. Each open journal then saves what the place holds.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from converter.pyct import locks
from converter.state.markers import ATOMS, UNBOUND
from converter.state.places import Attributes, Contents, Owner, Place, slots_of


@dataclass
class Saved:
    """What an owner held before the first write: all of it, or only the keys that were written."""

    owner: Owner
    contents: Contents = field(default_factory=dict)
    is_whole: bool = False


@dataclass
class Changes:
    values: dict[Place, Any] = field(default_factory=dict)
    #: All that each changed owner held at the end, by its identity, if it was saved whole.
    contents: dict[Hashable, Contents] = field(default_factory=dict)
    #: What the path knew at its end about the tags of "one of several" values, by their ids.
    narrowed: dict[int, frozenset[int]] = field(default_factory=dict)

    @locks.cached_property
    def _by_owner(self) -> dict[Hashable, Contents]:
        found: dict[Hashable, Contents] = {}
        for place, value in self.values.items():
            found.setdefault(place.owner.identity, {})[place.key] = value
        return found

    def touches(self, owner: Owner) -> bool:
        return owner.identity in self._by_owner

    def contents_of(self, owner: Owner) -> Contents:
        """What `owner` held at the end of the block, asked after the block has been undone."""
        if owner.identity in self.contents:
            return self.contents[owner.identity]
        contents = owner.read() | self._by_owner.get(owner.identity, {})
        return {key: value for key, value in contents.items() if value is not UNBOUND}


class Journal:
    """The writes of one block to what existed before it. It may be opened several times."""

    def __init__(self) -> None:
        self.saved: dict[Hashable, Saved] = {}
        #: What a `cached_property` has stored. That is no change: it is computed again when read.
        self.cached: dict[Place, object] = {}
        self.start = next(_clock)
        #: While it is open: the frame that opened it.
        self.origin: FrameType | None = None
        #: Tells one opening from the next, as the two sides of a branch.
        self.run: object = None
        #: Told of the objects that the block hands to unconverted code.
        self.admit: Callable[[list[Any]], None] = lambda _: None

    def is_outer(self, value: Any) -> bool:
        """Whether `value` existed before the block. It did, unless we saw it being made."""
        birth = _thread.births.get(id(value))
        return birth is None or birth[1] < self.start

    def save(self, owner: Owner, key: Any) -> None:
        saved = self.saved.get(owner.identity) or self._begin(owner)
        if not saved.is_whole and key not in saved.contents:
            saved.contents[key] = owner.get(key)

    def save_whole(self, owner: Owner) -> None:
        saved = self.saved.get(owner.identity) or self._begin(owner)
        if not saved.is_whole:
            contents = owner.read() | saved.contents
            saved.contents = {key: v for key, v in contents.items() if v is not UNBOUND}
            saved.owner, saved.is_whole = owner, True

    def _begin(self, owner: Owner) -> Saved:
        saved = self.saved[owner.identity] = Saved(owner)
        return saved

    def before(self, place: Place) -> Any:
        saved = self.saved.get(place.owner.identity)
        if saved is not None and (saved.is_whole or place.key in saved.contents):
            value = saved.contents.get(place.key, UNBOUND)
        else:
            value = place.owner.get(place.key)
        return place.owner.default(place.key) if value is UNBOUND else value

    def changes(self) -> Changes:
        changes = Changes()
        for identity, saved in self.saved.items():
            owner = saved.owner
            if saved.is_whole:
                now = owner.read()
                keys = owner.differs(saved.contents, now)
                changes.contents.update({identity: now} if keys else {})
            else:
                now = {key: owner.get(key) for key in saved.contents}
                keys = [key for key, value in now.items() if value is not saved.contents[key]]
            for key in keys:
                changes.values[Place(owner, key)] = now.get(key, UNBOUND)
        for place, value in self.cached.items():
            if changes.values.get(place, UNBOUND) is value and self.before(place) is UNBOUND:
                del changes.values[place]
        return changes

    def undo(self) -> None:
        self.cached.clear()
        for saved in reversed(self.saved.values()):
            owner = saved.owner
            if not saved.is_whole:
                for key, value in saved.contents.items():
                    if owner.get(key) is not value:
                        owner.write(key, value)
            else:
                owner.restore(saved.contents)


class _Thread(threading.local):
    def __init__(self) -> None:
        #: Outermost first. The first is that of the whole call, and the others are blocks'.
        self.journals: list[Journal] = []
        #: By id: each object that a block has made, and when.
        self.births: dict[int, tuple[Any, int]] = {}
        #: The ids of containers that are known to lead to no array. A write to one clears it.
        self.plain_data: set[int] = set()
        #: Journals of code that is not staged, but may have to be undone and run again.
        self.others: list[Journal] = []
        #: How often something has been done that no journal can undo.
        self.unlogged = 0
        #: By id: each object that `forbid` was given, and what to call before a write to it.
        self.forbidden: dict[int, tuple[Any, Callable[[], None]]] = {}


_thread = _Thread()
_clock = itertools.count()
_NEVER = sys.maxsize


def journals() -> list[Journal]:
    return _thread.journals


def block() -> Journal | None:
    """The journal of the innermost block that is being staged."""
    return _thread.journals[-1] if len(_thread.journals) > 1 else None


def current_run() -> object:
    """Stands for this trace of the innermost block. None outside any block."""
    return _thread.journals[-1].run if len(_thread.journals) > 1 else None


def is_running(run: object) -> bool:
    return run is None or any(journal.run is run for journal in _thread.journals)


def run_that_made(value: Any) -> object:
    """The innermost of the runs in progress to which `value` is new."""
    return next((j.run for j in _thread.journals[:0:-1] if not j.is_outer(value)), None)


def plain_data() -> set[int]:
    """Outside a trace writes are not logged, so nothing stays known."""
    return _thread.plain_data if _thread.journals else set()


@contextlib.contextmanager
def opened(journal: Journal, origin: FrameType) -> Iterator[Journal]:
    journal.origin, journal.run = origin, object()
    _thread.journals.append(journal)
    try:
        yield journal
    finally:
        _thread.journals.remove(journal)
        journal.origin = None
        if not _thread.journals:
            _thread.births.clear()
            _thread.plain_data.clear()
            _thread.forbidden.clear()


@contextlib.contextmanager
def also_saving(journal: Journal) -> Iterator[None]:
    """Log for `journal` too, though no block begins."""
    _thread.others.append(journal)
    try:
        yield
    finally:
        _thread.others.remove(journal)


def note_unlogged() -> None:
    """Code is about to run that may have an effect, and outside a block nothing saves it."""
    _thread.unlogged += 1


def watch_unlogged() -> Callable[[], bool]:
    start = _thread.unlogged
    return lambda: _thread.unlogged > start


def made(value: Any, within: Journal | None = None) -> Any:
    """Note that `value` is new, so that the open blocks' writes to it are their own business."""
    if within is not None:
        _thread.births.setdefault(id(value), (value, within.start))
    elif len(_thread.journals) > 1:
        _thread.births.setdefault(id(value), (value, next(_clock)))
    return value


def exempt(value: Any) -> Any:
    """Note that `value` is a back end's record of the program, and no part of its state."""
    if _thread.journals and type(value) not in ATOMS:
        _thread.births[id(value)] = value, _NEVER
    return value


def taken_from(holder: Any, value: Any) -> Any:
    """What has been taken from a back end's record belongs to it too."""
    birth = _thread.births.get(id(holder))
    return exempt(value) if birth and birth[1] == _NEVER else value


def made_like(value: Any, model: Any) -> Any:
    """Note that `value` is as old as `model`, as a stand-in is."""
    if entry := _thread.forbidden.get(id(model)):
        forbid(value, entry[1])
    if birth := _thread.births.get(id(model)):
        _thread.births[id(value)] = value, birth[1]
    else:
        _thread.births.pop(id(value), None)
    return value


def forbid(value: Any, refuse: Callable[[], None]) -> None:
    """Have `refuse` called before any write to `value`, for the rest of the traced call."""
    _thread.forbidden[id(value)] = value, refuse


def allow(value: Any) -> None:
    _thread.forbidden.pop(id(value), None)


def is_new(value: Any) -> bool:
    """Whether a staged block has made `value`."""
    return id(value) in _thread.births


def refusal_of(value: Any) -> Callable[[], None] | None:
    return _thread.forbidden[id(value)][1] if id(value) in _thread.forbidden else None


def _concerned(target: Any) -> Iterable[Journal]:
    if entry := _thread.forbidden.get(id(target)):
        entry[1]()
    if id(target) in _thread.plain_data:
        _thread.plain_data.clear()
    birth = _thread.births.get(id(target))
    every = _thread.journals + _thread.others
    if birth is None:
        return every
    return [journal for journal in every if birth[1] < journal.start]


def will_write(owner: Owner, key: Any) -> None:
    """One entry is about to be set or removed. A container must keep its keys and their order."""
    for journal in _concerned(owner.target):
        journal.save(owner, key)


def write(place: Place, value: Any) -> None:
    will_write(place.owner, place.key)
    place.set(value)


def will_change(owner: Owner) -> None:
    """Anything about `owner` may be about to change."""
    for journal in _concerned(owner.target):
        journal.save_whole(owner)


def will_set(target: Any, name: str) -> None:
    if _thread.journals:
        will_write(Attributes(target, slots_of(type(target))), name)


def note_cached(target: object, name: str, value: object) -> None:
    for journal in _thread.journals:
        journal.cached[Place(Attributes(target, {}), name)] = value
