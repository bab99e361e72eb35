"""Checks for the values on which NumPy raises, and a framework gives a number."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.errors import StagingError
from converter.runtime.core import checks
from converter.runtime.values.numpy_array.arrays import NumpyValue
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import as_array

#: Each takes the framework, and the call's arguments by name.
CHECKS: dict[str, Callable[..., None]] = {}


def array_of(framework: Framework, value: Any) -> Any:
    """A staged array or a real one, for code that is the same for both."""
    return as_array(framework, value)


def require(framework: Framework, failed: Any, error: Exception) -> None:
    """`failed` is staged or real. A real one leaves no check in the program."""
    if isinstance(failed, NumpyValue):
        framework.require(failed.value, error)
    elif np.any(failed):
        raise checks.as_if_raised(error)


def require_whole(framework: Framework, number: Tensor, dtype: np.dtype[Any]) -> None:
    """For a float that becomes a Python int, and then an integer of this dtype."""
    run, limits, number = framework.call, np.iinfo(dtype), framework.astype(number, float)
    framework.require(run("isnan", number), ValueError("cannot convert float NaN to integer"))
    low, high = (framework.constant(float(end)) for end in (limits.min, limits.max + 1))
    is_outside = run("logical_or", run("trunc", number) < low, number >= high)
    framework.require(is_outside, OverflowError(f"this float is out of bounds for {dtype}"))


def _before(names: str) -> Callable[[Callable[..., None]], None]:
    return lambda check: CHECKS.update(dict.fromkeys(names.split(), check))


@_before("average")
def _average(framework: Framework, a: Any, axis: Any = None, weights: Any = None, **_: Any) -> None:
    if weights is not None:
        weights = array_of(framework, weights)
        axis = axis if weights.ndim == array_of(framework, a).ndim else None
        total = weights.sum(axis, np.result_type(weights, 1.0))
        error = ZeroDivisionError("Weights sum to zero, can't be normalized")
        require(framework, total == 0, error)


@_before("cov")
def _cov(framework: Framework, **given: Any) -> None:
    for name in "fweights", "aweights":
        if given.get(name) is not None:
            weights = array_of(framework, given[name])
            require(framework, weights < 0, ValueError(f"{name} cannot be negative"))


@_before("digitize")
def _digitize(framework: Framework, bins: Any, **_: Any) -> None:
    bins = array_of(framework, bins)
    failed = (bins[1:] < bins[:-1]).any() & (bins[1:] > bins[:-1]).any()
    require(framework, failed, ValueError("bins must be monotonically increasing or decreasing"))


@_before("interp")
def _interp(framework: Framework, period: Any = None, **_: Any) -> None:
    if period is not None:
        error = ValueError("period must be a non-zero value")
        require(framework, array_of(framework, period) == 0, error)


@_before("pad")
def _pad(framework: Framework, array: Any, mode: Any = None, **options: Any) -> None:
    dtype, fill = array_of(framework, array).dtype, options.get("constant_values", 0)
    is_ordered = dtype.kind == "c" and mode in ("maximum", "median", "minimum")
    if is_ordered or dtype.kind in "iu" and mode == "linear_ramp":
        raise StagingError(f"`np.pad` of {dtype} is not staged in the mode {mode!r}. Pad floats.")
    if dtype.kind in "iu" and isinstance(fill := array_of(framework, fill), NumpyValue):
        if fill.dtype.kind in "fc":
            require_whole(framework, fill.value, dtype)


@_before("searchsorted")
def _searchsorted(framework: Framework, sorter: Any = None, **_: Any) -> None:
    if sorter is not None:
        order = array_of(framework, sorter)
        failed = (order < 0) | (order >= order.size)
        require(framework, failed, ValueError("Sorter index out of range."))


@_before("linalg.eig linalg.eigvals")
def _eig(framework: Framework, a: Any) -> None:
    error = np.linalg.LinAlgError("Array must not contain infs or NaNs")
    require(framework, ~np.isfinite(array_of(framework, a)), error)


def _by_svd(parameter: str, framework: Framework, /, **given: Any) -> None:
    if not given.get("hermitian"):
        error = np.linalg.LinAlgError("SVD did not converge")
        require(framework, np.isnan(array_of(framework, given[parameter])), error)


for _name, _key in {"svd": "a", "svdvals": "x", "pinv": "a", "lstsq": "a"}.items():
    CHECKS[f"linalg.{_name}"] = functools.partial(_by_svd, _key)
CHECKS["polyfit"] = functools.partial(_by_svd, "x")


@_before("linalg.matrix_rank")
def _matrix_rank(framework: Framework, A: Any, hermitian: bool = False, **_: Any) -> None:
    if array_of(framework, A).ndim > 1:
        _by_svd("A", framework, A=A, hermitian=hermitian)


@_before("linalg.cond")
def _cond(framework: Framework, x: Any, p: Any = None) -> None:
    if p in (None, 2, -2):
        _by_svd("x", framework, x=x)


@_before("linalg.norm linalg.matrix_norm")
def _norm(framework: Framework, x: Any, ord: Any = None, axis: Any = None, **_: Any) -> None:
    if type(ord) in (int, float, str) and ord in (2, -2, "nuc"):
        if (array_of(framework, x).ndim if axis is None else np.size(axis)) > 1:
            _by_svd("x", framework, x=x)


@_before("scipy.linalg.companion scipy.linalg.fiedler_companion")
def _companion(framework: Framework, a: Any) -> None:
    if (a := array_of(framework, a)).dtype.kind == "u":
        raise StagingError("A companion matrix of unsigned integers is not staged. Use floats.")
    if a.shape[-1] > 1:
        require(framework, a[..., 0] == 0, ValueError("The first coefficient must not be zero."))


@_before("scipy.special.multigammaln")
def _multigammaln(framework: Framework, a: Any, d: Any) -> None:
    failed = array_of(framework, a) <= (array_of(framework, d) - 1) / 2
    require(framework, failed, ValueError("condition a > 0.5 * (d-1) not met"))
