"""Writes to the caller's arrays, for a program that does not make them where those lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.hosting import Flat
from converter.sizes.memory import in_memory_order


def on_copies(run: Flat, written: Mapping[int, int], *values: Any) -> dict[str, Sequence[Any]]:
    """A run that fails has written nothing. `written` has each input's output."""
    given = [value.copy("K") if at in written else value for at, value in enumerate(values)]
    name, outputs = run(*given).popitem()
    for position, slot in written.items():
        own, before = in_memory_order(values[position]), in_memory_order(given[position])
        after = np.asarray(outputs[slot], own.dtype)
        # Only what has changed, since other threads may be writing to the rest.
        np.copyto(own, after, where=_bits(after) != _bits(before))
    return {name: outputs}


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}" if array.itemsize <= 8 else f"V{array.itemsize}")
