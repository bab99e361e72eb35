"""Merging arrays whose lengths differ between paths, where every shape must be static."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from converter.backends.values import ArrayType
from converter.errors import StagingError
from converter.runtime.core import precedence
from converter.runtime.core.session import state
from converter.runtime.values.growing import arrays, columns, merging
from converter.runtime.values.growing.arrays import Padded
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.kinds import Builder, Computed, Filled, Typed
from converter.runtime.values.merging.merge import Join
from converter.runtime.values.number.numbers import is_numeric
from converter.sizes import dims
from converter.state.markers import UNNEEDED


def _values(array: Any) -> Any:
    return array.values if isinstance(array, Padded) else array


def _holds_inner(join: Join, array: Any) -> bool:
    return isinstance(array, Padded) and any(
        map(join.is_inner, [*vars(array).values(), *array.lengths])
    )


def _is_worth_padding(join: Join, given: tuple[Any, ...]) -> bool:
    """An axis of size 1 that a loop's first iteration widens may then keep its size."""
    if not join.is_loop:  # Outside a loop, each shape can be an alternative of its own.
        return state.session.loop_depth > 0
    if not merging.is_iterating(join, given) or join.is_peeled:
        return True
    return all(
        old == new or old != 1 for old, new in zip(*(v.shape for v in given[1:]), strict=True)
    )


@precedence.MERGERS.add("arrays of different lengths")
def merged_arrays(join: Join, given: tuple[Any, ...], label: str) -> Builder | None:
    backend, real = join.backend, [value for value in given if value is not UNNEEDED]
    padded = [value for value in real if isinstance(value, Padded)]
    others = [value for value in real if not isinstance(value, Padded)]
    if backend.padding() is None:
        return None
    if not all(is_numeric(value, backend) and type(value) is not Typed for value in others):
        return None
    if all(value is real[0] for value in real) and not _holds_inner(join, real[0]):
        return None
    shapes = [getattr(value, "shape", ()) for value in real]
    if len({len(shape) for shape in shapes}) > 1:
        return None
    if not padded and all(shape == shapes[0] for shape in shapes):  # A symbolic size is no key.
        return None
    if any(type(value) is arrays.ByFormula for value in padded):
        raise StagingError(
            f"`{label}` is a range of traced length that is made on some traced paths only. Make "
            "it before the traced test.",
            join.where,
        )
    types = [backend.type_of(_values(value)) for value in real]
    if any(not dims.is_whole(size) for kind in types for size in kind.shape or ()):
        return None
    if not padded and not (
        join.may_grow and join.allows_choices and _is_worth_padding(join, given)
    ):
        return None
    carried = merging.carried_by(join, given[1]) if len(given) == 3 else None
    slots, plans, what = merging.Slots(join, carried), [], lambda: f"the array `{label}`"
    for axis in range(len(shapes[0])):
        bounds = [v if v is UNNEEDED else Extent(_values(v).shape[axis]) for v in given]
        plans.append(merging.plan_for(join, bounds, carried.plans[axis] if carried else None, what))
        slots.add([v if v is UNNEEDED else v.shape[axis] for v in given], backend.type_of(0))
    shape = tuple(plan.room for plan in plans)
    kind: ArrayType = functools.reduce(
        backend.promote, [dataclasses.replace(kind, shape=shape) for kind in types]
    )
    columns.require_memory([dataclasses.replace(kind, shape=())], shape)
    padding = arrays.padding_of(backend)

    def fitted(array: Any) -> Any:
        if array is UNNEEDED or _values(array).shape == shape:
            return _values(array)
        return Computed(functools.partial(padding.resized, shape=shape), (_values(array),))

    slots.add([*map(fitted, given)], kind)
    is_window = all(value.is_window for value in padded) and all(
        own.shape == shape for own in types
    )

    def build(filled: Filled) -> Any:
        *own, values = inputs = slots.values(filled)
        values = padding.resized(values, [plan.extent.most for plan in plans])
        own = [merging.within(backend, *pair, what) for pair in zip(own, plans, strict=True)]
        array = arrays.of(backend, values, own, is_window)
        if isinstance(array, Padded):
            array.carried = merging.Carried(join.journal, tuple(plans), inputs)
        return array

    return build
