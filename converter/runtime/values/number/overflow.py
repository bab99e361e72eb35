"""Tells when an operation on staged Python ints has wrapped, and finds remainders that do not."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.core import conditions
from converter.runtime.values.number import numbers, ranges, scalars

Operation = Callable[..., Any]

_GROWING = (operator.pow, operator.lshift)
CAN_OVERFLOW = frozenset(
    {
        operator.add,
        operator.sub,
        operator.mul,
        operator.neg,
        operator.abs,
        operator.floordiv,
        *_GROWING,
    }
)
#: The low bits of their results depend only on the low bits of their operands.
KEEP_LOW_BITS = CAN_OVERFLOW - {operator.abs, operator.floordiv} | {
    operator.and_, operator.or_, operator.xor, operator.invert
}  # fmt: skip
_TAKE_LARGE_CONSTANTS = (operator.add, operator.sub, operator.mul, operator.or_, operator.xor)
_LARGEST_WIDE_EXPONENT = 8


def _has_large_constant(backend: Backend, operands: Sequence[Any]) -> bool:
    return any(type(x) is int and not ranges.fits(backend, (x, x)) for x in operands)


def low_bits(backend: Backend, operation: Operation, operands: Sequence[Any]) -> list[Any]:
    """The operands, with each constant wrapped, for an operation whose result may wrap."""
    half = -ranges.widest(backend)[0]
    is_allowed = operation in _TAKE_LARGE_CONSTANTS
    return [
        (x + half) % (2 * half) - half if is_allowed and type(x) is int else x for x in operands
    ]


def is_possible(backend: Backend, operation: Operation, operands: Sequence[Any]) -> bool:
    if operation in _TAKE_LARGE_CONSTANTS and _has_large_constant(backend, operands):
        return True
    if operation not in CAN_OVERFLOW:
        return False
    spans = [ranges.of(backend, operand) for operand in operands]
    if operation in _GROWING:  # A negative one is another error.
        spans[1] = max(spans[1][0], 0), max(spans[1][1], 0)
    if operation is operator.floordiv:
        return spans[0][0] == ranges.widest(backend)[0] and spans[1][0] <= -1 <= spans[1][1]
    span = ranges.of_result(operation, spans)
    return span is None or not ranges.fits(backend, span)


def has_happened(
    backend: Backend, operation: Operation, operands: Sequence[Any], result: Any
) -> Any:
    if not is_possible(backend, operation, operands):
        return False
    if operation in _TAKE_LARGE_CONSTANTS and _has_large_constant(backend, operands):
        return True
    first, last = operands[0], operands[-1]
    if operation is operator.floordiv:
        return _all(backend, first == ranges.widest(backend)[0], last == -1)
    if first is last and operation not in _GROWING or int in map(type, operands):
        return _is_beyond_limits(backend, operation, operands)
    if operation is operator.add:
        return backend.truth((first ^ result) & (last ^ result) < 0)
    if operation is operator.sub:
        return backend.truth((first ^ last) & (first ^ result) < 0)
    floats = [scalars.to_float(backend, value) for value in (first, last, result)]
    if operation is operator.lshift:
        return _all(
            backend, first != 0, is_far_from(floats[0] * 2.0 ** floats[1], floats[2], backend)
        )
    return backend.truth(is_far_from(operation(*floats[:2]), floats[2], backend))


def is_far_from(exact: Any, wrapped: Any, backend: Backend) -> Any:
    """A result that has wrapped is 2**bits or more from the same one computed in floats."""
    return abs(exact - wrapped) >= float(ranges.widest(backend)[1])


def _all(backend: Backend, *tests: Any) -> Any:
    flags = (test if type(test) is bool else backend.truth(test) for test in tests)
    return functools.reduce(functools.partial(conditions.both, backend), flags)


def _is_beyond_limits(backend: Backend, operation: Operation, operands: Sequence[Any]) -> Any:
    """With one traced operand, the values that it may have are an interval around 0."""
    traced = next(operand for operand in operands if type(operand) is not int)
    low, high = ranges.of(backend, traced)
    is_exponent, (least, most) = (
        operation in _GROWING and traced is operands[1],
        ranges.widest(backend),
    )

    def fits(value: int) -> bool:
        given = [value if operand is traced else operand for operand in operands]
        if operation in _GROWING:  # Python would take for ever over the whole of a large one.
            given[1] = min(given[1], 128 + given[1] % 2)
        return bool(least <= operation(*given) <= most)

    def furthest(end: int) -> int:
        inside, outside = 0, end
        while abs(outside - inside) > 1:
            middle = (inside + outside) // 2
            inside, outside = (middle, outside) if fits(middle) else (inside, middle)
        return inside

    is_high = high > 0 and not fits(high) and backend.truth(traced > furthest(high))
    is_low = low < 0 and not is_exponent and not fits(low) and backend.truth(traced < furthest(low))
    return conditions.either(backend, is_high, is_low)


# A result on its way to `%` or `&` may wrap. Its `Number` keeps the operation that made it.


def is_unreduced(value: Any) -> bool:
    return numbers.known_of(value).unreduced is not None


def has_wrapped(backend: Backend, value: Any) -> Any:
    if (made := numbers.known_of(value).unreduced) is None:
        return False
    flags = [*(has_wrapped(backend, part) for part in made[1]), has_happened(backend, *made, value)]
    return functools.reduce(functools.partial(conditions.either, backend), flags)


def without_remainder(value: Any) -> list[Any]:
    """The parts of an unreduced value for which `remainder` has no rule, so that they must fit."""
    if (made := numbers.known_of(value).unreduced) is None:
        return []
    if _as_ring(*made) is None:
        return [value]
    return [each for part in made[1] for each in without_remainder(part)]


def _as_ring(
    operation: Operation, operands: Sequence[Any]
) -> tuple[Operation, Sequence[Any]] | None:
    first, last = operands[0], operands[-1]
    if operation is operator.neg:
        return operator.sub, (0, first)
    if operation is operator.lshift and type(last) is int and last < 31:
        return operator.mul, (first, 1 << last)
    if operation is operator.pow and type(last) is int and 0 < last <= _LARGEST_WIDE_EXPONENT:
        return operator.mul, (first,) * last
    return (
        (operation, operands) if operation in (operator.add, operator.sub, operator.mul) else None
    )


def remainder(backend: Backend, value: Any, modulus: Any) -> Any:
    """`value % modulus` as Python has it, though `value` has wrapped."""
    made = numbers.known_of(value).unreduced
    if made is None or (ring := _as_ring(*made)) is None:
        return value % modulus
    result, *others = (remainder(backend, part, modulus) for part in ring[1])
    for other in others:
        if ring[0] is operator.mul:
            result = _product(backend, result, other, modulus) % modulus
        else:  # Each has the sign of the modulus, so a difference cannot wrap.
            result = (result - (other if ring[0] is operator.sub else modulus - other)) % modulus
    return result


def _product(backend: Backend, first: Any, second: Any, modulus: Any) -> Any:
    """A small int that is congruent to the product of two remainders.

    It takes half of `second` at a time. A float then has the quotient to within one, and what is
    left fits, though the products on the way to it wrap.
    """

    def real(value: Any) -> Any:
        return float(value) if type(value) is int else scalars.to_float(backend, value)

    half = ranges.bits_of(backend, int) // 2
    first, result = numbers.cast_to_python(backend, first, int), None
    for part in second >> half, second & (1 << half) - 1:
        wrapped, exact = first * part, real(first) * real(part)
        if result is not None:
            wrapped, exact = wrapped + result * (1 << half), exact + real(result) * 2.0**half
        quotient = scalars.to_int(backend, backend.apply("rint", exact / real(modulus)))
        result = wrapped - quotient * modulus
    return result
