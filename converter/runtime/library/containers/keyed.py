"""What sets and dicts with traced keys share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

from converter.runtime.control.branching.branches import choose
from converter.runtime.core import checks, conditions
from converter.runtime.library.containers import cells
from converter.runtime.values.growing import items, search_trees
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.layouts import Row
from converter.runtime.values.growing.positions import Positions, differs
from converter.runtime.values.growing.stores import Store


class Keyed(Growing):
    def key_row(self, key: Any) -> Row:
        return items.Encoder(self.backend).row(key)

    def find(self, key: Any) -> search_trees.Search:
        return search_trees.find(self.store, self.key_row(key))

    def entry_for(self, key: Any, value: Row) -> Any:
        """The position of the entry for `key`, which gets this value if it is new."""
        row, store = self.key_row(key), self.store
        self.store, position = search_trees.added(store, search_trees.find(store, row), row, value)
        return position

    def emptied(self) -> Self:
        return self.holding(Store.of(self.backend, []))

    def as_growing(self, other: Any) -> Any:
        """For a container of the same sort, concrete or not."""
        return other if isinstance(other, Keyed) else self.holding(self.store_of(other))

    def contains(self, item: Any) -> Any:
        return self.find(item).is_found

    def key_at(self, position: Any) -> Any:
        return items.decode(self.backend, search_trees.keys(self.store).row(position))

    def remove_at(self, position: Any) -> None:
        self.moves += 1
        self.store = search_trees.removed(self.store, position)

    def if_found(self, key: Any, then: Callable[[Any], Any], orelse: Callable[[], Any]) -> Any:
        place = self.find(key)
        return choose(self.backend, place.is_found, lambda: then(place.position), orelse)

    def position_of(self, key: Any) -> Any:
        place = self.find(key)
        is_absent = conditions.negate(self.backend, place.is_found)
        checks.require(self.backend, is_absent, KeyError("the traced key is not there"))
        return place.position

    def order(self) -> Store | None:
        """The positions of the entries in the order of iteration, unless they lie in that order."""
        if (store := self.store).is_ordered:
            return None
        return cells.sorting_order(cells.new_list(search_trees.serials(store)))

    def entries(self, read: Callable[[Any], Any]) -> Positions:
        order, size = self.order(), self.store.length
        error = RuntimeError(f"{self.python_type.__name__} changed size during iteration")

        def entry(rank: Any) -> Any:
            return read(rank if order is None else order.array_at(0, rank))

        rows = Positions.up_to(self.backend, self.length(), entry)
        return rows.while_unchanged(lambda: differs(self.store.length, size), error)

    def rows(self) -> Positions:
        return self.entries(self.key_at)


def stands_for(value: Any, kinds: Any) -> bool:
    return issubclass(getattr(value, "python_type", type(value)), kinds)


def define_operator(kind: type, operands: Any, name: str, function: Callable[..., Any]) -> None:
    """With its reflected and in-place forms. `function` takes two growing containers."""

    def apply(mine: Keyed, other: Any, order: int = 1) -> Any:
        if not stands_for(other, operands):
            return NotImplemented
        return function(*(mine, mine.as_growing(other))[::order])

    def in_place(mine: Keyed, other: Any) -> Any:
        if (result := apply(mine, other)) is NotImplemented or mine.python_type is frozenset:
            return result
        mine.store = result.store
        return mine

    setattr(kind, f"__{name}__", apply)
    setattr(kind, f"__r{name}__", functools.partialmethod(apply, order=-1))
    setattr(kind, f"__i{name}__", in_place)
