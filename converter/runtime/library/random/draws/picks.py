"""The integers of Python's `random`, and the items that it picks with them."""

from __future__ import annotations

import bisect
import math
import operator
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.random.draws import values
from converter.runtime.library.random.draws.arrangements import slot
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.draws.common import each, running_sums, unit, without_gradient
from converter.runtime.library.random.subroutines import subroutine
from converter.runtime.values.sequences import Range

IS_CONVERTED = True
_TAKES_FLOATS = sys.version_info < (3, 12)
#: `Range` is what `range` gives for traced bounds.
_SEQUENCES: Any = Sequence, Range
_IMMUTABLE: Any = tuple, str, range, Range
_MOST_UNROLLED = 32
_NARROWER = "A traced int has 63 bits and a sign. Draw it in two parts."


@subroutine
def word_of(bits: Bits, width: Any) -> Any:
    """An `np.uint64` of 1 to 64 bits. The lower half is drawn first."""
    word = np.uint64(bits.next32())
    if width <= 32:
        return word >> np.uint64(32 - width)
    return word | np.uint64(bits.next32()) >> np.uint64(64 - width) << 32


def random_bits(bits: Bits, width: Any) -> Any:
    width = operator.index(width)
    if width < 0:
        raise ValueError("number of bits must be non-negative")
    if width > 63:
        if values.is_constant(width):
            values.refuse(f"An int of {width} bits", _NARROWER)
        raise OverflowError("a staged getrandbits() gives at most 63 bits")
    return int(np.int64(word_of(bits, width))) if width else 0


@subroutine
def up_to(bits: Bits, highest: Any) -> Any:
    """Python draws as many bits as the count of the choices has, which may be one too many."""
    rest, width = np.uint64(highest) + 1, 1
    for step in 32, 16, 8, 4, 2, 1:
        shift = step if rest >> step else 0
        rest, width = rest >> np.uint64(shift), width + shift
    while True:
        drawn = word_of(bits, width)
        if drawn <= np.uint64(highest):
            return int(np.int64(drawn))


def _whole(bound: Any) -> Any:
    if _TAKES_FLOATS and isinstance(bound, (float, np.floating)):
        if int(bound) != bound:
            raise ValueError("non-integer argument for randrange()")
        warnings.warn("non-integer arguments to randrange()", DeprecationWarning, stacklevel=1)
        return int(bound)
    return operator.index(bound)


def _stepped(bits: Bits, first: Any, last: Any, step: Any) -> Any:
    """`last` is within the range, though the steps may miss it."""
    if last < first if step > 0 else last > first:
        raise ValueError(
            "empty range for randrange()" if _TAKES_FLOATS else "empty range in randrange()"
        )
    most = (last - first) // step
    for number in first, last, most:
        if values.is_constant(number) and not -(2**63) <= number < 2**63:
            values.refuse("So wide a range", _NARROWER)
    return first + step * up_to(bits, most)


def in_range(bits: Bits, start: Any, stop: Any, step: Any) -> Any:
    start, step = _whole(start), _whole(step)
    if stop is None:
        if step != 1:
            raise TypeError("Missing a non-None stop argument")
        if start <= 0:
            raise ValueError("empty range for randrange()")
        return _stepped(bits, 0, start - 1, 1)
    if step == 0:
        raise ValueError("zero step for randrange()")
    return _stepped(bits, start, _whole(stop) - (1 if step > 0 else -1), step)


def between(bits: Bits, first: Any, last: Any) -> Any:
    return _stepped(bits, _whole(first), _whole(last), 1)


def shuffle(bits: Bits, items: Any) -> None:
    if isinstance(items, _IMMUTABLE) and len(items) > 1:
        raise TypeError("this sequence does not support item assignment")
    for last in range(len(items) - 1, 0, -1):
        set_loop_options(unroll=False)
        other = up_to(bits, last)
        items[last], items[other] = items[other], items[last]


def item(population: Any, position: Any) -> Any:
    if isinstance(population, range):  # An index would make an array of it.
        return population.start + population.step * position
    return population[position]


def _items(population: Any, positions: Any) -> Any:
    count = len(positions)
    if values.is_constant(count) and count <= _MOST_UNROLLED:
        return [item(population, int(positions[at])) for at in range(count)]
    # A list of known length has a traced value for each item, and one of traced length an array.
    length = without_gradient(count) if values.is_constant(count) else count
    items = []
    for at in range(count):
        set_loop_options(unroll=False)
        if at < length:
            items.append(item(population, int(positions[at])))
    return items


def _vector(numbers: Any) -> Any:
    if not isinstance(numbers, (np.ndarray, list, tuple)):
        numbers = list(numbers)
    vector = np.asarray(numbers)
    if vector.dtype.kind not in "biuf" or vector.ndim != 1:
        values.refuse("A weight that is no int or float", "Pass `float` of each.")
    return vector


def with_replacement(bits: Bits, population: Any, weights: Any, sums: Any, count: Any) -> Any:
    length, count = len(population), max(operator.index(count), 0)
    sampler: Any = _evenly
    given: tuple[Any, ...] = bits, length
    if weights is not None or sums is not None:
        if weights is not None and sums is not None:
            raise TypeError("Cannot specify both weights and cumulative weights")
        if isinstance(weights, int):
            raise TypeError("The number of choices must be a keyword argument")
        sums = running_sums(_vector(weights)) if sums is None else _vector(sums)
        sampler, given = _by_weight, (bits, sums, _total(sums, length))
    if values.is_constant(count) and count <= 1:
        return [item(population, sampler(*given)) for _ in range(count)]
    return _items(population, each(sampler, (count,), np.int64, given))


def _total(sums: Any, length: Any) -> Any:
    if len(sums) != length:
        raise ValueError("The number of weights does not match the population")
    total = sums[-1] + 0.0
    if total <= 0.0:
        raise ValueError("Total of weights must be greater than zero")
    if not math.isfinite(total):
        raise ValueError("Total of weights must be finite")
    return total if values.is_constant(total) else without_gradient(total, total)


def _evenly(bits: Bits, length: Any) -> Any:
    return int(unit(bits) * length)


def _by_weight(bits: Bits, sums: Any, total: Any) -> Any:
    return bisect.bisect(sums, unit(bits) * total, 0, len(sums) - 1)


def without_replacement(bits: Bits, population: Any, count: Any, repeats: Any) -> Any:
    if not isinstance(population, _SEQUENCES):
        raise TypeError("Population must be a sequence.  For dicts or sets, use sorted(d).")
    if repeats is None:
        return _items(population, _distinct(bits, len(population), count))
    ends = running_sums(_vector(repeats))
    if len(ends) != len(population):
        raise ValueError("The number of counts does not match the population")
    if ends.dtype.kind == "f" or isinstance(repeats, np.ndarray):
        raise TypeError("Counts must be integers")
    if ends[-1] <= 0:
        raise ValueError("Total of counts must be greater than zero")
    places = _distinct(bits, int(ends[-1]), count)
    return _items(population, np.searchsorted(ends, places, side="right"))


def _distinct(bits: Bits, length: Any, count: Any) -> Any:
    """From a short population Python takes an item and puts the last in its place. From a long one
    it draws again after a repeat. One hash table serves both, so `length` may be traced."""
    count = operator.index(count)
    if not 0 <= count <= length:
        raise ValueError("Sample larger than population or is negative")
    is_short = length <= _most_in_pool(count)
    chosen, keys = np.zeros(count, np.int64), np.full(2 * count + 1, -1)
    moved = np.zeros(2 * count + 1, np.int64)
    for done in range(count):
        set_loop_options(unroll=False)
        last = length - 1 - (done if is_short else 0)
        while True:
            drawn = up_to(bits, last)
            at = slot(keys, drawn)
            if is_short or keys[at] != drawn:
                break
        lasts = slot(keys, last)
        chosen[done] = moved[at] if keys[at] == drawn else drawn
        moved[at] = moved[lasts] if keys[lasts] == last else last
        keys[at] = drawn
    return chosen


@subroutine
def _most_in_pool(count: Any) -> Any:
    """Python's guess at the memory of a set of so many, in items of a list."""
    table = 1
    while table < 3 * count:
        table *= 4
    return 21 + (table if count > 5 else 0)
