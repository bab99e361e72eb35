"""What a `for` loop can run over by position: ranges, arrays, and zips of those."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.backends.values import ArrayType
from converter.errors import StagingError
from converter.runtime.core import conditions
from converter.runtime.core.session import state
from converter.runtime.values import aliases
from converter.runtime.values.number import affine, numbers, sized
from converter.runtime.values.number.numbers import cast_to_python, is_numeric
from converter.sizes import dims
from converter.state import log
from converter.state.markers import Record

#: Runs an action on the paths where a test holds.
When = Callable[[Any, Callable[[], object]], None]


class Rows(Record):
    #: An int, a traced int, or None for no end.
    length: Any
    is_mergeable = True

    def columns(self) -> list[Range | Array]:
        raise NotImplementedError

    def assemble(self, values: Iterator[Any]) -> Any:
        """One item, from a value for each column."""
        return next(values)

    def value_at(self, index: Any) -> Any:
        """For a column: its value in one row."""
        raise NotImplementedError

    def item_at(self, index: Any) -> Any:
        return self.value_at(index)

    def without_first(self, count: int) -> Rows:
        raise NotImplementedError

    def at(self, index: Any) -> Any:
        return self.assemble(column.item_at(index) for column in self.columns())

    def lengths_now(self) -> list[Any]:
        """The length of each list among these that a loop's body could change."""
        return []

    def has_row(self, index: Any) -> Any:
        """Whether there is such a row, now that those lists may have changed."""
        return self.length is None or index < self.length

    @property
    def is_watched(self) -> bool:
        """Whether asking for a row that the loop does not get can have an effect."""
        return False

    def end(self, is_asked: Any, when: When) -> None:
        """Python asks for a row after the last, on the paths where `is_asked` holds."""

    def discard(self, index: Any, is_asked: Any, when: When) -> None:
        """As `end`, for a row that is there, and that a `zip` drops."""

    def _shortened(self, count: int) -> Any:
        if type(self.length) is int:
            return max(self.length - count, 0)
        if self.length is None:
            return None
        if dims.is_whole(size := sized.known(self.length)):
            return sized.for_user(max(size - count, 0))
        affine.note(operator.sub, [self.length, count], shorter := self.length - count)
        return shorter


@dataclass(eq=False)
class Range(Rows):
    """Also what `range` gives for traced arguments."""

    backend: Backend
    start: Any
    step: Any
    length: Any
    #: If it is known: the value that it stops short of.
    stop: Any = None

    @staticmethod
    def of(backend: Backend, values: range) -> Range:
        return Range(backend, values.start, values.step, len(values))

    def as_range(self) -> range | None:
        if not all(type(part) is int for part in (self.start, self.step, self.length)):
            return None
        return range(self.start, self.start + self.step * self.length, self.step)

    def columns(self) -> list[Range | Array]:
        return [self]

    def value_at(self, index: Any) -> Any:
        if type(index) is int and all(
            map(dims.is_whole, ends := sized.known([self.start, self.step]))
        ):
            return sized.for_user(ends[0] + index * ends[1])
        offset = index if type(self.step) is int and self.step == 1 else index * self.step
        is_from_zero = type(self.start) is int and self.start == 0
        return offset if is_from_zero else self.start + offset

    def item_at(self, index: Any) -> Any:
        return numbers.as_number(self.backend, self.value_at(index))

    def item_type(self) -> ArrayType:
        types = [self.backend.type_of(part) for part in (0, self.start, self.step)]
        return functools.reduce(self.backend.promote, types)

    def without_first(self, count: int) -> Range:
        start = self.value_at(count)
        return Range(self.backend, start, self.step, self._shortened(count), self.stop)

    def reversed(self) -> Range:
        start, step, length = parts = sized.known([self.start, self.step, self.length])
        if all(map(dims.is_whole, parts)):
            start, step = sized.for_user((start + (length - 1) * step, -step))
            return Range(self.backend, start, step, self.length)
        return Range(self.backend, self.value_at(self.length - 1), -self.step, self.length)

    def __iter__(self) -> Iterator[Any]:
        return Cursor(self, self.backend)


@dataclass(eq=False)
class Array(Rows):
    backend: Backend
    array: Any
    length: Any

    @staticmethod
    def of(backend: Backend, array: Any) -> Array:
        if backend.type_of(array).shape == ():
            raise TypeError("iteration over a 0-d array")
        return Array(backend, array, sized.for_user(backend.length(array)))

    def columns(self) -> list[Range | Array]:
        return [self]

    def value_at(self, index: Any) -> Any:
        """`index` may be a slice."""
        item = self.backend.get_item(self.array, index)
        return aliases.note_shared_memory(self.backend, item, [self.array])

    def item_type(self) -> ArrayType:
        kind = self.backend.type_of(self.array)
        return dataclasses.replace(kind, shape=kind.shape and kind.shape[1:])

    def without_first(self, count: int) -> Array:
        return Array(self.backend, self.value_at(slice(count, None)), self._shortened(count))

    def reversed(self) -> Array:
        return Array(self.backend, self.value_at(slice(None, None, -1)), self.length)


@dataclass(eq=False)
class Zip(Rows):
    parts: tuple[Rows, ...]
    length: Any

    @staticmethod
    def of(backend: Backend, parts: list[Rows]) -> Zip:
        lengths = [part.length for part in parts if part.length is not None]
        if all(map(dims.is_whole, sizes := sized.known(lengths))):
            return Zip(tuple(parts), sized.for_user(min(sizes, default=None)))
        staged = [cast_to_python(backend, length, int) for length in lengths]
        least = functools.reduce(functools.partial(backend.apply, "minimum"), staged)
        highest = [most for length in lengths if (most := affine.bounds(length)[1]) is not None]
        return Zip(
            tuple(parts), affine.bounded(least, None, dims.least(highest) if highest else None)
        )

    def lengths_now(self) -> list[Any]:
        return [length for part in self.parts for length in part.lengths_now()]

    def has_row(self, index: Any) -> Any:
        tests = [test for part in self.parts if (test := part.has_row(index)) is not True]
        return functools.reduce(operator.and_, tests) if tests else True

    @property
    def is_watched(self) -> bool:
        return any(part.is_watched for part in self.parts)

    def end(self, is_asked: Any, when: When) -> None:
        self.discard(self.length, is_asked, when)

    def discard(self, index: Any, is_asked: Any, when: When) -> None:
        backend = state.session.backends.tracing()[0]
        finite = [part for part in self.parts if part.length is not None]
        if len(finite) == 1 and index is self.length:
            return finite[0].end(is_asked, when)
        for part in finite:
            has_row = conditions.truth(state.session.backends, index < part.length)
            part.end(conditions.both(backend, is_asked, conditions.negate(backend, has_row)), when)
            is_asked = conditions.both(backend, is_asked, has_row)
            part.discard(index, is_asked, when)

    def columns(self) -> list[Range | Array]:
        return [column for part in self.parts for column in part.columns()]

    def assemble(self, values: Iterator[Any]) -> Any:
        return tuple([part.assemble(values) for part in self.parts])

    def without_first(self, count: int) -> Zip:
        return Zip(tuple(part.without_first(count) for part in self.parts), self._shortened(count))


class Cursor:
    """What `enumerate`, `zip` and `reversed` give for traced arguments: an iterator over rows."""

    def __init__(self, rows: Rows, backend: Backend) -> None:
        self._rows, self.backend = rows, backend
        self.position: int | None = 0
        self._lengths, self._writes = rows.lengths_now(), state.session.container_writes
        log.made(self)

    @property
    def length(self) -> Any:
        return self._rows.length

    def __iter__(self) -> Cursor:
        return self

    def __next__(self) -> Any:
        if self.position is None or not dims.is_whole(length := sized.known(self._rows.length)):
            raise StagingError(
                "The number of items here is traced, so only a `for` statement, or the first "
                "`for` of a generator expression in `sum`, `any`, `all`, `min`, `max` or `next`, "
                "can run over them. Write a `for` loop that updates an accumulator or an array."
            )
        if self.position >= int(length):
            raise StopIteration
        self.position += 1
        return self._rows.at(self.position - 1)

    def take_rest(self) -> Rows:
        """Hand over what is left. How much of it gets used may be traced."""
        if self.position is None:
            raise StagingError("A staged loop has used this iterator already. Make a new one.")
        # Some lengths are computed anew at each reading, so a write must have happened too.
        has_written = state.session.container_writes != self._writes
        if has_written and any(map(operator.is_not, self._lengths, self._rows.lengths_now())):
            raise StagingError(
                "This iterator runs over a list of traced length, which has grown or shrunk since "
                "the iterator was made. Make the iterator after that change."
            )
        position, self.position = self.position, None
        return self._rows.without_first(position) if position else self._rows


def backend_of_traced(backends: Backends, iterable: Any) -> Backend | None:
    """The back end that must stage a loop over `iterable`, if any must."""
    if type(iterable) in (Range, Cursor):
        backend: Backend = iterable.backend
        return backend
    return backends.tracer(iterable) or backend_of_stream(backends, iterable)


def backend_of_stream(backends: Backends, iterable: Any) -> Backend | None:
    if type(iterable) in backends.ordinary:
        return None
    return next((backend for backend in backends.tracing() if backend.is_stream(iterable)), None)


def has_rows(backend: Backend, iterable: Any) -> bool:
    if type(iterable) in (Range, Cursor, range):
        return True
    is_array = is_numeric(iterable, backend) and not backend.is_stream(iterable)
    return is_array and backend.type_of(iterable).shape != ()


def rows_of(backend: Backend, iterable: Any) -> Rows:
    if isinstance(iterable, Cursor):
        return iterable.take_rest()
    if isinstance(iterable, range):
        return Range.of(backend, iterable)
    if isinstance(iterable, Range):
        return iterable
    is_own = backend.owns(type(iterable))
    return Array.of(
        backend, iterable if is_own else backend.cast(iterable, backend.type_of(iterable))
    )


def elements(backends: Backends, iterable: Any, layout: tuple[Any, ...] = ()) -> Any:
    """`iterable`, in a form that Python can iterate over, and unpack as `layout` says."""
    backend = backends.owner(iterable)
    if streaming := backend_of_stream(backends, iterable):
        if (items := streaming.as_python(iterable)) is not iterable:
            return elements(backends, items, layout)
        raise StagingError(
            "The number of items here is not known until the program runs, so only a `for` "
            "statement can run over them. Write a `for` loop that updates an accumulator."
        )
    if backend and not backend.is_stream(iterable):
        iterable = backend.as_python(iterable)
        is_ours = backend.owns(type(iterable)) and (
            backend.immutable_arrays or backend.is_traced(iterable)
        )
        if is_ours and backend.type_of(iterable).shape != ():
            rows = Array.of(backend, iterable)
            if type(rows.length) is not int:
                return Cursor(rows, backend)
            iterable = [
                aliases.note_shared_memory(backend, row, [iterable])
                for row in backend.unstack(iterable)
            ]
    if type(iterable) in (tuple, list) and len(iterable) == len(layout):
        pairs = zip(iterable, layout, strict=True)
        return [item if inner is None else elements(backends, item, inner) for item, inner in pairs]
    return iterable
