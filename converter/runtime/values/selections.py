"""Subscripts with a traced slice or mask, where every shape must be static."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.values import affine, aliases, padded, positions
from converter.runtime.values.padded import Padded

_ALL = slice(None)


def is_needed(backend: Backend, index: Any) -> bool:
    parts = index if type(index) is tuple else [index]
    return backend.needs_static_shapes and any(_has_traced_size(backend, part) for part in parts)


def _is_traced(backend: Backend, value: Any) -> bool:
    # A symbolic dimension has no dtype, and the framework slices by it.
    return backend.owns(type(value)) and backend.is_traced(value) and hasattr(value, "dtype")


def _has_traced_size(backend: Backend, part: Any) -> bool:
    if type(part) is slice:
        return any(_is_traced(backend, bound) for bound in (part.start, part.stop, part.step))
    return _is_traced(backend, part) and backend.type_of(part).dtype == "bool"


def _is_position(part: Any) -> bool:
    return hasattr(part, "__index__") and not getattr(part, "shape", ())


@dataclass
class Selection:
    backend: Backend
    has_checks: bool
    index: Any

    def __post_init__(self) -> None:
        self._parts = list(self.index) if type(self.index) is tuple else [self.index]
        if state.session.could_unroll and any(
            type(part) is slice and _has_traced_size(self.backend, part) for part in self._parts
        ):
            raise StagingError("The bounds of this slice are traced, so its size may be.")

    def read(self, array: Any) -> Any:
        backend, item = self.backend, array
        for window in self._windows(array):
            item = backend.get_item(item, window)
        if not is_needed(backend, tuple(self._parts)):
            item = backend.get_item(item, tuple(self._parts))
            is_view = all(type(part) is slice or _is_position(part) for part in self._parts)
            return aliases.may_be(backend, item, [array]) if is_view else item
        leading, chooser, trailing = self._split()
        rows = backend.get_item(item, (*leading, *self._spanning(chooser), *trailing))
        if type(chooser) is slice:
            values, length = positions.in_range(backend, rows, *self._range(chooser, len(rows)))
        else:
            rows, mask = self._flattened(rows, chooser), chooser.reshape(-1)
            values, length = positions.under_mask(backend, rows, mask)
        result = Padded(backend, values, length, self.has_checks)
        if type(chooser) is slice:
            aliases.is_view(result, array)
            aliases.may_be(backend, values, [array])
        return result

    def written(self, array: Any, value: Any) -> Any:
        """A copy of `array` after the write."""
        backend, windows, nested = self.backend, self._windows(array), [array]
        for window in windows:
            nested.append(backend.get_item(nested[-1], window))
        if is_needed(backend, tuple(self._parts)):
            result = self._scattered(nested.pop(), value)
        elif type(value) is Padded:
            padded.refuse("assigning it to this slice")
        else:
            result = backend.set_item(nested.pop(), tuple(self._parts), value)
        for window in reversed(windows):
            result = backend.set_item(nested.pop(), window, result)
        return result

    def _windows(self, array: Any) -> list[tuple[Any, ...]]:
        """An index for each traced slice of static size, which is then taken out of the parts."""
        windows, axis = [], 0
        for at, part in enumerate(list(self._parts)):
            is_window = type(part) is slice and part.step is None and part.start is not None
            size = (
                affine.difference(part.stop, part.start)
                if is_window and part.stop is not None
                else None
            )
            if part is Ellipsis:
                axis = array.ndim - sum(later is not None for later in self._parts[at + 1 :])
                continue
            if (
                isinstance(size, Integral)
                and int(size) > 0
                and _has_traced_size(self.backend, part)
            ):
                start, _, length = self._range(part, array.shape[axis])
                message = f"This slice reaches outside the array, so it has fewer than {size} items"
                self._fail_if(length != size, message)
                windows.append((*[_ALL] * axis, start + self.backend.apply("arange", size)))
                self._parts[at] = _ALL
            is_mask = getattr(part, "dtype", None) == "bool"
            axis += part.ndim if is_mask else part is not None
        return windows

    def _split(self) -> tuple[list[Any], Any, list[Any]]:
        """The parts before the one of traced size, that one, and those after it."""
        at = next(i for i, part in enumerate(self._parts) if _has_traced_size(self.backend, part))
        leading, chooser, trailing = self._parts[:at], self._parts[at], self._parts[at + 1 :]
        is_basic = all(type(part) is slice or _is_position(part) for part in trailing)
        is_mask_apart = type(chooser) is not slice and (not chooser.ndim or leading and trailing)
        if not is_basic or is_mask_apart or is_needed(self.backend, tuple(trailing)):
            padded.refuse("the rest of this subscript")
        if not all(map(_is_position, leading)):
            padded.refuse("any axis but the first")
        return leading, chooser, trailing

    @staticmethod
    def _spanning(chooser: Any) -> list[slice]:
        return [_ALL] * (1 if type(chooser) is slice else chooser.ndim)

    @staticmethod
    def _flattened(rows: Any, mask: Any) -> Any:
        if rows.shape[: mask.ndim] != mask.shape:
            raise IndexError(f"a mask of shape {mask.shape} does not match the shape {rows.shape}")
        return rows.reshape(mask.size, *rows.shape[mask.ndim :])

    def _range(self, part: slice, size: int) -> tuple[Any, Any, Any]:
        return positions.range_of(self.backend, part, size, self._fail_if)

    def _scattered(self, array: Any, value: Any) -> Any:
        backend = self.backend
        leading, chooser, trailing = self._split()
        index = *leading, *self._spanning(chooser), *trailing
        rows = whole = backend.get_item(array, index)
        if type(chooser) is slice:
            start, step, length = self._range(chooser, len(rows))
            ranks, remainders = divmod(backend.apply("arange", len(rows)) - start, step)
            is_chosen = (remainders == 0) & (ranks >= 0) & (ranks < length)
        else:
            rows, is_chosen = self._flattened(whole, chooser), chooser.reshape(-1)
            ranks, length = is_chosen.cumsum() - 1, is_chosen.sum()
        value = value if type(value) is Padded else backend.apply("asarray", value)
        if type(value) is Padded and value.ndim != rows.ndim:
            padded.refuse("broadcasting it")
        if value.ndim == rows.ndim and (type(value) is Padded or len(value) != 1):
            self._fail_if(value.shape[0] != length, padded.DIFFERENT_LENGTHS)
            source = padded.values_of(value) if type(value) is Padded else value
            value = backend.get_item(source, backend.apply("where", is_chosen, ranks, 0))
        is_chosen = is_chosen.reshape(-1, *[1] * (rows.ndim - 1))
        rows = backend.apply("where", is_chosen, value.astype(rows.dtype), rows)
        return backend.set_item(array, index, rows.reshape(whole.shape))

    def _fail_if(self, failed: Any, message: str) -> None:
        if self.has_checks and (where := Location.current()):
            checks.fail_if(self.backend, failed, message, where)
