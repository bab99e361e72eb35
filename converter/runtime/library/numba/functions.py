"""The builtins, and the functions of `math` and NumPy, to which Numba gives another meaning."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.python.builtins import MAX, MIN, POW
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import calls
from converter.runtime.library.numba import arrays, dtypes
from converter.runtime.library.numba.dtypes import FLOAT, DType

#: Takes the runtime and the arguments. NotImplemented leaves the call its usual meaning.
Rule = Callable[..., Any]
#: These give NaN or an infinity where Python's raise.
_MATHS = {
    **{name: name for name in "sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh".split()},
    **{name: "arc" + name[1:] for name in "asin acos acosh atanh".split()},
}


def _of_scalars(values: tuple[Any, ...]) -> list[DType]:
    """Empty unless all of them are scalars."""
    found = [dtype for dtype in map(dtypes.of_scalar, values) if dtype is not None]
    return found if len(found) == len(values) else []


def _unchanged(kinds: str, runtime: Runtime, /, *args: Any) -> Any:
    """`int` of any integer keeps its type, and so does `float` of any float."""
    own = _of_scalars(args)
    is_kept = len(own) == 1 and own[0].kind in kinds and own[0] not in dtypes.WIDE
    return args[0] if is_kept else NotImplemented


def _extreme(builtin: Any, runtime: Runtime, /, *args: Any) -> Any:
    values = args[0] if len(args) == 1 and type(args[0]) is tuple else args
    if len(set(own := _of_scalars(values))) < 2:
        return NotImplemented
    common = np.result_type(*own)
    return calls.as_usual(runtime, builtin)(*(dtypes.cast(runtime, x, common) for x in values))


def _maths(ufunc: np.ufunc, runtime: Runtime, /, *args: Any) -> Any:
    if len(own := _of_scalars(args)) != ufunc.nin:
        return NotImplemented
    dtype = own[0] if own[0].kind == "f" and len(set(own)) == 1 else FLOAT
    return calls.as_usual(runtime, ufunc)(*(dtypes.cast(runtime, x, dtype) for x in args))


def _divmod(runtime: Runtime, /, *args: Any) -> Any:
    if len(own := _of_scalars(args)) != 2:
        return NotImplemented
    if np.result_type(*own) == FLOAT:  # As for a uint64 beside a signed integer.
        args = tuple(dtypes.cast(runtime, x, FLOAT) for x in args)
    return runtime.call(operator.floordiv)(*args), runtime.call(operator.mod)(*args)


def _round(runtime: Runtime, /, *args: Any) -> Any:
    if len(args) != 2 or (dtype := dtypes.of_scalar(args[0])) is None or dtype.kind != "f":
        return NotImplemented
    rounded = calls.as_usual(runtime, round)(dtypes.as_python(runtime, args[0]), args[1])
    return dtypes.cast(runtime, rounded, dtype)


def _where(runtime: Runtime, /, *args: Any) -> Any:
    return calls.as_usual(runtime, np.where)(*(dtypes.as_numpy(runtime, x) for x in args))


def _scalar(kind: type, runtime: Runtime, /, *args: Any) -> Any:
    if len(_of_scalars(args)) != 1:
        return NotImplemented
    return dtypes.as_numpy(runtime, dtypes.cast(runtime, args[0], np.dtype(kind)))


_RULES: dict[int, Rule] = {
    id(int): functools.partial(_unchanged, "iu"),
    id(float): functools.partial(_unchanged, "f"),
    id(MIN): functools.partial(_extreme, MIN),
    id(MAX): functools.partial(_extreme, MAX),
    id(round): _round,
    id(divmod): _divmod,
    id(np.where): _where,
    id(POW): functools.partial(_maths, np.power),
    **{id(getattr(math, k)): functools.partial(_maths, getattr(np, v)) for k, v in _MATHS.items()},
}


def rule_for(callee: Any) -> Rule | None:
    if type(callee) is np.ufunc:
        return functools.partial(arrays.call, callee)
    if type(callee) is type and issubclass(callee, np.integer):
        return functools.partial(_scalar, callee)
    return _RULES.get(id(callee))
