"""`list.append` in a loop of known length, as the stacked output of a scan."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from converter.backends.protocol import Backend, Values
from converter.errors import StagingError
from converter.runtime.control.recording import Outcome
from converter.runtime.core.frames import Frame
from converter.runtime.core.session import state
from converter.runtime.values import aliases
from converter.runtime.values.merge import Builder, Filled, Join, Slot
from converter.state.places import Elements, Place
from converter.state.walk import Snapshot
from converter.transformers.sites import Loop


class Appends:
    def __init__(self, frame: Frame, site: Loop, backend: Backend, snapshot: Snapshot) -> None:
        self._backend, self._snapshot, self._where = backend, snapshot, frame.location(site)
        # The body is traced for one iteration only, so nothing in it may look at the list.
        candidates = [frame.get(name) for name in frame.usage(site).only_appended_to]
        self._lists = [v for v in candidates if type(v) is list and snapshot.references[id(v)] == 1]
        self.slots: list[Slot] = []
        self._appended: list[tuple[list[Any], list[Builder]]] = []

    def take_from(self, outcome: Outcome, runs_every_iteration: bool, kept: list[Any]) -> None:
        """Move the appended items out of the outcome's changes."""
        inner = set(map(id, outcome.outputs))
        join = Join(
            self._backend, self._snapshot, [outcome.changes], inner, self._where, is_loop=True
        )
        self.slots, self._appended = join.slots, []
        for target in self._lists if runs_every_iteration else ():
            owner = Elements(target)
            contents = outcome.changes.contents.get(owner.identity, {})
            places = [Place(owner, index) for index in range(len(target), len(contents))]
            items = [outcome.changes.values.pop(place) for place in places]
            if any(_needs_its_identity(item, kept) for item in items):
                raise StagingError(
                    "This loop appends a function, or an object that it may change later, to a "
                    "list. Append a copy of its arrays instead.",
                    self._where,
                )
            self._appended.append(
                (target, [join.add([item], "an appended item") for item in items])
            )

    def extend_lists(self, stacked: Values, length: int) -> None:
        columns = [list(self._backend.unstack(array)) for array in stacked]
        for rows, array, slot in zip(columns, stacked, self.slots, strict=False):
            aliases.may_be(self._backend, rows[-1], slot.values)  # A variable may still hold it.
            state.stacks[id(rows[0])] = rows, array
        for index in range(length if self._appended else 0):
            filled = Filled([rows[index] for rows in columns])
            for target, builders in self._appended:
                target.extend(build(filled) for build in builders)


def _needs_its_identity(item: Any, kept: list[Any]) -> bool:
    if type(item) is FunctionType:
        return bool(item.__defaults__ or item.__kwdefaults__)
    is_object = hasattr(item, "__dict__") and not hasattr(item, "dtype")
    return (is_object or isinstance(item, list | dict)) and any(item is value for value in kept)


def already_stacked(items: Any) -> Any:
    """The array whose rows `items` are, if a scan made it. Else None."""
    if type(items) is not list or not items or id(items[0]) not in state.stacks:
        return None
    rows, array = state.stacks[id(items[0])]
    is_same = len(rows) == len(items) and all(a is b for a, b in zip(rows, items, strict=True))
    return array if is_same else None
