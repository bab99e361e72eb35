"""Whatever Python iterates over or unpacks, in the staging form."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from converter.errors import StagingError
from converter.python.callables import special_method
from converter.runtime.control.looping import outdated
from converter.runtime.core import holders
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry, special_methods
from converter.runtime.library.stdlib import refusals
from converter.runtime.values import declared, kinds, sequences, widened
from converter.runtime.values.growing import containers
from converter.runtime.values.merging import picking
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.partial_dicts import PartialDict
from converter.runtime.values.sequences import Cursor
from converter.state import effects, log, opaque
from converter.state.markers import ATOMS

_CONTAINERS = frozenset({list, tuple, dict, set, frozenset})


def iterable(runtime: Runtime, value: Any) -> Any:
    """`value` for a loop: an ordinary iterable, a back end's value, or a Cursor over rows."""
    value = kinds.current(value)
    if declaration := declared.of(value):
        value = kinds.current(declaration.iterated(runtime, value))
    kind = type(value)
    if kind in ATOMS or kind in _CONTAINERS:
        return value
    if state.session.has_widened and widened.forms_of(value):
        widened.require_array(runtime.backends.tracing()[0], value, "iterable")
    if isinstance(value, PartialDict):
        return iterable(runtime, value.keys())
    if kind is OneOf:
        return _items_of_choice(runtime, value)
    if kinds.is_staged(value):
        return value.unrolled() or Cursor(value.rows(), value.backend)
    if state.reads is not None:
        state.reads.unconverted(iter, (value,), {})
    if method := special_methods.converted(runtime, value, "__iter__"):
        value = method()
    elif special_method(kind, "__iter__") is None and runtime.backends.owner(value) is None:
        if method := special_methods.converted(runtime, value, "__getitem__"):
            return log.made(_by_position(method))
    if special_methods.is_users(runtime, type(value), "__next__"):
        steps = map(functools.partial(next_, runtime), itertools.repeat(value))
        return value if hasattr(type(value), "send") else log.made(steps)
    refusals.require_no_unseen_change(value, "__next__")
    will_advance(runtime, value)
    return value


def _by_position(get: Any) -> Iterator[Any]:
    for position in itertools.count():
        try:
            item = get(position)
        except (IndexError, StopIteration):
            return
        yield item


def _are_sequences(choice: OneOf) -> bool:
    return all(isinstance(kinds.current(row), list | tuple) for row in choice.alternatives.values())


def has_one_length(choice: OneOf) -> bool:
    rows = map(kinds.current, choice.alternatives.values())
    return _are_sequences(choice) and len(set(map(len, rows))) == 1


def _items_of_choice(runtime: Runtime, choice: OneOf) -> Any:
    """Sequences are taken position by position. An alternative of None is checked."""
    if not _are_sequences(choice):
        items = kinds.current(runtime.call(tuple)(choice))
        if type(items) is not OneOf:
            return iterable(runtime, items) if kinds.is_staged(items) else list(items)
        if not _are_sequences(items):
            choice.refuse("iterating over it here")
        choice = items
    rows = {tag: kinds.current(row) for tag, row in choice.alternatives.items()}
    longest = max(rows.values(), key=len)
    columns = (
        {tag: row[at] if at < len(row) else spare for tag, row in rows.items()}
        for at, spare in enumerate(longest)
    )
    items = [picking.pick(choice.backend, choice.tag, column, choice.label) for column in columns]
    if has_one_length(choice):
        return items
    return iterable(
        runtime, containers.copy_of(choice.backend, items)[: picking.mapped(choice, len)]
    )


def items_when_reached(choice: OneOf) -> Iterator[Any]:
    """For a `for` over sequences of one length, whose body may write to a later item."""
    for at in itertools.count():
        if not has_one_length(choice):
            choice.refuse("a loop over it that changes its length")
        rows = {tag: kinds.current(row) for tag, row in choice.alternatives.items()}
        if any(at >= len(row) for row in rows.values()):
            return
        column = {tag: row[at] for tag, row in rows.items()}
        yield picking.pick(choice.backend, choice.tag, column, choice.label)


def will_advance(runtime: Runtime, value: Any) -> None:
    """If `value` is an iterator, a staged block is about to draw from it."""
    kind = type(value)
    if not hasattr(kind, "__next__") or hasattr(kind, "write"):
        return
    if id(value) in spent():
        raise StagingError(
            "How many items have been taken from this iterator depends on a traced value, so it "
            "cannot be used again. Make a new one."
        )
    outdated.require_current(value)
    block = log.block()
    log.note_unlogged()
    if block and block.is_outer(value) and not special_methods.is_users(runtime, kind, "__next__"):
        raise StagingError(opaque.ITERATOR.format(holders.name_of_object(runtime.backends, value)))


def spent() -> dict[int, Any]:
    """By id: the iterators whose position is traced."""
    return state.session.table(spent, dict)


def elements(runtime: Runtime, value: Any, layout: tuple[Any, ...] = ()) -> Any:
    """`value`, in a form that Python can iterate over, and unpack as `layout` says."""
    value = sequences.elements(runtime.backends, iterable(runtime, value))
    if type(value) is Cursor and any(layout):
        value = list(value)
    if type(value) in (tuple, list) and len(value) == len(layout):
        pairs = zip(value, layout, strict=True)
        return [item if inner is None else elements(runtime, item, inner) for item, inner in pairs]
    return value


def unpacking(runtime: Runtime, source: Any, layout: tuple[Any, ...] | None) -> Any:
    """An iterable whose items are each unpacked as `layout` says."""
    if layout is None or type(source) is Cursor:
        return source
    return map(functools.partial(elements, runtime, layout=layout), source)


def next_(runtime: Runtime, iterator: Any, /, *default: Any) -> Any:
    method = special_methods.converted(runtime, iterator, "__next__")
    if method is None:
        refusals.require_no_unseen_change(iterator, "__next__")
        will_advance(runtime, iterator)
        return next(iterator, *default)
    try:
        return method()
    except StopIteration:
        if default:
            return default[0]
        raise


@registry.overload(iter)
def _iter(runtime: Runtime, source: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        name, receiver, _ = effects.described(source)
        refusals.require_no_unseen_change(receiver, name)
        return iter(runtime.callback(source), *sentinel)
    if method := special_methods.converted(runtime, source, "__iter__"):
        return method()
    if (owner := runtime.backends.owner(source)) and owner.is_stream(source):
        return iter(source)
    return source if hasattr(type(source), "__next__") else iter(elements(runtime, source))
