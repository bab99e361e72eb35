"""Values that stand for the lack of one, and the base of the runtime's own immutable values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


#: The value of a variable, attribute or key that does not exist.
UNBOUND: Any = Marker("unbound")
#: Stands for a value that will never be read, so that anything will do.
UNNEEDED: Any = Marker("unneeded")

#: Their instances hold nothing, and cannot change.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis)})


class Record:
    """A base for the runtime's own values, whose fields may hold arrays."""

    #: Paths may be merged field by field.
    is_mergeable = False
    #: Nothing else may replace the arrays in it, so a search for an array's holders stops here.
    is_sealed = False

    def fields(self) -> Iterable[Any]:
        """All that a merge may need of it."""
        return vars(self).values()

    def with_fields(self, values: Iterable[Any]) -> Any:
        made = object.__new__(type(self))
        vars(made).update(zip(vars(self), values, strict=True))
        return made
