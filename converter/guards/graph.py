"""The nodes that a walk has found so far, and those that it has yet to visit."""

from __future__ import annotations

import collections
import enum
import reprlib
from collections.abc import Callable, Container, Hashable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from converter.guards.paths import Fact, Guard, Node, Path, Printer, Via
from converter.state.places import Owner
from converter.tracing.components import split
from converter.tracing.values import IdentityType


class Graph:
    #: The function that is called. Globals and the members of classes are its children.
    root: Node

    def __init__(self, printer: Printer) -> None:
        self.printer = printer
        self.nodes: list[Node] = []
        self.queue: collections.deque[Node] = collections.deque()
        #: The first node of each object that has an identity, by `id`.
        self.seen: dict[int, Node] = {}

    def add(
        self,
        parent: Node | None,
        value: object,
        path: Path,
        label: str,
        owner: Owner | None = None,
        key: Hashable = None,
    ) -> Node:
        node = Node(len(self.nodes), label, value, parent, path, owner, key)
        if parent is not None:
            node.parameter, node.is_declared = parent.parameter, parent.is_declared
            node.is_fixed = owner is None and parent.is_fixed
            node.is_in_library = parent.is_in_library and parent is not self.root
        self.nodes.append(node)
        self.queue.append(node)
        self.printer.path(node)
        return node

    def add_fixed(self, parent: Node | None, value: object, path: Path, label: str) -> Node:
        node = self.add(parent, value, path, label)
        node.is_fixed = True
        return node

    def add_computed(self, parent: Node, compute: Callable[[Any], object]) -> Node:
        path = Path(Via.COMPUTED, compute)
        return self.add_fixed(parent, compute(parent.value), path, parent.label)

    def add_parts(self, parent: Node, names: Iterable[str]) -> None:
        for name in names:
            part = getattr(parent.value, name)
            self.add_fixed(parent, part, Path(Via.ATTRIBUTE, name), parent.label)

    def hold(self, node: Node, owner: Owner) -> Container[Hashable]:
        """Gives the keys that must not be followed."""
        node.holders.append(owner)
        return self.printer.hold(node, owner)

    def guard(self, node: Node, guard: Guard, expected: object = None) -> None:
        self.printer.guard(node, guard, expected)

    def is_alias(self, node: Node) -> bool:
        """Whether its object has been met before. It is then guarded to stay that one."""
        first = self.seen.setdefault(id(node.value), node)
        if first is not node:
            first.is_shared, node.fact = True, Fact(f"the same object as `{first.label}`")
            self.guard(node, Guard.ALIAS, first)
        return first is not node

    def guard_class(self, node: Node) -> None:
        self.guard(node, Guard.CLASS)
        kind: type = type(node.value)
        node.fact = Fact(kind.__name__, kind)

    def guard_value(self, node: Node) -> None:
        if node.is_declared:
            self.guard(node, Guard.CLASS)
            node.fact = Fact("a value")
        else:
            self.guard(node, Guard.VALUE)
            node.fact = Fact(reprlib.repr(node.value), split(node.value, None))

    def guard_identity(self, node: Node) -> None:
        value = node.value
        self.guard(node, Guard.IDENTITY)
        is_named = isinstance(value, type | ModuleType | FunctionType | enum.Enum)
        name = getattr(value, "__name__", None) or str(value) if is_named else type(value).__name__
        node.fact = Fact(name, IdentityType(value))
