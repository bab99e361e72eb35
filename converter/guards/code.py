"""Follows functions, classes and modules, and decides which attributes matter.

An attribute matters once code that may run names it, on whichever object has it. The nearest
functions are assumed to run. Each of the others is opened when it is seen to start, so that a large
package costs no more than the part of it that is used.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib.util
import re
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

from converter.guards import libraries
from converter.guards.graph import Graph
from converter.guards.hints import Hints, Root
from converter.guards.paths import Fact, Guard, Node, Path, Via
from converter.python import callables, origins
from converter.python.names import (
    BY_NAME,
    REFLECTION,
    Definition,
    definition_of,
    definitions_in,
    inherited_names,
    is_library,
    names_in,
)
from converter.runtime.core.context import Runtime
from converter.state import places
from converter.state.markers import UNBOUND
from converter.state.places import Owner
from converter.tracing.values import IdentityType

#: Python's own. Whatever else is found in `builtins` is followed as a global is.
_BUILTINS = {k: v for k, v in vars(builtins).items() if type(v) in (type, BuiltinFunctionType)}
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_NEVER_CALLED = frozenset("__init_subclass__ __setstate__ __annotate_func__ __annotate__".split())
#: What two functions of one code may differ in, though no call of them shows it.
_TITLES = "__name__", "__qualname__", "__module__", "__doc__"
_DEFAULTS = "__defaults__", "__kwdefaults__"


@dataclass
class _Namespace:
    """Attributes that no code has named so far, and how to follow one."""

    waiting: set[str]
    follow: Callable[[str], object]
    #: Code that reflects may read all of it. A module has too much that changes for other reasons.
    may_reflect: bool


class Code:
    def __init__(self, graph: Graph, assumed: int) -> None:
        """`assumed` is how many functions are taken to run before they have been seen to."""
        self._graph, self._assumed, self._left = graph, assumed, assumed
        self.hints = Hints()
        #: The attributes that are followed.
        self.names: set[str] = set()
        #: The functions that have been opened, and those that are written inside them.
        self.definitions: set[Definition] = set()
        self.unopened: dict[Definition, list[Node]] = {}
        #: The globals and closed-over variables that the code assigns.
        self.assigned: set[str] = set()
        self.has_blind_code = False
        #: The functions that may run unconverted, whether or not that hides what they read.
        self.unconverted: list[FunctionType] = []
        #: The globals and attributes that the code names, and the strings that it can reach.
        self.mentioned: set[str] = set()
        self.strings: set[str] = set()
        self._once: set[Hashable] = set()
        self._namespaces: list[_Namespace] = []
        self._modules: list[tuple[dict[str, Any], str]] = []
        self._functions: list[Node] = []

    def _is_first(self, key: Hashable) -> bool:
        is_first = key not in self._once
        self._once.add(key)
        return is_first

    def follows(self, holder: object, name: str) -> bool:
        """Whether an attribute of a module, class or function is guarded already."""
        return (id(vars(holder) if isinstance(holder, ModuleType) else holder), name) in self._once

    def words(self) -> set[str]:
        return {word for text in self.strings for word in re.findall(r"\w+", text)}

    def learn(self, hints: Hints) -> None:
        self.hints |= hints
        self.names |= hints.names
        self.has_blind_code |= hints.has_blind_code
        for root in hints.roots:
            self._fetch(root)
        for definition in sorted(hints.started & self.unopened.keys()):
            for node in self.unopened.pop(definition):
                (self._open if type(node.value) is FunctionType else self.follow_named_class)(node)
        if hints.whole_modules or hints.stored:
            for namespace, prefix in self._modules:
                self._follow_hinted(namespace, prefix)
        for node in self._functions if hints.inspected else ():
            self._follow_description(node)

    def _fetch(self, root: Root) -> None:
        if self._is_first(root):
            graph, path = self._graph, Path(Via.FETCHED, root.fetch, root.args)
            graph.add_fixed(graph.root, root.fetch(*root.args), path, root.label)

    def wait_for(self, names: set[str], follow: Callable[[str], object], may_reflect: bool) -> None:
        """Follow each of these attributes once some code names it."""
        if names:
            self._namespaces.append(_Namespace(names, follow, may_reflect))

    def follow_named(self) -> None:
        names = REFLECTION | BY_NAME if self.has_blind_code else REFLECTION
        reflects = not names.isdisjoint(self.mentioned)
        if reflects or "globals" in self.mentioned:
            self.names |= self.words()
        for space in self._namespaces:
            takes_all = reflects and space.may_reflect
            named = space.waiting.copy() if takes_all else space.waiting & self.names
            space.waiting -= named
            for name in sorted(named):
                space.follow(name)

    def follow_named_class(self, node: Node) -> None:
        """pandas's are huge, and mostly named for `isinstance`. They wait until one is made."""
        self._graph.guard_identity(node)
        start = callables.special_method(kind := node.value, "__init__")
        if str(kind.__module__).partition(".")[0] == "pandas" and type(start) is FunctionType:
            if (definition := definition_of(start.__code__)) not in self.hints.started:
                return self.unopened.setdefault(definition, []).append(node)
        self.follow_class(kind, is_constructed=True)

    def follow_class(self, kind: type, is_constructed: bool = False) -> None:
        if not self._is_first((id(kind), is_constructed)):
            return
        graph, inherited = self._graph, inherited_names(kind)
        self.names.update(getattr(kind, "__match_args__", ()))
        if not is_library(type(kind)):
            self.follow_class(type(kind))
        for base in (base for base in kind.__mro__ if not is_library(base)):
            members = vars(base)
            for name in sorted(_CONSTRUCTORS & members.keys()) if is_constructed else ():
                self._member(base, None, name)
            if not self._is_first(id(base)):
                continue
            graph.guard(graph.root, Guard.NO_NEW_MEMBER, base)
            filled = graph.hold(graph.root, owner := places.ClassAttributes(base))
            names = {name for name in members if name not in filled}
            special = {name for name in names if name.startswith("__")}
            methods = {name for name in special if type(members[name]) is FunctionType}
            named = (methods | names & inherited - special) - _CONSTRUCTORS - _NEVER_CALLED
            for name in sorted(named):
                # Python itself calls these, as when it sorts or hashes.
                self._note_blind(members[name], name != "__call__")
                self._member(base, owner, name)
            follow = functools.partial(self._member, base, owner)
            self.wait_for(names - named - special, follow, may_reflect=True)

    def _member(self, kind: type, owner: Owner | None, name: str) -> None:
        if name in vars(kind) and self._is_first((id(kind), name)):
            graph, path = self._graph, Path(Via.MEMBER, name, kind)
            graph.add(graph.root, vars(kind)[name], path, f"{kind.__name__}.{name}", owner, name)

    def follow_module(self, node: Node) -> None:
        self._graph.guard_identity(node)
        namespace = vars(node.value)
        if origins.library_of_namespace(namespace) is None:
            self._globals_by_name(namespace, f"{node.label}.")
            if "__getattr__" in namespace:
                self.follow_global(namespace, "__getattr__", f"{node.label}.")
                self.has_blind_code = True

    def _globals_by_name(self, namespace: dict[str, Any], prefix: str = "") -> None:
        names = {name for name in namespace if not name.startswith("__")}
        follow = functools.partial(self.follow_global, namespace, prefix=prefix)
        self.wait_for(names, follow, may_reflect=False)
        self._modules.append((namespace, prefix))
        self._follow_hinted(namespace, prefix)

    def _follow_hinted(self, namespace: dict[str, Any], prefix: str) -> None:
        for module, name in sorted(self.hints.stored):
            if module == namespace.get("__name__"):
                self.follow_global(namespace, name, prefix)
        if namespace.get("__name__") in self.hints.whole_modules:
            data = (name for name, value in namespace.items() if not callable(value))
            self.names.update(name for name in data if not name.startswith("__"))

    def follow_global(self, namespace: dict[str, Any], name: str, prefix: str = "") -> None:
        graph, owner = self._graph, places.Global(namespace, name)
        if not self._is_first(owner.identity) or name in graph.hold(graph.root, owner):
            return
        if name in namespace:
            path = Path(Via.GLOBAL, name, namespace)
            graph.add(graph.root, namespace[name], path, prefix + name, owner, name)
        else:
            shared = vars(builtins)
            own = shared.get(name) if shared.get(name) is _BUILTINS.get(name) else None
            graph.guard(graph.root, Guard.NO_GLOBAL, (namespace, name, own))
            if own is None:
                self.follow_global(shared, name)

    def follow_function(self, node: Node) -> None:
        graph, function, code = self._graph, node.value, node.value.__code__
        if origins.library_of_function(function) is not None:
            return self._library_function(node)
        # By its code, so that a lambda or closure that is made for each call counts as one.
        graph.guard(node, Guard.CODE)
        node.fact = Fact(f"function {code.co_name}", (IdentityType(code), id(function.__globals__)))
        graph.add_parts(node, [name for name in _DEFAULTS if getattr(function, name)])
        self._functions.append(node)
        self._follow_description(node)
        filled = graph.hold(node, owner := places.Attributes(function, {}))
        marks = {name for name in vars(function) if name[:2] != "__" and name not in filled}
        self.wait_for(marks, functools.partial(self.follow_mark, node, owner), may_reflect=False)
        definition = definition_of(code)
        if definition in self.definitions or definition in self.hints.started:
            self._open(node)
        elif self._left > 0 or self._assumed and node.is_in_library:
            self._left -= 1  # A library may run one after the trace, as it does a derivative rule.
            self._open(node)
        else:
            self.unopened.setdefault(definition, []).append(node)

    def _follow_description(self, node: Node) -> None:
        if node.label in self.hints.inspected and self._is_first(node):
            self._graph.add_computed(node, _description)

    def follow_mark(self, node: Node, owner: Owner | None, name: str) -> None:
        """An attribute that the user has put on a function or an array."""
        self._once.add((id(node.value), name))
        value, label = vars(node.value)[name], f"{node.label}.{name}"
        mark = self._graph.add(node, value, Path(Via.FIELD, name), label, owner, name)
        mark.is_fixed = owner is None

    def _open(self, node: Node) -> None:
        function = node.value
        for position, name in enumerate(function.__code__.co_freevars):
            self.follow_cell(node, function.__closure__[position], Path(Via.CELL, position), name)
        self._note_blind(function, node.is_in_library or callables.is_left_alone(function))
        self.follow_names(function.__code__, function.__globals__)

    def _note_blind(self, function: object, may_run_unconverted: bool) -> None:
        if may_run_unconverted and type(function) is FunctionType:
            is_users = origins.library_of_function(function) is None
            self.unconverted += [function] if is_users else []
            self.has_blind_code |= is_users and names_in(function.__code__).hides_reads

    def _library_function(self, node: Node) -> None:
        """A library's function may close over the user's, as an optimiser does over a schedule."""
        graph, function = self._graph, node.value
        graph.guard_identity(node)
        self.mentioned.add(function.__name__)
        node.is_in_library = True
        graph.add_parts(node, {"__wrapped__"} & vars(function).keys())
        for position, name, value in libraries.closed_over(function):
            cell = self._cell(node, function.__closure__[position], Path(Via.CELL, position), name)
            graph.add_fixed(cell, value, Path(Via.CONTENTS), name)

    def _cell(self, parent: Node, cell: CellType, path: Path, name: str) -> Node:
        node = self._graph.add_fixed(parent, cell, path, name)
        self._graph.queue.pop()  # The caller visits it.
        node.fact = Fact("unbound" if _is_empty(cell) else "bound")
        return node

    def follow_cell(self, parent: Node, cell: CellType, path: Path, name: str) -> None:
        graph, contents = self._graph, places.read_cell(cell)
        if name == "__class__" and path.via is Via.CELL or issubclass(type(contents), Runtime):
            return
        if graph.is_alias(node := self._cell(parent, cell, path, name)):
            return
        graph.guard(node, Guard.DISTINCT)
        if graph.hold(node, owner := places.Cell(cell, name)):
            return
        if contents is UNBOUND:
            graph.guard(node, Guard.PREDICATE, _is_empty)
        else:
            graph.add(node, contents, Path(Via.CONTENTS), name, owner)

    def follow_names(self, code: CodeType, namespace: dict[str, Any]) -> None:
        names = names_in(code)
        self.names |= names.attributes
        self.definitions |= definitions_in(code)
        self.assigned |= names.assigned
        self.mentioned |= names.attributes | names.globals
        self.strings |= names.attributes
        for name in sorted(names.globals):
            self.follow_global(namespace, name)
        if not names.globals.isdisjoint({"globals", "eval", "exec"}):
            self._globals_by_name(namespace)
        for name, level in sorted(names.imports):
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * level + name, namespace.get("__package__"))
            for module in (name.partition(".")[0], name):
                self._fetch(Root(module, sys.modules.get, (module,)))


def is_inspection(function: FunctionType, name: str) -> bool:
    """Whether reading this attribute shows what a function's usual guards leave open."""
    return name in (*_TITLES, *_DEFAULTS, "__dict__") or not hasattr(function, name)


def _description(function: FunctionType) -> tuple[object, ...]:
    has_defaults = (bool(getattr(function, name)) for name in _DEFAULTS)
    return *(getattr(function, name) for name in _TITLES), *has_defaults, *vars(function)


def _is_empty(cell: CellType) -> bool:
    return places.read_cell(cell) is UNBOUND
