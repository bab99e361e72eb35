"""Samples and shuffles of what is given."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.numpy.rows import for_each_row
from converter.runtime.library.random.draws import integers, values
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import (
    each,
    running_sums,
    shape_of,
    unit,
    without_gradient,
)
from converter.runtime.library.random.draws.sources import Source, is_legacy

IS_CONVERTED = True


def choice(
    source: Source, a: Any, size: Any, replace: Any, p: Any, axis: Any = 0, shuffle: Any = True
) -> Any:
    bits, shape = source.bits, shape_of(size)
    count = 1
    for length in shape or ():
        count = count * length
    pool, population = _population(a, axis, is_legacy(source))
    if population <= 0 and count != 0:
        wanted = "must be a positive integer" if pool is None else "cannot be empty"
        raise ValueError(f"a {wanted} unless no samples are taken")
    weights = None if p is None else _weights(p, population)
    if not replace:
        chosen = _distinct(source, population, count, weights, shuffle)
        if shape is None:
            chosen = int(chosen[0])
        elif len(shape) != 1:
            chosen = chosen.reshape(shape)
    elif weights is None:
        is_masked = is_legacy(source)
        chosen = integers.between(bits, 0, population, shape, int, is_closed=0, is_masked=is_masked)
    else:
        chosen = each(_weighted, shape, np.int64, (bits, _cumulative(weights)))
    return chosen if pool is None else _taken(pool, chosen, shape, axis)


def _population(a: Any, axis: Any, is_flat: bool) -> tuple[Any, Any]:
    """What is chosen from, if more than numbers below a bound, and how many there are."""
    if isinstance(a, int):
        return None, operator.index(a)
    pool = np.asarray(a)
    if pool.ndim == 0:
        if pool.dtype.kind not in "iub":
            raise ValueError("a must be a sequence or an integer")
        return None, int(pool)
    if is_flat and pool.ndim != 1:
        raise ValueError("a must be 1-dimensional")
    return pool, pool.shape[axis]


def _taken(pool: Any, chosen: Any, shape: Any, axis: Any) -> Any:
    if pool.dtype.kind not in "biufc":
        if shape is not None or pool.ndim > 1:
            values.refuse(f"An array of {pool.dtype}", "Choose positions, or one item at a time.")
        return tuple(pool)[chosen]
    if pool.ndim > 1:
        return np.take(pool, chosen, axis)
    return pool[chosen] if shape is None else np.asarray(pool[chosen])


def _weights(p: Any, population: Any) -> Any:
    precision = np.finfo(np.float64).eps
    if isinstance(p, np.ndarray) and p.dtype.kind == "f":
        precision = max(precision, np.finfo(p.dtype).eps)
    count, weights = len(p), np.asarray(p, np.float64)
    if weights.ndim != 1:
        raise ValueError("p must be 1-dimensional")
    if count != population:
        raise ValueError("a and p must have same size")
    total = weights.sum()
    if total != total:
        raise ValueError("Probabilities contain NaN")
    if np.any(weights < 0):
        raise ValueError("Probabilities are not non-negative")
    if abs(total - 1.0) > float(precision) ** 0.5:
        raise ValueError("Probabilities do not sum to 1")
    return weights


def _cumulative(weights: Any) -> Any:
    sums = running_sums(weights)
    total = sums[-1]
    return sums / (total if values.is_constant(total) else without_gradient(total, total))


def _weighted(bits: Bits, cumulative: Any) -> Any:
    return int(np.searchsorted(cumulative, unit(bits), side="right"))


def _distinct(source: Source, population: Any, count: Any, weights: Any, shuffle: Any) -> Any:
    if count > population:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    if weights is not None:
        return _distinct_by_weight(source.bits, weights, count)
    if is_legacy(source):
        return order(source.bits, population)[np.arange(count)]
    # These are the sizes at which NumPy changes its method.
    if count > 200 and population > 10_000 and count > population // (50 if shuffle else 20):
        return _end_of_shuffle(source.bits, population, count)
    chosen = _floyds_sample(source.bits, population, count)
    if shuffle:
        _swap_about(source.bits, chosen, is_masked=False)
    return chosen


def _distinct_by_weight(bits: Bits, weights: Any, count: Any) -> Any:
    """Each round draws as many as are missing from those that are left, and drops the repeats."""
    if np.count_nonzero(weights > 0) < count:
        raise ValueError("Fewer non-zero entries in p than size")
    left, chosen, found = weights.copy(), np.zeros(count, np.int64), 0
    while found < count:
        set_loop_options(unroll=False)
        cumulative = _cumulative(left)
        for _ in range(count - found):
            set_loop_options(unroll=False)
            at = _weighted(bits, cumulative)
            if left[at] > 0:
                left[at], chosen[found] = 0.0, at
                found += 1
    return chosen


def slot(keys: Any, key: Any) -> Any:
    """Where a key is or belongs, in a hash table that is -1 where it is free."""
    at = key % len(keys)
    while keys[at] != -1 and keys[at] != key:
        at = (at + 1) % len(keys)
    return at


def _floyds_sample(bits: Bits, population: Any, count: Any) -> Any:
    chosen, seen = np.zeros(count, np.int64), np.full(2 * count + 1, -1)
    for at in range(count):
        set_loop_options(unroll=False)
        highest = population - count + at
        drawn = integers.up_to(bits, highest, is_masked=False, population=population)
        if seen[slot(seen, drawn)] == drawn:
            drawn = highest
        chosen[at] = seen[slot(seen, drawn)] = drawn
    return chosen


def _end_of_shuffle(bits: Bits, population: Any, count: Any) -> Any:
    """The last items of a shuffled range. Only those that have moved are kept, in a hash table."""
    chosen, places = np.zeros(count, np.int64), np.full(2 * count + 1, -1)
    items = np.zeros(len(places), np.int64)
    for done in range(count):
        set_loop_options(unroll=False)
        last = population - 1 - done
        other = integers.up_to(bits, last, is_masked=False, population=population)
        lasts, others = slot(places, last), slot(places, other)
        chosen[count - 1 - done] = items[others] if places[others] == other else other
        items[others] = items[lasts] if places[lasts] == last else last
        places[others] = other
    return chosen


def _swap_about(bits: Bits, items: Any, *, is_masked: bool = True) -> None:
    """Fisher and Yates's shuffle of a flat array."""
    count = len(items)
    for last in range(count - 1, 0, -1):
        set_loop_options(unroll=False)
        other = integers.up_to(bits, last, is_masked=is_masked, population=count)
        items[last], items[other] = items[other], items[last]


def order(bits: Bits, count: Any) -> Any:
    """The positions that the items come from, in a shuffle of so many."""
    positions = np.arange(count)
    _swap_about(bits, positions)
    return positions


def shuffle(bits: Bits, x: Any, axis: Any = 0) -> None:
    count = len(x)
    if not isinstance(x, np.ndarray):
        if axis != 0:
            raise NotImplementedError("Axis argument is only supported on ndarray objects")
        _shuffle_list(bits, x, count)
        return
    axis = normalize_axis_index(axis, x.ndim)
    if x.ndim == 1:
        _swap_about(bits, x)
    elif x.size:
        x[...] = np.take(x, order(bits, x.shape[axis]), axis)


def _shuffle_list(bits: Bits, x: Any, count: Any) -> None:
    if not values.is_constant(count):
        _swap_about(bits, x)
        return
    positions, items = order(bits, count), tuple(x)
    if values.are_alike_numbers(items):
        shuffled = np.array(items)[positions].tolist()
    else:
        shuffled = [items[at] for at in positions.tolist()]
    for at in range(count):
        set_loop_options(unroll=True)
        x[at] = shuffled[at]


def permutation(source: Source, x: Any, axis: Any = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        positions = order(source.bits, int(x))
        is_promoted = is_legacy(source) and isinstance(x, np.uint64)
        return positions.astype(np.float64) if is_promoted else positions
    items = np.asarray(x)
    if is_legacy(source) and not items.ndim:
        raise IndexError("x must be an integer or at least 1-dimensional")
    axis = normalize_axis_index(axis, items.ndim)
    return items[(slice(None),) * axis + (order(source.bits, items.shape[axis]),)]


def permuted(bits: Bits, x: Any, axis: Any, out: Any) -> Any:
    x = np.asarray(x)
    if out is None:
        out = x.copy(order="K")
    else:
        if not isinstance(out, np.ndarray):
            raise TypeError("out must be a numpy array")
        if out.shape != x.shape:
            raise ValueError("out must have the same shape as x")
        np.copyto(out, x, casting="safe")
    if axis is not None:
        for_each_row(lambda row: _swap_about(bits, row), np.moveaxis(out, axis, -1))
    elif out.ndim < 2:
        shuffle(bits, out)
    else:
        in_memory = out.T if np.isfortran(out) else out
        items = in_memory.flatten()
        _swap_about(bits, items)
        in_memory[...] = items.reshape(in_memory.shape)
    return out
