"""Values that go into a compiled program as several arrays, such as a long list of pairs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from converter.backends.protocol import Backend
from converter.guards.graph import Graph
from converter.guards.paths import Fact, Guard, Node, Path, Via


class Packing(Protocol):
    """How the values of one type are taken apart."""

    @property
    def fact(self) -> Fact: ...

    @property
    def suffixes(self) -> Sequence[str]:
        """What follows the value's label in that of each array."""

    @property
    def classes(self) -> Sequence[type]:
        """Those of its items, whose members the code may read."""

    def columns(self, value: Any) -> tuple[Any, ...]:
        """NumPy's arrays. Raises TypeError for a value that has the class, but not the type."""

    def stand_in(self, backend: Backend, node: Node, columns: Sequence[Any]) -> Any:
        """What the code is given, made of what stands for each array."""


class Bundle(NamedTuple):
    node: Node
    packing: Packing
    columns: list[Node]


def follow(graph: Graph, node: Node, packing: Packing) -> Bundle:
    graph.guard(node, Guard.CLASS)
    graph.guard(node, Guard.DISTINCT)
    whole = graph.add_computed(node, packing.columns)
    graph.queue.pop()
    node.fact = whole.fact = packing.fact
    graph.guard(whole, Guard.LENGTH, len(whole.value))
    columns = []
    for position, (array, suffix) in enumerate(zip(whole.value, packing.suffixes, strict=True)):
        columns.append(graph.add(whole, array, Path(Via.ELEMENT, position), node.label + suffix))
        graph.queue.pop()
        columns[-1].is_column = True
    return Bundle(node, packing, columns)
