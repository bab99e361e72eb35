"""A growing container's items at one moment: columns, and how many of their rows are in use."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from converter.backends.growth import Lists
from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import Location, StagingError
from converter.runtime.core.session import state
from converter.runtime.values.growing import columns, layouts, lengths
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.growing.layouts import ItemLayout, Row
from converter.runtime.values.growing.lengths import Span
from converter.runtime.values.number import scalars
from converter.sizes import dims
from converter.state.markers import Record

#: Outside a loop the buffers double, up to this many rows at a time.
_MOST_ADDED = 1024
_MOST_UNROLLED = 4


@dataclass(frozen=True, eq=False)
class Store(Record):
    """Item `i` is in row `(head + i) % room`, so that both ends can change without a copy."""

    backend: Backend
    layout: ItemLayout
    columns: tuple[Any, ...]
    length: Any
    extent: Extent
    #: None if the columns are the framework's own lists, in which item `i` is at `head + i`.
    room: int | None
    head: Any = 0
    #: For a set or a dict: how many keys have been added, and whether none has moved since.
    serial: Any = 0
    is_ordered: bool = True
    #: Set on the store that a loop hands to an iteration.
    carried: object = None

    @staticmethod
    def of(backend: Backend, rows: Sequence[Row], beside: Sequence[ItemLayout] = ()) -> Store:
        layout, count = layouts.common(backend, (*beside, *(row.layout for row in rows))), len(rows)
        if needs_lists(backend, layout):
            store = Store(backend, layout, (), 0, Extent(0, object()), 0).fitted(layout, None)
            return functools.reduce(Store.pushed, rows, store)
        table = [layout.conformed(backend, row) for row in rows]
        made = [
            columns.stacked(backend, [arrays[at] for arrays in table], kind, ())
            for at, kind in enumerate(layout.kinds(backend))
        ]
        return Store(backend, layout, tuple(made), count, Extent(count, object()), count)

    @staticmethod
    def repeated(backend: Backend, row: Row, length: Any, most: int) -> Store:
        kinds = row.layout.kinds(backend)
        columns.require_memory(kinds, (most,))
        made = [
            backend.set_item(
                backend.cast(False, columns.with_lead(kind, (most,))),
                slice(None),
                columns.staged(backend, array, kind, ()),
            )
            for array, kind in zip(row.arrays, kinds, strict=True)
        ]
        return Store(backend, row.layout, tuple(made), length, Extent(most, object()), most)

    @property
    def kinds(self) -> list[ArrayType]:
        return self.layout.kinds(self.backend)

    @property
    def _lists(self) -> Lists[Any]:
        lists = self.backend.lists()
        assert lists is not None
        return lists

    @property
    def used(self) -> Any:
        """How many rows hold items, if those are the first. One more may lie just past them."""
        return self.length + 1 if is_zero(self.head) else None

    def but(self, **changes: Any) -> Store:
        return dataclasses.replace(self, carried=None, **changes)

    def staged(self) -> Store:
        """With no column left in NumPy."""
        if self.room is None or not any(map(columns.is_on_host, self.columns)):
            return self
        pairs = zip(self.columns, self.kinds, strict=True)
        made = [columns.staged(self.backend, *pair, (self.room,)) for pair in pairs]
        return self.but(columns=tuple(made))

    # One item

    def _place(self, position: Any) -> Any:
        if is_zero(self.head):
            return position
        return self.head + position if self.room is None else (self.head + position) % self.room

    def array_at(self, number: int, position: Any) -> Any:
        """One column of an item."""
        backend, kind, column = self.backend, self.kinds[number], self.columns[number]
        if self.room is None:
            return self._lists.get(column, self._place(position), kind)
        if not self.room:  # Only a path that fails a check gets here.
            return backend.cast(False, kind)
        if columns.is_on_host(column):
            column = columns.staged(backend, column, kind, (self.room,))
        if type(position) is int:
            position = min(max(position, 0), self.room - 1)
        return backend.cast(backend.get_item(column, self._place(position)), kind)

    def row(self, position: Any) -> Row:
        return Row(self.layout, [self.array_at(n, position) for n in range(len(self.columns))])

    def with_arrays(self, position: Any, arrays: dict[int, Any]) -> Store:
        """With new values in some columns of one item."""
        store = self.staged() if self.room != 0 else self.fitted(self.layout, 1).staged()
        backend, kinds, made = self.backend, self.kinds, list(store.columns)
        if type(position) is int and store.room is not None:
            position = min(max(position, 0), store.room - 1)
        place = store._place(position)
        for number, array in arrays.items():
            value = columns.staged(backend, array, kinds[number], ())
            write = self._lists.set if store.room is None else backend.set_item
            made[number] = backend.holding(write(made[number], place, value), [made[number], array])
        return store.but(columns=tuple(made))

    def with_row(self, position: Any, row: Row) -> Store:
        store = self.holding(row.layout)
        arrays = store.layout.conformed(self.backend, row)
        return store.with_arrays(position, dict(enumerate(arrays)))

    # Growing and shrinking

    def holding(self, layout: ItemLayout, extra: int = 0) -> Store:
        """With a place for items of this layout, and for `extra` more of them."""
        layout, room = self.layout.common(self.backend, layout), self.room
        if room is not None and self.extent.most + extra > room:
            room = dims.covering(
                self.extent.most + extra, room + min(dims.usual(room), _MOST_ADDED)
            )
        return self.fitted(layout, None if needs_lists(self.backend, layout) else room)

    def pushed(self, row: Row, counts: Any = True) -> Store:
        """With `row` at the end. Unless it `counts`, it lies just past the end."""
        store = self.holding(row.layout, 1).with_row(self.length, row)
        added = 1 if counts is True else scalars.to_int(self.backend, counts)
        return store.but(length=self.length + added, extent=self.extent.shifted(1))

    def pushed_first(self, row: Row) -> Store:
        """Needs buffers, not lists."""
        store = self.holding(row.layout, 1)
        assert store.room is not None
        head = (store.head + (store.room - 1)) % store.room
        store = store.but(head=head, length=self.length + 1, extent=self.extent.shifted(1))
        return store.with_row(0, row)

    def without_last(self) -> Store:
        fewer = self.length - 1
        fewer = max(fewer, 0) if type(fewer) is int else self.backend.apply("maximum", fewer, 0)
        return self.but(length=fewer, extent=self.extent.shifted(-1))

    def without_first(self) -> Store:
        head = self.head + 1 if self.room is None else (self.head + 1) % max(self.room, 1)
        return self.without_last().but(head=head)

    def cut_to(self, length: Any, most: int | None = None) -> Store:
        """The first `length` items, which is no more than there are."""
        most = length if type(length) is int else most
        if most is None:
            return self.but(length=length)
        return self.but(length=length, extent=Extent(most, object(), self.extent.is_limited))

    # Many items

    def with_items(
        self,
        first: Any,
        stride: Any,
        source: Store,
        span: Span,
        through: Callable[[Any], Any] = lambda position: position,
    ) -> Store:
        """With the items that `span` picks of `source` at `first`, `first + stride` and so on.

        `through` maps each position that the span picks to the one that is read.
        """
        backend, store = self.backend, self.holding(source.layout)
        if not span.most and source.room is not None or not store.columns:
            return store

        def copied(target: Store, rank: Any) -> Store:
            row = source.row(through(span.start + span.step * rank))
            return target.with_row(first + stride * rank, row)

        def step(_: Any, rank: Any, *made: Any) -> list[Any]:
            target = copied(store.but(columns=made), rank)
            return [rank + 1 < span.length, rank + 1, *target.columns]

        if type(span.length) is int and span.length <= _MOST_UNROLLED:
            return functools.reduce(copied, range(span.length), store)
        store, source = store.staged(), source.staged()
        start = [backend.cast(value, backend.type_of(value)) for value in (span.length > 0, 0)]
        bound = None if source.room is None else span.most
        made = backend.while_loop(step, [*start, *store.columns], bound, Location.here())[2:]
        return store.but(columns=tuple(made))

    def extended(self, source: Store, span: Span | None = None) -> Store:
        span = span or source.whole
        store = self.holding(source.layout, span.most)
        store = store.fitted(store.layout, None) if source.room is None else store
        store = store.with_items(self.length, 1, source, span)
        extent = self.extent.shifted(span.most)
        if source.extent.origin is self.extent.origin or source.extent.is_limited:
            extent = Extent(extent.most, object(), extent.is_limited or source.extent.is_limited)
        return store.but(length=self.length + span.length, extent=extent)

    def picked(self, span: Span) -> Store:
        if is_zero(span.start) and type(span.step) is int and span.step == 1:
            return self.cut_to(span.length, span.most)
        return Store.of(self.backend, []).extended(self, span)

    @property
    def whole(self) -> Span:
        return Span(0, 1, self.length, self.extent.most, False)

    def span(self, part: slice) -> Span:
        return lengths.span_of(self.backend, part, self.length, self.extent.most)

    # Other buffers

    def fitted(self, layout: ItemLayout, room: int | None) -> Store:
        """The same items in columns of this layout and size."""
        if layout == self.layout and room == self.room:
            return self
        if self.room is None:
            return self._with_lists_in(layout)
        backend, kinds = self.backend, layout.kinds(self.backend)
        store = self if room == self.room else self.straightened()
        if room is None:
            return store._as_lists(layout)
        columns.require_memory(kinds, (room,))
        made = layout.conformed(backend, Row(self.layout, list(store.columns)), (self.room,))
        pairs = zip(made, kinds, strict=True)
        made = [columns.resized(backend, *pair, (), self.room, room, store.used) for pair in pairs]
        return store.but(layout=layout, columns=tuple(made), room=room)

    def head_in(self, layout: ItemLayout, room: int | None) -> Any:
        """The head of `self.fitted(layout, room)`."""
        is_kept = room == self.room and (room is not None or layout == self.layout)
        return self.head if is_kept else 0

    def straightened(self) -> Store:
        """With the first item in the first row of the buffers."""
        if is_zero(self.head) or not self.room:
            return self
        order = self._place(columns.ranks(self.backend, self.room))
        made = [self.backend.get_item(column, order) for column in self.staged().columns]
        made = [columns.in_use(self.backend, column, self.length + 1) for column in made]
        return self.but(columns=tuple(made), head=0)

    def _as_lists(self, layout: ItemLayout) -> Store:
        lists = self._lists
        if is_zero(self.length) or not self.room:
            made = [lists.empty(kind) for kind in layout.kinds(self.backend)]
            return self.but(layout=layout, columns=tuple(made), room=None, head=0)
        made = [*map(lists.of_rows, self.staged().columns, self.kinds)]
        return self.but(columns=tuple(made), room=None).fitted(layout, None)

    def _with_lists_in(self, layout: ItemLayout) -> Store:
        backend, lists, kinds = self.backend, self._lists, layout.kinds(self.backend)

        def step(_: Any, at: Any, *made: Any) -> list[Any]:
            arrays = zip(layout.conformed(backend, self.row(at)), kinds, made, strict=True)
            longer = [lists.set(c, at, columns.staged(backend, a, k, ())) for a, k, c in arrays]
            return [at + 1 < self.length, at + 1, *longer]

        made = [*map(lists.empty, kinds)]
        if self.layout.forms:
            start = [backend.cast(v, backend.type_of(v)) for v in (self.length > 0, 0)]
            made = list(backend.while_loop(step, [*start, *made], None, Location.here())[2:])
        return self.but(layout=layout, columns=tuple(made), head=0)

    def dense(self, number: int) -> Any:
        """One column from its first item on. Past the length there may be padding."""
        backend, kind = self.backend, self.kinds[number]
        if self.room is None:
            return self._lists.stack(self.columns[number], self.head, self.length, kind)
        column = self.straightened().staged().columns[number]
        most = min(self.extent.most, self.room)
        column = columns.resized(backend, column, kind, (), self.room, most)
        return columns.in_use(backend, column, self.length)


def is_zero(value: Any) -> bool:
    return type(value) is int and value == 0


def has_free_lists(backend: Backend) -> bool:
    """Whether a list may grow on this back end with no capacity."""
    lists = backend.lists()
    return lists is not None and lists.are_available() and not state.session.options.capacity


def needs_lists(backend: Backend, layout: ItemLayout) -> bool:
    """Whether the items have sizes that are not known, so that no buffer can be made for them."""
    if not any(kind.shape is None or None in kind.shape for kind in layout.kinds(backend)):
        return False
    lists = backend.lists()
    if lists is None or not lists.are_available():
        raise StagingError(
            "The size of this container is traced, and so is the shape of its items. Give the "
            "items one static shape."
        )
    return True
