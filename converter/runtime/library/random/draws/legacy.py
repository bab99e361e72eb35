"""The methods of `np.random.RandomState`, and so of `np.random`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from converter.runtime.library.random.draws import (
    arrangements,
    continuous,
    integers,
    releases,
    vectors,
)
from converter.runtime.library.random.draws.common import shape_of
from converter.runtime.library.random.draws.distributions import NumpysDraws
from converter.runtime.library.random.draws.parameters import not_negative
from converter.runtime.library.random.draws.sources import Legacy

IS_CONVERTED = True


class LegacyDraws(NumpysDraws):
    def _basics(self) -> Legacy:
        return Legacy(self.bits, self.spare)

    def random_sample(self, size: Any = None) -> Any:
        return self._floats(continuous.uniform, size)

    def random(self, size: Any = None) -> Any:
        return self._floats(continuous.uniform, size)

    def rand(self, *args: Any) -> Any:
        return self._floats(continuous.uniform, args or None)

    def standard_normal(self, size: Any = None) -> Any:
        return self._floats(continuous.normal, size)

    def randn(self, *args: Any) -> Any:
        return self._floats(continuous.normal, args or None)

    def standard_exponential(self, size: Any = None) -> Any:
        return self._floats(continuous.exponential, size)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return self._floats(continuous.gamma, size, not_negative(shape, "shape"))

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return integers.between(self.bits, low, high, size, dtype, is_closed=False, is_masked=True)

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        message = "This function is deprecated. Please call randint(low, high + 1) instead"
        warnings.warn(message, DeprecationWarning, stacklevel=1)
        if high is None:
            low, high = 1, low
        return integers.between(
            self.bits, low, int(high), size, "l", is_closed=True, is_masked=True
        )

    def choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return arrangements.choice(self._basics(), a, size, replace, p)

    def shuffle(self, x: Any) -> None:
        arrangements.shuffle(self.bits, x)

    def permutation(self, x: Any) -> Any:
        return arrangements.permutation(self._basics(), x)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        if np.ndim(n) or not np.ndim(pvals):
            raise TypeError("n must be an integer, and pvals a 1-d sequence")
        if np.ndim(pvals) > 1:
            raise ValueError("pvals must be a 1-d sequence")
        if len(pvals) == 0:
            return np.zeros((*(shape_of(size) or ()), 0), np.int64)
        is_modern = releases.legacy_multinomial_is_modern()
        return vectors.multinomial(self.bits, n, pvals, size, is_modern=is_modern)

    def multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, check_valid: str = "warn", tol: Any = 1e-8
    ) -> Any:
        return vectors.multivariate_normal(self._basics(), mean, cov, size, check_valid, tol, "svd")
