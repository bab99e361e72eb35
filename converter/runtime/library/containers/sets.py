"""Sets of traced values."""

from __future__ import annotations

import functools
from typing import Any, Self

from converter.runtime.core import checks, conditions
from converter.runtime.library.containers import cells, loops
from converter.runtime.library.containers.keyed import Keyed, define_operator, stands_for
from converter.runtime.library.containers.loops import run
from converter.runtime.values import kinds
from converter.runtime.values.growing import items, search_trees
from converter.runtime.values.growing.layouts import Leaf
from converter.runtime.values.growing.stores import Store
from converter.runtime.values.number import numbers

_SETS = set, frozenset


class GrowingSet(Keyed):
    def order(self) -> Store | None:
        """Python defines none. CPython gives small ints from the least up, so numbers go so."""
        keys = search_trees.keys(self.store)
        are_numbers = len(keys.layout.forms) == 1 and isinstance(keys.layout.forms[0], Leaf)
        return cells.sorting_order(cells.new_list(keys)) if are_numbers else None

    def attribute(self, name: str) -> Any:
        return cells.attribute_of(self, name)

    def _members(self) -> Any:
        """In any order, and as they are now."""
        return cells.new_list(search_trees.keys(self.store))

    def _as_set(self, iterable: Any) -> Any:
        iterable = kinds.current(iterable)
        if stands_for(iterable, _SETS):
            return self.as_growing(iterable)
        made = self.emptied()
        made.update(iterable)
        return made

    def add(self, item: Any, /) -> None:
        self.entry_for(item, self.key_row(None))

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

    def _filtered(self, others: tuple[Any, ...], is_member: bool) -> Self:
        kept = self.copy()
        for other in others:
            members, kept = kept._members(), self.emptied()
            run(loops.for_each_that, members, self._as_set(other), is_member, kept.add)
        return kept

    def intersection(self, *others: Any) -> Self:
        return self._filtered(others, True)

    def difference(self, *others: Any) -> Self:
        return self._filtered(others, False)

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

    def _compared(self, name: str, other: Any) -> Any:
        if not stands_for(other, _SETS):
            return NotImplemented
        small, large = (self, self.as_growing(other))[:: -1 if name in ("ge", "gt") else 1]
        holds = small.issubset(large)
        if name not in ("le", "ge"):
            size, other_size = small.store.length, large.store.length
            fits = size == other_size if name in ("eq", "ne") else size != other_size
            holds = conditions.both(self.backend, holds, fits)
        holds = conditions.negate(self.backend, holds) if name == "ne" else holds
        return numbers.as_number(self.backend, holds)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(GrowingSet, f"__{_name}__", functools.partialmethod(GrowingSet._compared, _name))
define_operator(GrowingSet, _SETS, "or", GrowingSet.union)
define_operator(GrowingSet, _SETS, "and", GrowingSet.intersection)
define_operator(GrowingSet, _SETS, "sub", GrowingSet.difference)
define_operator(GrowingSet, _SETS, "xor", GrowingSet.symmetric_difference)
items.CLASSES.update(dict.fromkeys(_SETS, GrowingSet))
