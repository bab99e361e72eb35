"""Quantiles, histograms and variances by NumPy's own formulas, which decide ties and infinities."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from converter.errors import StagingError
from converter.runtime.library.numpy import mapped
from converter.runtime.library.numpy.checking.preconditions import array_of, require
from converter.runtime.library.numpy.table import defines
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import as_staged, framework_among


def _continuous(alpha: float, beta: float) -> Callable[[Any, Any], Any]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


#: By method: the position of the quantile `q` among `n` sorted items.
_WHOLE: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}
_BETWEEN: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: n * q - 1,
    "interpolated_inverted_cdf": _continuous(0, 1),
    "hazen": _continuous(0.5, 0.5),
    "weibull": _continuous(0, 0),
    "median_unbiased": _continuous(1 / 3, 1 / 3),
    "normal_unbiased": _continuous(3 / 8, 3 / 8),
}


class _Ranking:
    """The items along some axes, sorted along a first one."""

    def __init__(self, array: Any, axis: Any, skips_nan: bool) -> None:
        rank = array.ndim
        self._axes = normalize_axis_tuple(range(rank) if axis is None else axis, rank)
        self._framework, self._rank, count = array.framework, rank, len(self._axes)
        rows = np.moveaxis(array, self._axes, tuple(range(count))) if rank > count else array
        if count != 1:
            rows = rows.reshape(-1, *rows.shape[count:])
        self.count, self._has_nan = array_of(self._framework, rows.shape[0]), None
        if rows.dtype.kind in "fc":
            if skips_nan:
                self.count = np.sum(~np.isnan(rows), axis=0)
            else:
                self._has_nan = np.isnan(rows).any(axis=0)
            if type(rows.shape[0]) is not int:  # It may have no item.
                last = np.full_like(np.sum(rows, axis=0, keepdims=True), np.nan)
                rows = np.concatenate([rows, last])
        self.rows: Any = np.sort(rows, axis=0)

    def at(self, positions: Any) -> Any:
        """`positions` has an axis for the quantiles, and then those that are left of the array."""
        index = np.maximum(np.minimum(positions, self.count - 1), 0).astype(np.intp)
        if math.prod(index.shape[1:]) == 1:
            return self.rows[index.reshape(-1)]
        framework = self._framework
        picked = framework.call("take_along_axis", self.rows.value, index.value, 0)
        return NumpyArray.holding(framework, picked)

    def shaped(self, result: Any, leading: tuple[int, ...], keepdims: Any) -> Any:
        if self._has_nan is not None:
            result = np.where(self._has_nan, np.nan, result)
        if keepdims and keepdims is not np._NoValue:
            result = np.expand_dims(result, tuple(axis + 1 for axis in self._axes))
        if len(leading) > 1:
            return result.reshape(*leading, *result.shape[1:])
        return result if leading else result[0]


def _quantile(
    framework: Framework,
    a: Any,
    q: Any,
    axis: Any = None,
    method: str = "linear",
    keepdims: bool = False,
    *,
    whole: int,
    skips_nan: bool,
    **others: Any,
) -> Any:
    if others.get("weights") is not None or others.get("interpolation") is not None:
        raise StagingError("A quantile is staged with `method`, and without `weights`.")
    q = array_of(framework, q)
    shares = (q / whole if whole > 1 else q).reshape(-1)
    name = "Percentiles" if whole > 1 else "Quantiles"
    is_inside = (shares >= 0) & (shares <= 1)
    require(framework, ~is_inside, ValueError(f"{name} must be in the range [0, {whole}]"))
    ranking = _Ranking(as_staged(framework, a), axis, skips_nan)
    if not skips_nan:
        require(framework, ranking.count == 0, IndexError("a quantile of no items"))
    shares = shares.reshape(-1, *[1] * (ranking.rows.ndim - 1))
    if method not in _WHOLE and method not in _BETWEEN:
        raise ValueError(f"{method!r} is not a valid method.")
    position = (_WHOLE | _BETWEEN)[method](ranking.count, shares)
    if method in _WHOLE or position.dtype.kind != "f":
        return ranking.shaped(ranking.at(position), q.shape, keepdims)
    below = np.floor(position)
    low, high, part = ranking.at(below), ranking.at(below + 1), position - below
    if method == "averaged_inverted_cdf":
        part = np.where(part == 0, 0.5, 1.0)
    gap = high - low
    result = np.where(part >= 0.5, high - gap * (1 - part), low + gap * part)
    return ranking.shaped(result, q.shape, keepdims)


def _median(
    framework: Framework,
    a: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    skips_nan: bool,
    **_: Any,
) -> Any:
    array: Any = as_staged(framework, a)
    ranking = _Ranking(array if array.dtype.kind in "fc" else array.astype(float), axis, skips_nan)
    count = ranking.count + np.zeros([1] * ranking.rows.ndim, np.intp)
    low, high = ranking.at((count - 1) // 2), ranking.at(count // 2)
    return ranking.shaped(np.where(count % 2, low, (low + high) / 2), (), keepdims)


for _prefix in "", "nan":
    defines(f"{_prefix}median", "sort")(functools.partial(_median, skips_nan=bool(_prefix)))
    for _name, _whole in ("quantile", 1), ("percentile", 100):
        _function = functools.partial(_quantile, whole=_whole, skips_nan=bool(_prefix))
        defines(_prefix + _name, "sort")(_function)


@defines("partition", "sort")
def _partition(framework: Framework, a: Any, kth: Any, axis: Any = -1, **_: Any) -> Any:
    """NumPy leaves the order of the other items open."""
    return np.sort(array_of(framework, a), axis)


@defines("argpartition", "argsort")
def _argpartition(framework: Framework, a: Any, kth: Any, axis: Any = -1, **_: Any) -> Any:
    return np.argsort(array_of(framework, a), axis)


def _spread(framework: Framework, a: Any, *, root: bool, **options: Any) -> Any:
    """With no degree of freedom left, NumPy divides by zero."""
    ddof = options.pop("ddof", options.pop("correction", 0))
    if not framework_among([ddof]) and ddof <= 1:
        return NotImplemented
    array = array_of(framework, a)
    kept: dict[str, Any] = {
        key: options[key] for key in ("axis", "keepdims", "where") if key in options
    }
    count = np.sum(array_of(framework, np.ones_like(array, np.intp)), **kept)
    variance = np.var(array, **options) * count / np.maximum(count - array_of(framework, ddof), 0)
    return np.sqrt(variance) if root else variance


defines("var")(functools.partial(_spread, root=False))
defines("std")(functools.partial(_spread, root=True))


def _edges(framework: Framework, data: Any, bins: Any, limits: Any) -> Any:
    if isinstance(bins, str):
        raise StagingError(f"A staged histogram needs its number of bins, not the rule {bins!r}.")
    if data.dtype.kind == "c":
        raise StagingError("A histogram of complex numbers is not staged. Count real ones.")
    edges = array_of(framework, bins)
    if edges.ndim:
        error = ValueError("`bins` must increase monotonically, when an array")
        require(framework, edges[:-1] > edges[1:], error)
        return edges
    if framework_among([bins]):
        mapped.needs_value("histogram", "bins")
    dtype = data.dtype if data.dtype.kind == "f" else np.dtype(float)
    if limits is not None:
        first, last = (array_of(framework, end).astype(float) for end in limits)
        error = ValueError("max must be larger than min in range parameter.")
        require(framework, first > last, error)
    elif data.layout is not None:
        first, last = (data.min(), data.max()) if data.size else (np.float64(0), np.float64(1))
    else:
        items, is_empty = data.astype(dtype), array_of(framework, data.size) == 0
        first = np.where(is_empty, 0, items.min(initial=np.inf))
        last = np.where(is_empty, 1, items.max(initial=-np.inf))
    is_finite = np.isfinite(first) & np.isfinite(last)
    require(framework, ~is_finite, ValueError("the range of the histogram is not finite"))
    margin = ((first == last) / 2).astype(dtype)
    return np.linspace(first - margin, last + margin, bins + 1, dtype=dtype)


def _counts(
    framework: Framework, columns: Any, edges: Any, weights: Any, density: Any, one: Any
) -> Any:
    """Each axis has one more bin at each end, for the items that are outside."""
    flat: Any = 0
    for column, own in zip(columns, edges, strict=True):
        flat = flat * (len(own) + 1) + np.searchsorted(own, column, "right") - (column == own[-1])
    weights = one if weights is None else as_staged(framework, weights).ravel()  # type: ignore[attr-defined]
    shape = [len(own) + 1 for own in edges]
    counts: Any = as_staged(framework, np.zeros(math.prod(shape), np.result_type(weights, one)))
    np.add.at(counts, flat, weights)
    counts = counts.reshape(shape)[(slice(1, -1),) * len(shape)]
    if not density:
        return counts
    widths = [np.diff(own).astype(float) for own in edges]
    return counts / functools.reduce(np.multiply.outer, widths) / counts.sum()


@defines("histogram_bin_edges", "min")
def _bin_edges(framework: Framework, a: Any, bins: Any = 10, range: Any = None, **_: Any) -> Any:
    return _edges(framework, as_staged(framework, a), bins, range)


@defines("histogram", "searchsorted")
def _histogram(
    framework: Framework,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    data = as_staged(framework, a).ravel()  # type: ignore[attr-defined]
    edges = _edges(framework, data, bins, range)
    return _counts(framework, [data], [edges], weights, density, 1), edges


@defines("histogramdd", "searchsorted")
def _histogramdd(
    framework: Framework,
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    data: Any = as_staged(framework, sample)
    if data.ndim == 1:
        data = data[None]
    elif not isinstance(sample, list | tuple):
        data = data.T
    columns = list(data)
    each = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    edges = [_edges(framework, *axis) for axis in zip(columns, each, limits, strict=True)]
    return _counts(framework, columns, edges, weights, density, np.float64(1)), edges


@defines("histogram2d", "searchsorted")
def _histogram2d(framework: Framework, x: Any, y: Any, bins: Any = 10, **options: Any) -> Any:
    if (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) > 2:
        bins = [bins, bins]
    counts, edges = _histogramdd(framework, [x, y], bins, **options)
    return counts, *edges
