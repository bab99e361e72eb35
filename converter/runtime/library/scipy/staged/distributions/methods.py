"""What all families share: their arguments, their location and scale, and the edges of a support.

A formula never sees a point outside its support, or an invalid parameter. Its result there would
be dropped, but its slope could be NaN, and zero times that is NaN too.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from converter.runtime.library.random.draws.common import shape_of
from converter.runtime.library.scipy.staged.distributions import continuous, discrete

IS_CONVERTED = True
#: By SciPy's class, of which each frozen distribution has an instance of its own.
_FAMILIES: dict[type, Any] = {
    type(getattr(stats, family.__name__)): family()
    for family in (*continuous.FAMILIES, *discrete.FAMILIES)
}
#: What each method gives below the support, and above it.
_OUTSIDE = {
    **dict.fromkeys(["pdf", "pmf"], (0.0, 0.0)),
    **dict.fromkeys(["logpdf", "logpmf"], (-np.inf, -np.inf)),
    "cdf": (0.0, 1.0),
    "logcdf": (-np.inf, 0.0),
    "sf": (1.0, 0.0),
    "logsf": (0.0, -np.inf),
}


class Member(NamedTuple):
    """One distribution of a family, or an array of them."""

    family: Any
    shapes: list[Any]
    loc: Any
    scale: Any


def member_of(distribution: Any, args: Any, keywords: dict[str, Any]) -> Member | None:
    """None if SciPy must take the call, if only to say what is wrong with it."""
    family = _FAMILIES.get(type(distribution))
    if family is None:
        return None
    stock = getattr(stats, type(family).__name__)
    if (distribution.a, distribution.b) != (stock.a, stock.b):
        return None
    names = [*family.shapes, "loc"]
    if isinstance(family, continuous.Continuous):
        names.append("scale")
    if len(args) > len(names) or not set(keywords) <= set(names[len(args) :]):
        return None
    given = {"loc": 0, "scale": 1, **dict(zip(names, args, strict=False)), **keywords}
    if not set(names) <= set(given) or not np.isnan(distribution.badvalue):
        return None
    *shapes, loc, scale = [np.asarray(given[name]) for name in (*family.shapes, "loc", "scale")]
    return Member(family, shapes, loc, scale) if are_real(*shapes, loc, scale) else None


def are_real(*arrays: Any) -> bool:
    return all(array.dtype.kind in "biuf" and array.dtype.itemsize <= 8 for array in arrays)


def _made_valid(member: Member) -> tuple[Any, list[Any], Any]:
    """Where the parameters are valid, and the shapes and the scale with stand-ins elsewhere."""
    family, has_scale = member.family, member.scale > 0
    shapes = [shape.astype(np.float64) for shape in member.shapes]
    has_shapes = family.is_valid(*shapes)
    pairs = zip(shapes, family.shapes.values(), strict=True)
    shapes = [np.where(has_shapes, shape, usual) for shape, usual in pairs]
    return has_shapes & has_scale, shapes, np.where(has_scale, member.scale, 1)


def at_point(member: Member, method: str, x: Any) -> Any:
    family, (is_valid, shapes, scale) = member.family, _made_valid(member)
    offset = x - member.loc
    z = (offset / scale).astype(np.float64)
    low, high = family.support(*shapes)
    if method in ("pdf", "logpdf") and not family.is_open:
        is_inside = (low <= z) & (z <= high)
        is_valid = is_valid & ~((z == np.inf) & family.is_nan_at_infinity(*shapes))
    else:
        is_inside = (low < z) & (z < high)
    # An infinite offset would give the scale a slope of NaN.
    is_moved = is_inside & np.isfinite(z)
    moved = (np.where(is_moved, offset, 0) / scale).astype(np.float64)
    value = getattr(family, method)(np.where(is_moved, moved, family.inner_point(*shapes)), *shapes)
    if method == "pdf":
        value = value / scale
    elif method == "logpdf":
        value = value - np.log(scale.astype(np.result_type(scale, np.float32)))
    below, above = _OUTSIDE[method]
    value = np.where(is_moved, value, np.where(z >= high, above, below))
    return np.where(is_valid & (z == z), value, np.nan)[()]


def at_count(member: Member, method: str, k: Any) -> Any:
    family, (is_valid, shapes, _) = member.family, _made_valid(member)
    k = (k - member.loc).astype(np.float64)
    (low, high), whole = family.support(*shapes), np.floor(k)
    if method in ("pmf", "logpmf"):
        is_inside = (low <= k) & (k <= high) & (k == whole)
    else:
        is_inside = (low <= k) & (k < high)
    value = getattr(family, method)(np.where(is_inside, whole, low), *shapes)
    below, above = _OUTSIDE[method]
    value = np.where(is_inside, value, np.where(k >= high, above, below))
    value = np.where(is_valid & (k == k), value, np.nan)
    if method == "logcdf":  # SciPy's is zero beyond the support even if a parameter is invalid.
        value = np.where(k >= family.support(*member.shapes)[1], 0.0, value)
    return value[()]


def quantile(member: Member, method: str, q: Any) -> Any:
    family, (is_valid, shapes, scale) = member.family, _made_valid(member)
    q = q.astype(np.float64)
    is_inside = (0 < q) & (q < 1)
    z = getattr(family, method)(np.where(is_inside, q, 0.5), *shapes)
    low, high = family.support(*shapes)
    z = np.where(is_inside, z, np.where(q == (method == "isf"), low, high))
    is_finite = np.isfinite(z)
    value = np.where(is_finite, np.where(is_finite, z, 0.0) * scale, z) + member.loc
    return np.where(is_valid & (0 <= q) & (q <= 1), value, np.nan)[()]


def generator_for(distribution: Any, random_state: Any) -> Any:
    if random_state is None:
        return distribution.random_state
    if random_state is np.random:
        return np.random
    is_seed = isinstance(random_state, (int, np.integer))
    return np.random.RandomState(random_state) if is_seed else random_state


def _trimmed(array: Any) -> Any:
    """SciPy drops a parameter's leading axes of one item before it draws."""
    while array.ndim and len(array) == 1:
        array = array[0, ...]
    return array


def draws(member: Member, size: Any, generator: Any) -> Any:
    family = member.family
    *shapes, loc, scale = [_trimmed(x) for x in (*member.shapes, member.loc, member.scale)]
    size = shape_of(size, *shapes, loc, scale)
    if not np.all(family.is_valid(*shapes) & (scale >= 0)):
        raise ValueError(
            f"Domain error in arguments: the scale or a shape of `{type(family).__name__}` is "
            "outside its range."
        )
    shapes = [shape[()] for shape in shapes]
    if isinstance(family, discrete.Discrete):
        counts = family.draw(generator, size or None, *shapes) + loc
        return counts.astype(np.int64) if size else int(counts)
    if np.all(scale == 0):  # The stream stays where it is.
        return loc * np.ones(size or ())
    return np.asarray(family.draw(generator, size or None, *shapes)) * scale + loc
