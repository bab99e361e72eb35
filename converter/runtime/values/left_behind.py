"""The traced values that outlive a call, for a back end that has run it in a trace of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from converter.backends.protocol import Backend, Values
from converter.backends.registry import Backends
from converter.runtime.values import kinds
from converter.state.log import Journal
from converter.state.places import Attributes, FrameVariables, Opaque, Place
from converter.state.walk import Walk


def find(
    backends: Backends, backend: Backend, result: list[Any], journal: Journal
) -> tuple[Values, Callable[[Values], None]] | None:
    """Those in `result` or in what the call wrote, and what puts others in their places."""
    written = [
        (place, value)
        for place, value in journal.changes().values.items()
        if not isinstance(place.owner, Opaque | FrameVariables)
    ]
    walk = Walk(backends, seeks_holders=True)
    walk.add_values([result])
    returned = dict(walk.objects)  # What else it has written to is mostly garbage by now.
    walk.add_values(value for _, value in written)
    places, found = [*written, *walk.places(), *_in_staged_values(walk)], dict[int, Any]()

    def is_local(value: Any) -> bool:
        return backend.owns(type(value)) and bool(backend.is_local(value))

    def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
        if backend.owns(type(value)):
            return replace(value)
        if isinstance(value, tuple):
            old = list(value)
            rebuild: Callable[[Values], Any] = functools.partial(tuple.__new__, type(value))
        elif flat := kinds.is_staged(value) and backend.flatten(value):
            old, rebuild = list(flat[0]), flat[2]
        else:
            return value
        new = [replaced(item, replace) for item in old]
        return value if all(x is y for x, y in zip(old, new, strict=True)) else rebuild(new)

    def put(values: Values) -> None:
        others = dict(zip(found, values, strict=True))
        for place, value in places:
            if (new := replaced(value, lambda x: others.get(id(x), x))) is not value:
                place.set(new)

    for _, value in places:
        replaced(value, lambda x: found.setdefault(id(x), x) if is_local(x) else x)
    if any(is_local(value) and key not in found for key, value in returned.items()):
        return None
    return list(found.values()), put


def _in_staged_values(walk: Walk) -> Iterator[tuple[Place, Any]]:
    """The walk gives no places inside these, and a closure may still hold one."""
    for value in filter(kinds.is_staged, walk.objects.values()):
        for part in value.sealed_parts() if value.is_sealed else [value]:
            yield from ((Place(Attributes(part, {}), key), x) for key, x in vars(part).items())
