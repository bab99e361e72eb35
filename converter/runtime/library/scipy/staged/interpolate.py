"""`scipy.interpolate`. SciPy's own Python makes the objects. These stand for its C."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from scipy import interpolate

from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import bsplines, known  # noqa: F401
from converter.runtime.library.scipy.staged.along import require
from converter.runtime.library.scipy.staged.pieces import (
    as_points,
    beside,
    piece_of,
    placed,
    wrapped,
)

IS_CONVERTED = True


def _values(c: Any, breaks: Any, points: Any, nu: int, extrapolate: Any) -> Any:
    """Of a piecewise polynomial. The points' axes come first."""
    if extrapolate == "periodic":
        points, extrapolate = wrapped(points, breaks[0], breaks[-1]), False
    direction = np.where(breaks[-1] >= breaks[0], 1.0, -1.0)
    rising, along_it = breaks * direction, points * direction
    piece = piece_of(rising, along_it, 0, len(breaks) - 2)
    offset, degree = beside(points - breaks[piece], c.ndim - 2), known.fixed(len(c))[0] - 1
    total, power = np.zeros((*points.shape, *c.shape[2:]), c.dtype), 1.0
    for exponent in range(nu, degree + 1):
        total = total + c[degree - exponent][piece] * power * float(math.perm(exponent, nu))
        power = power * offset
    is_inside = (along_it >= rising[0]) & (along_it <= rising[-1])
    is_defined = ~np.isnan(points) if extrapolate else is_inside
    return np.where(beside(is_defined, c.ndim - 2), total, np.nan)


def _require_powers(polynomial: Any) -> None:
    """Bernstein's basis shares methods with the basis of powers, and so may a subclass."""
    require(type(polynomial)._evaluate is interpolate.PPoly._evaluate)


@replaces("scipy.interpolate.PPoly.__call__")
def evaluate(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    _require_powers(self)
    points, (nu,) = as_points(x), known.fixed(nu)
    require(nu >= 0)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    return placed(_values(self.c, self.x, points, nu, extrapolate), points.ndim, self.axis)


def _integrated(c: Any, breaks: Any) -> Any:
    """The coefficients of the integral from the first break."""
    count = known.fixed(len(c))[0]
    raised = c / beside(np.arange(count, 0, -1), c.ndim - 1)
    widths, areas = beside(np.diff(breaks), c.ndim - 2), np.zeros_like(c[0])
    for row in range(count):
        areas = (areas + raised[row]) * widths
    before = np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas[:-1], 0)])
    return np.concatenate([raised, before[None]])


@replaces("scipy.interpolate.PPoly.antiderivative")
def antiderivative(self: Any, nu: Any = 1) -> Any:
    (nu,), c = known.fixed(nu), self.c
    require(nu > 0)
    for _ in range(nu):
        c = _integrated(c, self.x)
    extrapolate = False if self.extrapolate == "periodic" else self.extrapolate
    return self.construct_fast(c, self.x, extrapolate, self.axis)


@replaces("scipy.interpolate.PPoly.integrate")
def integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Any:
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    breaks, ends = self.x, as_points([a, b])
    require(ends.ndim == 1)
    c, periods = _integrated(self.c, breaks), 0.0
    if extrapolate == "periodic":
        turns, rest = np.divmod(ends - breaks[0], breaks[-1] - breaks[0])
        periods = (turns[1] - turns[0]) * _values(c, breaks, breaks[-1:], 0, True)[0]
        ends = breaks[0] + rest
    if np.isnan(ends).any():
        raise ValueError("Integral bounds not in order")
    values = _values(c, breaks, ends, 0, bool(extrapolate))
    return np.asarray(values[1] - values[0] + periods)


@replaces("scipy.interpolate.RegularGridInterpolator")
def with_traced_grid(
    points: Any, values: Any, method: str = "linear", *args: Any, **kwargs: Any
) -> Any:
    """SciPy's own Python lists the axes that descend, and a list of axes cannot be traced."""
    require(not known.is_constant(points) and method in ("linear", "nearest"))
    grid, values = [as_points(knots, copy=False) for knots in points], np.asarray(values)
    require(all(knots.ndim == 1 and len(knots) > 1 for knots in grid))
    for axis, knots in enumerate(grid):
        if knots[0] > knots[-1]:  # Not `np.where`: SciPy's object shares these arrays' memory.
            grid[axis], values = knots[::-1], np.flip(values, axis)
        if not (np.diff(grid[axis]) > 0).all():
            raise ValueError(f"The points in dimension {axis} must be strictly monotonic")
    blanks = [np.arange(float(n)) for n in known.fixed(*map(len, grid))]
    made = interpolate.RegularGridInterpolator(blanks, values, method, *args, **kwargs)
    setattr(made, "_grid" if hasattr(made, "_grid") else "grid", tuple(grid))
    return made


def _coordinates(xi: Any, count: int) -> list[Any]:
    """One array for each axis of a grid, in the shape of the points."""
    if isinstance(xi, tuple) and len(xi) > 1:
        require(len(xi) == count)
        return list(np.broadcast_arrays(*[as_points(each) for each in xi]))
    points = as_points(xi[0] if isinstance(xi, tuple) else xi)
    points = points.reshape(-1, count) if points.ndim == 1 else points
    require(points.shape[-1] == count)
    return [points[..., axis] for axis in range(count)]


@replaces("scipy.interpolate.RegularGridInterpolator.__call__")
def on_grid(self: Any, xi: Any, method: str | None = None, *, nu: Any = None) -> Any:
    method, grid, values = self.method if method is None else method, self.grid, self.values
    require(method in ("linear", "nearest") and nu is None and isinstance(values, np.ndarray))
    require(all(len(knots) > 1 for knots in grid))
    extra, neighbours, is_outside, is_nan = values.ndim - len(grid), [], np.False_, np.False_
    for axis, (knots, points) in enumerate(zip(grid, _coordinates(xi, len(grid)), strict=True)):
        is_outside = is_outside | (points < knots[0]) | (points > knots[-1])
        is_nan = is_nan | np.isnan(points)
        if self.bounds_error and (is_outside | is_nan).any():
            raise ValueError(f"One of the requested xi is out of bounds in dimension {axis}")
        cell = piece_of(knots, points, 0, len(knots) - 2)
        share = (points - knots[cell]) / (knots[cell + 1] - knots[cell])
        neighbours.append([(cell, 1 - share), (cell + 1, share)])
    if method == "nearest":
        result = values[tuple([cell + (share > 0.5) for (cell, _), (_, share) in neighbours])]
    else:
        result = 0.0
        for corner in itertools.product(*neighbours):
            weight = math.prod([share for _, share in corner])
            result = result + values[tuple([cell for cell, _ in corner])] * beside(weight, extra)
    if not self.bounds_error and self.fill_value is not None:
        fill = np.asarray(self.fill_value).astype(result.dtype)
        result = np.where(beside(is_outside, extra), fill, result)
    return np.where(beside(is_nan, extra), np.nan, result)


@replaces("scipy.interpolate.interpn")
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Any:
    require(method in ("linear", "nearest"))
    return interpolate.RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
