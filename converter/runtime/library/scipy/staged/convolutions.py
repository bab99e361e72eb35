"""The convolutions and correlations of `scipy.signal`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import fft, signal, special

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import along, known, windows
from converter.runtime.library.scipy.staged.along import require

IS_CONVERTED = True
#: With up to so many weights, plain sums in a kernel are faster than transforms outside it.
_MOST_SUMMED = 400
#: The same over several axes, where the rows of weights are short.
_MOST_SUMMED_IN_ROWS = 64
#: SciPy never chooses transforms for a vector of so few weights.
_FEW = 128
_BOUNDARIES = {
    **dict.fromkeys(["fill", "pad"], "constant"),
    **dict.fromkeys(["wrap", "circular"], "wrap"),
    **dict.fromkeys(["symm", "symmetric"], "reflect"),
}
#: For each axis, where the result starts in the full convolution, and its length.
Spans = list[tuple[Any, Any]]


def _operands(in1: Any, in2: Any) -> tuple[Any, Any, Any]:
    first, second = np.asarray(in1), np.asarray(in2)
    dtype = np.result_type(first, second)
    require(first.ndim == second.ndim > 0 and first.size and second.size)
    require(dtype.kind in "iu" or along.is_inexact(dtype))
    return first, second, dtype


def _spans(first: Any, second: Any, mode: str) -> Spans:
    lengths = list(zip(first, second, strict=True))
    if mode == "valid":
        require(all(n >= m for n, m in lengths) or all(n <= m for n, m in lengths))
        return [(m - 1, n - m + 1) if n >= m else (n - 1, m - n + 1) for n, m in lengths]
    require(mode in ("full", "same"))
    return [(0, n + m - 1) if mode == "full" else ((m - 1) // 2, n) for n, m in lengths]


def _summed(
    array: Any, weights: Any, spans: Spans, dtype: Any, boundary: str = "constant", fill: Any = 0
) -> Any:
    margins = [
        (m - 1 - start, start + length - n)
        for n, m, (start, length) in zip(array.shape, weights.shape, spans, strict=True)
    ]
    for axis, (before, after) in enumerate(margins):
        if before < 0 or after < 0:  # No window reaches the ends.
            array = along.part(array, axis, max(-before, 0), array.shape[axis] + min(after, 0))
            margins[axis] = max(before, 0), max(after, 0)
    wider = windows.extended(array, margins, boundary, fill, dtype)
    return windows.correlated(wider, np.flip(weights).astype(dtype))


def directly(first: Any, second: Any, spans: Spans, dtype: Any) -> Any:
    if all(n <= m for n, m in zip(first.shape, second.shape, strict=True)):
        first, second = second, first
    if first.ndim > 1 or dtype.kind in "iu":
        return _summed(first, second, spans, dtype)
    if np.isfinite(second).all():
        return _summed(first, second, spans, dtype)
    ((start, length),), result = spans, np.zeros(len(first) + len(second) - 1, dtype)
    add_products(second, first, result)
    return result[start : start + length].copy()


def add_products(second: Any, first: Any, result: Any) -> None:
    """The full convolution of two vectors, with no margin of zeros to be multiplied by a NaN."""
    for at in range(len(second)):
        set_loop_options(unroll=False)
        for by in range(len(first)):
            set_loop_options(unroll=False)
            result[at + by] += second[at] * first[by]


def _transformed(first: Any, second: Any, axes: list[int], spans: Spans) -> Any:
    is_real = not np.iscomplexobj(first) and not np.iscomplexobj(second)
    full = known.fixed(*[first.shape[axis] + second.shape[axis] - 1 for axis in axes])
    lengths = [fft.next_fast_len(n, is_real) for n in full]
    forward, back = (fft.rfftn, fft.irfftn) if is_real else (fft.fftn, fft.ifftn)
    result = back(forward(first, lengths, axes) * forward(second, lengths, axes), lengths, axes)
    return result[tuple([slice(start, start + length) for start, length in spans])].copy()


def _in_blocks(samples: Any, weights: Any, span: tuple[Any, Any]) -> Any:
    """Short transforms of a long vector, whose ends overlap and are added."""
    n, m = known.fixed(len(samples), len(weights))
    size = 2 ** (4 * m).bit_length()
    step = size - m + 1
    count, is_real = -(-n // step), not np.iscomplexobj(samples) and not np.iscomplexobj(weights)
    blocks = np.concatenate([samples, np.zeros(count * step - n, samples.dtype)]).reshape(-1, step)
    forward, back = (fft.rfft, fft.irfft) if is_real else (fft.fft, fft.ifft)
    pieces = back(forward(blocks, size) * forward(weights, size), size)
    result = np.zeros((count + 1, step), pieces.dtype)
    result[:-1] = pieces[:, :step]
    result[1:, : m - 1] += pieces[:, step:]
    return result.ravel()[span[0] : span[0] + span[1]].copy()


@replaces("scipy.signal.convolve")
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    first, second, dtype = _operands(in1, in2)
    require(method in ("auto", "direct", "fft"))
    if method == "auto" and dtype.kind in "iu":
        require(min(first.size, second.size) <= _MOST_SUMMED)  # SciPy chooses by their values.
    elif method == "auto" and not (first.ndim == 1 and len(second) <= min(len(first), _FEW)):
        # The method decides how far a NaN reaches.
        blanks = [np.zeros(known.fixed(*each.shape), each.dtype) for each in (first, second)]
        method = signal.choose_conv_method(*blanks, mode)
    if method != "fft":
        return directly(first, second, _spans(first.shape, second.shape, mode), dtype)
    result = fftconvolve(first, second, mode)
    return (result if dtype.kind in "fc" else np.rint(result)).astype(dtype)


@replaces("scipy.signal.correlate")
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, np.flip(np.asarray(in2)).conj(), mode, method)


def _finite(array: Any) -> Any:
    """With zeros for the other items, which would reach further here than they do in SciPy."""
    return np.where(np.isfinite(array), array, False)


def _in_blocks_if_long(first: Any, second: Any, axes: list[int], spans: Spans) -> Any:
    if first.ndim == 1 and len(first) > 16 * len(second):
        return _in_blocks(first, second, spans[0])
    if first.ndim == 1 and len(second) > 16 * len(first):
        return _in_blocks(second, first, spans[0])
    return _transformed(first, second, axes, spans)


def _block_size(n: Any, m: Any) -> int | None:
    """Of the transforms into which `oaconvolve` cuts `n` items. None if they stay whole."""
    if 2 * m >= n:
        return None
    overlap = known.fixed(m)[0] - 1
    best = -overlap * special.lambertw(-1 / (2 * math.e * overlap), -1).real
    size: int = fft.next_fast_len(math.ceil(best))
    return size if size < n else None


def _spoilt_by(array: Any, other: Any, axes: list[int], spans: Spans) -> Any:
    """The items of `oaconvolve` that share a transform with one of `array` that is not finite."""
    flags = ~np.isfinite(array)
    for axis, (start, length) in enumerate(spans):
        n, m = array.shape[axis], other.shape[axis]
        if axis not in axes:
            flags = flags if n == 1 else along.part(flags, axis, start, start + length)
        elif (size := _block_size(n, m)) is None:
            flags = flags.any(axis, keepdims=True)
        else:
            step, places = size - known.fixed(m)[0] + 1, np.arange(length) + start
            before = np.zeros(along.resized(flags.shape, axis, n + 1), np.int64)
            along.part(before, axis, 1, None)[...] = np.cumsum(flags, axis)
            ends = [np.clip((x // step + 1) * step, 0, n) for x in (places - size, places)]
            flags = np.take(before, ends[0], axis) < np.take(before, ends[1], axis)
    return flags


def _by_spectra(in1: Any, in2: Any, mode: str, axes: Any, has_blocks: bool) -> Any:
    first, second, dtype = _operands(in1, in2)
    chosen = along.axes_of(first, axes)
    axes = [axis for axis in chosen if first.shape[axis] != 1 and second.shape[axis] != 1]
    require(axes)
    lengths = [[each.shape[axis] for axis in axes] for each in (first, second)]
    found, spans = dict(zip(axes, _spans(lengths[0], lengths[1], mode), strict=True)), []
    is_plain = True
    for axis, (n, m) in enumerate(zip(first.shape, second.shape, strict=True)):
        if axis not in found:  # It is broadcast.
            require(n == m or n == 1 or m == 1)
            is_plain = is_plain and m == 1
            found[axis] = ((max(n, m) - n) // 2, n) if mode == "same" else (0, max(n, m))
        spans.append(found[axis])
    most = _MOST_SUMMED if len(axes) == 1 else _MOST_SUMMED_IN_ROWS
    dtype = np.result_type(*[x.dtype if x.dtype.kind in "fc" else float for x in (first, second)])
    if is_plain and math.prod(lengths[1]) <= most:
        result = _summed(first, _finite(second) if has_blocks else second, spans, dtype)
    elif is_plain and first.ndim == len(axes) and first.size <= most:
        result = _summed(second, _finite(first) if has_blocks else first, spans, dtype)
    elif has_blocks:
        result = _in_blocks_if_long(_finite(first), _finite(second), axes, spans)
    else:
        return _transformed(first, second, axes, spans)
    # In a transform, an item that is not finite spoils all the others.
    if not has_blocks:
        is_finite = np.isfinite(first).all(tuple(axes), keepdims=True) & np.isfinite(second).all()
        return np.where(is_finite, result, np.nan)
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        is_spoilt = _spoilt_by(first, second, axes, spans) | _spoilt_by(second, first, axes, spans)
        result[...] = np.where(is_spoilt, np.nan, result)
    return result


@replaces("scipy.signal.fftconvolve")
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    return _by_spectra(in1, in2, mode, axes, has_blocks=False)


@replaces("scipy.signal.oaconvolve")
def oaconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    return _by_spectra(in1, in2, mode, axes, has_blocks=True)


def _in_a_plane(
    in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any, is_correlation: bool
) -> Any:
    array, weights, dtype = _operands(in1, in2)
    require(array.ndim == 2 and not np.ndim(fillvalue))
    require(dtype.kind == "c" or not np.iscomplexobj(fillvalue))
    spans = _spans(array.shape, weights.shape, mode)
    if is_correlation:
        weights = np.flip(weights).conj()
        if mode == "same":
            spans = [(m // 2, n) for n, m in zip(array.shape, weights.shape, strict=True)]
    if mode == "valid" and array.size < weights.size:
        require(not is_correlation or dtype.kind != "c")  # SciPy conjugates the other one then.
        array, weights = weights, array
    return _summed(array, weights, spans, dtype, _BOUNDARIES[boundary], fillvalue)


@replaces("scipy.signal.convolve2d")
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    return _in_a_plane(in1, in2, mode, boundary, fillvalue, False)


@replaces("scipy.signal.correlate2d")
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    return _in_a_plane(in1, in2, mode, boundary, fillvalue, True)
