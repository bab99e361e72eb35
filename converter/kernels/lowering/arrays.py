"""The contents of an array: in a buffer, or a recipe that computes an item from its index."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import DType, Shape, Value, squeezed
from converter.kernels.lowering import items

#: A position on each axis. An array that `is_flat` also takes one position in C order.
Index = Sequence[Value]


class Array:
    def __init__(self, shape: Sequence[int], dtype: DType) -> None:
        self.shape, self.dtype, self.size = tuple(shape), dtype, math.prod(shape)
        #: The memory that its items come from.
        self.buffers: frozenset[Value] = frozenset()
        self.is_flat = True
        #: Whether positions take part in its items, as they do in a mask.
        self.has_positions = False
        #: For some axes, the length past which its items may be anything.
        self.lengths: dict[int, Value] = {}

    def item(self, index: Index) -> Value:
        raise NotImplementedError


class Uniform(Array):
    def __init__(self, value: Value, shape: Sequence[int], dtype: DType) -> None:
        super().__init__(shape, dtype)
        self.value = value

    def item(self, index: Index) -> Value:
        return self.value


class Stored(Array):
    """All of a buffer."""

    def __init__(self, build: Builder, buffer: Value, shape: Sequence[int]) -> None:
        super().__init__(shape, buffer.dtype)
        self._build, self.buffer, self.buffers = build, buffer, frozenset([buffer])
        self.is_flat = len(buffer.strides) < 2 or len(self.shape) == 1

    def place(self, index: Index) -> tuple[list[Value], Shape]:
        shape = self.shape if len(index) == len(self.shape) else (self.size,)
        return [at for at, size in zip(index, shape, strict=True) if size != 1], squeezed(shape)

    def item(self, index: Index) -> Value:
        return items.load(self._build, self.buffer, *self.place(index))

    def set(self, index: Index, item: Value) -> None:
        items.store(self._build, self.buffer, item, *self.place(index))


class Computed(Array):
    def __init__(
        self,
        build: Builder,
        like: Value | Array,
        sources: Sequence[Array],
        compute: Callable[[Index], Value],
        is_flat: bool = False,
    ) -> None:
        super().__init__(like.shape, like.dtype)
        self._build, self._compute, self.is_flat = build, compute, is_flat or len(self.shape) == 1
        self.buffers = frozenset().union(*(source.buffers for source in sources))
        self.has_positions = any(source.has_positions for source in sources)
        #: Shared parts of an expression are computed once, for as long as memory is unchanged.
        self._known: dict[tuple[Value, ...], Value] = {}
        self._moment: object = None

    def item(self, index: Index) -> Value:
        if self._moment != (moment := self._build.moment):
            self._known, self._moment = {}, moment
        known, key = self._known, tuple(index)
        if key not in known:
            known[key] = self._compute(index)
            self._known, self._moment = known, moment
        return known[key]


class Transposed(Computed):
    def __init__(self, build: Builder, source: Array, order: Sequence[int]) -> None:
        self.source, self.order = source, tuple(order)
        like = Array([source.shape[axis] for axis in order], source.dtype)
        places = [self.order.index(axis) for axis in range(len(order))]
        super().__init__(build, like, [source], lambda at: source.item([at[i] for i in places]))


def transposed(build: Builder, array: Array, order: Sequence[int]) -> Array:
    if isinstance(array, Transposed):
        order, array = [array.order[axis] for axis in order], array.source
    moving = [axis for axis in order if array.shape[axis] != 1]
    if moving == sorted(moving):
        return reshaped(build, array, [array.shape[axis] for axis in order])
    return Transposed(build, array, order)


def reshaped(build: Builder, array: Array, shape: Sequence[int]) -> Array:
    if array.shape == tuple(shape):
        return array
    if isinstance(array, Stored):
        return Stored(build, array.buffer, shape)
    if isinstance(array, Uniform):
        return Uniform(array.value, shape, array.dtype)

    def item(index: Index) -> Value:
        if len(index) != len(shape):
            return array.item(index)
        if array.is_flat and squeezed(shape) != squeezed(array.shape):
            return array.item([flat_position(build, index, shape)])
        return array.item(_regrouped(build, index, shape, array.shape))

    return Computed(build, Array(shape, array.dtype), [array], item, array.is_flat)


def flat_position(build: Builder, index: Index, shape: Sequence[int]) -> Value:
    position = build.index(0)
    for at, size in zip(index, shape, strict=True):
        position = build.apply("add", build.times(position, size), at)
    return position


def _regrouped(build: Builder, index: Index, shape: Sequence[int], other: Shape) -> list[Value]:
    """The same item's index in another shape. Only axes that are merged or split need division."""
    given = [pair for pair in zip(index, shape, strict=True) if pair[1] != 1]
    found: list[Value] = []
    position, left = build.index(0), 1
    for size in reversed(other):
        while left % size:
            at, extent = given.pop()
            position, left = build.apply("add", position, build.times(at, left)), left * extent
        found.append(build.apply("rem", position, build.index(size)))
        position, left = build.apply("div", position, build.index(size)), left // size
    return found[::-1]
