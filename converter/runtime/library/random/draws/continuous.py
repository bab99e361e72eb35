"""One draw from each continuous distribution, at location 0 and scale 1 if it has those.

Each operation is in NumPy's order, since that decides the last bit. Each loop ends whatever the
parameters, because under `vmap` it also runs on those that a check or a test has ruled out.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from converter.runtime.library.random.draws import releases
from converter.runtime.library.random.draws.sources import Source, is_legacy
from converter.runtime.library.random.subroutines import subroutine

IS_CONVERTED = True


def uniform(source: Source) -> Any:
    return source.uniform()


def normal(source: Source) -> Any:
    return source.normal()


def exponential(source: Source) -> Any:
    return source.exponential()


def raised(base: Any, exponent: Any) -> Any:
    """libm's `pow`. A compiler that saw a constant exponent would use a root or a product."""
    return np.power(base, exponent + 0.0 * base)


@subroutine
def gamma(source: Source, shape: Any) -> Any:
    if shape <= 0:
        return source.number(0)
    if shape <= 1:
        return _gamma_up_to_one(source, shape)
    # Marsaglia and Tsang's method.
    reduced = shape - 1 / 3
    spread = 1 / np.sqrt(9 * reduced)
    while True:
        deviate = source.normal()
        root = 1 + spread * deviate
        if not root <= 0:
            cube, square, level = root * root * root, deviate * deviate, source.uniform()
            if level < 1 - 0.0331 * square * square:
                break
            if np.log(level) < 0.5 * deviate * deviate + reduced * (1 - cube + np.log(cube)):
                break
    return source.number(reduced * cube)


def _gamma_up_to_one(source: Source, shape: Any) -> Any:
    while True:
        level = source.uniform() if shape != 1 else source.number(0)
        drawn = allowance = source.exponential()
        if shape == 1:
            break
        if level > 1 - shape:
            excess = source.number(-np.log((1 - level) / shape))
            level, allowance = 1 - shape + shape * excess, allowance + excess
        drawn = source.number(raised(level, 1 / shape))
        if drawn <= allowance:
            break
    return drawn


@subroutine
def beta(source: Source, a: Any, b: Any) -> Any:
    if not (0 <= a <= 1 and 0 <= b <= 1):
        first = gamma(source, a)
        return first / (first + gamma(source, b))
    if not is_legacy(source) and a < 3e-103 and b < 3e-103:
        return 1.0 if (a + b) * source.uniform() < a else 0.0
    # Jöhnk's method.
    while True:
        u, v = source.uniform(), source.uniform()
        x, y = float(raised(u, 1 / a)), float(raised(v, 1 / b))
        if not x + y > 1 and (is_legacy(source) or u + v > 0):
            break
    minds_either = releases.BETA_MINDS_EITHER_UNDERFLOW and not is_legacy(source)
    if (x > 0 and y > 0) if minds_either else x + y > 0:
        return x / (x + y)
    log_x, log_y = math.log(u) / a, math.log(v) / b
    if minds_either:
        lead = log_x - log_y
        return math.exp((0.0 if lead > 0 else lead) - math.log1p(math.exp(-abs(lead))))
    larger = log_x if log_x > log_y else log_y
    log_x, log_y = log_x - larger, log_y - larger
    return math.exp(log_x - math.log(math.exp(log_x) + math.exp(log_y)))


@subroutine
def chisquare(source: Source, freedom: Any) -> Any:
    return 2.0 * gamma(source, freedom / 2.0)


@subroutine
def f(source: Source, upper: Any, lower: Any) -> Any:
    return chisquare(source, upper) * lower / (chisquare(source, lower) * upper)


@subroutine
def students_t(source: Source, freedom: Any) -> Any:
    return math.sqrt(freedom / 2) * source.normal() / math.sqrt(gamma(source, freedom / 2))


@subroutine
def cauchy(source: Source) -> Any:
    return source.normal() / source.normal()


@subroutine
def pareto(source: Source, a: Any) -> Any:
    exponent = source.exponential() / a
    return math.exp(exponent) - 1 if is_legacy(source) else math.expm1(exponent)


@subroutine
def weibull(source: Source, a: Any) -> Any:
    return 0.0 if a == 0 else float(raised(source.exponential(), 1 / a))


@subroutine
def power(source: Source, a: Any) -> Any:
    exponent = -source.exponential()
    level = 1 - math.exp(exponent) if is_legacy(source) else -math.expm1(exponent)
    return float(raised(level, 1 / a))


def _above_zero(source: Source) -> Any:
    level = 0.0
    while level == 0:
        level = source.uniform()
    return level


@subroutine
def laplace(source: Source) -> Any:
    level = _above_zero(source)
    return -math.log(2.0 - level - level) if level >= 0.5 else math.log(level + level)


@subroutine
def gumbel(source: Source) -> Any:
    return -math.log(-math.log(1.0 - _above_zero(source)))


@subroutine
def logistic(source: Source) -> Any:
    level = _above_zero(source)
    return math.log(level / (1.0 - level))


@subroutine
def rayleigh(source: Source) -> Any:
    half_square = -math.log1p(-source.uniform()) if is_legacy(source) else source.exponential()
    return math.sqrt(2.0 * half_square)


def lognormal(source: Source, mean: Any, sigma: Any) -> Any:
    """No subroutine, so that it has a gradient. `np.exp` of an array would not be libm's."""
    return float(np.exp(mean + sigma * source.normal()))


@subroutine
def triangular(source: Source, left: Any, mode: Any, right: Any) -> Any:
    width, level = right - left, source.uniform()
    if level <= (mode - left) / width:
        return left + math.sqrt(level * ((mode - left) * width))
    return right - math.sqrt((1.0 - level) * ((right - mode) * width))


@subroutine
def wald(source: Source, mean: Any, scale: Any) -> Any:
    """Michael, Schucany and Haas's method, which picks one of the two roots of a quadratic."""
    deviate = source.normal()
    square = mean * deviate * deviate
    if releases.WALD_AVOIDS_CANCELLING and not is_legacy(source):
        root = mean * (1 - 2 / (1 + math.sqrt(1 + 4 * scale / square)))
    else:
        root = mean + mean / (2 * scale) * (
            square - math.sqrt(4 * scale * square + square * square)
        )
    return root if source.uniform() <= mean / (mean + root) else mean * mean / root


def vonmises(source: Source, mu: Any, kappa: Any) -> Any:
    """No subroutine, so that it has a gradient by `mu`."""
    turn = _vonmises_turn(source, kappa)
    if not kappa >= 1e-8:
        return turn
    angle = mu + turn
    if not is_legacy(source) and kappa > 1e6:
        angle = angle + math.tau if angle < -math.pi else angle
        return angle - math.tau if angle > math.pi else angle
    wrapped = float(np.fmod(abs(angle) + math.pi, math.tau)) - math.pi
    return -wrapped if angle < 0 else wrapped


@subroutine
def _vonmises_turn(source: Source, kappa: Any) -> Any:
    """Best and Fisher's method, between a uniform limit and a normal one."""
    if kappa != kappa:
        return math.nan
    if kappa < 1e-8:
        return math.pi * (2 * source.uniform() - 1)
    if not is_legacy(source) and kappa > 1e6:
        return math.sqrt(1.0 / kappa) * source.normal()
    tau = 1 + math.sqrt(1 + 4 * kappa * kappa)
    rho = (tau - math.sqrt(2 * tau)) / (2 * kappa)
    envelope = 1.0 / kappa + kappa if kappa < 1e-5 else (1 + rho * rho) / (2 * rho)
    while True:
        flat = math.cos(math.pi * source.uniform())
        cosine = (1 + envelope * flat) / (envelope + flat)
        gap, level = kappa * (envelope - cosine), source.uniform()
        if not gap * (2 - gap) - level < 0 or math.log(gap / level) + 1 - gap >= 0:
            break
    turn = math.acos(cosine)
    return -turn if source.uniform() < 0.5 else turn
