"""Python's rules for operators on numbers, in one table for all back ends."""

from __future__ import annotations

import operator
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.core import checks, conditions, guesses, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.library.syntax.operators import COMPARISONS, SPELLINGS, Operation
from converter.runtime.values.number import affine, numbers, scalars
from converter.runtime.values.number.numbers import PYTHON_NUMBERS
from converter.state.markers import ATOMS

#: The least type that each operator computes in. Others compute in their operands' types.
_COMPUTES_IN: dict[Operation, type] = {
    **dict.fromkeys((operator.add, operator.sub, operator.mul, operator.floordiv), int),
    **dict.fromkeys((operator.mod, operator.pow, operator.lshift, operator.rshift), int),
    **dict.fromkeys((operator.neg, operator.pos, operator.abs, operator.invert), int),  # type: ignore[arg-type]
    **dict.fromkeys((operator.lt, operator.le, operator.gt, operator.ge), int),
    operator.truediv: float,
}
_DIVISIONS = frozenset({operator.truediv, operator.floordiv, operator.mod})
_NEGATIVE_EXPONENT = "An int has a negative traced exponent. Make the base a float, as in 2.0"
_LOST_DIGITS = "A float cannot hold this power of an int. Test the sign of the exponent first"


@precedence.OPERATORS.add("numbers")
def _on_scalars(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    spelling = SPELLINGS.get(operation)
    backend = next(filter(None, map(runtime.backends.tracer, operands)), None)
    if spelling is None or backend is None:
        return NotImplemented
    types = [_type_of(operand) for operand in operands]
    if None not in types:
        if all(type(x) in PYTHON_NUMBERS or numbers.is_size(x) for x in operands):
            return NotImplemented  # The framework's symbolic arithmetic is Python's already.
        result = _between_numbers(backend, spelling.plain or operation, list(operands), types)
        is_certain = any(numbers.python_type(operand) for operand in operands)
        result = numbers.standing_for_python(_unshared(backend, result, operands), is_certain)
    elif operation in (operator.eq, operator.ne) and _is_number_beside_text(operands, types):
        return operation is operator.ne
    elif (
        operation is operator.pow and type(operands[0]) is int and _is_integer(backend, operands[1])
    ):
        checks.require(backend, backend.truth(operands[1] < 0), ValueError(_NEGATIVE_EXPONENT))
        return NotImplemented
    elif backend.immutable_arrays and all(_is_integer(backend, x) for x in operands):
        result = operation(*operands)
    else:
        return NotImplemented
    if operation not in COMPARISONS and all(_is_integer(backend, x) for x in (*operands, result)):
        affine.note(spelling.plain or operation, operands, result)
    return result


def _type_of(value: Any) -> type | None:
    return type(value) if type(value) in PYTHON_NUMBERS else numbers.python_type(value, True)


def _is_number_beside_text(operands: tuple[Any, ...], types: list[Any]) -> bool:
    return any(types) and any(type(x) in ATOMS and type(x) not in PYTHON_NUMBERS for x in operands)


def _is_integer(backend: Backend, value: Any) -> bool:
    if type(value) is int or not backend.owns(type(value)) or getattr(value, "shape", None) != ():
        return type(value) is int
    return not backend.is_variable(value) and "int" in backend.type_of(value).dtype


def _unshared(backend: Backend, result: Any, operands: tuple[Any, ...]) -> Any:
    return backend.alias(result) if any(result is operand for operand in operands) else result


def _between_numbers(
    backend: Backend, operation: Operation, operands: list[Any], types: list[Any]
) -> Any:
    least, exponent = _COMPUTES_IN.get(operation, bool), operands[-1]
    if operation is operator.pow and max(types, key=PYTHON_NUMBERS.index) in (bool, int):
        least = _type_of_power(backend, operands[1])
    if operation in _DIVISIONS:
        operands[1] = divisor(backend, operands[1])
    for position, (value, kind) in enumerate(zip(operands, types, strict=True)):
        if PYTHON_NUMBERS.index(kind) < PYTHON_NUMBERS.index(least):
            is_python = type(value) in PYTHON_NUMBERS
            operands[position] = (
                least(value) if is_python else numbers.cast_to_python(backend, value, least)
            )
    result = operation(*operands)
    if operation is operator.pow and least is float and type(exponent) is not int:
        exact = 2.0 ** (53 if backend.type_of(result).dtype == "float64" else 24)
        guesses.check(
            backend, conditions.both(backend, exponent > 0, abs(result) >= exact), _LOST_DIGITS
        )
    return result


def _type_of_power(backend: Backend, exponent: Any) -> type:
    """An int's power is a float if the exponent is negative."""
    if numbers.python_type(exponent, True) is not int:
        return float if type(exponent) is int and exponent < 0 else int
    lowest, highest = affine.bounds(exponent)
    if lowest is not None and lowest >= 0:
        return int
    if highest is not None and highest < 0 or guesses.guess(affine.is_negated(exponent)):
        return float
    guesses.check(backend, exponent < 0, _NEGATIVE_EXPONENT)
    return int


def divisor(backend: Backend, value: Any) -> Any:
    """Dividing by a Python 0 raises. With no handler for that, it is checked only on request."""
    error = ZeroDivisionError("division by zero")
    if type(value) in PYTHON_NUMBERS:
        if not value:
            raise error
        return value
    if not checks.is_wanted(error):
        return value
    is_zero = conditions.negate(backend, backend.truth(value))
    checks.require(backend, is_zero, error)
    return scalars.select(backend, is_zero, 1, value)
