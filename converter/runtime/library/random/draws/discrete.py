"""One draw from each distribution of counts, as a Python int. The rules of `continuous` hold."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from converter.runtime.library.random.draws import continuous, releases
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import unit
from converter.runtime.library.random.draws.continuous import raised
from converter.runtime.library.random.draws.sources import Source, is_legacy
from converter.runtime.library.random.subroutines import subroutine

IS_CONVERTED = True
_BEYOND_INT64 = 2.0**63
#: The even Bernoulli numbers, and from them the coefficients of Stirling's series.
_BERNOULLI = "1/6 -1/30 1/42 -1/30 5/66 -691/2730 7/6 -3617/510 43867/798 -174611/330".split()
_STIRLING = tuple(float(Fraction(x) / (2 * k * (2 * k - 1))) for k, x in enumerate(_BERNOULLI, 1))


def _floor(value: Any) -> Any:
    """What does not fit becomes the least int64, as in NumPy on x86."""
    return int(np.int64(np.floor(value if value < _BEYOND_INT64 else -_BEYOND_INT64)))


def _log_factorial(count: Any) -> Any:
    """By Stirling's series at 7 or more, from where it steps down."""
    start = max(float(count) + 1, 7.0)
    inverse_square, series = (1.0 / start) * (1.0 / start), _STIRLING[-1]
    for coefficient in _STIRLING[-2::-1]:
        series = series * inverse_square + coefficient
    result = series / start + 0.5 * math.log(math.tau) + (start - 0.5) * math.log(start) - start
    factor = 6
    while factor > count:
        result, factor = result - math.log(factor), factor - 1
    return result if count > 1 else 0.0


@subroutine
def poisson(bits: Bits, mean: Any, *, is_modern: bool) -> Any:
    if mean >= 10:
        return _large_poisson(bits, mean, is_modern and releases.POISSON_AVOIDS_CANCELLING)
    count = 0
    if mean != 0:
        limit, product = math.exp(-mean), 1.0
        while True:
            product *= unit(bits)
            if not product > limit:
                break
            count += 1
    return count


def _log_mass(count: Any, mean: Any, avoids_cancelling: bool) -> Any:
    """Near a large mean, the plain formula's terms cancel. Loader's expansion has none that do."""
    if avoids_cancelling and mean > 1e3 and abs(count - mean) < 0.02 * mean:
        point = float(count)
        ratio = (point - mean) / (point + mean)
        square = ratio * ratio
        odd_powers = ratio * square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9)))
        deviance = (point - mean) * ratio + 2 * point * odd_powers
        correction = (_STIRLING[0] + _STIRLING[1] / (point * point)) / point
        return -correction - deviance - 0.5 * math.log(math.tau * point)
    return -mean + count * math.log(mean) - _log_factorial(count)


def _large_poisson(bits: Bits, mean: Any, avoids_cancelling: bool) -> Any:
    """Hörmann's transformed rejection with squeeze (PTRS). `a` and `b` are his."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        offset, level = unit(bits) - 0.5, unit(bits)
        margin = 0.5 - abs(offset)
        count = _floor((2 * a / margin + b) * offset + mean + 0.43)
        if margin >= 0.07 and level <= 0.9277 - 3.6224 / (b - 2):
            return count
        if count >= 0 and (margin >= 0.013 or level <= margin):
            height = math.log(level) + math.log(1.1239 + 1.1328 / (b - 3.4))
            height -= math.log(a / (margin * margin) + b)
            if height <= _log_mass(count, mean, avoids_cancelling):
                return count


@subroutine
def binomial(bits: Bits, trials: Any, p: Any, *, is_modern: bool) -> Any:
    if not (trials >= 0 and 0 <= p < math.inf) or is_modern and (trials == 0 or p == 0):
        return 0
    rarer = p if p <= 0.5 else 1.0 - p
    if rarer * trials <= 30.0:
        count = _small_binomial(bits, trials, rarer, is_modern and releases.BINOMIAL_USES_LOG1P)
    else:
        is_corrected = is_modern and releases.BINOMIAL_HAS_STIRLINGS_SIGNS
        count = _large_binomial(bits, trials, rarer, is_corrected)
    return count if p <= 0.5 else trials - count


def _small_binomial(bits: Bits, trials: Any, p: Any, uses_log1p: bool) -> Any:
    """Takes the mass of each count from a uniform draw. Ten deviations out, it starts again."""
    q, mean = 1.0 - p, trials * p
    mass_of_none = math.exp(trials * (math.log1p(-p) if uses_log1p else math.log(q)))
    most = min(float(trials), mean + 10.0 * math.sqrt(mean * q + 1))
    while True:
        count, mass, level = 0, mass_of_none, unit(bits)
        while level > mass and count <= most:
            count, level = count + 1, level - mass
            mass = (trials - count + 1) * p * mass / (count * q)
        if not count > most:
            return count


def _large_binomial(bits: Bits, trials: Any, p: Any, is_corrected: bool) -> Any:
    """Kachitvichyanukul and Schmeiser's BTPE: a triangle, two parallelograms and two tails."""
    q, peak = 1.0 - p, trials * p + p
    mode = _floor(peak)
    radius = float(np.floor(2.195 * math.sqrt(trials * p * q) - 4.6 * q)) + 0.5
    middle, thickness = mode + 0.5, 0.134 + 20.5 / (15.3 + mode)
    left, right = middle - radius, middle + radius
    left_rate, right_rate = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    left_rate, right_rate = left_rate * (1.0 + left_rate / 2), right_rate * (1.0 + right_rate / 2)
    body = radius * (1.0 + 2.0 * thickness)
    with_left_tail = body + thickness / left_rate
    area = with_left_tail + thickness / right_rate
    while True:
        place, level = unit(bits) * area, unit(bits)
        if not place > radius:
            return _floor(middle - radius * level + place)
        if place <= body:
            point = left + (place - radius) / thickness
            level = level * thickness + 1.0 - abs(mode - point + 0.5) / radius
            count, is_possible = _floor(point), level <= 1.0
        elif place <= with_left_tail:
            count = _floor(left + math.log(level) / left_rate)
            is_possible, level = count >= 0 and level != 0, level * (place - body) * left_rate
        else:
            count = _floor(right - math.log(level) / right_rate)
            is_possible = count <= trials and level != 0
            level = level * (place - with_left_tail) * right_rate
        if is_possible and _is_under(trials, p, mode, count, level, is_corrected):
            return count


def _is_under(trials: Any, p: Any, mode: Any, count: Any, level: Any, is_corrected: bool) -> Any:
    """Whether `level` is at most the mass at `count`, relative to that at the mode."""
    q, distance = 1.0 - p, abs(count - mode)
    variance = trials * p * q
    if distance <= 20 or distance >= variance / 2.0 - 1:
        odds, ratio = p / q, 1.0
        for between in range(min(count, mode) + 1, max(count, mode) + 1):
            step = odds * (trials + 1) / between - odds
            ratio = ratio * step if mode < count else ratio / step
        return not level > ratio
    doubt = distance / variance * ((distance * (distance / 3.0 + 0.625) + 1 / 6) / variance + 0.5)
    estimate, height = -distance * distance / (2 * variance), math.log(level)
    if height < estimate - doubt or height > estimate + doubt:
        return height < estimate - doubt
    wins, losses = float(count) + 1, float(trials) - float(count) + 1
    modes_wins, modes_losses = float(mode) + 1, float(trials) + 1 - float(mode)
    limit = (mode + 0.5) * math.log(modes_wins / wins)
    limit += (trials - mode + 0.5) * math.log(modes_losses / losses)
    limit += (count - mode) * math.log(losses * p / (wins * q))
    # The paper has two digits swapped and two signs wrong, and so had NumPy.
    leading, sign = (13860.0, -1.0) if is_corrected else (13680.0, 1.0)
    for x, weight in (modes_wins, 1.0), (modes_losses, 1.0), (wins, sign), (losses, sign):
        series = 140.0
        for coefficient in 99.0, 132.0, 462.0, leading:
            series = coefficient - series / (x * x)
        limit += weight * (series / x / 166320.0)
    return not height > limit


@subroutine
def negative_binomial(source: Source, successes: Any, p: Any) -> Any:
    mean = (1 - p) / p * continuous.gamma(source, successes)
    return poisson(source.bits, mean, is_modern=not is_legacy(source))


@subroutine
def geometric(source: Source, p: Any) -> Any:
    if p >= 1 / 3:
        count, mass, total, level = 1, p, p, source.uniform()
        while level > total and mass > 0:
            mass *= 1.0 - p
            count, total = count + 1, total + mass
        return count
    if is_legacy(source):
        return _floor(np.ceil(math.log1p(-source.uniform()) / math.log(1 - p)))
    wait = np.ceil(-source.exponential() / math.log1p(-p))
    return 2**63 - 1 if wait >= _BEYOND_INT64 else _floor(wait)


@subroutine
def zipf(source: Source, a: Any) -> Any:
    """Devroye's rejection method. From 1025 on, it would never accept."""
    if not 1 < a < 1025:
        return 1
    exponent = a - 1.0
    bound = raised(2.0, exponent)
    avoids_overflow = releases.ZIPF_AVOIDS_OVERFLOW and not is_legacy(source)
    least = raised(_BEYOND_INT64, -exponent) if avoids_overflow else 0.0
    while True:
        place, level = source.uniform(), source.uniform()
        count = np.floor(raised(place * least + (1 - place), -1.0 / exponent))
        if 1 <= count <= _BEYOND_INT64:
            ratio = raised(1.0 + 1.0 / count, exponent)
            if level * count * (ratio - 1.0) / (bound - 1.0) <= ratio / bound:
                return _floor(count)


@subroutine
def logseries(source: Source, p: Any) -> Any:
    """Kemp's second accelerated method."""
    rate = math.log(1.0 - p) if is_legacy(source) else math.log1p(-p)
    while True:
        level = source.uniform()
        if not level < p < 1:
            return 1
        exponent = rate * source.uniform()
        ratio = 1.0 - math.exp(exponent) if is_legacy(source) else -math.expm1(exponent)
        if level > ratio * ratio:
            return 1 if level >= ratio else 2
        count = _floor(1 + math.log(level) / math.log(ratio))
        if count >= 1 and level != 0:
            return count
