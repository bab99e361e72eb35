"""The linear filters of `scipy.ndimage`. Each pass sums in 64 bits, whatever the output's type."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import along, known, windows
from converter.runtime.library.scipy.staged.along import require

IS_CONVERTED = True
_BATCH = 64
_EPSILON = float(np.finfo(float).eps)
_SYNONYMS = {"grid-constant": "constant", "grid-wrap": "wrap", "grid-mirror": "reflect"}


def _output_for(array: Any, output: Any, weights: Any = 0.0) -> Any:
    if not isinstance(output, np.ndarray):
        dtype = array.dtype if output is None else np.dtype(output)
        if output is None and np.iscomplexobj(weights):
            dtype = np.promote_types(dtype, np.complex64)
        output = np.empty(array.shape, dtype)
    require(output.shape == array.shape and array.ndim and array.size)
    require(array.dtype.kind in "biu" or along.is_inexact(array.dtype))
    require(output.dtype != np.uint64)  # A sum passes through int64 on its way to an integer.
    require(output.dtype.kind in "iu" or along.is_inexact(output.dtype))
    require(np.iscomplexobj(output) == (np.iscomplexobj(array) or np.iscomplexobj(weights)))
    return output


def _most_of(array: Any, cval: Any, gain: Any) -> float:
    """A bound on the size of the sums, by the input's type. `gain` is that of the weights."""
    if array.dtype.kind not in "biu" or not known.is_constant(cval, gain):
        return np.inf
    return float(max(2.0 ** (8 * array.dtype.itemsize), abs(cval)) * gain)


def _store(output: Any, sums: Any, most: float = np.inf) -> Any:
    if output.dtype.kind in "fc":
        output[...] = sums
        return output
    # C goes through one of these types. A sum wraps around from there, if it fits that far.
    bits = 32 if np.can_cast(output.dtype, np.int32) else 64
    limit = 2.0 ** (bits - 1)
    if most >= limit and not ((sums >= -limit) & (sums < limit)).all():
        raise NotImplementedError(
            f"A sum of this filter does not fit int{bits}, and what SciPy makes of that depends on "
            "the processor. Give the filter a wider `output`."
        )
    output[...] = sums.astype(np.int64)
    return output


def _extended(array: Any, sizes: Any, origins: Any, mode: str, cval: Any, dtype: Any) -> Any:
    mode = _SYNONYMS.get(mode, mode)
    before = [n // 2 + operator.index(by) for n, by in zip(sizes, origins, strict=True)]
    margins = [(first, n - 1 - first) for first, n in zip(before, sizes, strict=True)]
    require(mode in windows.MODES and all(first >= 0 and last >= 0 for first, last in margins))
    require(np.iscomplexobj(array) or not np.iscomplexobj(cval))
    return windows.extended(array, margins, mode, cval, dtype)


def _filtered(
    array: Any, weights: Any, output: Any, mode: str, cval: Any, origins: Any, skips_zeros: bool
) -> Any:
    output, most = _output_for(array, output, weights), np.inf
    if output.dtype.kind in "iu":
        # Unless the sums are exact, truncating them would show the order of their terms.
        require(array.dtype.kind in "biu" and known.is_constant(cval) and cval % 1 == 0)
        is_whole = known.is_constant(weights) and not np.any(weights * 1024.0 % 1)
        require(weights.dtype.kind in "biu" or is_whole)
        most = _most_of(array, cval, abs(weights.astype(float)).sum())
    dtype = np.promote_types(output.dtype, np.float64)
    wider = _extended(array, weights.shape, origins, mode, cval, dtype)
    weights = weights.astype(dtype)
    if skips_zeros:  # SciPy drops the others. A zero stays, for the gradient by it.
        weights = np.where((abs(weights) > _EPSILON) | (weights == 0), weights, 0)
    return _store(output, windows.correlated(wider, np.conj(weights), skips_zeros), most)


def _for_each_axis(value: Any, count: int) -> list[Any]:
    values = [value] * count if isinstance(value, str) or not np.ndim(value) else list(value)
    require(len(values) == count)
    return values


def _mirrored_origin(origin: Any, size: Any) -> Any:
    return -origin - (1 - size % 2)


def _paired(weights: Any) -> Any:
    """SciPy uses the first half for both, if no weight is over an epsilon from its mirror image."""
    if weights.dtype.kind in "biu" or len(weights) % 2 == 0 or len(weights) == 1:
        return weights
    if np.iscomplexobj(weights):
        paired = weights.copy()
        paired.real[...], paired.imag[...] = _paired(weights.real), _paired(weights.imag)
        return paired
    half, paired = len(weights) // 2, weights.astype(np.float64)
    left, right = paired[:half][::-1], paired[half + 1 :]
    is_even, is_odd = ~(abs(right - left) > _EPSILON).any(), ~(abs(right + left) > _EPSILON).any()
    image = np.where(is_even, left, -left)
    # One that differs only by rounding stays, for the gradient by it.
    is_near = abs(right - image) <= 1e-12 * abs(paired).max()
    right[...] = np.where((is_even | is_odd) & ~is_near, image, right)
    return paired


def _along_axis(
    array: Any, weights: Any, axis: Any, output: Any, mode: str, cval: Any, origin: Any
) -> Any:
    axis = along.axis_of(array, axis)
    weights = along.spread(weights, axis, array.ndim)[(None,) * axis]
    origins = along.resized((0,) * array.ndim, axis, origin)
    return _filtered(array, weights, output, mode, cval, origins, False)


@replaces("scipy.ndimage.correlate1d")
def correlate1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    array, weights = np.asarray(input), np.asarray(weights)
    require(weights.ndim == 1)
    return _along_axis(array, _paired(weights), axis, output, mode, cval, origin)


@replaces("scipy.ndimage.convolve1d")
def convolve1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    weights, origin = np.asarray(weights)[::-1], _mirrored_origin(origin, len(weights))
    weights = weights.conj() if np.iscomplexobj(weights) else weights
    return correlate1d(input, weights, axis, output, mode, cval, origin)


@replaces("scipy.ndimage.correlate")
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    array, weights = np.asarray(input), np.asarray(weights)
    axes = along.axes_of(array, axes)
    require(weights.ndim == len(axes) and axes == sorted(axes))
    given = dict(zip(axes, _for_each_axis(origin, len(axes)), strict=True))
    weights = weights[tuple([slice(None) if at in given else None for at in range(array.ndim)])]
    origins = [given.get(axis, 0) for axis in range(array.ndim)]
    return _filtered(array, weights, output, mode, cval, origins, True)


@replaces("scipy.ndimage.convolve")
def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    weights = np.flip(np.asarray(weights))
    weights = weights.conj() if np.iscomplexobj(weights) else weights
    given = zip(_for_each_axis(origin, weights.ndim), weights.shape, strict=True)
    origins = [_mirrored_origin(by, size) for by, size in given]
    return correlate(input, weights, output, mode, cval, origins, axes=axes)


def _bell(distances: Any, sigma: Any, order: int) -> tuple[Any, Any]:
    """The bell curve, and the weights that correlate with a derivative of it."""
    scaled = distances / sigma
    bell = np.exp(-0.5 * scaled**2)
    lower, hermite = 0.0, 1.0
    for degree in range(order):
        lower, hermite = hermite, scaled * hermite - degree * lower
    return bell, hermite / sigma**order * bell


def _with_traced_radius(
    array: Any, sigma: Any, order: int, radius: Any, axis: int, mode: str, cval: Any
) -> Any:
    """No array can have a weight for each distance, so they are taken a batch at a time."""
    n, mode = array.shape[axis], _SYNONYMS.get(mode, mode)
    require(mode in windows.MODES and not np.iscomplexobj(cval))
    if radius < 0:
        raise ValueError("Radius must be a nonnegative integer.")
    array = array.astype(np.promote_types(array.dtype, np.float64))
    sums, area = np.zeros(array.shape, array.dtype), 0.0
    for first in range(-radius, radius + 1, _BATCH):
        count = min(_BATCH, radius + 1 - first)
        bell, weights = _bell(first + np.arange(_BATCH), sigma, order)
        area += np.where(np.arange(_BATCH) < count, bell, 0).sum()
        window = windows.taken(array, axis, first + np.arange(n + _BATCH - 1), mode, cval)
        weights = along.spread(weights.astype(array.dtype), axis, array.ndim)[(None,) * axis]
        sums += windows.correlated(window, weights, count=count)
    return sums / area


@replaces("scipy.ndimage.gaussian_filter1d")
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    if radius is None:
        radius = int(truncate * float(sigma) + 0.5)
    (order,) = known.fixed(order)
    require(order >= 0)
    _ = 1.0 / (sigma * sigma)  # As in SciPy, a zero raises if it is Python's.
    if not known.are_options(radius):
        array, radius = np.asarray(input), operator.index(radius)
        output, axis = _output_for(array, output), along.axis_of(array, axis)
        require(output.dtype.kind in "fc")
        return _store(output, _with_traced_radius(array, sigma, order, radius, axis, mode, cval))
    (radius,) = known.fixed(radius)
    require(radius >= 0)
    bell, weights = _bell(np.arange(-radius, radius + 1), sigma, order)
    weights = _paired(weights / bell.sum()) if order % 2 else weights / bell.sum()
    return _along_axis(np.asarray(input), weights, axis, output, mode, cval, 0)


@replaces("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    array = np.asarray(input)
    output, axes = _output_for(array, output), along.axes_of(array, axes)
    options = [_for_each_axis(each, len(axes)) for each in (sigma, order, mode, radius)]
    for axis, width, nth, edge, reach in zip(axes, *options, strict=True):
        if known.is_constant(width) and width <= 1e-15:
            continue
        smooth = np.empty(array.shape, output.dtype)
        if width > 1e-15:
            gaussian_filter1d(array, width, axis, nth, smooth, edge, cval, truncate, radius=reach)
        else:
            smooth[...] = array
        array = smooth
    output[...] = array
    return output


@replaces("scipy.ndimage.uniform_filter1d")
def uniform_filter1d(
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    array, size = np.asarray(input), known.fixed(size)[0]
    output, axis = _output_for(array, output), along.axis_of(array, axis)
    dtype = np.promote_types(output.dtype, np.float64)
    sizes = along.resized((1,) * array.ndim, axis, size)
    origins = along.resized((0,) * array.ndim, axis, origin)
    wider, sums = _extended(array, sizes, origins, mode, cval, dtype), np.empty(array.shape, dtype)

    def slide(items: Any, totals: Any) -> None:
        # A running sum, as SciPy's is: a NaN reaches all that follows it.
        total = dtype.type(0)
        for at in range(size):
            set_loop_options(unroll=False)
            total = total + items[at]
        totals[0] = total
        for at in range(1, len(totals)):
            set_loop_options(unroll=False)
            totals[at] = total = total + (items[at + size - 1] - items[at - 1])

    along.for_each_line(slide, axis, wider, sums)
    return _store(output, sums / size, _most_of(array, cval, 1))


@replaces("scipy.ndimage.uniform_filter")
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    array = np.asarray(input)
    output, axes = _output_for(array, output), along.axes_of(array, axes)
    options = [_for_each_axis(each, len(axes)) for each in (size, mode, origin)]
    for axis, length, edge, shift in zip(axes, *options, strict=True):
        if known.fixed(length)[0] > 1:
            array = uniform_filter1d(array, length, axis, output.dtype, edge, cval, shift)
    output[...] = array
    return output


@replaces("scipy.ndimage.laplace")
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    array = np.asarray(input)
    # SciPy reads an input that it has begun to overwrite.
    require(not isinstance(output, np.ndarray) or not np.may_share_memory(array, output))
    output, axes = _output_for(array, output), along.axes_of(array, axes)
    terms = [
        correlate1d(array, [1, -2, 1], axis, output.dtype, edge, cval)
        for axis, edge in zip(axes, _for_each_axis(mode, len(axes)), strict=True)
    ]
    output[...] = sum(terms[1:], terms[0])
    return output


def _edges(input: Any, axis: Any, output: Any, mode: Any, cval: Any, across: list[int]) -> Any:
    array = np.asarray(input)
    output, axis = _output_for(array, output), along.axis_of(array, axis)
    modes = _for_each_axis(mode, array.ndim)
    array = correlate1d(array, [-1, 0, 1], axis, output.dtype, modes[axis], cval)
    for other in range(array.ndim):
        if other != axis:
            array = correlate1d(array, across, other, None, modes[other], cval)
    output[...] = array
    return output


@replaces("scipy.ndimage.sobel")
def sobel(
    input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    return _edges(input, axis, output, mode, cval, [1, 2, 1])


@replaces("scipy.ndimage.prewitt")
def prewitt(
    input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    return _edges(input, axis, output, mode, cval, [1, 1, 1])
