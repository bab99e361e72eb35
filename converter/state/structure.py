"""Taking a value apart one level, and putting one like it together."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.python.origins import HEAP_TYPE
from converter.state.places import Attributes, Members, Owner, container_owner, slots_of
from converter.state.walk import Changes, Record, Snapshot

_PLAIN = (list, dict, tuple)


class Parts(NamedTuple):
    structure: object
    #: By the suffix that names each in a message, such as `.mean` or `[0]`.
    children: dict[Any, Any]
    rebuild: Callable[[Sequence[Any]], Any]
    is_mutable: bool


def owners_of(value: Any, snapshot: Snapshot) -> list[Owner]:
    found = [
        container_owner(value),
        None if type(value) in _PLAIN else snapshot.attributes_of(value),
    ]
    return [owner for owner in found if owner is not None]


def take_apart(value: Any, backend: Backend, snapshot: Snapshot, changes: Changes) -> Parts | None:
    """`value` as it was when `changes` were read, or None if it is no container."""
    kind = type(value)
    if issubclass(kind, tuple):
        names = getattr(kind, "_fields", None)
        keys = [f".{name}" for name in names] if names else [f"[{i}]" for i in range(len(value))]
        return Parts(kind, dict(zip(keys, value, strict=True)), _tuple_maker(kind), False)
    if issubclass(kind, Record) and value.is_mergeable:
        fields = {f".{name}": field for name, field in vars(value).items()}
        return Parts(kind, fields, value.with_fields, False)
    if issubclass(kind, type) or callable(value) and kind.__module__ == "builtins":
        return None
    owners = owners_of(value, snapshot)
    is_unchanged = not any(owner.identity in changes.contents for owner in owners)
    is_pythons = container_owner(value) and backend.state_of(value) is None
    if is_unchanged and not is_pythons and (flat := backend.flatten(value)):
        leaves, structure, rebuild = flat
        return Parts((kind, structure), dict(enumerate(leaves)), rebuild, False)
    if not owners or not _can_copy(value, owners):
        return None
    layout = [(o, changes.contents.get(o.identity) or _current(o, changes)) for o in owners]

    def rebuild_owners(values: Sequence[Any]) -> Any:
        made = copy.copy(value) if container_owner(value) else object.__new__(kind)
        remaining = iter(values)
        for owner, contents in layout:
            target = (
                Attributes(made, slots_of(kind)) if type(owner) is Attributes else type(owner)(made)
            )
            target.reset({key: next(remaining) for key in contents})
        return made

    children = {_Key(o, key): part for o, contents in layout for key, part in contents.items()}
    return Parts(kind, children, rebuild_owners, True)


def _current(owner: Owner, changes: Changes) -> dict[Any, Any]:
    return {} if owner.identity in changes.contents else owner.read()


def _can_copy(value: Any, owners: list[Owner]) -> bool:
    if type(owners[0]) is not Attributes:
        return True
    # Without attributes it is a sentinel, and an enum member is one too: identity is the point.
    is_member = hasattr(type(type(value)), "__members__")
    is_plain = all(base is object or base.__flags__ & HEAP_TYPE for base in type(value).__mro__)
    return bool(owners[0].read()) and is_plain and not is_member


def _tuple_maker(kind: type[tuple[Any, ...]]) -> Callable[[Sequence[Any]], Any]:
    # Struct sequences, such as the result of `torch.max`, have a constructor of their own.
    return kind if hasattr(kind, "n_fields") else lambda items: tuple.__new__(kind, items)


class _Key:
    def __init__(self, owner: Owner, key: Any) -> None:
        self._owner, self._key = owner, key

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Key)
            and type(self._owner) is type(other._owner)
            and bool(self._key == other._key)
        )

    def __str__(self) -> str:
        return "" if isinstance(self._owner, Members) else self._owner.label("", self._key)


def new_traced_values(values: Iterable[Any], backend: Backend, snapshot: Snapshot) -> list[Any]:
    """The traced values in `values` that the snapshot does not know from outside."""
    found, seen, pending, unchanged = [], {}, list(values)[::-1], Changes()
    while pending:
        value = pending.pop()
        if id(value) in seen or snapshot.has(value):
            continue
        seen[id(value)] = value
        if backend.owns(type(value)):
            found += [value] if backend.is_traced(value) else []
        elif isinstance(value, Record):
            pending += vars(value).values()
        elif parts := take_apart(value, backend, snapshot, unchanged):
            pending += reversed(parts.children.values())
    return found
