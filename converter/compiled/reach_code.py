"""The part of the walk that follows functions, classes and modules.

Which attributes matter is first guessed from the names in the bytecode, so that one trace is
usually enough. The log of that trace then adds what was read under other names.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import re
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from converter.compiled import libraries
from converter.compiled.call_type import Fact
from converter.compiled.framework import Framework
from converter.compiled.layout import ATOMS, Node
from converter.compiled.lessons import Lessons
from converter.compiled.names import (
    BY_NAME,
    REFLECTION,
    Definition,
    definitions_in,
    inherited_names,
    is_library,
    names_in,
)
from converter.compiled.reach_data import DataReach
from converter.python import callables, origins
from converter.runtime.core.context import Runtime
from converter.state import places
from converter.state.markers import UNBOUND
from converter.state.places import Owner
from converter.tracing.values import IdentityType

_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_NEVER_CALLED = frozenset("__init_subclass__ __setstate__ __annotate_func__ __annotate__".split())


@dataclass
class Namespace:
    """Attributes that no code has named so far, and how to follow one."""

    waiting: set[str]
    follow: Callable[[str], object]
    #: Code that reflects may read all of it. A module has too much that changes for other reasons.
    may_reflect: bool = True


class CodeReach(DataReach):
    def __init__(self, framework: Framework, lessons: Lessons) -> None:
        super().__init__(framework)
        self.lessons = lessons
        #: The attributes that are followed, on whichever object has them.
        self.names = set(lessons.names)
        #: The functions that have been followed, and those that are written inside them.
        self.definitions: set[Definition] = set()
        self.assigned: set[str] = set()
        #: Some of the user's code runs unconverted, so the log does not show what it reads.
        self.has_blind_code = lessons.has_blind_code
        #: An installed package's own objects. Only what the log shows to be read is guarded.
        self.unopened: list[Node] = []
        self._once: set[Hashable] = set()
        self._namespaces: list[Namespace] = []
        #: The globals and attributes that the code names, and the strings that it can reach.
        self._mentioned: set[str] = set()
        self._strings: set[str] = set()

    def _is_first(self, key: Hashable) -> bool:
        is_first = key not in self._once
        self._once.add(key)
        return is_first

    def mentions(self, names: frozenset[str]) -> bool:
        return not names.isdisjoint(self._mentioned)

    def words(self) -> set[str]:
        return {word for text in self._strings for word in re.findall(r"\w+", text)}

    def follows(self, holder: Any, name: str) -> bool:
        """Whether an attribute of a module, class or function is guarded already."""
        key = id(vars(holder) if isinstance(holder, ModuleType) else holder), name
        return key in self._once

    def _follow_named(self) -> None:
        reflects = self.mentions(REFLECTION) or self.has_blind_code and self.mentions(BY_NAME)
        if reflects or "globals" in self._mentioned:
            self.names |= self.words()
        for space in self._namespaces:
            takes_all = reflects and space.may_reflect
            named = space.waiting.copy() if takes_all else space.waiting & self.names
            space.waiting -= named
            for name in sorted(named):
                space.follow(name)

    def _class(self, kind: type, is_constructed: bool) -> None:
        inherited = inherited_names(kind)
        self.names.update(getattr(kind, "__match_args__", ()))
        if not is_library(type(kind)):
            self._class(type(kind), is_constructed=False)
        for base in kind.__mro__:
            if is_library(base):
                continue
            if is_constructed and self._is_first((id(base), "constructed")):
                for name in sorted(_CONSTRUCTORS & vars(base).keys()):
                    self._member(base, None, name)
            if not self._is_first(id(base)):
                continue
            owner, members = places.ClassAttributes(base), vars(base)
            self.root.holders.append(owner)
            # `copy` and `pickle` leave this note on a class.
            table, count = self._constant(members), len(members.keys() - {"__slotnames__"})
            self._require(f"len({table}) - ('__slotnames__' in {table}) == {count}")
            special = {name for name in members if name.startswith("__")}
            methods = {name for name in special if type(members[name]) is FunctionType}
            named = (methods | members.keys() & inherited - special) - _CONSTRUCTORS - _NEVER_CALLED
            follow = functools.partial(self._member, base, owner)
            for name in sorted(named):
                # Python itself calls these, as when it sorts or hashes.
                self._note_blind(members[name], name != "__call__")
                follow(name)
            self._namespaces.append(Namespace(members.keys() - named - special, follow))

    def _member(self, kind: type, owner: Owner | None, name: str) -> None:
        self._once.add((id(kind), name))
        expression = f"{self._constant(vars(kind))}[{self._constant(name)}]"
        self._add(self.root, vars(kind)[name], expression, f"{kind.__name__}.{name}", owner, name)

    def _module(self, node: Node) -> None:
        self._identity(node)
        namespace = vars(node.value)
        if origins.library_of(namespace.get("__name__"), namespace.get("__file__")) is None:
            self._globals_by_name(namespace, f"{node.label}.")
            if "__getattr__" in namespace:
                self._global(namespace, "__getattr__", f"{node.label}.")
                self.has_blind_code = True

    def _globals_by_name(self, namespace: dict[str, Any], prefix: str = "") -> None:
        follow = functools.partial(self._global, namespace, prefix=prefix)
        names = {name for name in namespace if not name.startswith("__")}
        self._namespaces.append(Namespace(names, follow, may_reflect=False))
        for module, name in sorted(self.lessons.stored):
            if module == namespace.get("__name__"):
                follow(name)
        if namespace.get("__name__") in self.lessons.whole_modules:
            self.names |= {name for name in names if not callable(namespace[name])}

    def _global(self, namespace: dict[str, Any], name: str, prefix: str = "") -> None:
        if self._is_first((id(namespace), name)):
            owner = places.Global(namespace, name)
            self.root.holders.append(owner)
            table, key = self._constant(namespace), self._constant(name)
            if name in namespace:
                value, label = namespace[name], prefix + name
                self._add(self.root, value, f"{table}[{key}]", label, owner, name)
                if _is_registry(value, namespace) and not self.framework.owns(type(value)):
                    self._identity(self._queue.pop())
                    self.unopened.append(self.nodes[-1])
            else:
                self._require(f"{key} not in {table}")

    def _function(self, node: Node) -> None:
        function, name, code = node.value, node.name, node.value.__code__
        if origins.library_of_function(function) is not None:
            return self._library_function(node)
        # By its code, so that a lambda or closure that is made for each call counts as one.
        node.fact = Fact(f"function {code.co_name}", (IdentityType(code), id(function.__globals__)))
        if node is not self.root:
            self._has_class(node)
            self._require(f"{name}.__code__ is {self._constant(code)}")
            self._require(f"{name}.__globals__ is {self._constant(function.__globals__)}")
        for position, variable in enumerate(code.co_freevars):
            self._cell(node, position, variable)
        self._follow_parts(
            node, [p for p in ("__defaults__", "__kwdefaults__") if getattr(function, p)]
        )
        attributes = {key for key in vars(function) if not key.startswith("__")}
        self._namespaces.append(Namespace(attributes, functools.partial(self._mark, node), False))
        node.holders.append(places.Attributes(function, {}))
        self._note_blind(function, node.is_in_library or callables.is_left_alone(function))
        self._code(function)

    def _note_blind(self, function: Any, may_run_unconverted: bool) -> None:
        if may_run_unconverted and type(function) is FunctionType:
            is_users = origins.library_of_function(function) is None
            self.has_blind_code |= is_users and names_in(function.__code__).hides_reads

    def _library_function(self, node: Node) -> None:
        """A library's function may close over the user's, as an optimiser does over a schedule."""
        self._identity(node)
        self._mentioned.add(node.value.__name__)
        node.is_in_library = True
        self._follow_parts(node, {"__wrapped__"} & vars(node.value).keys())
        for position, name, value in libraries.closed_over(node.value):
            self._fixed(node, value, f"{node.name}.__closure__[{position}].cell_contents", name)

    def _mark(self, node: Node, name: str) -> None:
        self._once.add((id(node.value), name))
        expression, label = f"{node.name}.__dict__[{self._constant(name)}]", f"{node.label}.{name}"
        self._add(node, vars(node.value)[name], expression, label, node.holders[0], name)

    def _cell(self, node: Node, position: int, variable: str) -> None:
        cell = node.value.__closure__[position]
        contents = places.read_cell(cell)
        if variable == "__class__" or issubclass(type(contents), Runtime):
            return
        expression = f"{node.name}.__closure__[{position}]"
        holder = self._fixed(node, cell, expression, variable)
        self._queue.pop()  # It is visited here.
        first = self.seen.setdefault(id(cell), holder)
        holder.fact = Fact("unbound" if contents is UNBOUND else "bound", first.index)
        if first is not holder:
            return self._require(f"{holder.name} is {first.name}")
        self._distinct.append(holder.name)
        holder.holders.append(owner := places.Cell(cell, variable))
        if contents is UNBOUND:
            reading = f"{self._constant(places.read_cell)}({holder.name})"
            self._require(f"{reading} is {self._constant(UNBOUND)}")
        else:
            self._add(holder, contents, f"{holder.name}.cell_contents", variable, owner)

    def _code(self, function: FunctionType) -> None:
        names, namespace = names_in(function.__code__), function.__globals__
        self.names |= names.attributes
        self.definitions |= definitions_in(function.__code__)
        self.assigned |= names.assigned
        self._mentioned |= names.attributes | names.globals
        self._strings |= names.attributes
        for name in sorted(names.globals):
            self._global(namespace, name)
        if not names.globals.isdisjoint({"globals", "eval", "exec"}):
            self._globals_by_name(namespace)
        for name, level in sorted(names.imports):
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * level + name, namespace.get("__package__"))
            for module in dict.fromkeys([name.partition(".")[0], name]):
                if self._is_first(("import", module)):
                    expression = f"{self._constant(sys.modules)}.get({self._constant(module)})"
                    self._fixed(self.root, sys.modules.get(module), expression, module)


def _is_registry(value: Any, namespace: dict[str, Any]) -> bool:
    """An installed package's own objects lead to all of it, and mostly hold caches."""
    is_code = callable(value) or isinstance(value, ModuleType)
    is_installed = "-packages" in str(namespace.get("__file__"))
    return is_installed and not is_code and type(value) not in ATOMS
