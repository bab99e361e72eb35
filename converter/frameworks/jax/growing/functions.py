"""JAX's functions whose result has a size that depends on traced data."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.frameworks.jax import routines, types
from converter.frameworks.jax.growing.dimensions import masked, taken
from converter.runtime.core import checks
from converter.runtime.values.growing import arrays, lengths
from converter.runtime.values.growing.arrays import Padded
from converter.sizes import dims


def is_traced(backend: Backend, value: Any) -> bool:
    return isinstance(value, Padded) or isinstance(value, jax.Array) and backend.is_traced(value)


def _array(value: Any) -> Any:
    value = arrays.operand(value)
    return value if isinstance(value, Padded | jax.Array) else jnp.asarray(value)


def nonzero(backend: Backend, a: Any) -> tuple[Any, ...]:
    if not is_traced(backend, a):
        return tuple(np.nonzero(a))
    if not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    values, own = arrays.parts_of(a)
    if not dims.is_whole(values.size):
        raise arrays.refusal("this mask", "an axis of symbolic size")
    mask = masked(types.unsharded(values).astype(bool), own)
    count = lengths.noted(backend, mask.sum(), mask.size, "nonzero", a)
    flat = routines.true_positions(mask.ravel(), count)
    places = [flat]
    for size in mask.shape[:0:-1]:
        divisor = jnp.asarray(max(size, 1), flat.dtype)
        places[:1] = jax.lax.div(places[0], divisor), jax.lax.rem(places[0], divisor)
    return tuple(arrays.of(backend, at, [count]) for at in places)


def flatnonzero(backend: Backend, a: Any) -> Any:
    return nonzero(backend, _array(a).ravel())[0]


def argwhere(backend: Backend, a: Any) -> Any:
    return arrays.call(jnp.stack, nonzero(backend, a), axis=1)


def compress(backend: Backend, condition: Any, a: Any, axis: int | None = None) -> Any:
    a = _array(a)
    positions = nonzero(backend, _array(condition))[0]
    return arrays.call(jnp.take, a.ravel() if axis is None else a, positions, axis=axis or 0)


def extract(backend: Backend, condition: Any, arr: Any) -> Any:
    return compress(backend, _array(condition).ravel(), arr)


def delete(backend: Backend, arr: Any, obj: Any, axis: int | None = None) -> Any:
    arr, axis = (_array(arr).ravel(), 0) if axis is None else (_array(arr), axis)
    size, most = arr.shape[axis], arrays.parts_of(arr)[0].shape[axis]
    if type(obj) is not slice and not (obj := _array(obj)).ndim:
        at = lengths.position_in(backend, obj, size, IndexError(arrays.OUT_OF_BOUNDS))
        ranks = jnp.arange(max(most - 1, 0))
        left = lengths.noted(backend, size - 1, len(ranks), "less one", size)
        return arrays.call(jnp.take, arr, arrays.of(backend, ranks + (ranks >= at), [left]), axis)
    everything = arrays.of(backend, jnp.ones(most, bool), [size])
    return compress(backend, arrays.padding_of(backend).written(everything, obj, False), arr, axis)


def repeat(backend: Backend, a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = (_array(a).ravel(), 0) if axis is None else (_array(a), axis)
    size, most = a.shape[axis], arrays.parts_of(a)[0].shape[axis]
    each = arrays.call(jnp.multiply, repeats, arrays.of(backend, jnp.ones(most, int), [size]))
    counts = masked(*arrays.parts_of(each))
    checks.require(backend, (counts < 0).any(), ValueError("repeats may not be negative"))
    total = counts.sum()
    if not jnp.ndim(arrays.parts_of(repeats)[0]) and (bound := lengths.most_of(repeats)):
        total = lengths.noted(backend, total, bound * most)
    length, room = lengths.sized(backend, total, "the result of `repeat`")
    positions = jnp.repeat(jnp.arange(len(counts)), counts, total_repeat_length=room)
    return arrays.call(jnp.take, a, arrays.of(backend, positions, [length]), axis)


def unique(
    backend: Backend,
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    ar = _array(ar)
    rows = ar.ravel() if axis is None else arrays.call(jnp.moveaxis, ar, axis, 0)
    values, (length, *others) = arrays.parts_of(rows)
    if any(other is not None for other in others):
        raise arrays.refusal("`unique`", "a second axis of traced length")
    most, size = len(values), rows.shape[0]
    if not most:
        return jnp.unique(values, return_index, return_inverse, return_counts, axis)
    # Copies of the first row add no value, and come after it.
    filled = taken(values, masked(jnp.arange(most), [length]), 0)
    found, first, inverse = jnp.unique(
        filled, True, True, size=most, axis=None if axis is None else 0
    )
    inverse = inverse.reshape(-1)
    count = lengths.noted(backend, jnp.where(size > 0, inverse.max() + 1, 0), most)
    result = arrays.of(backend, masked(found, [count, *others]), [count, *others])
    results = [result if axis is None else arrays.call(jnp.moveaxis, result, 0, axis)]
    if return_index:
        results.append(arrays.of(backend, first, [count]))
    if return_inverse:
        back = arrays.of(backend, inverse, [length])
        shaped = lambda back, like: back.reshape(like.shape)  # noqa: E731
        results.append(arrays.call(shaped, back, ar) if axis is None else back)
    if return_counts:
        counts = jnp.zeros(most, int).at[inverse].add(masked(jnp.ones(most, int), [length]))
        results.append(arrays.of(backend, counts, [count]))
    return results[0] if len(results) == 1 else tuple(results)


def union1d(backend: Backend, ar1: Any, ar2: Any) -> Any:
    return unique(backend, arrays.call(jnp.append, _array(ar1), _array(ar2)))


def _by_membership(backend: Backend, first: Any, second: Any, invert: bool) -> Any:
    return compress(backend, arrays.call(jnp.isin, first, _array(second), invert=invert), first)


def intersect1d(backend: Backend, ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return _by_membership(backend, unique(backend, ar1), ar2, False)


def setdiff1d(backend: Backend, ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    first = _array(ar1).ravel() if assume_unique else unique(backend, ar1)
    return _by_membership(backend, first, ar2, True)


def bincount(backend: Backend, x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x = _array(x)
    highest = arrays.call(jnp.max, x.astype(int), initial=0)  # JAX counts a negative item as 0.
    needed = jnp.maximum(jnp.where(x.size > 0, highest + 1, 0), minlength)
    length, most = lengths.sized(backend, needed, "the result of `bincount`")
    counts = arrays.call(jnp.bincount, x, weights, length=most)
    return arrays.of(backend, masked(counts, [length]), [length])


def trim_zeros(backend: Backend, filt: Any, trim: str = "fb") -> Any:
    filt = _array(filt)
    if filt.ndim != 1:
        raise arrays.refusal("`trim_zeros`", "more than one axis")
    mask = masked(*arrays.parts_of(filt != 0))
    start = jnp.argmax(mask) if "f" in trim.lower() else 0
    stop = len(mask) - jnp.argmax(mask[::-1]) if "b" in trim.lower() else len(mask)
    return arrays.padding_of(backend).read(filt, slice(start, jnp.where(mask.any(), stop, 0)))


def _with_last_repeated(array: Any) -> Any:
    values, own = arrays.parts_of(array)
    if own[0] is None:
        return values
    return taken(values, jnp.minimum(jnp.arange(max(len(values), 1)), own[0] - 1), 0)


def searchsorted(backend: Backend, a: Any, v: Any, side: str = "left", **options: Any) -> Any:
    a, (values, own) = _array(a), arrays.parts_of(_array(v))
    if options.get("sorter") is not None:
        a = arrays.call(jnp.take, a, options.pop("sorter"))
    found = jnp.searchsorted(_with_last_repeated(a), values, side, **options)
    return arrays.of(backend, jnp.minimum(found, a.shape[0]), own)


def interp(backend: Backend, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = arrays.call(jnp.stack, [_array(xp), _array(fp)])[0], _array(fp)
    checks.require(backend, xp.shape[0] == 0, ValueError("array of sample points is empty"))
    points = _with_last_repeated(xp)
    heights = _with_last_repeated(fp)[: len(points)]
    values, own = arrays.parts_of(_array(x))
    values, ends = masked(values, own), jnp.maximum(xp.shape[0] - jnp.array([2, 1]), 0)
    within = jnp.interp(values, points, heights, left, right)
    # From the last point on, and for a NaN, JAX uses the last interval, which padding would hide.
    beyond = jnp.interp(values, taken(points, ends, 0), taken(heights, ends, 0), left, right)
    result = jnp.where(values < points[-1], within, beyond)
    return arrays.of(backend, masked(result, own), own)


def _require_inexact(what: str, dtype: Any) -> None:
    """Which integers JAX makes of these floats depends on its version, and on their last digits."""
    if dtype is not None and not jnp.issubdtype(dtype, jnp.inexact):
        raise StagingError(
            f"{what} with a traced length and an integer `dtype` cannot be staged. Leave out "
            "`dtype`, and round the result."
        )


def arange(
    backend: Backend, start: Any, stop: Any = None, step: Any = None, dtype: Any = None
) -> Any:
    if stop is None and step is None and lengths.is_known(start):
        return arrays.call(jnp.arange, lengths.sized(backend, start, "`arange`"), dtype=dtype)
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    checks.require(backend, step == 0, ZeroDivisionError("division by zero"))
    natural = jnp.result_type(start, stop, step)
    is_whole = jnp.issubdtype(natural, jnp.integer)
    if is_whole:  # An unsigned distance cannot be negated.
        count = -(-jnp.asarray(stop - start).astype(int) // jnp.asarray(step).astype(int))
    else:
        _require_inexact("`arange` of floats", dtype)
        count = jnp.ceil((stop - start) / step)

    def value_at(rank: Any) -> Any:
        return jnp.asarray(start + step * rank, natural).astype(dtype or natural)

    width = lengths.static_count(start, stop, step)
    if width is not None:
        return value_at(jnp.arange(width))
    length = jnp.maximum(jnp.asarray(count).astype(int), 0)
    if type(start) is int and type(step) is int and step > 0:
        if is_whole and (highest := lengths.most_of(stop)) is not None:
            length = lengths.noted(backend, length, dims.count(start, highest, step))
    return arrays.ByFormula(backend, length, value_at, "`arange`")


def linspace(
    backend: Backend, start: Any, stop: Any, num: Any, endpoint: bool = True, dtype: Any = None
) -> Any:
    checks.require(backend, num < 0, ValueError("Number of samples must be non-negative."))
    if jnp.ndim(start) or jnp.ndim(stop):
        raise arrays.refusal("`linspace`", "ends that are arrays")
    _require_inexact("`linspace`", dtype)

    def value_at(rank: Any) -> Any:
        share = rank / jnp.maximum(num - 1 if endpoint else num, 1)
        value = jnp.asarray(start * (1 - share) + stop * share, jnp.result_type(start, stop, float))
        # These do not depend on the other end, which may be infinite.
        exact = jnp.where(num == 1, start, jnp.where(endpoint & (rank == num - 1), stop, value))
        return exact.astype(dtype or value.dtype)

    return arrays.ByFormula(backend, num, value_at, "`linspace`")
