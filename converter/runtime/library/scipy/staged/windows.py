"""Weighted sums over a sliding window, and the margins that an array needs for them."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.scipy.staged import along, known

IS_CONVERTED = True
#: By ndimage's names.
MODES = "constant", "nearest", "wrap", "reflect", "mirror"
#: A term for each weight takes longer to compile than a loop, and is faster.
_MOST_UNROLLED = 32


def extended(array: Any, margins: list[tuple[Any, Any]], mode: str, fill: Any, dtype: Any) -> Any:
    """The array with so many more items before and after it, along each axis."""
    if all(before == 0 and after == 0 for before, after in margins):
        return array.astype(dtype)
    spans = [(before, before + n) for (before, _), n in zip(margins, array.shape, strict=True)]
    shape = [end + after for (_, end), (_, after) in zip(spans, margins, strict=True)]
    result = np.empty(shape, dtype)
    result[tuple([slice(start, end) for start, end in spans])] = array
    for axis, (start, end) in enumerate(spans):
        for first, stop in (0, start), (end, shape[axis]):
            if first == stop:
                continue
            margin = along.part(result, axis, first, stop)
            if mode == "constant":
                margin[...] = fill
            else:
                inside = _folded(np.arange(stop - first) + (first - start), end - start, mode)
                margin[...] = result[(slice(None),) * axis + (inside + start,)]
    return result


def taken(array: Any, axis: int, positions: Any, mode: str, fill: Any) -> Any:
    """The items at positions that may lie outside the array."""
    length = array.shape[axis]
    inside = _folded(positions, length, "nearest" if mode == "constant" else mode)
    items = array[(slice(None),) * axis + (inside,)]
    is_inside = along.spread(inside == positions, axis, array.ndim)
    return np.where(is_inside, items, fill) if mode == "constant" else items


def _folded(positions: Any, length: Any, mode: str) -> Any:
    """The positions in an array that those outside it repeat."""
    if mode == "nearest" or length == 1:
        return np.clip(positions, 0, length - 1)
    if mode == "wrap":
        return positions % length
    repeats_edge = int(mode == "reflect")
    period = 2 * (length - 1 + repeats_edge)
    positions = positions % period
    return np.minimum(positions, period - repeats_edge - positions)


def correlated(array: Any, weights: Any, skips_zeros: bool = False, count: Any = None) -> Any:
    """A sum for each place where the weights fit inside. Both have one dtype and as many axes.

    With `skips_zeros`, a NaN or an infinity under a weight of zero has no effect. Of weights
    that lie along one axis, only the first `count` are used.
    """
    shape = [n - m + 1 for n, m in zip(array.shape, weights.shape, strict=True)]
    if known.is_constant(weights) and count is None:
        places = np.argwhere(weights != 0 if skips_zeros else np.ones(weights.shape))
        if len(places) <= _MOST_UNROLLED:
            return _term_by_term(array, weights, places.tolist(), shape)
        skips_zeros = len(places) < weights.size
    result = np.empty(shape, array.dtype)

    def add_terms(total: Any, corner: tuple[Any, ...], place: tuple[Any, ...]) -> Any:
        if len(place) == array.ndim:
            item = array[tuple([at + by for at, by in zip(corner, place, strict=True)])]
            if skips_zeros:  # A finite item stays, for the gradient by its weight.
                item = np.where((weights[place] != 0) | np.isfinite(item), item, 0)[()]
            return total + weights[place] * item
        if weights.shape[len(place)] == 1:
            return add_terms(total, corner, (*place, 0))
        for by in range(weights.shape[len(place)] if count is None else count):
            set_loop_options(unroll=False)
            total = add_terms(total, corner, (*place, by))
        return total

    def fill(corner: tuple[Any, ...]) -> None:
        if len(corner) == array.ndim:
            result[corner] = add_terms(array.dtype.type(0), corner, ())
            return
        for at in range(shape[len(corner)]):
            set_loop_options(unroll=False)
            fill((*corner, at))

    fill(())
    return result


def _term_by_term(array: Any, weights: Any, places: list[list[int]], shape: list[Any]) -> Any:
    total = np.zeros(shape, array.dtype)
    for place in places:
        set_loop_options(unroll=True)
        window = tuple([slice(by, by + n) for by, n in zip(place, shape, strict=True)])
        total = total + weights[tuple(place)] * array[window]
    return total
