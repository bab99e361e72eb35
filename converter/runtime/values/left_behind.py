"""The traced values that outlive a call, for a back end that has run it in a trace of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.backends.values import Values
from converter.runtime.values import kinds
from converter.state import tree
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
    places = [*written, *walk.places(), *_in_staged_values(walk)]

    def is_local(value: object) -> bool:
        return backend.owns(type(value)) and bool(backend.is_local(value))

    def flatten(value: object) -> tree.Node | None:
        """A mutable container has places of its own."""
        if kinds.is_staged(value) and not backend.owns(type(value)):
            return tree.registered(value, [backend])
        return tree.flatten_tuple(value)

    def put(values: Values) -> None:
        others = dict(zip(found, values, strict=True))
        for place, value in places:
            if (new := tree.mapped(lambda x: others.get(id(x), x), value, flatten)) is not value:
                place.set(new)

    found = {id(x): x for _, value in places for x in tree.leaves(value, flatten) if is_local(x)}
    if any(is_local(value) and key not in found for key, value in returned.items()):
        return None
    return list(found.values()), put


def _in_staged_values(walk: Walk) -> Iterator[tuple[Place, Any]]:
    """The walk gives no places inside these, and a closure may still hold one."""
    for value in filter(kinds.is_staged, walk.objects.values()):
        for part in value.sealed_parts() if value.is_sealed else [value]:
            yield from ((Place(Attributes(part, {}), key), x) for key, x in vars(part).items())
