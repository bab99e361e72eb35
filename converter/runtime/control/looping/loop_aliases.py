"""Refuses item writes whose effect on an alias would show only in a later iteration."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core.frames import Frame
from converter.runtime.core.holders import Holders, name_of
from converter.runtime.values import aliases
from converter.runtime.values.sequences import Array, Rows
from converter.state.log import Journal
from converter.state.places import Place
from converter.transformers.analysis.sites import LoopSite

_WRITES_ITS_SOURCE = (
    "This loop writes to the array that it runs over. Loop over `range(len(...))` and index the "
    "array instead."
)


class CurrentRows:
    """The items of an unrolled loop, which in NumPy show the body's writes to their array."""

    def __init__(self, backend: Backend, rows: Rows, where: Location, names: Iterable[Place] = ()):
        """`names` are the variables through which a write can be followed. Others are refused."""
        self._rows, self._where = rows, where
        arrays = [c for c in rows.columns() if type(c) is Array]
        self._writes = {c: _writes(c) for c in arrays if aliases.is_tracked(backend, c.array)}
        self._names = {id(name.owner.get(name.key)): name for name in names}

    @property
    def were_written(self) -> bool:
        return any(_writes(column) != count for column, count in self._writes.items())

    def at(self, index: int) -> Any:
        return self._rows.assemble(self._current(c).item_at(index) for c in self._rows.columns())

    def _current(self, column: Any) -> Any:
        if column not in self._writes or _writes(column) == self._writes[column]:
            return column
        if (name := self._names.get(id(column.array))) is None:
            raise StagingError(_WRITES_ITS_SOURCE, self._where)
        return dataclasses.replace(column, array=name.owner.get(name.key))


def _writes(column: Array) -> int:
    return aliases.count_writes([column.array])


class LoopAliases:
    """Made at the start of a traced iteration, and verified at its end."""

    def __init__(
        self,
        frame: Frame,
        site: LoopSite,
        backend: Backend,
        journal: Journal,
        carried: Sequence[Any],
        sources: Sequence[Any],
    ) -> None:
        self._frame, self._site, self._backend, self._journal = frame, site, backend, journal
        self._sources = self._buffers(sources)
        self._writes = {buffer: buffer.writes for buffer in self._buffers(carried) | self._sources}

    def _buffers(self, values: Sequence[Any]) -> set[aliases.Buffer]:
        arrays = [value for value in values if aliases.is_tracked(self._backend, value)]
        return {buffer for array in arrays for buffer in aliases.buffers_of(array)}

    def verify(self, carried: Sequence[Place]) -> None:
        where = self._frame.location(self._site)
        written = {buffer for buffer, writes in self._writes.items() if buffer.writes != writes}
        if written & self._sources:
            raise StagingError(_WRITES_ITS_SOURCE, where)
        holders = Holders(self._frame.backends) if written else None
        for place in carried if holders else ():
            assert holders is not None
            value = place.owner.get(place.key)
            is_array = aliases.is_tracked(self._backend, value)
            if is_array and written & self._buffers([value, self._journal.before(place)]):
                if other := self._new_alias(holders, place, value):
                    name = name_of(self._frame.backends, place)
                    raise StagingError(
                        f"An iteration of this loop leaves `{name}` and "
                        f"`{holders.walk.label(other)}` as one array, and the next writes to "
                        "an item of it. NumPy would change both. Take a `.copy()` where one is "
                        "assigned to the other.",
                        where,
                    )

    def _new_alias(self, holders: Holders, place: Place, value: Any) -> Place | None:
        journal, live = self._journal, self._frame.usage(self._site).on_iteration
        for other, held in holders.all():
            if other == place or not aliases.shares_memory(held, value):
                continue
            is_known = other.owner.identity in journal.saved
            if is_known and not aliases.holds(journal.before(other), journal.before(place)):
                need = self._frame.need(other, self._site, live)
                if need and (self._frame.variable_at(other) or holders.is_live(other)):
                    return other
        return None
