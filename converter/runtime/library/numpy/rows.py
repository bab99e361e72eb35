"""A loop over the last axis, for the routines that are written as NumPy code and converted."""

from __future__ import annotations

from typing import Any

from converter.runtime.control.looping.loop_options import set_loop_options

IS_CONVERTED = True


def for_each_row(fill: Any, *arrays: Any) -> None:
    """Calls `fill` with each row of the first array, and the like part of each other array."""
    if arrays[0].ndim == 1:
        fill(*arrays)
        return
    for at in range(len(arrays[0])):
        set_loop_options(unroll=False)
        for_each_row(fill, *[array[at] for array in arrays])
