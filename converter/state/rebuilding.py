"""How to make an object like a given one, without running any code of its class."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, MethodType
from typing import Any, NamedTuple, TypeVar

from converter.state.markers import ATOMS
from converter.state.places import Attributes, Owner, container_owner, namespace_of, slots_of

T = TypeVar("T")


class Recipe(NamedTuple):
    """Call `make(*arguments)`, and give the result what `owners` hold. Only those can be cyclic."""

    make: Callable[..., Any]
    arguments: tuple[object, ...]
    owners: list[Owner]


def recipe_of(value: Any, items: Iterable[object] | None = None) -> Recipe:
    """For a container, a method, or an object that is only its attributes and perhaps an atom.

    `items` take the place of a tuple's own.
    """
    kind = type(value)
    if kind is slice:
        return Recipe(_call, (kind, value.start, value.stop, value.step), [])
    if kind is MethodType:
        return Recipe(_call, (kind, value.__func__, value.__self__), [])
    owners = [owner] if (owner := container_owner(value)) else []
    if kind in (list, dict, set):
        return Recipe(_call, (kind,), owners)
    base = native_base(kind)
    if namespace_of(value) is value:
        return Recipe(_new_namespace, (base, kind), owners)
    owners.append(Attributes(value, slots_of(kind)))
    if issubclass(kind, tuple | frozenset):
        items = base.__iter__(value) if items is None else items
        if base in (tuple, frozenset):
            return Recipe(_new_immutable, (base, kind, *items), owners)
        return Recipe(_new_native_tuple, (kind, *items), owners)
    if base in ATOMS:
        return Recipe(_new, (base, kind, *base.__getnewargs__(value)), owners)
    if kind is OrderedDict:
        return Recipe(_call, (kind,), owners)
    if issubclass(kind, deque):
        return Recipe(_new_deque, (kind, value.maxlen), owners)
    if issubclass(kind, defaultdict):
        return Recipe(_new_defaultdict, (kind, value.default_factory), owners)
    return Recipe(_new, (OrderedDict if issubclass(kind, OrderedDict) else base, kind), owners)


def native_base(kind: type) -> Any:
    return next(b for b in kind.__mro__ if type(vars(b).get("__new__")) is BuiltinFunctionType)


def copy(value: T, items: Iterable[object] | None = None) -> T:
    """A shallow copy. `items` take the place of a tuple's own."""
    make, arguments, owners = recipe_of(value, items)
    made: T = make(*arguments)
    for owner in owners:
        if contents := owner.read():
            owner.on(made).reset(contents)
    return made


# Under `torch.compile` dynamo interprets what follows.


def _call(kind: Any, *arguments: object) -> object:
    return kind(*arguments)


def _new(base: Any, kind: type, *arguments: object) -> object:
    return base.__new__(kind, *arguments)


def _new_immutable(base: Any, kind: type, *items: object) -> object:
    return items if kind is tuple else base.__new__(kind, items)


def _new_native_tuple(kind: Any, *items: object) -> object:
    try:
        return kind(items)
    except TypeError:  # A class written in C, such as `torch.Size`, may take only some items.
        return items


def _new_namespace(base: Any, kind: type) -> object:
    made = base.__new__(kind)
    object.__setattr__(made, "__dict__", made)
    return made


def _new_deque(kind: Any, most: int | None) -> object:
    made = deque.__new__(kind)
    deque.__init__(made, (), most)
    return made


def _new_defaultdict(kind: Any, factory: Callable[[], object] | None) -> object:
    made = defaultdict.__new__(kind)
    defaultdict.__init__(made, factory)
    return made
