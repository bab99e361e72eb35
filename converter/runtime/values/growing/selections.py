"""Subscripts with a traced slice or mask, where every shape must be static."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.values.growing import lengths
from converter.runtime.values.growing.arrays import Padded, of, padding_of, parts_of
from converter.runtime.values.number import scalars
from converter.sizes import dims


def is_needed(backend: Backend, array: Any, index: Any) -> bool:
    """Whether `array[index]` involves a traced length that the back end must pad."""
    parts = index if type(index) is tuple else [index]
    if isinstance(array, Padded):
        return True
    return any(_has_traced_size(backend, part) for part in parts) and bool(backend.padding())


def _is_traced(backend: Backend, value: Any) -> bool:
    # A symbolic dimension has no dtype, and the framework slices by it.
    return backend.owns(type(value)) and backend.is_traced(value) and hasattr(value, "dtype")


def _has_traced_size(backend: Backend, part: Any) -> bool:
    if type(part) is slice:
        return any(_is_traced(backend, bound) for bound in (part.start, part.stop, part.step))
    if isinstance(part, Padded):
        return True
    return _is_traced(backend, part) and backend.type_of(part).dtype == "bool"


def read(backend: Backend, array: Any, index: Any) -> Any:
    return padding_of(backend).read(array, index)


def written(backend: Backend, array: Any, index: Any, value: Any) -> Any:
    """A copy of `array` after `array[index] = value`."""
    return padding_of(backend).written(array, index, value)


def backend_of(parts: list[Any]) -> Backend | None:
    return next((part.backend for part in parts if isinstance(part, Padded)), None)


def require_staged_by_need(backend: Backend, index: Any) -> None:
    """A loop that could be unrolled is, so that a slice by its index has a static size."""
    for part in index if type(index) is tuple else [index]:
        if state.session.could_unroll and type(part) is slice and _has_traced_size(backend, part):
            if lengths.width_of(part, 1) is None:
                raise StagingError("The bounds of this slice are traced, so its size may be.")


def may_stretch(shapes: Sequence[tuple[Any, ...]]) -> bool:
    """Whether a mask may have selected one item, which is then broadcast against a longer axis."""
    return any(map(_may_stretch, _axes(shapes)))


def _axes(shapes: Sequence[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """The sizes that meet on each axis, from the last."""
    return itertools.zip_longest(*map(reversed, shapes), fillvalue=1)


def _may_stretch(sizes: tuple[Any, ...]) -> bool:
    origins = {lengths.origin_of(size) for size in sizes} - {lengths.origin_of(1)}
    return len(origins) > 1 and any(map(lengths.is_of_mask, sizes))


def stretched(backend: Backend, given: Sequence[Any]) -> list[Any]:
    """Arrays in which each traced length of one has become the length that it meets."""
    results, padding = list(given), padding_of(backend)
    for back, sizes in enumerate(_axes([array.shape for array in given]), 1):
        if not _may_stretch(sizes):
            continue
        traced = {at: size for at, size in enumerate(sizes) if not dims.is_whole(size)}
        length = next((n for n in sizes if dims.is_whole(n) and n != 1), None)
        most = max(given[at].values.shape[-back] for at in traced) if length is None else length
        if length is None:
            for size in traced.values():
                length = (
                    size if length is None else scalars.select(backend, length == 1, size, length)
                )
            length = lengths.noted(backend, length, most, "nonzero", *traced.values())
        for at, size in traced.items():
            error = ValueError("operands could not be broadcast together")
            checks.require(backend, (size != 1) & (size != length), error)
            values, own = parts_of(results[at])
            axis, shape = len(own) - back, values.shape
            first, whole = (
                padding.resized(values, (*shape[:axis], n, *shape[axis + 1 :])) for n in (1, most)
            )
            own = (*own[:axis], None if dims.is_whole(length) else length, *own[axis + 1 :])
            values = padding.padded(backend.apply("where", size == 1, first, whole), own)
            results[at] = of(backend, values, own)
    return results
