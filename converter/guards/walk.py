"""Walks all that a call can read: arguments, closures, globals, and what those hold.

Arrays become inputs, and everything else gets guards. More may be added to a walk that has run.
"""

from __future__ import annotations

import collections
import contextvars
import datetime
import enum
import functools
import operator
import re
import sys
import threading
from collections.abc import Callable
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from converter.guards import bundles, containers, libraries, outside
from converter.guards.bundles import Bundle, Packing
from converter.guards.code import Code
from converter.guards.framework import Framework, is_numpy, is_numpy_subclass, is_plain
from converter.guards.graph import Graph
from converter.guards.hints import Hints, Root
from converter.guards.paths import Fact, Guard, Node, Path, Printer, Via
from converter.python import origins
from converter.python.callables import CACHED
from converter.python.names import inherited_names
from converter.runtime.library import numba
from converter.state import opaque, places
from converter.state.links import links_of
from converter.state.markers import ATOMS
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
#: Equal ones may differ in their zone, its name, or their fold.
_TIMES = (datetime.datetime, datetime.time, datetime.timezone)
#: A longer string is taken to name no attribute.
_LONGEST_TEMPLATE = 1000


class Walk:
    def __init__(
        self,
        framework: Framework,
        printer: Printer,
        is_input: Callable[[Node], bool],
        assumed: int,
        packing_of: Callable[[Node], Packing | None] = lambda _: None,
    ) -> None:
        self.framework, self._is_input, self._packing_of = framework, is_input, packing_of
        self.graph = Graph(printer)
        self.code = Code(self.graph, assumed)
        self.inputs: list[Node] = []
        self.bundles: list[Bundle] = []
        #: Each further place of a NumPy input that is written in place, with its first.
        self.aliases: list[tuple[Node, Node]] = []
        #: The NumPy arrays that are no inputs, each with its contents.
        self.constants: list[tuple[Node, bytes]] = []
        #: State that can be seen to change, but not changed again.
        self.hidden: list[tuple[str, Owner]] = list(opaque.global_generators().items())
        #: Each cached function, with how often it had been called.
        self.caches: dict[Any, int] = {}
        #: Attributes that have another value while the call is traced.
        self.overrides: list[tuple[Owner, str, object]] = []

    def start(self, function: object, hints: Hints) -> None:
        graph = self.graph
        graph.root = graph.add_fixed(None, function, Path(Via.CONSTANT), "the function")
        self.code.learn(hints)
        if "numpy" in sys.modules:
            self.code.learn(Hints(roots=(Root("np.errstate", outside.numpy_errors()),)))

    def run(self) -> None:
        queue = self.graph.queue
        while True:
            while queue:
                self._visit(queue.popleft())
            self.code.follow_named()
            if not queue:
                return

    def _visit(self, node: Node) -> None:
        graph, code, value, kind = self.graph, self.code, node.value, type(node.value)
        if self._is_input(node):
            return self._input(node)
        if kind in ATOMS:
            code.strings.update([value] if kind is str and len(value) < _LONGEST_TEMPLATE else [])
            return graph.guard_value(node)
        if packing := self._packing_of(node):
            return self._bundle(node, packing)
        if outside.leads_to_decimals(value):
            code.learn(Hints(roots=(Root("the decimal context", outside.decimal_settings),)))
        if kind is CACHED and not origins.library_of_callee(getattr(value, "__wrapped__", len)):
            self.caches.setdefault(value, sum(value.cache_info()[:2]))
        if parts := self._parts_of(value):
            graph.guard_class(node)
            return graph.add_parts(node, parts)
        if is_numpy(value):
            return self._array(node)
        if not issubclass(kind, tuple | frozenset) and self._is_known(node):
            return None
        if kind is FunctionType:
            code.follow_function(node)
        elif issubclass(kind, type):
            code.follow_named_class(node)
        elif issubclass(kind, ModuleType):
            code.follow_module(node)
        else:
            self._object(node)

    def _parts_of(self, value: Any) -> tuple[str, ...]:
        kind = type(value)
        if kind is BuiltinMethodType:
            self.code.mentioned.add(value.__name__)
            self.code.has_blind_code |= value is getattr
            return () if isinstance(value.__self__, ModuleType | None) else ("__name__", "__self__")
        parts = next((_PARTS[base] for base in kind.__mro__ if base in _PARTS), ())
        return parts or tuple(self.framework.compiler.parts_of(value))

    def _input(self, node: Node) -> None:
        graph, framework, value = self.graph, self.framework, node.value
        is_mutable = framework.owns(type(value)) and not framework.backend.immutable_arrays
        if is_mutable or framework.host is not None and is_numpy(value):
            if is_mutable and graph.is_alias(node) or not is_mutable and self._is_known(node):
                return
            graph.guard(node, Guard.DISTINCT)
            if hasattr(value, "__dict__"):
                self._marks(node)
        elif node.is_fixed:
            return graph.guard_identity(node)
        graph.guard(node, Guard.INPUT)
        self.inputs.append(node)

    def _marks(self, node: Node) -> None:
        """The attributes that have been put on an array, and those that a call may find missing."""
        marks, code = set(vars(node.value)), self.code
        self.graph.add_computed(node, functools.partial(_new_marks, frozenset(marks), code.names))
        code.wait_for(marks, functools.partial(code.follow_mark, node, None), False)

    def _bundle(self, node: Node, packing: Packing) -> None:
        if self._is_known(node):
            return
        self.bundles.append(bundle := bundles.follow(self.graph, node, packing))
        self.inputs += bundle.columns
        for kind in packing.classes:
            self.code.follow_class(kind)

    def _is_known(self, node: Node) -> bool:
        """If it is an input or a bundle already, it is that here too."""
        if not self.graph.is_alias(node):
            return False
        if self._has_stand_in(first := self.graph.seen[id(node.value)]):
            self.aliases.append((node, first))
        return True

    def _has_stand_in(self, node: Node | None) -> bool:
        return node in self.inputs or any(bundle.node is node for bundle in self.bundles)

    def _array(self, node: Node) -> None:
        # Where no input can be put, the array is a constant, even if it is an input elsewhere.
        is_twice = node.is_fixed and self._has_stand_in(self.graph.seen.get(id(node.value)))
        if not is_twice:
            if self._is_known(node):
                return
            self.graph.guard(node, Guard.DISTINCT)
        contents = containers.guard_array(self.graph, node)
        node.fact = Fact("an argument too", node.fact) if is_twice else node.fact
        if not node.value.dtype.hasobject:
            self.constants.append((node, contents))
        if is_numpy_subclass(node.value):
            (self._attributes if self.framework.opens(node.value) else self._library_state)(node)

    def _object(self, node: Node) -> None:
        graph, framework, value = self.graph, self.framework, node.value
        kind: Any = type(value)
        is_container, is_open = issubclass(kind, (*_SEQUENCES, dict)), framework.opens(value)
        is_record = is_open and is_plain(kind)
        if hasattr(kind, "__trace_type__"):
            declared = type_of(value)
            graph.guard(node, Guard.CLASS)
            graph.guard(node, Guard.PREDICATE, lambda now: type_of(now) == declared)
            node.fact, node.is_declared = declared, True
        elif is_container or is_record and not isinstance(value, enum.Enum):
            graph.guard_class(node)
        elif kind in (MappingProxyType, bytearray, memoryview):
            graph.guard_class(node)
        elif kind.__eq__ is object.__eq__ or kind.__hash__ is None or framework.owns(kind):
            graph.guard_identity(node)
        else:
            graph.guard_value(node)
        if issubclass(kind, _TIMES):
            graph.add_computed(node, repr)
        if not issubclass(kind, tuple | frozenset) and (is_container or is_open):
            graph.guard(node, Guard.DISTINCT)
        if issubclass(kind, dict):
            containers.follow_entries(graph, node)
        elif is_container:
            containers.follow_elements(graph, node)
        elif not framework.owns(kind) and not is_record:
            containers.guard_buffer(graph, node)
        if is_open:
            self._attributes(node)
            if opaque.is_generator(value) and (owner := opaque.opaque_owner(value)):
                self.hidden.append((node.label, owner))  # A subclass has its base's state too.
        elif not is_container:
            self._closed_object(node)
        elif origins.library_of_class(kind) == "scipy":  # A `dok_array` is a dict in name only.
            self._library_state(node)

    def _closed_object(self, node: Node) -> None:
        graph, value, kind = self.graph, node.value, type(node.value)
        if kind is contextvars.ContextVar:
            graph.add_computed(node, operator.methodcaller("get", None))
        if (kind.__module__, kind.__name__) == ("decimal", "Context"):
            graph.add_computed(node, outside.decimal_settings)
        if opaque.is_numbas_data(value):
            graph.add_computed(node, opaque.numba_contents)
            if numbas := numba.rules_in_force():
                graph.add_computed(node, numbas.is_in_arguments)
        if owner := opaque.opaque_owner(value):
            self.hidden.append((node.label, owner))
        elif kind is MappingProxyType:
            graph.add_computed(node, containers.keys_and_values)
        elif links_of(value) != ():
            graph.add_computed(node, lambda now: tuple(links_of(now)))
        elif kind in (operator.attrgetter, operator.methodcaller):
            self.code.names.update(re.findall(r"\w+", repr(value)))
        elif not self.framework.owns(kind):
            self._library_state(node)

    def _library_state(self, node: Node) -> None:
        """Its attributes are guarded, but given no traced values: the library might keep them."""
        node.is_in_library = node.is_closed = True
        for name, part in libraries.state_of(node.value).items():
            label = node.label if name == "__wrapped__" else f"{node.label}.{name}"
            self.graph.add_fixed(node, part, Path(Via.FIELD, name), label)
        for name, slot in libraries.slots_with_state(type(node.value)).items():
            if not _is_unset(slot, node.value):
                part, path = slot.__get__(node.value), Path(Via.SLOT, name, slot)
                self.graph.add_fixed(node, part, path, f"{node.label}.{name}")

    def _attributes(self, node: Node) -> None:
        graph, value, kind = self.graph, node.value, type(node.value)
        compiler, slots = self.framework.compiler, places.slots_of(kind)
        self.code.follow_class(kind)
        inherited = inherited_names(kind)
        owner: Owner = places.SomeAttributes(
            value, lambda name: compiler.is_bookkeeping(value, name, inherited)
        )
        if isinstance(value, threading.local):
            owner = places.Entries(vars(value))
        if places.namespace_of(value) is not None:
            graph.guard(node, Guard.FIELDS, tuple(vars(value)))
        for name in slots.keys() - owner.read().keys() - {"__weakref__"} if slots else ():
            graph.guard(node, Guard.PREDICATE, functools.partial(_is_unset, slots[name]))
        filled = graph.hold(node, owner)
        contents = {name: part for name, part in owner.read().items() if name not in filled}
        self.overrides += [(owner, *pair) for pair in compiler.while_tracing(value).items()]

        def follow(name: str) -> None:
            if compiler.is_trace_marker(contents[name]):
                return self.overrides.append((owner, name, type(contents[name])()))
            path = Path(Via.SLOT, name, slots[name]) if name in slots else Path(Via.FIELD, name)
            graph.add(node, contents[name], path, f"{node.label}.{name}", owner, name)

        named = contents.keys() if self.framework.reads_all(value) else contents.keys() & inherited
        for name in sorted(named):
            follow(name)
        self.code.wait_for(contents.keys() - named, follow, may_reflect=True)


def _new_marks(known: frozenset[str], named: set[str], array: object) -> tuple[str, ...]:
    """Frameworks leave private ones of their own, so those count only if the code names them."""
    names = vars(array)
    return (
        tuple(x for x in names if x not in known and (x in named or x[0] != "_")) if names else ()
    )


def _is_unset(slot: MemberDescriptorType, value: object) -> bool:
    try:
        slot.__get__(value)
    except AttributeError:
        return True
    return False
