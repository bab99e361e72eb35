"""Sets of traced values."""

from __future__ import annotations

import functools
from typing import Any, Self

from converter.runtime.core import checks, conditions
from converter.runtime.library.containers import cells, loops
from converter.runtime.library.containers.keyed import Keyed
from converter.runtime.library.containers.loops import run
from converter.runtime.values import kinds
from converter.runtime.values.growing import items, search_trees
from converter.runtime.values.growing.layouts import Leaf
from converter.runtime.values.growing.stores import Store


def _is_set(value: Any) -> bool:
    return issubclass(getattr(value, "python_type", type(value)), set | frozenset)


class GrowingSet(Keyed):
    def order(self) -> Store | None:
        """Python defines none. CPython gives small ints from the least up, so numbers go so."""
        keys = search_trees.keys(self.store)
        are_numbers = len(keys.layout.forms) == 1 and isinstance(keys.layout.forms[0], Leaf)
        return cells.sorting_order(cells.new_list(keys)) if are_numbers else None

    def _members(self) -> Any:
        """In any order, and as they are now."""
        return cells.new_list(search_trees.keys(self.store))

    def _empty(self) -> Self:
        return type(self)(self.backend, Store.of(self.backend, []), self.model)

    def _as_set(self, iterable: Any) -> GrowingSet:
        iterable = kinds.current(iterable)
        if isinstance(iterable, GrowingSet):
            return iterable
        if _is_set(iterable):
            return type(self)(self.backend, self.store_of(iterable), self.model)
        made = self._empty()
        made.update(iterable)
        return made

    def add(self, item: Any, /) -> None:
        key, store = self.key_row(item), self.store
        self.store = search_trees.added(
            store, search_trees.find(store, key), key, self.key_row(None)
        )[0]

    def discard(self, item: Any, /) -> None:
        self.if_found(item, self.remove_at, lambda: None)

    def remove(self, item: Any, /) -> None:
        self.remove_at(self.position_of(item))

    def pop(self) -> Any:
        checks.require(self.backend, self.store.length == 0, KeyError("pop from an empty set"))
        item = self.key_at(0)
        self.remove_at(0)
        return item

    def update(self, *iterables: Any) -> None:
        for iterable in map(kinds.current, iterables):
            cells.require_apart(self, iterable)
            members = iterable._members() if isinstance(iterable, GrowingSet) else iterable
            cells.for_each(members, self.add)

    def _filtered(self, other: Any, is_member: bool) -> Self:
        made = self._empty()
        run(loops.for_each_that, self._members(), self._as_set(other), is_member, made.add)
        return made

    def intersection(self, *others: Any) -> Self:
        return functools.reduce(
            lambda kept, other: kept._filtered(other, True), others, self.copy()
        )

    def difference(self, *others: Any) -> Self:
        return functools.reduce(
            lambda kept, other: kept._filtered(other, False), others, self.copy()
        )

    def union(self, *others: Any) -> Self:
        made = self.copy()
        made.update(*others)
        return made

    def symmetric_difference(self, other: Any, /) -> Self:
        other = self._as_set(other)
        return self.difference(other).union(other.difference(self))

    def intersection_update(self, *others: Any) -> None:
        self.store = self.intersection(*others).store

    def difference_update(self, *others: Any) -> None:
        self.store = self.difference(*others).store

    def symmetric_difference_update(self, other: Any, /) -> None:
        self.store = self.symmetric_difference(other).store

    def isdisjoint(self, other: Any, /) -> Any:
        return run(loops.are_all, self._members(), self._as_set(other), False)

    def issubset(self, other: Any, /) -> Any:
        return run(loops.are_all, self._members(), self._as_set(other), True)

    def issuperset(self, other: Any, /) -> Any:
        return self._as_set(other).issubset(self)

    def _is_within(self, other: Any, is_equal: bool | None) -> Any:
        """Whether it is a subset, and whether the sizes are equal if that is not None."""
        is_subset = self.issubset(other)
        if is_equal is None:
            return is_subset
        sizes = self.store.length, other.store.length
        return conditions.both(
            self.backend, is_subset, sizes[0] == sizes[1] if is_equal else sizes[0] != sizes[1]
        )


def _define_operators() -> None:
    def define(name: str, function: Any) -> None:
        def method(self: GrowingSet, other: Any) -> Any:
            return function(self, self._as_set(other)) if _is_set(other) else NotImplemented

        setattr(GrowingSet, f"__{name}__", method)

    def in_place(function: Any, mine: GrowingSet, other: GrowingSet) -> GrowingSet:
        if mine.python_type is frozenset:
            result: GrowingSet = function(mine, other)
            return result
        mine.store = function(mine, other).store
        return mine

    names = {
        "or": "union",
        "and": "intersection",
        "sub": "difference",
        "xor": "symmetric_difference",
    }
    for name, method in names.items():
        function = getattr(GrowingSet, method)
        define(name, function)
        define(f"r{name}", lambda mine, other, function=function: function(other, mine))
        define(f"i{name}", functools.partial(in_place, function))
    define("le", lambda mine, other: mine._is_within(other, None))
    define("lt", lambda mine, other: mine._is_within(other, False))
    define("ge", lambda mine, other: other._is_within(mine, None))
    define("gt", lambda mine, other: other._is_within(mine, False))
    define("eq", lambda mine, other: mine._is_within(other, True))
    define("ne", lambda mine, other: conditions.negate(mine.backend, mine._is_within(other, True)))


_define_operators()
items.CLASSES.update({set: GrowingSet, frozenset: GrowingSet})
