"""What is known about a traced length: the most that it can be, and which others it equals."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.runtime.core import capacity, checks
from converter.runtime.values import kinds
from converter.runtime.values.number import affine, numbers, scalars
from converter.runtime.values.number.sized import known as known_size
from converter.sizes import dims
from converter.sizes.dims import Dim, Whole


@dataclass(frozen=True, eq=False)
class Size:
    """A traced length, and a static bound on it."""

    length: Any
    most: int

    def __iter__(self) -> Iterator[Any]:
        return iter((self.length, self.most))


def noted(backend: Backend, length: Any, most: int, *inputs: Any) -> Any:
    """`length` as a Python int. Lengths that were computed from the same `inputs` are equal."""
    if (
        dims.is_whole(length)
        or (known := numbers.known_of(length).length)
        and dims.is_at_most(known[0], most)
    ):
        return length
    length = affine.bounded(numbers.as_number(backend, scalars.to_int(backend, length)), 0, most)
    origin = tuple(map(origin_of, inputs)) if inputs else origin_of(length)
    numbers.number_of(length).length = most, origin
    return length


def origin_of(value: Any) -> Hashable:
    if value is None or type(value := known_size(value)) in (int, str, Dim):
        return (value,)
    known = numbers.known_of(value).length
    return known[1] if known else affine.form_of(value)


def is_of_mask(length: Any) -> bool:
    """Whether it counts the items that a mask selects."""
    origin = origin_of(length)
    return type(origin) is tuple and origin[:1] == (("nonzero",),)


def most_of(length: Any) -> int | None:
    known = numbers.known_of(length).length
    return known[0] if known else affine.bounds(length)[1]


def sized(backend: Backend, count: Any, what: str) -> Size:
    """A traced `count` of items to make room for. A negative one means none."""
    most = most_of(count)
    if is_known(count) and most is not None:
        return Size(count, most)
    given = scalars.to_int(backend, count)
    length = backend.apply("maximum", given, 0)
    if most is None:
        most = capacity.given(what, is_size=True)
        checks.require(
            backend, given > most, capacity.CapacityExceeded.of(what, most, needed=given)
        )
        length = backend.apply("minimum", length, most)
    most = most if most >= 0 else 0
    return Size(noted(backend, length, most, "sized", count), most)


class Span(NamedTuple):
    """The positions that a slice picks."""

    start: Any
    step: Any
    length: Any
    most: int
    #: Its bounds are a static distance apart, so it is short only at an end of the sequence.
    is_window: bool


def span_of(backend: Backend, part: slice, size: Any, most: int) -> Span:
    """As `range(size)[part]`, for a sequence of at most `most` items."""
    start, stop, step = (_as_index(backend, bound) for bound in (part.start, part.stop, part.step))
    if all(bound is None or dims.is_whole(bound) for bound in (start, stop, step, size)):
        first, step, count = dims.span(size, slice(start, stop, step))
        return Span(first, step, count, count, False)
    step = 1 if step is None else step
    checks.require(backend, step == 0, ValueError("slice step cannot be zero"))
    is_down = step < 0

    def either(if_down: Any, if_up: Any) -> Any:
        return scalars.select(backend, is_down, if_down, if_up)

    lowest, highest = either(-1, 0), either(size - 1, size)

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return default
        given = scalars.select(backend, given < 0, given + size, given)
        return backend.apply("minimum", backend.apply("maximum", given, lowest), highest)

    first, last = bound(start, either(highest, lowest)), bound(stop, either(lowest, highest))
    is_unit = type(step) is int and step == 1
    length = backend.apply("maximum", last - first if is_unit else -((first - last) // step), 0)
    width = width_of(part, step)
    if width is not None and is_unit and _is_inside(part, size):
        return Span(start, 1, width, width, False)
    most = _most_picked(start, stop, step, most)
    is_window = width is not None and width <= most
    most = most if width is None else min(most, width)
    length = noted(backend, length, most, "span", part.start, part.stop, part.step, size)
    return Span(first, step, length, most, is_window)


def _as_index(backend: Backend, bound: Any) -> Any:
    if bound is None or type(bound) is Dim:
        return bound
    bound = bound.scalar() if kinds.is_staged(bound) else bound
    if not (backend.owns(type(bound)) and backend.is_traced(bound)):
        return operator.index(bound)
    if not scalars.is_integral(backend, bound):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return scalars.to_int(backend, bound)


def width_of(part: slice, step: Any) -> int | None:
    if any(bound is None or type(bound) is int for bound in (part.start, part.stop)):
        return None
    return static_count(part.start, part.stop, step) or None


def _is_inside(part: slice, size: Any) -> bool:
    lowest, highest = affine.bounds(part.start)[0], affine.bounds(part.stop)[1]
    if lowest is None or highest is None:
        return False
    return dims.is_whole(size) and lowest >= 0 and highest <= size


def _most_picked(start: Any, stop: Any, step: Any, most: int) -> Whole:
    if type(step) is not int:
        return most
    if type(most) is int and all(bound is None or type(bound) is int for bound in (start, stop)):
        # The count is linear in the size between these sizes.
        corners = [abs(bound or 0) + offset for bound in (start, stop) for offset in (-1, 0, 1)]
        sizes = [most, *(size for size in corners if 0 <= size < most)]
        return max(len(range(size)[start:stop:step]) for size in sizes)
    if step > 0 and stop is not None:
        lowest, highest = (stop, stop) if type(stop) is int else affine.bounds(stop)
        if lowest is not None and dims.is_at_most(0, lowest) and highest is not None:
            most = dims.least([most, highest])
    return dims.count(0, most, abs(step))


def position_in(backend: Backend, index: Any, size: Any, error: IndexError) -> Any:
    """An index counted from the start, and checked."""
    lowest, index = affine.bounds(index)[0], _as_index(backend, index)
    if type(index) is int:
        checks.require(backend, size <= (index if index >= 0 else -index - 1), error)
        return index if index >= 0 else size + index
    if lowest is not None and dims.is_at_most(0, lowest):
        checks.require(backend, index >= size, error)
        return index
    checks.require(backend, backend.logical_or(index >= size, index < -size), error)
    return scalars.select(backend, index < 0, index + size, index)


def is_known(value: Any) -> bool:
    """Whether `value` is the length of something, so that it is not negative."""
    return numbers.known_of(value).length is not None


def static_count(start: Any, stop: Any, step: Any) -> int | None:
    """`len(range(start, stop, step))`, if the bounds are a static distance apart."""
    distance = affine.difference(stop, start) if type(step) is int and step else None
    return None if distance is None else dims.count(0, distance, step)
