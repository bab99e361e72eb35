"""Functions of the table that the frameworks compute by another formula than NumPy."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from converter.errors import StagingError
from converter.runtime.library.numpy import by_index, mapped, views
from converter.runtime.library.numpy.checking.preconditions import array_of, require
from converter.runtime.library.numpy.table import defines, real_function
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import as_staged, framework_among, operand_of


def _as_dtype(result: Any, dtype: Any) -> Any:
    return result if dtype is None else result.astype(dtype)


def _with_ends(line: Any, first: Any, last: Any) -> Any:
    """Those that are not None are exact."""
    count = line.shape[0]
    ranks = by_index.ranks(line.framework, count).reshape(-1, *[1] * (line.ndim - 1))
    for rank, end in (0, first), (count - 1, last):
        line = line if end is None else np.where(ranks == rank, end, line)
    return line


@defines("linspace", "where")
def _linspace(
    framework: Framework,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    **_: Any,
) -> Any:
    own = np.result_type(*(operand_of(framework, end).example for end in (start, stop)))
    own = own if own.kind in "fc" else np.dtype(float)
    start, stop = (as_staged(framework, end).astype(own) for end in (start, stop))  # type: ignore[attr-defined]
    span, steps = stop - start, num - bool(endpoint)
    step = span / steps if steps > 0 else np.nan
    ranks: Any = as_staged(
        framework, by_index.ranks(framework, num).astype(own).reshape(-1, *[1] * span.ndim)
    )
    line = ranks * (step if steps > 0 else span) + start
    line = _with_ends(line, None, stop if endpoint and num > 1 else None)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        line = np.floor(line)
    line = _as_dtype(np.moveaxis(line, 0, axis), dtype)
    return (line, step) if retstep else line


@defines("geomspace", "log10")
def _geomspace(
    framework: Framework,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop = array_of(framework, start), array_of(framework, stop)
    error = ValueError("Geometric sequence cannot include zero")
    require(framework, (start == 0) | (stop == 0), error)
    own = np.result_type(start, stop, np.dtype(dtype), 1.0)
    sign = np.sign(start.astype(own))
    start, stop = start / sign, stop / sign
    line = 10.0 ** _linspace(framework, np.log10(start), np.log10(stop), num, endpoint)
    line = _with_ends(line, start, stop if endpoint and num > 1 else None) * sign
    return _as_dtype(np.moveaxis(line, 0, axis), dtype)


@defines("logspace", "power")
def _logspace(
    framework: Framework,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop, base = (array_of(framework, value) for value in (start, stop, base))
    rank = max(start.ndim, stop.ndim, base.ndim)
    start = start[(None,) * (rank - start.ndim)]
    line = np.power(base, _linspace(framework, start, stop, num, endpoint))
    return _as_dtype(np.moveaxis(line, 0, axis), dtype)


def _along(array: Any, axis: int, part: slice) -> Any:
    return array[(*[slice(None)] * (axis % array.ndim), part)]


@defines("trapezoid", "diff")
def _trapezoid(framework: Framework, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_staged(framework, y)
    if x is not None:
        x = array_of(framework, x)
        if x.ndim == 1:
            x = x[(slice(None), *[None] * (y.ndim - 1 - axis % y.ndim))]
            dx = np.diff(x, axis=0)
        else:
            dx = np.diff(x, axis=axis)
    heights = _along(y, axis, slice(1, None)) + _along(y, axis, slice(-1))
    return (heights * dx / 2.0).sum(axis)


@defines("unwrap", "cumsum")
def _unwrap(
    framework: Framework, p: Any, discont: Any = None, axis: int = -1, period: Any = 2 * np.pi
) -> Any:
    p = as_staged(framework, p)
    steps = np.diff(p, axis=axis)
    dtype = np.result_type(steps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps - -half) % period - half
    is_tie = (wrapped == -half) & (steps > 0) & (half * 2 == period)
    shifts = np.where(is_tie, half, wrapped) - steps
    shifts = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, shifts)
    rest = _along(p, axis, slice(1, None)) + shifts.cumsum(axis)
    return np.concatenate([_along(p, axis, slice(1)), rest], axis).astype(dtype)


@defines("scipy.special.log_softmax", "exp")
def _log_softmax(framework: Framework, x: Any, axis: Any = None) -> Any:
    x = as_staged(framework, x)
    most = x.max(axis, keepdims=True)
    x = x - np.where(np.isfinite(most), most, 0)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


@defines("scipy.special.softmax", "exp")
def _softmax(framework: Framework, x: Any, axis: Any = None) -> Any:
    x = as_staged(framework, x)
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


@defines("round")
@defines("around")
def _round(framework: Framework, a: Any, decimals: int = 0) -> Any:
    a = as_staged(framework, a)
    if a.dtype.kind not in "iu":
        return NotImplemented
    return a if decimals >= 0 else np.rint(a / 10.0**-decimals) * 10.0**-decimals


@defines("polyder", "multiply")
def _polyder(framework: Framework, p: Any, m: int = 1) -> Any:
    p = as_staged(framework, p)
    for _ in range(int(m)):
        p = p[:-1] * np.arange(p.shape[0] - 1, 0, -1)
    return p


@defines("vander")
def _vander(framework: Framework, x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = as_staged(framework, x)
    if x.dtype.kind != "c":
        return NotImplemented
    return x[:, None] ** np.arange(len(x) if N is None else N)[:: 1 if increasing else -1]


def _sliding(name: str, framework: Framework, a: Any, v: Any, mode: Any = None) -> Any:
    """A layer rounds integers to floats, and multiplies its padding by a NaN in the weights."""
    if mode is None:
        mode = "full" if name == "convolve" else "valid"
    is_plain = mode == "valid" or not framework_among([v]) and np.isfinite(v).all()
    a, v = (views.ravel(framework, each) for each in (a, v))
    if np.result_type(a, v).kind in "fc" and framework.layer.function(name):
        if (
            a.layout is None
            or v.layout is None
            or is_plain
            and type(a.size + v.size) is int
            and a.size >= v.size
        ):
            return NotImplemented
    (n,), (m,) = (by_index.static_shape(each, f"np.{name}") for each in (a, v))
    if name == "correlate":
        v = v[::-1].conj()
    start = (min(n, m) - (name == "convolve" or n >= m)) // 2
    if n < m:
        a, v, n, m = v, a, m, n
    spans = {"valid": (m - 1, n), "same": (start, start + n), "full": (0, n + m - 1)}
    first, stop = spans[mode if mode in spans else [*spans][mode]]
    ranks: Any = as_staged(framework, by_index.ranks(framework, stop - first))
    at = (ranks + first)[:, None] - by_index.ranks(framework, m)
    terms = a[at.clip(0, n - 1)] * v
    return np.where((at >= 0) & (at < n), terms, False).sum(1)


for _name in "convolve", "correlate":
    defines(_name, "where")(functools.partial(_sliding, _name))


@defines("linalg.matrix_power", "matmul")
def _matrix_power(framework: Framework, a: Any, n: int) -> Any:
    square: Any = np.linalg.inv(a) if n < 0 else as_staged(framework, a)
    if n == 0:
        return np.broadcast_to(np.eye(square.shape[-1]), square.shape)
    result = None
    for place, bit in enumerate(reversed(f"{abs(n):b}")):
        square = square @ square if place else square
        if bit == "1":
            result = square if result is None else result @ square
    return result


@defines("linalg.tensorinv", "linalg.inv")
def _tensorinv(framework: Framework, a: Any, ind: int = 2) -> Any:
    a = as_staged(framework, a)
    rows, columns = a.shape[:ind], a.shape[ind:]
    return np.linalg.inv(a.reshape(math.prod(rows), math.prod(columns))).reshape(columns + rows)


@defines("linalg.tensorsolve", "linalg.solve")
def _tensorsolve(framework: Framework, a: Any, b: Any, axes: Any = None) -> Any:
    a, b = as_staged(framework, a), as_staged(framework, b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    return np.linalg.solve(a.reshape(b.size, b.size), b.ravel()).reshape(a.shape[b.ndim :])


@defines("scipy.linalg.eigh_tridiagonal", "scipy.linalg.eigh")
def _eigh_tridiagonal(
    framework: Framework, d: Any, e: Any, eigvals_only: bool = False, select: Any = "a", **_: Any
) -> Any:
    """JAX's bisection miscounts where a pivot is zero."""
    if select != "a":
        raise StagingError("`scipy.linalg.eigh_tridiagonal` is not staged with `select`.")
    d, e = as_staged(framework, d), as_staged(framework, e)
    lower = np.diag(d) + np.diag(e, -1)
    return mapped.call(framework, "scipy.linalg.eigh", lower, eigvals_only=eigvals_only)


def _arranged(name: str, framework: Framework, **given: Any) -> Any:
    """A matrix of the items of vectors. JAX makes it by a product, which spreads a NaN."""
    vectors = {k: as_staged(framework, given[k]) for k in "acr" if given.get(k) is not None}
    if any(vector.ndim != 1 or vector.layout is None for vector in vectors.values()):
        return NotImplemented
    if name == "scipy.linalg.toeplitz" and "r" not in vectors:
        vectors["r"] = vectors["c"].conj()  # type: ignore[attr-defined]
    count = 1
    for key, vector in vectors.items():
        given[key], count = np.arange(count, count + vector.size), count + vector.size
    items = np.concatenate([np.zeros(1, bool), *vectors.values()])
    return items[real_function(name)(**given)]


for _name in "convolution_matrix", "hankel", "toeplitz":
    defines(f"scipy.linalg.{_name}")(functools.partial(_arranged, f"scipy.linalg.{_name}"))
