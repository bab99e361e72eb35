"""Walks all that a call can read: arguments, closures, globals, and what those hold.

Arrays become inputs. Everything else becomes part of the call's type.
"""

from __future__ import annotations

import collections
import contextvars
import enum
import functools
import operator
import re
import threading
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from converter.compiled import libraries
from converter.compiled.call_type import Fact
from converter.compiled.framework import (
    Framework,
    is_numpy,
    is_numpy_number,
    is_plain,
    is_stageable,
)
from converter.compiled.layout import ATOMS, Node
from converter.compiled.lessons import Lessons
from converter.compiled.names import inherited_names
from converter.compiled.reach_code import CodeReach, Namespace
from converter.state import opaque, places
from converter.state.links import links_of
from converter.state.places import Owner
from converter.tracing import type_of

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
_WIDEST = 2**63
#: A longer string is taken to name no attribute.
_LONGEST_TEMPLATE = 1000


class Reach(CodeReach):
    def __init__(
        self,
        function: Any,
        labels: list[str],
        args: Any,
        kwargs: Any,
        framework: Framework,
        lessons: Lessons,
    ) -> None:
        super().__init__(framework, lessons)
        self.function, self.args, self.kwargs = function, args, kwargs
        #: The inputs that are numbers.
        self.numbers: list[Node] = []
        #: Each further place of an input that is written in place, with its first.
        self.aliases: list[tuple[Node, Node]] = []
        #: Attributes that have another value while the call is traced.
        self.loans: list[tuple[Owner, str, Any]] = []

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
        for label, fetch, values in lessons.roots:
            expression = f"{self._constant(fetch)}(*{self._constant(values)})"
            self._fixed(self.root, fetch(*values), expression, label)
        self._walk()

    def is_current(self) -> bool:
        """Whether a walk would find now what this one did."""
        if found := self.reader(self.args, self.kwargs):
            inputs = list(found[1])
        else:  # The reader also minds the order of an object's attributes.
            again = self.again(self.lessons)
            if again.call_type(None) != self.call_type(None):
                return False
            inputs = [node.value for node in again.inputs]
        return all(now is node.value for now, node in zip(inputs, self.inputs, strict=True))

    def again(self, lessons: Lessons) -> Reach:
        labels = [node.label for node in self.nodes[: len(self.args)]]
        return Reach(self.function, labels, self.args, self.kwargs, self.framework, lessons)

    def _walk(self) -> None:
        while True:
            while self._queue:
                self._visit(self._queue.popleft())
            self._follow_named()
            if not self._queue:
                return

    def _visit(self, node: Node) -> None:
        value, kind, framework = node.value, type(node.value), self.framework
        if framework.host is not None and self._is_traced_number(node):
            self.numbers.append(node)
            self._input(node)
            return self._require(f"{-_WIDEST} <= {node.name} < {_WIDEST}") if kind is int else None
        if kind in ATOMS:
            self._strings.update([value] if kind is str and len(value) < _LONGEST_TEMPLATE else [])
            return self._literal(node)
        is_array = self._is_array_input(node)
        is_in_place = framework.host is not None and is_numpy(value)
        if is_array and framework.backend.immutable_arrays and not is_in_place:
            return self._identity(node) if node.is_fixed else self._input(node)
        parts = next((_PARTS[base] for base in kind.__mro__ if base in _PARTS), ())
        if kind is BuiltinMethodType:
            self._mentioned.add(value.__name__)
            self.has_blind_code |= value is getattr
            parts = (
                () if isinstance(value.__self__, ModuleType | None) else ("__name__", "__self__")
            )
        if parts := parts or tuple(framework.compiler.parts_of(value)):
            return self._wrapper(node, parts)
        if not issubclass(kind, tuple | frozenset):
            first = self.seen.setdefault(id(value), node)
            if first is not node:
                first.is_shared, node.fact = True, Fact(f"the same object as `{first.label}`")
                self.aliases += [(node, first)] if is_in_place and first in self.inputs else []
                return self._require(f"{node.name} is {first.name}")
        if is_array:
            self._distinct.append(node.name)
            self._input(node)
            self._marks(node)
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

    def _marks(self, node: Node) -> None:
        """The attributes that the user has put on an array."""

        def follow(name: str) -> None:
            expression = f"{node.name}.__dict__[{self._constant(name)}]"
            self._fixed(node, vars(node.value)[name], expression, f"{node.label}.{name}")

        names = {name for name in getattr(node.value, "__dict__", ()) if not name.startswith("_")}
        self._namespaces += [Namespace(names, follow, may_reflect=False)] if names else []

    def _is_array_input(self, node: Node) -> bool:
        value, framework = node.value, self.framework
        if framework.owns(type(value)):
            return framework.compiler.is_input(value)
        if not is_numpy(value) or value.dtype.kind not in "biufc":
            return False
        if framework.host is None:
            return node.parameter is not None and framework.compiler.takes_numpy
        is_wanted = node.parameter is not None or node.label in self.lessons.written
        return is_wanted and is_stageable(value) and not node.is_fixed

    def _is_traced_number(self, node: Node) -> bool:
        value = node.value
        if node.parameter is None or node.is_fixed or node.label in self.lessons.static:
            return False
        if type(value) is int:
            is_number = -_WIDEST <= value < _WIDEST
        else:
            is_number = type(value) in (bool, float, complex) or is_numpy_number(value)
        holder = node.parent
        while is_number and holder is not None:
            is_number, holder = self.framework.holds_data(holder.value), holder.parent
        return is_number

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
        elif kind is MappingProxyType:
            self._wrapper(node, ())
            self._fixed(node, dict(value), f"dict({node.name})", node.label)
        elif kind is bytearray:
            self._wrapper(node, ())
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
        if not is_container and not framework.owns(kind) and not (is_open and is_plain(kind)):
            self._buffer(node)
        if is_open:
            self._attributes(node)
        elif not is_container:
            self._closed_object(node)

    def _closed_object(self, node: Node) -> None:
        value, kind = node.value, type(node.value)
        if kind is contextvars.ContextVar:
            self._fixed(node, value.get(None), f"{node.name}.get(None)", node.label)
        if opaque.is_numbas_data(value):
            expression = f"{self._constant(opaque.numba_contents)}({node.name})"
            self._fixed(node, opaque.numba_contents(value), expression, node.label)
        if owner := opaque.opaque_owner(value):
            self.hidden.append((node.label, owner))
        elif kind is not MappingProxyType and (links := links_of(value)) != ():
            expression = f"tuple({self._constant(links_of)}({node.name}))"
            self._fixed(node, tuple(links), expression, node.label)
        elif kind in (operator.attrgetter, operator.methodcaller):
            self.names.update(re.findall(r"\w+", repr(value)))
        elif not self.framework.owns(kind):
            self._library_object(node)

    def _library_object(self, node: Node) -> None:
        """Its attributes are guarded, but given no traced values: the library might keep them."""
        node.is_in_library = True
        self.unopened.append(node)
        for name, part in libraries.state_of(node.value).items():
            expression = f"{node.name}.__dict__[{self._constant(name)}]"
            label = node.label if name == "__wrapped__" else f"{node.label}.{name}"
            self._fixed(node, part, expression, label)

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
        if places.namespace_of(value) is not None:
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
        self._namespaces.append(Namespace(contents.keys() - named, follow))
