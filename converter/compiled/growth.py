"""How much room a call gets after it has outgrown its capacity, and when it is to get no more."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from converter.backends.failures import Check
from converter.compiled.arrays import Objection
from converter.compiled.feedback import Feedback, Retrace
from converter.python import memory
from converter.runtime.core.capacity import CapacityExceeded
from converter.sizes.calls import CallSizes
from converter.sizes.regions import MOST

#: Each attempt costs a run, or a compilation, so a capacity grows quickly until memory matters
#: more. These are the factors, each with the capacity from which it applies.
_FACTORS = (1 << 25, 2), (1 << 19, 4), (0, 8)
#: What may never stop growing gets this much of the free memory. A program may copy it once.
_SHARE = 1 / 3
#: Bytes, taken for an item whose type is not known here.
_ITEM = 8
#: The most items in a buffer whose first touch does not clear a huge page.
_SMALL_PAGES = 1 << 17
#: Tail calls take no memory, so they may go deeper than Python's.
_TAIL_CALLS = 1 << 20


def enlarged(feedback: Feedback, error: CapacityExceeded) -> Feedback:
    """Raises what Python would, if the call has run away."""
    old, free = feedback.capacity, memory.free()
    new = old * next(factor for start, factor in _FACTORS if old >= start)
    if error.is_recursion and old >= sys.getrecursionlimit():
        raise _like(error, RecursionError("maximum recursion depth exceeded"))
    if type(error.needed) is int:
        # With some to spare, so that sizes which creep up do not each cost a compilation.
        new = max(new, error.needed + error.needed // 8)
        if error.needed > free:
            raise _like(error, MemoryError(f"There is no memory for {error.needed:,} items."))
    elif new * _ITEM > (free := free * _SHARE):
        raise _like(error, out_of_room(str(error)))
    return dataclasses.replace(feedback, capacity=new, outgrown=str(error), most_bytes=free)


def after_run(
    feedback: Feedback, error: CapacityExceeded, sizes: CallSizes, inputs: Sequence[Any]
) -> Retrace:
    """For a program that is given its capacity when it runs."""
    old = sizes.room_for(inputs)
    wanted = enlarged(dataclasses.replace(feedback, capacity=old), error)
    if wanted.capacity > MOST or not sizes.allows(inputs, wanted.capacity):
        return Retrace(wanted, "it outgrew its capacity")
    sizes.capacity, sizes.most_bytes = wanted.capacity, wanted.most_bytes
    if sizes.is_room_free:  # Only the pages that it touches cost anything.
        sizes.capacity = _SMALL_PAGES if wanted.capacity <= _SMALL_PAGES else MOST
    if sizes.room_for(inputs) <= old:
        raise _like(error, out_of_room(str(error)))
    return Retrace(feedback, keeps_trace=True)


def with_room_of(earlier: Feedback, feedback: Feedback) -> Feedback:
    return dataclasses.replace(
        feedback,
        capacity=earlier.capacity,
        outgrown=earlier.outgrown,
        most_bytes=earlier.most_bytes,
    )


def most_tail_calls() -> int:
    return max(_TAIL_CALLS, sys.getrecursionlimit())


def with_recursion_limit(checks: Sequence[Check], changed: Objection | None) -> Objection | None:
    """`changed`, and a guard that a trace which counts tail calls stops no sooner than Python."""
    errors = (check.error for check in checks if type(check.error) is RecursionError)
    most = max((getattr(error, "most_tail_calls", 0) for error in errors), default=0)
    if not most:
        return changed
    return lambda values: (
        "the recursion limit has risen"
        if sys.getrecursionlimit() > most
        else changed and changed(values)
    )


def out_of_room(outgrown: str) -> MemoryError:
    return MemoryError(f"Memory is short, and {outgrown}, if it does stop growing.")


def _like(outgrown: CapacityExceeded, error: Exception) -> Exception:
    """With the note that gives the user's line."""
    for note in getattr(outgrown, "__notes__", ()):
        error.add_note(note)
    return error
