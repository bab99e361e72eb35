"""The part of the walk that follows containers and buffers."""

from __future__ import annotations

import collections
import functools
import operator
import reprlib
from collections.abc import Hashable, Iterable
from typing import Any

from converter.compiled.call_type import Fact
from converter.compiled.framework import Framework
from converter.compiled.layout import ATOMS, Layout, Node
from converter.state import opaque, places
from converter.state.places import Owner
from converter.tracing.components import split

#: A container of more atoms than this is compared whole.
_MANY = 8


class DataReach(Layout):
    def __init__(self, framework: Framework) -> None:
        super().__init__(framework)
        #: The NumPy arrays that are no inputs, each with its contents.
        self.constants: list[tuple[Node, bytes]] = []
        #: State that can be seen to change, but not changed again.
        self.hidden: list[tuple[str, Owner]] = [
            (name, owner)
            for name, generator in opaque.global_random_generators().items()
            if (owner := opaque.opaque_owner(generator))
        ]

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
        else:
            self.constants.append((node, contents[-1]))

    def _buffer(self, node: Node) -> None:
        """Guards the bytes of an object that has some, such as an `array.array`."""
        try:
            contents = _buffer_contents(node.value)
        except (TypeError, ValueError, BufferError):
            return
        self._fixed(node, contents, f"{self._constant(_buffer_contents)}({node.name})", node.label)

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


def _are_same(items: tuple[Any, ...], key: Hashable, now: tuple[Any, ...]) -> bool:
    return len(now) == len(items) and (
        all(map(operator.is_, now, items)) or split(now, None) == key
    )


def _numpy_contents(array: Any) -> tuple[Any, Any, bytes]:
    return array.dtype, array.shape, array.tobytes()


def _buffer_contents(value: Any) -> bytes:
    with memoryview(value) as view:
        return view.tobytes()
