"""A growing container as a compiled program returns it, and as ordinary Python again."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections import deque
from collections.abc import Sequence
from typing import Any, cast

from converter.backends.protocol import Backend
from converter.runtime.values import outlines
from converter.runtime.values.growing import search_trees
from converter.runtime.values.growing.arrays import Padded
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.growing.items import CLASSES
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
from converter.runtime.values.number import scalars
from converter.runtime.values.outlines import Outline
from converter.runtime.values.packed import Packed, packed_class


class PackedContainer(Packed):
    """Its `tag` is the length. Its arrays are the serial number, and then the columns."""

    __slots__ = ()
    layout: ItemLayout
    most: int
    is_ordered: bool
    #: An empty container of the same type, with the same settings.
    model: Any

    @classmethod
    def outline(cls) -> Outline:
        return _outline_of_rows(cls.backend, cls.model, cls.layout, 0)

    def unpacked(self) -> Any:
        serial, *made = self.arrays
        length, serial = (scalars.to_int(self.backend, n) for n in (self.tag, serial))
        extent, layout = Extent(self.most, object()), self.layout
        store = Store(self.backend, layout, tuple(made), length, extent, self.most, 0, serial)
        store = store.but(is_ordered=self.is_ordered)
        return CLASSES[type(self.model)](self.backend, store, self.model)

    def to_python(self) -> Any:
        if shape := tuple(self.tag.shape):  # Under `vmap` each lane has its own.
            lanes = ((self.tag[i], tuple(a[i] for a in self.arrays)) for i in range(shape[0]))
            return [type(self)(*lane).to_python() for lane in lanes]
        items = _items(self.backend, self.layout, self.arrays[1:], int(self.tag))
        return ordinary(self.model, items)

    def __bool__(self) -> bool:
        raise TypeError("This result has a traced length. Pass it to `converter.to_python`.")


def packed(store: Store, model: Any) -> PackedContainer:
    backend, store, name = store.backend, store.straightened(), type(model).__name__
    members = {
        "backend": backend,
        "label": name,
        "layout": store.layout,
        "most": min(store.extent.most, store.room or 0),
        "is_ordered": store.is_ordered,
        "model": model,
    }
    plain = dataclasses.replace(backend.type_of(0), weak=False)
    length, serial = (backend.cast(n, plain) for n in (store.length, store.serial))
    made = [store.dense(number) for number in range(len(store.columns))]
    result: PackedContainer = packed_class(PackedContainer, name, "length", members)(
        length, (serial, *made)
    )
    return result


def _on_host(array: Any) -> Any:
    return sys.modules["numpy"].asarray(array.detach().cpu() if hasattr(array, "detach") else array)


def _items(backend: Backend, layout: ItemLayout, made: Sequence[Any], count: int) -> list[Any]:
    if not count:
        return []
    tag, parts = layout.split(backend, made)
    by_code = {
        code: _values(backend, form, own, count)
        for code, form, own in zip(layout.codes, layout.forms, parts, strict=True)
    }
    if tag is None:
        return next(iter(by_code.values()), [None] * count)
    # A row that is not in use may have any tag.
    codes = _on_host(tag)[:count].tolist()
    return [by_code[code][at] if code in by_code else None for at, code in enumerate(codes)]


def _values(backend: Backend, form: Form, own: list[Any], count: int) -> list[Any]:
    if isinstance(form, Constant):
        return [form.value] * count
    if isinstance(form, Leaf):
        if form.meaning is Meaning.FRAMEWORK:
            return list(own[0][:count])
        rows = _on_host(own[0])[:count]
        return list(rows.tolist() if form.meaning is Meaning.PYTHON else rows.copy())
    if isinstance(form, Nested):
        model = cast(type, form.key)()
        return [
            ordinary(model, _items(backend, form.items, [a[at] for a in own[2:]], length))
            for at, length in enumerate(_on_host(own[0])[:count].tolist())
        ]
    assert isinstance(form, Record)
    fields = [_items(backend, layout, made, count) for layout, made in form.split(backend, own)]
    return [form.rebuild([field[at] for field in fields]) for at in range(count)]


def ordinary(model: Any, items: list[Any]) -> Any:
    """A container like the empty one `model`, from the items of its store."""
    if type(model) in (list, tuple, deque):
        return model + type(model)(items)
    pairs = {_hashable(key): value for key, value in search_trees.in_order(items)}
    if not isinstance(model, dict):
        return type(model)(iter(pairs))
    made = copy.copy(model)
    for key, value in pairs.items():
        made[key] = value
    return made


def _hashable(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple.__new__(type(key), map(_hashable, key))
    return _on_host(key).item() if hasattr(key, "dtype") else key


def _outline_of_rows(backend: Backend, model: Any, layout: ItemLayout, start: int) -> Outline:
    """From `start` on, the arrays are the length, the serial number and the columns."""
    count = len(layout.kinds(backend))
    item = _outline_of_item(backend, Row(layout, list(range(count))))
    return ["rows", outlines.name_of(model), start, start + 2, start + 2 + count, item]


def _outline_of_item(backend: Backend, row: Row) -> Outline:
    """The row has the position of each array."""
    tag, parts = row.layout.split(backend, row.arrays)
    found = [_outline_of_form(backend, *pair) for pair in zip(row.layout.forms, parts, strict=True)]
    if tag is None:
        return found[0] if found else outlines.of_constant(None)
    return ["choice", tag, dict(zip(row.layout.codes, found, strict=True))]


def _outline_of_form(backend: Backend, form: Form, own: list[int]) -> Outline:
    if isinstance(form, Constant):
        return outlines.of_constant(form.value)
    if isinstance(form, Leaf):
        return [("number", "numpy", "array")[form.meaning], own[0]]
    if isinstance(form, Nested):
        return _outline_of_rows(backend, cast(type, form.key)(), form.items, own[0])
    assert isinstance(form, Record)
    fields = [_outline_of_item(backend, row) for row in form.split(backend, own)]
    if isinstance(form.key, tuple) and form.key[0] is Padded:
        return ["cut", fields[0], fields[1:]]
    return outlines.of_record(form.rebuild([None] * len(fields)), fields)
