"""The distributions whose draws are vectors."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.numpy.rows import for_each_row
from converter.runtime.library.random.draws import continuous, discrete, parameters, values
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import each, running_sums, shape_of
from converter.runtime.library.random.draws.sources import Source, is_legacy

IS_CONVERTED = True
_NOT_SEMIDEFINITE = "covariance is not symmetric positive-semidefinite."


def multinomial(bits: Bits, n: Any, pvals: Any, size: Any, *, is_modern: bool) -> Any:
    chances, trials = parameters.probability(pvals, "pvals"), parameters.trials(n)
    outcomes = chances.shape[-1]
    if parameters.anywhere(chances[..., :-1].sum(axis=-1) > 1.0 + 1e-12):
        raise ValueError(f"sum(pvals[{'...,' if chances.ndim > 1 else ''}:-1]) > 1.0")
    shape = shape_of(size, trials, chances[..., 0]) or ()

    def fill(counts: Any, trials: Any = trials, chances: Any = chances) -> None:
        left, chance_left = int(trials), 1.0
        for at in range(outcomes - 1):
            set_loop_options(unroll=False)
            chance = float(chances[at])
            share = float(np.divide(chance, chance_left))
            counts[at] = count = discrete.binomial(bits, left, share, is_modern=is_modern)
            left, chance_left = left - count, chance_left - chance
            if left <= 0:
                break
        counts[-1] = left

    results = np.zeros((*shape, outcomes), np.int64)
    if not np.ndim(trials) and chances.ndim == 1:
        for_each_row(fill, results)
    else:
        given = np.broadcast_to(trials, shape), np.broadcast_to(chances, results.shape)
        for_each_row(fill, results, *given)
    return results


def dirichlet(source: Source, alpha: Any, size: Any) -> Any:
    count, alpha = len(alpha), parameters.real(alpha)
    if alpha.ndim != 1:
        raise ValueError("alpha must be 1-dimensional")
    if np.any(alpha <= 0 if is_legacy(source) else alpha < 0):
        raise ValueError("alpha <= 0" if is_legacy(source) else "alpha < 0")

    def normalise_gammas(shares: Any) -> None:
        total = 0.0
        for at in range(count):
            set_loop_options(unroll=False)
            shares[at] = drawn = continuous.gamma(source, float(alpha[at]))
            total += drawn
        shares *= np.divide(1.0, total)

    def break_stick(shares: Any) -> None:
        left = 1.0
        for at in range(count - 1):
            set_loop_options(unroll=False)
            part = continuous.beta(source, float(alpha[at]), float(from_here[at + 1]))
            shares[at], left = left * part, left * (1.0 - part)
            if from_here[at + 1] == 0:
                break
        shares[-1] = left

    results = np.zeros((*(shape_of(size) or ()), count))
    if count == 0:
        return results
    if is_legacy(source) or not np.all(alpha < 0.1):
        for_each_row(normalise_gammas, results)
    elif np.any(alpha > 0):
        # Gammas of such small shapes could all be 0.
        from_here = running_sums(alpha[::-1])[::-1]
        for_each_row(break_stick, results)
    return results


def multivariate_normal(
    source: Source, mean: Any, cov: Any, size: Any, check_valid: str, tol: Any, method: str
) -> Any:
    if method not in ("eigh", "svd", "cholesky"):
        raise ValueError("method must be one of {'eigh', 'svd', 'cholesky'}")
    mean, cov = parameters.real(mean), parameters.real(cov)
    if np.ndim(mean) != 1:
        raise ValueError("mean must be 1 dimensional")
    if np.ndim(cov) != 2 or cov.shape[0] != cov.shape[1]:
        raise ValueError("cov must be 2 dimensional and square")
    if len(mean) != len(cov):
        raise ValueError("mean and cov must have same length")
    # NumPy draws before it looks into the covariance.
    shape = *(shape_of(size) or ()), len(cov)
    deviates = each(continuous.normal, shape, np.float64, (source,))
    if method == "cholesky":
        return mean + deviates @ np.linalg.cholesky(cov).T
    axes, flaw = values.principal_axes(cov, tol, method, is_legacy(source))
    if flaw < 0:
        raise np.linalg.LinAlgError("The factorisation of cov did not converge")
    _report(flaw == 0, check_valid)
    return mean + deviates @ axes


def _report(is_valid: Any, check_valid: str) -> None:
    if check_valid not in ("warn", "raise", "ignore"):
        raise ValueError("check_valid must equal 'warn', 'raise', or 'ignore'")
    if check_valid == "raise" and not is_valid:
        raise ValueError(_NOT_SEMIDEFINITE)
    if check_valid == "warn" and not is_valid:
        warnings.warn(_NOT_SEMIDEFINITE, RuntimeWarning, stacklevel=1)
