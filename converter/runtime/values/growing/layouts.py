"""The forms that a container's items take, and the flat arrays that stand for one item.

An item that takes several forms, such as a number or None, has a tag and the arrays of every form.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import StagingError
from converter.python.origins import HEAP_TYPE
from converter.runtime.core import checks
from converter.runtime.core.capacity import CapacityExceeded
from converter.runtime.core.session import state
from converter.runtime.values import widened
from converter.runtime.values.growing import columns
from converter.runtime.values.growing.columns import Shape
from converter.runtime.values.number import numbers, ranges

_MOST_FORMS = 64


def _lasting_hash(key: Hashable) -> int:
    """For plain keys it is the same in every process, so that a compiler's cache on disk hits."""
    if isinstance(key, tuple):
        return hash(tuple(map(_lasting_hash, key)))
    is_builtin = type(key) is type and not key.__flags__ & HEAP_TYPE
    if type(key) in (str, bytes) or key is None or is_builtin or key is Constant:
        return int.from_bytes(hashlib.blake2b(ascii(key).encode(), digest_size=7).digest())
    return hash(key)


class Meaning(enum.IntEnum):
    """What a number or an array stands for. Of two that meet, the greater holds."""

    PYTHON = 0
    NUMPY = 1
    FRAMEWORK = 2


def index_type(backend: Backend) -> ArrayType:
    return backend.type_of(0)


@dataclass(frozen=True)
class Form:
    #: Forms with one key are merged into one.
    key: Hashable

    def kinds(self, backend: Backend) -> list[ArrayType]:
        return []

    def common(self, backend: Backend, other: Any) -> Form:
        return self

    def conformed(self, backend: Backend, old: Any, arrays: list[Any], lead: Shape) -> list[Any]:
        """The arrays of items of the form `old`, as those of this form."""
        return []


@dataclass(frozen=True)
class Constant(Form):
    """None, a string, or any other object that is held by reference."""

    value: Any = field(compare=False)


@dataclass(frozen=True)
class Leaf(Form):
    kind: ArrayType
    meaning: Meaning
    #: The caller's own numbers have this form, so one of another type must take a form of its own.
    is_exact: bool = False

    def differs_from(self, other: Leaf) -> bool:
        if state.session.is_numba and self.is_exact and self.kind.dtype == "float64":
            return other.meaning > self.meaning or "complex" in other.kind.dtype  # Numba casts it.
        return (self.kind.dtype, self.meaning) != (other.kind.dtype, other.meaning)

    def kinds(self, backend: Backend) -> list[ArrayType]:
        return [self.kind]

    def common(self, backend: Backend, other: Leaf) -> Form:
        exact, rest = (self, other) if self.is_exact else (other, self)
        if exact.is_exact and exact.differs_from(rest):
            raise StagingError("This mixes numbers of several types in a long list.")
        shape = self.kind.shape
        if shape != other.kind.shape:
            pairs = zip(shape or (), other.kind.shape or (), strict=True)
            shape = tuple(size if size == twin else None for size, twin in pairs)
        kinds = [dataclasses.replace(leaf.kind, shape=shape) for leaf in (self, other)]
        meaning = max(self.meaning, other.meaning)
        return Leaf(self.key, backend.promote(*kinds), meaning, exact.is_exact)

    def conformed(self, backend: Backend, old: Any, arrays: list[Any], lead: Shape) -> list[Any]:
        column = columns.converted(backend, arrays[0], self.kind, lead)
        if self.kind.dtype == "float64" and old.kind.dtype == "int64" and not lead:
            is_python = numbers.python_type(arrays[0]) is int
            span = ranges.of(backend, arrays[0]) if is_python else (0, 2**63)
            if columns.is_on_host(column):
                if type(column) is int and float(column) != column:
                    widened.require_exact(backend, backend.cast(float(column), self.kind), True)
            elif max(map(abs, span)) > 2**53:
                widened.require_exact(backend, column, True)
        return [column]


@dataclass(frozen=True)
class Record(Form):
    """A tuple, a short list, or an object with named fields."""

    fields: tuple[ItemLayout, ...]
    rebuild: Callable[[list[Any]], Any] = field(compare=False)

    def kinds(self, backend: Backend) -> list[ArrayType]:
        return [kind for layout in self.fields for kind in layout.kinds(backend)]

    def common(self, backend: Backend, other: Record | Nested) -> Form:
        if isinstance(other, Nested) or len(other.fields) != len(self.fields):
            return self.as_nested(backend).common(backend, other)
        fields = [a.common(backend, b) for a, b in zip(self.fields, other.fields, strict=True)]
        return dataclasses.replace(self, fields=tuple(fields))

    def as_nested(self, backend: Backend) -> Nested:
        size = len(self.fields)
        return Nested(list, common(backend, self.fields), size, fixed=size)

    def split(self, backend: Backend, arrays: Sequence[Any]) -> list[Row]:
        rest = iter(arrays)
        return [Row(layout, _take(rest, layout.kinds(backend))) for layout in self.fields]

    def conformed(self, backend: Backend, old: Any, arrays: list[Any], lead: Shape) -> list[Any]:
        pairs = zip(self.fields, old.split(backend, arrays), strict=True)
        return [array for layout, row in pairs for array in layout.conformed(backend, row, lead)]


@dataclass(frozen=True)
class Nested(Form):
    """A growing container inside another. Its arrays: a length, a serial number, and columns."""

    items: ItemLayout
    room: int
    #: The length, if it is the same static one in every item.
    fixed: int | None = None
    #: `room` is a capacity, which is checked whenever an item is stored.
    is_limited: bool = False
    is_ordered: bool = True

    def kinds(self, backend: Backend) -> list[ArrayType]:
        inner = [columns.with_lead(kind, (self.room,)) for kind in self.items.kinds(backend)]
        return [index_type(backend), index_type(backend), *inner]

    def common(self, backend: Backend, other: Record | Nested) -> Form:
        other = other.as_nested(backend) if isinstance(other, Record) else other
        limits = [form.room for form in (self, other) if form.is_limited]
        return Nested(
            self.key,
            self.items.common(backend, other.items),
            max(limits or [self.room, other.room]),
            self.fixed if self.fixed == other.fixed else None,
            bool(limits),
            self.is_ordered and other.is_ordered,
        )

    def conformed(self, backend: Backend, old: Any, arrays: list[Any], lead: Shape) -> list[Any]:
        kinds, index = self.items.kinds(backend), index_type(backend)
        if isinstance(old, Record):
            room = len(old.fields)
            rows = [self.items.conformed(backend, row, lead) for row in old.split(backend, arrays)]
            length, serial = (columns.filled(backend, n, index, lead) for n in (room, 0))
            inner = [
                columns.stacked(backend, [row[at] for row in rows], kind, lead)
                for at, kind in enumerate(kinds)
            ]
        else:
            room, (length, serial, *inner) = old.room, arrays
            inner = self.items.conformed(backend, Row(old.items, inner), (*lead, room))
        if room > self.room:
            length = longest = columns.staged(backend, length, index, lead)
            for _ in lead:
                longest = backend.apply("max", longest)
            error = CapacityExceeded.of("a container inside another", self.room)
            checks.require(backend, longest > self.room, error)
            length = backend.apply("minimum", length, self.room)
        pairs = zip(inner, kinds, strict=True)
        inner = [columns.resized(backend, *pair, lead, room, self.room) for pair in pairs]
        return [length, serial, *inner]


def _take(arrays: Iterator[Any], kinds: Sequence[ArrayType]) -> list[Any]:
    return list(itertools.islice(arrays, len(kinds)))


class Row(NamedTuple):
    """One item as arrays. With leading axes on the arrays, many items."""

    layout: ItemLayout
    arrays: list[Any]


@dataclass(frozen=True)
class ItemLayout:
    """Every form that an item may take. With none, there is no item yet."""

    forms: tuple[Form, ...] = ()
    #: The value of the tag for each form. It depends on the form's key alone.
    codes: tuple[int, ...] = ()

    @staticmethod
    def of(form: Form) -> ItemLayout:
        # By a hash, so that a container that one program returns can be passed to another.
        return ItemLayout((form,), (_lasting_hash(form.key) % 2**31,))

    def kinds(self, backend: Backend) -> list[ArrayType]:
        tag = [index_type(backend)] * (len(self.forms) > 1)
        return tag + [kind for form in self.forms for kind in form.kinds(backend)]

    def common(self, backend: Backend, other: ItemLayout) -> ItemLayout:
        if self == other:
            return self
        if self._must_leave(other):
            other = other.apart()
        elif other._must_leave(self):
            return self.apart().common(backend, other)
        forms = dict(zip(self.codes, self.forms, strict=True))
        for code, form in zip(other.codes, other.forms, strict=True):
            forms[code] = forms[code].common(backend, form) if code in forms else form
        if len(forms) > _MOST_FORMS:
            raise StagingError(
                f"The size of this container is traced, and its items take more than {_MOST_FORMS} "
                "forms: different strings, objects or shapes. Store an index for each instead."
            )
        codes = sorted(forms)
        return ItemLayout(tuple(forms[code] for code in codes), tuple(codes))

    def exact(self) -> ItemLayout:
        """For numbers, and tuples of them, that no other item may widen."""
        (form,) = self.forms
        if isinstance(form, Record):
            fields = tuple(layout.exact() for layout in form.fields)
            return ItemLayout.of(dataclasses.replace(form, fields=fields))
        assert isinstance(form, Leaf)
        return ItemLayout.of(dataclasses.replace(form, is_exact=True))

    @property
    def is_exact(self) -> bool:
        fields = (field for f in self.forms if isinstance(f, Record) for field in f.fields)
        return any(isinstance(f, Leaf) and f.is_exact for f in self.forms) or any(
            field.is_exact for field in fields
        )

    def apart(self) -> ItemLayout:
        """A lone number's, under a key that no other type of number has. Any other stays."""
        form = self.forms[0] if len(self.forms) == 1 else None
        if not isinstance(form, Leaf) or form.kind.shape != ():
            return self
        key = "number", form.kind.dtype, int(form.meaning)
        return ItemLayout.of(dataclasses.replace(form, key=key))

    def _must_leave(self, other: ItemLayout) -> bool:
        """Whether `other` is a number that would widen an exact form of this one, or be widened."""
        if len(other.forms) != 1 or not isinstance(new := other.forms[0], Leaf):
            return False
        own = (form for form in self.forms if isinstance(form, Leaf) and form.key == new.key)
        return any(form.is_exact and form.differs_from(new) for form in own)

    def split(self, backend: Backend, arrays: Sequence[Any]) -> tuple[Any, list[list[Any]]]:
        """The tag, or None if there is no need of one, and the arrays of each form."""
        rest = iter(arrays)
        tag = next(rest) if len(self.forms) > 1 else None
        return tag, [_take(rest, form.kinds(backend)) for form in self.forms]

    def conformed(self, backend: Backend, row: Row, lead: Shape = ()) -> list[Any]:
        """The arrays of `row` in this layout, which has all its forms."""
        old = row.layout
        if old == self:
            return list(row.arrays)
        if len(self.forms) > 1 and set(old.apart().codes) <= set(self.codes):
            old = old.apart()
        tag, parts = old.split(backend, row.arrays)
        known = {
            code: (form, own) for code, form, own in zip(old.codes, old.forms, parts, strict=True)
        }
        if tag is None:
            tag = columns.filled(backend, (old.codes or self.codes)[0], index_type(backend), lead)
        arrays = [tag] * (len(self.forms) > 1)
        for code, form in zip(self.codes, self.forms, strict=True):
            if code in known:
                arrays += form.conformed(backend, *known[code], lead)
            else:
                arrays += [columns.filled(backend, False, k, lead) for k in form.kinds(backend)]
        return arrays

    def with_nested(self, change: Callable[[tuple[Any, ...], Nested], Nested]) -> ItemLayout:
        """A copy in which `change` has been applied to each nested form, given its path."""

        def visit(layout: ItemLayout, path: tuple[Any, ...]) -> ItemLayout:
            return ItemLayout(tuple(changed(f, (*path, f.key)) for f in layout.forms), layout.codes)

        def changed(form: Form, path: tuple[Any, ...]) -> Form:
            if isinstance(form, Record):
                fields = [visit(layout, (*path, at)) for at, layout in enumerate(form.fields)]
                return dataclasses.replace(form, fields=tuple(fields))
            if isinstance(form, Nested):
                return change(path, dataclasses.replace(form, items=visit(form.items, path)))
            return form

        return visit(self, ())


def common(backend: Backend, layouts: Iterable[ItemLayout]) -> ItemLayout:
    return functools.reduce(lambda a, b: a.common(backend, b), layouts, ItemLayout())
