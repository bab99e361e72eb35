"""A structured array as one input for each field, and as itself again among the results."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.protocol import Backend
from converter.guards.paths import Fact, Node
from converter.runtime.library.tabular import columnar
from converter.runtime.library.tabular.fields import Leaf, RecordType
from converter.runtime.library.tabular.records import Records

Array = NDArray[Any]


@dataclasses.dataclass(frozen=True)
class RecordPacking:
    type: RecordType
    classes: Sequence[Any] = ()

    @property
    def fact(self) -> Fact:
        return Fact(f"a {self.type.kind.__name__} of {self.type.dtype}", self.type)

    @property
    def suffixes(self) -> Sequence[str]:
        leaves = (leaf for leaf in self.type.leaves if leaf.is_numeric)
        return ["".join(f"[{name!r}]" for name in leaf.path) for leaf in leaves]

    def columns(self, value: Any) -> tuple[Array, ...]:
        kind = self.type
        if value.dtype is not kind.dtype:
            if value.dtype != kind.dtype or value.dtype.type is not kind.dtype.type:
                raise TypeError
        return tuple([leaf.of(value) for leaf in kind.leaves if leaf.is_numeric])

    def stand_in(self, backend: Backend, node: Node, columns: Sequence[Any]) -> Records:
        columnar.follow(self.type.kind)
        rest = iter(columns)
        return Records(self.type, [next(rest) if f.is_numeric else None for f in self.type.leaves])


def as_field(
    whole: Array | None, kind: RecordType, leaf: Leaf, items: Array
) -> tuple[Array, Array]:
    """A new structured array, unless there is one already, and its field with these items."""
    if whole is None:
        shape = items.shape[: items.ndim - len(leaf.shape)]
        whole = np.zeros(shape, kind.dtype)
    field = leaf.of(whole)
    field[...] = items
    return whole, field


def assembled(kind: RecordType, fields: Sequence[Array], known: Sequence[Any]) -> Any:
    """The array or record that has these fields. It may be one of the `known`."""
    leaves = [leaf for leaf in kind.leaves if leaf.is_numeric]
    first, rank = fields[0], fields[0].ndim - len(leaves[0].shape)
    places = {_place(field, rank, leaf.offset) for leaf, field in zip(leaves, fields, strict=True)}
    if len(places) > 1 or not first.size:
        made = np.zeros(first.shape[:rank], kind.dtype)
        for leaf, field in zip(leaves, fields, strict=True):
            leaf.of(made)[...] = field
        return _as(kind, made)
    for array in known:
        if isinstance(array, np.ndarray) and type(array) is kind.kind and array.dtype == kind.dtype:
            if _place(np.asarray(array), array.ndim, 0) in places:
                return array
    interface = {
        "version": 3,
        "typestr": f"|V{kind.dtype.itemsize}",
        "data": (places.pop()[0], not first.flags.writeable),
        "shape": first.shape[:rank],
        "strides": first.strides[:rank],
    }
    memory = types.SimpleNamespace(__array_interface__=interface, base=first)
    return _as(kind, np.asarray(memory).view(kind.dtype))


def _place(array: Array, rank: int, offset: int) -> tuple[Any, ...]:
    axes = zip(array.shape[:rank], array.strides, strict=False)
    return array.ctypes.data - offset, *((size, step * (size > 1)) for size, step in axes)


def _as(kind: RecordType, array: Array) -> Any:
    return (
        array[()] if kind.is_scalar else array if kind.kind is np.ndarray else array.view(kind.kind)
    )
