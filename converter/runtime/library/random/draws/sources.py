"""The uniform, normal and exponential draws that the other distributions are made from."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from converter.runtime.library.random.draws import variates, ziggurats
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import unit
from converter.runtime.library.random.draws.ziggurats import Layout, Ziggurat
from converter.runtime.library.random.subroutines import subroutine

IS_CONVERTED = True


class Modern(NamedTuple):
    """A `Generator`'s. They are Python floats."""

    bits: Bits

    def uniform(self) -> Any:
        return unit(self.bits)

    def normal(self) -> Any:
        return _ziggurat_normal(self, layout=ziggurats.NORMAL)

    def exponential(self) -> Any:
        return _ziggurat_exponential(self, layout=ziggurats.EXPONENTIAL)

    def word(self) -> Any:
        return self.bits.next64()

    def number(self, value: Any) -> Any:
        """`value`, in the type of these draws."""
        return float(value)


class Single(Modern):
    """A `Generator`'s, as `np.float32`."""

    def uniform(self) -> Any:
        return _single_unit(self.bits)

    def normal(self) -> Any:
        return _ziggurat_normal(self, layout=ziggurats.NORMAL_32)

    def exponential(self) -> Any:
        return _ziggurat_exponential(self, layout=ziggurats.EXPONENTIAL_32)

    def word(self) -> Any:
        return self.bits.next32()

    def number(self, value: Any) -> Any:
        return np.float32(value)


class Legacy(NamedTuple):
    """A `RandomState`'s."""

    bits: Bits
    spare: Any

    def uniform(self) -> Any:
        return unit(self.bits)

    def normal(self) -> Any:
        return _polar_normal(self.bits, self.spare)

    def exponential(self) -> Any:
        return variates.exponential(self.bits)

    def number(self, value: Any) -> Any:
        return float(value)


Source = Modern | Legacy


def is_legacy(source: Source) -> bool:
    return type(source) is Legacy


@subroutine
def _single_unit(bits: Bits) -> Any:
    return np.float32(bits.next32() >> 8) * 2.0**-24


@subroutine
def inverted_exponential(source: Modern) -> Any:
    return source.number(-math.log1p(-float(source.uniform())))


@subroutine
def _polar_normal(bits: Bits, spare: Any) -> Any:
    """Marsaglia's polar method, which makes two at a time."""
    if spare[0]:
        kept = float(spare[1])
        spare[0], spare[1] = 0.0, 0.0
        return kept
    x = y = square = 0.0
    while square >= 1.0 or square == 0.0:
        x, y = 2.0 * unit(bits) - 1.0, 2.0 * unit(bits) - 1.0
        square = x * x + y * y
    stretch = math.sqrt(-2.0 * math.log(square) / square)
    spare[0], spare[1] = 1.0, stretch * x
    return stretch * y


def _point(source: Modern, layout: Layout, table: Ziggurat, word: Any) -> tuple[Any, Any, Any]:
    """The layer that a word picks, how far along it, and whether that is surely under the curve."""
    layer = np.int64(word >> layout.layer_at & 255)
    position = np.int64(word >> layout.position_at & 2**layout.position_bits - 1)
    distance = source.number(layout.dtype(position) * table.steps[layer])
    return layer, distance, position < table.overhangs[layer]


def _height(table: Ziggurat, layer: Any, uniform: Any) -> Any:
    floor = table.heights[layer]
    return (table.heights[layer - 1] - floor) * uniform + floor


@subroutine
def _ziggurat_normal(source: Modern, *, layout: Layout) -> Any:
    table = ziggurats.measured(layout)
    while True:
        word = source.word()
        layer, distance, is_under = _point(source, layout, table, word)
        drawn = -distance if word & 1 << 8 else distance
        if not is_under:
            if layer == 0:
                distance, is_under = _normal_tail(source, table.edge), np.True_
                drawn = -distance if word & 1 << 17 else distance
            else:
                # NumPy makes this test in 64 bits for a float32 too.
                height, wide = np.float64(_height(table, layer, source.uniform())), float(drawn)
                is_under = height < math.exp(-0.5 * wide * wide)
        if is_under:
            return drawn


def _normal_tail(source: Modern, edge: Any) -> Any:
    inverse = source.number(1.0 / ziggurats.measured(ziggurats.NORMAL).edge)
    while True:
        beyond = -inverse * np.log1p(-source.uniform())
        allowance = -np.log1p(-source.uniform())
        if allowance + allowance > beyond * beyond:
            return source.number(edge + beyond)


@subroutine
def _ziggurat_exponential(source: Modern, *, layout: Layout) -> Any:
    table = ziggurats.measured(layout)
    while True:
        layer, drawn, is_under = _point(source, layout, table, source.word())
        # After a `break`, a kernel would call `exp` on every path, and select its result.
        if not is_under:
            uniform = source.uniform()
            if layer == 0:
                drawn, is_under = source.number(table.edge - np.log1p(-uniform)), np.True_
            else:
                is_under = _height(table, layer, uniform) < np.exp(-drawn)
        if is_under:
            return drawn
