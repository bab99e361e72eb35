"""Marks the padding of an array as junk, so that a kernel need not compute or copy it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import ad, batching

from converter.frameworks.jax import jaxprs, versions
from converter.sizes import dims

TRIM = jaxprs.identity("trim")


def trimmed(values: Any, lengths: Sequence[Any]) -> Any:
    """`lengths` has None for an axis that has no padding."""
    axes = tuple(at for at, length in enumerate(lengths) if isinstance(length, jax.core.Tracer))
    if not axes or not isinstance(values, jax.core.Tracer) or versions.is_in_kernel():
        return values
    if not all(map(dims.is_whole, values.shape)):
        return values
    return TRIM.bind(values, *(lengths[axis] for axis in axes), axes=axes)


ad.primitive_jvps[TRIM] = lambda primals, tangents, axes: (primals[0], tangents[0])
ad.primitive_transposes[TRIM] = lambda cotangent, _, *lengths, axes: [
    cotangent,
    *[None] * len(axes),
]
batching.fancy_primitive_batchers[TRIM] = lambda _, operands, at, axes: (operands[0], at[0])
