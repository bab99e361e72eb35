"""Subscripts with a traced slice or mask, where every shape must be static."""

from __future__ import annotations

from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.values.growing import lengths
from converter.runtime.values.growing.arrays import Padded, padding_of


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
