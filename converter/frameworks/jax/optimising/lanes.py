"""Reads and writes the windows of many iterations at once. The first axis is that of the lanes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from converter.kernels.ir.graph import Shape, squeezed


@dataclass(frozen=True)
class Run:
    """Windows of `sizes` that do not overlap, and lie `stride` apart along one axis."""

    lanes: int
    sizes: Shape
    axis: int
    stride: int

    @property
    def span(self) -> Shape:
        """The sizes of the one window that holds them all."""
        return self._with((self.lanes - 1) * abs(self.stride) + self.sizes[self.axis])

    @property
    def has_gaps(self) -> bool:
        return abs(self.stride) > self.sizes[self.axis]

    def _with(self, *sizes: int) -> Shape:
        return (*self.sizes[: self.axis], *sizes, *self.sizes[self.axis + 1 :])

    def _padded(self, array: jax.Array, axis: int, amount: int) -> jax.Array:
        widths = [(0, amount if each == axis else 0, 0) for each in range(array.ndim)]
        return lax.pad(array, np.zeros((), array.dtype), widths) if amount else array

    def split(self, span: jax.Array) -> jax.Array:
        axis, step, width = self.axis, abs(self.stride), self.sizes[self.axis]
        span = lax.reshape(span, self.span)
        if width == 1:
            windows = lax.slice_in_dim(span, 0, None, step, axis)
        else:
            windows = self._padded(span, axis, step - width).reshape(self._with(self.lanes, step))
            windows = lax.slice_in_dim(windows, 0, width, 1, axis + 1)
        windows = jnp.moveaxis(windows, axis, 0).reshape(self.lanes, *squeezed(self.sizes))
        return windows if self.stride > 0 else lax.rev(windows, [0])

    def joined(self, windows: jax.Array, old_span: jax.Array) -> jax.Array:
        axis, step, width = self.axis, abs(self.stride), self.sizes[self.axis]
        windows = windows if self.stride > 0 else lax.rev(windows, [0])
        windows = jnp.moveaxis(windows.reshape(self.lanes, *self.sizes), 0, axis)
        span = self._padded(windows, axis + 1, step - width).reshape(self._with(self.lanes * step))
        if not self.has_gaps:
            return span
        span = lax.slice_in_dim(span, 0, self.span[axis], 1, axis)
        place = lax.rem(lax.broadcasted_iota(np.int32, self.span, axis), np.int32(step))
        return lax.select(place < width, span, old_span.reshape(self.span))


def _index_vectors(starts: Sequence[jax.Array]) -> jax.Array:
    return lax.concatenate([start[:, None] for start in jnp.broadcast_arrays(*starts)], 1)


def gathered(sizes: Shape, array: jax.Array, *starts: jax.Array) -> jax.Array:
    numbers = lax.GatherDimensionNumbers(
        offset_dims=tuple(range(1, 1 + len(squeezed(sizes)))),
        collapsed_slice_dims=tuple(axis for axis, size in enumerate(sizes) if size == 1),
        start_index_map=tuple(range(len(sizes))),
    )
    return lax.gather(array, _index_vectors(starts), numbers, sizes, mode="clip")


def scattered(
    sizes: Shape, adds: bool, array: jax.Array, windows: jax.Array, *starts: jax.Array
) -> jax.Array:
    numbers = lax.ScatterDimensionNumbers(
        update_window_dims=tuple(range(1, windows.ndim)),
        inserted_window_dims=tuple(axis for axis, size in enumerate(sizes) if size == 1),
        scatter_dims_to_operand_dims=tuple(range(len(sizes))),
    )
    starts = tuple(jnp.broadcast_arrays(windows.reshape(len(windows), -1)[:, 0], *starts)[1:])
    scatter = lax.scatter_add if adds else lax.scatter
    return scatter(array, _index_vectors(starts), windows, numbers, mode="clip")


def winner(wins: str, keys: jax.Array) -> jax.Array:
    """The first lane with the winning key, or the last lane if there is none."""
    if wins == "first":
        is_winner = keys != 0
    else:
        is_winner = keys == (jnp.max(keys) if wins == "largest" else jnp.min(keys))
    # A plain minimum is several times faster than `argmax` on a CPU.
    return jnp.min(jnp.where(is_winner, lax.iota(np.int32, len(keys)), np.int32(len(keys) - 1)))
