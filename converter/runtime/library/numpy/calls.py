"""What a call of a NumPy or SciPy function does when it is given a staged value."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.errors import StagingError, clear_pending_error
from converter.runtime.library.foreign import calls as foreign
from converter.runtime.library.numpy import (
    composed,  # noqa: F401  # It fills the tables.
    creation,
    formulas,  # noqa: F401  # So does this.
    mapped,
    statistics,  # noqa: F401  # So does this.
    ufunc_methods,
    ufuncs,
)
from converter.runtime.library.numpy.checking import rehearsal
from converter.runtime.library.numpy.table import HANDLERS, REHEARSED, TABLE, real_function
from converter.runtime.values.numpy_array.framework import Framework, NoCounterpart, public_name
from converter.state import effects

_SCIPY = ("scipy.special", "scipy.linalg")


@functools.cache
def _numpy_names() -> dict[int, str]:
    names = [name for name in (*TABLE, *HANDLERS) if not name.startswith("scipy.")]
    return {id(real_function(name)): name for name in names if real_function(name)}


def name_of(function: Any) -> str | None:
    """Its name in the tables, however the user imported it."""
    if name := _numpy_names().get(id(function)):
        return name
    own = getattr(function, "__name__", None)
    for module in _SCIPY if isinstance(own, str) else ():
        if (
            f"{module}.{own}" in TABLE
            and getattr(sys.modules.get(module), own or "", None) is function
        ):
            return f"{module}.{own}"
    return None


@functools.cache
def parameters(name: str) -> list[str]:
    """Those of a function in the tables."""
    if name in HANDLERS:
        return list(inspect.signature(HANDLERS[name]).parameters)[1:]
    return mapped.parameters(name)


def call(framework: Framework, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if isinstance(function, np.ufunc):
        return ufuncs.call(framework, function, *args, **kwargs)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        if function.__name__ in ("reduce", "accumulate"):
            rehearsal.rehearse(framework, function, args, kwargs)
        return ufunc_methods.METHODS[function.__name__](framework, owner, *args, **kwargs)
    if isinstance(function, type) and issubclass(function, np.generic):
        return creation.scalar(framework, function, *args)
    name = name_of(function)
    if name is None:
        label = foreign.name_of(function)
        if framework.layer.foreign and effects.may_run_on_host(function):
            return foreign.call(label, function, *args, **kwargs)
        raise StagingError(
            f"`{label}` is given a traced value, and cannot be staged. Write this step with the "
            "functions that the manual's NumPy page lists."
        )
    try:
        return by_name(framework, name, *args, **kwargs)
    except NoCounterpart:
        if framework.layer.foreign is None:
            raise
        clear_pending_error()
    return foreign.call(public_name(name), function, *args, **kwargs)


def by_name(framework: Framework, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in REHEARSED:
        rehearsal.rehearse(framework, real_function(name), args, kwargs)
    if name in HANDLERS:
        return HANDLERS[name](framework, *args, **kwargs)
    return mapped.call(framework, name, *args, **kwargs)
