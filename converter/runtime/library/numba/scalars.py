"""Numba's operators on scalars: integers are 64 bits wide and wrap, and only division raises."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from converter.runtime.core.context import Runtime
from converter.runtime.library.numba import dtypes, inference, meaning
from converter.runtime.library.numba.dtypes import FLOAT, INT, UINT, WIDE, DType
from converter.runtime.library.syntax import number_errors
from converter.runtime.library.syntax.operators import COMPARISONS, DIVISIONS, Operation
from converter.runtime.values import kinds
from converter.runtime.values.number import ranges

#: Applies an operator by the rules that come after Numba's.
Usual = Callable[..., Any]
_COMMONEST = frozenset({operator.add, operator.sub, operator.mul, *COMPARISONS})
#: With these, even small numbers give another result if one of them is signed.
_SHOW_SIGNS = frozenset({operator.sub, operator.neg, operator.invert})
_OVERFLOWING = -(2**63), -1


def operate(
    runtime: Runtime, operation: Operation, operands: Sequence[Any], own: list[DType], usual: Usual
) -> Any:
    if operation in _SHOW_SIGNS and all(dtype.kind == "u" for dtype in own):
        if (unified := inference.type_of_result(operation)) is not None and unified != UINT:
            operands = [dtypes.cast(runtime, operand, unified) for operand in operands]
            own = [unified] * len(own)
    if all(map(dtypes.is_concrete, operands)):
        result = _of_concrete(operation, operands, own)
    else:
        result = _of_traced(runtime, operation, operands, own, usual)
    if len(own) > 1 or own[0].kind not in "iu" or operation is operator.abs:
        return result
    return dtypes.cast(runtime, result, UINT if own[0].kind == "u" else INT)


def _of_traced(
    runtime: Runtime, operation: Operation, operands: Sequence[Any], own: list[DType], usual: Usual
) -> Any:
    wanted = dtypes.of_operands(operation, own)
    if operation is operator.pow and (power := _power(runtime, operands, wanted, usual)):
        return power[0]
    is_plain = WIDE.issuperset(own) and (operation not in COMPARISONS or own == wanted)
    if operation is operator.floordiv and may_overflow(runtime, operands, own):
        operands = [dtypes.cast(runtime, operand, INT) for operand in operands]
        operands[0] = dividend(operands, usual)
    if not is_plain:
        operands = [_converted(runtime, *pair) for pair in zip(operands, wanted, strict=True)]
    if operation in DIVISIONS:
        if not meaning.raises_for_zero():
            operands = [dtypes.as_numpy(runtime, operand) for operand in operands]
        elif any(map(dtypes.is_numpys, operands)):
            _require_nonzero(runtime, operands[1])
    elif operation is operator.invert and own[0].kind == "b":
        operands = [dtypes.as_numpy(runtime, operands[0])]
    return usual(operation, *operands)


def may_overflow(runtime: Runtime, operands: Sequence[Any], own: Sequence[DType | None]) -> bool:
    """Whether a division may be of the least int64 by -1."""
    if own[0] is None or own[1] is None or own[0] != INT or own[1].kind != "i":
        return False
    for value, fatal in zip(operands, _OVERFLOWING, strict=True):
        if dtypes.of_scalar(value) is None:
            continue
        if type(number := _exported(value)) is int:
            if number != fatal:
                return False
        elif not ranges.contains(ranges.of(runtime.backends.tracing()[0], number), (fatal, fatal)):
            return False
    return True


def dividend(operands: Sequence[Any], usual: Usual) -> Any:
    """Numba's quotient is 0 where it would overflow."""
    differ = (usual(operator.ne, *pair) for pair in zip(operands, _OVERFLOWING, strict=True))
    return usual(operator.mul, operands[0], usual(operator.or_, *differ))


def _converted(runtime: Runtime, value: Any, dtype: DType) -> Any:
    made = dtypes.cast(runtime, value, dtype)
    if dtypes.is_concrete(made) and dtype in WIDE:  # Ranges are known beside Python's numbers.
        return dtypes.as_python(runtime, made)
    return dtypes.as_numpy(runtime, made) if dtype == UINT else made


def _exported(value: Any) -> Any:
    if kinds.is_staged(value):
        return value.scalar()
    return value.item() if isinstance(value, np.generic) else value


def _require_nonzero(runtime: Runtime, divisor: Any) -> None:
    number_errors.divisor(runtime.backends.tracing()[0], [_exported(divisor)])


def _of_concrete(operation: Operation, operands: Sequence[Any], own: list[DType]) -> Any:
    are_pythons = not any(map(dtypes.is_numpys, operands))
    if are_pythons and operation in _COMMONEST and own in ([INT, INT], [FLOAT, FLOAT]):
        if type(result := operation(*operands)) is not int or abs(result) < 2**63:
            return result
    wanted = dtypes.of_operands(operation, own)
    values: list[Any] = [
        np.array(x).astype(dtype)[()] for x, dtype in zip(operands, wanted, strict=True)
    ]
    if operation in DIVISIONS and meaning.raises_for_zero() and not values[1]:
        raise ZeroDivisionError("division by zero")
    if operation is operator.pow and own[1].kind == "i" and operands[1] < 0:
        if meaning.raises_for_zero() and not values[0]:
            raise ZeroDivisionError("0 cannot be raised to a negative power")
        if wanted[0] == INT:
            values = [values[0], values[1] & 1] if abs(values[0]) == 1 else [INT.type(0), 1]
    if operation is operator.floordiv and wanted[0] == INT and tuple(values) == _OVERFLOWING:
        values[0] = INT.type(0)
    result = operation(*values)
    return result.item() if are_pythons and result.dtype != UINT else result


def _power(
    runtime: Runtime, operands: Sequence[Any], wanted: list[DType], usual: Usual
) -> tuple[Any] | None:
    """The result, unless the exponent is a whole number that cannot be negative."""
    backend, kind = runtime.backends.tracing()[0], dtypes.of_scalar(operands[1])
    is_whole = kind is not None and kind.kind in "biu"
    is_signed = kind is not None and kind.kind == "i"
    if is_whole and not (
        is_signed and number_errors.is_negative(backend, _exported(operands[1])) is not False
    ):
        return None
    pairs = zip(operands, wanted, strict=True)
    base, exponent = (dtypes.as_numpy(runtime, dtypes.cast(runtime, *pair)) for pair in pairs)
    if not is_whole:
        return (usual(operator.pow, base, exponent),)
    where, is_negative = runtime.call(np.where), usual(operator.lt, exponent, 0)
    if meaning.raises_for_zero():
        _require_nonzero(runtime, where(is_negative, base, wanted[0].type(1))[()])
    if wanted[0] != INT:
        return (usual(operator.pow, base, exponent),)
    # The inverse of an integer is 0, unless that is 1 or -1.
    is_lost = usual(operator.and_, is_negative, usual(operator.ne, usual(operator.abs, base), 1))
    exponent = where(is_negative, usual(operator.and_, exponent, 1), exponent)[()]
    return (where(is_lost, 0, usual(operator.pow, base, exponent))[()],)
