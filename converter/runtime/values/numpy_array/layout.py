"""Where the items of a view are in its buffer, and the block of the buffer that holds them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.sizes import dims

Shape = tuple[int, ...]


class Pick(NamedTuple):
    """An axis that a traced index has removed. The position is in `range(size)`."""

    position: Any
    size: int
    stride: int


class Layout(NamedTuple):
    """As in NumPy, but counted in items. Each pick adds to the offset."""

    shape: Shape
    strides: Shape
    offset: int = 0
    picks: tuple[Pick, ...] = ()

    @staticmethod
    def dense(shape: Shape) -> Layout:
        return Layout(shape, dense_strides(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def static_part(self) -> Layout:
        """A hashable layout, which equals that of any view that differs only in traced indices."""
        strides = tuple(s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True))
        picks = tuple(Pick(None, pick.size, pick.stride) for pick in self.picks)
        return Layout(self.shape, strides, self.offset, picks)

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return 0 in self.shape or all(size == 1 or own == dense for size, own, dense in axes)

    @property
    def is_f_contiguous(self) -> bool:
        return Layout(self.shape[::-1], self.strides[::-1]).is_contiguous

    @property
    def span(self) -> tuple[int, int]:
        """The lowest and highest offset of an item, at any traced index."""
        axes = [*zip(self.shape, self.strides, strict=True), *(pick[1:] for pick in self.picks)]
        reaches = [(size - 1) * stride for size, stride in axes]
        return (
            self.offset + sum(reach for reach in reaches if reach < 0),
            self.offset + sum(reach for reach in reaches if reach > 0),
        )

    @property
    def repeats_items(self) -> bool:
        """Whether two of its indices lead to one item, as in sliding windows."""
        pairs = zip(self.shape, self.strides, strict=True)
        reach = 0
        for stride, size in sorted((abs(stride), size) for size, stride in pairs if size > 1):
            if stride <= reach:
                fixed = Layout(tuple(map(int, self.shape)), tuple(map(int, self.strides)))
                return not stride or np.unique(fixed.offsets()).size < fixed.size
            reach += stride * (size - 1)
        return False

    def transposed(self, axes: Iterable[int]) -> Layout:
        pairs = [(self.shape[axis], self.strides[axis]) for axis in axes]
        return self._replace(shape=tuple(p[0] for p in pairs), strides=tuple(p[1] for p in pairs))

    def at(self, positions: Sequence[Any]) -> Layout:
        """The view of `a[*positions]`, for positions that are in range."""
        offset, picks, count = self.offset, self.picks, len(positions)
        for position, size, stride in zip(positions, self.shape, self.strides, strict=False):
            if dims.is_whole(position):
                offset += position * stride
            elif size > 1 and stride:
                picks += (Pick(position, size, stride),)
        return Layout(self.shape[count:], self.strides[count:], offset, picks)

    def reshaped(self, shape: Shape) -> Layout | None:
        """The view with this shape, which has as many items. None if that takes a copy."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if runs and size != 1 and stride == math.prod(runs[-1]):
                runs[-1] = runs[-1][0] * size, runs[-1][1]
            elif size != 1:
                runs.append((size, stride))
        strides, done = [], 1
        for size in shape[::-1]:
            strides.append(runs[0][1] * done if runs else 1)
            done *= size
            if runs and done == runs[0][0]:
                runs, done = runs[1:], 1
            elif runs and done > runs[0][0]:
                return None
        return self._replace(shape=shape, strides=tuple(strides[::-1]))

    def offsets(self) -> NDArray[np.intp]:
        """Of each item, leaving out the picks."""
        steps = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.asarray(sum((step * stride for step, stride in steps), self.offset))

    def model(self, memory: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """A real array with this layout, on which NumPy works out what its functions do to it."""
        offset = self.offset if self.size else 0
        return np.ndarray(self.shape, np.uint8, memory, offset, self.strides)

    @staticmethod
    def of(view: NDArray[Any], memory: NDArray[Any]) -> Layout:
        """Of a real view of a dense array with the same item size."""
        if not view.size:
            return Layout.dense(view.shape)
        offset = view.__array_interface__["data"][0] - memory.__array_interface__["data"][0]
        strides = tuple(stride // view.itemsize for stride in view.strides)
        return Layout(view.shape, strides, offset // view.itemsize)


@functools.lru_cache(maxsize=1024)
def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def inverse(axes: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


class Block(NamedTuple):
    """A view as one slice of its buffer, after the buffer is reshaped to `frame`."""

    frame: Shape
    starts: Shape
    sizes: Shape
    steps: Shape
    #: For each pick, the axis of the frame that it moves along, and by how much.
    moves: tuple[tuple[int, int], ...]
    #: The axes of the frame that the view runs along backwards.
    flipped: Shape
    #: The axes of the frame in the view's order, or None if they are in it.
    order: Shape | None


@functools.lru_cache(maxsize=4096)
def block_of(layout: Layout, buffer_shape: Shape) -> Block | None:
    """For the `static_part` of a layout that has items. None if no one slice holds them."""
    total = math.prod(buffer_shape)
    axes = [axis for axis in zip(layout.shape, layout.strides, strict=True) if axis[1]]
    found = _block_in(buffer_shape, layout, axes)
    if found is None and axes and layout.is_contiguous:
        return _block_in((total,), layout, [(layout.size, 1)])
    if found is None and len(axes) > 1:
        strides = sorted({total, 1, *(abs(stride) for _, stride in axes)}, reverse=True)
        pairs = list(zip(strides, strides[1:], strict=False))
        if all(outer % inner == 0 for outer, inner in pairs):
            return _block_in(tuple(outer // inner for outer, inner in pairs), layout, axes)
    return found or _block_in((total,), layout, axes)


def _block_in(frame: Shape, layout: Layout, axes: list[tuple[int, int]]) -> Block | None:
    units = dense_strides(frame)
    starts = [layout.offset // unit % size for unit, size in zip(units, frame, strict=True)]
    lowest, highest = starts.copy(), starts.copy()

    def move(size: int, stride: int) -> tuple[int, int]:
        axis = next(axis for axis, unit in enumerate(units) if stride % unit == 0 < frame[axis] - 1)
        step = stride // units[axis]
        (lowest if step < 0 else highest)[axis] += step * (size - 1)
        return axis, step

    moves = tuple(move(pick.size, pick.stride) for pick in layout.picks)
    sizes, steps, used, flipped = [1] * len(frame), [1] * len(frame), [], []
    for size, stride in axes:
        axis, step = move(size, stride)
        if axis in used:
            return None
        used.append(axis)
        sizes[axis], steps[axis] = size, abs(step)
        if step < 0:
            starts[axis] += step * (size - 1)
            flipped.append(axis)
    if any(low < 0 or high >= size for low, high, size in zip(lowest, highest, frame, strict=True)):
        return None
    unused = [axis for axis in range(len(frame)) if axis not in used]
    order = None if used == sorted(used) else (*used, *unused)
    return Block(frame, tuple(starts), tuple(sizes), tuple(steps), moves, tuple(flipped), order)
