"""Python's iterators over a container that has become a growing one since they were made.

Changes go to the container's stand-in from then on, so such an iterator no longer sees them.
"""

from __future__ import annotations

import collections
import gc
import itertools
import operator
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.control.branching.branches import choose
from converter.runtime.core import checks, conditions
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.values.growing import containers, items, lengths
from converter.runtime.values.number import scalars
from converter.runtime.values.sequences import Cursor, Range, Rows
from converter.state.markers import UNBOUND

_MUTABLE = (list, dict, set, collections.deque)
_VIEWS: dict[type, str] = {type(getattr({}, n)()): n for n in ("keys", "values", "items")}
_OF_DICT: dict[type, str] = {type(iter(getattr({}, n)())): n for n in _VIEWS.values()}
_OF_LIST: type = type(iter([]))
_OF_REVERSED_LIST: type = type(reversed([]))
_OF_FIXED_SIZE = (*_OF_DICT, type(iter(set())), type(iter(collections.deque())))
#: These keep their iterators in a tuple.
_OF_SEVERAL = (zip, map, itertools.zip_longest)


def _is_builtin_iterator(value: Any) -> bool:
    kind = type(value)
    is_builtin = kind.__module__ in ("builtins", "itertools", "collections", "_collections")
    return is_builtin and hasattr(kind, "__next__") and kind is not GeneratorType


def may_become(iterable: Any) -> bool:
    """Whether an iterator over this could become outdated."""
    kind = type(iterable)
    is_container = kind in items.CLASSES and issubclass(kind, _MUTABLE)
    return is_container or issubclass(kind, tuple(_VIEWS)) or _is_builtin_iterator(iterable)


def _beneath(iterator: Any) -> Iterator[Any]:
    """The containers that it draws from."""
    for part in gc.get_referents(iterator) if _is_builtin_iterator(iterator) else ():
        if type(part) is tuple and type(iterator) in _OF_SEVERAL:
            yield from itertools.chain.from_iterable(map(_beneath, part))
        elif not issubclass(type(part), _MUTABLE):
            yield from _beneath(part)
        elif type(iterator).__module__ != "itertools":  # That is an item, as of `repeat`.
            yield part


def _changed(iterator: Any) -> Any:
    """The first of those whose stand-in has changed, or None."""
    for container in _beneath(iterator) if state.scope_depth and containers.stand_ins() else ():
        stand_in = containers.stand_in_of(container)
        if stand_in is not None and not isinstance(stand_in.contents, containers.Original):
            return container
    return None


def is_outdated(iterator: Any) -> bool:
    return _changed(iterator) is not None


def refusal(iterator: Any) -> StagingError:
    return StagingError(
        f"A {type(_changed(iterator)).__name__} has changed by a traced amount while this runs "
        "over it. Run over a copy of it, or over the container itself with a `for` statement."
    )


def require_current(iterator: Any) -> None:
    if is_outdated(iterator):
        raise refusal(iterator)


def while_current(
    iterator: Iterator[Any], items: Iterator[Any], otherwise: Callable[[Any], object]
) -> Iterator[Any]:
    """`items`, which come from `iterator`. Once that is outdated, it goes to `otherwise`."""
    stand_ins = containers.stand_ins()
    while not (stand_ins and is_outdated(iterator)):
        if (item := next(items, UNBOUND)) is UNBOUND:
            return
        yield item
        del item  # An array with one holder is cheaper to write to.
    otherwise(iterator)


def guarded(iterable: Any) -> Any:
    """For a loop that cannot go on with the stand-in."""
    if not may_become(iterable):
        return iterable
    iterator = iter(iterable)
    return while_current(iterator, iterator, require_current)


def ask_once_more(backend: Backend, rows: Rows, goes_on: Callable[[], Any]) -> None:
    """The step that ends a loop may raise, or call the function of a `map` in a `zip`."""

    def when(test: Any, action: Callable[[], object]) -> None:
        def run() -> None:
            action()

        if test is True:
            run()
        elif test is not False:
            choose(backend, test, run, lambda: None)

    if rows.is_watched and (is_asked := goes_on()) is not False:
        rows.end(is_asked, when)


def rest_of(runtime: Runtime, iterator: Any, goes_on: Any) -> Cursor:
    """What an outdated iterator has left. `goes_on` says whether it is asked for more."""
    rest = _rest_of(runtime, iterator, goes_on)
    if type(rest) is not Cursor:
        raise refusal(iterator)
    return rest


def _rest_of(runtime: Runtime, iterator: Any, goes_on: Any) -> Any:
    kind, container = type(iterator), _changed(iterator)
    if kind is enumerate:
        inner, count = iterator.__reduce__()[1]
        return runtime.call(enumerate)(rest_of(runtime, inner, goes_on), count)
    if kind is zip:
        _, parts, *is_strict = iterator.__reduce__()
        if is_strict or len(set(map(id, parts))) < len(parts):
            return None
        rests = [_rest_of(runtime, part, goes_on) for part in parts]
        return None if any(rest is None for rest in rests) else runtime.call(zip)(*rests)
    if kind is type(iter(range(0))):
        _, (values,), *position = iterator.__reduce__()
        return values[position[0] if position else 0 :]
    if container is None:
        return None
    stand_in: Any = containers.stand_in_of(container)
    backend = stand_in.backend
    if kind is _OF_LIST:
        return Cursor(stand_in.rows().without_first(iterator.__reduce__()[2]), backend)
    if kind is _OF_REVERSED_LIST:
        rows, left = stand_in.rows(), operator.length_hint(iterator)
        length = lengths.noted(backend, scalars.to_int(backend, left), left) if left else 0
        rows.positions = Range(backend, left - 1, -1, length)
        return Cursor(rows, backend)
    if kind not in _OF_FIXED_SIZE:
        return None
    differs = conditions.truth(runtime.backends, stand_in.length() != len(container))
    error = RuntimeError(f"{type(container).__name__} changed size during iteration")
    checks.require(backend, conditions.both(backend, goes_on, differs), error)
    rows = (getattr(stand_in, _OF_DICT[kind])() if kind in _OF_DICT else stand_in).rows()
    return Cursor(rows.without_first(len(container) - operator.length_hint(iterator)), backend)
