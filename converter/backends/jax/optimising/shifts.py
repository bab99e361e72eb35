"""Computes `a[k:] = f(a[k:], b[k:])`, for a traced `k`, where the items lie.

A slice of traced length is read by shifting its items to the start, and written by shifting them
back under a mask. Under that mask the two shifts cancel.
"""

from __future__ import annotations

from typing import NamedTuple

from jax import lax

from converter.backends.jax.optimising.builder import Builder
from converter.backends.jax.optimising.graph import Shape, Value, conjuncts, squeezed, uniform
from converter.backends.jax.optimising.operations import ELEMENTWISE


class _Taken(NamedTuple):
    """`take(array, positions, axis)`."""

    array: Value
    positions: Value
    axis: int


def _as_taken(value: Value) -> _Taken | None:
    if not (value.maker and value.made_by("gather")):
        return None
    (array, indices), params = value.maker.inputs, value.maker.params
    numbers = params["dimension_numbers"]
    if (
        len(numbers.start_index_map) != 1
        or len(indices.shape) != 2
        or numbers.operand_batching_dims
    ):
        return None
    (axis,) = numbers.start_index_map
    others = tuple(each for each in range(len(array.shape)) if each != axis)
    is_plain = numbers.offset_dims == others and params["mode"] == lax.GatherScatterMode.CLIP
    if not is_plain or params["slice_sizes"] != _with(array.shape, axis, 1):
        return None
    return _Taken(array, next(iter(indices.made_by("reshape")), indices), axis)


def _with(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _is_iota(value: Value) -> bool:
    return value.maker is not None and value.maker.name == "iota" and len(value.shape) == 1


def _along(mask: Value, axis: int) -> Value | None:
    """The vector that a mask repeats, if it varies along this axis only."""
    if len(mask.shape) == 1:
        return mask
    if mask.maker and mask.made_by("broadcast") and mask.maker.params["axes"] == (axis,):
        return mask.maker.inputs[0]
    return None


def unshifted(build: Builder, mask: Value, shifted: Value) -> Value | None:
    """A value that equals `shifted` where `mask` holds, and is found with no shift."""
    taken = _as_taken(shifted)
    vector = taken and mask.shape == shifted.shape and _along(mask, taken.axis)
    parts = taken.positions.made_by("sub") if taken else ()
    if not (taken and vector and parts and _is_iota(parts[0])):
        return None
    ranks, start, tests = taken.positions, uniform(parts[1]), conjuncts(vector)
    size = taken.array.shape[taken.axis]
    lows = [uniform(p[0]) for test in tests if (p := test.made_by("le")) and p[1] is ranks]
    ends = [uniform(p[1]) for test in tests if (p := test.made_by("lt")) and p[0] is ranks]
    if not (start.is_index and start.low >= 0 and any(low.equals(0) for low in lows)):
        return None
    if ranks.size > size and not any(end.is_index and end.high <= size for end in ends):
        return None
    return _Unshifter(build, ranks, start, tests).of(taken.array, taken.axis)


class _Unshifter:
    def __init__(self, build: Builder, ranks: Value, start: Value, tests: list[Value]) -> None:
        self._build, self._ranks, self._start, self._tests = build, ranks, start, tests
        self._done: dict[tuple[Value, int], Value | None] = {}

    def of(self, value: Value, axis: int) -> Value | None:
        """`take(value, ranks, axis)`, wherever the mask holds."""
        if (value, axis) not in self._done:
            found = self._found(value, axis)
            if found in self._tests:
                found = self._build.broadcast(self._build.true, self._ranks.shape)
            self._done[value, axis] = found
        return self._done[value, axis]

    def _found(self, value: Value, axis: int) -> Value | None:
        build, maker = self._build, value.maker
        if not value.shape or value.shape[axis] == 1:
            return value
        shape = _with(value.shape, axis, self._ranks.size)
        if _is_iota(value):
            return build.convert(self._ranks, value.dtype)
        if (taken := _as_taken(value)) and taken.axis == axis and taken.array.shape == shape:
            terms = [uniform(term) for term in taken.positions.made_by("add")]
            is_back = self._start in terms and any(map(_is_iota, terms))
            return taken.array if is_back else None
        if maker is None:
            return None
        if maker.name in ELEMENTWISE:
            operands = [found for each in maker.inputs if (found := self.of(each, axis))]
            return (
                build.like(maker, operands, shape) if len(operands) == len(maker.inputs) else None
            )
        source = maker.inputs[0] if maker.inputs else value
        if maker.name == "broadcast":
            axes = maker.params["axes"]
            inner = self.of(source, axes.index(axis)) if axis in axes else source
            return inner and build.broadcast(inner, shape, axes)
        if maker.name == "reshape" and source.shape == squeezed(value.shape):
            inner = self.of(source, len(squeezed(value.shape[:axis])))
            return inner and build.reshape(inner, shape)
        return None
