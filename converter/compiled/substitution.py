"""Puts traced arrays where a call will find them, finds its writes, and takes both back."""

from __future__ import annotations

import enum
import itertools
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from converter.compiled.reach import Reach
from converter.guards.paths import Node
from converter.python import references
from converter.python.names import inherited_names
from converter.runtime.values import kinds
from converter.state import places, rebuilding
from converter.state.log import Journal
from converter.state.markers import ATOMS, UNBOUND
from converter.state.places import Contents, Owner

_MOST_OBJECTS = 10_000


class Write(NamedTuple):
    node: Node
    owner: Owner
    keys: list[Any]
    before: Contents
    contents: Contents


class Substitution:
    def __init__(self, reach: Reach, handed: set[int]) -> None:
        self._reach, self._handed = reach, handed
        #: Each node's value while the call is traced.
        self.values = [node.value for node in reach.nodes]
        #: Each place that was given a value, with that value and the one that it had.
        self._lent: list[tuple[Owner, Any, Any, Any]] = []
        self._starts: list[tuple[Node, Owner, Contents]] = []
        self._writes: list[Write] | None = None

    def put(self, stand_ins: Mapping[Node, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Gives the arguments to call with."""
        reach, values = self._reach, self.values
        for node, stand_in in stand_ins.items():
            values[node.index] = stand_in
        for node, first in reach.walk.aliases:
            values[node.index] = values[first.index]
        args, kwargs = list(reach.args), dict(reach.kwargs)
        for node in reversed(reach.nodes):  # Children before their parents.
            value, parent = values[node.index], node.parent
            if value is node.value or node.is_fixed:
                continue
            if parent is None:
                (args if type(node.key) is int else kwargs)[node.key] = value
            elif node.owner is None:
                items = list(values[parent.index])
                items[node.key] = value
                values[parent.index] = rebuilding.copy(parent.value, items)
            else:
                if values[parent.index] is parent.value and _may_be_copied(parent):
                    values[parent.index] = rebuilding.copy(parent.value)
                self._lend(self._owner_now(parent, node.owner), node.key, value)
        for owner, name, value in reach.walk.overrides:
            self._lend(owner, name, value)
        holders = ((n, self._owner_now(n, owner)) for n in reach.nodes for owner in n.holders)
        self._starts = [(node, owner, owner.read()) for node, owner in holders]
        return args, kwargs

    def _lend(self, owner: Owner, key: object, value: object) -> None:
        self._lent.append((owner, key, value, owner.get(key)))
        owner.write(key, value)

    def _owner_now(self, node: Node, owner: Owner) -> Owner:
        value = self.values[node.index]
        return owner if value is node.value else owner.on(value)

    def writes(self, journal: Journal) -> list[Write]:
        """What this thread has changed. Another's changes are neither repeated nor undone."""
        if self._writes is None:
            logged, self._writes = _Logged(journal), []
            for node, owner, start in self._starts:
                keys = owner.differs(start, now := owner.read())
                ours = [key for key in keys if self._is_ours(owner, key, now, logged)]
                if ours:
                    self._writes.append(Write(node, owner, ours, start, now))
        return self._writes

    def _is_ours(self, owner: Owner, key: object, now: Contents, logged: _Logged) -> bool:
        if (
            isinstance(owner, places.Cell | places.Global)
            and owner.name in self._reach.walk.code.assigned
        ):
            return True
        if isinstance(owner, places.Attributes) and key in inherited_names(type(owner.target)):
            return True  # A framework's own methods write it, and they are not watched.
        return (
            id(owner.target) in self._handed
            or logged.has(owner, key)
            or holds_traced(now.get(key), self._reach)
        )

    def undo(self, journal: Journal) -> None:
        for write in self.writes(journal):
            if type(write.owner) in (places.Entries, places.Elements, places.Members):
                write.owner.reset(write.before)
            else:
                for key in write.keys:
                    write.owner.write(key, write.before.get(key, UNBOUND))
        self._return_loans()

    def _return_loans(self) -> None:
        for owner, key, lent, own in reversed(self._lent):
            if owner.get(key) is lent:
                owner.write(key, own)

    def undo_the_rest(self, journal: Journal) -> None:
        """Also what the call has written to objects that the walk did not reach."""
        journal.undo()
        self._return_loans()


class _Logged:
    def __init__(self, journal: Journal) -> None:
        self._places: set[tuple[int, Any]] = set()
        self._whole: set[int] = set()
        for saved in journal.saved.values():
            owner = saved.owner
            for target in _identities(owner.target):
                if type(owner) is places.Global:
                    self._places.add((target, owner.name))
                elif saved.is_whole:
                    self._whole.add(target)
                else:
                    self._places.update((target, key) for key in saved.contents)

    def has(self, owner: Owner, key: object) -> bool:
        targets = _identities(owner.target)
        return any(target in self._whole or (target, key) in self._places for target in targets)


def _identities(target: object) -> list[int]:
    """An object's attributes can also be written through its `__dict__`."""
    namespace = None if isinstance(target, type) else places.namespace_of(target)
    return [id(target)] if namespace is None else [id(target), id(namespace)]


def holds_traced(value: object, reach: Reach) -> bool:
    """Whether a value that the walk has not met is, or leads to, one of this trace's."""
    backend = reach.framework.backend

    def opens(part: object) -> bool:
        return not (issubclass(type(part), enum.Enum | weakref.ref) or backend.owns(type(part)))

    def is_traced(part: object) -> bool:
        if backend.owns(type(part)):
            return not backend.is_variable(part) and backend.is_traced(part)
        return kinds.is_staged(part)

    parts = references.reachable(value, lambda x: id(x) not in reach.seen and opens(x))
    objects = (part for part in parts if type(part) not in ATOMS)
    return any(map(is_traced, itertools.islice(objects, _MOST_OBJECTS)))


def _may_be_copied(node: Node) -> bool:
    """Parameters are often shared between threads, so they are left as they are if that works."""
    kind = type(node.value)
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    is_data = kind in (dict, list) or is_frozen and len(node.holders) == 1
    return is_data and node.parameter is not None and not (node.is_shared or node.is_fixed)
