"""What the type of a structured array says: its class, and the arrays that its fields are."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Leaf(NamedTuple):
    """A field that has no fields that are followed."""

    path: tuple[str, ...]
    dtype: np.dtype[Any]
    #: The axes that it adds to those of the array.
    shape: tuple[int, ...]
    offset: int

    @property
    def is_numeric(self) -> bool:
        dtype = self.dtype
        return dtype.char in "?bBhHiIlLqQefdFD" and dtype.isnative

    def of(self, array: Any) -> NDArray[Any]:
        """A view of a real array."""
        view: NDArray[Any] = np.asarray(array)
        for name in self.path:
            view = view[name]
        return view


@dataclasses.dataclass(frozen=True, eq=False)
class RecordType:
    """`record_type` makes one of each, so that a merge can compare them by identity."""

    dtype: np.dtype[Any]
    #: `ndarray` or `recarray`, or for one record `void` or `record`.
    kind: type
    leaves: tuple[Leaf, ...]

    @property
    def is_scalar(self) -> bool:
        return issubclass(self.kind, np.void)

    @property
    def has_attributes(self) -> bool:
        return self.kind in (np.recarray, np.record)

    def like(self, dtype: np.dtype[Any], is_scalar: bool) -> RecordType:
        if self.has_attributes:
            return record_type(
                np.dtype((np.record, dtype)), np.record if is_scalar else np.recarray
            )
        return record_type(dtype, dtype.type if is_scalar else np.ndarray)


def record_type(dtype: np.dtype[Any], kind: Any) -> RecordType:
    scalar: Any = dtype.type  # Dtypes that differ only in this are equal.
    return _record_type(dtype, scalar, kind)


@functools.cache
def _record_type(dtype: np.dtype[Any], _: Any, kind: Any) -> RecordType:
    return RecordType(dtype, kind, tuple(_leaves(dtype, (), 0)))


def type_of(value: Any) -> RecordType | None:
    """For a real structured array or record that has a field of numbers, and no objects."""
    if type(value) not in (np.ndarray, np.recarray, np.void, np.record):
        return None
    if not value.dtype.names or value.dtype.hasobject:
        return None
    found = record_type(value.dtype, type(value))
    return found if any(leaf.is_numeric for leaf in found.leaves) else None


def _leaves(dtype: np.dtype[Any], path: tuple[str, ...], offset: int) -> Iterator[Leaf]:
    if not dtype.names:
        yield Leaf(path, dtype.base, dtype.shape, offset)
    for name in dtype.names or ():
        assert dtype.fields is not None
        field, start = dtype.fields[name][:2]
        yield from _leaves(field, (*path, name), offset + start)
