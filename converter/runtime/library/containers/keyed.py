"""What sets and dicts with traced keys share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from converter.runtime.control.branching.branches import choose
from converter.runtime.core import checks
from converter.runtime.library.containers import cells
from converter.runtime.values.growing import items, search_trees
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.layouts import Row
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.growing.stores import Store


class Keyed(Growing):
    def key_row(self, key: Any) -> Row:
        return items.Encoder(self.backend).row(key)

    def find(self, key: Any) -> search_trees.Place:
        return search_trees.find(self.store, self.key_row(key))

    def contains(self, item: Any) -> Any:
        return self.find(item).is_found

    def key_at(self, position: Any) -> Any:
        return items.decode(self.backend, search_trees.key_at(self.store, position))

    def remove_at(self, position: Any) -> None:
        self.moves += 1
        self.store = search_trees.removed(self.store, position)

    def if_found(self, key: Any, then: Callable[[Any], Any], orelse: Callable[[], Any]) -> Any:
        place = self.find(key)
        return choose(self.backend, place.is_found, lambda: then(place.position), orelse)

    def position_of(self, key: Any) -> Any:
        place = self.find(key)
        is_absent = (
            not place.is_found
            if type(place.is_found) is bool
            else self.backend.logical_not(place.is_found)
        )
        checks.require(self.backend, is_absent, KeyError("the traced key is not there"))
        return place.position

    def order(self) -> Store | None:
        """The positions of the entries in the order of iteration, unless they lie in that order."""
        store = self.store
        return (
            None
            if store.is_ordered
            else cells.sorting_order(cells.new_list(search_trees.serials(store)))
        )

    def entries(self, read: Callable[[Any], Any]) -> Positions:
        order, size = self.order(), self.store.length
        error = RuntimeError(f"{self.python_type.__name__} changed size during iteration")

        def checked(rank: Any) -> Any:
            if self.store.length is not size:
                checks.require(self.backend, self.store.length != size, error)
            return read(rank if order is None else order.array_at(0, rank))

        return Positions.up_to(self.backend, self.length(), checked)

    def rows(self) -> Positions:
        return self.entries(self.key_at)
