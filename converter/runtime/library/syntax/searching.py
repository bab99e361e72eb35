"""Finds a traced int among many constant ones, with a program that does not grow with them."""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import Any

from converter.runtime.core.context import Runtime
from converter.runtime.values import kinds
from converter.runtime.values.number import induction, scalars

#: Fewer are compared one by one.
_FEWEST_KEYS = 16
_KEY_DTYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16")


def place_among(runtime: Runtime, keys: Collection[Any], key: Any) -> Any:
    """The traced position of `key`, or `len(keys)` if it is absent. None if this does not apply."""
    if len(keys) < _FEWEST_KEYS or "numpy" not in sys.modules or set(map(type, keys)) != {int}:
        return None
    key = key.scalar() if kinds.is_staged(key) and getattr(key, "is_scalar", False) else key
    backend = runtime.backends.tracer(key)
    if backend is None or not induction.fits(backend, (min(keys), max(keys))):
        return None
    kind = backend.type_of(key)
    is_too_wide = kind.dtype == "int64" and induction.bits_of(backend, int) < 64
    if kind.shape != () or kind.dtype not in _KEY_DTYPES or is_too_wide:
        return None
    key, pairs = scalars.to_int(backend, key), sorted(zip(keys, range(len(keys)), strict=True))
    ordered, places = zip(*pairs, strict=True)
    # A binary search for the last key that is not greater. The padding only repeats the last.
    steps = (len(keys) - 1).bit_length()
    ordered += ordered[-1:] * (2**steps - len(keys))
    places += places[-1:] * (2**steps - len(keys))
    row: Any = backend.cast(0, backend.type_of(0))
    for step in reversed(range(steps)):
        further = row + 2**step
        is_reached = backend.truth(induction.from_table(backend, ordered, further) <= key)
        row = scalars.select(backend, is_reached, further, row)
    is_found = backend.truth(induction.from_table(backend, ordered, row) == key)
    return scalars.select(backend, is_found, induction.from_table(backend, places, row), len(keys))
