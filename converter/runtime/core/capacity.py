"""The most items, or levels of recursion, that a program has room for where no bound is known."""

from __future__ import annotations

from converter.errors import Location, StagingError
from converter.runtime.core.session import state
from converter.sizes import dims
from converter.sizes.dims import Whole

#: Part of every `CapacityExceeded` message, for code that has only a framework's error text.
OUTGROWN = "outgrew its capacity"


class NeedsCapacity(StagingError):
    """Something grows without a bound, and no capacity was given."""

    #: It is the size of a new array or list, which a static argument would settle too.
    is_size = False


class TooLarge(StagingError):
    """The buffers for a capacity cannot fit in memory."""


class CapacityExceeded(RuntimeError):
    """Raised when the program runs."""

    is_recursion = False
    #: A run is given this capacity, so a larger one needs no new trace.
    is_of_run = False
    #: The capacity that would have served, if the program knows it and can say.
    needed: object = None

    @classmethod
    def of(cls, what: str, capacity: int, **details: object) -> CapacityExceeded:
        if type(capacity) is not int:
            details["is_of_run"] = dims.has_room(capacity)
        size = f" of {capacity}" if type(capacity) is int else ""
        error = cls(f"{what} {OUTGROWN}{size}. Pass a larger `capacity=`")
        if state.session.options.capacity is None:  # Only `function` has a use for them.
            vars(error).update(details)
        return error


def available(is_size: bool = False) -> int | None:
    """The user's capacity, or else the one that `function` is trying."""
    session = state.session
    sizes = session.growing_sizes if is_size else None
    is_barred = sizes is not None and Location.current() not in sizes
    if session.options.capacity is not None or is_barred:
        return session.options.capacity
    return session.capacity


def given(what: str, is_size: bool = False, is_static: bool = False) -> Whole:
    """The capacity for `what`, which the caller must check at run time."""
    capacity = available(is_size)
    if capacity is None:
        error = NeedsCapacity(
            f"The size of {what} is traced, and nothing here bounds it. A compiled program needs "
            "a bound: pass the largest size as `convert(..., capacity=n)`."
        )
        error.is_size = is_size
        raise error
    if not state.session.options.checks:
        raise StagingError(
            f"Nothing proves that {what} fits its capacity of {capacity}, and with `checks=False` "
            "the items beyond it would be lost. Turn checks on, or let a loop of known length "
            "bound it."
        )
    is_chosen = state.session.options.capacity is None and not is_static
    return state.session.room(capacity) if is_chosen else capacity
