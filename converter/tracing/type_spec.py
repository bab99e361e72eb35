"""Trace types that are defined by their constructor's arguments."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, Self

from converter.tracing.components import rebuild, split
from converter.tracing.trace_type import TraceType


class TypeSpec(TraceType):
    """A trace type whose subclass defines only `serialize()`.

    It is covariant in the components that are trace types, at any depth of tuples, lists, dicts
    and named tuples. It is invariant in everything else, its own class included.
    """

    #: `type_of`, which supplies itself because the types that it gives are subclasses of this one.
    _type_of: ClassVar[Callable[[object], TraceType]]

    @abstractmethod
    def serialize(self) -> tuple[Any, ...]:
        """The arguments from which the constructor makes an equal spec."""

    def is_subtype_of(self, other: TraceType) -> bool:
        columns = self._align([other])
        return columns is not None and all(mine.is_subtype_of(theirs) for mine, theirs in columns)

    def most_specific_common_supertype(self, others: Iterable[TraceType]) -> Self | None:
        columns = self._align(others)
        if columns is None:
            return None
        joined = []
        for mine, *theirs in columns:
            supertype = mine.most_specific_common_supertype(theirs)
            if supertype is None:
                return None
            joined.append(supertype)
        return self._with_types(joined) if joined else self

    def is_compatible_with(self, spec_or_value: object) -> bool:
        """Whether some value could have both this type and the given one, or the given value's."""
        return self._overlaps(TypeSpec._type_of(spec_or_value))

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self._split() == other._split()

    def __hash__(self) -> int:
        key, types = self._split()
        return hash((type(self), key, *types))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.serialize()))})"

    def _overlaps(self, other: TraceType) -> bool:
        columns = self._align([other])
        if columns is None:
            return other.is_subtype_of(self)
        return all(mine._overlaps(theirs) for mine, theirs in columns)

    def _align(self, others: Iterable[TraceType]) -> list[tuple[TraceType, ...]] | None:
        """Groups the trace types in like places, or gives `None` if the specs differ otherwise."""
        key, types = self._split()
        rows = [types]
        for other in others:
            if type(other) is not type(self):
                return None
            other_key, other_types = other._split()
            if other_key != key:
                return None
            rows.append(other_types)
        return list(zip(*rows, strict=True))

    def _components(self) -> tuple[Any, ...]:
        components: object = self.serialize()
        if not isinstance(components, tuple | list):
            raise TypeError(
                f"{type(self).__name__}.serialize() must return a tuple of the constructor's "
                f"arguments, not {components!r}"
            )
        return tuple(components)

    def _split(self) -> tuple[Hashable, Sequence[TraceType]]:
        """A key for the invariant components, and the covariant ones."""
        types: list[TraceType] = []
        return split(self._components(), types), types

    def _with_types(self, types: Sequence[TraceType]) -> Self:
        return type(self)(*rebuild(self._components(), iter(types)))
