"""Tensors whose shapes differ between paths. TensorFlow carries them with those sizes unknown.

Eagerly such a size is an int, so converted code reads it from `shape` as a traced int, not None.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from converter.backends.values import ArrayType
from converter.errors import StagingError
from converter.frameworks.tensorflow import control_flow, internals
from converter.frameworks.tensorflow.values import types
from converter.frameworks.tensorflow.values.numbers import Number
from converter.runtime.core import precedence
from converter.runtime.core.session import state
from converter.runtime.values import packed
from converter.runtime.values.kinds import Builder, Filled, Staged
from converter.runtime.values.merging.merge import Join
from converter.runtime.values.one_of import OneOf
from converter.state.markers import UNNEEDED


@precedence.MERGERS.add("TensorFlow's relaxed shapes")
def merged(join: Join, values: tuple[Any, ...], label: str) -> Builder | None:
    real = [value for value in values if value is not UNNEEDED]
    if not join.backend.owns(Number):
        return None
    if all(map(_is_array, real)):
        return _merged_tensors(join, values, real)
    if all(map(types.is_composite, real)):
        return _merged_composites(join, values, real, label)
    return None


def _is_array(value: Any) -> bool:
    """A scalar that meets an array is the runtime's business: it may broadcast."""
    return types.is_tensor_or_array(value) and types.type_of(value).shape != ()


def _merged_tensors(join: Join, values: tuple[Any, ...], real: list[Any]) -> Builder | None:
    own = [types.type_of(value) for value in real]
    shapes = [tf.TensorShape(kind.shape) for kind in own]
    if not all(first.is_compatible_with(second) for first in shapes for second in shapes):
        # After a branch, "one of several" keeps what is known of each rank.
        ranks_differ = len({shape.rank for shape in shapes} - {None}) > 1
        if join.could_unroll or internals.is_for_xla() or ranks_differ and not join.is_loop:
            return None
    elif not any(map(_is_relaxed, real)):
        return None
    return _slot(join, values, own)


def _slot(join: Join, values: tuple[Any, ...], own: list[ArrayType]) -> Builder:
    shapes = (tf.TensorShape(kind.shape) for kind in own)
    common = functools.reduce(tf.TensorShape.most_specific_compatible_shape, shapes)
    shape = None if common.rank is None else tuple(common)
    kind = functools.reduce(types.promote, (dataclasses.replace(k, shape=shape) for k in own))
    slot = join.slot(values, kind)
    return lambda filled: note_relaxed(slot(filled))


def _merged_composites(
    join: Join, values: tuple[Any, ...], real: list[Any], label: str
) -> Builder | None:
    """Ragged and sparse tensors and their like, whose types hold their shapes."""
    first, *others = specs = [tf.type_spec_from_value(value) for value in real]
    common = first.most_specific_common_supertype(others)
    if common is None or join.could_unroll and len(set(specs)) > 1:
        return None
    entering = values[1] if join.is_loop and len(values) == 3 else UNNEEDED
    if entering is not UNNEEDED and tf.type_spec_from_value(entering) != common:
        join.unsettle()
    count = len(tf.nest.flatten(real[0], expand_composites=True))
    rows = [
        [v] * count if v is UNNEEDED else tf.nest.flatten(v, expand_composites=True) for v in values
    ]
    parts = [_merged_component(join, column, label) for column in zip(*rows, strict=True)]

    def build(filled: Filled) -> Any:
        tensors = [part(filled) for part in parts]
        return tf.nest.pack_sequence_as(common, tensors, expand_composites=True)

    return build


def _merged_component(join: Join, values: tuple[Any, ...], label: str) -> Builder:
    real = [value for value in values if value is not UNNEEDED]
    if all(map(_is_array, real)) and not internals.is_for_xla():
        own = [types.type_of(value) for value in real]
        if len({kind.shape for kind in own}) > 1:
            return _slot(join, values, own)
    return join.part(values, label)


def of_any_rank(value: Staged) -> Any:
    """For the caller: tensors that differ only in rank are one tensor, as from `tf.cond`."""
    choices = value.alternatives if type(value) is OneOf else {}
    dtypes = {v.dtype if isinstance(v, tf.Tensor) else None for v in choices.values()}
    if len(dtypes) != 1 or None in dtypes or internals.is_for_xla():
        return packed.exported(value)
    assert type(value) is OneOf
    (_, result), *others = choices.items()
    for index, tensor in others:
        sides: list[Any] = [functools.partial(list, [side]) for side in (tensor, result)]
        (result,) = control_flow.cond(value.tag == index, *sides)
    return result


# Reading sizes


def _relaxed() -> dict[int, Any]:
    return state.session.table(_relaxed, dict)


def note_relaxed(tensor: Any) -> Any:
    _relaxed()[id(tensor)] = tensor
    return tensor


def _is_relaxed(value: Any) -> bool:
    """Whether a size may be unknown because the runtime has made it so."""
    relaxed = _relaxed()
    if not relaxed or not tf.is_symbolic_tensor(value) or value.shape.is_fully_defined():
        return False
    return any(id(tensor) in relaxed for tensor in _ancestors(value))


def _ancestors(tensor: Any) -> Iterator[Any]:
    seen, pending = {}, [tensor]
    while pending:
        if id(tensor := pending.pop()) not in seen and tf.is_symbolic_tensor(tensor):
            seen[id(tensor)] = tensor
            yield tensor
            pending += tensor.op.inputs
            if tensor.op.type == "Placeholder":
                captures = getattr(tensor.graph, "captures", ())
                pending += [outer for outer, inner in captures if inner is tensor]


class Sizes(tuple[Any, ...]):
    """Stands for a `tf.TensorShape`, with a traced int for each size that is not known."""

    __hash__ = None  # type: ignore[assignment]

    @property
    def rank(self) -> int:
        return len(self)

    ndims = rank

    def as_list(self) -> list[Any]:
        return list(self)

    def num_elements(self) -> Any:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return Sizes(part) if type(index) is slice else part

    def __add__(self, other: Any) -> Sizes:
        return Sizes([*self, *other])

    def __radd__(self, other: Any) -> Sizes:
        return Sizes([*other, *self])

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, list | tuple | tf.TensorShape) or len(other) != len(self):
            return False
        return functools.reduce(operator.and_, map(operator.eq, self, other), True)

    def __ne__(self, other: Any) -> Any:
        return (self == other) ^ True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(tf.TensorShape(_static(self)), name)


def get_attribute(value: Any, name: str) -> Any:
    if name not in ("shape", "get_shape", "ndim", "set_shape") or not _relaxed():
        return getattr(value, name)
    if name == "set_shape":
        return functools.partial(_with_static_sizes, value.set_shape)
    if not _is_relaxed(value):
        return getattr(value, name)
    if name == "ndim":
        return value.shape.rank or Number(tf.cast(tf.rank(value), tf.int64))
    return _sizes(value) if name == "shape" else functools.partial(_sizes, value)


def _sizes(tensor: Any) -> Sizes:
    if tensor.shape.rank is None:
        raise StagingError(
            "The rank of this tensor depends on a traced value, so `shape` has no sizes to give. "
            "Use `tf.shape` and `tf.rank`, or state the shape with `tf.ensure_shape`."
        )
    traced = tf.shape(tensor, tf.int64)
    sizes = enumerate(tensor.shape)
    return Sizes(Number(traced[axis]) if size is None else size for axis, size in sizes)


def _static(shape: Any) -> Any:
    if type(shape) not in (Sizes, list, tuple):
        return shape
    return [None if type(size) is Number else size for size in shape]


def _with_static_sizes(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*map(_static, args), **{name: _static(v) for name, v in kwargs.items()})


def replacement_of(callee: Any) -> Callable[..., Any] | None:
    """These state what is known of a shape while tracing, so they take None for a traced size."""
    is_static = callee is tf.TensorShape or callee is tf.TensorSpec or callee is tf.ensure_shape
    return functools.partial(_with_static_sizes, callee) if is_static and _relaxed() else None
