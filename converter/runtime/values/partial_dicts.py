"""A dict with a key on some traced paths only. One of the entry's alternatives is UNBOUND."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.kinds import Staged
from converter.runtime.values.merging import picking
from converter.runtime.values.number import scalars
from converter.runtime.values.one_of import OneOf
from converter.state import log
from converter.state.markers import UNBOUND
from converter.state.places import Entries

_MOST_KEYS_IN_DOUBT = 5


def allow_missing_keys(table: dict[Any, Any]) -> None:
    def stand_in() -> Any:
        doubtful = next(filter(_is_in_doubt, table.values()), None)
        return table if doubtful is None else PartialDict(table, doubtful.backend)

    state.session.stand_ins.setdefault(id(table), stand_in)


def _is_in_doubt(value: Any) -> bool:
    return type(value) is OneOf and value.may_be_missing


class PartialDict(Staged):
    python_type = dict

    def __init__(self, table: dict[Any, Any], backend: Backend) -> None:
        self.backend, self._table = backend, table

    def refuse(self, use: str) -> NoReturn:
        keys = [key for key, value in self._table.items() if _is_in_doubt(value)]
        raise StagingError(
            f"Whether this dict has the key {keys[0]!r} depends on a traced value, so {use} cannot "
            "be staged. Give it that key first."
        )

    def _entry(self, key: Any) -> Any:
        if kinds.is_staged(key) or state.session.backends.tracer(key):
            self.refuse("a traced key")
        return kinds.current(self._table.get(key, UNBOUND))

    def _with_entry(self, key: Any, function: Callable[[Any], Any]) -> Any:
        entry = self._entry(key)
        return picking.mapped(entry, function) if _is_in_doubt(entry) else function(entry)

    def contains(self, key: Any) -> Any:
        return self._with_entry(key, lambda entry: entry is not UNBOUND)

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self._with_entry(key, lambda entry: default if entry is UNBOUND else entry)

    def length(self) -> Any:
        return sum(scalars.select(self.backend, self.contains(key), 1, 0) for key in self._table)

    def __getitem__(self, key: Any) -> Any:
        entry = self._entry(key)
        if entry is UNBOUND:
            raise checks.as_if_raised(KeyError(key))
        return entry.present(KeyError(key)) if _is_in_doubt(entry) else entry

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_in_doubt(self._entry(key)) and key != next(reversed(self._table)):
            # It keeps its place where it has one, and goes last elsewhere.
            table = self._table
            state.session.stand_ins[id(table)] = lambda: _InAnyOrder(table, self.backend)
        log.will_change(Entries(self._table))
        self._table[key] = value

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        self[key] = value = self.get(key, default)
        return value

    def pop(self, key: Any, /, *default: Any) -> Any:
        value = self.get(key, *default) if default else self[key]
        log.will_change(Entries(self._table))
        self._table.pop(key, None)
        return value

    __delitem__ = pop

    def exported(self) -> Any:
        return self._cases(lambda table: table)

    def delivered(self) -> Any:
        """What the caller of a `function` gets for it."""
        return self

    copy = exported

    def keys(self) -> Any:
        return self._cases(list)

    def values(self) -> Any:
        return self._cases(lambda table: list(table.values()))

    def items(self) -> Any:
        return self._cases(lambda table: list(table.items()))

    def _cases(self, view: Callable[[dict[Any, Any]], Any]) -> Any:
        return self._cases_of(view, list(self._table))

    def _cases_of(self, view: Callable[[dict[Any, Any]], Any], keys: list[Any]) -> Any:
        """One of several: `view` of an ordinary dict, for each set of keys that it may have."""
        if sum(map(_is_in_doubt, self._table.values())) > _MOST_KEYS_IN_DOUBT:
            self.refuse("going through all its keys")

        def cases(known: dict[Any, Any], rest: list[Any]) -> Any:
            if not rest:
                return view(known)
            key, entry = rest[0], self._entry(rest[0])
            if not _is_in_doubt(entry):
                return cases(known if entry is UNBOUND else known | {key: entry}, rest[1:])
            with_it = cases(known | {key: entry.without_missing()}, rest[1:])
            return picking.select(self.backend, self.contains(key), with_it, cases(known, rest[1:]))

        return cases({}, keys)

    def __iter__(self) -> Iterator[Any]:
        self.refuse("this way of going through it")


class _InAnyOrder(PartialDict):
    """The order of its keys depends on the path, so only what ignores that is staged."""

    def refuse(self, use: str) -> NoReturn:
        raise StagingError(
            f"The order of this dict's keys depends on a traced value, and {use} cannot be staged. "
            "Give it all its keys first."
        )

    def exported(self) -> Any:
        return super()._cases(lambda table: table)

    def _cases(self, view: Callable[[dict[Any, Any]], Any]) -> NoReturn:
        self.refuse("going through them")
