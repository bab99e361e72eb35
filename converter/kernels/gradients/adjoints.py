"""The adjoint of a scalar, with whether anything has reached it.

What has not been reached adds nothing, though its slope be infinite or NaN. So a path that was not
taken, a skipped item and padding leave no NaN, while a true `0 * inf` still does. In memory, an
item that has not been reached is -0.0, which no sum of the others is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import DType, Value


class Adjoint(NamedTuple):
    value: Value
    is_reached: Value
    #: Whether the value is zero where it is not reached.
    is_clean: bool = False
    #: How it is in memory, if it has come from there.
    item: Value | None = None


def nothing(build: Builder, dtype: DType) -> Adjoint:
    zero = build.constant(-0.0, dtype)
    return Adjoint(zero, build.false, True, zero)


def number(build: Builder, adjoint: Adjoint) -> Value:
    if adjoint.is_clean:
        return adjoint.value
    return build.select(
        adjoint.is_reached, adjoint.value, nothing(build, adjoint.value.dtype).value
    )


def plus(build: Builder, first: Adjoint | None, second: Adjoint) -> Adjoint:
    if first is None or first.is_reached is build.false:
        return second
    if second.is_reached is build.false:
        return first
    if first.is_reached is second.is_reached:
        total = build.apply("add", first.value, second.value)
        return Adjoint(total, first.is_reached, first.is_clean and second.is_clean)
    total = build.apply("add", number(build, first), number(build, second))
    return Adjoint(total, build.apply("or", first.is_reached, second.is_reached), True)


def only_if(build: Builder, test: Value, adjoint: Adjoint) -> Adjoint:
    return Adjoint(adjoint.value, build.apply("and", adjoint.is_reached, test))


def scaled(build: Builder, name: str, adjoint: Adjoint, by: Value) -> Adjoint:
    is_tame = by.constant is not None and np.isfinite(by.constant) and by.constant != 0
    value = build.apply(name, adjoint.value, by)
    return Adjoint(value, adjoint.is_reached, adjoint.is_clean and bool(is_tame))


def as_item(build: Builder, adjoint: Adjoint) -> Value:
    if adjoint.item:
        return adjoint.item
    value = build.apply("add", adjoint.value, build.constant(0.0, adjoint.value.dtype))
    return number(build, Adjoint(value, adjoint.is_reached))


def of_item(build: Builder, item: Value) -> Adjoint:
    if item.constant is not None and item is nothing(build, item.dtype).value:
        return nothing(build, item.dtype)
    word = np.dtype(f"i{item.dtype.itemsize}")
    bits = build.operation("bitcast", [item], (), word)
    is_reached = build.apply("ne", bits, build.constant(np.iinfo(word).min, word))
    return Adjoint(item, is_reached, True, item)


def of_weight(build: Builder, weight: Value) -> Adjoint:
    """A result whose weight is zero does not count."""
    return Adjoint(weight, build.apply("ne", weight, build.constant(0, weight.dtype)), True)


def flat(adjoints: Sequence[Adjoint]) -> list[Value]:
    return [part for adjoint in adjoints for part in (adjoint.value, adjoint.is_reached)]


def paired(values: Sequence[Value], is_clean: bool) -> list[Adjoint]:
    return [Adjoint(*pair, is_clean) for pair in zip(values[::2], values[1::2], strict=True)]
