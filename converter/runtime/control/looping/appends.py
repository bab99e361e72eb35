"""`list.append` in a loop of known length, as the stacked output of a scan."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.errors import Location, StagingError
from converter.python.callables import special_method
from converter.runtime.control.recording import RecordedBlock
from converter.runtime.core.session import state
from converter.runtime.values import aliases, kinds
from converter.runtime.values.growing import ties
from converter.runtime.values.kinds import Builder, Filled
from converter.runtime.values.merging.merge import Join, Slot
from converter.runtime.values.number import numbers
from converter.state import log, tree
from converter.state.log import Journal
from converter.state.places import Attributes, Elements, Place


def _stacks() -> dict[int, tuple[list[Any], Any]]:
    """By the id of its first row: the rows of each scan's output, and the output."""
    return state.session.table(_stacks, dict)


class Appends:
    def __init__(self, backend: Backend, journal: Journal, where: Location) -> None:
        self._backend, self._journal, self._where = backend, journal, where
        self.slots: list[Slot] = []
        #: By position among the slots: the rows that Python has computed, to use as they are.
        self.known_rows: dict[int, list[Any]] = {}
        self._appended: list[tuple[list[Any], list[Builder]]] = []
        #: By id: the NumPy arrays among the items that the body has made of Python values.
        self._made: dict[int, Any] = {}
        self._family = ties.Family()

    def take_from(self, body: RecordedBlock, runs_every_iteration: bool, kept: list[Any]) -> None:
        """Move the appended items out of the body's changes."""
        inner = set(map(id, body.outputs))
        changes = [body.changes]
        join = Join(self._backend, self._journal, changes, self._where, inner, body.hiding, True)
        join.unchanged = self._for_each_iteration
        self.slots, self._appended, self._made = join.slots, [], {}
        for target in self._only_appended_to(body) if runs_every_iteration else ():
            owner = Elements(target)
            contents = body.changes.contents[owner.identity]
            places = [Place(owner, index) for index in range(len(target), len(contents))]
            items = [body.changes.values.pop(place) for place in places]
            if any(_needs_its_identity(item, kept) for item in items):
                raise StagingError(
                    "This loop appends a function, or an object that it may change later, to a "
                    "list. Append a copy of its arrays instead.",
                    self._where,
                )
            self._tie_arrays(items, body)
            builders = [join.add([item], "an appended item") for item in items]
            self._appended.append((target, builders))

    def _tie_arrays(self, items: list[Any], body: RecordedBlock) -> None:
        """A row of the output is a copy, which a later write to a NumPy array would not reach."""
        buffers = [array.buffer.root for array in _staged_arrays(items)]
        older = [buffer for buffer in buffers if log.is_running(buffer.run)]
        if self._family.root.outdated or any(
            body.changes.touches(Attributes(buffer.cell, {})) for buffer in older
        ):
            raise StagingError(
                "This loop appends an array to a list, and writes to it in a later iteration. "
                "Append a `.copy()` of it.",
                self._where,
            )
        for buffer in buffers:
            if buffer not in older:
                self._family.tie(buffer)

    def _for_each_iteration(self, value: Any) -> Builder:
        """The body has run once, but each iteration makes a mutable object of its own."""
        kind, numpy = type(value), sys.modules.get("numpy")
        is_array = numpy is not None and kind is numpy.ndarray
        memory = value.base if is_array and value.base is not None else value
        has_identity = special_method(kind, "__hash__") in (None, object.__hash__)
        is_value = callable(value) or kinds.is_staged(value) or self._backend.owns(kind)
        if self._journal.is_outer(memory) or is_value or not has_identity:
            return lambda _: value
        if not is_array:
            raise StagingError(
                f"This loop makes a {kind.__name__} in each iteration, and appends it to a list. "
                "Append numbers or arrays, or containers of those.",
                self._where,
            )
        self._made[id(value)] = value
        return lambda filled: filled.built.setdefault(id(value), value.copy("K"))

    def _only_appended_to(self, body: RecordedBlock) -> list[list[Any]]:
        """The body is traced for one iteration only, so nothing in it may look at the list."""
        targets = (self._journal.saved[identity].owner.target for identity in body.changes.contents)
        return [t for t in targets if type(t) is list and id(t) not in kinds.lists_read()]

    def extend_lists(self, stacked: Values, length: int) -> None:
        columns = [list(self._backend.unstack(array)) for array in stacked]
        for rows, array, slot in zip(columns, stacked, self.slots, strict=False):
            aliases.note_shared_memory(
                self._backend, rows[-1], slot.values
            )  # A variable may still hold it.
            _stacks()[id(rows[0])] = rows, array
            for row in rows if all(map(numbers.python_type, slot.values)) else ():
                numbers.merged_from(self._backend, row, slot.values)
        columns = [self.known_rows.get(position, rows) for position, rows in enumerate(columns)]
        family = self._family
        for index in range(length if self._appended else 0):
            filled = Filled([rows[index] for rows in columns])
            filled.built.update(self._made if index == length - 1 else {})  # Variables hold these.
            for target, builders in self._appended:
                target.extend(items := [build(filled) for build in builders])
                for array in _staged_arrays(items) if self._family.ties else ():
                    if array.buffer.run is log.current_run() and not array.buffer.links:
                        array.buffer.ties = [t for t in array.buffer.ties if t.family is not family]
                        ties.stack(family, array.buffer)


def _staged_arrays(items: list[Any]) -> list[Any]:
    return [leaf for leaf in tree.leaves(items) if kinds.is_staged_array(leaf)]


def _needs_its_identity(item: Any, kept: list[Any]) -> bool:
    if type(item) is FunctionType:
        return bool(item.__defaults__ or item.__kwdefaults__)
    is_object = hasattr(item, "__dict__") and not hasattr(item, "dtype")
    return (is_object or isinstance(item, list | dict)) and any(item is value for value in kept)


def already_stacked(items: Any) -> Any:
    """The array whose rows `items` are, if a scan made it. Else None."""
    if type(items) is not list or not items or id(items[0]) not in _stacks():
        return None
    rows, array = _stacks()[id(items[0])]
    is_same = len(rows) == len(items) and all(a is b for a, b in zip(rows, items, strict=True))
    return array if is_same else None
