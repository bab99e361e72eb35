"""Integers between bounds. A *span* is the highest less the lowest, as an `np.uint64`."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.library.random.draws import values
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import each, shape_of
from converter.runtime.library.random.draws.parameters import anywhere, everywhere
from converter.runtime.library.random.subroutines import high_product, subroutine

IS_CONVERTED = True
_ALL_32 = 2**32 - 1


def between(
    bits: Bits, low: Any, high: Any, size: Any, dtype: Any, *, is_closed: Any, is_masked: bool
) -> Any:
    """`Generator.integers`, or with `is_masked` `RandomState.randint`."""
    kind = np.dtype(dtype)
    if not kind.isnative:
        if not is_masked:
            raise ValueError("Providing a dtype with a non-native byteorder is not supported")
        values.refuse("A `dtype` whose byte order is not the machine's")
    if kind.kind not in "iub":
        raise TypeError(f"Unsupported dtype {kind!r} for {'randint' if is_masked else 'integers'}")
    if size is not None and values.is_constant(size) and np.prod(size) == 0:
        return np.empty(size, kind)
    if high is None:
        low, high = 0, low
    low, high, beyond = _whole(low), _whole(high), 0 if is_closed else 1
    shape = shape_of(size, low, high)
    _check(low, high, beyond, kind, () if size is None else shape)
    span = np.subtract(_wrapped(high), np.add(_wrapped(low), beyond))
    if kind.itemsize < 4:
        width = 1 if kind.kind == "b" else 8 * kind.itemsize
        fixed = bits, np.zeros(2, np.uint64)
        above = each(_from_pieces, shape, np.uint64, fixed, span, width=width, is_masked=is_masked)
    else:
        is_narrow = kind.itemsize == 4 or _is_surely_narrow(low, high)
        above = each(_sampler(is_masked, is_narrow), shape, np.uint64, (bits,), span)
    if not values.is_constant(low) or np.ndim(low) or low:
        above += _wrapped(low)
    drawn = above.astype(kind)
    return dtype(drawn) if shape is None and (dtype is int or dtype is bool) else drawn


def up_to(bits: Bits, highest: Any, *, is_masked: bool, population: Any) -> Any:
    """A Python int from 0 to `highest`, which is below `population`."""
    sampler = _sampler(is_masked, _is_surely_narrow(0, population))
    return int(np.int64(sampler(bits, _wrapped(highest))))


def _whole(bound: Any) -> Any:
    """A Python int, or NumPy's integers, which compare exactly with any other."""
    if isinstance(bound, (int, float)):
        return int(bound)
    bound = np.asarray(bound)
    if bound.dtype.kind == "f":
        if not everywhere(np.abs(bound) < 2.0**63):
            if values.is_constant(bound) and np.all(np.abs(bound) <= 2.0**64):
                values.refuse("A bound of 2**63 or more among floats or signed integers")
            raise ValueError("a bound is out of bounds for int64")
    elif bound.dtype.kind not in "iub":
        if bound.ndim:
            values.refuse(f"An array of bounds whose dtype is {bound.dtype}")
        return int(bound)
    if bound.dtype == np.uint64:
        return bound[()]
    return bound.astype(np.int64) if bound.ndim else int(bound)


def _wrapped(whole: Any) -> Any:
    """Modulo 2**64."""
    if not isinstance(whole, int):
        return whole.astype(np.uint64)
    if values.is_constant(whole):
        return np.uint64(whole % 2**64)
    return np.int64(whole).astype(np.uint64)


def _range_of(whole: Any) -> tuple[int, int]:
    """What it may be, to spare the checks that cannot fail."""
    if isinstance(whole, int):
        return (whole, whole) if values.is_constant(whole) else (-(2**63), 2**63 - 1)
    return np.iinfo(whole.dtype).min, np.iinfo(whole.dtype).max


def _check(low: Any, high: Any, beyond: int, kind: Any, size: Any) -> None:
    least, most = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
    if least > _range_of(low)[0] and anywhere(low < least) and _has_items(size):
        raise ValueError(f"low is out of bounds for {kind}")
    most += beyond
    if most < _range_of(high)[1] and anywhere(high > most) and _has_items(size):
        raise ValueError(f"high is out of bounds for {kind}")
    if anywhere(low >= high if beyond else low > high) and _has_items(size):
        if values.is_constant(low) and not np.any(low):
            raise ValueError("high <= 0" if beyond else "high < 0")
        raise ValueError("low >= high" if beyond else "low > high")


def _has_items(shape: tuple[Any, ...]) -> Any:
    """NumPy does not look at the bounds of an empty draw."""
    has_items = True
    for length in shape:
        has_items = has_items and length != 0
    return has_items


def _is_surely_narrow(low: Any, high: Any) -> bool:
    are_pythons = isinstance(low, int) and isinstance(high, int)
    return (
        are_pythons
        and values.is_decided(low)
        and values.is_decided(high)
        and bool(high - low <= _ALL_32)
    )


def _sampler(is_masked: bool, is_narrow: bool) -> Any:
    if is_masked:
        return _masked_32 if is_narrow else _masked
    return _scaled_32 if is_narrow else _scaled


@subroutine
def _scaled_32(bits: Bits, span: Any) -> Any:
    """Lemire's method: the upper half of a word times the count, unless the lower half is short."""
    span = span & _ALL_32
    count, product = span + 1, np.uint64(0)
    is_wanted = span != 0
    while is_wanted:
        product = np.uint64(bits.next32()) * count
        rest, is_wanted = product & _ALL_32, np.False_
        if rest < count:
            is_wanted = rest < (_ALL_32 - span) % count
    return product >> 32


@subroutine
def _scaled(bits: Bits, span: Any) -> Any:
    if span <= _ALL_32:
        return _scaled_32(bits, span)
    count = span + 1
    while True:
        word = bits.next64()
        rest = word * count
        if rest >= count or rest >= ~span % count:
            return high_product(word, count) if count else word


def _mask_over(span: Any, width: int) -> Any:
    for shift in 1, 2, 4, 8, 16, 32:
        if shift < width:
            span = span | span >> shift
    return span


@subroutine
def _masked_32(bits: Bits, span: Any) -> Any:
    """Keeps as many bits as the span has, and tries again if that is too much."""
    mask, drawn = _mask_over(span, 32), np.uint64(0)
    is_wanted = span != 0
    while is_wanted:
        drawn = np.uint64(bits.next32()) & mask
        is_wanted = drawn > span
    return drawn


@subroutine
def _masked(bits: Bits, span: Any) -> Any:
    if span <= _ALL_32:
        return _masked_32(bits, span)
    mask = _mask_over(span, 64)
    while True:
        drawn = bits.next64() & mask
        if drawn <= span:
            return drawn


@subroutine
def _from_pieces(bits: Bits, pieces: Any, span: Any, *, width: int, is_masked: bool) -> Any:
    """Narrow integers share a word. `pieces` has what is left of it, and for how many that is."""
    full = 2**width - 1
    span, drawn = span & full, np.uint64(0)
    is_wanted = span != 0
    while is_wanted:
        if pieces[1] == 0:
            pieces[0], pieces[1] = bits.next32(), 32 // width
        piece = pieces[0] & full
        pieces[0], pieces[1] = pieces[0] >> width, pieces[1] - 1
        if is_masked:
            drawn = piece & _mask_over(span, width)
            is_wanted = drawn > span
        else:
            product = piece * (span + 1)
            drawn, is_wanted = product >> width, product & full < (full - span) % (span + 1)
    return drawn
