"""`list`, `set`, `dict`, `sorted`, displays and comprehensions, where the size is traced."""

from __future__ import annotations

import collections
import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

from converter.runtime.control.branching import splitting
from converter.runtime.core import checks
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry
from converter.runtime.library.containers import cells, loops, promotion
from converter.runtime.library.stdlib import ordering, reductions
from converter.runtime.library.syntax import membership
from converter.runtime.values import dict_orders, kinds
from converter.runtime.values.growing import containers
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.stores import Store
from converter.runtime.values.number import numbers
from converter.runtime.values.one_of import OneOf
from converter.state import log


def _sequence(model: Any, runtime: Runtime, /, *args: Any) -> Any:
    if len(args) != 1:
        return NotImplemented
    if type(args[0]) is OneOf and any(map(cells.backend_if_growing, args[0].alternatives.values())):
        return splitting.split(args[0], runtime.call(type(model)))
    listed = cells.collected(runtime, args[0])
    if isinstance(listed, Growing) and type(model) is not list:
        made = Growing.like(model, listed.store)
        made.shares_items_with(listed)
        return made
    return log.made(type(model)(listed)) if type(listed) is list else listed


@registry.interceptor(collections.deque)
def _deque(runtime: Runtime, iterable: Any = (), maxlen: Any = None) -> Any:
    listed = cells.collected(runtime, iterable)
    if listed is NotImplemented:
        return NotImplemented
    if not isinstance(listed, Growing):
        return log.made(collections.deque(listed, maxlen))
    made = containers.copy_of(listed.backend, collections.deque(maxlen=maxlen))
    made.extend(listed)
    return made


def _listed(runtime: Runtime, iterable: Any) -> Any:
    """An iterator is run, so that its items can be looked at."""
    if not hasattr(type(iterable), "__next__"):
        return iterable
    return kinds.current(runtime.call(list)(iterable))


def _keyed(kind: type, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """For `set`, `frozenset` and `Counter`."""
    if len(args) != 1:
        return NotImplemented
    source = _listed(runtime, args[0])
    backend = promotion.backend_of_keys(runtime, source)
    if backend is None:
        return NotImplemented if source is args[0] else runtime.call(kind)(source, **kwargs)
    made = containers.copy_of(backend, kind())
    made.update(source, **kwargs)
    return made


def _mapping(kind: type, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    settings = args[:1] if kind is collections.defaultdict else ()
    if len(args) != len(settings) + 1:
        return NotImplemented
    source = args[-1]
    if type(source) is dict_orders.InSeveralOrders and kind is dict:
        return source | kwargs
    if type(source) is GeneratorType and not reductions.is_genexpr(source):
        source = loops.run(loops.pairs_of, source)  # It may yield one list again and again.
    source = _listed(runtime, source)
    backend = cells.backend_if_growing(source)
    if type(source) in (list, tuple):
        keys = [pair[0] for pair in source if type(pair) in (list, tuple) and pair]
        backend = promotion.backend_of_keys(runtime, keys)
    if backend is None:
        is_same = source is args[-1]
        return NotImplemented if is_same else runtime.call(kind)(*settings, source, **kwargs)
    made = containers.copy_of(backend, kind(*settings))
    made.update(source, **kwargs)
    return made


@registry.interceptor(sorted)
def _sorted(runtime: Runtime, /, *args: Any, **options: Any) -> Any:
    if len(args) != 1:
        return NotImplemented
    listed = cells.collected(runtime, args[0])
    is_long = type(args[0]) in (list, tuple) and len(args[0]) > ordering.MOST_TO_SORT
    if is_long and (backend := ordering.tracer_in(runtime.backends, args[0])):
        if cells.are_alike(backend, args[0]):
            listed = containers.copy_of(backend, list(args[0]))
    if not isinstance(listed, Growing):
        return listed if listed is NotImplemented else runtime.call(sorted)(listed, **options)
    listed.sort(**options)  # type: ignore[attr-defined]
    return listed


def _copy(function: Callable[[Any], Any], runtime: Runtime, /, *args: Any, **kw: Any) -> Any:
    if kw:
        return NotImplemented
    if len(args) == 1 and type(args[0]) is dict_orders.InSeveralOrders:
        copied = args[0] | {}
        for key, value in copied.items() if function is copy.deepcopy else ():
            copied[key] = runtime.call(function)(value)
        return copied
    if len(args) == 1 and numbers.python_type(args[0]):
        return args[0]
    return function(args[0]) if len(args) == 1 and isinstance(args[0], Growing) else NotImplemented


@registry.interceptor(map)
def _map(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 2 or kwargs or not cells.backend_if_growing(args[1]):
        return NotImplemented
    return cells.mapped(runtime, args[1], runtime.callback(args[0]))


@registry.interceptor(functools.reduce)
def _reduce(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) not in (2, 3) or not (backend := cells.backend_if_growing(args[1])):
        return NotImplemented
    function, items = runtime.callback(args[0]), kinds.current(runtime.call(list)(args[1]))
    if len(args) == 3:
        return loops.run(loops.fold, items, function, args[2])
    error = TypeError("reduce() of empty iterable with no initial value")
    checks.require(backend, runtime.call(len)(items) == 0, error)
    return loops.run(loops.fold, items[1:], function, items[0])


@registry.interceptor(filter)
def _filter(runtime: Runtime, /, *args: Any) -> Any:
    """As a generator expression, which is as lazy, and whose condition may be traced."""
    if len(args) != 2:
        return NotImplemented
    parts = args[1] if type(args[1]) in (list, tuple) else args[1:]
    is_traced = any(kinds.is_staged(part) or runtime.backends.tracer(part) for part in parts)
    if is_traced or cells.backend_if_growing(args[1]):
        return loops.run(loops.filtered, *args)
    return NotImplemented


_kind: type[Any]
for _kind in (list, tuple):
    registry.interceptor(_kind)(functools.partial(_sequence, _kind()))
for _kind in (set, frozenset, collections.Counter):
    registry.interceptor(_kind)(functools.partial(_keyed, _kind))
for _kind in (dict, collections.OrderedDict, collections.defaultdict):
    registry.interceptor(_kind)(functools.partial(_mapping, _kind))
for _function in (copy.copy, copy.deepcopy):
    registry.interceptor(_function)(functools.partial(_copy, _function))


@dataclass(eq=False)
class _TracedKey:
    """Holds the place of a key in a dict display, until the dict has been made."""

    value: Any


def key(runtime: Runtime, value: Any) -> Any:
    if promotion.backend_of_key(runtime, value) is None:
        return membership.key(runtime, value)
    made: list[None] = state.session.table(_TracedKey, list)
    made.append(None)
    return _TracedKey(value)


def displayed(runtime: Runtime, made: Any) -> Any:
    """A list or a dict that a display or a comprehension has made."""
    if type(made) is list:
        return cells.with_masks(made)
    if type(made) is dict:
        dict_orders.displayed(made)
    if (
        type(made) is dict
        and state.session.table(_TracedKey, list)
        and _TracedKey in map(type, made)
    ):
        pairs = [(k.value if type(k) is _TracedKey else k, value) for k, value in made.items()]
        return runtime.call(dict)(pairs)
    return log.made(made)


def comprehension(make: Callable[[Any], Any], source: Any, is_nested: bool) -> Any:
    """`make(source)`, a list comprehension. If it `is_nested`, its elements are lists to join."""
    backend = cells.backend_if_growing(source) if state.scope_depth else None
    if backend is not None:
        made = cells.new_list(Store.of(backend, []))
        cells.extend_by_row(made, source, make, is_nested)
        return made
    return cells.joined(make(source)) if is_nested else cells.with_masks(make(source))
