"""Refuses a write that the owner of a NumPy array would not see."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

from converter.errors import StagingError, is_generated
from converter.python import origins, stack
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array import concrete
from converter.state import opaque
from converter.state.log import Journal
from converter.state.walk import Walk


def _first_written(walk: Walk, but: Iterable[Any] = ()) -> tuple[str, concrete.Lifted] | None:
    """An array that the walk has reached, whose memory lacks a staged write."""
    spared = set(map(id, but))
    for array in walk.objects.values():
        if type(array) is np.ndarray and id(array) not in spared:
            if (buffer := concrete.buffer_of(array)) is not None and buffer.is_changed:
                names = (walk.label(place) for place, value in walk.places() if value is array)
                return next((f"`{name}`" for name in names), "an array"), buffer
    return None


def require_no_lost_write(function: Any, arguments: Any, journal: Journal) -> None:
    """At the end of the outermost call, which a framework traces."""
    if all(concrete.is_made_in_call(buffer.owner) for buffer in concrete.changed()):
        return
    if _first_lost(journal, [function, arguments], []) is None:
        return
    # Nobody can miss a write to an argument that nobody has kept.
    if found := _first_lost(journal, [function], _callers()):
        name, buffer = found
        raise StagingError(
            f"This makes a staged write to {name}, which is NumPy's and older than the compiled "
            "function. It would keep its old contents. Write to a `.copy()` and return that, "
            "or use `converter.function(f, framework=...)`, which writes in place.",
            buffer.first_write,
        )


def _callers() -> list[FrameType]:
    frames = stack.frames_from(sys._getframe())
    unconverted = (frame for frame in frames if not is_generated(frame.f_code))
    return [frame for frame in unconverted if origins.library_of_namespace(frame.f_globals) is None]


def _first_lost(
    journal: Journal, roots: list[Any], frames: list[FrameType]
) -> tuple[str, concrete.Lifted] | None:
    walk = Walk(state.session.backends, seeks_holders=True)
    walk.add_values(roots)
    for frame in frames:
        walk.add_values([stack.read_variables(frame)])
        walk.add_globals(frame.f_globals, frame.f_code.co_names)
    # A place that the call has assigned gets the traced contents.
    assigned = journal.changes().values
    held = [(place, value) for place, value in walk.places() if type(value) is np.ndarray]
    kept = {id(array) for place, array in held if place not in assigned}
    spared = [array for _, array in held if id(array) not in kept]
    arrays = (value for value in walk.objects.values() if type(value) is np.ndarray)
    spared += [array for array in arrays if concrete.is_made_in_call(concrete.owner_of(array))]
    return _first_written(walk, spared)


def require_current_for(callee: Any, name: str, arguments: list[Any]) -> None:
    """Unconverted code gets stand-ins for its arguments, but not for what else it can reach."""
    if not (concrete.changed() or state.session.lent):
        return
    walk = Walk(state.session.backends)
    walk.add_values([callee, *arguments])
    for key in state.session.lent.keys() & walk.objects.keys():
        names = (walk.label(place) for place, value in walk.places() if id(value) == key)
        raise StagingError(
            f"`{name}` is not converted and can reach `{next(names, 'an input')}`, which is "
            "traced. Convert it, with `include=` if it is a library's."
        )
    for value in filter(opaque.is_generator, walk.objects.values()):
        if kinds.stand_in_of(value) is not None:
            raise StagingError(
                f"`{name}` is not converted and can reach a {type(value).__name__} whose state is "
                "traced. It would see the old state. Convert it, with `include=` if it is a "
                "library's, or give it a generator of its own."
            )
    if found := _first_written(walk):
        raise StagingError(
            f"`{name}` is not converted and can reach {found[0]}, a NumPy array that has had a "
            "staged write. It would see the old contents. Convert it, with `include=` if it is a "
            "library's, or give it a `.copy()` that is made before the write."
        )
