"""What the piecewise functions share: finding a point's piece, and the axes of their values."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.scipy.staged import known
from converter.runtime.library.scipy.staged.along import require

IS_CONVERTED = True
_FEW_BREAKS = 64


def as_points(x: Any, copy: bool = True) -> Any:
    points = np.asarray(x)
    require(points.dtype.kind in "biuf")
    return points.astype(np.float64, copy=copy)


def piece_of(breaks: Any, points: Any, first: Any, last: Any) -> Any:
    """A break belongs to the piece on its right. The outer pieces have no end."""
    if known.is_constant(breaks, points) or not points.ndim or len(breaks) <= _FEW_BREAKS:
        return _searched(breaks, points, first, last)
    # Points tend to come in order, and then most lie in the piece of the one before.
    flat, pieces, piece = points.ravel(), np.empty(points.size, np.int64), np.int64(first)
    for at in range(len(flat)):
        set_loop_options(unroll=False)
        if not breaks[piece] <= flat[at] < breaks[piece + 1]:
            piece = _searched(breaks, flat[at], first, last)
        pieces[at] = piece
    return pieces.reshape(points.shape)


def _searched(breaks: Any, points: Any, first: Any, last: Any) -> Any:
    return np.clip(np.searchsorted(breaks, points, "right") - 1, first, last)


def wrapped(points: Any, start: Any, stop: Any) -> Any:
    return start + (points - start) % (stop - start)


def beside(array: Any, count: int) -> Any:
    """With so many more axes at the end, to broadcast against values that are arrays."""
    return np.asarray(array)[(..., *[None] * count)]


def placed(values: Any, count: int, axis: int) -> Any:
    """The leading axes, which are the points', moved to where the data had theirs."""
    return np.moveaxis(values, list(range(count)), list(range(axis, axis + count)))
