"""Additions to neighbouring items, as the adjoint of a stencil has, made as one.

A vector that is loaded just after an overlapping one was stored must wait for that store.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from converter.kernels.analysis.independence import running_nodes, shared_accesses
from converter.kernels.analysis.schedule import Way, has_checks
from converter.kernels.ir.graph import Loop, Operation
from converter.kernels.llvm.scalars import stored_type
from converter.kernels.llvm.text import Code, Term, literal, split_type, vector_of


class Overlap(NamedTuple):
    """`additions[k]` goes to the item that is `offsets[k]` after that of the first."""

    additions: list[Operation]
    offsets: list[int]

    def nothing(self, lanes: int) -> Term:
        return literal(-0.0, vector_of(stored_type(self.additions[0].inputs[1]), lanes))

    def total(self, code: Code, earlier: Sequence[Term], later: Sequence[Term]) -> Term:
        """What two consecutive vectors of each addition leave at the items of the first's later."""
        lanes = split_type(later[0].type)[1]
        parts = [
            code.shuffled(old, range(lanes - offset, 2 * lanes - offset), new)
            for old, new, offset in zip(earlier, later, self.offsets, strict=True)
        ]
        return functools.reduce(functools.partial(code.binary, "fadd"), parts)


def overlaps_in(loop: Loop, way: Way) -> list[Overlap]:
    if not way.independence.sums or has_checks(loop.body) or not loop.goes_on.equals(True):
        return []
    assert way.strides is not None
    accesses = shared_accesses(list(running_nodes(loop.body)), loop.body.depth)
    rows: dict[Hashable, list[Operation]] = defaultdict(list)
    for buffer, additions in way.independence.sums.items():
        for node in additions if additions == accesses[buffer] else ():
            if node in loop.body.nodes and way.strides.of_place(node) == 1:
                *outer, last = (start.form for start in node.starts)
                rows[buffer, node.params["shape"], *outer, last.terms].append(node)
    found = []
    for row in rows.values():
        row.sort(key=lambda node: node.starts[-1].form.constant)
        offsets = [node.starts[-1].form.constant - row[0].starts[-1].form.constant for node in row]
        if 0 < offsets[-1] <= way.lanes:
            found.append(Overlap(row, offsets))
    return found
