"""The methods of `random.Random`, and so of `random`."""

from __future__ import annotations

import math
import sys
from typing import Any

from converter.runtime.library.random.draws import picks, variates
from converter.runtime.library.random.draws.common import Draws, unit

IS_CONVERTED = True
#: Python 3.12 gave `expovariate` a default.
_RATE: Any = 1.0 if sys.version_info >= (3, 12) else None


class PythonDraws(Draws):
    def random(self) -> Any:
        return unit(self.bits)

    def getrandbits(self, k: Any, /) -> Any:
        return picks.random_bits(self.bits, k)

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> Any:
        return picks.in_range(self.bits, start, stop, step)

    def randint(self, a: Any, b: Any) -> Any:
        return picks.between(self.bits, a, b)

    def choice(self, seq: Any) -> Any:
        if len(seq) == 0:
            raise IndexError("Cannot choose from an empty sequence")
        return picks.item(seq, picks.up_to(self.bits, len(seq) - 1))

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1
    ) -> Any:
        return picks.with_replacement(self.bits, population, weights, cum_weights, k)

    def sample(self, population: Any, k: Any, *, counts: Any = None) -> Any:
        return picks.without_replacement(self.bits, population, k, counts)

    def shuffle(self, x: Any) -> None:
        picks.shuffle(self.bits, x)

    def uniform(self, a: Any, b: Any) -> Any:
        return a + (b - a) * unit(self.bits)

    def triangular(self, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
        level = unit(self.bits)
        if mode is None:
            return variates.triangular(level, low, high, 0.5)
        return (
            low
            if high == low
            else variates.triangular(level, low, high, (mode - low) / (high - low))
        )

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + variates.normal_of_pair(self.bits, self.spare) * sigma

    def normalvariate(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + variates.normal_by_ratio(self.bits) * sigma

    def lognormvariate(self, mu: Any, sigma: Any) -> Any:
        return math.exp(self.normalvariate(mu, sigma))

    def expovariate(self, lambd: Any = _RATE) -> Any:
        if lambd is None:
            raise TypeError("expovariate() needs a number for its argument 'lambd'")
        return variates.exponential(self.bits) / lambd

    def gammavariate(self, alpha: Any, beta: Any) -> Any:
        return variates.gamma(self.bits, alpha, beta)

    def betavariate(self, alpha: Any, beta: Any) -> Any:
        return variates.beta(self.bits, alpha, beta)

    def paretovariate(self, alpha: Any) -> Any:
        return (1.0 - unit(self.bits)) ** (-1.0 / alpha)

    def weibullvariate(self, alpha: Any, beta: Any) -> Any:
        return alpha * variates.exponential(self.bits) ** (1.0 / beta)

    def vonmisesvariate(self, mu: Any, kappa: Any) -> Any:
        return variates.von_mises(self.bits, mu, kappa)

    def binomialvariate(self, n: Any = 1, p: Any = 0.5) -> Any:
        return variates.binomial(self.bits, n, p)
