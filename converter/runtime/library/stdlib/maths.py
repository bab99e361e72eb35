"""The `math` module's functions on traced scalars."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.python.builtins import POW
from converter.runtime.core.context import Runtime
from converter.runtime.library.stdlib import algorithms, math_algorithms
from converter.runtime.library.syntax import number_errors
from converter.runtime.library.syntax.operators import as_scalar
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers, scalars

Staged = Callable[..., Any]

_SAME_NAME = (
    "sqrt cbrt exp exp2 expm1 log1p log2 log10 sin cos tan sinh cosh tanh fabs erf erfc lgamma "
    "isnan isinf isfinite copysign fmod nextafter"
).split()
_NUMPY_NAMES = {
    **{name: name for name in _SAME_NAME},
    **{name: "arc" + name[1:] for name in "asin acos atan asinh acosh atanh atan2".split()},
    "pow": "power",
}

_ALGORITHMS = (
    "comb dist fma frexp fsum gamma lcm ldexp modf perm prod remainder sumprod ulp".split()
)
_OVERFLOW = "exp exp2 expm1 sinh cosh pow lgamma".split()
#: Where each has no value. A test of the argument does not have to wait for the result.
_OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(["log2", "log10"], lambda x: x <= 0),
    "log": lambda x, base=None: x <= 0 if base is None else (x <= 0) | (base <= 0),
    "log1p": lambda x: x <= -1,
    **dict.fromkeys(["asin", "acos"], lambda x: abs(x) > 1),
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    **dict.fromkeys(["sin", "cos", "tan"], lambda x: abs(x) == math.inf),
    "lgamma": lambda x: (x <= 0) & (x % 1 == 0),
    "fmod": lambda x, y: (y == 0) & (x == x) | (abs(x) == math.inf) & (y == y),
    "pow": lambda x, y: (
        ((x == 0) & (y < 0) | (x < 0) & (x > -math.inf) & (y % 1 != 0)) & (abs(y) < math.inf)
    ),
}


def _require_result(backend: Backend, name: str, args: Sequence[Any], result: Any) -> None:
    def has_overflowed() -> Any:
        return functools.reduce(
            operator.and_, (abs(x) < math.inf for x in args), abs(result) == math.inf
        )

    if name in _OUTSIDE_DOMAIN:
        is_outside = functools.partial(_OUTSIDE_DOMAIN[name], *args)
        number_errors.require(backend, is_outside, ValueError("math domain error"))
    if name == "log" and len(args) > 1:
        number_errors.require(backend, lambda: args[1] == 1, ZeroDivisionError("division by zero"))
    if name in _OVERFLOW:
        number_errors.require(backend, has_overflowed, OverflowError("math range error"))


def _applying(name: str) -> Staged:
    return lambda backend, *args: backend.apply(name, *args)


def _rounding(name: str) -> Staged:
    return lambda backend, value: number_errors.as_int(backend, backend.apply(name, value))


def _log(backend: Backend, value: Any, base: Any = None) -> Any:
    natural = backend.apply("log", value)
    return natural if base is None else natural / backend.apply("log", base)


def _hypot(backend: Backend, *coordinates: Any) -> Any:
    return functools.reduce(
        functools.partial(backend.apply, "hypot"), coordinates[1:], abs(coordinates[0])
    )


def _isclose(backend: Backend, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    for tolerance in map(as_scalar, (rel_tol, abs_tol)):
        is_negative = functools.partial(operator.lt, tolerance, 0)
        number_errors.require(backend, is_negative, ValueError("tolerances must be non-negative"))
    gap = abs(a - b)
    near = (gap <= abs(rel_tol * a)) | (gap <= abs(rel_tol * b)) | (gap <= abs_tol)
    return (a == b) | near & backend.apply("isfinite", gap)


_STAGED: dict[str, Staged] = {
    **{name: _applying(numpy_name) for name, numpy_name in _NUMPY_NAMES.items()},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "log": _log,
    "hypot": _hypot,
    "isclose": _isclose,
    "degrees": lambda _, angle: angle * (180 / math.pi),
    "radians": lambda _, angle: angle * (math.pi / 180),
}


def _overload(name: str) -> Staged:
    function = getattr(math, name)

    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        args = tuple(map(as_scalar, args))
        backend = runtime.backends.stager_of_floats(args)
        if backend is None:
            return function(*args, **kwargs)
        if name in ("floor", "ceil", "trunc") and scalars.is_integral(backend, args[0]):
            return numbers.as_number(backend, number_errors.as_int(backend, *args))
        floats = [scalars.to_float(backend, arg) for arg in args]
        result = _STAGED[name](backend, *floats, **kwargs)
        if not all(type(arg) in numbers.PYTHON_NUMBERS or numbers.is_size(arg) for arg in args):
            _require_result(backend, name, floats, result)
            if name in _OUTSIDE_DOMAIN or name in _OVERFLOW:
                again = functools.partial(_STAGED[name], backend)
                result = number_errors.without_slope_if_caught(backend, again, floats, result)
        return numbers.as_number(backend, result)

    return overload


def _by_algorithm(name: str) -> Staged:
    function, algorithm = getattr(math, name), getattr(math_algorithms, name)

    def is_staged(runtime: Runtime, value: Any) -> bool:
        if type(value) in (list, tuple):
            return any(is_staged(runtime, item) for item in value)
        return kinds.is_staged(kinds.current(value)) or runtime.backends.tracer(value) is not None

    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        args = tuple(runtime.call(list)(arg) if isinstance(arg, Iterator) else arg for arg in args)
        if not is_staged(runtime, [*args, *kwargs.values()]):
            return function(*args, **kwargs)
        return algorithms.run(runtime, algorithm, *args, **kwargs)

    return overload


OVERLOADS = {POW if name == "pow" else getattr(math, name): _overload(name) for name in _STAGED}
OVERLOADS |= {
    getattr(math, name): _by_algorithm(name) for name in _ALGORITHMS if hasattr(math, name)
}
