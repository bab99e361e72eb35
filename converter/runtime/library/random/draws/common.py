"""What the draws of all generators share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.random.draws import values
from converter.runtime.library.random.draws.bits import Bits
from converter.runtime.library.random.subroutines import subroutine

IS_CONVERTED = True


class Draws(NamedTuple):
    """A subclass has the methods of one kind of generator, under their own names."""

    bits: Bits
    #: Whether a normal draw is left over from the last pair, and that draw. A `Generator` has none.
    spare: Any


@subroutine
def unit(bits: Bits) -> Any:
    return bits.double()


@subroutine
def without_gradient(drawn: Any, *parameters: Any) -> Any:
    """`drawn`, which refuses a gradient by these scalars."""
    return drawn


def shape_of(size: Any, *parameters: Any) -> tuple[Any, ...] | None:
    """That of a result. None for a single number."""
    shapes = [np.shape(parameter) for parameter in parameters if np.ndim(parameter)]
    if size is None:
        return _broadcast(shapes) if shapes else None
    shape = tuple(size) if isinstance(size, (tuple, list)) or np.ndim(size) else (size,)
    for given in shapes:
        if len(given) > len(shape):
            raise ValueError("size has fewer dimensions than a parameter")
        for length, wanted in zip(given[::-1], shape[::-1], strict=False):
            if length != wanted and length != 1:
                raise ValueError("shape mismatch: a parameter cannot be broadcast to size")
    return shape


def _broadcast(shapes: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """As `np.broadcast_shapes`, which would fix the lengths that stand for others."""
    lengths = list(shapes[0][::-1])
    for shape in shapes[1:]:
        for axis, length in enumerate(shape[::-1]):
            if axis == len(lengths):
                lengths.append(length)
            elif length != lengths[axis] and length != 1:
                if lengths[axis] != 1:
                    raise ValueError("shape mismatch: the parameters cannot be broadcast together")
                lengths[axis] = length
    return tuple(lengths[::-1])


def each(
    sampler: Any, shape: Any, dtype: Any, fixed: tuple[Any, ...], *parameters: Any, **options: Any
) -> Any:
    """`sampler(*fixed, *parameters)`, for each item of a shape that the parameters broadcast to."""
    if shape is None:
        return sampler(*fixed, *parameters, **options)
    results = np.empty(shape, dtype)
    if len(shape) > 1 and not all(map(values.is_decided, shape)):
        # An array of traced length has no flat view.
        whole = [np.broadcast_to(x, shape) if np.ndim(x) == len(shape) else x for x in parameters]
        for at in range(len(results)):
            set_loop_options(unroll=False)
            row = [x[at] if np.ndim(x) == len(shape) else x for x in whole]
            results[at] = each(sampler, shape[1:], dtype, fixed, *row, **options)
        return results
    flat = results if len(shape) == 1 else results.reshape(-1)
    columns = [_column(x, shape) if np.ndim(x) else x for x in parameters]
    for at in range(len(flat)):
        set_loop_options(unroll=False)
        flat[at] = sampler(*fixed, *[_item(x[at]) if np.ndim(x) else x for x in columns], **options)
    return results


def _column(parameter: Any, shape: tuple[Any, ...]) -> Any:
    if len(shape) == 1 and len(parameter) == shape[0]:
        return parameter
    return np.broadcast_to(parameter, shape).ravel()


def _item(scalar: Any) -> Any:
    return scalar.item() if scalar.dtype in (np.float64, np.int64) else scalar


def running_sums(items: Any) -> Any:
    """`np.cumsum`, which when it is staged may add floats in another order."""
    if items.dtype.kind != "f" or values.is_constant(items):
        return np.cumsum(items)
    sums, total = np.empty(len(items), items.dtype), items.dtype.type(0)
    for at in range(len(items)):
        set_loop_options(unroll=False)
        sums[at] = total = total + items[at]
    return sums
