"""The kinds of object that hold state, behind one interface: a mapping that can be written."""

from __future__ import annotations

import contextlib
import inspect
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from types import CellType, FrameType, MemberDescriptorType
from typing import Any

from converter.python import stack
from converter.state.markers import UNBOUND

Contents = dict[Any, Any]


class Owner:
    def __init__(self, target: Any) -> None:
        self.target = target

    @property
    def identity(self) -> Hashable:
        return id(self.target), type(self).__name__

    def on(self, target: object) -> Owner:
        """The same part of another object of the target's class."""
        return type(self)(target)

    def get(self, key: Any) -> Any:
        """One entry, or UNBOUND."""
        return self.read().get(key, UNBOUND)

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, key: Any, value: Any) -> None:
        """Set one entry. UNBOUND removes it."""
        raise NotImplementedError

    def default(self, key: Any) -> Any:
        """What reading an entry gives while it is missing."""
        return UNBOUND

    def reset(self, contents: Contents) -> None:
        current = self.read()
        for key in {**current, **contents}:
            if current.get(key, UNBOUND) is not contents.get(key, UNBOUND):
                self.write(key, contents.get(key, UNBOUND))

    def restore(self, before: Contents) -> None:
        """As `reset`, but what has not changed is not written to."""
        if self.differs(before, self.read()):
            self.reset(before)

    def differs(self, first: Contents, second: Contents) -> list[Any]:
        """The keys at which two readings differ."""
        keys = [key for key, value in second.items() if first.get(key, UNBOUND) is not value]
        return keys + [key for key in first if key not in second]

    def label(self, path: str, key: Any) -> str:
        """How the user would write one entry, given how they would write the target."""
        return f"{path}[{key!r}]"


class Place:
    """One variable, attribute or item."""

    def __init__(self, owner: Owner, key: Any) -> None:
        self.owner, self.key = owner, key
        self._identity = owner.identity, key

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self._identity == other._identity

    def set(self, value: Any) -> None:
        self.owner.write(self.key, value)


def read_cell(cell: CellType) -> Any:
    return stack.read_cell(cell, UNBOUND)


class Variables(Owner):
    """Entries that the user knows by a bare name."""

    def label(self, path: str, key: Any) -> str:
        return str(key)


class Cell(Variables):
    def __init__(self, target: CellType, name: str) -> None:
        self.target, self.name = target, name

    def read(self) -> Contents:
        return {} if (value := read_cell(self.target)) is UNBOUND else {None: value}

    def write(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            del self.target.cell_contents
        else:
            self.target.cell_contents = value

    def label(self, path: str, key: Any) -> str:
        return self.name


class FrameVariables(Variables):
    """The variables of a caller. Only an item write on one of their arrays changes them."""

    target: FrameType

    def read(self) -> Contents:
        # A variable that closures share changes through its cell, which is an owner of its own.
        return stack.read_variables(self.target)

    def write(self, key: Any, value: Any) -> None:
        if value is not UNBOUND:
            stack.write_variables(self.target, {key: value})


class Global(Variables):
    def __init__(self, target: dict[str, Any], name: str) -> None:
        self.target, self.name = target, name

    @property
    def identity(self) -> Hashable:
        return id(self.target), self.name

    def read(self) -> Contents:
        return {self.name: self.target[self.name]} if self.name in self.target else {}

    def write(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            self.target.pop(key, None)
        else:
            self.target[key] = value


class Entries(Owner):
    """A dict. A subclass's own methods are bypassed: they have run once already."""

    @property
    def _base(self) -> Any:
        return OrderedDict if isinstance(self.target, OrderedDict) else dict

    def read(self) -> Contents:
        return dict(self._base.items(self.target))

    def get(self, key: Any) -> Any:
        return dict.get(self.target, key, UNBOUND)

    def write(self, key: Any, value: Any) -> None:
        if value is not UNBOUND:
            self._base.__setitem__(self.target, key, value)
        elif dict.__contains__(self.target, key):
            self._base.__delitem__(self.target, key)

    def reset(self, contents: Contents) -> None:
        self._base.clear(self.target)
        for key, value in contents.items():
            self.write(key, value)

    def differs(self, first: Contents, second: Contents) -> list[Any]:
        return list({**dict.fromkeys(super().differs(first, second)), **self.moved(first, second)})

    @staticmethod
    def moved(first: Contents, second: Contents) -> dict[Any, None]:
        """The keys that are in both readings, but not at the same rank."""
        if list(first) == list(second):
            return {}
        ranks = zip(
            (k for k in first if k in second), (k for k in second if k in first), strict=True
        )
        return {old: None for old, new in ranks if old is not new and old != new}


class Elements(Owner):
    """A list or a deque."""

    @property
    def _base(self) -> Any:
        return list if isinstance(self.target, list) else deque

    def read(self) -> Contents:
        return dict(enumerate(self._base.__iter__(self.target)))

    def get(self, key: Any) -> Any:
        is_there = key < self._base.__len__(self.target)
        return self._base.__getitem__(self.target, key) if is_there else UNBOUND

    def write(self, key: Any, value: Any) -> None:
        base, target = self._base, self.target
        if value is UNBOUND:
            while base.__len__(target) > key:
                base.pop(target)
        elif key < base.__len__(target):
            base.__setitem__(target, key, value)
        else:
            base.append(target, value)

    def reset(self, contents: Contents) -> None:
        self._base.clear(self.target)
        self._base.extend(self.target, contents.values())


class Members(Owner):
    """A set."""

    def read(self) -> Contents:
        return dict.fromkeys(set.__iter__(self.target), True)

    def write(self, key: Any, value: Any) -> None:
        (set.discard if value is UNBOUND else set.add)(self.target, key)


def namespace_of(instance: Any) -> dict[str, Any] | None:
    """Its own `__dict__`. If it has none, a `__getattr__` might answer in its place."""
    reader = threading.local if issubclass(type(instance), threading.local) else object
    try:
        namespace: dict[str, Any] = reader.__getattribute__(instance, "__dict__")
    except AttributeError:
        return None
    return namespace


class Attributes(Owner):
    """An instance's `__dict__` and slots, bypassing `__setattr__`, so frozen objects work too."""

    def __init__(self, target: Any, slots: dict[str, MemberDescriptorType]) -> None:
        self.target, self._slots = target, slots
        namespace = namespace_of(target)
        self._namespace = {} if namespace is None else namespace

    @property
    def identity(self) -> Hashable:
        return id(self.target), "attributes"

    def on(self, target: object) -> Owner:
        return Attributes(target, self._slots)

    def get(self, key: Any) -> Any:
        return super().get(key) if key in self._slots else self._namespace.get(key, UNBOUND)

    def read(self) -> Contents:
        contents = dict(self._namespace)
        for name, slot in self._slots.items():
            with contextlib.suppress(AttributeError):
                contents[name] = slot.__get__(self.target)
        return contents

    def write(self, key: Any, value: Any) -> None:
        if key in self._slots and value is UNBOUND:
            with contextlib.suppress(AttributeError):
                self._slots[key].__delete__(self.target)
        elif key in self._slots:
            self._slots[key].__set__(self.target, value)
        elif value is UNBOUND:
            self._namespace.pop(key, None)
        else:
            self._namespace[key] = value

    def default(self, key: Any) -> Any:
        value = inspect.getattr_static(type(self.target), key, UNBOUND)
        return UNBOUND if hasattr(type(value), "__get__") else value

    def label(self, path: str, key: Any) -> str:
        return f"{path}.{key}"


class SomeAttributes(Attributes):
    """Those of a framework's object that are not the framework's own business."""

    def __init__(self, target: Any, is_hidden: Callable[[str], bool]) -> None:
        super().__init__(target, slots_of(type(target)))
        self._is_hidden = is_hidden

    def read(self) -> Contents:
        return {key: value for key, value in super().read().items() if not self._is_hidden(key)}

    def write(self, key: Any, value: Any) -> None:
        if not self._is_hidden(key):
            super().write(key, value)

    def differs(self, first: Contents, second: Contents) -> list[Any]:
        return [key for key in super().differs(first, second) if not self._is_hidden(key)]


def slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    return {
        name: member
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
    }


class ClassAttributes(Owner):
    def read(self) -> Contents:
        return dict(vars(self.target))

    def differs(self, first: Contents, second: Contents) -> list[Any]:
        # Python caches things on classes, such as `__slotnames__` and `__annotations__`.
        return [key for key in super().differs(first, second) if not key.startswith("__")]

    def write(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            type.__delattr__(self.target, key)
        else:
            type.__setattr__(self.target, key, value)

    def label(self, path: str, key: Any) -> str:
        return f"{self.target.__name__}.{key}"


class Opaque(Owner):
    """State that cannot be carried, only seen to change. `complaint` says so, given its name."""

    def __init__(
        self,
        target: Any,
        complaint: str,
        fingerprint: Callable[[], Any],
        restore: Callable[[Any], object] | None = None,
    ) -> None:
        self.target, self.complaint = target, complaint
        self._fingerprint, self._restore = fingerprint, restore
        self.can_reset = restore is not None

    def read(self) -> Contents:
        return {None: self._fingerprint()}

    def differs(self, first: Contents, second: Contents) -> list[Any]:
        return [] if first == second else [None]

    def reset(self, contents: Contents) -> None:
        if self._restore is not None:
            self._restore(contents[None])

    def label(self, path: str, key: Any) -> str:
        return path


def container_owner(value: Any) -> Owner | None:
    kind = type(value)
    if issubclass(kind, dict):
        return Entries(value)
    if issubclass(kind, list | deque):
        return Elements(value)
    return Members(value) if issubclass(kind, set) else None
