"""The filters of `scipy.signal`: recursive ones, Savitzky and Golay's, and `detrend`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import scipy
from scipy import ndimage, signal

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import along, convolutions, known
from converter.runtime.library.scipy.staged.along import require

IS_CONVERTED = True
#: So many delays are variables of the loop over the samples. More stay in an array.
_MOST_IN_REGISTERS = 24
_FITS_REFUSE_NAN = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"


def _stepped(b: list[Any], a: list[Any], delays: list[Any], sample: Any) -> tuple[Any, list[Any]]:
    """An output and the next delays, in the transposed direct form II."""
    output = delays[0] + b[0] * sample
    later = [delays[at] + sample * b[at] - output * a[at] for at in range(1, len(delays))]
    return output, [*later, sample * b[-1] - output * a[-1]]


def _run_cascade(stages: list[Any], samples: Any, outputs: Any, *states: Any) -> None:
    """Each stage is a numerator and a denominator. Its state is updated."""
    delays = [
        [state[at] for at in range(len(b) - 1)]
        for (b, _), state in zip(stages, states, strict=True)
    ]
    for at in range(len(samples)):
        set_loop_options(unroll=False)
        sample, following = samples[at], []
        for (b, a), held in zip(stages, delays, strict=True):
            sample, held = _stepped(b, a, held, sample)
            following.append(held)
        outputs[at], delays = sample, following
    for state, held in zip(states, delays, strict=True):
        for place, delay in enumerate(held):
            state[place] = delay


def _run_long(b: Any, a: Any, samples: Any, outputs: Any, state: Any) -> None:
    for at in range(len(samples)):
        set_loop_options(unroll=False)
        sample = samples[at]
        outputs[at] = output = state[0] + b[0] * sample
        for place in range(1, len(state)):
            set_loop_options(unroll=False)
            state[place - 1] = state[place] + sample * b[place] - output * a[place]
        state[-1] = sample * b[-1] - output * a[-1]


def _items(vector: Any) -> list[Any]:
    return [vector[at] for at in range(known.fixed(len(vector))[0])]


def _padded(vector: Any, length: Any) -> Any:
    return np.concatenate([vector, np.zeros(length - len(vector), vector.dtype)])


def _without_feedback(b: Any, x: Any, axis: int, zi: Any) -> Any:
    n = x.shape[axis]
    spans = [(0, length) for length in along.resized(x.shape, axis, n + len(b) - 1)]
    weights = along.spread(b, axis, x.ndim)[(None,) * axis]
    if x.ndim == 1 or np.isfinite(b).all():
        full = convolutions.directly(x, weights, spans, x.dtype)
    else:
        full = np.zeros([length for _, length in spans], x.dtype)
        along.for_each_line(lambda *lines: convolutions.add_products(b, *lines), axis, x, full)
    if zi is None:
        return along.part(full, axis, 0, n)
    along.part(full, axis, 0, len(b) - 1)[...] += zi
    return along.part(full, axis, 0, n), along.part(full, axis, n, None)


@replaces("scipy.signal.lfilter")
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x)
    zi = None if zi is None else np.asarray(zi)
    dtype, axis = np.result_type(b, a, x, x if zi is None else zi), along.axis_of(x, axis)
    require(along.is_inexact(dtype) and b.ndim == a.ndim == 1 and b.size and a.size and x.size)
    b, a, x, order = b.astype(dtype), a.astype(dtype), x.astype(dtype), max(len(a), len(b)) - 1
    state = np.zeros(along.resized(x.shape, axis, order), dtype)
    if zi is not None:
        require(zi.ndim == x.ndim and zi.shape[axis] == order)
        state[...] = zi
    if len(a) == 1:
        return _without_feedback(b / a[0], x, axis, zi)
    if a[0] == 0:
        raise ValueError("filter coefficient a[0] == 0 is not supported")
    b, a, y = _padded(b, order + 1) / a[0], _padded(a, order + 1) / a[0], np.empty(x.shape, dtype)
    if order <= _MOST_IN_REGISTERS:
        stages = [(_items(b), _items(a))]
        along.for_each_line(lambda *lines: _run_cascade(stages, *lines), axis, x, y, state)
    else:
        along.for_each_line(lambda *lines: _run_long(b, a, *lines), axis, x, y, state)
    return y if zi is None else (y, state)


def _sections(sos: Any) -> Any:
    sos = np.atleast_2d(sos)
    require(sos.ndim == 2 and sos.shape[1] == 6 and len(sos))
    if not (sos[:, 3] == 1).all():
        raise ValueError("sos[:, 3] should be all ones")
    return sos


@replaces("scipy.signal.sosfilt")
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sos, x, zi = _sections(sos), np.asarray(x), None if zi is None else np.asarray(zi)
    dtype, axis = np.result_type(sos, x, x if zi is None else zi), along.axis_of(x, axis)
    require(along.is_inexact(dtype) and x.size)
    states = np.zeros((len(sos), *along.resized(x.shape, axis, 2)), dtype)
    if zi is not None:
        require(zi.shape == states.shape)
        states[...] = zi
    stages = [(_items(row[:3]), _items(row[3:])) for row in _items(sos.astype(dtype))]
    x, y = x.astype(dtype), np.empty(x.shape, dtype)
    along.for_each_line(lambda *lines: _run_cascade(stages, *lines), axis, x, y, *_items(states))
    return y if zi is None else (y, states)


@replaces("scipy.signal.lfilter_zi")
def lfilter_zi(b: Any, a: Any) -> Any:
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    require(b.ndim == a.ndim == 1 and max(len(a), len(b)) > 1)
    if a[0] == 0:
        require(not known.is_constant(a))  # SciPy drops it, which may shorten the result.
        raise ValueError("The first coefficient of `a` must not be zero.")
    b, a = _padded(b, max(len(a), len(b))) / a[0], _padded(a, max(len(a), len(b))) / a[0]
    if a.sum() == 0:
        raise np.linalg.LinAlgError("Singular matrix")
    # Once a step has settled, each delay holds the terms of all those after it.
    return np.cumsum((b - b.sum() / a.sum() * a)[::-1])[::-1][1:]


@replaces("scipy.signal.sosfilt_zi")
def sosfilt_zi(sos: Any) -> Any:
    sos, gain, states = np.asarray(sos), 1.0, []
    require(sos.ndim == 2 and sos.shape[1] == 6)
    for row in _items(sos):
        states.append(gain * lfilter_zi(row[:3], row[3:]))
        gain = gain * (row[:3].sum() / row[3:].sum())
    return np.stack(states)


def _there_and_back(run: Any, x: Any, axis: int, padtype: str | None, padlen: Any) -> Any:
    """`run` filters some samples, given the first."""
    n, edge = x.shape[axis], 0 if padtype is None else known.fixed(padlen)[0]
    require(padtype in ("odd", "even", "constant", None) and edge >= 0)
    if edge >= n:
        raise ValueError(
            f"The length of the input vector x must be greater than padlen, which is {edge}."
        )
    if edge:
        ends = along.part(x, axis, 0, 1), along.part(x, axis, n - 1, n)
        near = along.part(x, axis, 1, edge + 1), along.part(x, axis, n - 1 - edge, n - 1)
        margins = [along.reverse(each, axis) for each in near]
        if padtype == "odd":
            margins = [2 * end - each for end, each in zip(ends, margins, strict=True)]
        elif padtype == "constant":
            margins = [np.broadcast_to(end, margins[0].shape) for end in ends]
        x = np.concatenate([margins[0], x, margins[1]], axis)
    for _ in range(2):
        x = along.reverse(run(x, along.part(x, axis, 0, 1))[0], axis)
    return along.part(x, axis, edge, edge + n)


@replaces("scipy.signal.filtfilt")
def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: Any = -1,
    padtype: str | None = "odd",
    padlen: Any = None,
    method: str = "pad",
    irlen: Any = None,
) -> Any:
    require(method == "pad")
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x)
    axis = along.axis_of(x, axis)
    settled = along.spread(signal.lfilter_zi(b, a), axis, x.ndim)

    def run(samples: Any, first: Any) -> Any:
        return lfilter(b, a, samples, axis, settled * first)

    padlen = 3 * max(len(a), len(b)) if padlen is None else padlen
    return _there_and_back(run, x, axis, padtype, padlen)


@replaces("scipy.signal.sosfiltfilt")
def sosfiltfilt(
    sos: Any, x: Any, axis: Any = -1, padtype: str | None = "odd", padlen: Any = None
) -> Any:
    sos, x = _sections(sos), np.asarray(x)
    axis = along.axis_of(x, axis)
    settled = signal.sosfilt_zi(sos).reshape(len(sos), *along.resized((1,) * x.ndim, axis, 2))

    def run(samples: Any, first: Any) -> Any:
        return sosfilt(sos, samples, axis, settled * first)

    if padlen is not None or padtype is None:
        return _there_and_back(run, x, axis, padtype, padlen)
    # Sections of the first order shorten the margin. A designed filter has one at most.
    short = min((sos[:, 2] == 0).sum(), (sos[:, 5] == 0).sum())
    for count in range(known.fixed(len(sos))[0]):
        set_loop_options(unroll=True)
        if short == count:
            return _there_and_back(run, x, axis, padtype, 3 * (2 * len(sos) + 1 - count))
    return _there_and_back(run, x, axis, padtype, 3 * (len(sos) + 1))


@replaces("scipy.signal.savgol_filter")
def savgol_filter(
    x: Any,
    window_length: Any,
    polyorder: Any,
    deriv: Any = 0,
    delta: Any = 1.0,
    axis: Any = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Any:
    x = np.asarray(x)
    require(x.dtype.kind != "c" and mode in ("mirror", "constant", "nearest", "interp", "wrap"))
    x, axis = x if x.dtype.char in "fd" else x.astype(np.float64), along.axis_of(x, axis)
    width, degree, deriv = known.fixed(window_length, polyorder, deriv)
    weights = signal.savgol_coeffs(width, degree, deriv) / delta**deriv
    if mode != "interp":
        return ndimage.convolve1d(x, weights, axis, mode=mode, cval=cval)
    n, half = x.shape[axis], width // 2
    require(width <= n)
    y = ndimage.convolve1d(x, weights, axis, mode="constant")
    # The fits at the ends are linear in the samples, so those of unit samples give their matrix.
    fits = signal.savgol_filter(np.eye(width), width, degree, deriv) / delta**deriv
    samples, ends = np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1)
    if half and _FITS_REFUSE_NAN:
        along.require_finite(samples[..., :width], samples[..., n - width :])
    ends[..., :half] = samples[..., :width] @ fits[:, :half]
    ends[..., n - half :] = samples[..., n - width :] @ fits[:, width - half :]
    return y


@replaces("scipy.signal.detrend")
def detrend(
    data: Any, axis: Any = -1, type: str = "linear", bp: Any = 0, overwrite_data: bool = False
) -> Any:
    data = np.asarray(data)
    if type in ("constant", "c"):
        return data - data.mean(axis, keepdims=True)
    require(type in ("linear", "l") and not overwrite_data and known.are_options(bp) and data.size)
    axis = along.axis_of(data, axis)
    result = data.astype(data.dtype if along.is_inexact(data.dtype) else np.float64)
    n, breaks = data.shape[axis], sorted({0, *known.fixed(*(bp if np.ndim(bp) else [bp]))})
    require(breaks[0] == 0 and breaks[-1] <= n)
    along.require_finite(result)
    for start, stop in itertools.pairwise(breaks if breaks[-1] == n else [*breaks, n]):
        piece = along.part(result, axis, start, stop)
        piece -= piece.mean(axis, keepdims=True)
        if stop - start > 1:
            ramp = along.spread(np.arange(stop - start) - (stop - start - 1) / 2, axis, data.ndim)
            piece -= (piece * ramp).sum(axis, keepdims=True) / (ramp * ramp).sum() * ramp
    return result
