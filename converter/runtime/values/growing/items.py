"""Turning an item into a row of arrays, and a row back into an item."""

from __future__ import annotations

import collections
import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core.session import state
from converter.runtime.values import declared, kinds, widened
from converter.runtime.values.growing import arrays, columns, layouts, search_trees
from converter.runtime.values.growing.arrays import Padded
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.growing.layouts import (
    Constant,
    Form,
    ItemLayout,
    Leaf,
    Meaning,
    Nested,
    Record,
    Row,
)
from converter.runtime.values.growing.stores import Store
from converter.runtime.values.masked import Masked
from converter.runtime.values.number import numbers, scalars
from converter.runtime.values.one_of import OneOf
from converter.state import log
from converter.state.log import Changes
from converter.state.markers import ATOMS, UNNEEDED
from converter.state.structure import take_apart

#: A longer list inside a container is stored as columns, not as one field for each item.
_MOST_FIELDS = 16
_DEEPEST = 12
NESTABLE = (list, collections.deque, set, dict)
#: By the Python type that it stands for: the class of a growing container.
CLASSES: dict[type, Callable[[Backend, Any, Any], Any]] = {}


class ArrayItem(NamedTuple):
    """A NumPy array that has been read from a row, and the row's array that it came from."""

    array: Any
    source: Any


def is_array(value: Any) -> bool:
    """Whether it is a NumPy array, real or staged."""
    return kinds.is_staged_array(value) or kinds.is_concrete_array(value)


def as_staged_array(backend: Backend, value: Any) -> Any:
    """What stands for a real array of numbers. Any other value stays what it is."""
    if not (kinds.is_concrete_array(value) and numbers.is_numeric(value, backend)):
        return value
    from converter.runtime.values.numpy_array import concrete  # It needs NumPy.

    return concrete.staged_on(backend, value)


def row_of_buffer(backend: Backend, buffer: Any) -> Row:
    return Encoder(backend).row(_numpy_arrays().NumpyArray(buffer, buffer.whole))


def _ignore(_: Any) -> None:
    pass


def _numpy_arrays() -> Any:
    from converter.runtime.values.numpy_array import arrays  # It needs NumPy.

    return arrays


@dataclass
class Encoder:
    backend: Backend
    #: Told of each mutable object, of which the row holds only the present contents.
    copied: Callable[[Any], None] = _ignore
    current: Callable[[Any], Any] = kinds.current
    _depth: int = 0

    def store(
        self, kind: type, contents: Iterable[Any], beside: Sequence[ItemLayout] = ()
    ) -> Store:
        """For a concrete container of this type, given its items, or a dict's pairs.

        `beside` has the layouts of the items that these will join.
        """
        if issubclass(kind, dict | set | frozenset):
            pairs = contents if issubclass(kind, dict) else ((key, None) for key in contents)
            return search_trees.of(self.backend, [(self.row(k), self.row(v)) for k, v in pairs])
        contents = list(contents)
        count = next((n for n, item in enumerate(contents) if type(item) is Masked), len(contents))
        store = Store.of(self.backend, [*map(self.row, contents[:count])], beside)
        rest = [
            (m.value, m.is_present) if type(m) is Masked else (m, True) for m in contents[count:]
        ]
        rows = [
            (self.row(value), is_present) for value, is_present in rest if value is not UNNEEDED
        ]
        store = store.holding(
            layouts.common(self.backend, (row.layout for row, _ in rows)), len(rows)
        )
        for row, is_present in rows:
            store = store.pushed(row, counts=is_present)
        return store

    def row(self, item: Any) -> Row:
        value = self.current(item)
        if type(value) in numbers.PYTHON_NUMBERS:
            return self._leaf(value, Meaning.PYTHON)
        if type(value) is OneOf:
            return self._choice(value)
        widened.require_stored_shape(self.backend, value, Location.current())
        if self._depth > _DEEPEST:
            raise StagingError("The size of this container is traced, and its items nest too deep.")
        self._depth += 1
        try:
            row = self._staged(value) if kinds.is_staged(value) else self._concrete(value)
            return _with_declaration(row, value)
        finally:
            self._depth -= 1

    def _leaf(self, value: Any, meaning: Meaning) -> Row:
        kind = self.backend.type_of(value)
        # Tensor lists hold arrays of any size, so only the rank sets those apart.
        is_by_rank = kind.shape is not None and self.backend.lists() is not None
        key = "array", len(kind.shape or ()) if is_by_rank else kind.shape, _sort_of(kind.dtype)
        return Row(ItemLayout.of(Leaf(key, kind, meaning)), [value])

    def _record(self, key: Hashable, parts: Iterable[Any], rebuild: Callable[..., Any]) -> Row:
        rows = [*map(self.row, parts)]
        form = Record(key, tuple(row.layout for row in rows), rebuild)
        return Row(ItemLayout.of(form), [array for row in rows for array in row.arrays])

    def _choice(self, choice: OneOf) -> Row:
        backend = self.backend
        rows = {tag: self.row(value) for tag, value in choice.alternatives.items()}
        for tag, row in rows.items():
            if row.layout.apart().codes == (tag,):  # It was read from a list that keeps it apart.
                rows[tag] = Row(row.layout.apart(), row.arrays)
        layout = layouts.common(backend, (row.layout for row in rows.values()))
        own = layout.kinds(backend)

        def staged(row: Row) -> list[Any]:
            pairs = zip(layout.conformed(backend, row), own, strict=True)
            return [columns.staged(backend, *pair, ()) for pair in pairs]

        chosen = staged(rows.pop(next(iter(rows))))
        for tag, row in rows.items():
            test = backend.truth(choice.tag == tag)
            chosen = [backend.select(test, *pair) for pair in zip(staged(row), chosen, strict=True)]
        return Row(layout, chosen)

    def _staged(self, value: Any) -> Row:
        if isinstance(value, Padded):
            return self._padded(value, False)
        if hasattr(type(value), "store") and value.is_nestable:
            self.copied(value)
            return self._nested(value.python_type, value.store)
        if hasattr(value, "is_scalar"):
            if not value.is_scalar:
                self.copied(value)
            plain = value.exported()
            is_padded = isinstance(plain, Padded)
            return self._padded(plain, True) if is_padded else self._leaf(plain, Meaning.NUMPY)
        refused: Row = value.refuse("putting it in a container of traced size")
        return refused

    def _padded(self, array: Padded, is_numpy: bool) -> Row:
        values, own = arrays.parts_of(array)
        rebuild = functools.partial(_padded_from, self.backend, is_numpy)
        axes = tuple(length is None for length in own)
        return self._record((Padded, values.shape, axes, is_numpy), [values, *own], rebuild)

    def _nested(self, kind: type, store: Store) -> Row:
        if store.room is None:
            raise StagingError(
                "A container with no bound on its size is put inside another one here. Pass "
                "`capacity=` to bound it."
            )
        store = store.straightened()
        store = store.fitted(store.layout, min(store.extent.most, store.room or 0))
        fixed = store.length if type(store.length) is int else None
        form = Nested(kind, store.layout, store.room or 0, fixed, is_ordered=store.is_ordered)
        return Row(ItemLayout.of(form), [store.length, store.serial, *store.columns])

    def _concrete(self, value: Any) -> Row:
        backend, kind = self.backend, type(value)
        if backend.owns(kind):
            if found := backend.as_padded(value):
                whole, own = found
                own = [n if n is None else scalars.to_int(backend, n) for n in own]
                axes = tuple(n is None for n in own)
                return self._record(
                    (Padded, backend.type_of(whole).shape, axes), [whole, *own], _cut
                )
            is_python = numbers.python_type(value, or_perhaps=True)
            return self._leaf(value, Meaning.PYTHON if is_python else Meaning.FRAMEWORK)
        if numbers.is_numeric(value, backend):
            if isinstance(value, sys.modules["numpy"].ndarray):
                self.copied(value)
            return self._leaf(sys.modules["numpy"].array(value), Meaning.NUMPY)
        if kind in ATOMS or kind is frozenset:
            return _constant((kind, value), value)
        is_short_list = kind is list and 0 < len(value) <= _MOST_FIELDS
        is_record = kind is dict and value and all(type(key) is str for key in value)
        if kind in NESTABLE and not (is_short_list or is_record or getattr(value, "maxlen", None)):
            self.copied(value)
            return self._nested(kind, self.store(kind, value.items() if kind is dict else value))
        parts = take_apart(value, backend, Changes())
        if parts is None or not self._is_data(value, parts.children.values()):
            return _constant(id(value), value)
        if parts.is_mutable:
            self.copied(value)
        key = list if is_short_list else (parts.structure, tuple(parts.children))
        return self._record(key, parts.children.values(), list if is_short_list else parts.rebuild)

    def _is_data(self, value: Any, children: Iterable[Any]) -> bool:
        """Whether an object is stored by its contents. Another is held by reference."""
        journals = log.journals()
        is_new = len(journals) > 1 and not journals[1].is_outer(value)
        if is_new or isinstance(value, tuple | list | dict) or dataclasses.is_dataclass(value):
            return True
        return any(state.session.backends.tracer(child) for child in children) and all(
            type(child) in ATOMS or numbers.is_numeric(child, self.backend) for child in children
        )


def _with_declaration(row: Row, value: Any) -> Row:
    """What is read back from the row is declared as `value` is."""
    declaration = declared.of(value)
    if declaration is None or declared.OF_CLASS in vars(type(value)):
        return row

    def rebuild(parts: Sequence[Any]) -> Any:
        return (
            declared.note(parts[0], declaration) if state.scope_depth else declaration.real(*parts)
        )

    return Row(
        ItemLayout.of(Record((declared, declaration.kind), (row.layout,), rebuild)), row.arrays
    )


def _sort_of(dtype: str) -> str:
    """Numbers share a column whatever their dtypes. Strings and random keys do not."""
    return "" if any(word in dtype for word in ("bool", "int", "float", "complex")) else dtype


def _constant(key: object, value: Any) -> Row:
    return Row(ItemLayout.of(Constant((Constant, key), value)), [])


def _padded_from(backend: Backend, is_numpy: bool, parts: Sequence[Any]) -> Any:
    values, *own = parts
    if not state.scope_depth:
        array = Padded(backend, values, own).to_python()
        return sys.modules["numpy"].asarray(array) if is_numpy else array
    array = arrays.of(backend, arrays.padding_of(backend).padded(values, own), own)
    return _numpy_arrays().adopt(backend, array) if is_numpy else array


def _cut(parts: Sequence[Any]) -> Any:
    whole, *own = parts
    return whole[tuple(map(slice, own))]


def decode(backend: Backend, row: Row, made: Callable[[Any], None] = _ignore) -> Any:
    """`made` is told of each mutable object, which is a copy."""
    layout = row.layout
    tag, parts = layout.split(backend, row.arrays)
    values = [_value(backend, *pair, made) for pair in zip(layout.forms, parts, strict=True)]
    if len(values) < 2:
        # An empty container is read only on a path that fails a check, or that is never taken.
        return values[0] if values else numbers.as_number(backend, scalars.to_int(backend, 0))
    alternatives = dict(zip(layout.codes, values, strict=True))
    return OneOf(backend, tag, alternatives, "this item", Location.current())


def _value(backend: Backend, form: Form, own: list[Any], made: Callable[[Any], None]) -> Any:
    if isinstance(form, Constant):
        return form.value
    if isinstance(form, Leaf):
        if form.meaning is Meaning.NUMPY:
            value = _numpy_arrays().adopt(backend, own[0])
            if not value.is_scalar:
                made(ArrayItem(value, own[0]))
            return value
        return numbers.as_number(backend, own[0]) if form.meaning is Meaning.PYTHON else own[0]
    if isinstance(form, Nested):
        kind = cast(type, form.key)
        value = CLASSES[kind](backend, nested_store(backend, form, own), kind())
    else:
        assert isinstance(form, Record)
        value = form.rebuild([decode(backend, row, made) for row in form.split(backend, own)])
    if kinds.is_staged_array(value):
        made(ArrayItem(value, None))
    elif not isinstance(value, tuple | Padded) and not backend.owns(type(value)):
        made(log.made(value))
    return value


def nested_store(backend: Backend, form: Nested, own: Sequence[Any]) -> Store:
    length, serial, *inner = own
    length, extent = length if form.fixed is None else form.fixed, Extent(form.room, object())
    return Store(
        backend, form.items, tuple(inner), length, extent, form.room, 0, serial, form.is_ordered
    )
