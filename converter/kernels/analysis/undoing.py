"""The rows of the caller's arrays that a loop on threads must save, in case an iteration raises.

Python would not have made the writes of the iterations after that one.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from converter.kernels.ir.affine import Affine
from converter.kernels.ir.graph import Loop, Value, operations_in
from converter.sizes.dims import Whole


class Rows(NamedTuple):
    """Iteration `i` writes only to row `first + i` of the buffer, which has `count` of them."""

    buffer: Value
    first: Affine
    count: Whole
    bytes_each: Whole


def rows_written_by(loop: Loop) -> list[Rows] | None:
    """None if its writes are not of that form."""
    found: dict[Value, Rows] = {}
    for store in operations_in(loop.body, "store"):
        buffer, shape = store.inputs[0], store.params["shape"]
        if not buffer.is_callers:
            continue
        if buffer.strides or not shape or loop.counter is None:
            return None
        first = store.starts[0].form - loop.counter.form
        size = math.prod(shape[1:]) * store.inputs[1].dtype.itemsize
        rows = Rows(buffer, first, shape[0], size)
        is_fixed = all(isinstance(x, Value) and x.depth < loop.body.depth for x, _ in first.terms)
        if not is_fixed or found.setdefault(buffer, rows) != rows:
            return None
    return list(found.values())
