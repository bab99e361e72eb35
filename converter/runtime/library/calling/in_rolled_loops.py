"""Operators and calls in a loop that is being rolled, which must act as if it were unrolled."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.control.looping.rolled_state import NotYetTraced
from converter.runtime.core import checks, conditions, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.syntax import items, operators, tables
from converter.runtime.library.syntax.operators import SPELLINGS, Operation
from converter.runtime.values import kinds
from converter.runtime.values.number import induction, numbers, ranges
from converter.runtime.values.number.induction import Formula
from converter.runtime.values.number.numbers import Span
from converter.runtime.values.sequences import Range
from converter.runtime.values.text import Text
from converter.state import effects

#: The most values that Python computes for a table. Past the first, a float may round differently.
_LONGEST_FLOAT_TABLE, _LONGEST_TABLE = 2**14, 2**20
_NEVER_RAISE = {operator.add, operator.sub, operator.mul, operator.neg, *operators.COMPARISONS}
_ITEMS = frozenset({operator.getitem, operator.setitem, operator.delitem})


@precedence.OPERATORS.add("rolled loops")
def _rule(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    session = state.session
    if any(kinds.is_staged(value) or runtime.backends.tracer(value) for value in operands):
        session.traced_operations += 1
    if not session.rolling:
        return NotImplemented
    if induction.rolled().is_passing_on:
        induction.rolled().is_passing_on = False
        return NotImplemented
    if operation in _ITEMS:
        return _on_item(runtime, operation, *operands)
    if operation not in SPELLINGS:
        return NotImplemented
    plain = SPELLINGS[operation].plain or operation
    return _computed(runtime, plain, operands, lambda: _by_others(runtime, operation, operands))


def _by_others(runtime: Runtime, operation: Operation, operands: Sequence[Any]) -> Any:
    """The operation, as it is staged outside a rolled loop."""
    rolled = induction.rolled()
    rolled.is_passing_on = True
    try:
        if operation is operator.getitem:
            return items.read(runtime, *operands)
        return operators.operate(runtime, operation, *operands)
    finally:
        rolled.is_passing_on = False


def _formula(function: Callable[..., Any], values: Sequence[Any]) -> Formula | None:
    operands = tuple(map(induction.operand_for, values))
    is_determined = all(operand is not None for operand in operands)
    is_traced = any(isinstance(operand, Formula) for operand in operands)
    return Formula(function, operands) if is_determined and is_traced else None


def _computed(
    runtime: Runtime, function: Callable[..., Any], values: Sequence[Any], stage: Callable[[], Any]
) -> Any:
    """The result of `stage()`, or NotImplemented if Python does not determine it."""
    formula = _formula(function, values)
    if formula is None:
        return NotImplemented
    backend, span = runtime.backends.tracing()[0], induction.span_of(formula)
    if span and span[0] == span[1] and function in operators.COMPARISONS:
        return bool(span[0])
    if state.session.is_numba and span and not ranges.fits(backend, span):
        return NotImplemented  # It wraps, where Python's would not.
    checks_before = len(checks.made())
    with state.session.setting("is_proved", _never_fails(backend, formula, span)):
        result = stage()
    if formula.is_open and len(checks.made()) > checks_before:
        _trace_again_with(formula)
    return _as_python_would(runtime, backend, formula, result)


def _never_fails(backend: Backend, formula: Formula, span: Span | None) -> bool:
    """Then it needs no check, as it needs none when the loop is unrolled."""
    if formula.is_open:
        return False
    if formula.function in _NEVER_RAISE:
        return span is not None and ranges.fits(backend, span)
    return induction.count_of(formula) <= _LONGEST_FLOAT_TABLE and all(
        ranges.fits(backend, (x, x)) if type(x) is int else not isinstance(x, Exception | complex)
        for x in induction.column_of(formula)
    )


def _trace_again_with(formula: Formula) -> None:
    """If Python proves to determine its variables, the body is traced again with their values."""
    induction.rolled().unproven.append((Formula(None, (formula,)), float))


def _kind_of(result: Any) -> type | None:
    if kinds.is_staged(result):
        return result.python_type if getattr(result, "is_scalar", False) else None
    return numbers.python_type(result)


def _as_python_would(runtime: Runtime, backend: Backend, formula: Formula, result: Any) -> Any:
    if type(result) is tuple:  # Such as that of `divmod`.
        parts = (Formula(operator.itemgetter(place), (formula,)) for place in range(len(result)))
        return tuple(map(functools.partial(_as_python_would, runtime, backend), parts, result))
    if type(result) is Range:
        return induction.note(result, formula)
    if (kind := _kind_of(result)) is None or induction.formula_of(result):
        return result
    if kind is int and not formula.is_open and not numbers.known_of(result).unreduced:
        ranges.note(backend, result, induction.span_of(formula))
    if induction.is_exact(backend, formula, kind):
        return induction.note(result, formula)
    if formula.is_open:
        induction.rolled().unproven.append((formula, kind))
        return induction.note(result, formula)
    count = induction.count_of(formula)
    if issubclass(kind, float | complex) and count > _LONGEST_FLOAT_TABLE:
        return induction.note(result, formula)
    return _from_table(runtime, backend, formula)


def _from_table(runtime: Runtime, backend: Backend, formula: Formula) -> Any:
    """Python computes the value for each iteration, and the program looks it up."""
    if induction.count_of(formula) > _LONGEST_TABLE:
        raise StagingError("It computes a number that the back end might not get as Python does.")
    column, row = induction.column_of(formula), induction.row_of(formula)
    errors = [isinstance(value, Exception) for value in column]
    values = [value for value, is_error in zip(column, errors, strict=True) if not is_error]
    if len(set(map(type, values))) != 1:
        raise StagingError("It computes a number whose type depends on the iteration.")
    if type(values[0]) is int and not ranges.fits(backend, (min(values), max(values))):
        raise StagingError("It computes an int that is too large for the back end.")
    if any(errors):
        has_failed = backend.truth(induction.from_table(backend, errors, row))
        checks.require(backend, has_failed, column[errors.index(True)].with_traceback(None))
        column = [values[0] if failed else x for x, failed in zip(column, errors, strict=True)]
    if type(values[0]) is bool and len(set(values)) == 1:
        return values[0]
    if type(values[0]) in numbers.PYTHON_NUMBERS:
        return induction.note(induction.from_table(backend, column, row), formula)
    table, row = sys.modules["numpy"].array(column), numbers.as_number(backend, row)
    return induction.note(_by_others(runtime, operator.getitem, (table, row)), formula)


def _may_be_python(key: Any) -> bool:
    """Whether it may be a Python value once the loop is unrolled."""
    return type(key) is Text or induction.formula_of(key) is not None


def _on_item(runtime: Runtime, operation: Operation, whole: Any, index: Any, *rest: Any) -> Any:
    parts = index if type(index) is tuple else (index,)
    if not any(map(_may_be_python, parts)):
        return NotImplemented
    backend, is_read = runtime.backends.tracing()[0], operation is operator.getitem
    if runtime.backends.owner(whole):
        if not is_read and backend.immutable_arrays:
            _require_in_bounds(backend, whole, parts)
        return NotImplemented
    if isinstance(whole, list | tuple | dict | str | range):
        position = induction.formula_of(index)
        is_table = type(whole) in (list, tuple, range) and all(map(induction.is_constant, whole))
        if not (is_read and is_table and position):
            error = NotYetTraced if position and position.is_open else StagingError
            raise error(f"It needs a Python index into this {type(whole).__name__}.")
        formula = Formula(operator.getitem, (tuple(whole), position))
        if not formula.is_open:
            return _from_table(runtime, backend, formula)
        if len(types := set(map(type, whole))) != 1 or types.pop() not in (bool, int, float):
            raise NotYetTraced(f"It needs a Python index into this {type(whole).__name__}.")
        _trace_again_with(position)
        row = tables.position_in(backend, whole, index)
        return induction.note(induction.from_table(backend, list(whole), row), formula)
    numpy = sys.modules.get("numpy")
    if is_read and numpy is not None and type(whole) is numpy.ndarray:
        if read := _formula(lambda *position: whole[position], parts):
            item = _by_others(runtime, operation, (whole, index))
            return item if _kind_of(item) is None else induction.note(item, read)
    return NotImplemented


def _require_in_bounds(backend: Backend, array: Any, parts: Sequence[Any]) -> None:
    """A Python index outside the array is an error, where a traced one would be dropped."""
    for part, size in zip(parts, backend.type_of(array).shape or (), strict=False):
        if part is None or part is Ellipsis:
            return
        formula = induction.formula_of(part)
        span = induction.span_of(formula) if formula and not kinds.is_staged(part) else None
        if span and type(size) is int and not -size <= span[0] <= span[1] < size:
            outside = conditions.either(backend, part >= size, part < -size)
            checks.require(backend, outside, IndexError(f"index is out of bounds for size {size}"))


# Calls


def through_overload(
    runtime: Runtime, callee: Any, args: Sequence[Any], stage: Callable[[], Any]
) -> Any:
    """A call, with no keywords, of a function that the runtime has its own version of."""
    if callee is abs or callee in SPELLINGS:
        return stage()
    result = _computed(runtime, callee, args, stage)
    return stage() if result is NotImplemented else result


def require_repeatable(runtime: Runtime, callee: Any, arguments: Sequence[Any]) -> None:
    """Refuse to roll a loop before unconverted code does, once, what each iteration should."""
    name, receiver, effect = effects.described(callee)
    if callee is print:
        if not any(_is_data(runtime, value) for value in arguments):
            raise StagingError("It prints Python values.")
    elif isinstance(getattr(callee, "__self__", None), dict | set | list):
        if name != "append" and any(map(_may_be_python, arguments)):
            raise StagingError(f"`{name}` needs a Python value.")
    elif effect is not effects.Effect.PURE and not (
        runtime.backends.owner(receiver) or kinds.is_staged(receiver)
    ):
        raise StagingError(f"It calls `{name}`, which may do something else in each iteration.")


def _is_data(runtime: Runtime, value: Any) -> bool:
    is_traced = kinds.is_staged(value) or runtime.backends.tracer(value) is not None
    return is_traced and not induction.formula_of(value)
