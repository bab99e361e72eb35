"""The distributions of Python's `random`, some of which Numba has for `np.random` too.

A loop ends on NaN, where Python's would run for ever, since nothing can interrupt a kernel.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from converter.runtime.library.random.draws import values
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import unit
from converter.runtime.library.random.subroutines import subroutine

IS_CONVERTED = True
_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2.0)
_LOG_OF_4, _SQUEEZE = math.log(4.0), 1.0 + math.log(4.5)


def _double(parameter: Any) -> Any:
    if isinstance(parameter, (np.float32, np.float16)):  # Python would mix two precisions.
        values.refuse(f"A {parameter.dtype} parameter", "Pass `float` of it.")
    return float(parameter)


@subroutine
def exponential(bits: Bits) -> Any:
    return -math.log(1.0 - unit(bits))


def triangular(level: Any, low: Any, high: Any, peak: Any) -> Any:
    """`level` is a uniform draw, and `peak` says how far along the mode is."""
    is_falling = level > peak
    root = math.sqrt((1.0 - level) * (1.0 - peak) if is_falling else level * peak)
    return high + (low - high) * root if is_falling else low + (high - low) * root


@subroutine
def normal_of_pair(bits: Bits, spare: Any) -> Any:
    """Box and Muller's transform."""
    if spare[0]:
        kept = float(spare[1])
        spare[0], spare[1] = 0.0, 0.0
        return kept
    angle = unit(bits) * math.tau
    radius = math.sqrt(2.0 * exponential(bits))
    spare[0], spare[1] = 1.0, math.sin(angle) * radius
    return math.cos(angle) * radius


@subroutine
def normal_by_ratio(bits: Bits) -> Any:
    """Kinderman and Monahan's ratio of uniforms."""
    while True:
        across, level = unit(bits) - 0.5, 1.0 - unit(bits)
        drawn = _RATIO_BOUND * across / level
        if drawn * drawn / 4.0 <= -math.log(level):
            return drawn


def gamma(bits: Bits, shape: Any, scale: Any) -> Any:
    if shape <= 0.0 or scale <= 0.0:
        raise ValueError("gammavariate: alpha and beta must be > 0.0")
    return standard_gamma(bits, _double(shape)) * scale


@subroutine
def standard_gamma(bits: Bits, shape: Any) -> Any:
    if shape > 1.0:
        return _chengs_gamma(bits, shape)
    return _small_gamma(bits, shape) if shape < 1.0 else exponential(bits) * shape


def _chengs_gamma(bits: Bits, shape: Any) -> Any:
    """Rejection from a log-logistic distribution."""
    sharpness = math.sqrt(2.0 * shape - 1.0)
    while True:
        place = unit(bits)
        if 1e-7 < place < 0.9999999:
            level = place * place * (1.0 - unit(bits))
            logit = math.log(place / (1.0 - place)) / sharpness
            drawn = shape * math.exp(logit)
            height = shape - _LOG_OF_4 + (shape + sharpness) * logit - drawn
            if not (height + _SQUEEZE - 4.5 * level < 0.0 and height < math.log(level)):
                return drawn


def _small_gamma(bits: Bits, shape: Any) -> Any:
    """Ahrens and Dieter's GS: a power below 1, and an exponential tail."""
    area = (math.e + shape) / math.e
    while True:
        place, level = area * unit(bits), unit(bits)
        if place <= 1.0:
            drawn = math.pow(place, 1.0 / shape)
            height = math.exp(-drawn)
        else:
            drawn = -math.log((area - place) / shape)
            height = math.pow(drawn, shape - 1.0)
        if not level > height:
            return drawn


def beta(bits: Bits, first: Any, second: Any) -> Any:
    share = gamma(bits, first, 1.0)
    return share / (share + gamma(bits, second, 1.0)) if share else 0.0


def von_mises(bits: Bits, mean: Any, kappa: Any) -> Any:
    turn = _turn(bits, _double(kappa))
    return turn if kappa <= 1e-6 else (mean + turn) % math.tau


@subroutine
def _turn(bits: Bits, kappa: Any) -> Any:
    """Best and Fisher's rejection from a wrapped Cauchy distribution."""
    if kappa <= 1e-6:
        return math.tau * unit(bits)
    half = 0.5 / kappa
    radius = half + math.sqrt(1.0 + half * half)
    while True:
        cosine, level = math.cos(math.pi * unit(bits)), unit(bits)
        tilt = cosine / (radius + cosine)
        if not (level >= 1.0 - tilt * tilt and level > (1.0 - tilt) * math.exp(tilt)):
            break
    inverse = 1.0 / radius
    turn = math.acos((inverse + cosine) / (1.0 + inverse * cosine))
    return turn if unit(bits) > 0.5 else -turn


def binomial(bits: Bits, trials: Any, p: Any) -> Any:
    if isinstance(trials, (float, np.floating)):
        values.refuse("A float as the number of trials", "Pass `int` of it.")
    if trials < 0:
        raise ValueError("n must be non-negative")
    if not 0.0 <= p <= 1.0:
        raise ValueError("p must be in the range 0.0 <= p <= 1.0")
    return _binomial(bits, operator.index(trials), _double(p))


@subroutine
def _binomial(bits: Bits, trials: Any, p: Any) -> Any:
    if p == 0.0 or p == 1.0:
        return trials if p else 0
    if trials == 1:
        return int(unit(bits) < p)
    rarer = 1.0 - p if p > 0.5 else p
    if trials * rarer < 10.0:
        count = _by_waiting(bits, trials, rarer)
    else:
        count = _by_transformed_rejection(bits, trials, rarer)
    return trials - count if p > 0.5 else count


def _by_waiting(bits: Bits, trials: Any, p: Any) -> Any:
    """Devroye's method: counts the geometric waits that fit in the trials."""
    rate, count, left = math.log2(1.0 - p), 0, trials
    while rate != 0:
        failures = math.log2(unit(bits)) / rate
        if not failures < left:
            break
        count, left = count + 1, left - int(failures) - 1
    return count


def _by_transformed_rejection(bits: Bits, trials: Any, p: Any) -> Any:
    """Hörmann's BTRS. `a` and `b` are his."""
    deviation = math.sqrt(trials * p * (1.0 - p))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        offset = unit(bits) - 0.5
        margin = 0.5 - abs(offset)
        point = (2.0 * a / margin + b) * offset + (trials * p + 0.5)
        if 0 <= point < trials + 1.0:
            count, level = int(point), unit(bits)
            if margin >= 0.07 and level <= 0.92 - 4.2 / b:
                return count
            level *= (2.83 + 5.1 / b) * deviation / (a / (margin * margin) + b)
            mode = int((trials + 1) * p)
            height = math.lgamma(mode + 1) + math.lgamma(trials - mode + 1)
            height = height - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
            if math.log(level) <= height + (count - mode) * math.log(p / (1.0 - p)):
                return count
