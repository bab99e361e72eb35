"""Runs a function under Numba and under `function`, and compares all that a caller can see."""

import copy
from collections.abc import Mapping

import numpy as np
import pytest

from converter import function

numba = pytest.importorskip("numba")
pytest.importorskip("jax")


def described(value):
    """Types and contents, with floats cut to the digits that a float32 has."""
    if isinstance(value, numba.typed.List | numba.typed.Dict):
        items = value.items() if isinstance(value, Mapping) else value
        return str(numba.typeof(value)), [*map(described, items)]
    if isinstance(value, tuple | list):
        return type(value).__name__, [*map(described, value)]
    if isinstance(value, np.ndarray):
        return str(value.dtype), described(value.tolist())
    if isinstance(value, np.uint64):  # A staged int cannot hold it.
        return repr(int(value))
    if type(value).__module__.startswith("numba.experimental"):
        return [described(getattr(value, name)) for name in numba.typeof(value).struct]
    return f"float {value:.6g}" if type(value) is float else repr(value)


def outcome(run, make):
    args = make() if callable(make) else copy.deepcopy(make)
    try:
        return described((run(*args), args))
    except (ArithmeticError, LookupError) as error:
        return type(error)


def assert_as_numba(original, *inputs):
    """Each input is a tuple of arguments, or a function that makes one."""
    compiled = function(original, framework="jax")
    for make in inputs:
        got, want = outcome(compiled, make), outcome(original, make)
        assert got == want, f"{got}, where Numba gives {want}"
    return compiled
