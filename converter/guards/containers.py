"""Follows the items of containers, and guards the bytes of buffers."""

from __future__ import annotations

import collections
import operator
import reprlib
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from converter.guards.graph import Graph
from converter.guards.paths import Fact, Guard, Node, Path, Via
from converter.state import opaque, places
from converter.state.markers import ATOMS
from converter.tracing.components import split


def follow_elements(graph: Graph, node: Node) -> None:
    value, items = node.value, tuple(node.value)
    owner = places.container_owner(value)
    if isinstance(value, collections.deque):
        graph.add_parts(node, ["maxlen"])
    if _guard_whole(graph, node, tuple):
        items = ()
    else:
        node.fact = Fact(f"{type(value).__name__} of {len(items)}", node.fact)
        graph.guard(node, Guard.LENGTH, len(items))
    if owner and graph.hold(node, owner):
        return
    fields = getattr(value, "_fields", None)
    for position, item in enumerate(items):
        label = node.label + (f".{fields[position]}" if fields else f"[{position}]")
        child = graph.add(node, item, Path(Via.ELEMENT, position), label, owner, position)
        child.is_fixed |= isinstance(value, set | frozenset)


def follow_entries(graph: Graph, node: Node) -> None:
    value, owner = node.value, places.Entries(node.value)
    if isinstance(value, collections.defaultdict):
        graph.add_parts(node, ["default_factory"])
    contents, name = owner.read(), type(value).__name__
    keys = tuple(contents)
    if _guard_whole(graph, node, keys_and_values):
        contents = {}
    elif all(type(key) is str for key in keys):
        wording = f"{name} of {reprlib.repr(keys)}" if keys else f"an empty {name}"
        node.fact = Fact(wording, (node.fact, keys))
        graph.guard(node, Guard.KEYS, keys)
    else:
        graph.guard(node, Guard.LENGTH, len(keys))
        graph.add_computed(node, tuple).label = f"list({node.label})"
    if graph.hold(node, owner):
        return
    for position, (key, item) in enumerate(contents.items()):
        label = f"{node.label}[{repr(key) if type(key) in ATOMS else '...'}]"
        graph.add(node, item, Path(Via.ITEM, key, position), label, owner, key)


def keys_and_values(mapping: Mapping[object, object]) -> tuple[object, ...]:
    return *mapping, *mapping.values()


def _guard_whole(graph: Graph, node: Node, items_of: Callable[[Any], tuple[object, ...]]) -> bool:
    items = items_of(node.value)
    if len(items) <= graph.printer.most_atoms or not ATOMS.issuperset(map(type, items)):
        return False
    key = split(items, None)

    def has_same_items(container: object) -> bool:
        now = items_of(container)
        return len(now) == len(items) and (
            all(map(operator.is_, now, items)) or split(now, None) == key
        )

    graph.guard(node, Guard.PREDICATE, has_same_items)
    node.fact = Fact(f"{type(node.value).__name__} of {len(items)} values", (node.fact, key))
    return True


class _Snapshot:
    """An array's type, flags and contents. The traces that have seen the same share one."""

    def __init__(self, array: Any) -> None:
        self.type = array.dtype, array.shape, array.strides, array.flags.num
        self.contents: bytes = opaque.memory_of(array).tobytes()

    def matches(self, array: Any) -> bool:
        if (array.dtype, array.shape, array.strides, array.flags.num) != self.type:
            return False
        memory = opaque.memory_of(array)
        # This compares the bytes where they lie, and `==` would need a copy of them.
        return self.contents.startswith(memory if memory.flags.c_contiguous else memory.tobytes())


_snapshots = weakref.WeakValueDictionary[int, _Snapshot]()


def guard_array(graph: Graph, node: Node) -> bytes:
    """For a NumPy array that is a constant. Gives its contents."""
    array, snapshot = node.value, _snapshots.get(id(node.value))
    if snapshot is None or not snapshot.matches(array):
        snapshot = _snapshots[id(array)] = _Snapshot(array)
    graph.guard(node, Guard.CLASS)
    graph.guard(node, Guard.PREDICATE, snapshot.matches)
    node.fact = Fact(f"NumPy {array.dtype}{list(array.shape)}", (snapshot.type, snapshot.contents))
    if array.dtype.hasobject:
        graph.add_computed(node, lambda now: tuple(now.ravel().tolist()))
    return snapshot.contents


def guard_buffer(graph: Graph, node: Node) -> None:
    """Guards the bytes of an object that has some, such as an `array.array`."""
    try:
        memoryview(node.value).release()
    except (TypeError, ValueError, BufferError):
        return
    graph.add_computed(node, _bytes_of)


def _bytes_of(value: Any) -> bytes:
    with memoryview(value) as view:
        return view.tobytes()
