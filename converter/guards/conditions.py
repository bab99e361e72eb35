"""What a trace has read outside all that the walk reaches, as questions to ask before each call."""

from __future__ import annotations

import collections
import operator
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from converter.guards.framework import is_numpy
from converter.guards.source import Source
from converter.state import opaque, places
from converter.state.links import links_of
from converter.state.markers import ATOMS
from converter.tracing.components import split

MISSING = object()
WEAK_CONTAINERS = (weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet)


class _Question(NamedTuple):
    reason: str
    ask: Callable[..., Any]
    args: tuple[Any, ...]
    answer: Any


class Conditions:
    def __init__(self) -> None:
        self._questions: dict[Hashable, _Question] = {}

    def entry(self, label: str, table: Any, key: Hashable) -> None:
        """`table[key]` stays the object that it is now, or stays missing."""
        ask = dict.get.__get__(table) if isinstance(table, dict) else table.get
        question = _Question(f"`{label}` has changed", ask, (key, MISSING), ask(key, MISSING))
        self._questions.setdefault((id(table), key), question)

    def result(self, reason: str, key: Hashable, ask: Callable[[], object]) -> object:
        """`ask()` keeps giving what it gives now, which is returned. It runs the user's code."""
        self._questions[key] = _Question(reason, _outcome, (ask,), answer := _outcome(ask))
        return answer

    def contents(self, label: str, container: Any) -> None:
        """A container or NumPy array keeps its items, and another object its attributes."""
        args = container, items_of(container)
        self._questions[id(container)] = _Question(f"`{label}` has changed", _holds, args, True)

    def answer(
        self, reason: str, ask: Callable[..., Any], *args: Any, key: Hashable = None
    ) -> None:
        """`ask(*args)` keeps giving a value that is equal to what it gives now.

        Only the first is kept of those with one reason, one receiver and one `key`.
        """
        question = _Question(reason, _is_answer, (ask, args, _outcome(ask, *args)), True)
        self._questions.setdefault((reason, id(getattr(ask, "__self__", None)), key), question)

    def compiled(self) -> Callable[[object], str | None] | None:
        """A function that says which condition no longer holds, if any."""
        source = Source()
        constant, same = source.constant, source.constant(are_same)
        for reason, ask, args, answer in self._questions.values():
            call, was = f"{constant(ask)}({', '.join(map(constant, args))})", constant(answer)
            source.lines.append(
                f"if (now := {call}) is not {was} and not {same}(now, {was}): "
                f"return {constant(reason)}"
            )
        return source.function("values", source.lines) if source.lines else None


def is_container(value: object) -> bool:
    return issubclass(type(value), dict | list | set | collections.deque)


def items_of(container: Any) -> tuple[Any, ...]:
    """A subclass's own methods are bypassed."""
    if isinstance(container, dict):
        return (*dict.keys(container), *dict.values(container))
    for base in (list, set, collections.deque):
        if isinstance(container, base):
            return tuple(base.__iter__(container))  # type: ignore[arg-type]
    if isinstance(container, WEAK_CONTAINERS):
        return tuple(links_of(container))
    if is_numpy(container):
        return container.dtype.str, container.shape, opaque.memory_of(container).tobytes()
    return items_of(places.Attributes(container, places.slots_of(type(container))).read())


def are_same(now: Any, was: Any) -> bool:
    """Whether they are one object, or equal values that have no identity to speak of."""
    if now is was or type(now) is not type(was):
        return now is was
    if type(was) is tuple:
        return len(now) == len(was) and all(map(are_same, now, was))
    return type(was) in ATOMS and split(was, None) == split(now, None)


def _holds(container: Any, items: tuple[Any, ...]) -> bool:
    now = items_of(container)
    return len(now) == len(items) and (
        all(map(operator.is_, now, items)) or all(map(are_same, now, items))
    )


def _outcome(ask: Callable[..., object], *args: object) -> object:
    try:
        return ask(*args)
    except Exception as error:  # The traced call has met it too, and may have handled it.
        return type(error)


def _is_answer(ask: Callable[..., Any], args: tuple[Any, ...], answer: Any) -> bool:
    return bool(_outcome(ask, *args) == answer)
