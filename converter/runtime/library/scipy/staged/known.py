"""What the staged routines ask outside converted code: whether a value is known while tracing."""

from __future__ import annotations

import operator
from typing import Any, NoReturn

from converter.errors import StagingError
from converter.runtime.values.number import sized
from converter.runtime.values.numpy_array.operands import framework_among
from converter.sizes.dims import Dim


def is_constant(*values: Any) -> bool:
    return framework_among(values) is None


def are_options(*values: Any) -> bool:
    """Whether all are constant, once the sizes among them have been fixed."""
    return all(
        are_options(*value) if type(value) in (list, tuple) else is_constant(value)
        for value in values
        if type(sized.known(value)) not in (int, Dim)
    )


def fixed(*sizes: Any) -> tuple[int, ...]:
    """Plain ints. The trace then serves these sizes alone."""
    return tuple(operator.index(sized.known(size)) for size in sizes)


def decline() -> NoReturn:
    """Any other error would become a check, if it were raised under a traced test."""
    raise StagingError("This call of SciPy has options that are not staged.")


def has_kernels(*values: Any) -> bool:
    """Whether a loop over the items of these values will be machine code."""
    return (framework := framework_among(values)) is not None and framework.layer.has_kernels()
