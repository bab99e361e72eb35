"""How one of the caller's NumPy arrays lies in memory, whatever its sizes and strides are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Arrangement(NamedTuple):
    #: The axes, from the one that varies slowest. A program takes the array in this order.
    order: tuple[int, ...]
    #: For each of those: whether a step along it goes anywhere but just past the axes after it.
    gaps: tuple[bool, ...]
    is_aligned: bool = True
    #: Whether two of its items may share memory. It may say so of axes that only interleave.
    overlaps_itself: bool = False

    def __str__(self) -> str:
        is_c = list(self.order) == sorted(self.order)
        words = "in C order" if is_c else f"with its axes in the order {self.order}"
        pairs = zip(self.order, self.gaps, strict=True)
        gaps = "".join(f", with gaps along axis {axis}" for axis, has_gap in pairs if has_gap)
        others = ", unaligned" * (not self.is_aligned) + ", overlapping" * self.overlaps_itself
        return words + gaps + others


def memory_order(strides: Sequence[int]) -> tuple[int, ...]:
    """The axes, from the one that varies slowest in memory."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def arrangement_of(array: Any) -> Arrangement:
    shape, strides, flags = array.shape, array.strides, array.flags
    if flags.c_contiguous:
        is_aligned = flags.aligned or array.size < 2  # No vector is loaded from it.
        return Arrangement(tuple(range(len(shape))), (False,) * len(shape), is_aligned)
    # The stride of an axis of size 1 means nothing, so that axis keeps its place.
    long = [axis for axis in memory_order(strides) if shape[axis] > 1]
    span, overlaps = array.itemsize, False
    for axis in reversed(long):
        overlaps |= abs(strides[axis]) < span
        span += abs(strides[axis]) * (shape[axis] - 1)
    places = iter(sorted(long) if 0 in map(strides.__getitem__, long) else long)
    order = tuple(next(places) if size > 1 else axis for axis, size in enumerate(shape))
    gaps, step = [], array.itemsize
    for axis in reversed(order):
        gaps.append(shape[axis] > 1 and strides[axis] != step)
        step = strides[axis] * shape[axis] if shape[axis] > 1 else step
    return Arrangement(order, tuple(gaps[::-1]), flags.aligned, overlaps)


def is_array(value: object) -> bool:
    return hasattr(type(value), "__array_finalize__")


def in_memory_order(value: Any) -> Any:
    """Any other value than one of NumPy's arrays stays as it is."""
    if not is_array(value) or value.flags.c_contiguous:
        return value
    return value.transpose(arrangement_of(value).order)
