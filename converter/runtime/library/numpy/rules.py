"""Plugs NumPy into the runtime."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodDescriptorType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.errors import Location, StagingError
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry
from converter.runtime.library.numpy import (
    ambiguity,
    calls,
    looping,
    methods,
    operators,
    real_arrays,
    subclasses,  # noqa: F401  # It adds its rule.
)
from converter.runtime.library.numpy.table import WRITERS
from converter.runtime.library.syntax.operators import SPELLINGS
from converter.runtime.values import aliases, kinds
from converter.runtime.values.number import numbers
from converter.runtime.values.numpy_array import (
    concrete,
    merging,  # noqa: F401  # It adds its rule.
    narrow,
    outside,
)
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import as_staged, framework_among
from converter.state import tree

#: Their garbage would be compiled into the program, where zeros take no room.
_UNFILLED: dict[int, Callable[..., Any]] = {
    id(np.empty): np.zeros,
    id(np.empty_like): np.zeros_like,
}
#: The position of `out` in these methods of a ufunc.
_OUT_AT = {"reduce": 3, "accumulate": 3, "reduceat": 4}
#: The options that let a function spoil an argument, each with that argument's name.
_OVERWRITES = {"overwrite_input": "a", **{f"overwrite_{key}": key for key in "abx"}}
_REAL = np.ndarray, np.generic, np.flatiter


def require_widths(function: FunctionType) -> None:
    """For a function that is converted with `numpy=True`."""
    framework, code = real_arrays.tracing(), function.__code__
    if framework and framework.is_narrow and state.session.options.numpy is True:
        raise StagingError(
            f"`{code.co_name}` is NumPy code, which computes in 64 bits, and JAX is set to 32. For "
            f"NumPy's results, write {narrow.UPGRADE}. For narrow types, with a check of integer "
            'overflow, pass numpy="32-bit".',
            Location.of(code, code.co_firstlineno),
        )


require_no_lost_write = outside.require_no_lost_write
require_current_for = outside.require_current_for


def with_real_arrays_staged(result: Any) -> Any:
    """For `numpy=True`, since not every framework can return one of NumPy's arrays."""
    framework = real_arrays.tracing()

    def staged(value: Any) -> Any:
        is_real = type(value) is np.ndarray or isinstance(value, np.generic)
        is_numeric = is_real and value.dtype.kind in "biufc"
        if framework and is_numeric:
            return as_staged(framework, value)
        lifting = kinds.LIFTINGS.get(type(value))
        return lifting.leaving(value) if lifting else value

    return tree.mapped(staged, result, kinds.flatten)


def _stand_in(array: NDArray[Any]) -> NumpyArray | None:
    return found if type(found := concrete.current(array)) is NumpyArray else None


kinds.LIFTINGS[np.ndarray] = kinds.Lifting(concrete.current, _stand_in, real_arrays.captured, True)
kinds.LIFTINGS[np.flatiter] = kinds.Lifting(
    lambda flat: flat if (array := _stand_in(flat.base)) is None else methods.Flat(array)
)


@precedence.FAMILIES.add("NumPy")
def overload_of(callee: Any) -> registry.Overload | None:
    kind = type(callee)
    if kind is BuiltinMethodType and isinstance(callee.__self__, _REAL):
        return functools.partial(_call_method, callee.__name__, callee.__self__)
    if kind is MethodDescriptorType and callee.__objclass__ is np.ndarray:
        return lambda runtime, array, /, *args, **kwargs: runtime.call(
            getattr(array, callee.__name__)
        )(*args, **kwargs)
    if kind is np.vectorize:
        return functools.partial(looping.vectorized, callee)
    is_ufunc = isinstance(callee.__self__ if kind is BuiltinMethodType else callee, np.ufunc)
    is_scalar_type = kind is type and issubclass(callee, np.number | np.bool_)
    if is_ufunc or is_scalar_type or calls.name_of(callee):
        return functools.partial(_call, callee)
    return None


def require_known_dtype(value: Any) -> None:
    """In `(float, n)` and `("name", float, n)`, NumPy would take a traced `n` for a dtype."""
    fields = value if type(value) is list else [value]
    for field in itertools.takewhile(lambda field: type(field) is tuple, fields):
        if len(field) > 1 and issubclass(type(field[-2]), type | str | np.dtype):
            if numbers.python_type(field[-1]) or kinds.is_staged(field[-1]):
                raise StagingError("A shape in this dtype is traced. Give it one that is known.")


@registry.overload(np.dtype)
def _dtype(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _with_numpy_types(args, kwargs)
    return np.dtype(*args, **kwargs)


def _with_numpy_types(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Numba's kernels may name a dtype by one of Numba's types."""
    for value in (*args, *kwargs.values()):
        require_known_dtype(value)
    numba = sys.modules.get("numba.core.types")
    if numba is None:
        return args, kwargs

    def dtype(value: Any) -> Any:
        return np.dtype(str(value)) if isinstance(value, numba.Number | numba.Boolean) else value

    return tuple(map(dtype, args)), {key: dtype(value) for key, value in kwargs.items()}


@registry.overload(np.ndarray)
def _new_array(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 2 or kwargs.keys() - {"shape", "dtype", "order"}:
        return np.ndarray(*args, **kwargs)
    return _call(np.zeros, runtime, *args, **kwargs)


def _call(function: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _with_numpy_types(args, kwargs)
    given = [*args, *kwargs.values()]
    framework = framework_among(given)
    if framework is not None:
        if _is_delegated(framework, function, given):
            return function(*args, **kwargs)
        ambiguity.note_numpy_call()
    elif not (framework := real_arrays.for_writing(_targets(function, args, kwargs))):
        return real_arrays.noting_new(_UNFILLED.get(id(function), function)(*args, **kwargs), given)
    return real_arrays.noting_new(calls.call(framework, function, args, kwargs), given)


def _is_delegated(framework: Framework, function: Any, given: list[Any]) -> bool:
    """Whether NumPy hands the call to the framework's array, as it does without conversion."""
    if calls.name_of(function) not in framework.layer.delegated or kinds.staged_in(given):
        return False
    return operators.is_frameworks_array(framework, given[0]) and not any(
        True for _ in real_arrays.arrays_in(given)
    )


def _targets(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that a call writes to."""
    if name := calls.name_of(function):
        return _targets_by_name(name, args, kwargs)
    if function.__name__ == "at":
        return list(args[:1])
    start = function.nin if isinstance(function, np.ufunc) else _OUT_AT.get(function.__name__)
    return [
        *real_arrays.arrays_in([kwargs.get("out")]),
        *(args[start : start + getattr(function, "nout", 1)] if start else ()),
    ]


def _targets_by_name(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    if name in WRITERS:
        return [args[0] if args else kwargs.get(WRITERS[name])]
    if len(args) < 2 and not kwargs:
        return []
    given = dict(zip(calls.parameters(name), args, strict=False), **kwargs)
    written = ["out", *(key for option, key in _OVERWRITES.items() if given.get(option))]
    if name == "nan_to_num" and not given.get("copy", True):
        written.append("x")
    return list(real_arrays.arrays_in([given.get(key) for key in written]))


def _call_method(name: str, receiver: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _with_numpy_types(args, kwargs)
    given, is_write = [receiver, *args, *kwargs.values()], name in methods.MUTATING
    if name == "byteswap":
        is_write = bool(args[0] if args else kwargs.get("inplace"))
    if is_write:
        targets = [receiver]
    elif name in methods.AS_FUNCTIONS or name == "compress":
        targets = _targets_by_name(name, (receiver, *args), kwargs)
    elif name in ("conj", "conjugate"):  # Its one argument is `out`.
        targets = [*args]
    else:
        targets = [kwargs.get("out")]
    if (framework := framework_among(given) or real_arrays.for_writing(targets)) is None:
        return real_arrays.noting_new(getattr(receiver, name)(*args, **kwargs), given)
    ambiguity.note_numpy_call()
    return getattr(real_arrays.staged(framework, receiver, is_write), name)(*args, **kwargs)


@precedence.OPERATORS.add("updates that look like NumPy's")
def _watch_updates(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    spelling = SPELLINGS.get(operation)
    if spelling and spelling.plain and (backend := runtime.backends.tracer(operands[0])):
        if aliases.is_tracked(backend, operands[0]) and not backend.is_variable(operands[0]):
            ambiguity.note_update(operands[0], spelling.symbol, operation.__name__)
    return NotImplemented
