"""What the walk gives a printer: the path to each value, and the guards on it."""

from __future__ import annotations

import enum
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from converter.state.places import Owner
from converter.tracing import TraceType, TypeSpec


class Via(enum.Enum):
    """How a value is got from its parent."""

    GIVEN = "`key` is the printer's own way to it"
    CONSTANT = "the value itself"
    FETCHED = "key(*within)"
    GLOBAL = "within[key], a module's namespace"
    MEMBER = "vars(within)[key], a class"
    ATTRIBUTE = "getattr(parent, key)"
    FIELD = "vars(parent)[key]"
    SLOT = "within.__get__(parent), the slot called `key`"
    ELEMENT = "tuple(parent)[key]"
    ITEM = "parent[key], at the position `within`"
    CELL = "parent.__closure__[key]"
    CONTENTS = "parent.cell_contents"
    COMPUTED = "key(parent), which may make a new tuple each time"


class Path(NamedTuple):
    via: Via
    key: Any = None
    within: Any = None


class Guard(enum.Enum):
    """What must stay true of a value."""

    INPUT = "it is passed to the compiled program"
    CLASS = "it has this class"
    IDENTITY = "it is this object"
    VALUE = "it is equal to this one, and of the same class"
    CODE = "it is a function with this code and these globals"
    ALIAS = "it is the value of the node `expected`"
    DISTINCT = "it is no other value that has this guard"
    LENGTH = "it has `expected` items"
    KEYS = "its keys are the strings `expected`"
    FIELDS = "the keys of its `__dict__` are `expected`"
    PREDICATE = "expected(value) is true"
    NO_GLOBAL = "`expected[0]` lacks the name `expected[1]`, whose builtin is `expected[2]` if any"
    NO_NEW_MEMBER = "the class `expected` has its bases, and has gained no member"


class Fact(TypeSpec):
    """Something about a value that a trace depends on, and how to say it."""

    def __init__(self, wording: str, key: Hashable = None) -> None:
        self.wording, self.key = wording, key

    def serialize(self) -> tuple[str, Hashable]:
        return self.wording, self.key

    def _split(self) -> tuple[Hashable, Sequence[TraceType]]:
        return (self.wording, self.key), ()

    def __str__(self) -> str:
        return self.wording


@dataclass(eq=False)
class Node:
    """One way to one value."""

    index: int
    label: str
    value: Any
    parent: Node | None
    path: Path
    #: Where it is held. None in a tuple, in the arguments, and if it is read-only.
    owner: Owner | None = None
    key: Any = None
    #: The parameter that it was reached from.
    parameter: str | None = None
    #: Nothing else can be put in its place.
    is_fixed: bool = False
    #: Under an object with `__trace_type__`, which says what matters of its Python values.
    is_declared: bool = False
    #: What its guards say, as a type. An input has none.
    fact: TraceType | None = None
    #: Another way leads to the same object.
    is_shared: bool = False
    #: A library holds it, or it is that library's function or object.
    is_in_library: bool = False
    #: It is a library's object, of which only some attributes are followed.
    is_closed: bool = False
    #: It is an array that each call makes anew of a bundle.
    is_column: bool = False
    holders: list[Owner] = field(default_factory=list)


class Printer(Protocol):
    """Told of each node before its guards, and of its guards before its children."""

    #: A container of more atoms than this is compared whole.
    most_atoms: int

    def path(self, node: Node) -> None: ...

    def guard(self, node: Node, guard: Guard, expected: Any) -> None: ...

    def hold(self, node: Node, owner: Owner) -> Container[Hashable]:
        """The call may write to `owner`. Gives the keys that the printer has itself filled."""
