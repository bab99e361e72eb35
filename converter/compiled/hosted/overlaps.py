"""A compiled program takes its arrays to be apart. This tests that they are, where it matters."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.compiler import NeedsEagerRun
from converter.guards.paths import Node
from converter.guards.source import Source

#: NumPy gives up after this many steps to find whether two arrays share an element.
_MOST_WORK = 10_000


def add_tests(
    source: Source, arrays: list[Node], written: list[Node], compared: list[Node]
) -> None:
    """Lines that raise `NeedsEagerRun`. `compared` has those that `np.shares_memory` was given."""
    for node in written:
        if _overlaps_itself(node.value):  # Its strides are part of the call's type.
            reason = f"it writes to `{node.label}`, whose items share memory"
            source.lines.append(
                f"raise {source.constant(NeedsEagerRun)}({source.constant(reason)})"
            )
    if len(arrays) < 2 or not (written or compared):
        return
    pairs = {
        frozenset({node, other}): (node.index, other.index, node.label, node in written)
        for node in (*compared, *written)
        for other in arrays
        if other is not node and not _are_fields_apart(node, other, node in written)
    }
    if not pairs:
        return
    indices = [node.index for node in arrays]
    test = f"{source.constant(functools.partial(_require_apart, [*pairs.values()]))}(values)"
    # Distinct arrays with no base are apart, which is the usual case.
    if len({id(node.value) for node in arrays}) == len(arrays):
        test = f"if not {' is '.join(f'values[{i}].base' for i in indices)} is None: {test}"
    source.lines.append(test)


def _are_fields_apart(first: Node, second: Node, is_exact: bool) -> bool:
    """The call's type settles that for the arrays of one bundle."""
    is_one_bundle = first.is_column and first.parent is second.parent
    return is_one_bundle and not _may_overlap(first.value, second.value, is_exact)


def _require_apart(pairs: list[tuple[int, int, str, bool]], values: Sequence[Any]) -> None:
    for index, other, label, is_written in pairs:
        if _may_overlap(values[index], values[other], is_written):
            use = "writes to" if is_written else "asks about the memory of"
            raise NeedsEagerRun(f"it {use} `{label}`, which shares memory with another array")


def _may_overlap(first: NDArray[Any], second: NDArray[Any], is_exact: bool) -> bool:
    try:
        return bool(np.shares_memory(first, second, _MOST_WORK if is_exact else 0))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _overlaps_itself(array: NDArray[Any]) -> bool:
    """It may say so of axes that only interleave."""
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return bool(array.size)
        span += stride * (size - 1)
    return False
