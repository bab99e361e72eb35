"""Snapshots of what a block can reach, to find and undo its writes, a callee's included."""

from __future__ import annotations

import contextlib
import functools
import gc
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    GeneratorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.decorators import Decorator
from converter.errors import is_generated
from converter.python import origins
from converter.runtime.core.session import UNBOUND
from converter.state import opaque
from converter.state.links import links_of
from converter.state.places import (
    Attributes,
    Cell,
    ClassAttributes,
    Contents,
    Global,
    Opaque,
    Owner,
    Place,
    SomeAttributes,
    container_owner,
    slots_of,
)

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis)})
# The standard library's plain holders of data. Its other objects keep caches that mean nothing.
_DATA_MODULES = frozenset(
    "types argparse collections queue functools _thread weakref _weakrefset".split()
)
_COMPREHENSION_TEMPORARY = re.compile(r"(test|middle)(_\d+)?__")


class Record:
    """A base for the runtime's own immutable values, whose fields may hold arrays."""

    #: Paths may be merged field by field.
    is_mergeable = False

    def with_fields(self, values: Iterable[Any]) -> Any:
        made = object.__new__(type(self))
        vars(made).update(zip(vars(self), values, strict=True))
        return made


@dataclass
class Entry:
    owner: Owner
    contents: Contents
    #: How the target was reached: an entry and a key in it, or a name.
    source: tuple[Entry, Any] | str

    @property
    def path(self) -> str:
        keys, entry = [], self
        while not isinstance(entry.source, str):
            entry, key = entry.source
            keys.append((entry.owner, key))
        return functools.reduce(lambda path, k: k[0].label(path, k[1]), keys[::-1], entry.source)


@dataclass
class Changes:
    values: dict[Place, Any] = field(default_factory=dict)
    #: All that each changed owner held, by its identity.
    contents: dict[Hashable, Contents] = field(default_factory=dict)


class Snapshot:
    def __init__(self, backends: Backends) -> None:
        self.backends = backends
        self.entries: dict[Hashable, Entry] = {}
        #: Every object reached, kept alive so that its id stays its own.
        self.objects: dict[int, Any] = {}
        self.references: Counter[int] = Counter()
        self.covers_callers = False
        self._pending: list[tuple[Any, tuple[Entry, Any] | str]] = []
        self._classes: dict[int, tuple[bool, dict[str, Any]]] = {}
        for name, generator in opaque.global_random_generators().items():
            self._pending.append((generator, name))

    def add(self, owners: Iterable[Owner]) -> None:
        for owner in owners:
            self._enter(owner, "")
        self._walk()

    def add_globals(
        self, namespace: dict[str, Any], names: Iterable[str], attributes: Iterable[str]
    ) -> None:
        self._enter_globals(namespace, names, attributes)
        self._walk()

    def has(self, value: Any) -> bool:
        return id(value) in self.objects

    def before(self, place: Place) -> Any:
        value = self.entries[place.owner.identity].contents.get(place.key, UNBOUND)
        return place.owner.default(place.key) if value is UNBOUND else value

    def label(self, place: Place) -> str:
        return place.owner.label(self.entries[place.owner.identity].path, place.key)

    def places(self) -> Iterator[tuple[Place, Any]]:
        for entry in self.entries.values():
            if not isinstance(entry.owner, Opaque):
                for key, value in entry.contents.items():
                    if type(value) not in _ATOMS:
                        yield Place(entry.owner, key), value

    def changes(self) -> Changes:
        changes = Changes()
        for identity, entry in self.entries.items():
            now = entry.owner.read()
            for key in entry.owner.differs(entry.contents, now):
                changes.contents[identity] = now
                if not _is_cached_property(entry, key):
                    changes.values[Place(entry.owner, key)] = now.get(key, UNBOUND)
        return changes

    def restore(self, changes: Changes | None = None) -> None:
        for identity in (changes or self.changes()).contents:
            entry = self.entries[identity]
            entry.owner.reset(entry.contents)

    @contextlib.contextmanager
    def rewound(self) -> Iterator[None]:
        """Undo the changes for a moment, so that what is added meanwhile is from before them."""
        changes = self.changes()
        self.restore(changes)
        yield
        for identity, contents in changes.contents.items():
            self.entries[identity].owner.reset(contents)

    def attributes_of(self, value: Any) -> Attributes | None:
        """The attributes of an instance, unless they are a library's own business."""
        kind = type(value)
        if id(kind) not in self._classes:
            library = origins.library_of_class(kind)
            is_open = library is None or kind.__module__ in _DATA_MODULES
            self._classes[id(kind)] = is_open, slots_of(kind)
        is_open, slots = self._classes[id(kind)]
        return Attributes(value, slots) if is_open else None

    def _enter(self, owner: Owner, source: tuple[Entry, Any] | str) -> None:
        if owner.identity not in self.entries:
            entry = self.entries[owner.identity] = Entry(owner, owner.read(), source)
            if not isinstance(owner, Opaque):
                contents = entry.contents.items()
                self._pending += [(v, (entry, k)) for k, v in contents if type(v) not in _ATOMS]

    def _enter_globals(
        self, namespace: dict[str, Any], names: Iterable[str], attributes: Iterable[str]
    ) -> None:
        for name in names:
            self._enter(Global(namespace, name), "")
            module = namespace.get(name)
            if type(module) is ModuleType and _is_users(module):
                for attribute in attributes:
                    self._enter(Global(vars(module), attribute), "")

    def _walk(self) -> None:
        # Breadth first, so that each object is known by its shortest name.
        while self._pending:
            level, self._pending = self._pending, []
            for value, source in level:
                self.references[id(value)] += 1
                if type(value) not in _ATOMS and id(value) not in self.objects:
                    self.objects[id(value)] = value
                    self._pending += [(part, source) for part in self._open(value, source)]

    def _open(self, value: Any, source: tuple[Entry, Any] | str) -> Iterable[Any]:
        """Enter the owners that `value` is, and return what else it leads to."""
        kind = type(value)
        if kind is FunctionType:
            return self._open_function(value)
        if kind in (MethodType, BuiltinMethodType, MethodWrapperType):
            return value.__self__, getattr(value, "__func__", None)
        if issubclass(kind, type):
            if origins.library_of_class(value) is not None or Backend in value.__mro__:
                return ()
            self._enter(ClassAttributes(value), source)
            return list(value.__bases__)
        # What a back end notes while it traces is not the program's state.
        if issubclass(kind, ModuleType | Backend) or self.backends.owner(value):
            return ()
        if issubclass(kind, Decorator) and origins.library_of_class(kind) is not None:
            return [value.__wrapped__]
        if issubclass(kind, Record):
            return list(vars(value).values())
        if owner := container_owner(value) or opaque.opaque_owner(value):
            self._enter(owner, source)
        parts = [kind, *(link for link in links_of(value) if type(link) not in _ATOMS)]
        for backend in self.backends.all() if kind.__module__ != "builtins" else ():
            if (held := backend.state_of(value)) is not None:
                if is_hidden := backend.bookkeeping(value):
                    self._enter(SomeAttributes(value, is_hidden), source)
                elif any(part is value for part in held):
                    self._enter(Attributes(value, slots_of(kind)), source)
                return [*parts, *held]
        if attributes := self.attributes_of(value):
            self._enter(attributes, source)
        if issubclass(kind, tuple | functools.partial | property) or _is_wrapper(kind):
            parts += gc.get_referents(value)
        return parts

    def _open_function(self, function: FunctionType) -> Iterable[Any]:
        code = function.__code__
        if origins.library_of_function(function) is not None and not is_generated(code):
            return [vars(function).get("__wrapped__")]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if not (is_generated(code) and _COMPREHENSION_TEMPORARY.fullmatch(name)):
                self._enter(Cell(cell, name), "")
        self._enter(Attributes(function, {}), function.__name__)
        names = _names_in(code)
        self._enter_globals(function.__globals__, names, names)
        return [function.__defaults__, function.__kwdefaults__]


def _is_users(module: ModuleType) -> bool:
    return origins.library_of(module.__name__, vars(module).get("__file__")) is None


def _is_wrapper(kind: type) -> bool:
    """Whether instances hold other objects where only the garbage collector can see them."""
    if kind in (staticmethod, classmethod, GeneratorType):
        return True
    return kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__")


def _is_cached_property(entry: Entry, key: Any) -> bool:
    """A value that one side has cached is dropped, to be computed again when it is read."""
    if type(entry.owner) is not Attributes or key in entry.contents:
        return False
    return isinstance(getattr(type(entry.owner.target), key, None), functools.cached_property)


def _names_in(code: CodeType) -> set[str]:
    names = set(code.co_names)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            names |= _names_in(constant)
    return names
