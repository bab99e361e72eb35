"""float16 by integer and float32 operations, since many processors lack the type."""

from __future__ import annotations

import math

import numpy as np

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import FLOAT32, FLOAT64, DType, Value

HALF, HELD, BITS = np.dtype(np.float16), FLOAT32, np.dtype(np.uint16)
_WORD = np.dtype(np.uint32)


def _bitcast(build: Builder, value: Value, dtype: DType) -> Value:
    return build.operation("bitcast", [value], (), dtype)


def _with(build: Builder, name: str, value: Value, number: float) -> Value:
    return build.apply(name, value, build.constant(number, value.dtype))


def rounded(build: Builder, value: Value) -> Value:
    """The nearest float16. Adding a large power of two pushes the spare digits out."""
    wide, word = build.convert(value, FLOAT64), np.dtype(np.uint64)
    size, bits = build.apply("abs", wide), _bitcast(build, wide, word)
    power = _bitcast(build, _with(build, "and", bits, 0x7FF << 52), FLOAT64)
    power = _with(build, "min", _with(build, "max", power, 2.0**-14), 2.0**16)
    large = _with(build, "mul", power, 2.0**42)
    size = build.apply("sub", build.apply("add", size, large), large)
    overflows = build.apply("lt", build.constant(65504, FLOAT64), size)
    size = build.select(overflows, build.constant(math.inf, FLOAT64), size)
    signed = build.apply("or", _bitcast(build, size, word), _with(build, "and", bits, 1 << 63))
    return build.convert(_bitcast(build, signed, FLOAT64), HELD)


def from_bits(build: Builder, bits: Value) -> Value:
    word = build.convert(bits, _WORD)
    size = _with(build, "shift_left", _with(build, "and", word, 0x7FFF), 13)
    finite = _bitcast(build, _with(build, "mul", _bitcast(build, size, HELD), 2.0**112), _WORD)
    is_finite = _with(build, "lt", size, 0x7C00 << 13)
    size = build.select(is_finite, finite, _with(build, "or", size, 0xFF << 23))
    sign = _with(build, "shift_left", _with(build, "and", word, 0x8000), 16)
    return _bitcast(build, build.apply("or", size, sign), HELD)


def to_bits(build: Builder, value: Value) -> Value:
    scaled = _bitcast(build, _with(build, "mul", value, 2.0**-112), _WORD)
    size = _with(build, "and", _with(build, "shift_right_logical", scaled, 13), 0x7FFF)
    sign = _with(build, "and", _with(build, "shift_right_logical", scaled, 16), 0x8000)
    return build.convert(build.apply("or", size, sign), BITS)
