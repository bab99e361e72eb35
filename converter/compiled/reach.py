"""Walks all that a call can read: arguments, closures, globals, and what those hold.

Arrays become inputs. Everything else becomes part of the call's type.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import enum
import functools
import importlib.util
import operator
import reprlib
import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from converter.compiled.call_type import Fact
from converter.compiled.framework import Framework, is_numpy, is_plain
from converter.compiled.layout import ATOMS, Layout, Node
from converter.compiled.lessons import Lessons
from converter.compiled.names import inherited_names, is_library, names_in
from converter.python import callables, origins
from converter.runtime.core.context import Runtime
from converter.state import opaque, places
from converter.state.links import links_of
from converter.state.markers import UNBOUND
from converter.state.places import Owner
from converter.tracing import type_of
from converter.tracing.components import split
from converter.tracing.values import IdentityType

_SEQUENCES = (tuple, list, collections.deque, set, frozenset)
#: Wrappers that may be made anew for each call, and the attributes that they consist of.
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    slice: ("start", "stop", "step"),
}
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_NEVER_CALLED = frozenset("__init_subclass__ __setstate__ __annotate_func__ __annotate__".split())
#: A container of more atoms than this is compared whole.
_MANY = 8


@dataclass
class _Namespace:
    """Attributes that no code has named so far, and how to follow one."""

    waiting: set[str]
    follow: Callable[[str], object]
    may_reflect: bool = True


class Reach(Layout):
    def __init__(
        self,
        function: Any,
        labels: list[str],
        args: Any,
        kwargs: Any,
        framework: Framework,
        lessons: Lessons,
    ) -> None:
        super().__init__(framework)
        self.function, self.args, self.kwargs = function, args, kwargs
        self.lessons = lessons
        #: Attributes that have another value while the call is traced.
        self.loans: list[tuple[Owner, str, Any]] = []
        self._seen: dict[int, Node] = {}
        self._once: set[Hashable] = set()
        self._names: set[str] = set()
        self._reflects = False
        self._namespaces: list[_Namespace] = []
        #: State that can be seen to change, but not changed again.
        self.hidden: list[tuple[str, Owner]] = [
            (name, owner)
            for name, generator in opaque.global_random_generators().items()
            if (owner := opaque.opaque_owner(generator))
        ]

        self._require(f"len(args) == {len(args)}")
        self._require(
            f"tuple(kwargs) == {self._constant(tuple(kwargs))}" if kwargs else "not kwargs"
        )
        for position, (label, value) in enumerate(zip(labels, args, strict=True)):
            self._add(None, value, f"args[{position}]", label, key=position).parameter = label
        for name, value in kwargs.items():
            self._add(
                None, value, f"kwargs[{self._constant(name)}]", name, key=name
            ).parameter = name
        self.root = self._fixed(None, function, self._constant(function), "the function")
        self._walk()

    def _is_first(self, key: Hashable) -> bool:
        is_first = key not in self._once
        self._once.add(key)
        return is_first

    def _walk(self) -> None:
        while self._queue:
            while self._queue:
                self._visit(self._queue.popleft())
            for space in self._namespaces:
                takes_all = self._reflects and space.may_reflect
                named = space.waiting.copy() if takes_all else space.waiting & self._names
                space.waiting -= named
                for name in sorted(named):
                    space.follow(name)

    # Kinds of value

    def _visit(self, node: Node) -> None:
        value, kind, framework = node.value, type(node.value), self.framework
        if kind in ATOMS:
            return self._literal(node)
        is_array = framework.is_input(value, is_argument=node.parameter is not None)
        if is_array and framework.backend.immutable_arrays:
            return self._identity(node) if node.is_fixed else self._input(node)
        parts = next((_PARTS[base] for base in kind.__mro__ if base in _PARTS), ())
        if kind is BuiltinMethodType and not isinstance(value.__self__, ModuleType | None):
            parts = ("__name__", "__self__")
        if parts := parts or tuple(framework.compiler.parts_of(value)):
            return self._wrapper(node, parts)
        if not issubclass(kind, tuple | frozenset):
            first = self._seen.setdefault(id(value), node)
            if first is not node:
                first.is_shared, node.fact = True, Fact(f"the same object as `{first.label}`")
                return self._require(f"{node.name} is {first.name}")
        if is_array:
            self._distinct.append(node.name)
            self._input(node)
        elif kind is FunctionType:
            self._function(node)
        elif issubclass(kind, type):
            self._identity(node)
            self._class(value, is_constructed=True)
        elif issubclass(kind, ModuleType):
            self._module(node)
        elif is_numpy(value):
            self._numpy(node)
        else:
            self._object(node)

    def _wrapper(self, node: Node, parts: Iterable[str]) -> None:
        self._has_class(node)
        node.fact = Fact(type(node.value).__name__)
        self._follow_parts(node, parts)

    def _follow_parts(self, node: Node, parts: Iterable[str]) -> None:
        for part in parts:
            self._fixed(node, getattr(node.value, part), f"{node.name}.{part}", node.label)

    def _numpy(self, node: Node) -> None:
        contents = _numpy_contents(node.value)
        self._has_class(node)
        self._require(
            f"{self._constant(_numpy_contents)}({node.name}) == {self._constant(contents)}"
        )
        node.fact = Fact(f"NumPy {node.value.dtype}{list(node.value.shape)}", contents)
        if node.value.dtype.hasobject:
            self._fixed(node, node.value.tolist(), f"{node.name}.tolist()", node.label)
        elif owner := opaque.opaque_owner(node.value):
            self.hidden.append((node.label, owner))

    def _object(self, node: Node) -> None:
        value, framework = node.value, self.framework
        kind: Any = type(value)
        is_container = issubclass(kind, (*_SEQUENCES, dict))
        is_open = framework.opens(value)
        if hasattr(kind, "__trace_type__"):
            declared = type_of(value)
            self._has_class(node)
            self._require(f"{self._constant(type_of)}({node.name}) == {self._constant(declared)}")
            node.fact, node.is_declared = declared, True
        elif is_container or is_open and is_plain(kind) and not isinstance(value, enum.Enum):
            self._has_class(node)
            node.fact = Fact(kind.__name__, kind)
        elif kind is MappingProxyType or kind is bytearray:
            copy = dict if kind is MappingProxyType else bytes
            self._wrapper(node, ())
            self._fixed(node, copy(value), f"{copy.__name__}({node.name})", node.label)
        elif kind.__eq__ is object.__eq__ or kind.__hash__ is None or framework.owns(kind):
            self._identity(node)
        else:
            self._literal(node)
        if not issubclass(kind, tuple | frozenset) and (is_container or is_open):
            self._distinct.append(node.name)
        if issubclass(kind, dict):
            self._entries(node)
        elif is_container:
            self._elements(node)
        if is_open:
            self._attributes(node)
        elif not is_container:
            self._closed_object(node)

    def _closed_object(self, node: Node) -> None:
        value, kind = node.value, type(node.value)
        if owner := opaque.opaque_owner(value):
            self.hidden.append((node.label, owner))
        elif kind is contextvars.ContextVar:
            self._fixed(node, value.get(None), f"{node.name}.get(None)", node.label)
        elif kind is not MappingProxyType and (links := links_of(value)) != ():
            expression = f"tuple({self._constant(links_of)}({node.name}))"
            self._fixed(node, tuple(links), expression, node.label)
        elif type(callables.special_method(kind, "__call__")) is FunctionType:
            # A wrapper written in C, such as `jit` or `lru_cache`, has a cache of its own.
            self._follow_parts(node, {"__wrapped__"} & getattr(value, "__dict__", {}).keys())

    # Containers

    def _as_whole(self, node: Node, expression: str, items: tuple[Any, ...]) -> bool:
        if len(items) <= _MANY or not ATOMS.issuperset(map(type, items)):
            return False
        key = split(items, None)
        self._require(f"{self._constant(functools.partial(_are_same, items, key))}({expression})")
        node.fact = Fact(f"{type(node.value).__name__} of {len(items)} values", (node.fact, key))
        return True

    def _elements(self, node: Node) -> None:
        value, items = node.value, tuple(node.value)
        owner = places.container_owner(value)
        node.holders += [owner] if owner else []
        if self._as_whole(node, f"tuple({node.name})", items):
            return
        node.fact = Fact(f"{type(value).__name__} of {len(items)}", node.fact)
        sequence = f"e{node.index}"
        self._source.lines.append(f"{sequence} = tuple({node.name})")
        self._require(f"len({sequence}) == {len(items)}")
        fields = getattr(value, "_fields", None)
        for position, item in enumerate(items):
            label = node.label + (f".{fields[position]}" if fields else f"[{position}]")
            child = self._add(node, item, f"{sequence}[{position}]", label, owner, position)
            child.is_fixed |= isinstance(value, set | frozenset)

    def _entries(self, node: Node) -> None:
        value, name = node.value, node.name
        owner = places.Entries(value)
        node.holders.append(owner)
        if isinstance(value, collections.defaultdict):
            self._follow_parts(node, ["default_factory"])
        contents = owner.read()
        keys = tuple(contents)
        if not keys:
            node.fact = Fact(f"an empty {type(value).__name__}", node.fact)
            return self._require(f"not len({name})")
        if self._as_whole(node, f"(*{name}, *{name}.values())", (*value, *value.values())):
            return
        if all(type(key) is str for key in keys):
            node.fact = Fact(f"{type(value).__name__} of {reprlib.repr(keys)}", (node.fact, keys))
            self._require(f"tuple({name}) == {self._constant(keys)}")
            written = [self._constant(key) for key in keys]
        else:
            listed = self._fixed(node, keys, f"tuple({name})", f"list({node.label})")
            written = [f"{listed.name}[{position}]" for position in range(len(keys))]
        for key, text in zip(keys, written, strict=True):
            item = f"{name}[{text}]" if type(value) is dict else f"dict.__getitem__({name}, {text})"
            shown = repr(key) if type(key) in ATOMS else "..."
            self._add(node, contents[key], item, f"{node.label}[{shown}]", owner, key)

    # Objects, classes and code

    def _attributes(self, node: Node) -> None:
        value, kind, compiler = node.value, type(node.value), self.framework.compiler
        self._class(kind, is_constructed=False)
        inherited, slots = inherited_names(kind), places.slots_of(kind)
        owner: Owner = places.SomeAttributes(
            value, lambda name: compiler.is_bookkeeping(value, name, inherited)
        )
        if isinstance(value, threading.local):
            owner = places.Entries(vars(value))
        node.holders.append(owner)
        self.loans += [(owner, *pair) for pair in compiler.while_tracing(value).items()]
        contents, namespace = owner.read(), f"d{node.index}"
        if hasattr(value, "__dict__"):
            self._source.lines.append(f"{namespace} = {node.name}.__dict__")
            self._require(f"tuple({namespace}) == {self._constant(tuple(vars(value)))}")
        for name in slots.keys() - contents.keys() - {"__weakref__"}:
            self._require(f"not hasattr({node.name}, {self._constant(name)})")

        def follow(name: str) -> None:
            if compiler.is_trace_marker(contents[name]):
                return self.loans.append((owner, name, type(contents[name])()))
            slot = name in slots and f"{self._constant(slots[name].__get__)}({node.name})"
            expression = slot or f"{namespace}[{self._constant(name)}]"
            self._add(node, contents[name], expression, f"{node.label}.{name}", owner, name)

        named = contents.keys() if self.framework.reads_all(value) else contents.keys() & inherited
        for name in sorted(named):
            follow(name)
        self._namespaces.append(_Namespace(contents.keys() - named, follow))

    def _class(self, kind: type, is_constructed: bool) -> None:
        inherited = inherited_names(kind)
        self._names.update(getattr(kind, "__match_args__", ()))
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
            self._require(f"len({self._constant(members)}) == {len(members)}")
            special = {name for name in members if name.startswith("__")}
            methods = {name for name in special if type(members[name]) is FunctionType}
            named = (methods | members.keys() & inherited - special) - _CONSTRUCTORS - _NEVER_CALLED
            follow = functools.partial(self._member, base, owner)
            for name in sorted(named):
                follow(name)
            self._namespaces.append(_Namespace(members.keys() - named - special, follow))

    def _member(self, kind: type, owner: Owner | None, name: str) -> None:
        expression = f"{self._constant(vars(kind))}[{self._constant(name)}]"
        self._add(self.root, vars(kind)[name], expression, f"{kind.__name__}.{name}", owner, name)

    def _module(self, node: Node) -> None:
        self._identity(node)
        namespace = vars(node.value)
        if origins.library_of(namespace.get("__name__"), namespace.get("__file__")) is None:
            follow = functools.partial(self._global, namespace, prefix=f"{node.label}.")
            names = {name for name in namespace if not name.startswith("__")}
            self._namespaces.append(_Namespace(names, follow, may_reflect=False))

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
            else:
                self._require(f"{key} not in {table}")

    def _function(self, node: Node) -> None:
        function, name, code = node.value, node.name, node.value.__code__
        if origins.library_of_function(function) is not None:
            self._identity(node)
            return self._follow_parts(node, {"__wrapped__"} & vars(function).keys())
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
        self._namespaces.append(_Namespace(attributes, functools.partial(self._mark, node), False))
        node.holders.append(places.Attributes(function, {}))
        self._code(function)

    def _mark(self, node: Node, name: str) -> None:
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
        first = self._seen.setdefault(id(cell), holder)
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
        self._names |= names.attributes
        self._reflects |= names.reflects
        extra = names.attributes & namespace.keys() if "globals" in names.globals else set()
        for name in sorted(names.globals | extra):
            self._global(namespace, name)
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


def _are_same(items: tuple[Any, ...], key: Hashable, now: tuple[Any, ...]) -> bool:
    return len(now) == len(items) and (
        all(map(operator.is_, now, items)) or split(now, None) == key
    )


def _numpy_contents(array: Any) -> Hashable:
    return array.dtype, array.shape, array.tobytes()
