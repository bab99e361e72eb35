"""The bit generators. Each keeps its state in `words`, and is for use inside a subroutine."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.random.subroutines import high_product, subroutine

IS_CONVERTED = True


class Bits(NamedTuple):
    """Its first two words say whether half of a 64-bit draw is left over, and hold that."""

    words: Any

    def next64(self) -> Any:
        raise NotImplementedError

    def next32(self) -> Any:
        words = self.words
        if words[0]:
            words[0] = 0
            return np.uint32(words[1])
        whole = self.next64()
        words[0], words[1] = 1, whole >> 32
        return np.uint32(whole)

    def double(self) -> Any:
        """A Python float in [0, 1)."""
        return float(np.int64(self.next64() >> 11)) * 2.0**-53


class Pcg64(Bits):
    """Then come the upper and the lower half of the state, and of the increment."""

    def next64(self) -> Any:
        return _pcg64(self.words)


class Pcg64Dxsm(Bits):
    def next64(self) -> Any:
        return _pcg64_dxsm(self.words)


class Sfc64(Bits):
    """Then come three words and a counter."""

    def next64(self) -> Any:
        return _sfc64(self.words)


class Philox(Bits):
    """Then come a position, the four draws that it counts, a counter of four words and a key."""

    def next64(self) -> Any:
        return _philox(self.words)


class Twister(Bits):
    """MT19937: 624 words of 32 bits, and a position."""

    def next64(self) -> Any:
        return np.uint64(self.next32()) << 32 | np.uint64(self.next32())

    def next32(self) -> Any:
        return _twister(self.words)

    def double(self) -> Any:
        return _twisters_double(self.words)


PCG_FACTOR = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
_CHEAP_FACTOR = np.uint64(0xDA942042E4DD58B5)


def pcg_step(words: Any, factor_high: Any, factor_low: Any) -> None:
    high, low = words[2], words[3]
    high = high_product(low, factor_low) + high * factor_low + low * factor_high
    low = low * factor_low + words[5]
    words[2], words[3] = high + words[4] + np.uint64(low < words[5]), low


@subroutine
def _pcg64(words: Any) -> Any:
    pcg_step(words, *PCG_FACTOR)
    mixed, turn = words[2] ^ words[3], words[2] >> 58
    return mixed >> turn | mixed << (-turn & 63)


@subroutine
def _pcg64_dxsm(words: Any) -> Any:
    mixed = (words[2] ^ words[2] >> 32) * _CHEAP_FACTOR
    result = (mixed ^ mixed >> 48) * (words[3] | 1)
    pcg_step(words, np.uint64(0), _CHEAP_FACTOR)
    return result


@subroutine
def _sfc64(words: Any) -> Any:
    first, second, third, counter = words[2], words[3], words[4], words[5]
    result = first + second + counter
    words[2], words[3] = second ^ second >> 11, third + (third << 3)
    words[4], words[5] = (third << 24 | third >> 40) + result, counter + 1
    return result


_PHILOX_FACTORS = np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157)
_PHILOX_STEPS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B)


@subroutine
def _philox(words: Any) -> Any:
    if words[2] >= 4:
        carry = np.uint64(1)
        for at in 7, 8, 9, 10:
            words[at] += carry
            carry &= np.uint64(words[at] == 0)
        a, b, c, d, first_key, second_key = words[7:]
        first, second = _PHILOX_FACTORS
        for _ in range(10):
            set_loop_options(unroll=False)
            upper, lower = high_product(second, c) ^ b, high_product(first, a) ^ d
            a, b, c, d = upper ^ first_key, second * c, lower ^ second_key, first * a
            first_key, second_key = first_key + _PHILOX_STEPS[0], second_key + _PHILOX_STEPS[1]
        words[2], words[3], words[4], words[5], words[6] = 0, a, b, c, d
    words[2] += 1
    return words[2 + int(words[2])]


def _twisted(word: Any, following: Any, far: Any) -> Any:
    joined = word & 0x80000000 | following & 0x7FFFFFFF
    return far ^ joined >> 1 ^ -(joined & 1) & 0x9908B0DF


@subroutine
def _twister(words: Any) -> Any:
    if words[624] >= 624:
        for at in range(624):
            set_loop_options(unroll=False)
            following, far = 0 if at == 623 else at + 1, at + 397 if at < 227 else at - 227
            words[at] = _twisted(words[at], words[following], words[far])
        words[624] = 0
    word = words[int(words[624])]
    words[624] += 1
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


@subroutine
def _twisters_double(words: Any) -> Any:
    upper, lower = _twister(words) >> 5, _twister(words) >> 6
    return (float(upper) * 2.0**26 + float(lower)) * 2.0**-53
