"""What every growing container has: its contents, and its ties to the objects it has copied.

Items are held as arrays, so a mutable one is a copy. A write to a list that was read from a
container goes back to the container. Any other write that would not reach every alias is refused.
`ties` does the same for NumPy's arrays.
"""

from __future__ import annotations

import collections
import contextlib
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.values import declared, kinds, packed
from converter.runtime.values.growing import columns, items, lengths, results, ties
from converter.runtime.values.growing.layouts import ItemLayout, Row
from converter.runtime.values.growing.stores import Store
from converter.runtime.values.kinds import Staged
from converter.runtime.values.masked import Masked
from converter.runtime.values.number import numbers
from converter.runtime.values.one_of import OneOf
from converter.state import log
from converter.state.markers import UNBOUND, Record
from converter.state.places import container_owner

_SEQUENCES = (list, tuple, collections.deque)
#: A container that is promoted this often is being changed by code that is not converted.
_MOST_PROMOTIONS = 64


@dataclass(eq=False)
class Original(Record):
    """The contents of a stand-in that nothing has changed yet: those of the concrete container."""

    container: Any


class Growing(Staged):
    has_identity = True
    #: It only serves reads so far, and other operations still go to the concrete container.
    is_latent = False

    def __init__(self, backend: Backend, contents: Store | Original, model: Any) -> None:
        """`model` is an empty container with the type and the settings of the one it stands for."""
        self.backend, self.contents, self.model = backend, contents, model
        #: Where it lies in another container, if it is an item of one.
        self.link: Link | None = None
        #: Counts the changes after which a position may hold another item.
        self.moves = 0
        #: How many of those were assignments to one item.
        self.overwrites = 0
        self.family = ties.Family(self)
        self.has_shared_items = self.has_written_items = self.has_outdated_items = False
        if isinstance(contents, Original):
            log.made_like(self, contents.container)
        else:
            log.made(self)

    @staticmethod
    def like(model: Any, store: Store) -> Growing:
        made: Growing = items.CLASSES[type(model)](store.backend, store, model)
        return made

    def holding(self, store: Store) -> Self:
        """A new container of the same type, which shares any mutable items with this one."""
        made = type(self)(self.backend, store, self.model)
        made.shares_items_with(self)
        return made

    def shares_items_with(self, other: Growing) -> None:
        self.has_shared_items = other.has_shared_items = True
        self.family.join(other.family)

    @property
    def python_type(self) -> type:  # type: ignore[override]
        return type(self.model)

    @property
    def is_nestable(self) -> bool:
        return self.python_type in items.NESTABLE and not getattr(self.model, "maxlen", None)

    @property
    def store(self) -> Store:
        self.family.require_current()
        if self.link is not None and (newer := self.link.newer_value()) is not None:
            return self.store_of(newer)
        if isinstance(self.contents, Original):
            return self._original_store(self.contents.container)
        return self.contents

    @store.setter
    def store(self, store: Store) -> None:
        self._replace_store(self.counted(store))

    def counted(self, store: Store) -> Store:
        """The store after a change other than to one item."""
        return store

    def _replace_store(self, store: Store) -> None:
        state.session.container_writes += 1
        self.take_over()
        if self.link is not None:
            self.link.write(type(self)(self.backend, store, self.model), self)
        block = log.block()
        if self.link is None or block is None or not block.is_outer(self):
            log.will_set(self, "contents")
            self.contents = store

    def _original_store(self, container: Any) -> Store:
        """Constants are encoded once, since a table of them may be long."""
        held = _two_levels(container)
        known = _encoded().get(id(self))
        if known and len(known[0]) == len(held) and all(map(operator.is_, known[0], held)):
            return known[1]
        store = self.store_of(container, is_original=True)
        if store.room is not None and all(map(columns.is_on_host, (store.length, *store.columns))):
            _encoded()[id(self)] = held, store
        return store

    def take_over(self) -> None:
        if self.is_latent:
            self.is_latent = False
            _encoded().pop(id(self), None)
            assert isinstance(self.contents, Original)
            container = self.contents.container
            kinds.lists_read().add(id(container))
            for item in container.values() if isinstance(container, dict) else container:
                if isinstance(item, items.NESTABLE):
                    self.copies_original(item)

    @property
    def masked(self) -> list[Any] | None:
        """The elements of the comprehension that made it, if some are masked."""
        held = self.contents.container if isinstance(self.contents, Original) else None
        return held if type(held) is list and Masked in map(type, held) else None

    def store_of(self, container: Any, is_original: bool = False) -> Store:
        """The items of a container of the same type, concrete or not, for this one to hold."""
        if isinstance(container, Growing):
            return container.store
        encoder = items.Encoder(self.backend, self._copies)
        if is_original:
            encoder = items.Encoder(self.backend, self.copies_original, current_unchecked)
        contents = container.items() if isinstance(container, dict) else container
        own = [self.contents.layout] if isinstance(self.contents, Store) else []
        with ties.as_they_were() if is_original else contextlib.nullcontext():
            return encoder.store(type(container), list(contents), [x for x in own if x.is_exact])

    def row_of(self, item: Any) -> Row:
        return items.Encoder(self.backend, self._copies).row(item)

    def copies_original(self, value: Any) -> None:
        """As `_copies`, for an item of the concrete container, which may be read many times."""
        if items.is_array(value):
            self.family.hold(items.as_staged_array(self.backend, value), original_of=self)
        elif self.is_latent:
            if not log.refusal_of(value):
                log.forbid(value, self._outdate_items)
        elif _holder_of(value) is not self:
            self._copies(value)

    def _outdate_items(self) -> None:
        """The concrete container has changed under the copies that were read from it."""
        self.moves += 1
        self.has_outdated_items = True
        _encoded().pop(id(self), None)

    def reads_original(self) -> bool:
        """Whether it still encodes the concrete container, one of whose arrays has been written."""
        if isinstance(self.contents, Original):
            self._outdate_items()
        return isinstance(self.contents, Original)

    def _copies(self, value: Any) -> None:
        """Its contents are about to be stored, so it must not change unseen."""
        if items.is_array(value):
            return self.family.hold(items.as_staged_array(self.backend, value))
        if isinstance(value, Growing):
            self.family.join(value.family)
        holder, link = _holder_of(value), link_of(value)
        if link is not None:
            self.shares_items_with(link.parent)
        elif holder is not None:
            self.shares_items_with(holder)
        else:
            _copied()[id(value)] = value, self
            forbid_writes(value)

    def item_from(self, row: Row, position: Any = None, key: Any = UNBOUND) -> Any:
        """The item in `row`. With a `position`, it is still in the container."""
        made: list[Any] = []
        item = items.decode(self.backend, row, made.append)
        whole = item.alternatives.values() if type(item) is OneOf else [item]
        for value in made:
            if type(value) is items.ArrayItem:
                self._tie(value, value.array is item, row, position, key)
                continue
            if isinstance(value, Growing):
                self.family.join(value.family)
            if position is not None and any(value is each for each in whole):
                attach(value, Link(self, position))
            if position is not None or self.has_shared_items:
                if not isinstance(value, Growing) or value.link is None:
                    log.forbid(value, refuse_write_to_item)
        return item

    def _tie(self, read: items.ArrayItem, is_item: bool, row: Row, position: Any, key: Any) -> None:
        if position is None:
            return ties.pop(self.family, read.array.buffer)
        tie = self.family.tie(read.array.buffer)
        found = [number for number, array in enumerate(row.arrays) if array is read.source]
        tie.column = (found[0], row.layout) if len(found) == 1 and not is_item else None
        tie.place(self, position if is_item or tie.column else None, key)

    def note_stored(self, item: Any, position: Any, key: Any = UNBOUND) -> None:
        """`item` has just been put at `position`, which a write to it can go to."""
        if newest := ties.of_whole(items.as_staged_array(self.backend, item))[-1:]:
            newest[0].place(self, position, key)

    def note_assigned(self, item: Any, position: Any, key: Any) -> None:
        """For the end of `self[key] = item`."""
        self.moves += 1
        self.overwrites += 1
        ties.overwrite(self, key)
        self.note_stored(item, position, key)

    def has_column(self, column: tuple[int, Any] | None) -> bool:
        return column is None or bool(column[1] == self.item_layout())

    def item_layout(self) -> ItemLayout:
        return self.store.layout

    def write_array(self, tie: ties.Tie, buffer: Any) -> None:
        """Store what has been written to an array that is an item, or part of one."""
        row = items.row_of_buffer(self.backend, buffer)
        if tie.column is not None:
            self.has_written_items = True
            (new,), row = row.arrays, self.row_at(tie.position)
            row.arrays[tie.column[0]] = new
        self.set_row(tie.position, row)

    def row_at(self, position: Any) -> Row:
        """The item, or the value of the entry, in one row of the store."""
        return self.store.row(position)

    def set_row(self, position: Any, row: Row) -> None:
        self._replace_store(self.store.with_row(position, row))

    def item_at(self, position: Any, key: Any = UNBOUND) -> Any:
        return self.item_from(self.row_at(position), position, key)

    def length(self) -> Any:
        if isinstance(self.contents, Original) and self.link is None and not self.masked:
            return len(self.contents.container)
        store = self.store
        length = store.length
        if store.room is not None:
            length = lengths.noted(self.backend, length, store.extent.most)
        return numbers.as_number(self.backend, length)

    def clear(self) -> None:
        self.moves += 1
        self.store = self.store.cut_to(0).but(is_ordered=True)

    def copy(self) -> Self:
        return self.holding(self.store)

    __copy__ = copy

    def __deepcopy__(self, _: Any) -> Self:
        return type(self)(self.backend, self.store, self.model)

    def merge_family(self) -> Hashable:
        return self.python_type

    def exported(self) -> Any:
        store = self.store
        if type(store.length) is int and isinstance(self.model, _SEQUENCES):
            made = [items.decode(self.backend, store.row(at)) for at in range(store.length)]
            return packed.exported(results.ordinary(self.model, made))
        return results.packed(store, self.model)

    def _in_unconverted_code(self, *_: Any) -> NoReturn:
        self.refuse("its use by code that is not converted")

    __bool__ = __len__ = __iter__ = __contains__ = __array__ = _in_unconverted_code
    __hash__ = None  # type: ignore[assignment]

    def refuse(self, use: str) -> NoReturn:
        raise StagingError(
            f"The size of this {self.python_type.__name__} is traced, and {use} cannot be staged. "
            "Write that as a `for` loop, or return the container and use `to_python`."
        )

    def __repr__(self) -> str:
        return f"<{self.python_type.__name__} of traced size>"


class Link:
    """Where in a growing container a mutable item was read."""

    def __init__(self, parent: Growing, position: Any) -> None:
        self.parent, self.position = parent, position
        self._moves, self._contents = parent.moves, parent.contents

    @property
    def _is_valid(self) -> bool:
        return self.parent.moves == self._moves

    def newer_value(self) -> Any:
        """The item as it is now, or None if nothing can have changed it since it was read."""
        parent = self.parent
        if parent.has_outdated_items and not self._is_valid:
            return self.value()
        if not parent.has_written_items or parent.contents is self._contents and not parent.link:
            return None
        return self.value()

    def value(self) -> Any:
        if not self._is_valid:
            raise StagingError(
                f"This was read from a {self.parent.python_type.__name__} of traced size whose "
                "items have moved since, and items of it are changed in place. Read it again."
            )
        return items.decode(self.parent.backend, self.parent.row_at(self.position))

    def write(self, value: Any, writer: Growing | None = None) -> None:
        parent = self.parent
        parent.family.forget_places(but_in=writer)
        if parent.has_shared_items or not self._is_valid:
            refuse_write_to_item()
        parent.has_written_items = True
        parent.take_over()
        parent.set_row(self.position, parent.row_of(value))


def refuse_write_to_item() -> NoReturn:
    raise StagingError(
        "This changes an item of a container of traced size in place. The container holds a copy, "
        "and other names for the item would not see the change. Assign a new item instead, as in "
        "`items[i] = changed_copy`."
    )


def refuse_write_to_stored() -> NoReturn:
    raise StagingError(
        "This changes an object in place after it was put in a container of traced size, which "
        "holds a copy and would not see the change. Put a copy in the container, or add the object "
        "after its last change."
    )


def _until_exit() -> dict[int, Any]:
    """A table of what the user's code must not read, which ends when that code does."""
    table: dict[int, Any] = {}
    state.session.on_exit.append(table.clear)
    return table


def _copied() -> dict[int, tuple[Any, Growing]]:
    """By id: each object of which a growing container holds a copy, and that container."""
    return state.session.table(_copied, _until_exit)


def _holder_of(value: Any) -> Growing | None:
    return _copied().get(id(value), (value, None))[1]


def forbid_writes(value: Any) -> None:
    log.forbid(value, refuse_write_to_stored)


def _links() -> dict[int, tuple[Any, Link]]:
    return state.session.table(Link, _until_exit)


def attach(value: Any, link: Link) -> None:
    if isinstance(value, Growing):
        value.link = link
    elif type(value) in (list, dict):
        _links()[id(value)] = value, link


def is_item(value: Any) -> bool:
    """Whether a growing container holds a copy of `value`, or `value` is such a copy."""
    refusals = refuse_write_to_item, refuse_write_to_stored
    return link_of(value) is not None or log.refusal_of(value) in refusals


def link_of(value: Any) -> Link | None:
    return value.link if isinstance(value, Growing) else _links().get(id(value), (value, None))[1]


def stand_ins() -> dict[int, tuple[Any, Growing]]:
    """By id: each concrete container that has become a growing one, and its stand-in."""
    return state.session.table(stand_ins, dict)


def _encoded() -> dict[int, tuple[list[Any], Store]]:
    return state.session.table(_encoded, dict)


def _two_levels(container: Any) -> list[Any]:
    held = [*container, *(container.values() if isinstance(container, dict) else ())]
    return held + [part for item in held if type(item) is list for part in item]


def stand_in_of(container: Any) -> Growing | None:
    known = stand_ins().get(id(container))
    return known[1] if known and not known[1].is_latent else None


def current_unchecked(value: Any) -> Any:
    """As `kinds.current`, for an item of a container as it was before it began to grow."""
    if id(value) in _copied() and stand_in_of(value) is None:
        return value
    return kinds.current(value)


def latent(backend: Backend, container: Any) -> Any:
    """A stand-in for traced reads, which takes over only if something is written through it."""
    if known := stand_ins().get(id(container)):
        return known[1]
    link = link_of(container)
    stand_in = items.CLASSES[type(container)](backend, Original(container), emptied(container))
    stand_in.link, stand_in.is_latent = link, True
    if link is not None:
        stand_in.family.join(link.parent.family)
        log.allow(stand_in)
    elif not log.refusal_of(container):
        log.forbid(container, stand_in._outdate_items)
    held = container.values() if isinstance(container, dict) else container
    mutable = [
        id(item) for item in held if isinstance(item, items.NESTABLE) or items.is_array(item)
    ]
    stand_in.has_shared_items = len(set(mutable)) < len(mutable)
    if not stand_ins():
        state.session.on_exit.append(_write_back)
    stand_ins()[id(container)] = container, stand_in
    return stand_in


def promoted(backend: Backend, container: Any) -> Any:
    """From now on, every operation on `container` goes to the result."""
    stand_in = latent(backend, container)
    stand_in.take_over()
    return stand_in


def promote_resized(container: Any) -> bool:
    """For a container whose size differs between paths. True has the block traced again."""
    tracing, kind = state.session.backends.tracing(), type(container)
    if kind not in items.CLASSES or kind in (tuple, frozenset) or not tracing:
        return False
    counts = state.session.table(promote_resized, collections.Counter[int])
    counts[id(container)] += 1
    promoted(tracing[0], container)
    return counts[id(container)] <= _MOST_PROMOTIONS


def copy_of(backend: Backend, container: Any) -> Any:
    made = Growing.like(emptied(container), Store.of(backend, []))
    made.contents = made.store_of(container)
    return made


def _write_back() -> None:
    """Leave no container that outlives the call looking as if nothing had changed it."""
    for container, stand_in in stand_ins().values():
        owner = container_owner(container)
        is_changed = not isinstance(stand_in.contents, Original) and stand_in.link is None
        if owner is None or not is_changed or log.is_new(container) or state.is_compiling:
            continue
        log.allow(container)
        log.will_change(owner)
        if isinstance(container, dict):
            container[Unfinished()] = None
        else:
            (container.add if isinstance(container, set) else container.append)(Unfinished())


class Unfinished:
    def __repr__(self) -> str:
        return "<a traced number of changes: return the container, or use `converter.function`>"


def emptied(container: Any) -> Any:
    """An empty container with the same type and settings."""
    kind = type(container)
    if hasattr(container, "maxlen"):
        return kind(maxlen=container.maxlen)
    made = kind(container.default_factory) if hasattr(container, "default_factory") else kind()
    return declared.like(container, made)


def lifted(container: Any) -> Any:
    """What an operation on a concrete container applies to."""
    if not state.session.has_staged:
        return container
    key = id(container)
    if (stand_in := stand_in_of(container)) is not None:
        return stand_in
    if key in _links():
        link = _links()[key][1]
        if link.newer_value() is not None:
            return kinds.current(link.parent.item_at(link.position))
    elif key in _copied() and _copied()[key][1].has_written_items:
        raise StagingError(
            f"This {type(container).__name__} was put in a container of traced size, which holds a "
            "copy, and items of that container are changed in place. Read it from the container."
        )
    return container
