"""Taking a value apart one level, and putting one like it together."""

from __future__ import annotations

import copy
import functools
import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

from converter.backends.failures import copy_of
from converter.backends.protocol import Backend
from converter.python import origins
from converter.python.origins import HEAP_TYPE
from converter.state import log
from converter.state.log import Changes, Journal
from converter.state.markers import ATOMS, UNBOUND, Record
from converter.state.places import Attributes, Members, Owner, container_owner, slots_of
from converter.state.walk import attributes_of

_PLAIN = (list, dict, tuple)
#: The library modules whose objects are nothing but their attributes.
_RECORDS = frozenset({"types", "argparse", "collections"})


_HOLDERS = (tuple, CellType, MethodType, functools.partial)


#: Each gives the arrays that a library has hung on an array, such as Keras's mask.
ATTACHMENTS: list[Callable[[Any], Sequence[Any]]] = []


#: Each gives the object that has taken over from a concrete container, or None.
SUCCESSORS: list[Callable[[Any], Any]] = []


class Parts(NamedTuple):
    structure: object
    #: By the suffix that names each in a message, such as `.mean` or `[0]`.
    children: dict[Any, Any]
    rebuild: Callable[[Sequence[Any]], Any]
    is_mutable: bool


def owners_of(value: Any) -> list[Owner]:
    found = [
        container_owner(value),
        None if type(value) in _PLAIN else attributes_of(value),
    ]
    return [owner for owner in found if owner is not None]


def take_apart(value: Any, backend: Backend, changes: Changes) -> Parts | None:
    """`value` as it was when `changes` were read, or None if it is no container."""
    kind = type(value)
    if issubclass(kind, tuple):
        names = getattr(kind, "_fields", None)
        keys = [f".{name}" for name in names] if names else [f"[{i}]" for i in range(len(value))]
        return Parts(kind, dict(zip(keys, value, strict=True)), tuple_maker(kind), False)
    if issubclass(kind, BaseException):
        return _parts_of_error(value)
    if kind is slice:
        bounds = {".start": value.start, ".stop": value.stop, ".step": value.step}
        return Parts(kind, bounds, lambda parts: slice(*parts), False)
    if issubclass(kind, Record) and value.is_mergeable:
        fields = {f".{name}": field for name, field in vars(value).items()}
        return Parts(kind, fields, value.with_fields, False)
    if (
        issubclass(kind, type | Record | Backend)
        or callable(value)
        and kind.__module__ == "builtins"
    ):
        return None
    owners = owners_of(value)
    layout = [(owner, changes.contents_of(owner)) for owner in owners]
    is_unchanged = not any(map(changes.touches, owners))
    is_pythons = container_owner(value) and backend.state_of(value) is None
    if is_unchanged and not is_pythons and (flat := backend.flatten(value)):
        leaves, structure, rebuild = flat
        return Parts((kind, structure), dict(enumerate(leaves)), rebuild, False)
    if not owners or not _can_copy(value, owners):
        return None

    def rebuild_owners(values: Sequence[Any]) -> Any:
        made = copy.copy(value) if container_owner(value) else object.__new__(kind)
        remaining = iter(values)
        for owner, contents in layout:
            target = (
                Attributes(made, slots_of(kind)) if type(owner) is Attributes else type(owner)(made)
            )
            target.reset({key: next(remaining) for key in contents})
        return log.made(made)

    children = {_Key(o, key): part for o, contents in layout for key, part in contents.items()}
    return Parts(kind, children, rebuild_owners, True)


def _parts_of_error(error: BaseException) -> Parts:
    names = list(vars(error))

    def rebuild(parts: Sequence[Any]) -> BaseException:
        made = copy_of(error, type(error))
        made.args = parts[0]
        vars(made).update(zip(names, parts[1:], strict=True))
        return log.made(made)  # type: ignore[no-any-return]

    children = {".args": error.args} | {f".{name}": vars(error)[name] for name in names}
    return Parts(type(error), children, rebuild, False)


def _can_copy(value: Any, owners: list[Owner]) -> bool:
    if type(owners[0]) is not Attributes:
        return True
    # Without attributes it is a sentinel, and an enum member is one too: identity is the point.
    is_member = hasattr(type(type(value)), "__members__")
    library = origins.library_of_class(type(value))
    if library not in origins.WITH_PLAIN_OBJECTS and type(value).__module__ not in _RECORDS:
        return False
    is_plain = all(base is object or base.__flags__ & HEAP_TYPE for base in type(value).__mro__)
    return bool(owners[0].read()) and is_plain and not is_member


def tuple_maker(kind: type[tuple[Any, ...]]) -> Callable[[Sequence[Any]], Any]:
    if hasattr(kind, "n_fields"):  # A struct sequence, such as the result of `torch.max`.
        return kind
    if kind is tuple or kind.__flags__ & HEAP_TYPE:
        return lambda items: tuple.__new__(kind, items)

    def make(items: Sequence[Any]) -> Any:
        try:
            return kind(items)
        except TypeError:  # A class written in C, such as `torch.Size`, may take only some items.
            return tuple(items)

    return make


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


#: By the type of a concrete array: gives the value that holds its traced contents, or else None.
STAND_INS: dict[type, Callable[[Any], Record | None]] = {}


class Made(NamedTuple):
    """What a block has made, among the values that it leaves behind."""

    traced: list[Any]
    #: By id: closures, iterators and other objects that hold its traced values out of our reach.
    hiding: dict[int, Any]


def made_in_block(values: Iterable[Any], backend: Backend, journal: Journal) -> Made:
    """Called at the end of the block, inside its trace."""
    made, unchanged = Made([], {}), Changes()
    known = {id(v) for saved in journal.saved.values() for v in saved.contents.values()}

    def is_local(value: Any) -> bool:
        if not (backend.owns(type(value)) and backend.is_traced(value)):
            return False
        answer = backend.is_local(value)
        return id(value) not in known if answer is None else answer

    seen: dict[int, Any] = {}
    #: Each value with the objects that it was found in, innermost last.
    pending: list[tuple[Any, tuple[Any, ...]]] = [(value, ()) for value in values][::-1]
    written = {id(saved.owner.target) for saved in journal.saved.values()}
    while pending:
        value, holders = pending.pop()
        if type(value) in ATOMS or value is UNBOUND:
            continue
        is_seen, seen[id(value)] = id(value) in seen, value
        if backend.owns(type(value)):
            if is_local(value):
                made.traced.extend([] if is_seen else [value])
                pending += [(part, ()) for find in ATTACHMENTS for part in find(value)]
                for holder in holders:  # Nothing older could hold it without a logged write.
                    log.made(holder)
        elif is_seen or id(value) in known or isinstance(value, Backend):
            continue
        elif isinstance(value, Record):
            pending += [(part, ()) for part in value.fields()]
        elif stand_in := STAND_INS.get(type(value)):
            pending += [] if journal.is_outer(value) else [(stand_in(value), ())]
        elif id(value) in written:
            continue
        elif parts := take_apart(value, backend, unchanged):
            inside = (*holders, value)
            stand_ins = (find(value) for find in SUCCESSORS)
            pending += [(s, ()) for s in stand_ins if s is not None and not journal.is_outer(s)]
            pending += [(part, inside) for part in reversed(parts.children.values())]
        elif any(map(is_local, _hidden_in(value, written))):
            made.hiding[id(value)] = value
    return made


def _hidden_in(value: Any, written: set[int]) -> Iterator[Any]:
    """What a closure, an iterator or a bound method holds, and what those hold."""
    seen, pending = set(written), [value]
    while pending:
        value = pending.pop()
        kind = type(value)
        if id(value) in seen or kind in ATOMS:
            continue
        seen.add(id(value))
        yield value
        if kind is FunctionType:
            pending += [value.__closure__, value.__defaults__, value.__kwdefaults__]
        elif kind in _HOLDERS or kind.__module__ == "itertools" or _is_builtin_iterator(kind):
            pending += gc.get_referents(value)
        elif (block := log.block()) and not block.is_outer(value):
            pending += gc.get_referents(value)


def _is_builtin_iterator(kind: type) -> bool:
    return kind.__module__ == "builtins" and hasattr(kind, "__next__")
