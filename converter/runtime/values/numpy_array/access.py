"""Reads and writes the items of a layout, at a cost that follows their number."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.errors import StagingError
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.layout import Block, Layout, block_of, inverse
from converter.sizes.dims import Dim

#: A view with more items has its offsets computed, and not stored in the program.
_MOST_STORED = 4096


def covers(layout: Layout, shape: tuple[int, ...]) -> bool:
    return layout.size == math.prod(shape) and layout.is_contiguous


def read(framework: Framework, array: Tensor, layout: Layout) -> Tensor:
    shape = framework.shape_of(array)
    if covers(layout, shape):
        return framework.reshape(array, layout.shape)
    if not layout.size:
        return framework.constant(np.zeros(layout.shape, framework.dtype_of(array)))
    layer, static = framework.layer, layout.static_part
    block = block_of(static, shape)
    if block is None:
        flat = framework.reshape(array, [math.prod(shape)])
        return layer.gather(flat, [_offsets(framework, layout)])
    part = framework.reshape(array, block.frame)
    if block.sizes != block.frame:
        part = layer.read_block(part, _starts(block, layout), block.sizes, block.steps)
    if block.flipped:
        part = layer.flip(part, block.flipped)
    if block.order is not None:
        part = layer.transpose(part, block.order)
    distinct = [n if stride else 1 for n, stride in zip(static.shape, static.strides, strict=True)]
    return framework.broadcast_to(framework.reshape(part, distinct), layout.shape)


def written(
    framework: Framework, array: Tensor, layout: Layout, value: Tensor, is_direct: bool
) -> tuple[Tensor, bool]:
    """A copy of `array` with these items replaced, and whether that is direct.

    An array is direct if it comes straight from a write or from control flow, with no reshape
    between. `NumpyLayer.isolated` says why that matters.
    """
    layer, shape = framework.layer, framework.shape_of(array)
    if covers(layout, shape):
        return framework.reshape(value, shape), False
    block = block_of(layout.static_part, shape)
    if block is None or math.prod(block.sizes) != layout.size:
        if layout.repeats_items:
            raise StagingError(
                "This writes to a view in which several indices lead to one item, such as windows "
                "that overlap. Write to one window at a time, or to the array that it is a view of."
            )
        flat = framework.reshape(array, [math.prod(shape)])
        return framework.reshape(
            layer.scatter(flat, [_offsets(framework, layout)], value), shape
        ), False
    if block.order is None:
        part = framework.reshape(value, block.sizes)
    else:
        part = framework.reshape(value, [block.sizes[axis] for axis in block.order])
        part = layer.transpose(part, inverse(block.order))
    if block.flipped:
        part = layer.flip(part, block.flipped)
    if block.sizes != block.frame:
        frame = framework.reshape(array, block.frame)
        if layout.size > 1 and not (is_direct and frame is array):
            frame = layer.isolated(frame)
        part = layer.write_block(frame, _starts(block, layout), block.steps, part)
    return framework.reshape(part, shape), block.sizes != block.frame == shape


def _starts(block: Block, layout: Layout) -> list[Any]:
    starts: list[Any] = list(block.starts)
    for pick, (axis, step) in zip(layout.picks, block.moves, strict=True):
        moved = pick.position if step == 1 else pick.position * step
        is_first = type(starts[axis]) is int and starts[axis] == 0
        starts[axis] = moved if is_first else moved + starts[axis]
    return starts


def _offsets(framework: Framework, layout: Layout) -> Tensor:
    is_any_size = Dim in map(type, (*layout.shape, *layout.strides, layout.offset))
    if is_any_size or layout.size > _MOST_STORED:
        offsets = (
            framework.broadcast_to(framework.constant(0, np.intp), layout.shape) + layout.offset
        )
        for back, (size, stride) in enumerate(
            zip(layout.shape[::-1], layout.strides[::-1], strict=True)
        ):
            offsets += (
                framework.reshape(framework.call("arange", size), (size, *[1] * back)) * stride
            )
    else:
        offsets = framework.constant(layout.offsets())
    for pick in layout.picks:
        offsets = pick.position * pick.stride + offsets
    return offsets
