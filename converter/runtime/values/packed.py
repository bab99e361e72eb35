"""How staged values leave converted code, and `to_python`, which makes them ordinary again."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError, clear_pending_error
from converter.runtime.core.session import state
from converter.runtime.values import kinds, outlines
from converter.runtime.values.kinds import PackedType, Staged
from converter.runtime.values.merging import picking
from converter.runtime.values.number.numbers import PYTHON_NUMBERS, python_type
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.outlines import Outline
from converter.state import log, tree
from converter.state.log import Changes, Journal
from converter.state.markers import ATOMS
from converter.state.places import FrameVariables, Opaque, container_owner
from converter.state.structure import take_apart
from converter.state.walk import attributes_of

_Fields = collections.namedtuple("_Fields", ["tag", "arrays"])
_DEEPEST = 32


class _Part(NamedTuple):
    #: Makes a value from the arrays that a program has returned.
    build: Callable[[tuple[Any, ...]], Any]
    outline: Callable[[], Outline]


class Packed(_Fields, metaclass=PackedType):
    """ "One of several" as a named tuple, which every framework can return.

    What is not an array belongs to the class, of which each result has its own.
    """

    __slots__ = ()
    backend: Backend
    label: str
    alternatives: dict[int, _Part]

    @classmethod
    def outline(cls) -> Outline:
        return ["choice", 0, {index: part.outline() for index, part in cls.alternatives.items()}]

    def unpacked(self) -> OneOf:
        alternatives = {index: part.build(self.arrays) for index, part in self.alternatives.items()}
        return OneOf(self.backend, self.tag, alternatives, self.label, None)

    def to_python(self) -> Any:
        if shape := tuple(self.tag.shape):  # Under `vmap` each lane has its own.
            lanes = ((self.tag[i], tuple(a[i] for a in self.arrays)) for i in range(shape[0]))
            return [type(self)(*lane).to_python() for lane in lanes]
        return to_python(self.alternatives[int(self.tag)].build(self.arrays))

    def __bool__(self) -> bool:
        raise TypeError("This result is one of several values. Pass it to `converter.to_python`.")


def packed_class(base: type, name: str, first: str, members: dict[str, Any]) -> Any:
    """A new class for one result. `first` is what a saved program calls its tag."""
    kind: Any = PackedType(name, (base,), {"__slots__": (), **members})
    where = Location.current()

    def saved_keys() -> list[str]:
        try:
            return outlines.keys(first, kind.outline())
        except StagingError as error:
            raise StagingError(error.reason, members.get("origin") or where) from None

    kind.backend.will_return(kind, saved_keys)
    return kind


def _packed(choice: OneOf) -> Packed:
    arrays: list[Any] = []

    def part_of(value: object, depth: int = 0) -> _Part:
        value, count = exported(value), len(arrays)
        if choice.backend.owns(type(value)):
            arrays.append(value)
            kind = python_type(value)
            outline = ["number" if kind in PYTHON_NUMBERS else "array", 1 + count]
            return _Part(lambda given: _as_number(given[count], kind), lambda: outline)
        node = None if depth > _DEEPEST else _parts_of(value, choice.backend)
        parts = [part_of(child, depth + 1) for child in node[0]] if node else []
        if node is None or count == len(arrays):
            return _Part(lambda _: value, lambda: outlines.of_constant(value))

        def outline_of_node() -> Outline:
            if isinstance(value, Packed):
                return ["within", 1 + count, value.outline()]
            return outlines.of_record(value, [part.outline() for part in parts])

        return _Part(lambda given: node[1]([part.build(given) for part in parts]), outline_of_node)

    parts = {index: part_of(value) for index, value in choice.alternatives.items()}
    members = {"backend": choice.backend, "label": choice.label, "origin": choice.origin}
    kind = packed_class(Packed, "OneOf", "tag", members | {"alternatives": parts})
    packed: Packed = kind(choice.tag, tuple(arrays))
    return packed


def _parts_of(value: object, backend: Backend) -> tree.Node | None:
    if type(value) in ATOMS:
        return None
    if kinds.is_staged(value):
        return tree.registered(value, [backend])
    parts = take_apart(value, backend, Changes())
    return parts and (list(parts.children.values()), parts.rebuild)


def _as_number(array: Any, kind: type | None) -> Any:
    is_concrete = state.session.backends.tracer(array) is None and not state.scope_depth
    return kind(array) if kind in PYTHON_NUMBERS and is_concrete and not array.shape else array


def _export(value: Staged) -> Any:
    if type(value) is not OneOf:
        return exported(found) if type(found := value.exported()) is OneOf else found
    if value.may_be_missing:
        raise StagingError(
            f"Whether `{value.label}` exists depends on a traced value.", value.origin
        )
    whole = picking.collapsed(value)
    return _packed(value) if whole is value else exported(whole)


def exported(nest: object, keeps_choices: bool = False) -> Any:
    """`nest` as code that knows nothing of our kinds can use it."""

    def export(value: Staged) -> Any:
        return value if keeps_choices and type(value) is OneOf else _export(value)

    return kinds.replaced_in(nest, export)


def export_writes(journal: Journal) -> None:
    """What the call has stored outlives it too."""
    for place, value in journal.changes().values.items():
        if not isinstance(place.owner, Opaque | FrameVariables):
            if (new := kinds.replaced_in(value, _export_if_possible)) is not value:
                place.set(new)


def export_inside(value: Any, seen: set[int]) -> Any:
    """At the end of the traced call, objects that hold staged values can be changed in place."""
    kind = type(value)
    if kind in ATOMS or id(value) in seen or len(seen) > _MOST_OBJECTS or isinstance(value, type):
        return value
    seen.add(id(value))
    if kinds.is_staged(value) or state.session.backends.owner(value):
        return value
    for item in value if issubclass(kind, tuple) else ():
        export_inside(item, seen)
    for owner in filter(None, [container_owner(value), attributes_of(value)]):
        for key, part in owner.read().items():
            if (new := kinds.replaced_in(part, _export_if_possible)) is not part:
                log.will_write(owner, key)
                owner.write(key, new)
            export_inside(new, seen)
    return value


_MOST_OBJECTS = 100_000


def _export_if_possible(value: Staged) -> Any:
    """What is only stored may never be looked at, so it is no reason to refuse the call."""
    try:
        return _export(value)
    except StagingError:
        clear_pending_error()
        return value


def to_python(result: object) -> Any:
    """What a compiled function has returned, with its growing and one-of values made ordinary."""

    def flatten(value: object) -> tree.Node | None:
        return None if _is_ours(value) or outlines.is_saved(value) else tree.flatten(value, _record)

    def ordinary(leaf: Any) -> Any:
        if outlines.is_saved(leaf):
            return outlines.to_python(leaf)
        return leaf.to_python() if _is_ours(leaf) else leaf

    return tree.mapped(ordinary, result, flatten)


def _is_ours(value: object) -> bool:
    return issubclass(type(value), Packed | Staged)


def _record(value: object) -> tree.Node | None:
    backends = state.session.backends
    if isinstance(value, dict) or backends.owner(value):
        return None
    return tree.dataclass_fields(value) or tree.registered(value, backends.all())
