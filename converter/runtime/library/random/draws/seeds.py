"""From a seed to the state of each bit generator."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.random.draws import bits
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.subroutines import subroutine

IS_CONVERTED = True

# A seed sequence is kept as a *mixer*: its pool, how many words that has taken, and a multiplier.
_COUNT, _MULTIPLIER = -2, -1
_FIRST_IN, _STEP_IN = 0x43B0D7E5, np.uint32(0x931E8875)
_FIRST_OUT, _STEP_OUT = 0x8B51F9DD, np.uint32(0x58F38DED)
_KEPT, _ADDED = np.uint32(0xCA01F9DD), np.uint32(0x4973F715)
_TWISTER = 624


def mixer_of(entropy: tuple[Any, ...], spawn_key: tuple[Any, ...], pool_size: int) -> Any:
    """Each of the two has integers and vectors of them."""
    mixer = np.zeros(pool_size + 2, np.uint32)
    mixer[_MULTIPLIER] = _FIRST_IN
    if len(entropy) == 1 and not np.ndim(entropy[0]):
        _start_from(mixer, _unsigned(entropy[0]))
    else:
        _take_all(mixer, entropy)
        _pad(mixer)
    _take_all(mixer, spawn_key)
    return mixer


def _unsigned(number: Any) -> Any:
    if number < 0:
        raise ValueError("expected non-negative integer")
    return np.uint64(number)


def _take_all(mixer: Any, pieces: tuple[Any, ...]) -> None:
    for piece in pieces:
        if np.ndim(piece):
            for at in range(len(piece)):
                set_loop_options(unroll=False)
                _take_number(mixer, _unsigned(piece[at]))
        else:
            _take_number(mixer, _unsigned(piece))


def _hashed(mixer: Any, word: Any) -> Any:
    multiplier = mixer[_MULTIPLIER]
    mixer[_MULTIPLIER] = multiplier * _STEP_IN
    word = (word ^ multiplier) * mixer[_MULTIPLIER]
    return word ^ word >> 16


def _mix_into(mixer: Any, at: Any, word: Any) -> None:
    mixed = mixer[at] * _KEPT - _hashed(mixer, word) * _ADDED
    mixer[at] = mixed ^ mixed >> 16


@subroutine
def _stir(mixer: Any) -> None:
    """The pool has its first words, and zeros after them."""
    size = len(mixer) - 2
    for at in range(size):
        set_loop_options(unroll=False)
        mixer[at] = _hashed(mixer, mixer[at])
    for source in range(size):
        set_loop_options(unroll=False)
        for other in range(size - 1):
            set_loop_options(unroll=False)
            _mix_into(mixer, other + int(other >= source), mixer[source])
    mixer[_COUNT] = size


@subroutine
def _start_from(mixer: Any, number: Any) -> None:
    mixer[0], mixer[1] = np.uint32(number), np.uint32(number >> 32)
    _stir(mixer)


@subroutine
def _pad(mixer: Any) -> None:
    if mixer[_COUNT] < len(mixer) - 2:
        _stir(mixer)


@subroutine
def _take_number(mixer: Any, number: Any) -> None:
    size = len(mixer) - 2
    for half in range(2 if number >> 32 else 1):
        word, count = np.uint32(number >> np.uint64(32 * half)), int(mixer[_COUNT])
        if count < size:
            mixer[count], mixer[_COUNT] = word, count + 1
            if count == size - 1:
                _stir(mixer)
        else:
            for at in range(size):
                set_loop_options(unroll=False)
                _mix_into(mixer, at, word)


def children(mixer: Any, spawned: Any, count: int) -> list[tuple[Any, Any]]:
    """The last item of each one's key, and its mixer. `spawned` counts those made so far."""
    first = int(spawned[0])
    spawned[0] = first + count
    return [_child(mixer, first + at) for at in range(count)]


def _child(mixer: Any, index: Any) -> tuple[Any, Any]:
    own = mixer.copy()
    _take_number(own, np.uint64(index))
    return index, own


def generated(mixer: Any, count: Any, is_wide: bool) -> Any:
    """`SeedSequence.generate_state`."""
    words = np.empty(count, np.uint64 if is_wide else np.uint32)
    cursor = np.array((0, _FIRST_OUT), np.uint32)
    for at in range(len(words)):
        set_loop_options(unroll=False)
        words[at] = _next64(mixer, cursor) if is_wide else _next32(mixer, cursor)
    return words


@subroutine
def _next32(mixer: Any, cursor: Any) -> Any:
    """`cursor` has a position in the pool, and a multiplier."""
    position, multiplier = int(cursor[0]), cursor[1]
    cursor[0], cursor[1] = (position + 1) % (len(mixer) - 2), multiplier * _STEP_OUT
    word = (mixer[position] ^ multiplier) * cursor[1]
    return word ^ word >> 16


@subroutine
def _next64(mixer: Any, cursor: Any) -> Any:
    return np.uint64(_next32(mixer, cursor)) | np.uint64(_next32(mixer, cursor)) << 32


def congruential(mixer: Any) -> Any:
    words = np.zeros(6, np.uint64)
    _start_congruential(words, mixer, np.array((0, _FIRST_OUT), np.uint32))
    return words


@subroutine
def _start_congruential(words: Any, mixer: Any, cursor: Any) -> None:
    high, low, stream_high, stream_low = [_next64(mixer, cursor) for _ in range(4)]
    words[4], words[5] = stream_high << 1 | stream_low >> 63, stream_low << 1 | 1
    words[3] = low + words[5]
    words[2] = high + words[4] + np.uint64(words[3] < low)
    bits.pcg_step(words, *bits.PCG_FACTOR)


def sfc64(mixer: Any) -> Any:
    words = np.zeros(6, np.uint64)
    words[2:5], words[5] = generated(mixer, 3, True), 1
    for _ in range(12):
        set_loop_options(unroll=False)
        bits.Sfc64(words).next64()
    return words


def philox(mixer: Any, counter: Any = None, key: Any = None) -> Any:
    words = np.zeros(13, np.uint64)
    words[2] = 4
    if counter is not None:
        _put_wide(words[7:11], counter)
    _put_wide(words[11:], generated(mixer, 2, True) if key is None else key)
    return words


def _put_wide(words: Any, value: Any) -> None:
    if np.ndim(value):
        words[:] = np.asarray(value).astype(np.uint64)
    elif value < 0:
        raise ValueError("a Philox's key and counter must be positive")
    else:
        words[0] = value


def twister(mixer: Any) -> Any:
    words = generated(mixer, _TWISTER + 1, False)
    words[0], words[_TWISTER] = 0x80000000, _TWISTER - 1
    return words


def seed_legacy(words: Any, seed: Any) -> None:
    """`RandomState.seed`, of an integer or a vector."""
    seed = np.asarray(seed)
    if np.any(seed < 0) or np.any(seed.astype(np.uint64) >> 32):
        raise ValueError("Seed must be between 0 and 2**32 - 1")
    if seed.ndim:
        _from_key(words, seed.astype(np.uint32), len(seed))
    else:
        from_word(words, seed.astype(np.uint32)[()])


def seed_pythons(words: Any, seed: Any) -> None:
    """`Random.seed`, of an int."""
    size = np.uint64(np.abs(np.int64(seed)))
    _from_key(words, np.array((np.uint32(size), np.uint32(size >> 32))), 2 if size >> 32 else 1)


def seed_from_entropy(words: Any, entropy: Any) -> None:
    _from_key(words, np.concatenate((entropy, entropy >> 32)).astype(np.uint32), 2 * len(entropy))


def _folded(word: Any) -> Any:
    return word ^ word >> 30


@subroutine
def from_word(words: Any, word: Any) -> None:
    for at in range(_TWISTER):
        set_loop_options(unroll=False)
        words[at] = word
        word = _folded(word) * 1812433253 + np.uint32(at + 1)
    words[_TWISTER] = _TWISTER


@subroutine
def _from_key(words: Any, key: Any, length: Any) -> None:
    from_word(words, np.uint32(19650218))
    rounds, last = max(_TWISTER, len(key)), words[0]
    for step in range(rounds):
        set_loop_options(unroll=False)
        at, index = 1 + step % (_TWISTER - 1), step % length
        last = (words[at] ^ _folded(last) * 1664525) + key[index] + np.uint32(index)
        words[at] = last
    for step in range(rounds, rounds + _TWISTER - 1):
        set_loop_options(unroll=False)
        at = 1 + step % (_TWISTER - 1)
        last = (words[at] ^ _folded(last) * 1566083941) - np.uint32(at)
        words[at] = last
    words[0] = 0x80000000


def fresh(source: Bits, count: int) -> Any:
    """`count` words of 64 bits."""
    return np.array([source.next64() for _ in range(count)])


def fresh_int(source: Bits) -> Any:
    return int(source.next64() >> 1)
