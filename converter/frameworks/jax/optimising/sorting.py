"""JAX's sort and its total order, written with the primitives that a kernel has."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from converter.backends.values import Values


def in_total_order(x: Any) -> Any:
    """Integers that compare as IEEE 754's total order has the floats do."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    bits = lax.bitcast_convert_type(x, jnp.dtype(f"int{8 * x.dtype.itemsize}"))
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _sorting_key(x: Any) -> Any:
    """The two zeros are equal, and each NaN comes last."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    key = in_total_order(jnp.where(x == 0, jnp.zeros_like(x), x))
    return jnp.where(x != x, np.iinfo(key.dtype).max, key)


def sort(params: dict[str, Any], *arrays: Any) -> Values:
    axis, count = params["dimension"], params["num_keys"]
    moved = [jnp.moveaxis(array, axis, -1) for array in arrays]
    shape = moved[0].shape
    if not moved[0].size or shape[-1] == 1:
        return list(arrays)

    def sort_row(row: Values) -> Values:
        order = _order([*map(_sorting_key, row[:count])])
        return [jnp.take(array, order, mode="clip") for array in row]

    if len(shape) == 1:
        return sort_row(moved)
    rows = lax.map(sort_row, [array.reshape(-1, shape[-1]) for array in moved])
    return [jnp.moveaxis(array.reshape(shape), -1, axis) for array in rows]


def search(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """`searchsorted`. JAX's own needs the length of `a`."""
    if type(length := a.shape[0]) is int or a.dtype != v.dtype or a.dtype.kind not in "iuf":
        return jnp.searchsorted(a, v, side, sorter)
    keys = a if sorter is None else a[sorter]

    def place_of(item: Any) -> Any:
        def halve(span: tuple[Any, Any]) -> tuple[Any, Any]:
            low, high = span
            middle = (low + high) >> 1
            key = _sorting_key(
                lax.dynamic_index_in_dim(keys, middle, 0, False, allow_negative_indices=False)
            )
            is_after = key < item if side == "left" else key <= item
            return lax.select(is_after, middle + 1, low), lax.select(is_after, high, middle)

        ends = np.int64(0), lax.convert_element_type(length, np.int64)
        return lax.while_loop(lambda span: span[0] < span[1], halve, ends)[0]

    return lax.map(place_of, _sorting_key(jnp.ravel(v))).reshape(v.shape)


def _order(keys: Values) -> Any:
    """A stable merge sort, with no branch on the data."""
    length = keys[0].shape[0]

    def item(array: Any, at: Any) -> Any:
        return lax.dynamic_index_in_dim(array, at, keepdims=False, allow_negative_indices=False)

    def merge_runs(level: Any, source: Values) -> Values:
        width = lax.shift_left(jnp.ones_like(level), level)

        def merge(pair: Any, target: Values) -> Values:
            low = 2 * width * pair
            middle, high = jnp.minimum(low + width, length), jnp.minimum(low + 2 * width, length)

            def step(at: Any, state: tuple[Any, Values]) -> tuple[Any, Values]:
                left, target = state
                right = at - left + middle
                pairs = [(item(array, left), item(array, right)) for array in source]
                is_less = jnp.bool_(False)
                for x, y in pairs[-2::-1]:
                    is_less = (y < x) | (y == x) & is_less
                takes_right = (left >= middle) | (right < high) & is_less
                return left + ~takes_right, [
                    lax.dynamic_update_index_in_dim(
                        array, lax.select(takes_right, y, x), at, 0, allow_negative_indices=False
                    )
                    for array, (x, y) in zip(target, pairs, strict=True)
                ]

            merged: Values = lax.fori_loop(low, high, step, (low, target))[1]
            return merged

        pairs = lax.shift_right_logical(length - 1 + 2 * width, level + 1)
        merged: Values = lax.fori_loop(0, pairs, merge, [*map(jnp.zeros_like, source)])
        return merged

    levels = (length - 1).bit_length() if type(length) is int else 64 - lax.clz(length - 1)
    return lax.fori_loop(0, levels, merge_runs, [*keys, jnp.arange(length)])[-1]
