"""How much room a call gets after it has outgrown its capacity, and when it is to get no more."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence

from converter.backends.failures import Check
from converter.compiled.arrays import Objection
from converter.compiled.feedback import Feedback
from converter.python import memory
from converter.runtime.core.capacity import CapacityExceeded

#: Each attempt costs a compilation, so a capacity grows quickly until memory matters more. These
#: are the factors, each with the capacity from which it applies.
_FACTORS = (1 << 25, 2), (1 << 19, 4), (0, 8)
#: What may never stop growing gets this much of the free memory. A program may copy it once.
_SHARE = 1 / 3
#: Bytes, taken for an item whose type is not known here.
_ITEM = 8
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
