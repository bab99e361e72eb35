"""Taking a value apart one level, and putting one like it together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

from converter.backends.failures import copy_of
from converter.backends.protocol import Backend
from converter.python import origins
from converter.python.origins import HEAP_TYPE
from converter.state import log, rebuilding, tree
from converter.state.log import Changes
from converter.state.markers import Record
from converter.state.places import Attributes, Members, Owner, container_owner
from converter.state.walk import attributes_of

_PLAIN = (list, dict, tuple)
#: The library modules whose objects are nothing but their attributes.
_RECORDS = frozenset({"types", "argparse", "collections"})


class Parts(NamedTuple):
    structure: object
    #: By the suffix that names each in a message, such as `.mean` or `[0]`.
    children: dict[Any, Any]
    rebuild: Callable[[Sequence[Any]], Any]
    is_mutable: bool


def owners_of(value: object) -> list[Owner]:
    found = [
        container_owner(value),
        None if type(value) in _PLAIN else attributes_of(value),
    ]
    return [owner for owner in found if owner is not None]


def take_apart(value: Any, backend: Backend, changes: Changes) -> Parts | None:
    """`value` as it was when `changes` were read, or None if it is no container."""
    kind = type(value)
    if issubclass(kind, tuple):
        return _parts_of_tuple(value, changes)
    if issubclass(kind, BaseException):
        return _parts_of_error(value)
    if kind is slice:
        bounds = {".start": value.start, ".stop": value.stop, ".step": value.step}
        return Parts(kind, bounds, lambda parts: slice(*parts), False)
    if issubclass(kind, Record) and value.is_mergeable:
        fields = {f".{name}": part for name, part in vars(value).items()}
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
        made, remaining = rebuilding.copy(value), iter(values)
        for owner, contents in layout:
            owner.on(made).reset({key: next(remaining) for key in contents})
        return log.made(made)

    children = {
        _Key(type(o), key, o): part for o, contents in layout for key, part in contents.items()
    }
    return Parts(kind, children, rebuild_owners, True)


def _parts_of_tuple(value: tuple[object, ...], changes: Changes) -> Parts:
    items = dict(zip(tree.suffixes(value), value, strict=True))
    if type(value) is tuple:
        return Parts(tuple, items, tuple, False)
    attributes = changes.contents_of(Attributes(value, {}))

    def rebuild(parts: Sequence[object]) -> object:
        made = rebuilding.copy(value, parts[: len(items)])
        if attributes:
            vars(made).update(zip(attributes, parts[len(items) :], strict=True))
        return made

    return Parts(type(value), items | {f".{k}": v for k, v in attributes.items()}, rebuild, False)


def _parts_of_error(error: BaseException) -> Parts:
    names = list(vars(error))

    def rebuild(parts: Sequence[Any]) -> BaseException:
        made = copy_of(error)
        made.args = parts[0]
        vars(made).update(zip(names, parts[1:], strict=True))
        return log.made(made)  # type: ignore[no-any-return]

    children = {".args": error.args} | {f".{name}": vars(error)[name] for name in names}
    return Parts(type(error), children, rebuild, False)


def _can_copy(value: object, owners: list[Owner]) -> bool:
    if type(owners[0]) is not Attributes:
        return True
    # Without attributes it is a sentinel, and an enum member is one too: identity is the point.
    is_member = hasattr(type(type(value)), "__members__")
    library = origins.library_of_class(type(value))
    if library not in origins.WITH_PLAIN_OBJECTS and type(value).__module__ not in _RECORDS:
        return False
    is_plain = all(
        b is SimpleNamespace or b.__flags__ & HEAP_TYPE for b in type(value).__mro__[:-1]
    )
    return bool(owners[0].read()) and is_plain and not is_member


@dataclass(unsafe_hash=True)
class _Key:
    """Equal for the same entry of two objects."""

    kind: type[Owner]
    key: object
    owner: Owner = field(compare=False)

    def __str__(self) -> str:
        return "" if self.kind is Members else self.owner.label("", self.key)
