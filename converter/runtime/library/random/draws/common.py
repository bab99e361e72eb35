"""What the draws of all generators share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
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
    shapes = [np.shape(parameter) for parameter in parameters]
    if size is None:
        return np.broadcast_shapes(*shapes) if any(shapes) else None
    return tuple(size) if isinstance(size, (tuple, list)) or np.ndim(size) else (size,)


def each(
    sampler: Any, shape: Any, dtype: Any, fixed: tuple[Any, ...], *parameters: Any, **options: Any
) -> Any:
    """`sampler(*fixed, *parameters)`, for each item of a shape that the parameters broadcast to."""
    if shape is None:
        return sampler(*fixed, *parameters, **options)
    results = np.empty(shape, dtype)
    flat = results.reshape(-1)
    columns = [np.broadcast_to(x, shape).ravel() if np.ndim(x) else x for x in parameters]
    for at in range(len(flat)):
        set_loop_options(unroll=False)
        flat[at] = sampler(*fixed, *[x[at].item() if np.ndim(x) else x for x in columns], **options)
    return results
