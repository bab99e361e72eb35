"""A dict that paths have made with the same keys in different orders.

Its values are merged key by key, so a lookup costs nothing. A traced number gives its order.
"""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NoReturn

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core import frames, precedence
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.kinds import Builder, Filled
from converter.runtime.values.merging import picking
from converter.runtime.values.merging.merge import Join, Mismatch
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.partial_dicts import PartialDict
from converter.state import log
from converter.state.markers import UNNEEDED
from converter.state.places import Entries

Keys = tuple[Any, ...]


@dataclass
class Order:
    #: One of the numbers in `choices`.
    number: Any
    choices: dict[int, Keys]
    #: Keys that have been removed on some path, and would go last if they came back.
    removed: set[Any] = field(default_factory=set)

    def of(self, keys: Keys) -> dict[int, Keys]:
        """The choices for a dict that has these keys now."""
        if not self.removed.isdisjoint(keys):
            raise StagingError(
                "The order of this dict's keys depends on a traced value, and it has lost a key "
                "that it may have again. Make it with its keys in one order on every path."
            )
        return {
            number: tuple(key for key in dict.fromkeys((*choice, *keys)) if key in keys)
            for number, choice in self.choices.items()
        }


def _numbers() -> dict[Keys, int]:
    return state.session.table(_numbers, dict)


def _number_of(keys: Keys) -> int:
    return _numbers().setdefault(keys, len(_numbers()))


def _order_of(table: object) -> Order | None:
    stand_in = state.session.stand_ins.get(id(table))
    return stand_in.order if type(stand_in) is InSeveralOrders else None


class InSeveralOrders(PartialDict):
    is_sealed = True

    def __init__(self, backend: Backend, table: dict[Any, Any], order: Order) -> None:
        self.backend, self._table, self.order = backend, table, order
        state.session.stand_ins[id(table)] = self

    def __call__(self) -> InSeveralOrders:
        return self

    def fields(self) -> list[Any]:
        return [self.order.number]

    def sealed_parts(self) -> list[object]:
        return [self.order]

    def refuse(self, use: str) -> NoReturn:
        raise StagingError(
            f"The order of this dict's keys depends on a traced value, so {use} cannot be staged. "
            "Make it with its keys in one order on every path."
        )

    def _cases(self, view: Callable[[dict[Any, Any]], Any]) -> Any:
        choices = self.order.of(tuple(self._table)).items()
        views = {number: self._cases_of(view, list(keys)) for number, keys in choices}
        return picking.pick(self.backend, self.order.number, views, "this dict")

    def exported(self) -> Any:
        """A framework's functions go by key."""
        return self._cases_of(lambda table: table, list(self._table))

    def delivered(self) -> Any:
        choices = self.order.of(tuple(self._table)).items()
        tables = {number: {key: self._table[key] for key in keys} for number, keys in choices}
        return OneOf(self.backend, self.order.number, tables, "this dict", None)

    def copy(self) -> Any:
        order = Order(self.order.number, self.order.choices, set(self.order.removed))
        return InSeveralOrders(self.backend, log.made(dict(self._table)), order)

    def pop(self, key: Any, /, *default: Any) -> Any:
        self.order.removed.add(key)
        return super().pop(key, *default)

    def update(self, other: Any = (), /, **named: Any) -> None:
        if isinstance(other := kinds.current(other), PartialDict):
            if not other._table.keys() <= self._table.keys():
                other.refuse("adding its keys to another dict")
            other = other.exported()
        for key, value in dict(other, **named).items():
            self[key] = value

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self._table

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other)

    def __eq__(self, other: object) -> Any:
        return frames.current_runtime().call(operator.eq)(self.exported(), other)

    def __ne__(self, other: object) -> Any:
        return frames.current_runtime().call(operator.ne)(self.exported(), other)

    def unpacked(self, is_in_display: bool) -> dict[Any, Any]:
        """For `**`. `displayed` or `keywords` then gives the keys their order."""
        if any(type(item) is OneOf and item.may_be_missing for item in self._table.values()):
            self.refuse("unpacking it with `**`")
        _unpacked().append(self)
        return {_Here(self): None, **self._table} if is_in_display else self._table

    def __len__(self) -> int:
        return self.length().__index__()  # type: ignore[no-any-return]


@dataclass(eq=False)
class _Here:
    """Among the keys of a display: those of `source` follow."""

    source: InSeveralOrders


def _unpacked() -> list[InSeveralOrders]:
    return state.session.table(_unpacked, list)


def displayed(made: dict[Any, Any]) -> None:
    """`made` comes from a display, which may have unpacked such a dict."""
    places = [key for key in made if type(key) is _Here] if _unpacked() else []
    if not places:
        return
    source, keys = places[0].source, tuple(made)
    before, order = keys[: keys.index(places[0])], source.order
    for place in places:
        del made[place]
        _unpacked()[:] = [other for other in _unpacked() if other is not place.source]
        if not place.source._table.keys() <= {*before, *source._table}:
            source.refuse("unpacking it beside another such dict")
    choices = (
        tuple(dict.fromkeys(before + own)) for own in order.of(tuple(source._table)).values()
    )
    renumbered = dict(zip(order.choices, map(_number_of, choices), strict=True))
    if len(set(renumbered.values())) > 1:
        number = picking.pick(source.backend, order.number, renumbered, "this dict")
        known = {n: keys for keys, n in _numbers().items() if n in renumbered.values()}
        InSeveralOrders(source.backend, made, Order(number, known))


def keywords(given: dict[str, Any], named: Collection[str]) -> OneOf | None:
    """The keywords of a call in each order, if `**kwargs` gets several from such a dict."""
    source = _unpacked().pop() if _unpacked() else None
    own = source._table if source is not None else {}
    if len(own.keys() - named) < 2 or any(given.get(key) is not own[key] for key in own):
        return None
    assert source is not None

    def in_order(keys: Keys) -> dict[str, Any]:
        rest = iter(keys)
        return {name: given[name] for name in (next(rest) if key in own else key for key in given)}

    tables = {number: in_order(keys) for number, keys in source.order.of(tuple(own)).items()}
    return OneOf(source.backend, source.order.number, tables, "the keywords", None)


@precedence.MERGERS.add("dicts in several orders")
def merge(join: Join, given: tuple[Any, ...], label: str) -> Builder | None:
    values = [value._table if type(value) is InSeveralOrders else value for value in given]
    real = [value for value in values if value is not UNNEEDED]
    if not all(isinstance(value, dict) and type(value) is type(real[0]) for value in real):
        return None
    if all(value is real[0] for value in real) and join.journal.is_outer(real[0]):
        return None
    sides = [
        None if value is UNNEEDED else changes.contents_of(Entries(value))
        for value, changes in zip(values, join.changes, strict=True)
    ]
    first, *rest = tables = [side for side in sides if side is not None]
    if any(table.keys() != first.keys() for table in rest):
        return None
    if not any(map(_order_of, real)) and all(list(table) == list(first) for table in rest):
        return None
    if not _is_followed(join, real[0]):
        return None
    if type(real[0]) is not dict and join.allows_choices and not join.is_loop:
        return None
    if type(real[0]) is not dict or not (join.allows_choices or join.is_loop):
        raise Mismatch("value", label, tables[0], tables[-1])
    numbers: list[Any] = []
    choices: dict[int, Keys] = {}
    for value, side in zip(values, sides, strict=True):
        if side is None:
            numbers.append(UNNEEDED)
        elif order := _order_of(value):
            numbers.append(order.number)
            choices |= order.of(tuple(side))
        else:
            numbers.append(number := _number_of(tuple(side)))
            choices[number] = tuple(side)
    if join.is_loop and len(sides) == 3 and sides[1] is not None:
        entering = _order_of(values[1])
        if entering is None or entering.choices.keys() != choices.keys():
            join.unsettle()
    chosen = join.hidden_flag(numbers, label)
    parts = {
        key: join.part([UNNEEDED if s is None else s[key] for s in sides], f"{label}[{key!r}]")
        for key in first
    }

    @kinds.once
    def build(filled: Filled) -> Any:
        known = chosen(filled)
        keys = choices[known] if type(known) is int else first
        made = log.made({key: parts[key](filled) for key in keys})
        if type(known) is not int:
            InSeveralOrders(join.backend, made, Order(known, choices))
        return made

    older = {id(value): value for value in real if join.journal.is_outer(value)}
    join.copied += [(original, build, label) for original in older.values()]
    return build


def _is_followed(join: Join, table: dict[Any, Any]) -> bool:
    """False for "one of several" that is on its way to a framework, which goes by key."""
    is_leaving = not (join.allows_choices or join.is_loop or state.is_compiling)
    return not is_leaving or isinstance(table, collections.OrderedDict)
