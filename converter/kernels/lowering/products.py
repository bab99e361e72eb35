"""Products of matrices that are large enough to be worth a call of BLAS."""

from __future__ import annotations

import math
from collections.abc import Callable

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Operation, Value
from converter.kernels.lowering.arrays import Array, Stored, transposed
from converter.sizes import dims

_FEWEST_ROWS, _FEWEST_TERMS = 8, 20**3
#: BLAS takes sizes as 32-bit integers.
_LARGEST_SIDE = 2**31 - 1


def _axes(node: Operation, side: int) -> tuple[list[int], list[int], list[int]]:
    """An operand's batch axes, free axes and summed axes."""
    summed, batch = (list(pair[side]) for pair in node.params["dimension_numbers"])
    count = len(node.inputs[side].shape)
    return batch, [axis for axis in range(count) if axis not in summed + batch], summed


def _sizes(node: Operation, side: int) -> list[int]:
    shape = node.inputs[side].shape
    return [math.prod(shape[axis] for axis in group) for group in _axes(node, side)]


def is_large_product(node: Operation) -> bool:
    if node.name != "dot_general" or node.output.dtype.char not in "fdFD":
        return False
    (_, rows, depth), columns = _sizes(node, 0), _sizes(node, 1)[1]
    return (
        all(value.dtype == node.output.dtype for value in node.inputs)
        and min(map(dims.usual, (rows, columns, depth))) >= _FEWEST_ROWS
        and dims.usual(rows * columns * depth) >= _FEWEST_TERMS
        and all(side <= _LARGEST_SIDE for side in (rows, columns, depth))
    )


def multiply(
    build: Builder,
    node: Operation,
    operands: list[Array],
    target: Stored,
    stored: Callable[[Array], Stored],
) -> None:
    """`gemm(c, a, b, number)` sets one matrix of the stack `c` to the product of the others'."""
    buffers, are_transposed = [], []
    for side, array in enumerate(operands):
        batch, free, summed = _axes(node, side)
        first, second = (summed, free) if side else (free, summed)
        usual, other = (
            transposed(build, array, batch + x) for x in (first + second, second + first)
        )
        are_transposed.append(isinstance(other, Stored) and not isinstance(usual, Stored))
        buffers.append(stored(other if are_transposed[-1] else usual).buffer)
    (count, rows, depth), columns = _sizes(node, 0), _sizes(node, 1)[1]
    params = {"sizes": (rows, columns, depth), "are_transposed": tuple(are_transposed)}

    def one(number: Value, state: list[Value]) -> list[Value]:
        build.effect("gemm", [target.buffer, *buffers, number], params)
        return state

    build.place(build.repeat(count, [], one))
