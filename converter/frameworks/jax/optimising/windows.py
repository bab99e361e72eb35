"""Finds the slices, gathers and scatters that touch a single window of an array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.extend import core

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Shape, Value, kind_of

_COMBINED_BY = {
    "scatter-add": "add",
    "scatter-sub": "sub",
    "scatter-mul": "mul",
    "scatter-min": "min",
    "scatter-max": "max",
}


def lifted(build: Builder, equation: core.JaxprEqn, inputs: list[Value]) -> Value | None:
    """The equation as a `read` or a `write`, if it is one."""
    name, params = equation.primitive.name, equation.params
    aval: Any = equation.outvars[0].aval
    if name == "slice" and all(stride == 1 for stride in params["strides"] or ()):
        starts = [build.index(start) for start in params["start_indices"]]
        return build.reshape(build.read(inputs[0], starts, aval.shape), aval.shape)
    if name == "dynamic_slice":
        return build.reshape(build.read(inputs[0], inputs[1:], aval.shape), aval.shape)
    if name == "dynamic_update_slice":
        return build.write(inputs[0], inputs[1], inputs[2:], inputs[1].shape)
    if name != "gather" and not name.startswith("scatter"):
        return None
    array, indices = inputs[:2]
    is_single = all(size == 1 for size in indices.shape[:-1])
    if not is_single or params["dimension_numbers"].operand_batching_dims:
        return None
    if kind_of(array.dtype) not in "biufc":
        return None
    if name == "gather":
        return build.reshape(_gather(build, array, indices, params), aval.shape)
    if name == "scatter" and params["update_jaxpr"] is None:
        return _scatter(build, inputs, params, None)
    if name in _COMBINED_BY and kind_of(array.dtype) != "b":
        return _scatter(build, inputs, params, _COMBINED_BY[name])
    return None


def _starts(build: Builder, array: Value, indices: Value, axes: Sequence[int]) -> list[Value]:
    starts = [build.index(0)] * len(array.shape)
    for position, axis in enumerate(axes):
        vector = build.reshape(indices, (indices.size,))
        starts[axis] = build.row(vector, build.index(position))
    return starts


def _is_inside(build: Builder, array: Value, starts: Sequence[Value], sizes: Shape) -> Value:
    tests = []
    for start, size, extent in zip(starts, sizes, array.shape, strict=True):
        last = min(extent - size, int(np.iinfo(start.dtype).max))
        tests.append(build.apply("le", build.constant(0, start.dtype), start))
        tests.append(build.apply("le", start, build.constant(last, start.dtype)))
    return build.all_of(tests)


def _gather(build: Builder, array: Value, indices: Value, params: dict[str, Any]) -> Value:
    starts = _starts(build, array, indices, params["dimension_numbers"].start_index_map)
    window = build.read(array, starts, params["slice_sizes"])
    if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return window
    filler = build.full(params["fill_value"], window.shape, array.dtype)
    return build.select(_is_inside(build, array, starts, params["slice_sizes"]), window, filler)


def _scatter(
    build: Builder, inputs: list[Value], params: dict[str, Any], combine: str | None
) -> Value:
    (array, indices, update), numbers = inputs, params["dimension_numbers"]
    starts = _starts(build, array, indices, numbers.scatter_dims_to_operand_dims)
    widths = iter(update.shape[axis] for axis in numbers.update_window_dims)
    inserted = numbers.inserted_window_dims
    sizes = tuple(1 if axis in inserted else next(widths) for axis in range(len(array.shape)))
    if combine:
        old = build.read(array, starts, sizes)
        update = build.apply(combine, old, build.reshape(update, old.shape))
    if params["mode"] == lax.GatherScatterMode.CLIP:
        return build.write(array, update, starts, sizes)
    return build.write_if(_is_inside(build, array, starts, sizes), array, update, starts, sizes)
