"""A structured array, or one record, as a staged array for each field.

Each is a view wherever the whole would be, so aliases and merges need no rules of their own.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from converter.errors import StagingError
from converter.runtime.core.context import Runtime
from converter.runtime.library.containers import stacking
from converter.runtime.library.numpy import calls, creation, indexing, methods, views
from converter.runtime.library.tabular.columnar import Columnar, accepts
from converter.runtime.library.tabular.fields import Leaf, RecordType, record_type, type_of
from converter.runtime.values import kinds, sequences
from converter.runtime.values.growing import layouts
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.framework import Framework, is_static
from converter.runtime.values.numpy_array.operands import as_staged, framework_among, operand_of

#: By a function of NumPy's. Each takes the call's arguments, and may give NotImplemented.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
_STAGED = frozenset("""
    __getitem__ __len__ __setitem__ argsort copy dtype item itemsize ndim reshape shape size sort
    tolist view
""".split())  # fmt: skip
_NOT_ROWS = (
    "This makes a structured array of traced values, which needs a list of tuples with one item "
    "for each field. Make it with `np.zeros`, and assign its fields."
)


class Records(Columnar):
    is_mergeable = True
    what = "a structured array"
    advice = 'Work on its fields, as in `a["x"]`.'
    type: RecordType
    #: One for each leaf. None for one that holds no numbers.
    columns: tuple[NumpyArray | None, ...]

    def __init__(self, kind: RecordType, columns: Sequence[NumpyArray | None]) -> None:
        backend = next(column for column in columns if column is not None).backend
        vars(self).update(backend=backend, type=kind, columns=tuple(columns))

    @staticmethod
    def copy_of(framework: Framework, real: Any) -> Records | None:
        """Of a real array or record, all of whose fields hold numbers."""
        kind = type_of(real)
        if kind is None or not all(leaf.is_numeric for leaf in kind.leaves):
            return None
        return Records(kind, [as_staged(framework, leaf.of(real)) for leaf in kind.leaves])

    @staticmethod
    def of_rows(framework: Framework, kind: RecordType, rows: Any) -> Records:
        """`np.array(rows, dtype)` for a list, all of whose fields hold numbers."""
        if type(rows) is list and not framework_among(rows):
            made = Records.copy_of(framework, np.array(rows, kind.dtype))
            assert made is not None
            return made
        columns: list[Any]
        if type(rows) is list and all(isinstance(row, tuple | Records | np.void) for row in rows):
            columns = [
                list(c) for c in zip(*(spread(kind.dtype, row) for row in rows), strict=True)
            ]
        else:
            columns = _columns_of(kind, rows)
        pairs = list(zip(kind.leaves, columns, strict=True))
        arrays = [creation.array(framework, column, leaf.dtype) for leaf, column in pairs]
        if any(a.shape[1:] != leaf.shape for a, (leaf, _) in zip(arrays, pairs, strict=True)):
            raise StagingError(_NOT_ROWS)
        return Records(kind, arrays)

    @property
    def python_type(self) -> Any:  # type: ignore[override]
        return self.type.kind

    @property
    def has_own_attributes(self) -> bool:  # type: ignore[override]
        return self.type.has_attributes

    def merge_family(self) -> Hashable:
        return self.type, self.ndim

    def numeric(self) -> list[tuple[Leaf, NumpyArray]]:
        pairs = zip(self.type.leaves, self.columns, strict=True)
        return [(leaf, column) for leaf, column in pairs if column is not None]

    def every(self, use: str) -> list[tuple[Leaf, NumpyArray]]:
        for leaf in self.type.leaves:
            if not leaf.is_numeric:
                self.refuse(f"{use}, whose field `{'.'.join(leaf.path)}` is {leaf.dtype},")
        return self.numeric()

    def mapped(self, change: Callable[[Leaf, NumpyArray], Any], is_scalar: bool = False) -> Records:
        pairs = zip(self.type.leaves, self.columns, strict=True)
        columns = [None if column is None else change(leaf, column) for leaf, column in pairs]
        return Records(self.type.like(self.dtype, is_scalar), columns)

    @property
    def framework(self) -> Framework:
        return self.numeric()[0][1].framework

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        leaf, column = self.numeric()[0]
        return column.ndim - len(leaf.shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.numeric()[0][1].shape[: self.ndim]

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    # Fields

    def _field(self, name: str | list[str]) -> Any:
        """A view, with no axes for a number in a record."""
        dtype = np.empty(0, self.dtype)[name].dtype  # With NumPy's errors.
        names = [name] if isinstance(name, str) else name
        pairs = list(zip(self.type.leaves, self.columns, strict=True))
        chosen = [pair for each in names for pair in pairs if pair[0].path[0] == each]
        if all(column is None for _, column in chosen):  # So is one that is asked for by its title.
            self.refuse(f"the field `{name}`, which is {dtype},")
        if dtype.names is None:
            return chosen[0][1]
        return Records(self.type.like(dtype, self.type.is_scalar), [pair[1] for pair in chosen])

    def _name(self, index: Any) -> str | list[str] | None:
        if self.type.is_scalar and isinstance(index, int | np.integer):
            return (self.dtype.names or ())[index]
        is_names = type(index) is list and index and all(isinstance(n, str) for n in index)
        return index if isinstance(index, str) or is_names else None

    def attribute(self, name: str) -> Any:
        """Numba lets any structured array have its fields as attributes."""
        if hasattr(self.python_type, name):
            return getattr(self, name) if name in _STAGED else self.refuse(f"`.{name}`")
        if name in (self.dtype.names or ()):
            return self[name]
        raise AttributeError(f"the structured array has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in (self.dtype.names or ()) or hasattr(self.python_type, name):
            self.refuse(f"assigning to `.{name}`")
        self[name] = value

    # Items

    def __getitem__(self, index: Any) -> Any:
        if (name := self._name(index)) is not None:
            field = self._field(name)
            is_number = self.type.is_scalar and type(field) is NumpyArray and not field.ndim
            return field[()] if is_number else field
        parts = self._parts(index)
        first = self.numeric()[0]
        subscript = indexing.Subscript(first[1], _for(first[0], parts))
        leading = subscript.parts[: self.ndim]
        positions = [part.value for part in leading if type(part) is indexing.Position]
        is_item = len(positions) == len(parts) == self.ndim and not _has_ellipsis(parts)
        if is_item and all(column.layout is not None for _, column in self.numeric()):
            return self.at(positions)  # The positions are checked once.
        return self.mapped(lambda leaf, c: indexing.get_item(c, _for(leaf, parts)), is_item)

    def _parts(self, index: Any) -> tuple[Any, ...]:
        if self.type.is_scalar and index is not ... and type(index) is not tuple:
            self.refuse("choosing a field by a traced value")
        parts = index if type(index) is tuple else (index,)
        if sum(part is not None and part is not ... for part in parts) > self.ndim:
            raise IndexError(f"too many indices for array: array is {self.ndim}-dimensional")
        return parts

    def at(self, positions: Sequence[Any]) -> Records:
        """For positions that are in range."""

        def view(_: Leaf, column: NumpyArray) -> NumpyArray:
            assert column.layout is not None
            return column.viewed(column.layout.at(positions))

        return self.mapped(view, len(positions) == self.ndim)

    def __setitem__(self, index: Any, value: Any) -> None:
        if (name := self._name(index)) is None:
            return self._assign(self._parts(index), value)
        field = self._field(name)
        if type(field) is Records:
            field._assign((...,), value)
        elif field is not value:  # As at the end of `a["x"] += change`.
            indexing.set_item(field, ... if field.ndim else (), value)

    def _assign(self, parts: tuple[Any, ...], value: Any) -> None:
        """Fields are matched by their position, as in NumPy."""
        targets, value = self.every("assigning a whole record"), kinds.current(value)
        if type(value) is list:
            value = Records.of_rows(self.framework, record_type(self.dtype, np.ndarray), value)
        value = Records.copy_of(self.framework, value) or value if type_of(value) else value
        if type(value) is Records:
            sources = value.every("assigning a whole record")
            if [_form(leaf) for leaf, _ in sources] != [_form(leaf) for leaf, _ in targets]:
                self.refuse("assigning records that have other fields")
            items = [views.dense_copy(column, "C") for _, column in sources]
        elif isinstance(value, tuple):
            items = list(spread(self.dtype, value))
        elif operand_of(self.framework, value).shape:
            self.refuse("assigning an array that has no fields")
        else:
            items = [value] * len(targets)
        for (leaf, column), item in zip(targets, items, strict=True):
            indexing.set_item(column, _for(leaf, parts), item)

    def length(self) -> Any:
        if self.type.is_scalar:
            return len(self.dtype.names or ())
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __len__(self) -> int:
        return operator.index(self.length())

    def rows(self) -> sequences.Rows:
        if self.type.is_scalar or not self.ndim:
            self.refuse("a staged loop over the fields of a record")
        rows: Any = self.numeric()[0][1].rows()
        return Positions(rows.positions, self._row)

    def _row(self, position: Any) -> Records:
        if any(column.layout is None for _, column in self.numeric()):
            row: Records = self[position]
            return row
        if type(position) is not int:
            position = self.framework.astype(self.framework.layer.imported(position), np.intp)
        return self.at([position])

    def unrolled(self) -> tuple[Any, ...] | None:
        return tuple(self[at] for at in range(len(self))) if self.type.is_scalar else None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unrolled() or sequences.Cursor(self.rows(), self.backend))

    # Methods

    def copy(self) -> Records:
        self.every("a copy")
        return self.mapped(lambda _, column: views.dense_copy(column, "C"), self.type.is_scalar)

    def __copy__(self, memo: Any = None) -> Records:
        return self.copy()

    __deepcopy__ = __copy__

    def reshape(self, *shape: Any) -> Records:
        sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        framework = self.framework
        return self.mapped(lambda leaf, c: views.reshape(framework, c, (*sizes, *leaf.shape)))

    def view(self, kind: Any = np.ndarray) -> Records:
        if self.type.is_scalar or kind is not np.recarray and kind is not np.ndarray:
            self.refuse("this `view`")
        dtype = np.empty(0, self.dtype).view(kind).dtype
        return Records(record_type(dtype, kind), self[...].columns)

    def item(self) -> tuple[Any, ...]:
        if self.ndim or any(len(leaf.path) > 1 or leaf.shape for leaf in self.type.leaves):
            self.refuse("this `item`")
        return tuple(methods.as_python_number(column) for _, column in self.every("`item`"))

    def tolist(self) -> Any:
        if not is_static(self.shape):
            self.refuse("`tolist` of a traced length")
        return [self.at([at]).tolist() for at in range(len(self))] if self.ndim else self.item()

    def argsort(self, *, kind: Any = None, order: Any = None) -> Any:
        """Ties go by the other fields, and then keep their order."""
        first = [order] if isinstance(order, str) else list(order or ())
        np.empty(0, self.dtype).sort(kind=kind, order=first or None)  # For its errors.
        pairs = self.every("sorting")
        if self.ndim != 1 or any(leaf.shape for leaf, _ in pairs):
            self.refuse("sorting with more than one axis")
        pairs.sort(key=lambda pair: (first + [pair[0].path[0]]).index(pair[0].path[0]))
        return calls.by_name(self.framework, "lexsort", [column for _, column in reversed(pairs)])

    def sort(self, **options: Any) -> None:
        self[...] = self[self.argsort(**options)]

    def numpy_call(self, runtime: Runtime, function: Any, args: Any, kwargs: Any) -> Any:
        rule, result = FUNCTIONS.get(function), NotImplemented
        if rule and args and accepts(rule, args, kwargs):
            if (args[0] is self) != (function is np.concatenate):
                result = rule(*args, **kwargs)
        return self.passed_to(function, args, kwargs) if result is NotImplemented else result


def _columns_of(kind: RecordType, rows: Any) -> list[Any]:
    """For a list of traced length."""
    store = getattr(rows, "store", None)
    form, *others = store and store.layout.forms or [None]
    is_flat = all(len(leaf.path) == 1 for leaf in kind.leaves)
    if (
        store is None
        or others
        or not is_flat
        or type(form) is not layouts.Record
        or form.key is list
    ):
        raise StagingError(_NOT_ROWS)
    if len(form.fields) != len(kind.leaves):
        raise StagingError(_NOT_ROWS)
    fields = form.split(store.backend, store.columns)
    return [stacking.stacked(store.but(layout=f.layout, columns=tuple(f.arrays))) for f in fields]


def _has_ellipsis(parts: tuple[Any, ...]) -> bool:
    return any(part is ... for part in parts)


def _for(leaf: Leaf, parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """The index into a field. It gives a view, even of one item."""
    return (*parts, *[slice(None)] * len(leaf.shape)) if _has_ellipsis(parts) else (*parts, ...)


def _form(leaf: Leaf) -> Hashable:
    return len(leaf.path), leaf.shape


def spread(dtype: np.dtype[Any], value: Any) -> Iterator[Any]:
    """What a tuple or a record has for each leaf."""
    if dtype.names is None:
        yield value
        return
    if type(value) is Records and value.type.is_scalar or isinstance(value, np.void):
        value = tuple(cast(Any, value))
    items = value if isinstance(value, tuple) else [value] * len(dtype.names)
    if len(items) != len(dtype.names):
        raise ValueError(
            f"could not assign tuple of length {len(items)} to structure with "
            f"{len(dtype.names)} fields."
        )
    for name, item in zip(dtype.names, items, strict=True):
        yield from spread(dtype[name], item)
