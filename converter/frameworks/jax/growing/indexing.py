"""Subscripts in which the array, a slice, a mask or an array of indices has a traced length."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from converter.backends.protocol import Backend
from converter.frameworks.jax import types
from converter.frameworks.jax.growing import functions
from converter.frameworks.jax.growing.dimensions import masked, resized, taken
from converter.frameworks.jax.growing.trims import trimmed
from converter.runtime.core import checks
from converter.runtime.values.growing import arrays, lengths
from converter.runtime.values.growing.arrays import Padded
from converter.sizes import dims

_ALL = slice(None)


def _is_mask(part: Any) -> bool:
    return getattr(part, "dtype", None) == np.bool_


def _is_array(part: Any) -> bool:
    return bool(getattr(part, "ndim", 0))


def _is_traced(backend: Backend, value: Any) -> bool:
    return isinstance(value, jax.core.Tracer) and backend.is_traced(value)


def _width(part: Any) -> int:
    """How many axes of the array this part of a subscript takes."""
    return 0 if part is None or part is Ellipsis else part.ndim if _is_mask(part) else 1


def parts_of(index: Any) -> tuple[Any, ...]:
    """As in NumPy, a list or an inner tuple is an array of indices."""
    given = index if type(index) is tuple else [index]
    return tuple(_as_array([*part]) if type(part) in (list, tuple) else part for part in given)


def require_in_bounds(array: Any, parts: Sequence[Any]) -> None:
    """For the indices that are Python's or NumPy's. JAX would drop the write."""
    widths = [0 if type(part) is bool else _width(part) for part in parts]
    axis, spare = 0, len(array.shape) - sum(widths)
    if spare < 0:
        raise IndexError(f"too many indices for an array of {len(array.shape)} dimensions")
    for part, width in zip(parts, widths, strict=True):
        for position in _extremes(part):
            if type(size := array.shape[axis]) is int and not -size <= position < size:
                raise IndexError(
                    f"index {position} is out of bounds for axis {axis} with size {size}"
                )
        if part is Ellipsis:
            width, spare = spare, 0
        axis += width


def _as_array(part: list[Any]) -> Any:
    if all(isinstance(x, int | np.generic | np.ndarray) for x in jax.tree.leaves(part)):
        return np.asarray(part, None if part else int)
    return jnp.asarray(part)


def _extremes(part: Any) -> Sequence[int]:
    if type(part) is int:
        return [part]
    is_numpys = isinstance(part, np.ndarray | np.integer) and part.dtype.kind in "iu"
    return [int(part.min()), int(part.max())] if is_numpys and part.size else []


class Subscript:
    def __init__(self, backend: Backend, array: Any, index: Any) -> None:
        self._backend, self._array = backend, arrays.operand(array)
        given = [self._as_part(part) for part in (index if type(index) is tuple else [index])]
        spare = array.ndim - sum(map(_width, given))
        if spare < 0:
            raise IndexError(f"too many indices for an array of {array.ndim} dimensions")
        if not any(part is Ellipsis for part in given):
            given.append(Ellipsis)
        elif sum(part is Ellipsis for part in given) > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        self._parts: list[Any] = [
            p for part in given for p in ([_ALL] * spare if part is ... else [part])
        ]
        if any(_is_mask(part) and not part.ndim for part in self._parts):
            if len(given) > 2 or given[-1] is not Ellipsis:
                raise arrays.refusal("this subscript", "a bool beside other indices")
            self._array, self._parts[0] = self._array[None], self._parts[0].reshape(1)
            self._is_wrapped = True

    #: The subscript is one bool, which adds an axis.
    _is_wrapped = False

    @staticmethod
    def _as_part(part: Any) -> Any:
        if type(part) in (list, tuple, range):
            return jnp.asarray(part, None if len(part) else int)
        return np.bool_(part) if type(part) is bool else arrays.operand(part)

    def _axes(self) -> list[tuple[int, Any]]:
        """Each part, with the first axis that it takes."""
        widths = [0, *np.cumsum([*map(_width, self._parts)]).tolist()]
        return [*zip(widths, self._parts, strict=False)]

    def _is_cut(self, axis: int, part: Any) -> bool:
        """Whether `part` is a slice that JAX cannot take."""
        if type(part) is not slice:
            return False
        bounds = part.start, part.stop, part.step
        if _is_traced(self._backend, self._array.shape[axis]):
            return any(bound is not None for bound in bounds)
        return any(_is_traced(self._backend, bound) for bound in bounds)

    def _check_mask(self, axis: int, mask: Any) -> None:
        for own, size in zip(mask.shape, self._array.shape[axis:], strict=False):
            if lengths.origin_of(own) != lengths.origin_of(size):
                error = IndexError("boolean index did not match the shape of the indexed array")
                checks.require(self._backend, own != size, error)

    def _without_masks(self) -> None:
        parts: list[Any] = []
        for axis, part in self._axes():
            if _is_mask(part):
                self._check_mask(axis, part)
            parts += functions.nonzero(self._backend, part) if _is_mask(part) else [part]
        self._parts = parts

    def _checked(self, axis: int, part: Any) -> Any:
        """A position along an axis of traced length, counted from the start."""
        size = self._array.shape[axis] if _width(part) else None
        if not _is_traced(self._backend, size) or type(part) is slice:
            return part
        if not _is_array(part):
            return lengths.position_in(self._backend, part, size, IndexError(arrays.OUT_OF_BOUNDS))
        return part

    # Reading

    def read(self) -> Any:
        self._without_masks()
        backend, array, parts = self._backend, self._array, self._axes()
        cuts = [(axis, part) for axis, part in parts if self._is_cut(axis, part)]
        rest = [_ALL if self._is_cut(*pair) else self._checked(*pair) for pair in parts]
        if any(map(_is_array, rest)):
            for axis, part in cuts:
                array = cut(backend, array, axis, part)
            return arrays.call(_gathered, array, tuple(rest))
        values, own = arrays.parts_of(array)
        if not values.size and any(type(part) not in (slice, type(None)) for part in rest):
            pairs = zip(values.shape, own, strict=True)
            values = resized(values, [max(size, int(length is not None)) for size, length in pairs])
        kept = [(axis, part) for axis, part in parts if part is None or type(part) is slice]
        own = tuple(None if part is None else own[axis] for axis, part in kept)
        if isinstance(array, Padded):  # A position that the check refuses must still trace.
            rest = [jnp.asarray(part) if type(part) is int else part for part in rest]
        result = arrays.of(backend, values[tuple(rest)], own, getattr(array, "is_window", False))
        for at, (axis, part) in enumerate(kept):
            if part is not None and self._is_cut(axis, part):
                result = cut(backend, result, at, part)
        return result

    # Writing

    def updated(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """As `getattr(array.at[index], method)(*args, **kwargs)`."""
        args = tuple(map(arrays.operand, args))
        result = None
        if method == "set" and len(args) == 1:  # A select is much quicker than a scatter.
            result = self._under_mask(*args)
            result = self._under_slices(*args) if result is None else result
        if result is None:
            result = self._scattered(lambda at, *given: getattr(at, method)(*given, **kwargs), args)
        return result[0] if self._is_wrapped else result

    def _under_mask(self, value: Any) -> Any:
        (mask, *rest), array = self._parts, self._array
        if not _is_mask(mask) or any(type(part) is not slice or part != _ALL for part in rest):
            return None
        if isinstance(value, Padded) or jnp.ndim(value) > len(rest):
            return None
        self._check_mask(0, mask)
        values, own = arrays.parts_of(array)
        chosen = resized(arrays.parts_of(mask)[0], values.shape[: mask.ndim])
        chosen = masked(chosen, own[: mask.ndim]).reshape(chosen.shape + (1,) * len(rest))
        result = masked(jnp.where(chosen, jnp.asarray(value).astype(values.dtype), values), own)
        return arrays.of(self._backend, result, own, getattr(array, "is_window", False))

    def _under_slices(self, value: Any) -> Any:
        """For long slices of a static array, beside basic indices."""
        backend, array, parts = self._backend, self._array, self._axes()
        cuts = {axis: part for axis, part in parts if self._is_cut(axis, part)}
        is_basic = not any(_is_array(part) or part is None for part in self._parts)
        if not is_basic or isinstance(array, Padded):
            return None
        is_ragged = isinstance(value, Padded) and not value.is_window
        is_short = all(lengths.width_of(part, 1) is not None for part in cuts.values())
        if (
            not cuts
            or is_short
            and not is_ragged
            or any(not dims.is_whole(array.shape[axis]) for axis in cuts)
        ):
            return None
        index = tuple(_ALL if axis in cuts else part for axis, part in parts)
        rows = array[index]
        later = {axis: sum(type(p) is slice for p in self._parts[axis + 1 :]) for axis in cuts}
        values, own = arrays.parts_of(value if isinstance(value, Padded) else jnp.asarray(value))
        padded = {values.ndim - 1 - at for at, length in enumerate(own) if length is not None}
        if values.ndim > rows.ndim or not padded <= {*later.values()}:
            return None
        masks = []
        for axis, part in cuts.items():
            size, at = array.shape[axis], values.ndim - 1 - later[axis]
            span = lengths.span_of(backend, part, size, size)
            ranks, remainders = jnp.divmod(jnp.arange(size) - span.start, span.step)
            is_chosen = (remainders == 0) & (ranks >= 0) & (ranks < span.length)
            masks.append(is_chosen.reshape(size, *[1] * later[axis]))
            if at >= 0 and (own[at] is not None or values.shape[at] != 1):
                count = values.shape[at] if own[at] is None else own[at]
                if lengths.origin_of(count) != lengths.origin_of(span.length):
                    differs = (count != span.length) & (count != 1)
                    checks.require(backend, differs, ValueError(arrays.DIFFERENT_LENGTHS))
                    ranks = jnp.where(count == 1, 0, ranks)
                values = taken(values, ranks, at)
        mask = functools.reduce(jnp.logical_and, masks)
        return array.at[index].set(jnp.where(mask, values.astype(rows.dtype), rows))

    def _scattered(self, update: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self._without_masks()
        backend, array, parts = self._backend, self._array, self._axes()
        cuts = [at for at, pair in enumerate(parts) if self._is_cut(*pair)]
        picks = [at for at, p in enumerate(self._parts) if p is not None and type(p) is not slice]
        chosen = sorted([*cuts, *picks])
        # A slice can become an array of indices if NumPy would leave that axis where it is.
        stays = len(cuts) == 1 and chosen[-1] - chosen[0] < len(chosen)
        if not cuts or stays and not any(map(_is_array, self._parts)):
            index = [self._checked(*pair) for pair in parts]
            for at in cuts:
                index[at] = self._positions(*parts[at])
            return arrays.call(lambda a, i, *v: update(a.at[i], *v), array, tuple(index), *args)
        values, own = arrays.parts_of(array)
        flat = jnp.arange(math.prod(values.shape)).reshape(values.shape)
        positions = Subscript(backend, arrays.of(backend, flat, own), tuple(self._parts)).read()
        result = arrays.call(lambda i, *v: update(values.reshape(-1).at[i], *v), positions, *args)
        return arrays.of(backend, result.reshape(values.shape), own)

    def _positions(self, axis: int, part: slice) -> Any:
        most = arrays.parts_of(self._array)[0].shape[axis]
        span = lengths.span_of(self._backend, part, self._array.shape[axis], most)
        positions = span.start + span.step * jnp.arange(span.most)
        return arrays.of(self._backend, positions, [span.length], span.is_window)


def _gathered(array: Any, index: Any) -> Any:
    """With explicit sharding JAX gathers along no split axis."""
    return types.unsharded(array)[index]


def cut(backend: Backend, array: Any, axis: int, part: slice) -> Any:
    """`array` sliced along one axis."""
    values, own = arrays.parts_of(array)
    if not dims.is_whole(values.shape[axis]):
        raise arrays.refusal("this slice", "an axis of symbolic size")
    span = lengths.span_of(backend, part, array.shape[axis], values.shape[axis])
    if all(type(n) is int for n in (span.start, span.step)) and (span.start, span.step) == (0, 1):
        rows = jax.lax.slice_in_dim(values, 0, span.most, axis=axis)
    else:
        rows = taken(values, span.start + span.step * jnp.arange(span.most), axis)
    was_window = getattr(array, "is_window", True)
    is_window = span.is_window if own[axis] is None else _keeps_window(part, array, axis, span)
    own = (*own[:axis], span.length, *own[axis + 1 :])
    result = arrays.of(backend, trimmed(masked(rows, own), own), own, was_window and is_window)
    if axis == 0 and isinstance(result, Padded) and len(result.sizes) == 1:
        # A loop reads these rows where they are, so that it costs only as many as it takes.
        result.row_at = lambda rank: values[span.start + span.step * rank]
    return result


def _keeps_window(part: slice, array: Any, axis: int, span: lengths.Span) -> bool:
    """Whether a slice of a full window fills its own capacity."""
    if any(isinstance(bound, jax.core.Tracer) for bound in (part.start, part.stop, part.step)):
        return span.is_window
    return bool(dims.span(array.values.shape[axis], part)[2] == span.most)


class Updater:
    """`array.at`, and `array.at[index]`."""

    def __init__(self, backend: Backend, array: Any, index: Any = ()) -> None:
        self._backend, self._array, self._index = backend, array, index

    def __getitem__(self, index: Any) -> Updater:
        return Updater(self._backend, self._array, index)

    def get(self, **options: Any) -> Any:
        if options.get("mode") is None and options.get("fill_value") is None:
            return Subscript(self._backend, self._array, self._index).read()
        return arrays.call(lambda a, i: a.at[i].get(**options), self._array, self._index)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in "add apply divide max min mul multiply power set subtract".split():
            raise AttributeError(method)
        return functools.partial(Subscript(self._backend, self._array, self._index).updated, method)
