"""Lists and deques of traced length."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any, Self

from converter.runtime.core import checks, conditions, frames
from converter.runtime.core.session import state
from converter.runtime.library.containers import cells, loops, stacking
from converter.runtime.library.containers.cells import Cells
from converter.runtime.library.containers.loops import run
from converter.runtime.library.syntax.operators import as_scalar
from converter.runtime.values import kinds
from converter.runtime.values.growing import containers, items, lengths, ties
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.growing.layouts import Row
from converter.runtime.values.growing.lengths import Span
from converter.runtime.values.growing.positions import Positions, differs
from converter.runtime.values.growing.stores import Store, has_free_lists, is_zero
from converter.runtime.values.number import numbers, scalars
from converter.runtime.values.sequences import Cursor


class GrowingSequence(Growing):
    """What lists and deques share."""

    @property
    def _name(self) -> str:
        return self.python_type.__name__

    def rows(self) -> Positions:
        length = self.length()
        if type(length) is int and length:  # So that the loop is staged, and sees it grow.
            length = lengths.noted(self.backend, scalars.to_int(self.backend, length), length)
        rows = Positions.up_to(self.backend, length, self.item_at)
        rows.live_length = lambda: self.store.length
        return rows

    def _position(self, index: Any, message: str) -> Any:
        index = as_scalar(index)
        return lengths.position_in(self.backend, index, self.store.length, IndexError(message))

    def _from(self, iterable: Any) -> Store:
        """The items of any iterable, for this container to hold."""
        iterable = kinds.current(iterable)
        if isinstance(iterable, GrowingSequence):
            self.shares_items_with(iterable)
            return iterable.store
        listed = kinds.current(frames.current_runtime().call(list)(iterable))
        return self._from(listed) if isinstance(listed, Growing) else self.store_of(listed)

    # Reading

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice and self.python_type is not collections.deque:
            store = self.store
            return self.holding(store.picked(store.span(index)))
        return self.item_at(self._position(index, f"{self._name} index out of range"), index)

    def contains(self, item: Any) -> Any:
        size = self.length()
        return run(loops.position_of, Cells(self), item, 0, size) < size

    def count(self, item: Any, /) -> Any:
        return run(loops.count, Cells(self), item)

    def index(self, item: Any, start: Any = None, stop: Any = None, /) -> Any:
        span = self.store.span(slice(start, stop))
        first, end = (
            numbers.as_number(self.backend, n) for n in (span.start, span.start + span.length)
        )
        found = run(loops.position_of, Cells(self), item, first, end)
        checks.require(self.backend, found == end, ValueError(f"the value is not in {self._name}"))
        return found

    def _compared(self, test: Callable[[Any, Any], Any], other: Any) -> Any:
        if not issubclass(getattr(other, "python_type", type(other)), self.python_type):
            return NotImplemented
        theirs = other
        if not isinstance(other, Growing):
            theirs = cells.new_list(items.Encoder(self.backend).store(list, other))
        if test in (operator.eq, operator.ne):
            is_equal = run(loops.are_equal, Cells(self), Cells(theirs))
            holds = is_equal if test is operator.eq else conditions.negate(self.backend, is_equal)
            return numbers.as_number(self.backend, holds)
        return run(loops.compare, Cells(self), Cells(theirs), test)

    def stacked(self) -> Any:
        """The items as one array, whose first axis has a traced length."""
        return stacking.stacked(self.store)

    def passed_to(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return stacking.call(self.backend, callee, args, kwargs)

    # Changing

    def __setitem__(self, index: Any, item: Any) -> None:
        if ties.is_at(item, self, index):
            return
        position = self._position(index, f"{self._name} assignment index out of range")
        self.set_row(position, self.row_of(item))
        self.note_assigned(item, position, index)

    def __delitem__(self, index: Any) -> None:
        self._take(self._position(index, f"{self._name} assignment index out of range"))

    def append(self, item: Any, /) -> None:
        row, store = self.row_of(item), self.store
        self.store = store.pushed(row)
        self.note_stored(item, store.length)

    def extend(self, iterable: Any, /) -> None:
        cells.require_apart(self, iterable)
        more = self._from(iterable)
        self.store = self.store.extended(more)

    def insert(self, index: Any, item: Any, /) -> None:
        row, store = self.row_of(item), self.store
        self.moves += 1
        if is_zero(index) and store.room is not None:
            self.store = store.pushed_first(row)
            return
        tail = store.span(slice(as_scalar(index), None))
        moved = store.pushed(row).with_items(tail.start + 1, 1, store, tail)
        self.store = moved.with_row(tail.start, row)

    def _take(self, position: Any) -> Row:
        store = self.store
        self.moves += 1
        tail = Span(position + 1, 1, store.length - position - 1, store.extent.most, False)
        if is_zero(position):
            self.store = store.without_first()
        else:
            self.store = store.with_items(position, 1, store, tail).without_last()
        return store.row(position)

    def _pop_end(self, is_last: bool, message: str) -> Any:
        store = self.store
        checks.require(self.backend, store.length == 0, IndexError(message))
        self.moves += 1
        self.store = rest = store.without_last() if is_last else store.without_first()
        return self.item_from(store.row(rest.length if is_last else 0))

    def remove(self, item: Any, /) -> None:
        self._take(self.index(item))

    def reverse(self) -> None:
        store = self.store
        self.moves += 1
        self.store = store.with_items(store.length - 1, -1, store, store.whole)

    def __iadd__(self, iterable: Any) -> Any:
        if hasattr(getattr(iterable, "python_type", None), "__array_finalize__"):
            return NotImplemented  # NumPy's array comes first, and adds item by item.
        self.extend(iterable)
        return self

    def __add__(self, other: Any) -> Any:
        if getattr(other, "python_type", type(other)) is not self.python_type:
            return NotImplemented
        return self.copy().__iadd__(other)

    def __radd__(self, other: Any) -> Any:
        if type(other) is not self.python_type:
            return NotImplemented
        return containers.copy_of(self.backend, other).__iadd__(self)

    def _repeated(self, count: Any) -> Store:
        store = repeated(self.store, count)
        limit = getattr(self.model, "maxlen", None)
        return store.picked(store.span(slice(-limit, None))) if limit else store

    def __mul__(self, count: Any) -> Any:
        return self.holding(self._repeated(count))

    __rmul__ = __mul__

    def __imul__(self, count: Any) -> Self:
        self.store, self.has_shared_items = self._repeated(count), True
        return self


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _method = functools.partialmethod(GrowingSequence._compared, getattr(operator, _name))
    setattr(GrowingSequence, f"__{_name}__", _method)


def repeated(store: Store, count: Any) -> Store:
    backend, count = store.backend, as_scalar(count)
    if not scalars.is_integral(backend, count):
        raise TypeError("can't multiply sequence by non-int")
    if state.session.backends.tracer(count) is None:
        times = most = max(operator.index(count), 0)
    elif type(store.length) is int and store.length == 1 and has_free_lists(backend):
        made = cells.new_list(Store.of(backend, []))
        run(loops.push_copies, Cells(made), items.decode(backend, store.row(0)), count)
        result: Store = made.store
        return result
    else:
        times, most = lengths.sized(backend, count, "a list that is repeated")
    length, most = store.length * times, store.extent.most * most
    if type(store.length) is int and store.length == 1 and store.room is not None:
        return Store.repeated(backend, store.row(0), length, most)
    empty = store.cut_to(0).holding(store.layout, most)
    period = backend.apply("maximum", store.length, 1)
    filled = empty.with_items(0, 1, store, Span(0, 1, length, most, False), lambda at: at % period)
    return filled.but(length=length, extent=Extent(most, object()))


class GrowingList(GrowingSequence):
    def __setitem__(self, index: Any, item: Any) -> None:
        if type(index) is not slice:
            return super().__setitem__(index, item)
        new, store = self._from(item), self.store
        span = store.span(index)
        self.moves += 1
        if not (type(span.step) is int and span.step == 1):
            error = ValueError("attempt to assign a sequence of another size to an extended slice")
            checks.require(self.backend, new.length != span.length, error)
            self.store = store.with_items(span.start, span.step, new, new.whole)
        elif lengths.origin_of(new.length) == lengths.origin_of(span.length):
            self.store = store.with_items(span.start, 1, new, new.whole)
        else:
            self.store = self._spliced(store, span, new)

    @staticmethod
    def _spliced(store: Store, span: Span, new: Store) -> Store:
        end = span.start + span.length
        tail = Span(end, 1, store.length - end, store.extent.most, False)
        made = store.holding(new.layout, new.extent.most)
        made = made.fitted(made.layout, None) if new.room is None else made
        made = made.with_items(span.start, 1, new, new.whole)
        made = made.with_items(span.start + new.length, 1, store, tail)
        removed = span.length if type(span.length) is int else 0
        extent = Extent(store.extent.most - removed + new.extent.most, object())
        return made.but(length=store.length - span.length + new.length, extent=extent)

    def __delitem__(self, index: Any) -> None:
        if type(index) is not slice:
            return super().__delitem__(index)
        if index.step is not None and not (type(index.step) is int and index.step == 1):
            self.refuse("deleting a slice with a step")
        self[index] = []

    def pop(self, index: Any = -1, /) -> Any:
        if type(index) is int and index in (0, -1):
            return self._pop_end(index == -1, "pop from empty list")
        return self.item_from(self._take(self._position(index, "pop index out of range")))

    def sort(self, *, key: Any = None, reverse: Any = False) -> None:
        keys = self
        if key is not None:
            keys = cells.new_list(Store.of(self.backend, []))
            rank, push = frames.current_runtime().callback(key), Cells(keys).push
            run(loops.for_each, Cursor(self.rows(), self.backend), lambda item: push(rank(item)))
        store, order = self.store, cells.sorting_order(keys, reverse)
        self.store = store.with_items(0, 1, store, store.whole, lambda at: order.array_at(0, at))
        self.moves += 1


class GrowingTuple(GrowingSequence):
    """What `tuple()` makes of a growing value."""

    def __setitem__(self, index: Any, item: Any) -> None:
        raise TypeError("'tuple' object does not support item assignment")

    def __delitem__(self, index: Any) -> None:
        raise TypeError("'tuple' object doesn't support item deletion")

    def attribute(self, name: str) -> Any:
        return cells.attribute_of(self, name)

    def __add__(self, other: Any) -> Any:
        if getattr(other, "python_type", type(other)) is not tuple:
            return NotImplemented
        return self.holding(self.store.extended(self._from(other)))

    __iadd__ = __add__
    __imul__ = GrowingSequence.__mul__


class GrowingDeque(GrowingSequence):
    #: From then on, the serial of its store counts the changes.
    _is_iterated = False

    @property
    def maxlen(self) -> int | None:
        limit: int | None = self.model.maxlen
        return limit

    def rows(self) -> Positions:
        self._is_iterated, rows = True, super().rows()
        serial, rows.live_length = self.store.serial, None
        error = RuntimeError("deque mutated during iteration")
        return rows.while_unchanged(lambda: differs(self.store.serial, serial), error)

    def counted(self, store: Store) -> Store:
        return store.but(serial=store.serial + 1) if self._is_iterated else store

    def _trimmed(self, store: Store, from_left: bool) -> Store:
        """After a push: without the item at the other end, if there is one too many."""
        backend, limit = self.backend, self.maxlen
        if limit is None or store.extent.most <= limit and store.room is not None:
            return store
        is_over, rest = store.length > limit, store.without_first() if from_left else store
        head = scalars.select(backend, is_over, rest.head, store.head) if from_left else store.head
        return store.but(head=head).cut_to(
            scalars.select(backend, is_over, limit, store.length), limit
        )

    def append(self, item: Any, /) -> None:
        if self.maxlen is None:
            return super().append(item)
        row = self.row_of(item)
        self.moves += 1
        self.store = self._trimmed(self.store.pushed(row), from_left=True)

    def appendleft(self, item: Any, /) -> None:
        super().insert(0, item)
        self.store = self._trimmed(self.store, from_left=False)

    def extend(self, iterable: Any, /) -> None:
        if self.maxlen is None:
            return super().extend(iterable)
        run(loops.for_each, cells.new_list(self._from(iterable)), self.append)

    def extendleft(self, iterable: Any, /) -> None:
        run(loops.for_each, cells.new_list(self._from(iterable)), self.appendleft)

    def insert(self, index: Any, item: Any, /) -> None:
        if (limit := self.maxlen) is not None:
            error = IndexError("deque already at its maximum size")
            checks.require(self.backend, self.store.length == limit, error)
        super().insert(index, item)
        self.store = self._trimmed(self.store, from_left=False)

    def pop(self) -> Any:
        return self._pop_end(True, "pop from an empty deque")

    def popleft(self) -> Any:
        return self._pop_end(False, "pop from an empty deque")

    def rotate(self, steps: Any = 1, /) -> None:
        store, steps = self.store, as_scalar(steps)
        period = self.backend.apply("maximum", store.length, 1)
        self.moves += 1
        self.store = store.with_items(0, 1, store, store.whole, lambda at: (at - steps) % period)


items.CLASSES.update({list: GrowingList, tuple: GrowingTuple, collections.deque: GrowingDeque})
