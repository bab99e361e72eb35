"""B-splines: their values, and the one that passes through given points."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate, linalg

from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import along, known
from converter.runtime.library.scipy.staged.along import require
from converter.runtime.library.scipy.staged.pieces import (
    as_points,
    beside,
    piece_of,
    placed,
    wrapped,
)

IS_CONVERTED = True
_NAMED_ENDS = {"clamped": [(1, 0.0)], "natural": [(2, 0.0)]}


def _basis(knots: Any, degree: int, points: Any, nu: int) -> tuple[Any, list[Any]]:
    """The first B-spline that is not zero at each point, and the values from that one on."""
    piece = piece_of(knots, points, degree, len(knots) - degree - 2)
    near = {by: knots[piece + by] for by in range(1 - degree, degree + 1)}
    values = [np.full(points.shape, float(nu <= degree))]
    # The recurrence of Cox and de Boor. Its last steps differentiate.
    for level in range(1, degree + 1):
        raised: list[Any] = [0.0]
        for at, value in enumerate(values):
            left, right = near[at + 1 - level], near[at + 1]
            share = value / np.where(right == left, np.inf, right - left)
            is_slope = level > degree - nu
            falling, rising = (-level, level) if is_slope else (right - points, points - left)
            raised = [*raised[:-1], raised[-1] + share * falling, share * rising]
        values = raised
    return piece - degree, values


def _values(knots: Any, c: Any, degree: int, points: Any, nu: int) -> Any:
    first, basis = _basis(knots, degree, points, nu)
    return sum([c[first + by] * beside(value, c.ndim - 1) for by, value in enumerate(basis)])


@replaces("scipy.interpolate.BSpline.__call__")
def evaluate(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    knots, c, points, (degree, nu) = self.t, self.c, as_points(x), known.fixed(self.k, nu)
    require(nu >= 0)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    start, stop = knots[degree], knots[len(knots) - degree - 1]
    if extrapolate == "periodic":
        points, extrapolate = wrapped(points, start, stop), False
    is_defined = ~np.isnan(points) if extrapolate else (points >= start) & (points <= stop)
    values = np.where(beside(is_defined, c.ndim - 1), _values(knots, c, degree, points, nu), np.nan)
    return placed(values, points.ndim, self.axis)


# `UnivariateSpline` calls the second.
@replaces("scipy.interpolate.splev", "scipy.interpolate._fitpack_impl.splev")
def splev(x: Any, tck: Any, der: Any = 0, ext: Any = 0) -> Any:
    require(not isinstance(tck, interpolate.BSpline))
    knots, c, degree = tck
    if np.ndim(c[0]):  # A curve, with coefficients for each coordinate.
        return [splev(x, (knots, row, degree), der, ext) for row in c]
    knots, c, points = as_points(knots), as_points(c), as_points(x)
    degree, der, ext = known.fixed(degree, der, ext)
    require(0 <= der <= degree and ext in ((0, 1, 2) if der else (0, 1, 2, 3)) and points.size)
    start, stop = knots[degree], knots[len(knots) - degree - 1]
    is_outside = (points < start) | (points > stop)
    if ext == 2 and is_outside.any():
        raise ValueError("Found x value not in the domain")
    values = _values(knots, c, degree, np.clip(points, start, stop) if ext == 3 else points, der)
    return np.where(is_outside & (ext == 1), 0.0, values)


def _conditions(end: Any) -> list[tuple[int, Any]]:
    """The order and the value of each derivative that is given at one end."""
    given = [] if end is None else _NAMED_ENDS[end] if isinstance(end, str) else end
    return [(known.fixed(order)[0], value) for order, value in given]


def _knots(x: Any, degree: int, has_conditions: bool) -> Any:
    if has_conditions:
        inner = x[1:-1]
    else:  # As many are left out at the ends as there would be conditions.
        sites, skipped = x if degree % 2 else (x[1:] + x[:-1]) / 2, (degree + 1) // 2
        inner = sites[skipped : len(sites) - skipped]
    return np.concatenate([np.full(degree + 1, x[0]), inner, np.full(degree + 1, x[-1])])


@replaces("scipy.interpolate.make_interp_spline")
def make_interp_spline(
    x: Any,
    y: Any,
    k: Any = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: Any = 0,
    check_finite: bool = True,
) -> Any:
    x, y, (degree,) = as_points(x), np.asarray(y), known.fixed(k)
    axis, dtype = along.axis_of(y, axis), np.promote_types(y.dtype, np.float64)
    y, bc_type = np.moveaxis(y, axis, 0), None if bc_type == "not-a-knot" else bc_type
    ends = (bc_type, bc_type) if bc_type is None or isinstance(bc_type, str) else bc_type
    left, right = [_conditions(end) for end in ends]
    require(degree > 1 and t is None and x.ndim == 1 and len(x) == len(y) and y.size)
    require(len(left + right) == degree - 1 and len(x) > 1 or not left + right and len(x) > degree)
    require(all(0 < order <= degree for order, _ in left + right))
    if check_finite and not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("Array must not contain infs or nans.")
    if (x[1:] == x[:-1]).any():
        raise ValueError("Expect x to not have duplicates")
    if (x[1:] < x[:-1]).any():
        raise ValueError("Expect x to be a 1D strictly increasing sequence.")
    knots = _knots(x, degree, bool(left + right))
    count, row = len(knots) - degree - 1, 0
    band, wanted = np.zeros((2 * degree + 1, count)), np.empty((count, *y.shape[1:]), dtype)
    equations = (
        [(x[:1], *each) for each in left] + [(x, 0, y)] + [(x[-1:], *each) for each in right]
    )
    for points, order, values in equations:
        first, basis = _basis(knots, degree, points, order)
        rows = row + np.arange(len(points))
        for by, value in enumerate(basis):
            band[degree + rows - first - by, first + by] = value
        wanted[row : row + len(points)] = values
        row += len(points)
    columns = wanted if y.ndim == 1 else wanted.reshape(count, -1)
    c = linalg.solve_banded((degree, degree), band, columns, check_finite=False)
    return interpolate.BSpline.construct_fast(knots, c.reshape(wanted.shape), degree, axis=axis)
