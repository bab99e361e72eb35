"""A compiled program takes its arrays to be apart. This tests that they are, where it matters."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from converter.backends.compiler import NeedsEagerRun
from converter.guards.paths import Node
from converter.guards.source import Source
from converter.sizes.memory import arrangement_of

#: NumPy gives up after this many steps to find whether two arrays share an element.
_MOST_WORK = 10_000
#: With more written arrays than this, sorting them costs less than testing each pair.
_MOST_PAIRED = 12
#: By the index of its node: an array's label, and whether it is written or only asked about.
Watched = dict[int, tuple[str, bool]]


def add_tests(
    source: Source, arrays: list[Node], written: list[Node], compared: list[Node]
) -> None:
    """Lines that raise `NeedsEagerRun`. `compared` has those that `np.shares_memory` was given."""
    for node in written:
        if arrangement_of(node.value).overlaps_itself:  # That is part of the call's type.
            reason = f"it writes to `{node.label}`, whose items share memory"
            source.lines.append(
                f"raise {source.constant(NeedsEagerRun)}({source.constant(reason)})"
            )
    if len(arrays) < 2 or not (written or compared):
        return
    watched = {node.index: (node.label, False) for node in compared}
    watched |= {node.index: (node.label, True) for node in written}
    indices = [node.index for node in arrays]
    if len(watched) > _MOST_PAIRED:
        require = functools.partial(_require_all_apart, watched, indices)
    elif pairs := _pairs(arrays, watched):
        require = functools.partial(_require_apart, watched, pairs)
    else:
        return
    test = f"{source.constant(require)}(values)"
    # Distinct arrays with no base are apart, which is the usual case.
    if len({id(node.value) for node in arrays}) == len(arrays):
        test = f"if not {' is '.join(f'values[{i}].base' for i in indices)} is None: {test}"
    source.lines.append(test)


def _pairs(arrays: list[Node], watched: Watched) -> list[tuple[int, int]]:
    """The call's type settles whether the arrays of one bundle overlap."""

    def are_apart(first: Node, second: Node) -> bool:
        is_one_bundle = first.is_column and first.parent is second.parent
        return is_one_bundle and not _may_overlap(
            first.value, second.value, watched[first.index][1]
        )

    return [
        (first.index, second.index)
        for first in arrays
        if first.index in watched
        for second in arrays
        if second is not first and not are_apart(first, second)
    ]


def _require_apart(
    watched: Watched, pairs: Iterable[tuple[int, int]], values: Sequence[Any]
) -> None:
    for index, other in pairs:
        label, is_written = watched[index]
        if _may_overlap(values[index], values[other], is_written):
            use = "writes to" if is_written else "asks about the memory of"
            raise NeedsEagerRun(f"it {use} `{label}`, which shares memory with another array")


def _require_all_apart(watched: Watched, indices: list[int], values: Sequence[Any]) -> None:
    """In the order of their addresses, each can overlap only those that have not ended."""
    reaching: list[tuple[int, int]] = []
    for start, end, index in sorted((*byte_bounds(np.asarray(values[i])), i) for i in indices):
        reaching = [pair for pair in reaching if pair[0] > start]
        for _, other in reaching:
            pairs = [pair for pair in ((index, other), (other, index)) if pair[0] in watched]
            _require_apart(watched, pairs, values)
        reaching.append((end, index))


def _may_overlap(first: NDArray[Any], second: NDArray[Any], is_exact: bool) -> bool:
    try:
        return bool(np.shares_memory(first, second, _MOST_WORK if is_exact else 0))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
