"""A set or a dict as a store whose entries also form a search tree.

Each entry has a child for every digit of a hash, so a search takes O(log n) steps. Unlike a hash
table, the tree does not depend on the size of the buffers, which may still change.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import Location, StagingError
from converter.runtime.core import conditions
from converter.runtime.values.growing import columns, layouts
from converter.runtime.values.growing.layouts import ItemLayout, Leaf, Meaning, Record, Row
from converter.runtime.values.growing.stores import Store, is_zero
from converter.runtime.values.number import scalars

_FAN = 8
#: A prime so small that no step of the hash overflows 32 bits.
_MODULUS, _FACTOR, _FRACTION = 2_097_143, 1021, 1_000_003
#: The first columns of an entry. Row 0 is the root, so 0 also means no child.
_CHILDREN, _PARENT, _SERIAL = range(3)
_KEY, _VALUE = 3, 4


def _entry(backend: Backend, parent: Any, serial: Any, key: Row, value: Row, below: Any) -> Row:
    index = layouts.index_type(backend)
    kinds = [columns.with_lead(index, (_FAN,)), index, index]
    links = [ItemLayout.of(Leaf(("link", kind.shape), kind, Meaning.PYTHON)) for kind in kinds]
    layout = ItemLayout.of(Record("entry", (*links, key.layout, value.layout), tuple))
    return Row(layout, [below, parent, serial, *key.arrays, *value.arrays])


def _numbers(store: Store, field: int) -> Row:
    """One field of an entry, with the number of each column in place of an array."""
    (form,) = store.layout.forms
    assert isinstance(form, Record)
    return form.split(store.backend, range(len(store.columns)))[field]


def _is_known(value: Any) -> bool:
    return type(value) in (bool, int, float) or columns.is_on_host(value)


def _choose(backend: Backend, test: Any, first: Any, second: Any) -> Any:
    return scalars.select(backend, bool(test) if _is_known(test) else test, first, second)


def _hash(backend: Backend, key: Row) -> Any:
    """Equal keys hash alike whatever their types."""
    tag, parts = key.layout.split(backend, key.arrays)
    result: Any = 0
    for code, form, arrays in zip(key.layout.codes, key.layout.forms, parts, strict=True):
        if isinstance(form, Leaf) and form.kind.shape == () and "complex" not in form.kind.dtype:
            own = _number_hash(backend, arrays[0])
        elif isinstance(form, Record) and form.key is not list:
            own = 0
            for row in form.split(backend, arrays):
                own = (own * _FACTOR + _hash(backend, row)) % _MODULUS
        elif isinstance(form, layouts.Constant):
            own = code
        elif isinstance(form, Leaf):
            raise StagingError("The keys here are traced, so they must be real scalars or tuples.")
        else:
            raise TypeError(f"unhashable type: '{getattr(form.key, '__name__', form.key)}'")
        result = own if tag is None else _choose(backend, tag == code, own, result)
    return result


def _number_hash(backend: Backend, number: Any) -> Any:
    is_whole = scalars.is_integral(backend, number)
    if _is_known(number):
        if is_whole or not math.isfinite(number):
            return int(number) % _MODULUS if is_whole else 0
        held = sys.modules["numpy"].dtype(backend.type_of(0.0).dtype).type  # As in the program.
        rest = held(number) % held(_MODULUS)
        return (int(rest) + int((rest - held(int(rest))) * held(_FRACTION))) % _MODULUS
    if is_whole:
        return scalars.to_int(backend, number) % _MODULUS
    rest = scalars.to_float(backend, number) % _MODULUS
    rest = scalars.select(backend, rest == rest, rest, 0.0)
    whole = scalars.to_int(backend, rest)
    return (whole + scalars.to_int(backend, (rest - whole) * _FRACTION)) % _MODULUS


def _equal(backend: Backend, first: Row, second: Row) -> Any:
    both = functools.partial(conditions.both, backend)
    tags, parts = zip(
        *(row.layout.split(backend, row.arrays) for row in (first, second)), strict=True
    )
    result: Any = False
    for code, form, arrays in zip(first.layout.codes, first.layout.forms, parts[0], strict=True):
        if code not in second.layout.codes:
            continue
        at = second.layout.codes.index(code)
        other, others = second.layout.forms[at], parts[1][at]
        tests = [tag == code for tag in tags if tag is not None]
        if isinstance(form, Record) and isinstance(other, Record):
            pairs = zip(form.split(backend, arrays), other.split(backend, others), strict=True)
            tests += [_equal(backend, *pair) for pair in pairs]
        elif isinstance(form, Leaf):
            one, twin = scalars.promoted(backend, arrays[0], others[0])
            tests.append(one == twin)
        tests = [bool(test) if _is_known(test) else backend.truth(test) for test in tests]
        result = conditions.either(backend, result, functools.reduce(both, tests, True))
    return result


def of(backend: Backend, entries: Sequence[tuple[Row, Row]]) -> Store:
    """For keys that are known and distinct."""
    below, parents = [[0] * _FAN for _ in entries], [0] * len(entries)
    for number, (key, _) in enumerate(entries[1:], 1):
        rest, parent = int(_hash(backend, key)), 0
        while below[parent][rest % _FAN]:
            parent, rest = below[parent][rest % _FAN], rest // _FAN
        below[parent][rest % _FAN], parents[number] = number, parent
    numpy = sys.modules["numpy"]
    rows = [
        _entry(backend, parents[number], number, key, value, numpy.array(below[number]))
        for number, (key, value) in enumerate(entries)
    ]
    return Store.of(backend, rows).but(serial=len(rows))


class Search(NamedTuple):
    """Where a search ended: at the key, or at the entry that would be its parent."""

    is_found: Any
    position: Any
    digit: Any


def _scalars(backend: Backend, *values: Any) -> list[Any]:
    kinds = [backend.type_of(True if backend.type_of(v).dtype == "bool" else 0) for v in values]
    return [*map(backend.cast, values, kinds)]


def _child(store: Store, position: Any, digit: Any) -> Any:
    return store.backend.get_item(store.array_at(_CHILDREN, position), digit)


def _leads_on(store: Store, child: Any, depth: Any) -> Any:
    """A program runs on for a while once it has outgrown its capacity, and its links may loop."""
    return store.backend.logical_and(child != 0, depth < store.length)


def find(store: Store, key: Row) -> Search:
    backend, code = store.backend, _hash(store.backend, key)
    if is_zero(store.length) or not store.layout.forms:
        return Search(False, 0, 0)
    store = store.staged()
    numbers = _numbers(store, _KEY)

    def step(_: Any, __: Any, position: Any, rest: Any, depth: Any) -> list[Any]:
        held = Row(numbers.layout, [store.array_at(n, position) for n in numbers.arrays])
        is_found, child = _scalars(
            backend, _equal(backend, held, key), _child(store, position, rest % _FAN)
        )
        goes_on = backend.logical_and(backend.logical_not(is_found), _leads_on(store, child, depth))
        following = [
            _choose(backend, goes_on, *p) for p in ((child, position), (rest // _FAN, rest))
        ]
        return _scalars(backend, goes_on, is_found, *following, depth + 1)

    start = _scalars(backend, store.length > 0, False, 0, code, 0)
    _, is_found, position, rest, _ = backend.while_loop(step, start, None, Location.here())
    return Search(is_found, position, rest % _FAN)


def _linked(store: Store, parent: Any, digit: Any, child: Any) -> Store:
    below = store.backend.set_item(store.array_at(_CHILDREN, parent), digit, child)
    return store.with_arrays(parent, {_CHILDREN: below})


def added(store: Store, search: Search, key: Row, value: Row) -> tuple[Store, Any]:
    """With an entry for `key` unless it was found, and the position of its entry."""
    backend, end = store.backend, store.length
    is_new = conditions.negate(backend, search.is_found)
    below = columns.filled(backend, 0, layouts.index_type(backend), (_FAN,))
    entry = _entry(backend, search.position, store.serial, key, value, below)
    store = store.pushed(entry, counts=is_new).but(serial=store.serial + 1)
    child = _choose(backend, is_new, end, _child(store, search.position, search.digit))
    position = _choose(backend, is_new, end, search.position)
    return _linked(store, search.position, search.digit, child), position


def with_value(store: Store, position: Any, value: Row) -> Store:
    backend, key = store.backend, _numbers(store, _KEY)
    store = store.holding(_entry(backend, 0, 0, key, value, 0).layout)
    numbers = _numbers(store, _VALUE)
    arrays = numbers.layout.conformed(backend, value)
    return store.with_arrays(position, dict(zip(numbers.arrays, arrays, strict=True)))


def _relinked(store: Store, old: Any, new: Any) -> Store:
    """With `new` in place of `old` among the children of its parent."""
    backend, parent = store.backend, store.array_at(_PARENT, old)
    below = store.array_at(_CHILDREN, parent)
    kind: ArrayType = backend.type_of(below)
    changed = backend.apply(
        "where", below == backend.cast(old, kind), backend.cast(new, kind), below
    )
    return store.with_arrays(parent, {_CHILDREN: changed})


def removed(store: Store, position: Any) -> Store:
    """Without this entry. A leaf below it takes its place, and the last row takes the leaf's."""
    backend, store = store.backend, store.staged()

    def descend(_: Any, at: Any, depth: Any) -> list[Any]:
        child = backend.apply("max", store.array_at(_CHILDREN, at))
        goes_on = _leads_on(store, child, depth)
        return _scalars(backend, goes_on, _choose(backend, goes_on, child, at), depth + 1)

    start = _scalars(backend, True, position, 0)
    leaf = backend.while_loop(descend, start, None, Location.here())[1]
    contents = {n: store.array_at(n, leaf) for n in range(_SERIAL, len(store.columns))}
    store = _relinked(store, leaf, 0).with_arrays(position, contents)
    store = store.without_last()
    last = store.length
    store = _relinked(store, last, leaf)
    moved = store.row(last)
    store = store.with_row(leaf, moved)
    for digit in range(_FAN):  # The root stands in for a missing child, and its parent is unused.
        store = store.with_arrays(backend.get_item(moved.arrays[_CHILDREN], digit), {_PARENT: leaf})
    return store.with_arrays(0, {_PARENT: 0}).but(is_ordered=False)


def in_order(entries: list[tuple[Any, ...]]) -> list[tuple[Any, Any]]:
    """The keys and values of entries that a program has returned, as they were added."""
    return [(e[_KEY], e[_VALUE]) for e in sorted(entries, key=lambda entry: entry[_SERIAL])]


def _field(store: Store, number: int) -> Store:
    """One field of every entry, as a list's store."""
    if not store.layout.forms:
        return store
    layout, own = _numbers(store, number)
    made = tuple(store.columns[n] for n in own)
    return store.but(layout=layout, columns=made, serial=0, is_ordered=True)


def keys(store: Store) -> Store:
    return _field(store, _KEY)


def values(store: Store) -> Store:
    return _field(store, _VALUE)


def serials(store: Store) -> Store:
    return _field(store, _SERIAL)


def with_newest(store: Store, position: Any, is_last: bool) -> Store:
    """With one entry moved to an end of the order."""
    store = store.with_arrays(position, {_SERIAL: store.serial if is_last else -store.serial})
    return store.but(serial=store.serial + 1, is_ordered=False)
