"""The continuous families. A formula gets valid parameters, and a point inside the support."""

# Each family names its own parameters.
# mypy: disable-error-code="override"

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

IS_CONVERTED = True
LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))
LOG_TWO = float(np.log(2))


class Continuous:
    """A subclass has SciPy's name for the family, and the formulas that differ from these."""

    #: The shape parameters in order, each with a valid value.
    shapes: dict[str, float] = {}
    #: Whether the density is zero at the ends of the support, whatever the formula gives.
    is_open = False
    logpdf: Any
    cdf: Any
    ppf: Any

    def is_valid(self, *shapes: Any) -> Any:
        is_valid: Any = True
        for shape in shapes:
            is_valid = is_valid & (shape > 0)
        return is_valid

    def support(self, *shapes: Any) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def inner_point(self, *shapes: Any) -> Any:
        """It stands in for a point outside, whose slope could be NaN."""
        return 0.5

    def is_nan_at_infinity(self, *shapes: Any) -> Any:
        """SciPy's density is, where its formula meets two infinities."""
        return False

    def pdf(self, x: Any, *shapes: Any) -> Any:
        return np.exp(self.logpdf(x, *shapes))

    def logcdf(self, x: Any, *shapes: Any) -> Any:
        return log_of_share(self.cdf(x, *shapes), self.sf(x, *shapes))

    def sf(self, x: Any, *shapes: Any) -> Any:
        return 1 - self.cdf(x, *shapes)

    def logsf(self, x: Any, *shapes: Any) -> Any:
        return log_of_share(self.sf(x, *shapes), self.cdf(x, *shapes))

    def isf(self, q: Any, *shapes: Any) -> Any:
        return self.ppf(1 - q, *shapes)

    def draw(self, generator: Any, size: Any, *shapes: Any) -> Any:
        return self.ppf(generator.uniform(size=size), *shapes)


class Positive(Continuous):
    def support(self, *shapes: Any) -> tuple[Any, Any]:
        return 0.0, np.inf


class Symmetric(Continuous):
    def sf(self, x: Any, *shapes: Any) -> Any:
        return self.cdf(-x, *shapes)

    def logcdf(self, x: Any, *shapes: Any) -> Any:
        is_low = x < 0
        tail = self.cdf(np.where(is_low, x, -x), *shapes)
        return np.where(is_low, np.log(np.where(is_low, tail, 1.0)), np.log1p(-tail))

    def logsf(self, x: Any, *shapes: Any) -> Any:
        return self.logcdf(-x, *shapes)

    def isf(self, q: Any, *shapes: Any) -> Any:
        return -self.ppf(q, *shapes)


def log_of_share(share: Any, rest: Any) -> Any:
    """The logarithm of `share`, which is `1 - rest`, from whichever has more digits."""
    is_small = share < 0.5
    return np.where(
        is_small, np.log(np.where(is_small, share, 1.0)), np.log1p(-np.where(is_small, 0.0, rest))
    )


def _log_power(exponent: Any, log: Any, is_zero: Any) -> Any:
    """Of a base with this logarithm. At a base of zero the slope of `xlogy` would be NaN."""
    at_zero = np.where(exponent == 0, 0.0, np.where(exponent > 0, -np.inf, np.inf))
    return np.where(is_zero, at_zero, exponent * log)


def _xlogy(exponent: Any, x: Any) -> Any:
    return _log_power(exponent, np.log(np.where(x == 0, 1.0, x)), x == 0)


class norm(Symmetric):
    def logpdf(self, x: Any) -> Any:
        return -0.5 * x * x - LOG_ROOT_TWO_PI

    def cdf(self, x: Any) -> Any:
        return special.ndtr(x)

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(x)

    def ppf(self, q: Any) -> Any:
        return special.ndtri(q)

    def draw(self, generator: Any, size: Any) -> Any:
        return generator.standard_normal(size)


class halfnorm(Positive):
    def logpdf(self, x: Any) -> Any:
        return -0.5 * x * x + (LOG_TWO - LOG_ROOT_TWO_PI)

    def cdf(self, x: Any) -> Any:
        return special.erf(x * 0.5**0.5)

    def sf(self, x: Any) -> Any:
        return special.erfc(x * 0.5**0.5)

    def ppf(self, q: Any) -> Any:
        return special.ndtri((1 + q) / 2)

    def isf(self, q: Any) -> Any:
        return -special.ndtri(q / 2)

    def draw(self, generator: Any, size: Any) -> Any:
        return abs(generator.standard_normal(size))


class lognorm(Positive):
    shapes, is_open = {"s": 1.0}, True

    def logpdf(self, x: Any, s: Any) -> Any:
        log = np.log(x)
        return -0.5 * (log / s) ** 2 - log - (np.log(s) + LOG_ROOT_TWO_PI)

    def cdf(self, x: Any, s: Any) -> Any:
        return special.ndtr(np.log(x) / s)

    def logcdf(self, x: Any, s: Any) -> Any:
        return special.log_ndtr(np.log(x) / s)

    def sf(self, x: Any, s: Any) -> Any:
        return special.ndtr(-np.log(x) / s)

    def logsf(self, x: Any, s: Any) -> Any:
        return special.log_ndtr(-np.log(x) / s)

    def ppf(self, q: Any, s: Any) -> Any:
        return np.exp(s * special.ndtri(q))

    def isf(self, q: Any, s: Any) -> Any:
        return np.exp(-s * special.ndtri(q))

    def draw(self, generator: Any, size: Any, s: Any) -> Any:
        return np.exp(s * generator.standard_normal(size))


class truncnorm(Continuous):
    shapes = {"a": -1.0, "b": 1.0}

    def is_valid(self, a: Any, b: Any) -> Any:
        return a < b

    def support(self, a: Any, b: Any) -> tuple[Any, Any]:
        return a, b

    def inner_point(self, a: Any, b: Any) -> Any:
        margin = np.minimum(b - a, 1.0) / 2
        return np.clip(0.0, a + margin, b - margin)

    def logpdf(self, x: Any, a: Any, b: Any) -> Any:
        return -0.5 * x * x - (LOG_ROOT_TWO_PI + _log_normal_mass(a, b))

    def cdf(self, x: Any, a: Any, b: Any) -> Any:
        return np.exp(_log_normal_mass(a, x) - _log_normal_mass(a, b))

    def sf(self, x: Any, a: Any, b: Any) -> Any:
        return self.cdf(-x, -b, -a)

    def logcdf(self, x: Any, a: Any, b: Any) -> Any:
        log, rest = _log_normal_mass(a, x) - _log_normal_mass(a, b), self.sf(x, a, b)
        return np.where(rest > 0.5, log, np.log1p(-np.where(rest > 0.5, 0.0, rest)))

    def logsf(self, x: Any, a: Any, b: Any) -> Any:
        return self.logcdf(-x, -b, -a)

    def ppf(self, q: Any, a: Any, b: Any) -> Any:
        return _truncated_quantile(np.log(q), np.log1p(-q), a, b)

    def isf(self, q: Any, a: Any, b: Any) -> Any:
        return -self.ppf(q, -b, -a)


def _log_normal_cdf(x: Any) -> Any:
    """Its slope at an infinite bound is zero."""
    is_finite = np.isfinite(x)
    at_ends = np.where(x > 0, 0.0, -np.inf)
    return np.where(is_finite, special.log_ndtr(np.where(is_finite, x, 0.0)), at_ends)


def _log_normal_mass(a: Any, b: Any) -> Any:
    """An interval on the right is mirrored, because the left tail has the digits."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    below_high = _log_normal_cdf(high)
    log_ratio = np.where(below_high == -np.inf, -np.inf, _log_normal_cdf(low) - below_high)
    return below_high + np.log(-np.expm1(log_ratio))


def _truncated_quantile(log_below: Any, log_above: Any, a: Any, b: Any) -> Any:
    is_left = a < 0
    beyond = _log_normal_cdf(np.where(is_left, a, -b))
    within = np.where(is_left, log_below, log_above) + _log_normal_mass(a, b)
    return np.where(is_left, 1.0, -1.0) * special.ndtri_exp(np.logaddexp(beyond, within))


class uniform(Continuous):
    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def logpdf(self, x: Any) -> Any:
        return np.zeros_like(x)

    def cdf(self, x: Any) -> Any:
        return x

    def ppf(self, q: Any) -> Any:
        return q


class expon(Positive):
    def logpdf(self, x: Any) -> Any:
        return -x

    def cdf(self, x: Any) -> Any:
        return -np.expm1(-x)

    def sf(self, x: Any) -> Any:
        return np.exp(-x)

    def logsf(self, x: Any) -> Any:
        return -x

    def ppf(self, q: Any) -> Any:
        return -np.log1p(-q)

    def isf(self, q: Any) -> Any:
        return -np.log(q)

    def draw(self, generator: Any, size: Any) -> Any:
        return generator.standard_exponential(size)


class weibull_min(Positive):
    shapes = {"c": 1.0}

    def is_nan_at_infinity(self, c: Any) -> Any:
        return c > 1

    def logpdf(self, x: Any, c: Any) -> Any:
        return np.log(c) + _xlogy(c - 1, x) - x**c

    def pdf(self, x: Any, c: Any) -> Any:
        return np.where((c == np.inf) & (x == 1), np.inf, np.exp(self.logpdf(x, c)))

    def cdf(self, x: Any, c: Any) -> Any:
        return -np.expm1(-(x**c))

    def sf(self, x: Any, c: Any) -> Any:
        return np.exp(-(x**c))

    def logsf(self, x: Any, c: Any) -> Any:
        return -(x**c)

    def ppf(self, q: Any, c: Any) -> Any:
        return (-np.log1p(-q)) ** (1 / c)

    def isf(self, q: Any, c: Any) -> Any:
        return (-np.log(q)) ** (1 / c)


class gamma(Positive):
    shapes = {"a": 1.0}

    def is_nan_at_infinity(self, a: Any) -> Any:
        return a > 1

    def logpdf(self, x: Any, a: Any) -> Any:
        return _xlogy(a - 1, x) - x - special.gammaln(a)

    def cdf(self, x: Any, a: Any) -> Any:
        return special.gammainc(a, x)

    def sf(self, x: Any, a: Any) -> Any:
        return special.gammaincc(a, x)

    def ppf(self, q: Any, a: Any) -> Any:
        return special.gammaincinv(a, q)

    def isf(self, q: Any, a: Any) -> Any:
        return special.gammainccinv(a, q)

    def draw(self, generator: Any, size: Any, a: Any) -> Any:
        return generator.standard_gamma(a, size)


class chi2(Positive):
    shapes = {"df": 1.0}

    def is_nan_at_infinity(self, df: Any) -> Any:
        return df > 2

    def logpdf(self, x: Any, df: Any) -> Any:
        return _xlogy(df / 2 - 1, x) - x / 2 - (special.gammaln(df / 2) + LOG_TWO * df / 2)

    def cdf(self, x: Any, df: Any) -> Any:
        return special.gammainc(df / 2, x / 2)

    def sf(self, x: Any, df: Any) -> Any:
        return special.gammaincc(df / 2, x / 2)

    def ppf(self, q: Any, df: Any) -> Any:
        return 2 * special.gammaincinv(df / 2, q)

    def isf(self, q: Any, df: Any) -> Any:
        return 2 * special.gammainccinv(df / 2, q)

    def draw(self, generator: Any, size: Any, df: Any) -> Any:
        return generator.chisquare(df, size)


class invgamma(Positive):
    shapes, is_open = {"a": 1.0}, True

    def logpdf(self, x: Any, a: Any) -> Any:
        return -(a + 1) * np.log(x) - 1 / x - special.gammaln(a)

    def cdf(self, x: Any, a: Any) -> Any:
        return special.gammaincc(a, 1 / x)

    def sf(self, x: Any, a: Any) -> Any:
        return special.gammainc(a, 1 / x)

    def ppf(self, q: Any, a: Any) -> Any:
        return 1 / special.gammainccinv(a, q)

    def isf(self, q: Any, a: Any) -> Any:
        return 1 / special.gammaincinv(a, q)


class beta(Continuous):
    shapes = {"a": 1.0, "b": 1.0}

    def support(self, a: Any, b: Any) -> tuple[Any, Any]:
        return 0.0, 1.0

    def logpdf(self, x: Any, a: Any, b: Any) -> Any:
        of_rest = _log_power(b - 1, np.log1p(-np.where(x == 1, 0.0, x)), x == 1)
        return _xlogy(a - 1, x) + of_rest - special.betaln(a, b)

    def cdf(self, x: Any, a: Any, b: Any) -> Any:
        return special.betainc(a, b, x)

    def sf(self, x: Any, a: Any, b: Any) -> Any:
        return special.betaincc(a, b, x)

    def ppf(self, q: Any, a: Any, b: Any) -> Any:
        return special.betaincinv(a, b, q)

    def isf(self, q: Any, a: Any, b: Any) -> Any:
        return special.betainccinv(a, b, q)

    def draw(self, generator: Any, size: Any, a: Any, b: Any) -> Any:
        return generator.beta(a, b, size)


class t(Symmetric):
    shapes = {"df": 1.0}

    def logpdf(self, x: Any, df: Any) -> Any:
        is_normal = df == np.inf
        finite = np.where(is_normal, 1.0, df)
        decay = np.where(is_normal, x * x, (finite + 1) * np.log1p(x * x / finite))
        return (_log_gamma_ratio(df / 2) - LOG_ROOT_TWO_PI) - decay / 2

    def cdf(self, x: Any, df: Any) -> Any:
        return special.stdtr(df, x)

    def ppf(self, q: Any, df: Any) -> Any:
        return special.stdtrit(df, q)

    def draw(self, generator: Any, size: Any, df: Any) -> Any:
        return generator.standard_t(df, size)


def _log_gamma_ratio(h: Any) -> Any:
    """Of gamma(h + 1/2) to gamma(h) * sqrt(h). The terms cancel for a large h."""
    is_large = h > 50
    small, r = np.where(is_large, 1.0, h), 1 / np.where(is_large, h, 1.0)
    by_terms = special.gammaln(small + 0.5) - special.gammaln(small) - 0.5 * np.log(small)
    return np.where(is_large, r * (-1 / 8 + r * r * (1 / 192 - r * r / 640)), by_terms)


class cauchy(Symmetric):
    def logpdf(self, x: Any) -> Any:
        return -2 * np.log(np.hypot(1.0, x)) - float(np.log(np.pi))

    def pdf(self, x: Any) -> Any:
        return 1 / np.pi / (1 + x * x)

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1.0, -x) / np.pi

    def ppf(self, q: Any) -> Any:
        is_central = abs(q - 0.5) < 0.25
        tangent = np.tan(np.pi * np.where(is_central, q - 0.5, np.where(q < 0.5, q, q - 1)))
        return np.where(is_central, tangent, -1 / np.where(is_central, 1.0, tangent))


class laplace(Symmetric):
    def pdf(self, x: Any) -> Any:
        return 0.5 * np.exp(-abs(x))

    def logpdf(self, x: Any) -> Any:
        # SciPy's is -inf where the density underflows.
        return np.where(self.pdf(x) == 0, -np.inf, -abs(x) - LOG_TWO)

    def cdf(self, x: Any) -> Any:
        tail = 0.5 * np.exp(np.where(x > 0, -x, x))
        return np.where(x > 0, 1 - tail, tail)

    def ppf(self, q: Any) -> Any:
        return np.where(q > 0.5, -1.0, 1.0) * np.log(2 * np.where(q > 0.5, 1 - q, q))

    def draw(self, generator: Any, size: Any) -> Any:
        return generator.laplace(0.0, 1.0, size)


class logistic(Symmetric):
    def logpdf(self, x: Any) -> Any:
        left = np.where(x > 0, -x, x)
        return left - 2 * np.log1p(np.exp(left))

    def cdf(self, x: Any) -> Any:
        return special.expit(x)

    def logcdf(self, x: Any) -> Any:
        return -np.logaddexp(0.0, -x)

    def ppf(self, q: Any) -> Any:
        return special.logit(q)

    def draw(self, generator: Any, size: Any) -> Any:
        return generator.logistic(0.0, 1.0, size)


FAMILIES = (
    beta, cauchy, chi2, expon, gamma, halfnorm, invgamma, laplace, logistic, lognorm, norm, t,
    truncnorm, uniform, weibull_min,
)  # fmt: skip
