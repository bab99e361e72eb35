"""`set_loop_options`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LoopOptions:
    maximum_iterations: int | None = None
    unroll: bool | None = None
    #: From AutoGraph's options: an int or a traced int, after which the loop ends without an error.
    stops_after: Any = None
    #: From AutoGraph's options: shapes that change are no reason to unroll the loop.
    relaxes_shapes: bool = False


def set_loop_options(
    *, maximum_iterations: int | None = None, unroll: bool | None = None
) -> LoopOptions:
    """As the first statement of a loop, says how to stage it. It does nothing on Python values.

    `maximum_iterations` bounds a loop whose length is traced, which reverse-mode gradients need.
    Reaching the bound with more to do is an error at run time.
    `unroll=False` stages a loop over Python values too. `unroll=True` never stages the loop.
    """
    if maximum_iterations is not None:
        maximum_iterations = operator.index(maximum_iterations)
        if maximum_iterations < 0:
            raise ValueError(f"maximum_iterations must be 0 or more, not {maximum_iterations}.")
    if unroll is not None and type(unroll) is not bool:
        raise TypeError(f"unroll must be True, False or None, not {unroll!r}.")
    return LoopOptions(maximum_iterations, unroll)
