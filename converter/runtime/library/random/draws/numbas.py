"""What `np.random` and `random` draw inside a Numba function. Parameters are scalars there."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.random.draws import (
    arrangements,
    discrete,
    integers,
    picks,
    seeds,
    variates,
)
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import Draws, each, shape_of, unit
from converter.runtime.library.random.draws.sources import Legacy

IS_CONVERTED = True


class _Seeded(Draws):
    def seed(self, seed: Any) -> None:
        if not isinstance(seed, (int, np.integer)):
            raise TypeError("Numba's seed must be an integer")
        seeds.from_word(self.bits.words, np.asarray(seed).astype(np.uint32)[()])
        self.spare[:] = 0.0

    def _legacy(self) -> Legacy:
        return Legacy(self.bits, self.spare)


def _integer_type(*bounds: Any) -> Any:
    """As wide as the widest, and with a sign if any has one."""
    dtypes = [x.dtype if isinstance(x, np.generic) else np.dtype(int) for x in bounds]
    sign = "u" if all(dtype.kind == "u" for dtype in dtypes) else "i"
    return np.dtype(f"{sign}{max(dtype.itemsize for dtype in dtypes)}")


def _as_type(number: Any, dtype: Any) -> Any:
    return number if dtype == np.int64 else np.int64(number).astype(dtype)


def _triangular(bits: Bits, low: Any, mode: Any, high: Any) -> Any:
    if high == low:
        return low
    return variates.triangular(unit(bits), low, high, (mode - low) / (high - low))


def _inverse_power(bits: Bits, exponent: Any) -> Any:
    return 1.0 / np.power(1.0 - unit(bits), 1.0 / exponent)


class PythonDraws(_Seeded):
    def random(self) -> Any:
        return unit(self.bits)

    def getrandbits(self, k: Any) -> Any:
        if not 1 <= k <= 64:
            raise OverflowError("getrandbits() limited to 64 bits")
        return picks.word_of(self.bits, int(k))

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> Any:
        drawn = picks.in_range(self.bits, start, stop, step)
        return drawn if stop is None else _as_type(drawn, _integer_type(start, stop, step))

    def randint(self, a: Any, b: Any) -> Any:
        return picks.between(self.bits, a, b)

    def shuffle(self, x: Any) -> None:
        if np.ndim(x) == 1:
            picks.shuffle(self.bits, x)
        else:
            order = np.arange(len(x))
            picks.shuffle(self.bits, order)
            x[...] = x[order]

    def uniform(self, a: Any, b: Any) -> Any:
        return _uniform(self.bits, float(a), float(b))

    def triangular(self, low: Any, high: Any, mode: Any = None) -> Any:
        if mode is None:
            return variates.triangular(unit(self.bits), float(low), float(high), 0.5)
        return _triangular(self.bits, float(low), float(mode), float(high))

    def gauss(self, mu: Any, sigma: Any) -> Any:
        return _normal(self._legacy(), float(mu), float(sigma))

    normalvariate = gauss

    def lognormvariate(self, mu: Any, sigma: Any) -> Any:
        return np.exp(self.gauss(mu, sigma))

    def expovariate(self, lambd: Any) -> Any:
        return variates.exponential(self.bits) / float(lambd)

    def gammavariate(self, alpha: Any, beta: Any) -> Any:
        return variates.gamma(self.bits, float(alpha), float(beta))

    def betavariate(self, alpha: Any, beta: Any) -> Any:
        return variates.beta(self.bits, float(alpha), float(beta))

    def paretovariate(self, alpha: Any) -> Any:
        return _inverse_power(self.bits, float(alpha))

    def weibullvariate(self, alpha: Any, beta: Any) -> Any:
        return float(alpha) * _weibull(self.bits, float(beta))

    def vonmisesvariate(self, mu: Any, kappa: Any) -> Any:
        return variates.von_mises(self.bits, float(mu), float(kappa))


class NumpyDraws(_Seeded):
    def _floats(self, sampler: Any, size: Any, *parameters: Any) -> Any:
        return each(sampler, shape_of(size), np.float64, (self.bits, *map(float, parameters)))

    def _from_normals(self, sampler: Any, size: Any, *parameters: Any) -> Any:
        return each(sampler, shape_of(size), np.float64, (self._legacy(), *map(float, parameters)))

    def random(self, size: Any = None) -> Any:
        return self._floats(unit, size)

    random_sample = random

    def rand(self, *size: Any) -> Any:
        return self.random(size or None)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._floats(_uniform, size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._from_normals(_normal, size, loc, scale)

    def standard_normal(self, size: Any = None) -> Any:
        return self._from_normals(Legacy.normal, size)

    def randn(self, *size: Any) -> Any:
        return self.standard_normal(size or None)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return self._from_normals(_lognormal, size, mean, sigma)

    def standard_cauchy(self, size: Any = None) -> Any:
        return self._from_normals(_cauchy, size)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return self._from_normals(_students_t, size, df)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._floats(variates.exponential, size) * float(scale)

    def standard_exponential(self, size: Any = None) -> Any:
        return self._floats(variates.exponential, size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return self._floats(variates.gamma, size, shape, scale)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return self.gamma(shape, 1.0, size)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self.gamma(df / 2.0, 2.0, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._floats(variates.beta, size, a, b)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        return self._floats(_triangular, size, left, mode, right)

    def pareto(self, a: Any, size: Any = None) -> Any:
        return self._floats(_inverse_power, size, a) - 1

    def weibull(self, a: Any, size: Any = None) -> Any:
        return self._floats(_weibull, size, a)

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        return self._floats(variates.von_mises, size, mu, kappa)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return float(loc) + float(scale) * self._floats(_laplace, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return float(loc) + float(scale) * self._floats(_logistic, size)

    def gumbel(self, loc: Any, scale: Any, size: Any = None) -> Any:
        return float(loc) - float(scale) * self._floats(_log_of_exponential, size)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        if scale <= 0.0:
            raise ValueError("rayleigh(): scale <= 0")
        return float(scale) * np.sqrt(2.0 * self.standard_exponential(size))

    def randint(self, low: Any, high: Any = None, size: Any = None) -> Any:
        if high is None:
            low, high = 0, low
        dtype, given = _integer_type(low, high), (self.bits, int(low), int(high))
        drawn = each(_integer, shape_of(size), np.dtype(f"i{dtype.itemsize}"), given)
        return _as_type(drawn, dtype) if size is None else drawn

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        if lam < 0.0:
            raise ValueError("poisson(): lambda < 0")
        fixed = self.bits, float(lam)
        return each(discrete.poisson, shape_of(size), np.int64, fixed, is_modern=False)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return each(_binomial, shape_of(size), np.int64, (self.bits, int(n), float(p)))

    def negative_binomial(self, n: Any, p: Any) -> Any:
        if n <= 0:
            raise ValueError("negative_binomial(): n <= 0")
        if p < 0.0 or p > 1.0:
            raise ValueError("negative_binomial(): p outside of [0, 1]")
        return self.poisson(self.gamma(n, (1.0 - float(p)) / float(p)))

    def geometric(self, p: Any, size: Any = None) -> Any:
        if p <= 0.0 or p > 1.0:
            raise ValueError("geometric(): p outside of (0, 1]")
        return each(discrete.geometric, shape_of(size), np.int64, (self._legacy(), float(p)))

    def shuffle(self, x: Any) -> None:
        arrangements.shuffle(self.bits, x)

    def permutation(self, x: Any) -> Any:
        return arrangements.permutation(self._legacy(), x)

    def choice(self, a: Any, size: Any = None, replace: Any = True) -> Any:
        return arrangements.choice(self._legacy(), a, size, size is None or replace, None)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        return _rows(_share_out, size, np.int64, self.bits, np.asarray(pvals), int(n))

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        if np.any(np.asarray(alpha) <= 0):
            raise ValueError("dirichlet: alpha must be > 0.0")
        return _rows(_dirichlet, size, np.float64, self.bits, np.asarray(alpha))


def _uniform(bits: Bits, low: Any, high: Any) -> Any:
    return low + (high - low) * unit(bits)


def _normal(source: Legacy, mean: Any, deviation: Any) -> Any:
    return mean + deviation * source.normal()


def _lognormal(source: Legacy, mean: Any, deviation: Any) -> Any:
    return np.exp(_normal(source, mean, deviation))


def _cauchy(source: Legacy) -> Any:
    return source.normal() / source.normal()


def _students_t(source: Legacy, freedom: Any) -> Any:
    normal, half = source.normal(), freedom / 2.0
    spread = math.sqrt(variates.gamma(source.bits, half, 1.0))
    return math.sqrt(half) * normal / spread


def _weibull(bits: Bits, shape: Any) -> Any:
    return np.power(variates.exponential(bits), 1.0 / shape)


def _laplace(bits: Bits) -> Any:
    level = unit(bits)
    return np.log(level + level) if level < 0.5 else -np.log(2.0 - level - level)


def _logistic(bits: Bits) -> Any:
    level = unit(bits)
    return np.log(level / (1.0 - level))


def _log_of_exponential(bits: Bits) -> Any:
    return np.log(variates.exponential(bits))


def _integer(bits: Bits, low: Any, high: Any) -> Any:
    if high <= low:
        raise ValueError("empty range for randrange()")
    return low + integers.up_to(bits, high - low - 1, is_masked=True, population=high - low)


def _binomial(bits: Bits, trials: Any, p: Any) -> Any:
    if trials < 0:
        raise ValueError("binomial(): n <= 0")
    if not 0.0 <= p <= 1.0:
        raise ValueError("binomial(): p outside of [0, 1]")
    if p == 0.0 or p == 1.0:
        return trials if p else 0
    return discrete.binomial(bits, trials, p, is_modern=False)


def _rows(fill: Any, size: Any, dtype: Any, bits: Bits, vector: Any, *rest: Any) -> Any:
    """Draws that are vectors as long as `vector`."""
    shape, count = shape_of(size) or (), 1
    for length in shape:
        count = count * length
    rows = np.zeros((count, len(vector)), dtype)
    for at in range(count):
        set_loop_options(unroll=False)
        fill(bits, rows[at], vector, *rest)
    return rows.reshape((*shape, len(vector)))


def _share_out(bits: Bits, row: Any, chances: Any, trials: Any) -> None:
    mass = 1.0
    for at in range(len(row) - 1):
        set_loop_options(unroll=False)
        row[at] = drawn = _binomial(bits, trials, float(chances[at]) / mass)
        trials, mass = trials - drawn, mass - float(chances[at])
        if trials <= 0:
            break
    row[-1] = max(trials, 0)


def _dirichlet(bits: Bits, row: Any, shapes: Any) -> None:
    total = 0.0
    for at in range(len(row)):
        set_loop_options(unroll=False)
        row[at] = drawn = variates.standard_gamma(bits, float(shapes[at]))
        total += drawn
    row /= total
