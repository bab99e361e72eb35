"""What all the kinds of staged value have in common, and how they plug into the runtime."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import STAND_INS, StagingError
from converter.runtime.core.session import state
from converter.state import tree
from converter.state.markers import ATOMS, Record


class Typed(NamedTuple):
    """Stands for any value of this type."""

    type: ArrayType


@dataclass(frozen=True, eq=False)
class Computed:
    """A path's value for a slot, which is worked out inside that path when it is emitted."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]


def evaluated(value: Any) -> Any:
    return value.function(*value.operands) if type(value) is Computed else value


class Filled:
    """Values for the slots. Objects that were shared stay shared when they are built."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values
        self.built: dict[int, Any] = {}


Builder = Callable[[Filled], Any]


def once(build: Builder) -> Builder:
    """For a value that several places hold, so that they hold one object."""

    def shared(filled: Filled) -> Any:
        if id(build) not in filled.built:
            filled.built[id(build)] = build(filled)
        return filled.built[id(build)]

    return shared


class Staged(Record):
    """A value that stands for a Python object which depends on traced values.

    It follows Python's own protocol where it can. The methods here cover what that protocol cannot
    give traced.
    """

    backend: Backend
    #: The type that it stands for.
    python_type: type = object
    #: One that is older than a branch is kept by reference, since it may be changed in place.
    has_identity = False
    #: Its attributes are not those that its `python_type` has.
    has_own_attributes = False
    #: It is no growing container, but the number of its `rows` is traced.
    has_traced_length = False
    #: How the user would write it, where that is known.
    label = ""
    __array_priority__ = 1000  # So that an array on the left leaves the operator to this.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        kind = cls.python_type
        is_known = isinstance(kind, type) and kind is not object
        STAND_INS[cls.__name__] = kind.__name__ if is_known else "value"

    def __new__(cls, *_: object, **__: object) -> Self:
        if state.scope_depth:
            state.session.has_staged = True
        return object.__new__(cls)

    def refuse(self, use: str) -> NoReturn:
        raise StagingError(
            f"This {self.python_type.__name__} depends on traced values, and {use} cannot be "
            "staged. Move that out of the compiled function."
        )

    def truth(self) -> Any:
        return self.length() != 0

    def length(self) -> Any:
        self.refuse("taking its length")

    def contains(self, item: object) -> Any:
        self.refuse("searching it")

    def rows(self) -> Any:
        """Its items for a `for`, as a `sequences.Rows`."""
        self.refuse("iterating over it")

    def unrolled(self) -> tuple[Any, ...] | None:
        """Its items, if their number is known and no one loop could serve them."""
        return None

    def attribute(self, name: str) -> Any:
        """What the user's code gets for one."""
        return getattr(self, name)

    def scalar(self) -> Any:
        """The back end's scalar, for `int`, `float`, an index or `math`."""
        self.refuse("using it as a number")

    def keeps_contents_in(self, holder: object) -> bool:
        """For `explain`, which names what a loop carries."""
        return False

    def is_also(self, other: object) -> Any:
        """`is`, where the program may have one object for these two."""
        return False

    def sealed_parts(self) -> Iterable[object]:
        """The objects in whose attributes it keeps arrays, if it `is_sealed`."""
        return ()

    def current(self) -> Any:
        """What it is known to be on the path that is being traced."""
        return self

    def passed_to(self, callee: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of an unconverted call with this among its arguments, if it knows better."""
        return NotImplemented

    def exported(self) -> Any:
        """What a framework's function gets for it, and the caller of the traced call."""
        self.refuse("handing it to the framework")

    def to_python(self) -> Any:
        """For one that a compiled program has returned: the ordinary value."""
        return self

    def merge_family(self) -> Hashable:
        """Values of one family are merged into one. Others become "one of several"."""
        rank = getattr(self, "ndim", None)
        return self.python_type if rank is None else ("array", rank)

    @classmethod
    def merged(cls, join: object, values: tuple[Any, ...], label: str) -> Builder | None:
        """Merge one value from each path, some being of this class. `join` is a `merge.Join`.

        None leaves it to the merge field by field, if the class `is_mergeable`.
        """
        return None


class Lifting(NamedTuple):
    """How the concrete objects of one type become staged."""

    #: What an operation on the object applies to: its stand-in, or else itself.
    current: Callable[[Any], Any]
    #: The value that holds its traced contents, or None. Asking is no use of the object.
    stand_in: Callable[[Any], Staged | None] = lambda _: None
    #: For a mutable array: the copy that a framework is given, and may keep.
    captured: Callable[[Any], Any] | None = None
    #: All its state is in its own memory, which the stand-in replaces.
    is_whole: bool = False
    #: What NumPy code returns in its place, since a framework cannot return the object.
    leaving: Callable[[Any], Any] = lambda value: value


#: By exact type. The module that defines a kind of stand-in adds its rows.
LIFTINGS: dict[type, Lifting] = dict.fromkeys(
    weakref.ProxyTypes, Lifting(lambda proxy: current(proxy.__repr__.__self__))
)


def stand_in_of(value: object) -> Staged | None:
    lifting = LIFTINGS.get(type(value))
    return lifting.stand_in(value) if lifting else None


def is_concrete_array(value: object) -> bool:
    lifting = LIFTINGS.get(type(value))
    return lifting is not None and lifting.captured is not None


class PackedType(type):
    """The classes of "one of several" values in the form that frameworks pass on."""


def is_staged(value: object) -> bool:
    return issubclass(type(value), Staged)  # `isinstance` would run a user's `__class__`.


def is_staged_array(value: object) -> bool:
    """Whether it is a `NumpyArray`, whose module cannot be imported without NumPy."""
    return hasattr(type(value), "is_whole")


def current(value: Any) -> Any:
    """The value that an operation on `value` applies to."""
    kind = type(value)
    if kind is list and state.session.loop_depth:
        lists_read().add(id(value))
    if kind is dict and id(value) in state.session.stand_ins:
        return state.session.stand_ins[id(value)]()
    if lifting := LIFTINGS.get(kind):
        return lifting.current(value) if state.scope_depth else value
    if issubclass(kind, Staged):
        known = value.current()
        return value if known is value else current(known)
    return current(value.unpacked()) if type(kind) is PackedType and state.scope_depth else value


def lists_read() -> set[int]:
    """The ids of the lists that staged loops have used, other than to append to them."""
    return state.session.table(lists_read, set)


def flatten(value: object) -> tree.Node | None:
    """As `tree.flatten`, with the registries of the frameworks that are tracing."""
    return tree.flatten(value, _registered)


def _registered(value: object) -> tree.Node | None:
    backends = state.session.backends
    if issubclass(type(value), Staged | type) or backends.owner(value):
        return None
    return tree.registered(value, backends.tracing())


def _may_hold_staged() -> tree.Flatten:
    return flatten if state.session.has_staged else tree.flatten


def replaced_in(nest: object, replace: Callable[[Staged], Any]) -> Any:
    """`nest` with `replace(value)` for each staged value in it. Containers may be copied."""
    if type(nest) in ATOMS:
        return nest
    return tree.mapped(
        lambda leaf: replace(leaf) if is_staged(leaf) else leaf, nest, _may_hold_staged(), current
    )


def staged_in(nest: object) -> list[Staged]:
    return [leaf for leaf in tree.leaves(nest, _may_hold_staged(), current) if is_staged(leaf)]


def captured(nest: object) -> Any:
    """`nest`, with a copy of each concrete array that might be written before the trace ends."""
    if not any(map(is_concrete_array, tree.leaves(nest, flatten))):
        return nest
    return tree.mapped(_captured, nest, _flatten_data)


def _captured(value: object) -> object:
    lifting = LIFTINGS.get(type(value))
    return lifting.captured(value) if lifting and lifting.captured else value


def _flatten_data(value: object) -> tree.Node | None:
    """A framework may write to an object of its own, so that must not be a copy."""
    has_state = any(b.state_of(value) is not None for b in state.session.backends.all())
    return None if has_state else flatten(value)
