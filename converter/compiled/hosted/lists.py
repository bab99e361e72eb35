"""A long list of numbers, or of tuples of them, as one input for each column."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.protocol import Backend
from converter.guards.framework import is_numpy_number
from converter.guards.paths import Fact, Node
from converter.runtime.library.containers import cells
from converter.runtime.values.growing import items, results
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.growing.stores import Store
from converter.runtime.values.number import sized
from converter.runtime.values.number.numbers import PYTHON_NUMBERS

#: A shorter one is followed item by item. Outside the arguments its items are then constants.
_SHORTEST_ARGUMENT, _SHORTEST_OUTSIDE = 9, 65
_MOST_COLUMNS = 32
#: A number's class, or a tuple's class and the types of its items.
ItemType = type | tuple[type, tuple["ItemType", ...]]


@dataclasses.dataclass(frozen=True)
class ListPacking:
    item: ItemType
    shortest: int

    @staticmethod
    def of(node: Node) -> ListPacking | None:
        shortest = _SHORTEST_OUTSIDE if node.parameter is None else _SHORTEST_ARGUMENT
        if len(node.value) < shortest or (item := _type_of(node.value[0])) is None:
            return None
        packing = ListPacking(item, shortest)
        try:
            return packing if 0 < len(packing.columns(node.value)) <= _MOST_COLUMNS else None
        except TypeError:
            return None

    @property
    def fact(self) -> Fact:
        return Fact(f"a long list of {_wording(self.item)}", self.item)

    @property
    def suffixes(self) -> Sequence[str]:
        return [f"[...]{suffix}" for suffix in _suffixes(self.item)]

    @property
    def classes(self) -> Sequence[type]:
        return list(_classes(self.item))

    def columns(self, value: list[Any]) -> tuple[NDArray[Any], ...]:
        if len(value) < self.shortest:
            raise TypeError
        try:
            return tuple(_columns(self.item, value))
        except OverflowError:
            raise TypeError from None

    def stand_in(self, backend: Backend, node: Node, columns: Sequence[Any]) -> Growing:
        layout = items.Encoder(backend).row(_example(self.item)).layout.exact()
        length = columns[0].shape[0]
        arrays = tuple(column.exported() for column in columns)
        made: Growing = cells.new_list(
            Store(backend, layout, arrays, sized.for_user(length), Extent(length, object()), length)
        )
        return made


def exported(staged: Any) -> Any:
    """A long list leaves as its columns too, even if its length is known."""
    if isinstance(staged, Growing) and staged.python_type in (list, tuple):
        if type(length := staged.store.length) is int and length >= _SHORTEST_ARGUMENT:
            return results.packed(staged.store, staged.model)
    return staged.exported()


def _type_of(item: Any, depth: int = 3) -> ItemType | None:
    kind = type(item)
    if kind in PYTHON_NUMBERS or is_numpy_number(item):
        return kind
    is_plain = kind is tuple or hasattr(kind, "_fields") and not kind.__dictoffset__
    if not (depth and is_plain and isinstance(item, tuple)) or len(item) > _MOST_COLUMNS:
        return None
    parts = [_type_of(part, depth - 1) for part in item]
    known = tuple(part for part in parts if part is not None)
    return (kind, known) if len(known) == len(parts) else None


def _columns(item: ItemType, values: list[Any]) -> Iterator[NDArray[Any]]:
    count, kind = len(values), item[0] if isinstance(item, tuple) else item
    if operator.countOf(map(type, values), kind) != count:
        raise TypeError
    if not isinstance(item, tuple):
        yield np.fromiter(values, kind, count)
        return
    if operator.countOf(map(len, values), len(item[1])) != count:
        raise TypeError
    for position, part in enumerate(item[1]):
        yield from _columns(part, list(map(operator.itemgetter(position), values)))


def _classes(item: ItemType) -> Iterator[type]:
    if isinstance(item, tuple):
        yield item[0]
        for part in item[1]:
            yield from _classes(part)


def _example(item: ItemType) -> Any:
    return tuple.__new__(item[0], map(_example, item[1])) if isinstance(item, tuple) else item()


def _suffixes(item: ItemType) -> list[str]:
    if not isinstance(item, tuple):
        return [""]
    return [f"[{at}]{rest}" for at, part in enumerate(item[1]) for rest in _suffixes(part)]


def _wording(item: ItemType) -> str:
    return f"({', '.join(map(_wording, item[1]))})" if isinstance(item, tuple) else item.__name__
