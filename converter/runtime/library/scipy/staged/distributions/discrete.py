"""The discrete families. A formula gets valid parameters, and a whole number in the support."""

# Each family names its own parameters.
# mypy: disable-error-code="override"

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from converter.runtime.library.scipy.staged.distributions.continuous import log_of_share

IS_CONVERTED = True


class Discrete:
    """A subclass has SciPy's name for the family, and the formulas that differ from these."""

    #: The shape parameters in order, each with a valid value.
    shapes: dict[str, float]
    is_valid: Any
    logpmf: Any
    cdf: Any
    sf: Any
    draw: Any

    def support(self, *shapes: Any) -> tuple[Any, Any]:
        return 0.0, np.inf

    def pmf(self, k: Any, *shapes: Any) -> Any:
        return np.exp(self.logpmf(k, *shapes))

    def logcdf(self, k: Any, *shapes: Any) -> Any:
        return np.log(self.cdf(k, *shapes))

    def logsf(self, k: Any, *shapes: Any) -> Any:
        return np.log(self.sf(k, *shapes))


def _log_chance(successes: Any, failures: Any, p: Any) -> Any:
    """Of one sequence of trials. An outcome that never occurs adds no slope, even at a p of 0."""
    of_successes = successes * np.log(np.where(successes == 0, 1.0, p))
    return of_successes + failures * np.log1p(-np.where(failures == 0, 0.0, p))


def _beta_rest(a: Any, b: Any, p: Any) -> Any:
    """`betaincc` takes ten times as long, so it serves only where `1 - p` would lose digits."""
    if np.all(p > 1e-3):
        return special.betainc(b, a, 1 - p)
    return special.betaincc(a, b, p)


def _of_finitely_many(n: Any, chance: Any) -> Any:
    """SciPy gives NaN for infinitely many trials, and not the limit."""
    return np.where(n == np.inf, np.nan, chance)


class poisson(Discrete):
    shapes = {"mu": 1.0}

    def is_valid(self, mu: Any) -> Any:
        return mu >= 0

    def logpmf(self, k: Any, mu: Any) -> Any:
        return k * np.log(np.where(k == 0, 1.0, mu)) - special.gammaln(k + 1) - mu

    def pmf(self, k: Any, mu: Any) -> Any:
        # At a rate of zero the logarithm has no slope, but the chance has: that of `mu**k`.
        is_never = (mu == 0) & (k > 0)
        log = k * np.log(np.where((mu == 0) | (k == 0), 1.0, mu)) - special.gammaln(k + 1) - mu
        power = np.where(k == 1, mu, np.where(k == 2, mu * mu, 0.0))
        return np.exp(log) * np.where(is_never, power, 1.0)

    def cdf(self, k: Any, mu: Any) -> Any:
        return special.gammaincc(k + 1, mu)

    def sf(self, k: Any, mu: Any) -> Any:
        return special.gammainc(k + 1, mu)

    def draw(self, generator: Any, size: Any, mu: Any) -> Any:
        return generator.poisson(mu, size)


class binom(Discrete):
    shapes = {"n": 1.0, "p": 0.5}

    def is_valid(self, n: Any, p: Any) -> Any:
        return (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)

    def support(self, n: Any, p: Any) -> tuple[Any, Any]:
        return 0.0, n

    def logpmf(self, k: Any, n: Any, p: Any) -> Any:
        orders = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
        return orders + _log_chance(k, n - k, p)

    def pmf(self, k: Any, n: Any, p: Any) -> Any:
        return _of_finitely_many(n, np.exp(_log_binomial_term(k, n - k, p)))

    def cdf(self, k: Any, n: Any, p: Any) -> Any:
        return _of_finitely_many(n, _beta_rest(k + 1, np.maximum(n - k, 1.0), p))

    def sf(self, k: Any, n: Any, p: Any) -> Any:
        return _of_finitely_many(n, special.betainc(k + 1, np.maximum(n - k, 1.0), p))

    def draw(self, generator: Any, size: Any, n: Any, p: Any) -> Any:
        return generator.binomial(n, p, size)


def _log_binomial_term(successes: Any, failures: Any, p: Any) -> Any:
    """By Stirling's formula about the mode, whose terms do not cancel for many trials."""
    is_mixed = (successes > 0) & (failures > 0) & (p > 0) & (p < 1)
    k, m = np.where(is_mixed, successes, 1.0), np.where(is_mixed, failures, 1.0)
    n, chance = k + m, np.where(is_mixed, p, 0.5)
    excess = k - n * chance
    deviance = _deviance(k, n * chance, excess) + _deviance(m, n * (1 - chance), -excess)
    remainders = _stirling_remainder(n) - _stirling_remainder(k) - _stirling_remainder(m)
    mixed = remainders - deviance + 0.5 * np.log(n / (2 * np.pi * k * m))
    return np.where(is_mixed, mixed, _log_chance(successes, failures, p))


def _deviance(count: Any, mean: Any, excess: Any) -> Any:
    is_near = abs(excess) < mean / 2
    near = np.log1p(np.where(is_near, excess, 0.0) / mean)
    return count * np.where(is_near, near, np.log(count) - np.log(mean))


def _stirling_remainder(n: Any) -> Any:
    """What the logarithm of n! has beyond Stirling's formula."""
    is_large = n > 30
    small, r = np.where(is_large, 1.0, n), 1 / n
    by_terms = special.gammaln(small + 1) - (small + 0.5) * np.log(small) + small
    by_series = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680)))
    return np.where(is_large, by_series, by_terms - 0.5 * float(np.log(2 * np.pi)))


class bernoulli(Discrete):
    shapes = {"p": 0.5}

    def is_valid(self, p: Any) -> Any:
        return (p >= 0) & (p <= 1)

    def support(self, p: Any) -> tuple[Any, Any]:
        return 0.0, 1.0

    def logpmf(self, k: Any, p: Any) -> Any:
        return _log_chance(k, 1 - k, p)

    def pmf(self, k: Any, p: Any) -> Any:
        return np.where(k == 0, 1 - p, p)

    def cdf(self, k: Any, p: Any) -> Any:
        return 1 - p

    def sf(self, k: Any, p: Any) -> Any:
        return p

    def draw(self, generator: Any, size: Any, p: Any) -> Any:
        return generator.binomial(1, p, size)


class nbinom(Discrete):
    shapes = {"n": 1.0, "p": 0.5}

    def is_valid(self, n: Any, p: Any) -> Any:
        return (n > 0) & (p > 0) & (p <= 1)

    def logpmf(self, k: Any, n: Any, p: Any) -> Any:
        orders = special.gammaln(n + k) - special.gammaln(k + 1) - special.gammaln(n)
        return orders + _log_chance(n, k, p)

    def pmf(self, k: Any, n: Any, p: Any) -> Any:
        return n / (n + k) * np.exp(_log_binomial_term(n, k, p))

    def cdf(self, k: Any, n: Any, p: Any) -> Any:
        return _of_finitely_many(n, special.betainc(n, k + 1, p))

    def sf(self, k: Any, n: Any, p: Any) -> Any:
        return _of_finitely_many(n, _beta_rest(n, k + 1, p))

    def logcdf(self, k: Any, n: Any, p: Any) -> Any:
        return log_of_share(self.cdf(k, n, p), self.sf(k, n, p))

    def draw(self, generator: Any, size: Any, n: Any, p: Any) -> Any:
        return generator.negative_binomial(n, p, size)


class geom(Discrete):
    shapes = {"p": 0.5}

    def is_valid(self, p: Any) -> Any:
        return (p > 0) & (p <= 1)

    def support(self, p: Any) -> tuple[Any, Any]:
        return 1.0, np.inf

    def logpmf(self, k: Any, p: Any) -> Any:
        return _log_chance(1.0, k - 1, p)

    def cdf(self, k: Any, p: Any) -> Any:
        return -np.expm1(self.logsf(k, p))

    def sf(self, k: Any, p: Any) -> Any:
        return np.exp(self.logsf(k, p))

    def logsf(self, k: Any, p: Any) -> Any:
        return k * np.log1p(-p)

    def draw(self, generator: Any, size: Any, p: Any) -> Any:
        drawn = generator.geometric(p, size)
        return np.where(drawn < 0, np.iinfo(np.int64).max, drawn)  # An old stream overflows.


FAMILIES = bernoulli, binom, geom, nbinom, poisson
