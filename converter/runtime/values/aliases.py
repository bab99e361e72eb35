"""NumPy's meaning of an item write, on arrays that cannot be written.

The write makes a new array, and every holder of the old one gets it instead. A view, or an array
that is the same one on some traced paths only, cannot be updated so; then the write is refused.
"""

from __future__ import annotations

import collections
import weakref
from collections.abc import Iterable
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.errors import StagingError
from converter.python import operands, stack
from converter.runtime.core.holders import Holders, note_new_frames
from converter.runtime.values.merging import variables
from converter.state import log, tree


class Buffer:
    """The memory that NumPy would have behind an array."""

    writes = 0


_buffers: dict[int, tuple[weakref.ref[Any], frozenset[Buffer]]] = {}


def buffers_of(array: Any) -> frozenset[Buffer]:
    if id(array) not in _buffers:
        _assign(array, frozenset({Buffer()}))
    return _buffers[id(array)][1]


def _assign(array: Any, buffers: frozenset[Buffer]) -> None:
    key = id(array)
    try:
        _buffers[key] = weakref.ref(array, lambda _: _buffers.pop(key, None)), buffers
    except TypeError:
        raise StagingError(f"{type(array).__name__} must allow weak references.") from None


def is_tracked(backend: Backend, value: Any) -> bool:
    return (
        backend.immutable_arrays and backend.owns(type(value)) and getattr(value, "shape", ()) != ()
    )


def note_shared_memory(backend: Backend, array: Any, sources: Iterable[Any]) -> Any:
    """Note that `array` may share memory with any of `sources`."""
    if is_tracked(backend, array):
        shared = [buffers_of(s) for s in sources if s is not array and is_tracked(backend, s)]
        if shared:
            _assign(array, frozenset().union(*shared))
    return array


def mark_as_view(view: Any, base: Any) -> None:
    """Note that an object of the runtime's own stands for a view of `base`."""
    _assign(view, buffers_of(base))


def replace(backends: Backends, old: Any, new: Any) -> None:
    """Put `new` wherever converted code can see `old`."""
    variables.before_assigning(backends, old)
    holders = Holders(backends)
    buffers = buffers_of(old)
    places = dict.fromkeys(place for place, value in holders.all() if value is old)
    name = holders.walk.label(next(iter(places))) if places else "this array"
    sharers = (p for p, value in holders.all() if value is not old and shares_memory(value, old))
    if other := next(filter(holders.is_live, sharers), None):
        raise StagingError(
            f"This writes to an item of `{name}`, and `{holders.walk.label(other)}` may share "
            "its memory: as a view, as its base, or as the same array on some traced paths. NumPy "
            "would change both, but these arrays are immutable. Index the whole array, as in "
            "`a[i, j] = v`, or take a `.copy()` first."
        )
    if holder := holders.hiding(old):
        raise StagingError(
            f"This writes to an item of `{name}`, and {holder} holds the same array. NumPy would "
            "let it see the write, but these arrays are immutable. Give it a `.copy()`, or pass "
            "the array at each call."
        )
    if waiting := _waiting_name(old):
        raise StagingError(
            f"This writes to an item of `{name}`, and an expression that is under way has already "
            f"read that array as `{waiting}`. NumPy would let it see the write, but these arrays "
            "are immutable. Make the call in a statement of its own."
        )
    note_new_frames()
    for buffer in buffers:
        buffer.writes += 1
    _assign(new, buffers)
    # All are saved first, as one cell is a place in each frame that shares it.
    for place in places:
        log.will_write(place.owner, place.key)
    held = tuple(place.owner.get(place.key) for place in places)
    held = tree.mapped(lambda leaf: new if leaf is old else leaf, held, tree.flatten_tuple)
    for place, value in zip(places, held, strict=True):
        place.set(value)


def _waiting_name(array: Any) -> str | None:
    """A variable from which a running expression has read `array`, as in `(a, fill(a))`."""
    for frame in stack.generated_frames():
        if names := operands.waiting(frame.f_code, frame.f_lasti):
            visible = collections.ChainMap(stack.read_variables(frame), frame.f_globals)
            for name in sorted(names):
                if visible.get(name) is array and not name.endswith("__"):
                    return name
    return None


def shares_memory(value: Any, array: Any) -> bool:
    return value is array or id(value) in _buffers and bool(buffers_of(value) & buffers_of(array))


def count_writes(arrays: Iterable[Any]) -> int:
    """How many item writes have reached the memory of these arrays."""
    return sum(buffer.writes for array in arrays for buffer in buffers_of(array))


def holds(value: Any, array: Any) -> bool:
    return value is array or isinstance(value, tuple) and any(holds(item, array) for item in value)
