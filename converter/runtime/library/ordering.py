"""Comparing tuples, and sorting, where the items are traced."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.errors import StagingError
from converter.runtime.core import conditions
from converter.runtime.library import algorithms
from converter.runtime.values import aliases, scalars, sequences
from converter.runtime.values.merge import is_number

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime

_MOST_TO_SORT = 32


def tracer_in(backends: Backends, value: Any, depth: int = 0) -> Backend | None:
    if isinstance(value, tuple | list) and depth < 4:  # A list may hold itself.
        return next(filter(None, (tracer_in(backends, item, depth + 1) for item in value)), None)
    return backends.tracer(value)


def compare(backends: Backends, order: Any, first: Any, second: Any) -> Any:
    """The truth of `order(first, second)`, which for tuples goes by the first items that differ."""
    are_tuples = isinstance(first, tuple) and isinstance(second, tuple)
    backend = tracer_in(backends, (first, second)) if are_tuples else None
    if backend is None:
        return conditions.truth(backends, order(first, second))
    result = order(len(first), len(second))
    for pair in reversed(list(zip(first, second, strict=False))):
        is_tie = pair[0] is pair[1] or compare(backends, operator.eq, *pair)
        if is_tie is not True:
            result = scalars.select(backend, is_tie, result, compare(backends, order, *pair))
    return result


class Comparable(tuple[Any, ...]):
    """Stands for a tuple on one side of a comparison."""

    backends: Backends

    def _compare(self, order: Any, other: Any) -> Any:
        if not isinstance(other, tuple):
            return NotImplemented
        return compare(self.backends, order, tuple(self), other)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _method = functools.partialmethod(Comparable._compare, getattr(operator, _name))
    setattr(Comparable, f"__{_name}__", _method)


def select(backend: Backend, test: Any, first: Any, second: Any) -> Any:
    if type(test) is bool:
        return first if test else second
    if isinstance(first, tuple) and type(second) is type(first) and len(first) == len(second):
        items = [select(backend, test, a, b) for a, b in zip(first, second, strict=True)]
        return tuple.__new__(type(first), items)
    if not (is_number(first, backend) and is_number(second, backend)):
        raise StagingError(
            f"Which of a {type(first).__name__} and a {type(second).__name__} this picks is "
            "traced, so both must be numbers or arrays. Pick an index instead, with `argmin` "
            "or `argmax`."
        )
    return aliases.may_be(backend, scalars.select(backend, test, first, second), [first, second])


def sorted_(runtime: Runtime, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(sequences.elements(runtime.backends, iterable))
    keys = items if key is None else list(map(runtime.callback(key), items))
    backend = tracer_in(runtime.backends, keys)
    if backend is None:
        return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    if len(items) > _MOST_TO_SORT:
        raise StagingError(
            f"This sorts over {_MOST_TO_SORT} traced items, one comparison at a time. Use the "
            "framework's `sort` or `argsort` on an array."
        )
    entries = [(item,) if key is None else (k, item) for k, item in zip(keys, items, strict=True)]
    order = operator.gt if reverse else operator.lt
    for end in range(1, len(entries)):  # Swapping neighbours only keeps it stable.
        for at in range(end, 0, -1):
            left, right = entries[at - 1], entries[at]
            swaps = compare(runtime.backends, order, right[0], left[0])
            choose = functools.partial(select, backend, swaps)
            entries[at - 1], entries[at] = choose(right, left), choose(left, right)
    return [entry[-1] for entry in entries]


def count(runtime: Runtime, items: Any, wanted: Any, /) -> Any:
    """`list.count`."""
    backend = tracer_in(runtime.backends, [wanted, *items])
    if backend is None:
        return items.count(wanted)
    return sum(select(backend, is_equal, 1, 0) for is_equal in _equalities(runtime, items, wanted))


def index(runtime: Runtime, items: Any, wanted: Any, /, *bounds: Any) -> Any:
    """`list.index`."""
    if bounds or not tracer_in(runtime.backends, [wanted, *items]):
        return items.index(wanted, *bounds)
    return algorithms.run(runtime, algorithms.index, _equalities(runtime, items, wanted))


def _equalities(runtime: Runtime, items: Any, wanted: Any) -> list[Any]:
    return [i is wanted or compare(runtime.backends, operator.eq, i, wanted) for i in items]


def sort(runtime: Runtime, items: list[Any], /, **options: Any) -> None:
    """`list.sort`."""
    items[:] = sorted_(runtime, items, **options)
