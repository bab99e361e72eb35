"""Numba's dispatchers, which are staged through their Python functions. Numba is never imported."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from converter.runtime.control.looping.for_loops import declare_independent
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry


def _is_a(value: Any, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def python_function(callee: Any) -> Callable[..., Any] | None:
    """The function that was given to `njit` or `jit`."""
    return callee.py_func if _is_a(callee, "numba.core.dispatcher", "Dispatcher") else None


def is_vectorized(callee: Any) -> bool:
    return _is_a(callee, "numba.np.ufunc.dufunc", "DUFunc")


@precedence.FAMILIES.add("Numba")
def _overload_of(callee: Any) -> registry.Overload | None:
    numba = sys.modules.get("numba")
    if numba is None:
        return None
    if python_function(callee):
        return functools.partial(_jitted, callee)
    if is_vectorized(callee):
        return functools.partial(_vectorized, callee)
    if callee is getattr(numba, "prange", None):
        return lambda runtime, *args: declare_independent(runtime.call(range)(*args))
    if callee is getattr(numba, "literal_unroll", None) or callee is getattr(
        numba, "literally", None
    ):
        return lambda runtime, value: value
    if _is_scalar_type(callee):
        return lambda runtime, *args: _cast(runtime, callee, *args)
    return None


def _is_scalar_type(kind: Any) -> bool:
    return _is_a(kind, "numba.core.types", "Number") or _is_a(kind, "numba.core.types", "Boolean")


def _cast(runtime: Runtime, kind: Any, *args: Any) -> Any:
    """`numba.float32(x)`. Given types, it makes a signature."""
    if len(args) != 1 or _is_a(args[0], "numba.core.types", "Type"):
        return kind(*args)
    return runtime.call(sys.modules["numpy"].dtype(str(kind)).type)(*args)


def _jitted(dispatcher: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    with state.session.setting("is_numba", True):
        return _with_signature(dispatcher, runtime, args, kwargs)


def _with_signature(dispatcher: Any, runtime: Runtime, args: Any, kwargs: Any) -> Any:
    """With one declared signature, scalars are converted on the way in and out, as Numba does."""
    signatures = dispatcher.nopython_signatures
    if len(signatures) != 1 or getattr(dispatcher, "_can_compile", True):
        return runtime.call(dispatcher.py_func)(*args, **kwargs)

    def typed(kind: Any, value: Any) -> Any:
        return _cast(runtime, kind, value) if _is_scalar_type(kind) else value

    given = map(typed, signatures[0].args, args)
    return typed(signatures[0].return_type, runtime.call(dispatcher.py_func)(*given, **kwargs))


def _vectorized(ufunc: Any, runtime: Runtime, /, *args: Any, out: Any = None) -> Any:
    import numpy as np

    from converter.runtime.library.numpy import looping
    from converter.runtime.values.numpy_array.operands import framework_among, operand_of

    args, out = args[: ufunc.nin], args[ufunc.nin] if len(args) > ufunc.nin else out
    framework = framework_among(args)
    if framework is None:
        result = ufunc(*args)
    else:
        dtype = None
        if getattr(ufunc, "_frozen", False):  # Its signatures were declared.
            kinds = [operand_of(framework, arg) for arg in args]
            *inputs, dtype = ufunc.ufunc.resolve_dtypes((*(k.weak or k.dtype for k in kinds), None))
            args = tuple(map(runtime.callback(np.asarray), args, inputs))
        with state.session.setting("is_numba", True):
            result = looping.elementwise(runtime, ufunc.__wrapped__, args, dtype)
        result = result if result.ndim else result[()]
    if out is None:
        return result
    runtime.call(np.copyto)(out, result)
    return out
