"""Python's rules for operators on numbers, in one table for all back ends."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location
from converter.python import stack
from converter.runtime.control.branching.branches import choose
from converter.runtime.core import checks, conditions, guesses, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.program import spans
from converter.runtime.core.session import state
from converter.runtime.library.syntax import number_errors
from converter.runtime.library.syntax.operators import COMPARISONS, DIVISIONS, SPELLINGS, Operation
from converter.runtime.values.number import affine, numbers, overflow, ranges, scalars, sized
from converter.runtime.values.number.numbers import PYTHON_NUMBERS
from converter.state.markers import ATOMS
from converter.transformers.analysis.sites import LoopSite

#: The least type that each operator computes in. Others compute in their operands' types.
_COMPUTES_IN: dict[Operation, type] = {
    **dict.fromkeys((operator.add, operator.sub, operator.mul, operator.floordiv), int),
    **dict.fromkeys((operator.mod, operator.pow, operator.lshift, operator.rshift), int),
    **dict.fromkeys((operator.neg, operator.pos, operator.abs, operator.invert), int),  # type: ignore[arg-type]
    **dict.fromkeys((operator.lt, operator.le, operator.gt, operator.ge), int),
    operator.truediv: float,
}
_NEGATIVE_EXPONENT = "An int has a negative traced exponent. Make the base a float, as in 2.0"
_LOST_DIGITS = "A float cannot hold this power of an int. Test the sign of the exponent first"


@precedence.OPERATORS.add("unreduced ints")
def _leaving_ints(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    """An int that was left to wrap must fit after all, if it meets anything but another int."""
    if any(map(overflow.is_unreduced, operands)) and not all(map(_is_int, operands)):
        for operand in filter(overflow.is_unreduced, operands):
            number_errors.require_unwrapped(runtime.backends.tracing()[0], operand)
    return NotImplemented


@precedence.OPERATORS.add("numbers")
def _on_scalars(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    spelling = SPELLINGS.get(operation)
    backend = next(filter(None, map(runtime.backends.tracer, operands)), None)
    if spelling is None or backend is None:
        return NotImplemented
    if state.session.region and not (operation in COMPARISONS and _may_repeat(runtime)):
        if (result := sized.applied(spelling.plain or operation, operands)) is not NotImplemented:
            return result
    types = [_type_of(operand) for operand in operands]
    if None not in types:
        if all(type(x) in PYTHON_NUMBERS or numbers.is_size(x) for x in operands):
            return NotImplemented  # The framework's symbolic arithmetic is Python's already.
        result = _between_numbers(backend, spelling.plain or operation, operands, types)
        if type(result) is bool or any(map(overflow.is_unreduced, (*operands, result))):
            return result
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


def _may_repeat(runtime: Runtime) -> bool:
    """A guard for each iteration of `while i < len(x)`, or each level, would leave one size."""
    running = [frame.f_code for frame in stack.generated_frames()]
    if running and running[0] in running[1:]:
        return True
    where, sites = Location.current(), runtime.program.sites.all
    loops = (site.node for site in sites if type(site) is LoopSite and hasattr(site.node, "test"))
    return where is not None and any(spans(loop, where.line) for loop in loops)


def _type_of(value: Any) -> type | None:
    return type(value) if type(value) in PYTHON_NUMBERS else numbers.python_type(value, True)


def _is_number_beside_text(operands: tuple[Any, ...], types: list[Any]) -> bool:
    return any(types) and any(type(x) in ATOMS and type(x) not in PYTHON_NUMBERS for x in operands)


def _is_integer(backend: Backend, value: Any) -> bool:
    if type(value) is int or not backend.owns(type(value)) or getattr(value, "shape", None) != ():
        return type(value) is int
    return not backend.is_variable(value) and "int" in backend.type_of(value).dtype


def _unshared(backend: Backend, result: Any, operands: Sequence[Any]) -> Any:
    return backend.alias(result) if any(result is operand for operand in operands) else result


def _is_int(value: Any) -> bool:
    return _type_of(value) in (bool, int)


def _between_numbers(
    backend: Backend, operation: Operation, given: Sequence[Any], types: list[Any]
) -> Any:
    kind = max(*types, _COMPUTES_IN.get(operation, bool), key=PYTHON_NUMBERS.index)
    least, operands = _COMPUTES_IN.get(operation, bool), list(given)
    if operation is operator.pow and kind is int:
        kind = least = _type_of_power(backend, given[1])
    if operation in COMPARISONS and kind is int and backend.has_python_numbers:
        if not all(ranges.fits(backend, ranges.of(backend, x)) for x in given):
            return operation(*(x if type(x) is int else 0 for x in given))
    if operation in COMPARISONS and set(types) == {int, float} and backend.has_python_numbers:
        if (exact := _compared_exactly(backend, operation, given, types.index(int))) is not None:
            return numbers.standing_for_python(exact, doubt=numbers.doubt_of(given))
    if operation in DIVISIONS:
        operands[1] = number_errors.divisor(backend, given)
    if operation in (operator.lshift, operator.rshift) and kind is int:
        is_negative = functools.partial(number_errors.is_negative, backend, given[1])
        number_errors.require(backend, is_negative, ValueError("negative shift count"), given)
    for position, (value, own) in enumerate(zip(operands, types, strict=True)):
        if PYTHON_NUMBERS.index(own) < PYTHON_NUMBERS.index(least):
            operands[position] = _converted(backend, value, least)
    is_wrapping = kind is int and _may_wrap(backend, operation, given)
    stored = overflow.low_bits(backend, operation, operands) if is_wrapping else operands
    result = _unshared(backend, operation(*stored), given)
    if operation in (operator.mod, operator.floordiv) and kind is float:
        if backend.has_python_numbers:  # Even a 0 has the sign of the divisor, or the quotient.
            sign = operands[1] if operation is operator.mod else operands[0] / operands[1]
            result = _with_sign_of(backend, result, sign)
    elif kind is int and operation not in COMPARISONS:
        is_division = operation in DIVISIONS
        result = _of_ints(
            backend, operation, given, given if is_division else operands, result, operands[-1]
        )
    elif operation is operator.pow:
        if all(map(_is_int, given)) and type(given[1]) is not int:
            exact = 2.0 ** (53 if ranges.bits_of(backend, float) == 64 else 24)
            is_rounded = conditions.both(backend, given[1] > 0, abs(result) >= exact)
            guesses.check(backend, is_rounded, _LOST_DIGITS)
        number_errors.of_power(backend, given, result)
        result = number_errors.without_slope_if_caught(backend, operation, operands, result)
    is_certain = any(map(numbers.python_type, given))
    return numbers.standing_for_python(result, is_certain, numbers.doubt_of(given))


def _compared_exactly(backend: Backend, operation: Operation, given: Sequence[Any], at: int) -> Any:
    """An int at position `at` and a float, where the int may round to that. None if it cannot."""
    whole, real, span = given[at], given[1 - at], ranges.of(backend, given[at])
    if ranges.bits_of(backend, float) < 64 or not ranges.fits(backend, span):
        return None
    if max(map(abs, span)) <= 2**53 or type(real) is float and not 2**53 <= abs(real) < 2**63:
        return None

    def compared(first: Any, second: Any) -> Any:
        return backend.truth(operation(second, first) if at else operation(first, second))

    rounded = _converted(backend, whole, float)
    tied = int(real) if type(real) is float else scalars.to_int(backend, real)
    is_tie = backend.truth(rounded == real)
    return scalars.select(backend, is_tie, compared(whole, tied), compared(rounded, real))


def _converted(backend: Backend, value: Any, kind: type) -> Any:
    if type(value) in PYTHON_NUMBERS:
        return kind(value)
    converted = numbers.cast_to_python(backend, value, kind)
    if kind is int:
        ranges.note(backend, converted, (0, 1))
        numbers.number_of(converted).doubt = numbers.doubt_of([value])
    return converted


def _with_sign_of(backend: Backend, value: Any, other: Any) -> Any:
    if type(other) in PYTHON_NUMBERS:
        return abs(value) if other > 0 else -abs(value)
    signed = backend.apply("copysign", value, scalars.to_float(backend, other))
    return scalars.to_float(backend, signed)


def _may_wrap(backend: Backend, operation: Operation, given: Sequence[Any]) -> bool:
    is_next = [*map(id, state.session.may_wrap)] == [*map(id, given)]
    return is_next and backend.has_python_numbers and operation in overflow.KEEP_LOW_BITS


def _of_ints(
    backend: Backend,
    operation: Operation,
    given: Sequence[Any],
    operands: Sequence[Any],
    result: Any,
    divisor: Any,
) -> Any:
    """`result` has wrapped wherever Python's is too large."""
    session, wrapped = state.session, [x for x in operands if overflow.is_unreduced(x)]
    if session.is_numba or session.is_proved or not backend.has_python_numbers:
        if not overflow.is_possible(backend, operation, operands):
            ranges.note_result(backend, operation, operands, result)
        return result
    may_wrap = _may_wrap(backend, operation, given)
    masks = (
        [x for x in operands if not overflow.is_unreduced(x)] if operation is operator.and_ else []
    )
    if wrapped and operation is operator.mod:
        result = _remainder(backend, operands[0], divisor, result)
    elif wrapped and masks and (not may_wrap or ranges.of(backend, masks[0])[0] >= 0):
        is_negative = number_errors.is_negative(backend, masks[0])
        number_errors.require_unwrapped(backend, wrapped[0], is_negative)
    elif may_wrap and (wrapped or overflow.is_possible(backend, operation, operands)):
        numbers.number_of(result).unreduced = operation, operands
        return result
    else:
        for value in wrapped:
            number_errors.require_unwrapped(backend, value)
        number_errors.require_fit(backend, operation, operands, result)
    ranges.note_result(backend, operation, operands, result)
    return result


def _remainder(backend: Backend, value: Any, modulus: Any, narrow: Any) -> Any:
    if type(modulus) is int and abs(modulus).bit_count() == 1:
        return narrow
    for part in overflow.without_remainder(value):
        number_errors.require_unwrapped(backend, part)

    def wide() -> Any:
        return scalars.to_int(backend, overflow.remainder(backend, value, modulus))

    if (has_wrapped := overflow.has_wrapped(backend, value)) is True:
        return wide()
    return _unshared(backend, choose(backend, has_wrapped, wide, lambda: narrow), [narrow])


def _type_of_power(backend: Backend, exponent: Any) -> type:
    """An int's power is a float if the exponent is negative."""
    if numbers.python_type(exponent, True) is not int:
        return float if type(exponent) is int and exponent < 0 else int
    lowest, highest = ranges.of(backend, exponent)
    if lowest >= 0:
        return int
    if highest < 0 or guesses.guess(affine.is_negated(exponent)):
        return float
    guesses.check(backend, exponent < 0, _NEGATIVE_EXPONENT)
    return int
