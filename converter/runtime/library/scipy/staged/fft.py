"""`scipy.fft`, by `np.fft`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import along, known
from converter.runtime.library.scipy.staged.along import require

IS_CONVERTED = True
_COMPLEX = "fft", "ifft"
_OPPOSITE_NORMS = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _inexact(x: Any, workers: Any) -> Any:
    require(workers is None or operator.index(workers) != 0)
    x = np.asarray(x)
    return x.astype(np.promote_types(x.dtype, np.float32) if x.dtype.kind in "fc" else np.float64)


def _delivered(result: Any, x: Any, overwrite_x: bool) -> Any:
    """If it may, SciPy transforms in place an array that is like the result."""
    if overwrite_x and isinstance(x, np.ndarray):
        if x.dtype == result.dtype and x.shape == result.shape:
            x[...] = result
            return x
    return result


def _lengths_and_axes(x: Any, lengths: Any, axes: Any) -> tuple[list[Any] | None, list[int]]:
    if lengths is not None and not np.ndim(lengths):
        lengths = [lengths]
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    axes = along.axes_of(x, axes)
    require(axes)
    if lengths is not None:
        given = zip(map(operator.index, lengths), axes, strict=True)
        lengths = [x.shape[axis] if n == -1 else n for n, axis in given]
    return lengths, axes


def _define_for_one_axis(name: str) -> None:
    @replaces(f"scipy.fft.{name}")
    def transform(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        result = getattr(np.fft, name)(_inexact(x, workers), n, axis, norm)
        return _delivered(result, x, overwrite_x and name in _COMPLEX)


def _define_for_axes(name: str, suffix: str, usual_axes: tuple[int, int] | None) -> None:
    @replaces(f"scipy.fft.{name}{suffix}")
    def transform(
        x: Any,
        s: Any = None,
        axes: Any = usual_axes,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        given, x = x, _inexact(x, workers)
        lengths, axes = _lengths_and_axes(x, s, axes)
        if name == "hfft":
            return np.fft.irfftn(x.conj(), lengths, axes, _opposite(norm))
        if name == "ihfft":
            return np.fft.rfftn(x, lengths, axes, _opposite(norm)).conj()
        result = getattr(np.fft, f"{name}n")(x, lengths, axes, norm)
        return _delivered(result, given, overwrite_x and name in _COMPLEX)


def _opposite(norm: str | None) -> Any:
    return _OPPOSITE_NORMS[norm]


def _cosines(x: Any, kind: int) -> Any:
    """Along the last axis, with no factor."""
    n = x.shape[-1]
    if kind == 1:
        return np.fft.rfft(np.concatenate([x, x[..., -2:0:-1]], -1)).real
    turns = np.exp(-0.5j * np.pi / n * np.arange(n)).astype(np.promote_types(x.dtype, "F"))
    if kind == 4:
        shifts = turns * complex(np.exp(-0.25j * np.pi / n))
        return 2 * (shifts * np.fft.fft(x * turns, 2 * n)[..., :n]).real
    # With the even items in order and the odd ones after them in reverse, a real FFT of n will do.
    half, evens = n // 2 + 1, (n + 1) // 2
    if kind == 2:
        shuffled = np.concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1)
        turned = 2 * turns[:half] * np.fft.rfft(shuffled)
        return np.concatenate([turned.real, -turned.imag[..., 1 : n - half + 1][..., ::-1]], -1)
    opposite = np.concatenate([np.zeros_like(x[..., :1]), x[..., ::-1][..., : half - 1]], -1)
    spectrum = turns[:half].conj() * (x[..., :half] - 1j * opposite)
    shuffled, result = np.fft.irfft(spectrum, n, norm="forward"), np.empty(x.shape, x.dtype)
    result[..., ::2], result[..., 1::2] = shuffled[..., :evens], shuffled[..., evens:][..., ::-1]
    return result


def _sines(x: Any, kind: int) -> Any:
    if kind == 1:
        zero = np.zeros_like(x[..., :1])
        return -np.fft.rfft(np.concatenate([zero, x, zero, -x[..., ::-1]], -1)).imag[..., 1:-1]
    signs = (1 - 2 * (np.arange(x.shape[-1]) % 2)).astype(x.dtype)
    if kind == 2:
        return _cosines(x * signs, 2)[..., ::-1]
    return _cosines(x[..., ::-1], kind) * signs


def _real_transform(
    name: str, x: Any, kind: Any, n: Any, axis: Any, norm: str | None, orthogonalize: Any
) -> Any:
    options = kind, n, axis, norm, orthogonalize
    if x.dtype.kind != "c":
        return _of_reals(name, x, *options)
    require(orthogonalize is None)  # Some versions of SciPy ignore it here.
    return _of_reals(name, x.real, *options) + 1j * _of_reals(name, x.imag, *options)


def _of_reals(
    name: str, x: Any, kind: Any, n: Any, axis: Any, norm: str | None, orthogonalize: Any
) -> Any:
    x, kind, is_sine = np.moveaxis(x, axis, -1), operator.index(kind), name.endswith("st")
    (n,) = known.fixed(x.shape[-1] if n is None else n)
    period = 2 * (n if kind != 1 else n + 1 if is_sine else n - 1)
    require(n > 0 and period > 0 and 1 <= kind <= 4 and norm in _OPPOSITE_NORMS)
    if n > x.shape[-1]:
        x = np.concatenate([x, np.zeros((*x.shape[:-1], n - x.shape[-1]), x.dtype)], -1)
    if name.startswith("i"):
        kind, norm = {2: 3, 3: 2}.get(kind, kind), _opposite(norm)
    ends = np.ones(n, x.dtype)
    if norm == "ortho" if orthogonalize is None else orthogonalize:
        if kind in (2, 3):
            ends[-1 if is_sine else 0] = 2**0.5
        elif kind == 1 and not is_sine:
            ends[0] = ends[-1] = 2**0.5
    x = x[..., :n] * ends if kind in (1, 3) else x[..., :n]
    result = _sines(x, kind) if is_sine else _cosines(x, kind)
    factor = {"ortho": period**-0.5, "forward": 1 / period}.get(norm or "", 1.0)
    return np.moveaxis(result * (factor / ends if kind in (1, 2) else factor), -1, axis)


def _define_real(name: str) -> None:
    @replaces(f"scipy.fft.{name}")
    def transform(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        result = _real_transform(name, _inexact(x, workers), type, n, axis, norm, orthogonalize)
        return _delivered(result, x, overwrite_x)

    @replaces(f"scipy.fft.{name}n")
    def transform_axes(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        given, x = x, _inexact(x, workers)
        lengths, axes = _lengths_and_axes(x, s, axes)
        for n, axis in zip(lengths or [None] * len(axes), axes, strict=True):
            x = _real_transform(name, x, type, n, axis, norm, orthogonalize)
        return _delivered(x, given, overwrite_x)


for _name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    _define_for_one_axis(_name)
    _define_for_axes(_name, "2", (-2, -1))
    _define_for_axes(_name, "n", None)
for _name in "dct", "idct", "dst", "idst":
    _define_real(_name)
