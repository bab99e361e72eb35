"""Rules for the primitives that move items: reshapes, slices, joins, gathers and scatters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from converter.frameworks.jax.growing.dimensions import Dimensions, is_real, resized, taken
from converter.frameworks.jax.growing.equations import PaddedEquation, rule
from converter.frameworks.jax.growing.trims import trimmed

_MODES = lax.GatherScatterMode


@rule(
    """
    bitcast_convert_type device_put iota random_unwrap random_wrap squeeze stack transpose unstack
    """,
    spreads=False,
)
@rule("broadcast_in_dim")
def _unchanged(step: PaddedEquation) -> Any:
    return step.bind(*step.operands)


def _along(axis: int, rank: int, positions: Any) -> Any:
    return positions.reshape([-1 if at == axis else 1 for at in range(rank)])


def _ranks(step: PaddedEquation, size: Any) -> Any:
    return jnp.arange(step.sizes.capacity(size))


def _runs(sizes: Dimensions, shape: Sequence[Any]) -> list[tuple[Any, int]]:
    """The number of items, true and padded, from each padded axis to the last axis."""
    tails = [shape[axis:] for axis, size in enumerate(shape) if sizes.are_in(size)]
    return [(math.prod(tail), math.prod(sizes.padded_shape(tail))) for tail in tails]


@rule("reshape")
def _reshape(step: PaddedEquation) -> Any:
    sizes, (values,), old, new = step.sizes, step.operands, step.shapes[0], step.result_shape
    if (order := step.params["dimensions"]) is not None:
        values, old = lax.transpose(values, order), tuple(old[axis] for axis in order)
    if _runs(sizes, old) == _runs(sizes, new):  # The padding is in the same places.
        return values.reshape(sizes.padded_shape(new))
    position: Any = jnp.zeros(sizes.padded_shape(new), int)
    for axis, size in enumerate(new):
        position = position * sizes.value(size) + _along(axis, len(new), _ranks(step, size))
    source, stride = jnp.zeros_like(position), 1
    for size, capacity in zip(old[::-1], values.shape[::-1], strict=True):
        position, coordinate = jnp.divmod(position, jnp.maximum(sizes.value(size), 1))
        source, stride = source + coordinate * stride, stride * capacity
    return taken(values.reshape(-1), source, 0)


@rule("rev")
def _reverse(step: PaddedEquation) -> Any:
    (values,) = step.operands
    for axis in step.params["dimensions"]:
        size = step.shapes[0][axis]
        values = taken(values, step.sizes.value(size) - 1 - _ranks(step, size), axis)
    return values


@rule("tile")
def _tile(step: PaddedEquation) -> Any:
    (values,) = step.operands
    for axis, (old, new) in enumerate(zip(step.shapes[0], step.result_shape, strict=True)):
        if old != new:
            values = taken(values, _ranks(step, new) % jnp.maximum(step.sizes.value(old), 1), axis)
    return values


def _part(
    step: PaddedEquation, values: Any, axis: int, start: Any, size: Any, stride: Any = 1
) -> Any:
    if type(start) is int and start == 0 and type(stride) is int and stride == 1:
        return values  # It is cut to size afterwards.
    return taken(values, start + stride * _ranks(step, size), axis)


@rule("slice")
def _slice(step: PaddedEquation) -> Any:
    (values,), value = step.operands, step.sizes.value
    strides = step.params["strides"] or [1] * values.ndim
    for axis, start in enumerate(step.params["start_indices"]):
        size = step.result_shape[axis]
        values = _part(step, values, axis, value(start), size, value(strides[axis]))
    return values


@rule("split")
def _split(step: PaddedEquation) -> Any:
    parts, start, axis = [], 0, step.params["axis"]
    for size in step.params["sizes"]:
        parts.append(_part(step, step.operands[0], axis, step.sizes.value(start), size))
        start = start + size
    return parts


def _clamped(step: PaddedEquation, starts: Sequence[Any], widths: Sequence[Any]) -> list[Any]:
    last = [step.sizes.value(n - width) for n, width in zip(step.shapes[0], widths, strict=True)]
    return [jnp.clip(start.astype(int), 0, end) for start, end in zip(starts, last, strict=True)]


def _with_room(step: PaddedEquation, widths: Sequence[Any], axes: Sequence[int]) -> Any:
    """The first operand, long enough that a padded window is not moved to make it fit."""
    values, sizes = step.operands[0], step.sizes
    shape = list(values.shape)
    for axis in axes:
        if sizes.are_in(widths[axis]) and widths[axis] != step.shapes[0][axis]:
            shape[axis] += sizes.capacity(widths[axis])
    return resized(values, shape)


@rule("dynamic_slice")
def _dynamic_slice(step: PaddedEquation) -> Any:
    widths = step.params["slice_sizes"]
    starts = _clamped(step, [*map(jnp.asarray, step.operands[1:])], widths)
    return step.bind(_with_room(step, widths, range(len(widths))), *starts)


@rule("dynamic_update_slice")
def _dynamic_update_slice(step: PaddedEquation) -> Any:
    update, widths = step.operands[1], step.shapes[1]
    starts = _clamped(step, [*map(jnp.asarray, step.operands[2:])], widths)
    values = _with_room(step, widths, range(len(widths)))
    if any(map(step.sizes.are_in, widths)):
        before = lax.dynamic_slice(values, starts, update.shape)
        update = jnp.where(is_real(update.shape, step.sizes.lengths_of(widths)), update, before)
    return step.bind(values, update, *starts)


@rule("concatenate")
def _concatenate(step: PaddedEquation) -> Any:
    axis, sizes = step.params["dimension"], step.sizes
    joined = step.bind(*step.operands)
    if not any(sizes.are_in(shape[axis]) for shape in step.shapes[:-1]):
        return joined
    start = step.shapes[0][axis]
    for part, shape in zip(step.operands[1:], step.shapes[1:], strict=True):
        joined = lax.dynamic_update_slice_in_dim(joined, part, sizes.value(start), axis)
        start = start + shape[axis]
    return joined


@rule("pad")
def _pad(step: PaddedEquation) -> Any:
    (values, fill), value = step.operands, step.sizes.value
    is_inside: Any = True
    for axis, (before, _, between) in enumerate(step.params["padding_config"]):
        offsets = _ranks(step, step.result_shape[axis]) - value(before)
        source, remainder = jnp.divmod(offsets, value(between) + 1)
        holds_item = (remainder == 0) & (source >= 0) & (source < value(step.shapes[0][axis]))
        is_inside = is_inside & _along(axis, values.ndim, holds_item)
        values = taken(values, source, axis)
    return jnp.where(is_inside, values, fill)


def _within(
    step: PaddedEquation, axes: Sequence[int], widths: Sequence[Any], mode: Any
) -> tuple[Any, Any]:
    """The indices, clipped as the true shape would clip them, and which rows need no clipping."""
    lengths = step.sizes.lengths_of(step.shapes[1])
    indices = trimmed(step.operands[1].astype(int), lengths)
    last = [step.sizes.value(step.shapes[0][axis] - widths[axis]) for axis in axes]
    clipped = trimmed(jnp.clip(indices, 0, jnp.array(last, int)), lengths)
    is_inside = (clipped == indices).all(-1, keepdims=True) | (mode == _MODES.CLIP)
    return clipped, trimmed(is_inside, lengths)


@rule("gather")
def _gather(step: PaddedEquation) -> Any:
    widths, axes = step.params["slice_sizes"], step.params["dimension_numbers"].start_index_map
    mode = _MODES.FILL_OR_DROP if step.params["mode"] == _MODES.FILL_OR_DROP else _MODES.CLIP
    indices, is_inside = _within(step, axes, widths, mode)
    return step.bind(
        _with_room(step, widths, axes),
        jnp.where(is_inside, indices, -1),
        mode=mode,
        unique_indices=False,
        indices_are_sorted=False,
    )


@rule("scatter scatter-add scatter-sub scatter-mul scatter-min scatter-max")
def _scatter(step: PaddedEquation) -> Any:
    sizes, numbers = step.sizes, step.params["dimension_numbers"]
    shape, index_shape, update_shape = step.shapes
    single = {*numbers.inserted_window_dims, *numbers.operand_batching_dims}
    windows = iter(numbers.update_window_dims)
    widths = [1 if axis in single else update_shape[next(windows)] for axis in range(len(shape))]
    axes = numbers.scatter_dims_to_operand_dims
    indices, is_kept = _within(step, axes, widths, step.params["mode"])
    if any(map(sizes.are_in, index_shape)):
        is_kept &= is_real(is_kept.shape, sizes.lengths_of(index_shape))
    is_partial = any(sizes.are_in(w) and w != n for w, n in zip(widths, shape, strict=True))

    def scattered(values: Any, updates: Any) -> Any:
        # Dropped rows write nothing, so indices that were unique stay so.
        positions = jnp.where(is_kept, indices, -1)
        return step.bind(
            values, positions, updates, mode=_MODES.FILL_OR_DROP, indices_are_sorted=False
        )

    if not is_partial:
        return scattered(step.operands[0], step.operands[2])
    values = _with_room(step, widths, axes)
    if step.name in ("scatter-add", "scatter-sub"):
        return scattered(values, step.masked(2))
    if any(size != 1 for size in index_shape[:-1]):  # One window's padding could cover another.
        raise step.unsupported()
    is_written = is_real(step.operands[2].shape, sizes.lengths_of(update_shape))
    marks = lax.scatter(
        jnp.zeros(values.shape, bool), jnp.where(is_kept, indices, -1), is_written, numbers
    )
    return jnp.where(marks, scattered(values, step.operands[2]), values)
