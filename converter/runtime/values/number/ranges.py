"""The values that a staged Python int can have. Most checks of overflow are proved away by them.

`affine.bounds` has the narrow bounds that follow from sizes, and room is made for those. These may
be as wide as the type.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.values.number import affine, numbers
from converter.runtime.values.number.numbers import Drift, Span

#: These are monotonic in each operand, so that their extremes are at the corners.
_MONOTONIC = {operator.add, operator.sub, operator.mul, operator.neg, operator.pos, min, max, int}
_MONOTONIC |= {operator.invert, operator.lt, operator.le, operator.gt, operator.ge}
#: No type holds 2 to this power.
_LARGEST_EXPONENT = 128


def bits_of(backend: Backend, kind: type) -> int:
    """The width with which the back end computes a Python int or float."""
    return 32 if backend.type_of(kind()).dtype.endswith("32") else 64


def widest(backend: Backend) -> Span:
    limit = 1 << bits_of(backend, int) - 1
    return -limit, limit - 1


def contains(outer: Span, inner: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def fits(backend: Backend, span: Span) -> bool:
    return contains(widest(backend), span)


def around(values: Iterable[int]) -> Span | None:
    """The least span that holds them all. None if there are none."""
    ends = [*map(int, values)]
    return (min(ends), max(ends)) if ends else None


def hull(spans: Iterable[Span | None]) -> Span | None:
    return around(end for span in spans for end in span or ())


def added(first: Span, second: Span) -> Span:
    return first[0] + second[0], first[1] + second[1]


#: No program counts this far in small steps. It is odd, so that no other range ends here.
FURTHEST_COUNT = 2**60 - 12345
SMALL_STEP = 128


def is_int(value: Any) -> bool:
    """Whether it is a Python int, staged or not, and so has a range."""
    return type(value) in (int, bool) or numbers.python_type(value, True) is int


def of(backend: Backend, value: Any) -> Span:
    if type(value) in (int, bool):
        return int(value), int(value)
    if backend.type_of(value).dtype == "bool":
        return 0, 1
    low, high = numbers.known_of(value).span or widest(backend)
    lowest, highest = affine.extremes(value)
    low = low if lowest is None else max(low, lowest)
    return low, high if highest is None else min(high, highest)


def of_result(function: Any, spans: Sequence[Span]) -> Span | None:
    """What Python's `function` gives for ints in these spans. None if that is not known."""
    return around(_ends(function, spans))


def _ends(function: Any, spans: Sequence[Span]) -> Iterable[int]:
    (low, high), (other_low, other_high) = spans[0], spans[-1]
    largest = max(-low, high)
    if function in _MONOTONIC or function is operator.floordiv and other_low > 0:
        return itertools.starmap(function, itertools.product(*spans))
    if function in (operator.eq, operator.ne):
        return [function is operator.ne] if high < other_low or other_high < low else (0, 1)
    if function is operator.abs:
        return max(low, -high, 0), largest
    if function is operator.floordiv:
        return (0, high) if min(low, other_low) >= 0 else (-largest, largest)
    if function is operator.mod:
        return min(other_low + 1, 0), max(other_high - 1, 0)
    if function is operator.rshift:
        least = min(max(other_low, 0), _LARGEST_EXPONENT)
        return min(low >> least, 0), max(high >> least, 0)
    if function is operator.and_ and max(low, other_low) >= 0:
        return 0, min(span[1] for span in spans if span[0] >= 0)
    if function in (operator.and_, operator.or_, operator.xor):
        limit = 1 << max(high, other_high, ~low, ~other_low).bit_length()
        return 0 if min(low, other_low) >= 0 else -limit, limit - 1
    if function in (operator.pow, operator.lshift) and other_low >= 0:
        limit = function(max(largest, 1), min(other_high, _LARGEST_EXPONENT))
        return min(low, 1) if low >= 0 else -limit, limit
    return ()


def note(backend: Backend, value: Any, span: Span | None) -> None:
    """What lies outside the type is left out, since a check refuses it."""
    if span is not None:
        low, high = widest(backend)
        numbers.number_of(value).span = min(max(span[0], low), high), max(min(span[1], high), low)


def note_result(
    backend: Backend, operation: Callable[..., Any], operands: Sequence[Any], result: Any
) -> None:
    spans, number = [of(backend, operand) for operand in operands], numbers.number_of(result)
    number.is_reduced = operation in (operator.mod, operator.and_)
    if operation not in (operator.add, operator.sub):
        return note(backend, result, of_result(operation, spans))
    sign = 1 if operation is operator.add else -1
    note(backend, result, counted(spans[0], _signed(spans[1], sign)))
    for moved, other in (0, 1), (1, 0):
        by, span = numbers.known_of(operands[other]), spans[other]
        for origin, drift in numbers.known_of(operands[moved]).drifts.items():
            if origin not in by.drifts and (sign > 0 or not moved):
                is_count = by.rate is not None and by.serial > origin.serial
                step, whole = (_signed(each, sign) for each in (is_count and by.rate or span, span))
                reset = drift.reset and added(drift.reset, whole)
                number.drifts[origin] = Drift(
                    added(drift.step, step), drift.is_per_tick or is_count, reset
                )


def counted(first: Span, second: Span, most: int = SMALL_STEP) -> Span:
    """Their sum. A count that moves by at most `most` is still a count."""

    def end(a: int, b: int) -> int:
        small, large = sorted((a, b), key=abs)
        return large if abs(large) == FURTHEST_COUNT and abs(small) <= most else a + b

    return end(first[0], second[0]), end(first[1], second[1])


def _signed(span: Span, sign: int) -> Span:
    return span if sign > 0 else (-span[1], -span[0])


def note_choice(backend: Backend, value: Any, sources: Sequence[Any]) -> None:
    """`value` is one of `sources`."""
    if not sources or not all(map(is_int, sources)) or any(source is value for source in sources):
        return
    number, facts = numbers.number_of(value), [numbers.known_of(source) for source in sources]
    spans = [of(backend, source) for source in sources]
    note(backend, value, hull(spans))
    number.is_reduced = any(fact.is_reduced for fact in facts)
    for origin in {origin for fact in facts for origin in fact.drifts}:
        drifts = [fact.drifts.get(origin) for fact in facts]
        related = list(filter(None, drifts))
        step = hull(drift.step for drift in related)
        reset = hull(d.reset if d else span for d, span in zip(drifts, spans, strict=True))
        assert step is not None
        number.drifts[origin] = Drift(step, any(d.is_per_tick for d in related), reset)
