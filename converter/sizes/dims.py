"""A size that stands for any value, and the functions that take either that or an int."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from converter.python import stack
from converter.sizes import polynomials
from converter.sizes.polynomials import Polynomial, as_int, constant, difference
from converter.sizes.regions import Region

#: What a size is taken to be where only speed depends on it. A call's own would make the order of
#: a sum depend on which call came first.
_USUAL = 1000
#: An int, or a `Dim`.
Whole = Any


def _quotient(region: Region, first: Polynomial, second: Polynomial) -> Whole:
    if not polynomials.example_of(second):
        region.fixed(second)
        raise ZeroDivisionError("integer division or modulo by zero")
    if not region.is_not_negative(difference(second, constant(1))):
        return _quotient(region, polynomials.scaled(first, -1), polynomials.scaled(second, -1))
    return made(region, region.quotient(region.current(first), region.current(second)))


def _remainder(region: Region, first: Polynomial, second: Polynomial) -> Whole:
    return made(region, first) - made(region, second) * _quotient(region, first, second)


def _is_less(region: Region, first: Polynomial, second: Polynomial) -> bool:
    return not region.is_not_negative(difference(first, second))


_RULES: dict[str, Callable[[Region, Polynomial, Polynomial], Any]] = {
    "add": lambda region, x, y: made(region, polynomials.summed(x + y)),
    "sub": lambda region, x, y: made(region, difference(x, y)),
    "mul": lambda region, x, y: made(region, polynomials.product(x, y)),
    "floordiv": _quotient,
    "mod": _remainder,
    "eq": lambda region, x, y: region.is_zero(difference(x, y)),
    "ne": lambda region, x, y: not region.is_zero(difference(x, y)),
    "lt": _is_less,
    "gt": lambda region, x, y: _is_less(region, y, x),
    "le": lambda region, x, y: not _is_less(region, y, x),
    "ge": lambda region, x, y: not _is_less(region, x, y),
}


def _operator(name: str, order: int = 1) -> Callable[[Any, Any], Any]:
    rule, operation = _RULES.get(name), getattr(operator, name)

    def method(size: Dim, other: Any) -> Any:
        if rule and (terms := _terms_of(other, size.region)) is not None:
            return rule(size.region, *(size.terms, terms)[::order])
        # Beside a float or one of the framework's arrays, it is one of the framework's ints.
        is_array = hasattr(other, "dtype") and not type(other).__module__.startswith("converter.")
        is_size = type(other) is Dim and other.region is size.region
        if not (is_array or is_size or isinstance(other, int | float | complex)):
            return NotImplemented
        operands = size.dimension_as_value(), other.dimension_as_value() if is_size else other
        return operation(*operands[::order])

    return method


def _terms_of(value: Any, region: Region) -> Polynomial | None:
    if type(value) is Dim:
        return value.terms if value.region is region else None
    is_scalar = type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()
    is_whole = isinstance(value, int) or is_scalar and value.dtype.kind in "iu"
    return constant(int(value)) if is_whole else None


class Dim:
    """Where only an int will do, it gives its value in this call, and the trace is tied to that."""

    __slots__ = ("_hash", "_terms", "_version", "region")
    #: NumPy's scalars then leave their operators to it.
    __array_priority__ = 1000

    def __init__(self, region: Region, terms: Polynomial) -> None:
        self.region, self._terms, self._version = region, terms, -1
        # Never an int's, or caches would hand it to other traces.
        self._hash = hash(terms)

    @property
    def terms(self) -> Polynomial:
        if self._version != self.region.version:
            self._version, self._terms = self.region.version, self.region.current(self._terms)
        return self._terms

    def __hash__(self) -> int:
        # A set would take it to differ from the int that it equals. JAX and we allow for that.
        return self._hash if _is_asked_by("jax.", "converter.", "weakref") else hash(int(self))

    def __eq__(self, other: object) -> Any:
        # JAX's caches compare keys whose hashes differ, and that must add no guard.
        if _is_asked_by("jax.") and not stack.is_comparing(sys._getframe(1)):
            return type(other) is Dim and other.region is self.region and other.terms == self.terms
        return self._equals(other)

    def __repr__(self) -> str:
        return polynomials.source_of(self.terms, self.region.name_of)

    def __str__(self) -> str:
        return repr(self) if _is_asked_by("jax.") else str(int(self))

    def __format__(self, spec: str) -> str:
        return repr(self) if _is_asked_by("jax.") else format(int(self), spec)

    def __int__(self) -> int:
        return self.region.fixed(self.terms)

    def __index__(self) -> int:
        if as_int(self.terms) is None and _is_asked_by("jax."):  # That is how it finds out.
            raise TypeError("A size that stands for any value is not an int.")
        return int(self)

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return bool(self > 0 or self < 0)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    __add__, __radd__ = _operator("add"), _operator("add", -1)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", -1)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", -1)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", -1)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", -1)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", -1)
    _equals, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is not int or not 0 <= exponent <= 4:
            return self.dimension_as_value() ** exponent
        return math.prod([self] * exponent)

    # What JAX asks of a size

    def dimension_as_value(self) -> Any:
        return self.region.stage(self)

    __jax_array__ = dimension_as_value

    def min(self, other: Any) -> Any:
        return min(self, other)

    def max(self, other: Any) -> Any:
        return max(self, other)

    rmin, rmax = min, max


def _is_asked_by(*packages: str) -> bool:
    return str(sys._getframe(2).f_globals.get("__name__")).startswith(packages)


def made(region: Region, terms: Polynomial) -> Whole:
    number = as_int(terms)
    return Dim(region, terms) if number is None else number


def span(size: Whole, part: slice) -> tuple[Whole, Whole, Whole]:
    """The first position that a slice picks, its step, and how many it picks."""
    if Dim not in map(type, (size, part.start, part.stop, part.step)):
        chosen = range(size)[part]
        return chosen.start, chosen.step, len(chosen)
    step = 1 if part.step is None else part.step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    ends = (-1, size - 1) if step < 0 else (0, size)

    def bound(given: Whole, default: Whole) -> Whole:
        if given is None:
            return default
        return max(given + size, ends[0]) if given < 0 else given if given <= ends[1] else ends[1]

    first, last = bound(part.start, ends[step < 0]), bound(part.stop, ends[step > 0])
    return first, step, count(first, last, step)


def count(start: Whole, stop: Whole, step: Whole) -> Whole:
    """`len(range(start, stop, step))`."""
    distance, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return (distance + stride - 1) // stride if distance > 0 else 0


def is_whole(size: object) -> bool:
    """Whether the call's sizes settle it, whatever its arrays hold."""
    return type(size) is int or type(size) is Dim


def plain(size: Whole) -> Whole:
    """An int, if the guards have come to leave it one value."""
    return made(size.region, size.terms) if type(size) is Dim else size


def example(size: Whole) -> int:
    return polynomials.example_of(size.terms) if type(size) is Dim else int(size)


def lowest(size: Whole) -> int:
    return polynomials.lowest(size.terms) if type(size) is Dim else int(size)


def highest(size: Whole) -> int:
    return polynomials.highest(size.terms) if type(size) is Dim else int(size)


def usual(size: Whole) -> int:
    """For a choice that only speed depends on. It adds no guard."""
    if type(size) is not Dim:
        return int(size)
    return max(polynomials.evaluated(size.terms, lambda x: min(max(x.low, _USUAL), x.high)), 32)


def is_at_most(first: Whole, second: Whole) -> bool:
    """Whether that is sure. It adds no guard."""
    excess = second - first
    return excess.region.implies(excess.terms) if type(excess) is Dim else bool(excess >= 0)


def has_room(size: object) -> bool:
    """Whether the capacity of growing containers is a part of it."""
    return type(size) is Dim and size.region.room in polynomials.atoms_in(size.terms)


def covering(*sizes: Whole) -> Whole:
    """A size that is no less than any of these. It adds no guard."""
    first, *others = sizes
    for other in others:
        first = (
            first
            if is_at_most(other, first)
            else other
            if is_at_most(first, other)
            else first + other
        )
    return first


def least(sizes: Iterable[Whole]) -> Whole:
    """Of several upper bounds, one that no other is sure to be below. It adds no guard."""
    first, *others = sizes
    for other in others:
        if is_at_most(other, first) or not is_at_most(first, other) and usual(other) < usual(first):
            first = other
    return first
