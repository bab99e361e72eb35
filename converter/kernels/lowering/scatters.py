"""Writes to the places that an array of indices names, one after another."""

from __future__ import annotations

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Operation
from converter.kernels.lowering import items, loops
from converter.kernels.lowering.arrays import Array, Index, Stored
from converter.kernels.lowering.recipes import indexed_place
from converter.kernels.passes.narrowing import holds

SCATTERS = {
    "scatter": None,
    **{f"scatter-{name}": name for name in ("add", "sub", "mul", "min", "max")},
}


def scatter(build: Builder, node: Operation, target: Stored, indices: Array, new: Array) -> None:
    numbers, combine, depth = node.params["dimension_numbers"], SCATTERS[node.name], build.depth
    skipped = *numbers.inserted_window_dims, *numbers.operand_batching_dims
    axes = [axis for axis in range(len(target.shape)) if axis not in skipped]
    window = dict(zip(axes, numbers.update_window_dims, strict=True))
    sizes = [new.shape[window[axis]] if axis in window else 1 for axis in range(len(target.shape))]

    def update(index: Index) -> None:
        which = [at for axis, at in enumerate(index) if axis not in numbers.update_window_dims]
        starts = {
            axis: indices.item([*which, build.index(position)])
            for position, axis in enumerate(numbers.scatter_dims_to_operand_dims)
        }
        shared = numbers.operand_batching_dims, numbers.scatter_indices_batching_dims
        starts.update({axis: which[own] for axis, own in zip(*shared, strict=True)})
        offsets = {axis: index[own] for axis, own in window.items()}
        place, is_inside = indexed_place(build, target.shape, sizes, offsets, starts)
        old, item = target.item(place), new.item(index)
        item = items.apply(build, combine, [old, item], target.dtype) if combine else item
        if node.params["mode"].name != "CLIP":
            # The padding of a traced length has indices outside the array.
            guard, otherwise = loops.mask_of(build, is_inside, index, depth)
            if otherwise is build.false:
                is_inside = build.apply("and", holds(build, guard), is_inside)
            item = items.select(build, is_inside, item, old)
        target.set(place, item)

    loops.each(build, new.shape, update)
