"""Hears what a trace reads, and finds what the walk has missed.

What the walk could follow becomes a lesson, and the call is traced again. A library's modules and
an installed package's globals are too large to walk: there, each entry that was read is guarded.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import os
import sys
from collections.abc import Callable, Hashable
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from converter.compiled import conditions, outside
from converter.compiled.arrays import Objection
from converter.compiled.conditions import Conditions
from converter.compiled.layout import ATOMS
from converter.compiled.lessons import Lessons, Root
from converter.compiled.names import (
    ENVIRONMENT,
    definition_of,
    definitions_in,
    is_library,
    names_in,
)
from converter.compiled.reach import Reach
from converter.compiled.substitution import holds_traced
from converter.errors import is_generated
from converter.python import origins
from converter.runtime.core.context import Runtime
from converter.state import opaque, places
from converter.state.log import Journal

_CACHED = type(functools.cache(len))
_METHODS = (MethodType, BuiltinMethodType, MethodWrapperType)
_LOOKUPS = ("get", "__getitem__", "__contains__")
_NO_NAMESPACE: dict[str, Any] = {}
#: A larger container that the walk does not follow is guarded only at the keys that were read.
_MOST_ITEMS = 256
#: Of a cached function: a table of results this long is no place for settings.
_MOST_RESULTS = 16
#: How many files may hold the same function before it counts as one that each call compiles.
_MOST_TWINS = 3


@dataclasses.dataclass
class _Outer:
    """An object that existed before the call, and that the walk does not look into."""

    label: str
    value: Any
    names: set[str] = dataclasses.field(default_factory=set)
    keys: set[Hashable] = dataclasses.field(default_factory=set)
    #: It was handed to code that may read all of it.
    is_read_whole: bool = False


class Reads:
    def __init__(self, reach: Reach) -> None:
        self._reach, self._conditions = reach, Conditions()
        self._unopened = {id(node.value): node for node in reach.unopened}
        self._outer: dict[int, _Outer] = {}
        self._names: set[str] = set()
        self._roots: dict[Root, None] = {}
        self._whole: set[str] = set()
        self._stored: set[tuple[str, str]] = set()
        self._definitions = set(reach.definitions)
        self._entered: set[Hashable] = set()
        self._has_blind_code = False
        self._cached_calls: dict[Root, None] = {}
        self._generators = set(map(id, opaque.global_random_generators().values()))
        #: The ids of the objects that unconverted code was given, whose writes are not logged.
        self.handed: set[int] = set()
        #: Why the trace can serve this call only.
        self.single_use: str | None = None

    def attribute(self, owner: Any, name: str) -> None:
        if name not in self._reach.names:
            self._names.add(name)
        if outer := self._as_outer(owner):
            outer.names.add(name)
            self._note_outer(f"{outer.label}.{name}", _namespace_of(owner).get(name))

    def written(self, journal: Journal) -> None:
        """A place that is only written must be followed too, for the write to be repeated."""
        for saved in journal.saved.values():
            owner = saved.owner
            if type(owner) is places.Global and (module := _module_of(owner.target)):
                self._as_outer(module)
                self._stored.add((module.__name__, owner.name))

    def _item(self, container: Any, key: Any) -> None:
        if container is os.environ:
            outside.note_variable(self._conditions, key)
        elif type(key) is str and (module := _module_of(container)):
            self.attribute(module, key)
        elif outer := self._outer.get(id(container)):
            if isinstance(container, dict) and _is_constant(key):
                outer.keys.add(key)
                self._note_outer(f"{outer.label}[{key!r}]", dict.get(container, key))
            else:
                self._read_whole(outer)

    def function(self, converted: Any) -> None:
        while type(converted) in (MethodType, functools.partial):
            converted = converted.__func__ if type(converted) is MethodType else converted.func
        definition = definition_of(converted.__code__)
        if definition in self._entered or origins.library_of_function(converted):
            return
        self._entered.add(definition)
        names = names_in(converted.__code__)
        if definition not in self._definitions and not self._closes_over_traced(converted):
            self._definitions |= definitions_in(converted.__code__)
            if self._is_made_anew(converted):
                self.single_use = f"it compiles a new function `{converted.__name__}` in each call"
            else:
                self._roots[Root.of(converted.__name__, converted)] = None
        for name in names.globals:
            if node := self._unopened.get(id(converted.__globals__.get(name))):
                self._note_outer(node.label, node.value)

    def _is_made_anew(self, function: FunctionType) -> bool:
        """As by `exec` or `sympy.lambdify`. Tracing again would only find yet another."""
        held = (value for root in self._reach.lessons.roots for value in root.args)
        twins = {
            value.__code__.co_filename
            for value in held
            if type(value) is FunctionType
            and value.__code__.co_code == function.__code__.co_code
            and definition_of(value.__code__) not in self._entered
        }
        return len(twins) >= _MOST_TWINS

    def _closes_over_traced(self, function: FunctionType) -> bool:
        held = map(places.read_cell, function.__closure__ or ())
        return holds_traced([v for v in held if not isinstance(v, Runtime)], self._reach)

    def unconverted(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if callee is getattr or callee is hasattr:
            return None  # The attribute is reported.
        if callee is operator.getitem or callee is operator.contains:
            return self._item(*args)
        while type(callee) is functools.partial:
            callee, args, kwargs = callee.func, (*callee.args, *args), callee.keywords | kwargs
        owner = getattr(callee, "__self__", None) if type(callee) in _METHODS else None
        if isinstance(owner, dict) and callee.__name__ in _LOOKUPS and args:
            return self._item(owner, args[0])
        is_builtin = getattr(callee, "__module__", None) in ("builtins", "_operator")
        may_write = not is_builtin and not conditions.is_container(owner)
        for value in (callee, owner, *args, *kwargs.values()):
            self._note_handed(value)
            if may_write and (id(value) in self._reach.seen or id(value) in self._generators):
                self.handed.add(id(value))
        if type(callee) is _CACHED and not kwargs and all(map(_is_constant, args)):
            self._cached_calls[Root(f"{callee.__name__}(...)", callee, args)] = None
        outside.note_position(self._conditions, callee, lambda file: id(file) in self._reach.seen)
        reason = outside.note_call(self._conditions, callee, args, kwargs)
        self.single_use = self.single_use or reason

    def _note_handed(self, value: Any) -> None:
        value = value.__func__ if type(value) is MethodType else value
        if value is getattr:
            self._has_blind_code = True
        elif type(value) is FunctionType and not origins.library_of_function(value):
            if not is_generated(value.__code__):
                self._has_blind_code |= names_in(value.__code__).hides_reads
                self.function(value)
        elif module := _module_of(value):
            self._as_outer(module)
            self._whole.add(module.__name__)
        elif outer := self._outer.get(id(value)):
            self._read_whole(outer)

    def _as_outer(self, owner: Any) -> _Outer | None:
        """Modules, classes and functions count too: they can gain attributes that no walk saw."""
        if id(owner) in self._outer:
            return self._outer[id(owner)]
        kind, node = type(owner), self._reach.seen.get(id(owner))
        if issubclass(kind, ModuleType):
            label = str(vars(owner).get("__name__"))
            is_users = not origins.library_of(label, vars(owner).get("__file__"))
            if is_users and not node and sys.modules.get(label) is owner:
                self._roots[Root(label, sys.modules.get, (label,))] = None
        elif node and (id(owner) in self._unopened or issubclass(kind, type | FunctionType)):
            label = node.label
        else:
            return None
        return self._outer.setdefault(id(owner), _Outer(label, owner))

    def _note_outer(self, label: str, value: Any) -> None:
        kind, is_followed = type(value), id(value) in self._reach.seen
        if kind in ATOMS or is_followed and id(value) not in self._unopened:
            return
        if not self._reach.framework.owns(kind) and not issubclass(kind, ModuleType):
            self._outer.setdefault(id(value), _Outer(label, value))

    def _read_whole(self, outer: _Outer) -> None:
        value = outer.value
        if not outer.is_read_whole and conditions.is_container(value):
            outer.is_read_whole = True
            for item in conditions.items_of(value)[:_MOST_ITEMS]:
                self._note_outer(f"{outer.label}[...]", item)

    def lessons(self) -> Lessons:
        """What is known now. Ask once the call's writes have been undone."""
        before, framework = self._reach.lessons, self._reach.framework
        is_few = len({*before.roots, *self._cached_calls}) <= _MOST_RESULTS
        cached = self._cached_calls if is_few else ()
        for root in cached:
            if root not in before.roots and _gives_state(root, framework.opens):
                self._roots[root] = None
        return dataclasses.replace(
            before,
            names=before.names | self._names,
            roots=tuple(dict.fromkeys([*before.roots, *self._roots])),
            whole_modules=before.whole_modules | self._whole,
            stored=before.stored | self._stored,
            has_blind_code=before.has_blind_code or self._has_blind_code,
        )

    def changed(self) -> Objection | None:
        """A function that says what has changed since now, among what the walk does not follow."""
        reach = self._reach
        if (reach.has_blind_code or self._has_blind_code) and reach.mentions(ENVIRONMENT):
            for word in sorted(reach.words()):
                if word.isupper() or word in os.environ:
                    outside.note_variable(self._conditions, word)
        for outer in self._outer.values():
            self._guard(outer)
        return self._conditions.compiled()

    def _guard(self, outer: _Outer) -> None:
        value = outer.value
        for name in sorted(outer.names):
            for holder in _lookup_order(value):
                table = _namespace_of(holder)
                is_package = type(table.get(name)) is ModuleType and type(holder) is ModuleType
                if (
                    table is not _NO_NAMESPACE
                    and not is_package
                    and not self._reach.follows(holder, name)
                ):
                    self._conditions.entry(f"{outer.label}.{name}", table, name)
                if name in table:
                    break
        for key in outer.keys:
            self._conditions.entry(f"{outer.label}[{key!r}]", value, key)
        if conditions.is_container(value) and (outer.is_read_whole or not outer.keys):
            if len(conditions.items_of(value)) <= _MOST_ITEMS:
                self._conditions.contents(outer.label, value)


def _namespace_of(owner: Any) -> Any:
    try:
        return (type if isinstance(owner, type) else object).__getattribute__(owner, "__dict__")
    except AttributeError:
        return _NO_NAMESPACE


def _lookup_order(owner: Any) -> list[Any]:
    """The objects whose namespaces give `owner` its attributes, and that users change."""
    is_class = isinstance(owner, type)
    classes = owner.__mro__ if is_class else type(owner).__mro__
    return [owner, *(base for base in classes if base is not owner and not is_library(base))]


def _module_of(namespace: Any) -> ModuleType | None:
    name = namespace.get("__name__") if type(namespace) is dict else None
    module = sys.modules.get(name) if type(name) is str else None
    return module if getattr(module, "__dict__", None) is namespace is not None else None


def _is_constant(value: Any) -> bool:
    kind = type(value)
    if kind is tuple:
        return all(map(_is_constant, value))
    return kind in ATOMS or issubclass(kind, type | FunctionType)


def _gives_state(root: Root, opens: Callable[[Any], bool]) -> bool:
    try:
        value = root.fetch(*root.args)
    except Exception:  # The function has met it too, and went on.
        return False
    return conditions.is_container(value) or opens(value)
