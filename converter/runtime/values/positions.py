"""The positions that a slice or a mask picks, when their number is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.values import scalars


def range_of(
    backend: Backend, part: slice, size: Any, fail_if: Callable[[Any, str], None]
) -> tuple[Any, Any, Any]:
    """As `range(size)[part]`: its start, step and length."""
    apply, step = backend.apply, 1 if part.step is None else part.step
    fail_if(step == 0, "ValueError: slice step cannot be zero")
    is_down = apply("less", step, 0)
    lowest, highest = apply("where", is_down, -1, 0), apply("where", is_down, size - 1, size)

    def bound(given: Any, if_down: Any, if_up: Any) -> Any:
        if given is None:
            return apply("where", is_down, if_down, if_up)
        if not scalars.is_integral(backend, given):
            raise TypeError("slice indices must be integers or None")
        given = scalars.to_int(backend, given)
        return apply("clip", apply("where", given < 0, given + size, given), lowest, highest)

    start, stop = bound(part.start, highest, lowest), bound(part.stop, lowest, highest)
    return start, step, apply("maximum", -((start - stop) // step), 0)


def in_range(backend: Backend, rows: Any, start: Any, step: Any, length: Any) -> tuple[Any, Any]:
    """The rows at these positions, padded to the size of `rows`, and their number."""
    return _gathered(backend, rows, start + step * backend.apply("arange", len(rows)), length)


def under_mask(backend: Backend, rows: Any, mask: Any) -> tuple[Any, Any]:
    """The rows where `mask` is true, padded to the size of `rows`, and their number."""
    return _gathered(backend, rows, backend.apply("argsort", ~mask), mask.sum())


def _gathered(backend: Backend, rows: Any, positions: Any, length: Any) -> tuple[Any, Any]:
    is_real = backend.apply("arange", len(rows)) < length
    values = backend.get_item(rows, backend.apply("where", is_real, positions, positions[0]))
    return values, scalars.to_int(backend, length)
