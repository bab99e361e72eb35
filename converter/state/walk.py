"""The places that objects lead to: for unconverted code, and to find an array's holders."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.decorators import Decorator
from converter.errors import is_generated
from converter.python import origins, references
from converter.python.names import any_names_in, assigns_globals
from converter.state import log, opaque
from converter.state.links import links_of
from converter.state.markers import ATOMS, Record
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
    namespace_of,
    slots_of,
)

#: The standard library's modules whose objects keep caches, or belong to the world outside.
_CLOSED_MODULES = frozenset("""
    _io _pyio _pydecimal abc builtins codecs concurrent dataclasses decimal encodings enum
    fractions gettext importlib inspect io logging multiprocessing os pathlib pprint re reprlib
    socket string subprocess tempfile textwrap typing uuid warnings zoneinfo
""".split())  # fmt: skip
#: From this size on it pays to ask first whether a container holds anything but plain data.
_LARGE = 32

Source = tuple["Reading", Any] | str


@dataclass
class Reading:
    """What an owner held when the walk met it."""

    owner: Owner
    contents: Contents
    #: How the target was reached: an entry and a key in it, or a name.
    source: Source

    @property
    def path(self) -> str:
        keys, entry = [], self
        while not isinstance(entry.source, str):
            entry, key = entry.source
            keys.append((entry.owner, key))
        return functools.reduce(lambda path, k: k[0].label(path, k[1]), keys[::-1], entry.source)


def has_open_attributes(kind: type) -> bool:
    """Whether an instance's attributes are the program's state, and not a library's own."""
    library = origins.library_of_class(kind)
    if library != origins.STANDARD_LIBRARY:
        return library in origins.WITH_PLAIN_OBJECTS
    is_thread = issubclass(kind, threading.Thread)
    return kind.__module__.partition(".")[0] not in _CLOSED_MODULES and not is_thread


def attributes_of(value: object) -> Attributes | None:
    kind = type(value)
    return Attributes(value, slots_of(kind)) if has_open_attributes(kind) else None


class Walk:
    def __init__(
        self,
        backends: Backends,
        depth: int | None = None,
        opens_functions: bool = True,
        seeks_holders: bool = False,
        skips_plain_data: bool = False,
    ) -> None:
        """`skips_plain_data` leaves out large containers that lead to no array or function."""
        self.backends, self.opens_functions = backends, opens_functions
        self.entries: dict[Hashable, Reading] = {}
        #: Every object reached, kept alive so that its id stays its own.
        self.objects: dict[int, Any] = {}
        self._seeks_holders = seeks_holders
        self._depth = sys.maxsize if depth is None else depth
        self._plain_data = log.plain_data() if skips_plain_data else None
        self._pending: list[tuple[Any, Source]] = []

    def add(self, owners: Iterable[Owner]) -> None:
        for owner in owners:
            self._enter(owner, "")
        self._walk()

    def add_values(self, values: Iterable[Any]) -> None:
        self._pending += [(value, type(value).__name__) for value in values]
        self._walk()

    def add_globals(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        self._enter_globals(namespace, list(names))
        self._walk()

    def add_running(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """What the function that has just started to run `code` can reach, beyond its arguments."""
        for value in list(self.objects.values()):
            if type(value) is FunctionType and value.__code__ is code:
                self._pending += [(part, value.__name__) for part in self._open_function(value)]
        self.add_globals(namespace, _names_in_reach(code, namespace))

    def label(self, place: Place) -> str:
        return place.owner.label(self.entries[place.owner.identity].path, place.key)

    def places(self) -> Iterator[tuple[Place, Any]]:
        for entry in self.entries.values():
            if not isinstance(entry.owner, Opaque):
                for key, value in entry.contents.items():
                    if type(value) not in ATOMS:
                        yield Place(entry.owner, key), value

    def _enter(self, owner: Owner, source: Source) -> None:
        if owner.identity not in self.entries:
            is_opaque = isinstance(owner, Opaque)
            entry = Reading(owner, {} if is_opaque else owner.read(), source)
            self.entries[owner.identity] = entry
            contents = entry.contents.items()
            self._pending += [(v, (entry, k)) for k, v in contents if type(v) not in ATOMS]

    def _enter_globals(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            self._enter(Global(namespace, name), "")
            module = namespace.get(name)
            if _is_users_module(module):
                for attribute in names:
                    self._enter(Global(vars(module), attribute), "")

    def _walk(self) -> None:
        # Breadth first, so that each object is known by its shortest name.
        for _ in range(self._depth):
            if not self._pending:
                break
            level, self._pending = self._pending, []
            for value, source in level:
                if type(value) not in ATOMS and id(value) not in self.objects:
                    self.objects[id(value)] = value
                    self._pending += [(part, source) for part in self._open(value, source)]
        self._pending = []

    def _open(self, value: Any, source: Source) -> Iterable[Any]:
        """Enter the owners that `value` is, and return what else it leads to."""
        kind = type(value)
        if kind is FunctionType:
            # Converted code logs its own writes, so only a search for holders goes through it.
            is_blind = self._seeks_holders or not is_generated(value.__code__)
            return self._open_function(value) if self.opens_functions and is_blind else ()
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
            return () if value.is_sealed else list(value.fields())
        if self._is_plain_data(value):
            return ()
        if owner := container_owner(value) or opaque.opaque_owner(value):
            self._enter(owner, source)
        parts = [kind, *(link for link in links_of(value) if type(link) not in ATOMS)]
        for backend in self.backends.all() if kind.__module__ != "builtins" else ():
            if (held := backend.state_of(value)) is not None:
                if is_hidden := backend.bookkeeping(value):
                    self._enter(SomeAttributes(value, is_hidden), source)
                elif any(part is value for part in held):
                    self._enter(Attributes(value, slots_of(kind)), source)
                return [*parts, *held]
        if attributes := attributes_of(value):
            self._enter(attributes, source)
        if references.is_wrapper(kind):
            namespace = namespace_of(value) if attributes else None  # It is entered already.
            parts += [part for part in references.children(value) if part is not namespace]
        return parts

    def _is_plain_data(self, value: Any) -> bool:
        known = self._plain_data
        if known is None or type(value) not in references.CONTAINERS or len(value) < _LARGE:
            return False
        if id(value) not in known:
            found = references.plain_data_in(value, self._holds_data, _is_leaf)
            if found is None:
                return False
            if log.journals():
                known.update(map(id, found))
        return True

    def _holds_data(self, kind: type) -> bool:
        if kind in references.CONTAINERS or kind is SimpleNamespace:
            return True
        is_owned = any(backend.owns(kind) for backend in self.backends.all())
        return origins.library_of_class(kind) is None and not is_owned

    def _open_function(self, function: FunctionType) -> Iterable[Any]:
        code = function.__code__
        if origins.library_of_function(function) is not None and not is_generated(code):
            return [vars(function).get("__wrapped__")]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if not (is_generated(code) and name.startswith("middle_")):  # Our temporary.
                self._enter(Cell(cell, name), "")
        self._enter(Attributes(function, {}), function.__name__)
        self._enter_globals(function.__globals__, _names_in_reach(code, function.__globals__))
        return [function.__defaults__, function.__kwdefaults__]


def _names_in_reach(code: CodeType, namespace: dict[str, Any]) -> set[str]:
    """Most names in code are of attributes, and of no global that it could read or make."""
    names = any_names_in(code)
    present = {name for name in names if name in namespace}
    if assigns_globals(code) or any(_is_users_module(namespace[name]) for name in present):
        return names
    return present


def _is_users_module(value: object) -> bool:
    return type(value) is ModuleType and origins.library_of_namespace(vars(value)) is None


def _is_leaf(kind: type) -> bool:
    return kind in ATOMS or issubclass(kind, type) or kind.__module__ == "numpy"
