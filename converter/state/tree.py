"""Nests of tuples, lists, dicts, deques, slices and the containers of a framework's registry.

A nest may be of any depth, share its parts, and hold itself. Atoms are neither listed nor changed.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.python.origins import HEAP_TYPE
from converter.state import rebuilding
from converter.state.markers import ATOMS
from converter.state.places import Attributes, Owner, container_owner, slots_of

#: One level of a nest: its children, and what makes a container like it from others.
Node = tuple[Sequence[Any], Callable[[Sequence[Any]], Any]]
#: Gives None for a leaf.
Flatten = Callable[[Any], Node | None]

_MUTABLE = (list, dict, deque)
_OPEN = object()


def flatten(value: Any, registry: Flatten | None = None) -> Node | None:
    """`registry` is asked about other classes, and about subclasses of the mutable containers."""
    kind = type(value)
    if kind is tuple or kind is list:
        return value, kind
    if kind is dict:
        return [*value.values()], lambda new: dict(zip(value, new, strict=True))
    if kind is slice:
        return (value.start, value.stop, value.step), lambda new: slice(*new)
    if issubclass(kind, tuple):
        return [*tuple.__iter__(value)], functools.partial(rebuilding.copy, value)
    if registry and kind.__flags__ & HEAP_TYPE and (node := registry(value)):
        return node
    owner = container_owner(value) if issubclass(kind, _MUTABLE) else None
    return _node_of(owner) if owner else None


def flatten_tuple(value: object) -> Node | None:
    return flatten(value) if issubclass(type(value), tuple) else None


def flatten_sequence(value: object) -> Node | None:
    return flatten(value) if issubclass(type(value), tuple | list) else None


def registered(value: object, backends: Iterable[Backend]) -> Node | None:
    """A registry of the containers that these back ends know."""
    flat = next(filter(None, (backend.flatten(value) for backend in backends)), None)
    return flat and (flat[0], flat[2])


def dataclass_fields(value: object) -> Node | None:
    """A registry of all dataclasses."""
    kind = type(value)
    is_record = hasattr(kind, "__dataclass_fields__") and not issubclass(kind, _MUTABLE)
    return _node_of(Attributes(value, slots_of(kind))) if is_record else None


def _node_of(owner: Owner) -> Node:
    def rebuild(new: Sequence[object]) -> object:
        return _refilled(owner.on(rebuilding.copy(owner.target)), new)

    return [*owner.read().values()], rebuild


def _refilled(owner: Owner, children: Sequence[object]) -> object:
    owner.reset(dict(zip(owner.read(), children, strict=True)))
    return owner.target


def suffixes(sequence: Sequence[object]) -> list[str]:
    """How the user would name each item, such as `.mean` or `[0]`."""
    names = getattr(type(sequence), "_fields", None)
    return [f".{name}" for name in names] if names else [f"[{i}]" for i in range(len(sequence))]


def leaves(
    nest: object, flatten: Flatten = flatten, view: Callable[[Any], Any] | None = None
) -> Iterator[Any]:
    """From left to right. `view` gives what stands for a value, before that is looked into."""
    seen: dict[int, object] = {}
    pending: list[Iterator[Any]] = [iter((nest,))]
    while pending:
        for value in pending[-1]:
            if type(value) in ATOMS or view and type(value := view(value)) in ATOMS:
                continue
            if (node := flatten(value)) is None:
                yield value
            elif id(value) not in seen:
                seen[id(value)] = value
                pending.append(iter(node[0]))
                break
        else:
            pending.pop()


class Copying(enum.Enum):
    #: The containers that lead to a leaf which has changed.
    CHANGED = enum.auto()
    #: Only the immutable ones of those. The others are changed in place.
    IMMUTABLE = enum.auto()
    #: Every container. A leaf that occurs twice is changed twice.
    ALL = enum.auto()


def mapped(
    change: Callable[[Any], Any],
    nest: Any,
    flatten: Flatten = flatten,
    view: Callable[[Any], Any] | None = None,
    copying: Copying = Copying.CHANGED,
) -> Any:
    """`nest` with `change(leaf)` for each of its `leaves`. What was shared stays shared."""
    is_changed = copies_all = copying is Copying.ALL
    in_place = copying is Copying.IMMUTABLE
    #: By id: a value, which keeps the id its own, and what it has become.
    known: dict[int, tuple[Any, Any]] = {}
    #: The containers that are open, each with its parent's remaining and finished children.
    above: list[tuple[Any, Node, Iterator[Any], list[Any]]] = []
    rest, new = iter((nest,)), list[Any]()
    while True:
        for given in rest:
            value = made = given if view is None or type(given) in ATOMS else view(given)
            is_changed |= value is not given
            if type(value) in ATOMS:
                pass
            elif (key := id(value)) in known:
                if (made := known[key][1]) is _OPEN:  # It holds itself: promise the copy now.
                    is_kept = in_place or not issubclass(type(value), _MUTABLE)
                    known[key] = value, (made := value if is_kept else rebuilding.copy(value))
            elif (node := flatten(value)) is None:
                made = change(value)
                is_changed |= made is not value
                if not copies_all:
                    known[key] = value, made
            else:
                if not issubclass(type(value), tuple):  # Every cycle has another member.
                    known[key] = value, _OPEN
                above.append((value, node, rest, new))
                rest, new = iter(node[0]), []
                break
            new.append(made)
        else:
            if not above:
                return new[0] if is_changed else nest
            value, (old, rebuild), rest, siblings = above.pop()
            made = known.get(id(value), (value, _OPEN))[1]
            if not copies_all and all(map(operator.is_, old, new)):
                made = value
            elif made is not _OPEN and made is not value:
                if owner := container_owner(made):
                    _refilled(owner, new)
            elif in_place and (owner := container_owner(value)):
                made = _refilled(owner, new)
            else:
                made = rebuild(new)
            known[id(value)] = value, made
            siblings.append(made)
            new = siblings
