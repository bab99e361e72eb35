"""The methods that `np.random.Generator` and `RandomState` have with the same signature."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.library.random.draws import continuous, discrete, vectors
from converter.runtime.library.random.draws.common import Draws, each, shape_of
from converter.runtime.library.random.draws.parameters import (
    anywhere,
    everywhere,
    is_nan,
    not_negative,
    positive,
    positive_probability,
    probability,
    real,
    trials,
)
from converter.runtime.library.random.draws.sources import Source, is_legacy

IS_CONVERTED = True
#: Ten standard deviations short of what an int64 holds.
LARGEST_POISSON_MEAN = 2.0**63 - 10 * 2.0**31.5


class NumpysDraws(Draws):
    def _basics(self) -> Source:
        raise NotImplementedError

    def _floats(self, sampler: Any, size: Any, *parameters: Any) -> Any:
        shape = shape_of(size, *parameters)
        return each(sampler, shape, np.float64, (self._basics(),), *parameters)

    def _counts(self, sampler: Any, size: Any, *parameters: Any) -> Any:
        return each(sampler, shape_of(size, *parameters), np.int64, (self._basics(),), *parameters)

    def _scaled(self, sampler: Any, size: Any, loc: Any, scale: Any, *parameters: Any) -> Any:
        """`loc` and `scale` stay out of the sampler, which has no gradient. `loc` may be None."""
        shape = shape_of(size, scale, *parameters, *(() if loc is None else (loc,)))
        drawn = each(sampler, shape, np.float64, (self._basics(),), *parameters)
        drawn *= scale
        if loc is not None:
            drawn += loc
        return drawn

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        low = real(low)
        width = real(high) - low
        if not everywhere(abs(width) < np.inf):
            raise OverflowError("Range exceeds valid bounds")
        if not is_legacy(self._basics()):
            not_negative(width, "high - low")
        return self._scaled(continuous.uniform, size, low, width)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(continuous.normal, size, real(loc), not_negative(scale, "scale"))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(continuous.laplace, size, real(loc), not_negative(scale, "scale"))

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(continuous.gumbel, size, real(loc), not_negative(scale, "scale"))

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(continuous.logistic, size, real(loc), not_negative(scale, "scale"))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(continuous.exponential, size, None, not_negative(scale, "scale"))

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(continuous.rayleigh, size, None, not_negative(scale, "scale"))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        shape = not_negative(shape, "shape")
        return self._scaled(continuous.gamma, size, None, not_negative(scale, "scale"), shape)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return self._floats(continuous.lognormal, size, real(mean), not_negative(sigma, "sigma"))

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._floats(continuous.beta, size, positive(a, "a"), positive(b, "b"))

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self._floats(continuous.chisquare, size, positive(df, "df"))

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        return self._floats(continuous.f, size, positive(dfnum, "dfnum"), positive(dfden, "dfden"))

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return self._floats(continuous.students_t, size, positive(df, "df"))

    def standard_cauchy(self, size: Any = None) -> Any:
        return self._floats(continuous.cauchy, size)

    def pareto(self, a: Any, size: Any = None) -> Any:
        return self._floats(continuous.pareto, size, positive(a, "a"))

    def weibull(self, a: Any, size: Any = None) -> Any:
        return self._floats(continuous.weibull, size, not_negative(a, "a"))

    def power(self, a: Any, size: Any = None) -> Any:
        return self._floats(continuous.power, size, positive(a, "a"))

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        return self._floats(continuous.wald, size, positive(mean, "mean"), positive(scale, "scale"))

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        return self._floats(continuous.vonmises, size, real(mu), not_negative(kappa, "kappa"))

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        left, mode, right = real(left), real(mode), real(right)
        if anywhere(left > mode):
            raise ValueError("left > mode")
        if anywhere(mode > right):
            raise ValueError("mode > right")
        if anywhere(left == right):
            raise ValueError("left == right")
        return self._floats(continuous.triangular, size, left, mode, right)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        lam = real(lam)
        if not everywhere(lam >= 0):
            raise ValueError(f"lam < 0 or lam {is_nan(lam)}")
        if anywhere(lam > LARGEST_POISSON_MEAN):
            raise ValueError("lam value too large")
        shape, is_modern = shape_of(size, lam), not is_legacy(self._basics())
        return each(discrete.poisson, shape, np.int64, (self.bits,), lam, is_modern=is_modern)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        p, n, is_modern = probability(p, "p"), trials(n), not is_legacy(self._basics())
        shape = shape_of(size, n, p)
        return each(discrete.binomial, shape, np.int64, (self.bits,), n, p, is_modern=is_modern)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        n = positive(n, "n")
        if is_legacy(self._basics()):
            return self._counts(discrete.negative_binomial, size, n, probability(p, "p"))
        if anywhere(n != n):
            raise ValueError("n must not be NaN")
        p = positive_probability(p, "p")
        if anywhere((1 - p) / p * (n + 10 * np.sqrt(n)) > LARGEST_POISSON_MEAN):
            raise ValueError("n too large or p too small")
        return self._counts(discrete.negative_binomial, size, n, p)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._counts(discrete.geometric, size, positive_probability(p, "p"))

    def zipf(self, a: Any, size: Any = None) -> Any:
        a = real(a)
        if not everywhere(a > 1):
            raise ValueError(f"a <= 1 or a {is_nan(a)}")
        return self._counts(discrete.zipf, size, a)

    def logseries(self, p: Any, size: Any = None) -> Any:
        p = real(p)
        if not everywhere((p >= 0) & (p < 1)):
            raise ValueError(f"p < 0, p >= 1 or p {is_nan(p)}")
        return self._counts(discrete.logseries, size, p)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        return vectors.dirichlet(self._basics(), alpha, size)
