"""The `math` functions that no framework has, written as Python for the converter to stage."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any


def fsum(values: Iterable[Any]) -> float:
    """Carries the rounding error of each addition along, and adds it at the end."""
    total = lost = infinite = 0.0
    has_nan = has_overflowed = False
    for item in values:
        value = float(item)
        infinite += value if math.isinf(value) else 0.0
        has_nan |= math.isnan(value)
        rounded = total + value
        part = rounded - total
        lost += (total - (rounded - part)) + (value - part)
        total = rounded if math.isfinite(value) else 0.0  # Python starts again there.
        has_overflowed |= math.isinf(total)
    if has_overflowed:
        raise OverflowError("intermediate overflow in fsum")
    if math.isnan(infinite):
        raise ValueError("-inf + inf in fsum")
    return math.nan if has_nan else infinite if infinite else total + lost


def prod(values: Iterable[Any], *, start: Any = 1) -> Any:
    product = start
    for value in values:
        product = product * value
    return product


def sumprod(first: Iterable[Any], second: Iterable[Any]) -> Any:
    total = 0
    for left, right in zip(first, second, strict=True):
        total = total + left * right
    return total


def dist(first: Iterable[Any], second: Iterable[Any]) -> float:
    distance = 0.0
    for left, right in zip(first, second, strict=True):
        distance = math.hypot(distance, float(left) - float(right))
    return distance


def gamma(x: float) -> float:
    if x == -math.inf:
        raise ValueError("math domain error")
    size = math.exp(math.lgamma(x))
    if x > 0:
        return size + 0.5 - (size + 0.5) % 1 if x % 1 == 0 and x < 20 else size
    return -size if x % 2 > 1 else size


def ldexp(x: float, exponent: int) -> float:
    half = exponent // 2  # The whole power may overflow where the result does not.
    result = float(x) * math.pow(2, half) * math.pow(2, exponent - half) if x else float(x)
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


def frexp(x: float) -> tuple[float, int]:
    if x == 0 or not math.isfinite(x):
        return float(x), 0
    exponent = math.floor(math.log2(abs(x))) + 1
    size = abs(math.ldexp(x, -exponent))
    exponent += int(size >= 1) - int(size < 0.5)  # The logarithm may have been rounded.
    return math.ldexp(x, -exponent), exponent


def modf(x: float) -> tuple[float, float]:
    fraction = math.copysign(0, x) if math.isinf(x) else math.fmod(x, 1)
    return fraction, math.copysign(x - fraction, x)


def remainder(x: float, y: float) -> float:
    size = abs(float(y))
    rest, is_odd = math.fmod(abs(x), size), math.fmod(abs(x), 2 * size) >= size
    if rest > size - rest or rest == size - rest and is_odd:
        rest -= size
    return math.copysign(1, x) * rest


def ulp(x: float) -> float:
    size = abs(float(x))
    gap = math.nextafter(size, math.inf) - size
    if math.isinf(size):
        return size
    return size - math.nextafter(size, 0) if math.isinf(gap) else gap


def fma(x: float, y: float, z: float) -> float:
    return float(x) * y + z


def lcm(*integers: int) -> int:
    result = 1
    for integer in integers:
        result = result // max(math.gcd(result, integer), 1) * abs(int(integer))
    return result


def perm(n: int, k: int | None = None) -> int:
    count = int(n if k is None else k)
    if n < 0 or count < 0:
        raise ValueError("n and k must be non-negative integers")
    result = int(count <= n)
    for factor in range(max(n - count, 0) + 1, n + 1):
        result *= factor
    return result


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    result = int(k <= n)
    for step in range(1, min(k, n - k) + 1):
        common = math.gcd(result, step)  # Dividing first keeps every product below the result.
        result = result // common * ((int(n) - step + 1) // (step // common))
    return result
