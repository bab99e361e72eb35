"""`scipy.stats`: the densities, shares, quantiles and draws of the common distributions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from converter.runtime.library.foreign.arguments import reaches_traced
from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import along
from converter.runtime.library.scipy.staged.distributions import continuous, methods

IS_CONVERTED = True
#: SciPy takes a variance for zero if it is less than this share of the largest.
_NEGLIGIBLE = 1e6 * float(np.finfo(np.float64).eps)


def _define(owner: str, names: str, evaluate: Any, point: str) -> None:
    def of_method(method: str) -> Any:
        def definition(distribution: Any, /, *args: Any, **keywords: Any) -> Any:
            if not args and point not in keywords:
                return NotImplemented
            x = np.asarray(args[0] if args else keywords[point])
            others = {name: value for name, value in keywords.items() if args or name != point}
            member = methods.member_of(distribution, args[1:], others)
            if member is None or not methods.are_real(x):
                return NotImplemented
            return evaluate(member, method, x)

        return definition

    for name in names.split():
        replaces(f"scipy.stats.{owner}.{name}")(of_method(name))


_define("rv_continuous", "pdf logpdf cdf logcdf sf logsf", methods.at_point, "x")
_define("rv_continuous", "ppf isf", methods.quantile, "q")
_define("rv_discrete", "pmf logpmf cdf logcdf sf logsf", methods.at_count, "k")


@replaces("scipy.stats.rv_continuous.rvs", "scipy.stats.rv_discrete.rvs", draws=True)
def rvs(distribution: Any, /, *args: Any, random_state: Any = None, **keywords: Any) -> Any:
    count = distribution.numargs + (2 if hasattr(distribution, "pdf") else 1)
    sizes = [*args[count:], *([keywords.pop("size")] if "size" in keywords else [])]
    member = methods.member_of(distribution, args[:count], keywords)
    if member is None or len(sizes) > 1:
        return NotImplemented
    generator = methods.generator_for(distribution, random_state)
    return methods.draws(member, sizes[0] if sizes else None, generator)


@replaces("scipy.stats._distn_infrastructure.rv_frozen.rvs", draws=True)
def frozen_rvs(frozen: Any, size: Any = None, random_state: Any = None) -> Any:
    return rvs(frozen.dist, *frozen.args, **frozen.kwds, size=size, random_state=random_state)


@replaces("scipy.stats.multivariate_normal.logpdf")
def normal_logpdf(
    _: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
) -> Any:
    if allow_singular or cov is None or hasattr(cov, "log_pdet"):
        return NotImplemented
    cov = np.asarray(cov, float)
    if mean is None:
        mean = np.zeros(len(cov) if cov.ndim == 2 else 1)
    mean = np.atleast_1d(np.asarray(mean, float))
    count = len(mean)
    if mean.ndim != 1 or cov.shape not in ((), (count,), (count, count)):
        return NotImplemented
    along.require_finite(cov)
    variances = np.linalg.eigvalsh(cov) if cov.ndim == 2 else cov
    least, cutoff = np.min(variances), _NEGLIGIBLE * np.max(np.abs(variances))
    if least < -cutoff:
        raise ValueError("The covariance matrix is not positive semidefinite.")
    if least <= cutoff:
        raise np.linalg.LinAlgError("The covariance is singular, and `allow_singular` is False.")
    return _normal_logpdf(x, mean, cov)


@replaces("scipy.stats.multivariate_normal.pdf")
def normal_pdf(distribution: Any, /, *args: Any, **keywords: Any) -> Any:
    log = normal_logpdf(distribution, *args, **keywords)
    return log if log is NotImplemented else np.exp(log)


@replaces("scipy.stats._multivariate.multivariate_normal_frozen.logpdf")
def frozen_normal_logpdf(frozen: Any, x: Any) -> Any:
    """For a covariance that may have a gradient. SciPy's own Python serves for any other."""
    factors = frozen.cov_object
    if frozen.allow_singular or type(factors).__name__ != "CovViaPSD":
        return NotImplemented
    if not reaches_traced([frozen.cov]):
        return NotImplemented
    # SciPy uses the factors that it found at first, while `cov` is still the caller's array.
    axes = factors.whiten(np.eye(frozen.dim))
    variances = 1 / np.sum(axes * axes, axis=0)
    change = np.tril((axes * variances**2) @ axes.T - frozen.cov)
    if np.max(np.abs(change)) > 1e-11 * np.max(variances):
        raise NotImplementedError(
            "The covariance of this `multivariate_normal` has been written to since it was "
            "frozen. Give it a copy of the array."
        )
    return _normal_logpdf(x, frozen.mean, frozen.cov)


def _normal_logpdf(x: Any, mean: Any, cov: Any) -> Any:
    """By Cholesky's factor, since eigenvectors have no slope where two variances are equal."""
    x, count = np.asarray(x, float), len(mean)
    if x.ndim == 0 or x.ndim == 1 and count == 1:
        x = x[..., None]
    if cov.ndim == 2:
        factor = np.linalg.cholesky(cov)
        inverse = linalg.solve_triangular(factor, np.eye(count), lower=True)
        whitened, spreads = (x - mean) @ inverse.T, np.diagonal(factor)
    else:
        spreads = np.sqrt(cov) * np.ones(count)
        whitened = (x - mean) / spreads
    constant = count * continuous.LOG_ROOT_TWO_PI + np.sum(np.log(spreads))
    return np.squeeze(-0.5 * np.sum(whitened * whitened, axis=-1) - constant)[()]
