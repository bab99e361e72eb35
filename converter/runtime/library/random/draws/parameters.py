"""Converts the parameters of NumPy's draws, and raises what NumPy does for a bad one."""

from __future__ import annotations

from typing import Any

import numpy as np

IS_CONVERTED = True


def real(value: Any) -> Any:
    """A Python float, or an array of float64."""
    if isinstance(value, (float, int)):
        return float(value)
    if value is None or np.iscomplexobj(value):
        raise TypeError("a parameter must be a real number")
    return np.asarray(value, np.float64) if np.ndim(value) else float(value)


def anywhere(is_so: Any) -> Any:
    return np.any(is_so) if np.ndim(is_so) else is_so


def everywhere(is_so: Any) -> Any:
    return np.all(is_so) if np.ndim(is_so) else is_so


def not_negative(value: Any, name: str) -> Any:
    """It may be NaN, but not -0.0."""
    value = real(value)
    if anywhere(np.signbit(value) & (value <= 0)):
        raise ValueError(f"{name} < 0")
    return value


def positive(value: Any, name: str) -> Any:
    """It may be NaN."""
    value = real(value)
    if anywhere(value <= 0):
        raise ValueError(f"{name} <= 0")
    return value


def probability(value: Any, name: str) -> Any:
    value = real(value)
    if not everywhere((value >= 0) & (value <= 1)):
        raise ValueError(f"{name} < 0, {name} > 1 or {name} {is_nan(value)}")
    return value


def positive_probability(value: Any, name: str) -> Any:
    value = real(value)
    if not everywhere((value > 0) & (value <= 1)):
        raise ValueError(f"{name} <= 0, {name} > 1 or {name} contains NaNs")
    return value


def is_nan(value: Any) -> str:
    return "contains NaNs" if np.ndim(value) else "is NaN"


def trials(value: Any) -> Any:
    """A Python int, or an array of int64. NumPy truncates floats, unless they are an array's."""
    if isinstance(value, np.ndarray) and not np.can_cast(value.dtype, np.int64):
        raise TypeError(f"Cannot cast array data from {value.dtype!r} to dtype('int64') safely")
    value = np.asarray(value).astype(np.int64) if np.ndim(value) else int(value)
    if anywhere(value < 0):
        raise ValueError("n < 0")
    return value
