"""What the draws need to know of a value while they are traced. This module is not converted."""

from __future__ import annotations

from typing import Any, NoReturn

from converter.errors import StagingError
from converter.runtime.library.random import subroutines
from converter.runtime.values.numpy_array.operands import framework_among
from converter.sizes.dims import Dim


def is_constant(value: Any) -> bool:
    return framework_among([value]) is None


def is_size(value: Any) -> bool:
    """Whether it is an int whose comparisons are decided while tracing."""
    return type(value) in (int, Dim)


def refuse(what: str, advice: str = "Make this draw outside the compiled function.") -> NoReturn:
    draw = "".join(subroutines.draws_under_way()[:1])
    raise StagingError(f"{what} cannot be staged in a draw from `{draw}`. {advice}")
