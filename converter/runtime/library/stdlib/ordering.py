"""Comparing tuples, and sorting, where the items are traced."""

from __future__ import annotations

import functools
import operator
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.errors import StagingError
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import registry, special_methods
from converter.runtime.library.stdlib import algorithms
from converter.runtime.library.syntax import operators
from converter.runtime.values import kinds
from converter.runtime.values.merging import picking
from converter.runtime.values.number import numbers, scalars
from converter.state import log, tree
from converter.state.markers import ATOMS
from converter.state.places import Elements

#: A longer list of traced keys is sorted by a staged loop if its items are alike, or else refused.
MOST_TO_SORT = 32


def tracer_in(backends: Backends, nest: object) -> Backend | None:
    """Of a traced value that an ordering of `nest` could look at."""
    values = tree.leaves(nest, tree.flatten_sequence, kinds.current)
    found = (
        value.backend if kinds.is_staged(value) else backends.tracer(value) for value in values
    )
    return next(filter(None, found), None)


def compare(runtime: Runtime, order: Any, first: Any, second: Any) -> Any:
    """The truth of `order(first, second)`."""
    return operators.truth(runtime, operators.operate(runtime, order, first, second))


def is_equal(runtime: Runtime, first: Any, second: Any) -> Any:
    """As a container compares its members: an array is unequal to what is not a number."""
    for array, other in (first, second), (second, first):
        backend = runtime.backends.tracer(array)
        if backend and type(other) in (*ATOMS, tuple):
            is_text = backend.type_of(array).dtype == "string"
            if type(other) not in ((str, bytes) if is_text else numbers.PYTHON_NUMBERS):
                return False
    return compare(runtime, operator.eq, first, second)


@precedence.OPERATORS.add("comparing sequences")
def _compare_sequences(runtime: Runtime, order: Any, *operands: Any) -> Any:
    """They go by the first items that differ, and Python asks for the truth of each `==`."""
    if order not in operators.COMPARISONS:
        return NotImplemented
    kind: Any = next((k for k in (tuple, list) if all(isinstance(x, k) for x in operands)), None)
    is_builtin = kind and all(type(operand).__eq__ is kind.__eq__ for operand in operands)
    backend = tracer_in(runtime.backends, operands) if is_builtin else None
    if backend is None:
        return NotImplemented
    first, second = operands
    result = order(len(first), len(second))
    if order in (operator.eq, operator.ne) and len(first) != len(second):
        return result
    steps = []
    for pair in zip(first, second, strict=False):
        is_tie = pair[0] is pair[1] or is_equal(runtime, *pair)
        if is_tie is not True:
            is_equality = order in (operator.eq, operator.ne)
            decided = order is operator.ne if is_equality else compare(runtime, order, *pair)
            steps.append((is_tie, decided))
        if is_tie is False:  # Python does not look at the rest.
            break
    for is_tie, decided in reversed(steps):
        result = decided if is_tie is False else scalars.select(backend, is_tie, result, decided)
    return operators.as_bool(runtime, result)


def _first_parts_decide(keys: list[Any]) -> bool:
    """Whether they are tuples that start with different Python values, as a dict's items are."""
    firsts = [key[0] for key in keys if type(key) is tuple and key and type(key[0]) in (str, int)]
    return len(set(firsts)) == len(keys)


@registry.overload(sorted)
def sorted_(runtime: Runtime, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(runtime.elements(iterable))
    keys = items if key is None else list(map(runtime.callback(key), items))
    if _first_parts_decide(keys):
        keys = [each[0] for each in keys]
    backend = tracer_in(runtime.backends, keys)
    if backend is None and keys and special_methods.is_users(runtime, type(keys[0]), "__lt__"):
        backend = runtime.backends.tracer(compare(runtime, operator.lt, keys[-1], keys[0]))
    if backend is None:
        return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    if len(items) > MOST_TO_SORT:
        raise StagingError(
            f"This sorts over {MOST_TO_SORT} traced items, one comparison at a time. Use the "
            "framework's `sort` or `argsort` on an array."
        )
    entries = [(item,) if key is None else (k, item) for k, item in zip(keys, items, strict=True)]
    order = operator.gt if reverse else operator.lt
    for end in range(1, len(entries)):  # Swapping neighbours only keeps it stable.
        for at in range(end, 0, -1):
            left, right = entries[at - 1], entries[at]
            swaps = compare(runtime, order, right[0], left[0])
            choose = functools.partial(picking.select, backend, swaps)
            entries[at - 1], entries[at] = choose(right, left), choose(left, right)
    return [entry[-1] for entry in entries]


@registry.method(list, "count")
@registry.method(tuple, "count")
def count(runtime: Runtime, items: Any, wanted: Any, /) -> Any:
    backend = tracer_in(runtime.backends, [wanted, *items])
    if backend is None:
        return items.count(wanted)
    total = sum(scalars.select(backend, test, 1, 0) for test in _equalities(runtime, items, wanted))
    return numbers.as_number(backend, total)


@registry.method(list, "index")
@registry.method(tuple, "index")
def index(runtime: Runtime, items: Any, wanted: Any, /, *bounds: Any) -> Any:
    if bounds or not tracer_in(runtime.backends, [wanted, *items]):
        return items.index(wanted, *bounds)
    return algorithms.run(runtime, algorithms.index, _equalities(runtime, items, wanted))


def _equalities(runtime: Runtime, items: Any, wanted: Any) -> list[Any]:
    return [i is wanted or is_equal(runtime, i, wanted) for i in items]


@registry.method(list, "sort")
def sort(runtime: Runtime, items: list[Any], /, **options: Any) -> None:
    ordered = sorted_(runtime, items, **options)
    log.will_change(Elements(items))
    items[:] = ordered
