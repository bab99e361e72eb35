"""Dicts with traced keys, and `defaultdict`, `Counter` and `OrderedDict`."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any, Self

from converter.runtime.control.branching import splitting
from converter.runtime.core import checks, conditions, frames
from converter.runtime.library.containers import cells, loops
from converter.runtime.library.containers.cells import Cells
from converter.runtime.library.containers.keyed import Keyed, define_operator, stands_for
from converter.runtime.library.containers.loops import run
from converter.runtime.values import kinds
from converter.runtime.values.growing import items, search_trees, ties
from converter.runtime.values.growing.layouts import ItemLayout, Row
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.growing.stores import Store
from converter.runtime.values.kinds import Staged
from converter.runtime.values.number import numbers
from converter.runtime.values.one_of import OneOf
from converter.state.markers import UNBOUND


class View(Staged):
    """`keys()`, `values()` or `items()`."""

    def __init__(self, mapping: GrowingDict, name: str) -> None:
        self.backend, self.mapping, self.name = mapping.backend, mapping, name
        self.python_type = type(getattr({}, name)())

    is_mergeable = True

    def length(self) -> Any:
        return self.mapping.length()

    def rows(self) -> Positions:
        mapping = self.mapping
        readers = {"keys": mapping.key_at, "values": mapping.item_at, "items": mapping.pair_at}
        return mapping.entries(readers[self.name])

    def contains(self, item: Any) -> Any:
        if self.name == "keys":
            return self.mapping.contains(item)
        if self.name == "items":
            return self._has_pair(kinds.current(item))
        return cells.new_list(search_trees.values(self.mapping.store)).contains(item)

    def _has_pair(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return len(item) == 2 and run(loops.holds_items_of, self.mapping, [item])
        if isinstance(item, OneOf):
            return splitting.split(item, self._has_pair)
        if stands_for(item, tuple):
            self.mapping.refuse("looking for a tuple of traced size among its items")
        return False

    def _as_set(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        if self.name == "values":
            return NotImplemented
        make = frames.current_runtime().call
        return make(operation)(make(set)(self), make(set)(other))


for _name in ("and", "or", "sub", "xor", "eq", "ne", "le", "lt", "ge", "gt"):
    _method = functools.partialmethod(View._as_set, getattr(operator, f"__{_name}__"))
    setattr(View, f"__{_name}__", _method)


class GrowingDict(Keyed):
    def row_at(self, position: Any) -> Row:
        return search_trees.values(self.store).row(position)

    def set_row(self, position: Any, row: Row) -> None:
        self.store = search_trees.with_value(self.store, position, row)

    def item_layout(self) -> ItemLayout:
        return search_trees.values(self.store).layout

    def pair_at(self, position: Any) -> tuple[Any, Any]:
        return self.key_at(position), self.item_at(position)

    def __getitem__(self, key: Any) -> Any:
        return self.item_at(self.position_of(key), key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self.if_found(key, self.item_at, lambda: default)

    def __setitem__(self, key: Any, value: Any) -> None:
        if ties.is_at(value, self, key):
            return
        row = self.row_of(value)
        self.set_row(position := self.entry_for(key, row), row)
        self.note_assigned(value, position, key)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        return self.item_at(self.entry_for(key, self.row_of(default)), key)

    def __delitem__(self, key: Any) -> None:
        self.remove_at(self.position_of(key))

    def _pop_at(self, position: Any) -> Any:
        value = self.item_from(self.row_at(position))
        self.remove_at(position)
        return value

    def pop(self, key: Any, default: Any = UNBOUND, /) -> Any:
        if default is UNBOUND:
            return self._pop_at(self.position_of(key))
        return self.if_found(key, self._pop_at, lambda: default)

    def _pop_end(self, is_last: bool) -> tuple[Any, Any]:
        error = KeyError("popitem(): dictionary is empty")
        checks.require(self.backend, self.store.length == 0, error)
        serials = Cells(cells.new_list(search_trees.serials(self.store)))
        position = run(loops.position_of_extreme, serials, is_last)
        return self.key_at(position), self._pop_at(position)

    def popitem(self) -> tuple[Any, Any]:
        return self._pop_end(is_last=True)

    def keys(self) -> View:
        return View(self, "keys")

    def values(self) -> View:
        return View(self, "values")

    def items(self) -> View:
        return View(self, "items")

    def update(self, other: Any = (), /, **named: Any) -> None:
        cells.require_apart(self, other := kinds.current(other))
        for pairs in other.items() if hasattr(other, "keys") else other, named.items():
            cells.for_each(pairs, lambda pair: self.__setitem__(*cells.unpacked_pair(pair)))

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other) if stands_for(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        if not stands_for(other, dict):
            return NotImplemented
        return self.holding(self.store_of(other)).__ior__(self)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __eq__(self, other: object) -> Any:
        if not stands_for(other, dict):
            return NotImplemented
        theirs = self.as_growing(other)
        holds = run(loops.holds_items_of, theirs, self.items())
        is_as_long = self.store.length == theirs.store.length
        return numbers.as_number(self.backend, conditions.both(self.backend, holds, is_as_long))

    def __ne__(self, other: object) -> Any:
        is_equal = self.__eq__(other)
        if is_equal is NotImplemented:
            return is_equal
        return numbers.as_number(self.backend, conditions.negate(self.backend, is_equal))


class GrowingDefaultDict(GrowingDict):
    @property
    def default_factory(self) -> Any:
        return self.model.default_factory

    def __getitem__(self, key: Any) -> Any:
        factory = self.default_factory
        if factory is None:
            return super().__getitem__(key)
        if factory in (bool, int, float, list, set, dict, collections.deque):
            return self.setdefault(key, factory())
        make = frames.current_runtime().callback(factory)  # It may have effects.
        added = lambda: self.entry_for(key, self.row_of(make()))  # noqa: E731
        return self.item_at(self.if_found(key, lambda position: position, added), key)


class GrowingOrderedDict(GrowingDict):
    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        return self._pop_end(last)

    def move_to_end(self, key: Any, last: bool = True) -> None:
        self.store = search_trees.with_newest(self.store, self.position_of(key), last)

    def __eq__(self, other: object) -> Any:
        if getattr(other, "python_type", type(other)) is collections.OrderedDict:
            self.refuse("comparing it with another OrderedDict")
        return super().__eq__(other)


class GrowingCounter(GrowingDict):
    def __getitem__(self, key: Any) -> Any:
        return self.get(key, 0)

    def __delitem__(self, key: Any) -> None:
        self.if_found(key, self.remove_at, lambda: None)

    def _add(self, key: Any, count: Any) -> None:
        position = self.entry_for(key, self.row_of(0))
        total = frames.current_runtime().call(operator.add)(self.item_at(position), count)
        self.set_row(position, self.row_of(total))

    def _count(self, other: Any, sign: int) -> None:
        other, times = kinds.current(other), frames.current_runtime().callback(operator.mul)
        if stands_for(other, dict):
            cells.for_each(other.items(), lambda pair: self._add(pair[0], times(sign, pair[1])))
        elif other is not None:
            cells.for_each(other, lambda key: self._add(key, sign))

    def update(self, other: Any = None, /, **named: Any) -> None:
        self._count(other, 1)
        self._count(named, 1)

    def subtract(self, other: Any = None, /, **named: Any) -> None:
        self._count(other, -1)
        self._count(named, -1)

    def total(self) -> Any:
        return frames.current_runtime().call(sum)(self.values())

    def most_common(self, n: Any = None) -> Any:
        pairs = cells.collected(frames.current_runtime(), self.items())
        pairs.sort(key=operator.itemgetter(1), reverse=True)
        return pairs if n is None else run(loops.first_few, pairs, n)

    def elements(self) -> Any:
        made = cells.new_list(Store.of(self.backend, []))
        cells.for_each(self.items(), lambda pair: run(loops.push_copies, Cells(made), *pair))
        return made

    def __eq__(self, other: object) -> Any:
        if getattr(other, "python_type", type(other)) is not collections.Counter:
            return super().__eq__(other)
        differing = _combined(operator.ne, self, self.as_growing(other))
        return numbers.as_number(self.backend, differing.length() == 0)

    def __pos__(self) -> Any:
        return _combined(max, self, self)

    def __neg__(self) -> Any:
        return _combined(operator.sub, self.emptied(), self)

    def _compared(self, other: Any) -> Any:
        if stands_for(other, collections.Counter):
            self.refuse("testing whether one Counter includes another")
        return NotImplemented

    __le__ = __lt__ = __ge__ = __gt__ = _compared

    def _combine_in_place(self, combine: Any, other: Any) -> Any:
        """Unlike the plain operators, these take any dict."""
        if not stands_for(other, dict):
            return NotImplemented
        if combine is min and not stands_for(other, collections.Counter):
            self.refuse("`&=` with a dict that may lack its keys")
        self.store = _combined(combine, self, self.holding(self.as_growing(other).store)).store
        return self


def _combined(combine: Any, first: Keyed, second: Keyed) -> Any:
    run(loops.combine_counts, first, second, combine, made := first.emptied())
    return made


for _name, _combine in {"add": operator.add, "sub": operator.sub, "or": max, "and": min}.items():
    _function = functools.partial(_combined, _combine)
    define_operator(GrowingCounter, collections.Counter, _name, _function)
    _method = functools.partialmethod(GrowingCounter._combine_in_place, _combine)
    setattr(GrowingCounter, f"__i{_name}__", _method)
items.CLASSES[dict] = GrowingDict
items.CLASSES[collections.defaultdict] = GrowingDefaultDict
items.CLASSES[collections.OrderedDict] = GrowingOrderedDict
items.CLASSES[collections.Counter] = GrowingCounter
