"""Remembers which traced values stand for Python numbers, for code that asks about types."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

from converter.backends.protocol import ArrayType, Backend
from converter.backends.registry import Backends
from converter.errors import StagingError
from converter.runtime.core.session import UNNEEDED, state

PYTHON_NUMBERS = (bool, int, float, complex)
_NARROW = {
    "int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767), "uint16": (0, 65535),
    "float16": (-65504, 65504),
}  # fmt: skip


def standing_for_python(value: Any) -> Any:
    if state.scope_depth:
        state.python_numbers[id(value)] = value
    return value


def merged_from(backend: Backend, value: Any, sources: Iterable[Any]) -> None:
    real = [source for source in sources if source is not UNNEEDED]
    is_python = [type(s) in PYTHON_NUMBERS or id(s) in state.python_numbers for s in real]
    # What is computed from Python numbers alone is weakly typed.
    kind = backend.type_of(value) if any(is_python) else None
    if kind and (kind.weak or kind.dtype == "bool" and all(is_python)):
        standing_for_python(value)


def wide_enough(backend: Backend, kind: ArrayType, values: Iterable[Any]) -> ArrayType:
    """`kind`, or a wider type if it cannot hold a Python number, as uint8 cannot hold -1."""
    if kind.dtype in _NARROW:
        lowest, highest = _NARROW[kind.dtype]
        for value in values:
            if type(value) in (int, float) and math.isfinite(value):
                if not lowest <= value <= highest:
                    wide = backend.type_of(0.0 if kind.dtype == "float16" else 0).dtype
                    return backend.promote(kind, dataclasses.replace(kind, dtype=wide, weak=False))
    return kind


def _example(backends: Backends, value: Any) -> Any:
    is_size = hasattr(type(value), "__floordiv__") and not hasattr(type(value), "dtype")
    backend = backends.tracer(value) if is_size or id(value) in state.python_numbers else None
    if backend is None:
        return value
    dtype = backend.type_of(value).dtype
    return next((kind() for kind in PYTHON_NUMBERS if kind.__name__ in dtype), value)


def is_instance(backends: Backends, value: Any, kinds: Any) -> bool:
    return isinstance(_example(backends, value), kinds)


def is_constant(backend: Backend, value: Any, constant: bool) -> Any:
    """`value is constant`, for a traced value."""
    kind = backend.type_of(value)
    if (kind.shape, kind.dtype) != ((), "bool"):
        return False
    if id(value) not in state.python_numbers:
        raise StagingError(
            f"This asks whether a traced bool is the object {constant}. An array never is, and a "
            f"Python bool may be. Test its truth, or compare it with `== {constant}`."
        )
    return value if constant else backend.logical_not(value)
