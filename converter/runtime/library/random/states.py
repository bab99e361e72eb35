"""The state of each real generator as arrays: how to read them, and how to put them back."""

from __future__ import annotations

import array
import contextlib
import ctypes
import random
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.pyct import locks
from converter.runtime.library.random.draws import bits

Array = NDArray[Any]
_LOW = 2**64 - 1


class Part:
    """One array of a generator's state. `holder` is the object that has it."""

    size: int
    dtype: type[np.generic] = np.uint64

    def read(self, holder: Any) -> Array:
        raise NotImplementedError

    def write(self, holder: Any, items: Array) -> None:
        raise NotImplementedError


class Words(Part):
    """The state of a bit generator, as its class in `bits` lays it out."""

    bits: type[bits.Bits]

    def lock(self, holder: Any) -> contextlib.AbstractContextManager[Any]:
        lock: contextlib.AbstractContextManager[Any] = holder.lock
        return lock


class _Congruential(Words):
    size = 6

    def __init__(self, kind: type[bits.Bits]) -> None:
        self.bits = kind

    def read(self, holder: Any) -> Array:
        whole = holder.state
        now, step = whole["state"]["state"], whole["state"]["inc"]
        halves = now >> 64, now & _LOW, step >> 64, step & _LOW
        return np.array((whole["has_uint32"], whole["uinteger"], *halves), np.uint64)

    def write(self, holder: Any, items: Array) -> None:
        has_half, half, high, low, step_high, step_low = items.tolist()
        holder.state = {
            "bit_generator": type(holder).__name__,
            "state": {"state": high << 64 | low, "inc": step_high << 64 | step_low},
            "has_uint32": has_half,
            "uinteger": half,
        }


class _Sfc64(Words):
    size, bits = 6, bits.Sfc64

    def read(self, holder: Any) -> Array:
        whole = holder.state
        items = whole["has_uint32"], whole["uinteger"], *whole["state"]["state"].tolist()
        return np.array(items, np.uint64)

    def write(self, holder: Any, items: Array) -> None:
        halves = {"has_uint32": int(items[0]), "uinteger": int(items[1])}
        holder.state = {"bit_generator": "SFC64", "state": {"state": items[2:]}, **halves}


class _Philox(Words):
    size, bits = 13, bits.Philox

    def read(self, holder: Any) -> Array:
        whole = holder.state
        first = np.array((whole["has_uint32"], whole["uinteger"], whole["buffer_pos"]), np.uint64)
        rest = whole["buffer"], whole["state"]["counter"], whole["state"]["key"]
        return np.concatenate((first, *rest))

    def write(self, holder: Any, items: Array) -> None:
        holder.state = {
            "bit_generator": "Philox",
            "state": {"counter": items[7:11], "key": items[11:]},
            "buffer": items[3:7],
            **dict(zip(("has_uint32", "uinteger", "buffer_pos"), items.tolist(), strict=False)),
        }


class _Twister(Words):
    """In its own memory, which is 624 words and a position: `state` would take 100 µs a call."""

    size, dtype, bits = 625, np.uint32, bits.Twister
    _Memory = ctypes.c_uint32 * size

    def _memory(self, holder: Any) -> Array:
        memory: Any = self._Memory.from_address(holder.ctypes.state_address)
        return np.frombuffer(memory, np.uint32)

    def read(self, holder: Any) -> Array:
        return self._memory(holder).copy()

    def write(self, holder: Any, items: Array) -> None:
        self._memory(holder)[:] = items


class _PythonsTwister(Words):
    size, dtype, bits = 625, np.uint32, bits.Twister
    _locks = weakref.WeakKeyDictionary[random.Random, threading.RLock]()

    def read(self, holder: Any) -> Array:
        return np.frombuffer(array.array("I", holder.getstate()[1]), np.uint32)

    def write(self, holder: Any, items: Array) -> None:
        holder.setstate((holder.VERSION, tuple(items.tolist()), holder.gauss_next))

    def lock(self, holder: Any) -> contextlib.AbstractContextManager[Any]:
        return self._locks.get(holder) or self._locks.setdefault(holder, locks.lock())


class Spare(Part):
    """Whether a normal draw is left over from the last pair, and that draw."""

    size, dtype = 2, np.float64


class _LegacySpare(Spare):
    def read(self, holder: Any) -> Array:
        whole = holder.get_state(legacy=False)
        return np.array((whole["has_gauss"], whole["gauss"]))

    def write(self, holder: Any, items: Array) -> None:
        spare = {"has_gauss": int(items[0]), "gauss": float(items[1])}
        holder.set_state(holder.get_state(legacy=False) | spare)


class _PythonsSpare(Spare):
    def read(self, holder: Any) -> Array:
        return np.array((0.0, 0.0) if holder.gauss_next is None else (1.0, holder.gauss_next))

    def write(self, holder: Any, items: Array) -> None:
        holder.gauss_next = float(items[1]) if items[0] else None


#: By the exact class of a holder, since a subclass may draw in its own way.
WORDS: dict[type, Words] = {
    np.random.PCG64: _Congruential(bits.Pcg64),
    np.random.PCG64DXSM: _Congruential(bits.Pcg64Dxsm),
    np.random.SFC64: _Sfc64(),
    np.random.Philox: _Philox(),
    np.random.MT19937: _Twister(),
    random.Random: _PythonsTwister(),
}
SPARES: dict[type, Spare] = {np.random.RandomState: _LegacySpare(), random.Random: _PythonsSpare()}


def source_of(generator: Any) -> Any:
    """The holder of its words."""
    if type(generator) is np.random.Generator:
        return generator.bit_generator
    return generator._bit_generator if type(generator) is np.random.RandomState else generator


def parts_of(generator: Any) -> list[tuple[Part, Any]]:
    """Its words, and its spare if it has one, each with its holder. Empty for another object."""
    source, spare = source_of(generator), SPARES.get(type(generator))
    words = WORDS.get(type(source))
    return [(words, source), *([(spare, generator)] if spare else [])] if words else []


def made(kind: type, source_kind: type, *parts: Array) -> Any:
    """A real generator in this state. It has no seed sequence, so it refuses to spawn."""
    source: Any = source_kind(0)
    generator = source
    if issubclass(source_kind, np.random.BitGenerator):
        source.__setstate__((source.state, None))
        generator = source if kind is source_kind else kind(source)
    return put(generator, *parts) if parts else generator


def put(generator: Any, *parts: Array) -> Any:
    for (part, holder), items in zip(parts_of(generator), parts, strict=True):
        part.write(holder, np.asarray(items))
    return generator
