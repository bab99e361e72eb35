"""A call of the BLAS that SciPy ships. It is Fortran's, so it sees each matrix transposed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.kernels.ir.graph import Operation
from converter.kernels.llvm.text import Code, Term, literal, type_of, word

#: By the character of a dtype.
ROUTINES = {"f": "sgemm", "d": "dgemm", "F": "cgemm", "D": "zgemm"}


def symbol(routine: str) -> str:
    return f"converter_{routine}"


def multiply(code: Code, node: Operation, operands: Sequence[Term], sides: Sequence[Term]) -> None:
    dtype, (*stacks, number) = node.inputs[0].dtype, operands
    rows, columns, depth = sides
    left_is_turned, right_is_turned = node.params["are_transposed"]
    sizes = (code.binary("mul", *x) for x in ((rows, columns), (rows, depth), (depth, columns)))
    result, left, right = (
        code.offset(stack, f"[{dtype.itemsize} x i8]", code.binary("mul", number, size))
        for stack, size in zip(stacks, sizes, strict=True)
    )

    def by_address(kind: str, *numbers: Term | float) -> Term:
        slot = code.stack(f"[{len(numbers)} x {kind}]")
        for position, each in enumerate(numbers):
            item = code.cast("trunc", each, kind) if isinstance(each, Term) else literal(each, kind)
            code.store(item, code.offset(slot, kind, word(position)))
        return slot

    real = type_of(np.finfo(dtype).dtype)
    code.external(
        "void",
        symbol(ROUTINES[dtype.char]),
        *(by_address("i8", ord("NT"[flag])) for flag in (right_is_turned, left_is_turned)),
        *(by_address("i32", size) for size in (columns, rows, depth)),
        by_address(real, 1, 0),
        right,
        by_address("i32", depth if right_is_turned else columns),
        left,
        by_address("i32", rows if left_is_turned else depth),
        by_address(real, bool(node.params.get("adds")), 0),
        result,
        by_address("i32", columns),
    )
