"""The values that a call can read, as its type, and as a quick test that another call is alike."""

from __future__ import annotations

import collections
import enum
import functools
import reprlib
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from converter.backends.compiler import Compiler
from converter.compiled.call_type import CallType, Fact
from converter.compiled.framework import Framework, is_numpy
from converter.compiled.source import Source, tuple_of
from converter.state.places import Global, Owner
from converter.tracing import TensorSpec, TraceType
from converter.tracing.components import split
from converter.tracing.values import IdentityType

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis)})

#: Takes `args` and `kwargs`. Gives None, or the arrays' types, the arrays and every node's value.
Reader = Callable[[Any, Any], tuple[Hashable, tuple[Any, ...], tuple[Any, ...]] | None]


@dataclass(eq=False)
class Node:
    index: int
    label: str
    value: Any
    #: Where it is held. The owner is None in a tuple, in the arguments, and if it is read-only.
    parent: Node | None
    owner: Owner | None
    key: Any
    #: The parameter that it was reached from.
    parameter: str | None
    #: Nothing else can be put in its place.
    is_fixed: bool
    #: Under an object with `__trace_type__`, which says what matters of its Python values.
    is_declared: bool
    fact: TraceType | None = None
    #: Another way leads to the same object.
    is_shared: bool = False
    #: A library holds it, or it is that library's function or object.
    is_in_library: bool = False
    holders: list[Owner] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"v{self.index}"


class Layout:
    #: The function that is called.
    root: Node

    def __init__(self, framework: Framework) -> None:
        self.framework = framework
        self.nodes: list[Node] = []
        self.inputs: list[Node] = []
        self._source = Source()
        self._constant = self._source.constant
        self._queue: collections.deque[Node] = collections.deque()
        #: Mutable objects that are not one another, so that a write to one is not seen in another.
        self._distinct: list[str] = []
        #: The first node of each object that has an identity, by `id`.
        self.seen: dict[int, Node] = {}

    def call_type(self, settings: Hashable) -> CallType:
        facts = [(node.label, node.fact or _input_type(node.value)) for node in self.nodes]
        for node in self.inputs:
            value = node.value
            if self.framework.owns(type(value)):
                names = self.framework.compiler.array_attributes
                facts += [(f"{node.label}.{n}", Fact(str(getattr(value, n)))) for n in names]
            elif self.framework.host and is_numpy(value):
                facts.append((node.label, _memory_of(value)))
        facts.append(("the framework", Fact(f"{self.framework.backend.name} {settings or ''}")))
        labels, types = zip(*facts, strict=True)
        return CallType(labels, types, [node.index for node in self.inputs])

    @property
    def size(self) -> int:
        """It grows with each value or place that is followed."""
        return len(self._source.lines)

    def claims(self) -> set[Hashable]:
        """Identifies the places that a trace of this call may put traced values in."""
        holders = (n.value for n in self.nodes if n.holders and not _is_code(n.value))
        data = (node for node in self.nodes if not _is_code(node.value))
        owners = (node.owner for node in data if node.owner and node.parent is self.root)
        return {*map(id, holders), *map(claim_of, owners)}

    @functools.cached_property
    def reader(self) -> Reader:
        lines = list(self._source.lines)
        if len(self._distinct) > 1:
            ids = ", ".join(f"id({name})" for name in self._distinct)
            lines.append(f"if len({{{ids}}}) != {len(self._distinct)}: return None")
        framework = self.framework
        key = [f"{n.name}.{name}" for n in self.inputs for name in self._key_attributes(n.value)]
        if framework.host or type(framework.compiler).settings is not Compiler.settings:
            settings = framework.settings if framework.host else framework.compiler.settings
            key.append(f"{self._constant(settings)}()")
        arrays, values = ([node.name for node in nodes] for nodes in (self.inputs, self.nodes))
        lines.append(f"return {tuple_of(key)}, {tuple_of(arrays)}, {tuple_of(values)}")
        body = ["try:", *(f"    {line}" for line in lines)]
        body.append("except (LookupError, AttributeError, ValueError): return None")
        return self._source.function("args, kwargs", body)

    def _key_attributes(self, value: Any) -> Sequence[str]:
        """What an input's type depends on, other than its class."""
        compiler = self.framework.compiler
        if self.framework.host is None or self.framework.owns(type(value)):
            return (*compiler.type_attributes(value), *compiler.array_attributes)
        return ("shape", "dtype", "strides", "flags.writeable") if is_numpy(value) else ()

    def _add(
        self,
        parent: Node | None,
        value: Any,
        expression: str,
        label: str,
        owner: Owner | None = None,
        key: Any = None,
    ) -> Node:
        in_fixed_tuple = parent is not None and owner is None and parent.is_fixed
        parameter, is_declared = (parent.parameter, parent.is_declared) if parent else (None, False)
        node = Node(
            len(self.nodes),
            label,
            value,
            parent,
            owner,
            key,
            parameter,
            in_fixed_tuple,
            is_declared,
        )
        node.is_in_library = parent is not None and parent is not self.root and parent.is_in_library
        self.nodes.append(node)
        self._queue.append(node)
        self._source.lines.append(f"{node.name} = {expression}")
        return node

    def _fixed(self, parent: Node | None, value: Any, expression: str, label: str) -> Node:
        node = self._add(parent, value, expression, label)
        node.is_fixed = True
        return node

    def _require(self, condition: str) -> None:
        self._source.lines.append(f"if not ({condition}): return None")

    def _has_class(self, node: Node) -> None:
        if node is not self.root:
            self._require(f"type({node.name}) is {self._constant(type(node.value))}")

    def _input(self, node: Node) -> None:
        self._has_class(node)
        self.inputs.append(node)

    def _literal(self, node: Node) -> None:
        value, name = node.value, node.name
        if node.is_declared:
            node.fact = Fact("a value")
            return self._has_class(node)
        key, same = split(value, None), self._constant(value)
        node.fact = Fact(reprlib.repr(value), key)
        if type(value) in (int, str, bytes) or type(value) is float and abs(value) > 0:
            self._require(f"type({name}) is {self._constant(type(value))} and {name} == {same}")
        else:
            equal = f"{self._constant(split)}({name}, None) == {self._constant(key)}"
            self._require(f"{name} is {same} or type({name}) is type({same}) and {equal}")

    def _identity(self, node: Node) -> None:
        value = node.value
        try:
            same = f"{self._constant(weakref.ref(value))}() is not None"
        except TypeError:
            same = self._constant(value)
        self._require(f"{node.name} is {same}")
        is_named = isinstance(value, type | ModuleType | FunctionType | enum.Enum)
        name = getattr(value, "__name__", None) or str(value) if is_named else type(value).__name__
        node.fact = Fact(name, IdentityType(value))


def _input_type(value: Any) -> TraceType:
    if type(value) in ATOMS:
        return Fact(f"a traced {type(value).__name__}")
    is_scalar = type(value) is value.dtype.type if hasattr(value.dtype, "type") else False
    return Fact(f"a NumPy {value.dtype}") if is_scalar else TensorSpec(value.shape, value.dtype)


def _memory_of(array: Any) -> Fact:
    """It decides whether `reshape` gives a view, and whether a write is an error."""
    order = "in C order" if array.flags.c_contiguous else f"with strides {array.strides}"
    return Fact(f"{'writable' if array.flags.writeable else 'read-only'} {order}")


def claim_of(owner: Owner) -> Hashable:
    """A module's globals are claimed one by one."""
    return owner.identity if type(owner) is Global else id(owner.target)


def _is_code(value: Any) -> bool:
    return issubclass(type(value), type | ModuleType | FunctionType)
