"""The errors of Python's numbers, as checks. A framework would give inf, NaN or a wrapped int."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location
from converter.runtime.core import checks, conditions
from converter.runtime.core.session import state
from converter.runtime.library.syntax.operators import SPELLINGS, Operation
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers, overflow, ranges, scalars
from converter.runtime.values.number.numbers import PYTHON_NUMBERS, Doubt
from converter.state import log

_COMPLEX = (
    "A negative number to a fractional power is complex, and a staged float cannot become so. "
    "Make the base complex, as in complex(x)"
)


def is_wanted(backend: Backend, error: Exception, operands: Sequence[Any] = ()) -> bool:
    session = state.session
    if session.is_proved or session.is_numba and type(error) is not ZeroDivisionError:
        return False
    return _is_asked(backend, operands) or checks.is_expected(error)


def _is_asked(backend: Backend, operands: Sequence[Any]) -> bool:
    asked, doubt = state.session.options.checks, numbers.doubt_of(operands)
    are_numbers = doubt is Doubt.NONE or doubt is Doubt.WAS_A_NUMBER and _needs_conversion()
    return asked == "all" or bool(asked and backend.has_python_numbers and are_numbers)


def _needs_conversion() -> bool:
    """Until then the framework alone may compile the call, and takes its arguments for arrays."""
    session = state.session
    is_in_block = log.block() is not None and not session.rolling
    return is_in_block or session.branches_emitted + session.loops_emitted > 0


def require(
    backend: Backend, failed: Callable[[], Any], error: Exception, operands: Sequence[Any] = ()
) -> None:
    if is_wanted(backend, error, operands):
        flag = failed()
        flag = flag if type(flag) is bool else backend.truth(flag)
        checks.require(backend, flag, error, numbers.doubt_of(operands) > Doubt.NONE)


def refuse(
    backend: Backend,
    failed: Callable[[], Any],
    error: Exception,
    operands: Sequence[Any],
    is_optional: bool = False,
) -> None:
    """For a value that Python has and a program cannot hold. No handler may take it for its own."""
    if _is_asked(backend, operands) and not (state.session.is_proved or state.session.is_numba):
        if (flag := failed()) is not False and (where := Location.current()):
            is_optional |= numbers.doubt_of(operands) > Doubt.NONE
            checks.raise_if(backend, flag, error, where, is_optional=is_optional)


def _too_large(backend: Backend, what: str) -> OverflowError:
    bits = ranges.bits_of(backend, int)
    remedy = "Turn on jax_enable_x64" if bits < 64 else "Use a float"
    return OverflowError(
        f"{what} does not fit int{bits}. {remedy}. If it is meant to wrap, use `%` or `&` on it in "
        "the same statement or the next"
    )


def require_fit(
    backend: Backend, operation: Operation, operands: Sequence[Any], result: Any, when: Any = True
) -> None:
    def failed() -> Any:
        flag = overflow.has_happened(backend, operation, operands, result)
        return conditions.both(backend, when, flag)

    if overflow.is_possible(backend, operation, operands):
        is_step = SPELLINGS[operation].symbol in "+-" and any(
            abs(x) == 1 if type(x) is int else numbers.known_of(x).rate for x in operands
        )
        error = _too_large(backend, f"The result of `{SPELLINGS[operation].symbol}`")
        refuse(backend, failed, error, operands, is_step)


def require_unwrapped(backend: Backend, value: Any, when: Any = True) -> None:
    """For a value that was left to wrap, and is not reduced after all."""
    if when is not False and (made := numbers.known_of(value).unreduced):
        error = _too_large(backend, f"The result of `{SPELLINGS[made[0]].symbol}`")
        failed = lambda: conditions.both(backend, when, overflow.has_wrapped(backend, value))  # noqa: E731
        refuse(backend, failed, error, [value])


def is_negative(backend: Backend, value: Any) -> Any:
    if type(value) in PYTHON_NUMBERS:
        return value < 0
    is_never = scalars.is_integral(backend, value) and ranges.of(backend, value)[0] >= 0
    return not is_never and backend.truth(value < 0)


def is_zero(backend: Backend, value: Any) -> Any:
    if type(value) in PYTHON_NUMBERS:
        return not value
    is_int = scalars.is_integral(backend, value)
    is_never = is_int and not ranges.contains(ranges.of(backend, value), (0, 0))
    return not is_never and backend.truth(value == 0)


def divisor(backend: Backend, operands: Sequence[Any]) -> Any:
    """The last operand, after a check that it is not 0."""
    value, error = operands[-1], ZeroDivisionError("division by zero")
    if type(value) in PYTHON_NUMBERS and not value:
        raise error
    if not is_wanted(backend, error, operands) or (failed := is_zero(backend, value)) is False:
        return value
    require(backend, lambda: failed, error, operands)
    if not scalars.is_integral(backend, value) and not checks.is_expected(error):
        return value
    # The program runs on for a while, and a framework may trap, or give a gradient of NaN.
    return scalars.select(backend, failed, 1, value)


def without_slope_if_caught(
    backend: Backend, compute: Callable[..., Any], operands: Sequence[Any], result: Any
) -> Any:
    """The same float. Where it has raised into a handler, its gradient is zero and not NaN."""
    errors = ValueError(), OverflowError(), ZeroDivisionError()
    if "float" not in backend.type_of(result).dtype or not any(map(checks.is_expected, errors)):
        return result
    traced = [
        type(x) not in PYTHON_NUMBERS and not scalars.is_integral(backend, x) for x in operands
    ]
    is_finite = backend.truth(backend.apply("isfinite", result))
    pairs = zip(operands, traced, strict=True)
    safe = compute(*(scalars.select(backend, is_finite, x, 1.0) if own else x for x, own in pairs))
    for test, value in (
        (result > 0, math.inf),
        (result < 0, -math.inf),
        (result != result, math.nan),
    ):
        is_so = conditions.both(backend, conditions.negate(backend, is_finite), backend.truth(test))
        safe = scalars.select(backend, is_so, value, safe)
    return backend.cast(safe, backend.type_of(result))


def of_power(backend: Backend, operands: Sequence[Any], result: Any) -> None:
    """For a power that is a float or complex."""
    base, exponent = operands
    dtypes = [backend.type_of(value).dtype for value in operands]
    is_constant = type(exponent) in PYTHON_NUMBERS

    def both(first: Any, second: Callable[[], Any]) -> Any:
        return first is not False and conditions.both(backend, first, second())

    def is_finite(value: Any) -> Any:
        if type(value) in PYTHON_NUMBERS:
            return value - value == 0
        return scalars.is_integral(backend, value) or backend.truth(
            backend.apply("isfinite", value)
        )

    def are_finite() -> Any:
        return conditions.both(backend, is_finite(base), is_finite(exponent))

    def has_pole() -> Any:
        is_low = both(is_negative(backend, exponent), lambda: is_finite(exponent))
        return both(is_low, lambda: is_zero(backend, base))

    def is_complex() -> Any:
        is_fraction = lambda: is_constant or backend.truth(exponent % 1 != 0)  # noqa: E731
        return both(both(is_negative(backend, base), is_fraction), are_finite)

    if "complex" not in dtypes[1]:
        error = ZeroDivisionError("0.0 cannot be raised to a negative power")
        require(backend, has_pole, error, operands)
    if any("complex" in dtype for dtype in dtypes):
        return
    if "float" in dtypes[1] and (not is_constant or exponent % 1):
        refuse(backend, is_complex, ValueError(_COMPLEX), operands)
    if not is_constant or not -1 <= exponent <= 1:
        is_infinite = lambda: both(backend.truth(backend.apply("isinf", result)), are_finite)  # noqa: E731
        require(backend, is_infinite, OverflowError(34, "Numerical result out of range"), operands)


def require_finite(backend: Backend, base: Any, power: Any, when: Any) -> None:
    """For a float to a positive whole power, which are Python's numbers where `when` holds."""

    def has_overflowed() -> Any:
        sizes = [abs(x.exported() if kinds.is_staged(x) else x) for x in (base, power)]
        is_new = backend.truth((sizes[0] < math.inf) & (sizes[1] == math.inf))
        return conditions.both(backend, when, is_new)

    require(backend, has_overflowed, OverflowError(34, "Numerical result out of range"))


def as_int(backend: Backend, value: Any) -> Any:
    """`int(value)`, for a traced scalar of any dtype."""
    value = scalars.require_scalar(backend, value)
    dtype, (least, most) = backend.type_of(value).dtype, ranges.widest(backend)
    if "complex" in dtype:
        raise TypeError("int() argument must be a real number, not 'complex'")
    result, too_large = scalars.to_int(backend, value), _too_large(backend, "This int")
    if "float" in dtype:
        value = value if dtype.endswith(("32", "64")) else scalars.to_float(backend, value)
        infinite = OverflowError("cannot convert float infinity to integer")
        require(backend, lambda: value != value, ValueError("cannot convert float NaN to integer"))
        if checks.is_expected(infinite):
            require(backend, lambda: backend.apply("isinf", value), infinite)
        is_large = lambda: backend.truth(abs(value) >= float(-least))  # noqa: E731
        too_large.args = (f"{infinite}, or {too_large}".replace("This int", "this int"),)
        refuse(backend, is_large, too_large, ())
    elif result is not value and (found := re.fullmatch(r"(u?)int(\d+)", dtype)):
        limit = 1 << int(found[2]) - (not found[1])
        if limit - 1 > most:
            refuse(backend, lambda: backend.truth(result < 0), too_large, ())
        ranges.note(backend, result, (0 if found[1] else -limit, limit - 1))
    elif dtype == "bool":
        ranges.note(backend, result, (0, 1))
    return result
