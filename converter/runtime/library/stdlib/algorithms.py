"""Builtins that loop a traced number of times, written as Python for the converter to stage."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from converter.errors import Location, StagingError, is_ours
from converter.runtime.core.context import Runtime

#: Gives the elements that one row leads to, each with whether it is present.
Expand = Callable[[Any, Any], Iterable[tuple[Any, Any]]]


def run(runtime: Runtime, algorithm: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return runtime.callees.own(algorithm)(*args, **kwargs)
    except StagingError as error:
        if error.site and is_ours(error.site.filename):
            error.args = error.reason, Location.current()
        raise


def total(rows: Any, expand: Expand, maker: Any, result: Any) -> Any:
    for row in rows:
        for value, is_present in expand(maker, row):
            if is_present:
                result = result + value
    return result


def finds(rows: Any, expand: Expand, maker: Any, wanted: bool) -> Any:
    for row in rows:
        for value, is_present in expand(maker, row):
            if is_present and bool(value) == wanted:
                return True
    return False


def first(rows: Any, expand: Expand, maker: Any, default: tuple[Any, ...]) -> Any:
    for row in rows:
        for value, is_present in expand(maker, row):
            if is_present:
                return value
    if not default:
        raise StopIteration
    return default[0]


def extreme(
    rows: Any, expand: Expand, maker: Any, beats: Any, key: Any, default: tuple[Any, ...]
) -> Any:
    best = None
    for row in rows:
        for value, is_present in expand(maker, row):
            rank = value if key is None else key(value)
            if is_present and (best is None or beats(rank, best[1])):
                best = value, rank
    if best is not None:
        return best[0]
    if not default:
        raise ValueError("min() or max() of an empty iterable")
    return default[0]


def index(equalities: list[Any]) -> Any:
    for position, is_equal in enumerate(equalities):
        if is_equal:
            return position
    raise ValueError("the value is not in the list")


def bisection(
    is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None
) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if x < item if is_right else not item < x:
            hi = middle
        else:
            lo = middle + 1
    return lo


def gcd(*numbers: Any) -> Any:
    result = 0
    for number in numbers:
        other = abs(int(number))
        while other:
            result, other = other, result % other
    return result


def is_integer(number: Any) -> Any:
    return number % 1 == 0


def bit_length(number: Any) -> Any:
    rest, length = abs(number), 0
    while rest:
        rest, length = rest >> 1, length + 1
    return length


def bit_count(number: Any) -> Any:
    rest, count = abs(number), 0
    while rest:
        rest, count = rest >> 1, count + (rest & 1)
    return count


def isqrt(number: Any) -> Any:
    if number < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(number)
    better = root // 2 + root % 2
    while better < root:
        root, better = better, (better + int(number) // better) // 2
    return root


def factorial(number: Any) -> Any:
    if number < 0:
        raise ValueError("factorial() not defined for negative values")
    product = 1
    for factor in range(2, number + 1):
        product *= factor
    return product


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if exponent < 0 or modulus == 0:
        raise ValueError("a staged pow() needs an exponent of 0 or more, and a nonzero modulus")
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent % 2:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent // 2
    return result
