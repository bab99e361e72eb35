"""Numbers that Python alone determines, and that are traced only because their loop was rolled.

Each has a formula, from which Python can compute it for any iteration.
"""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.backends.protocol import Backend
from converter.pyct import locks
from converter.runtime.core.session import state
from converter.runtime.values.number import numbers, ranges
from converter.runtime.values.number.numbers import PYTHON_NUMBERS, Span


@dataclass(eq=False)
class Formula:
    """`function(*operands)`. An operand is a constant or a formula."""

    function: Callable[..., Any] | None = None
    operands: tuple[Any, ...] = ()

    @locks.cached_property
    def variables(self) -> tuple[Variable, ...]:
        parts = (part.variables for part in self.operands if isinstance(part, Formula))
        return tuple(dict.fromkeys(itertools.chain.from_iterable(parts)))

    @property
    def is_open(self) -> bool:
        """Whether it uses a loop's state, whose values are not known until the body is traced."""
        return any(variable.values is None for variable in self.variables)


@dataclass(eq=False)
class Variable(Formula):
    """A loop's counter, or a number that the loop carries."""

    #: For a counter: all the values that it may take, and the traced one.
    values: range | None = None
    traced: Any = None
    span: Span | None = None
    #: For a carried int of an inner loop: its first value, and the furthest that it moves.
    within: tuple[Any, int] | None = None

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self,)

    @staticmethod
    def counter(values: range, traced: Any) -> Variable:
        ends = (values[0], values[-1]) if values else (0, 0)
        return Variable(values=values, traced=traced, span=(min(ends), max(ends)))


@dataclass
class Rolled:
    """What is known while loops are being rolled."""

    with_formulas: list[numbers.Number] = field(default_factory=list)
    #: The results that may differ from Python's, until the ranges of their variables are known.
    unproven: list[tuple[Formula, type]] = field(default_factory=list)
    #: The next operation is one that has been looked at already.
    is_passing_on: bool = False


def rolled() -> Rolled:
    return state.session.table(rolled, Rolled)


def note(value: Any, formula: Formula) -> Any:
    rolled().with_formulas.append(number := numbers.number_of(value))
    number.formula = formula
    return value


def formula_of(value: Any) -> Formula | None:
    return numbers.known_of(value).formula if state.session.rolling else None


def forget() -> None:
    """The outermost rolled loop has ended."""
    while rolled().with_formulas:
        rolled().with_formulas.pop().formula = None
    rolled().unproven.clear()


def is_constant(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    is_numpy = numpy is not None and issubclass(type(value), numpy.number | numpy.bool_)
    return is_numpy or type(value) in PYTHON_NUMBERS


def operand_for(value: Any) -> Any:
    """A number as the operand of a formula. None if Python does not determine it."""
    return value if is_constant(value) else formula_of(value)


def choose(test: Any, first: Any, second: Any) -> Any:
    return first if test else second


def length_of(*bounds: int) -> int:
    return len(range(*bounds))


def note_choice(value: Any, test: Any, sides: Sequence[Any]) -> Any:
    """`value` is one of two `sides`, by `test`."""
    if (
        len(sides) == 2
        and formula_of(test)
        and numbers.python_type(value)
        and not formula_of(value)
    ):
        operands = tuple(map(operand_for, (test, *sides)))
        if all(operand is not None for operand in operands):
            note(value, Formula(choose, operands))
    return value


# Values


def evaluate(operand: Any, known: dict[Formula, Any]) -> Any:
    """`known` has the variables, and gains what is computed from them."""
    if not isinstance(operand, Formula):
        return operand
    if operand not in known:
        assert operand.function is not None
        if operand.function is choose:  # The other side may raise.
            test, first, second = operand.operands
            known[operand] = evaluate(first if evaluate(test, known) else second, known)
        else:
            known[operand] = operand.function(*[evaluate(x, known) for x in operand.operands])
    return known[operand]


def count_of(formula: Formula) -> int:
    """How many combinations of values its counters have."""
    return math.prod(len(variable.values or ()) for variable in formula.variables)


def column_of(formula: Formula) -> list[Any]:
    """Its value, or the error that it raises, for each of those combinations."""
    column = []
    for values in itertools.product(*(variable.values or () for variable in formula.variables)):
        try:
            column.append(evaluate(formula, dict(zip(formula.variables, values, strict=True))))
        except (ArithmeticError, ValueError, IndexError) as error:
            column.append(error)
    return column


def row_of(formula: Formula) -> Any:
    """The traced position, in its column, of the iteration that is running."""
    row: Any = 0
    for variable in formula.variables:
        values = variable.values
        assert values is not None
        position = variable.traced - values.start if values.start else variable.traced
        position = position if values.step == 1 else position // values.step
        row = position if type(row) is int else row * len(values) + position
    return row


def from_table(backend: Backend, values: Sequence[Any], row: Any) -> Any:
    """`values[row]`, for Python numbers of one type."""
    if type(values) is range:
        moved = row if values.step == 1 else row * values.step
        return numbers.standing_for_python(moved + values.start)
    kind = type(values[0])
    table = sys.modules["numpy"].array(values, backend.type_of(kind()).dtype)
    item = backend.get_item(backend.cast(table, backend.type_of(table)), row)
    return numbers.standing_for_python(numbers.cast_to_python(backend, item, kind))


def offset_from(operand: Any, base: Formula) -> int | None:
    """The constant int by which `operand` exceeds `base`, if there is one."""
    if operand is base:
        return 0
    if isinstance(operand, Formula) and operand.function in (operator.add, operator.sub):
        is_sum = operand.function is operator.add
        for rest, step in [operand.operands, operand.operands[::-1]][: 1 + is_sum]:
            if type(step) is int and (offset := offset_from(rest, base)) is not None:
                return offset + (step if is_sum else -step)
    return None


# Ranges


def span_of(operand: Any, seen: dict[Formula, Span | None] | None = None) -> Span | None:
    """None for what is not an int, or has no known bounds."""
    if not isinstance(operand, Formula):
        return (operand, operand) if type(operand) in (int, bool) else None
    if isinstance(operand, Variable):
        if operand.within and (first := span_of(operand.within[0])):
            return first[0] + min(operand.within[1], 0), first[1] + max(operand.within[1], 0)
        return operand.span
    seen = {} if seen is None else seen
    if operand not in seen:
        spans = [span_of(part, seen) for part in operand.operands]
        seen[operand] = ranges.around(_ends(operand, spans))
    return seen[operand]


_COMPARISONS = {operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne}


def _ends(formula: Formula, spans: list[Span | None]) -> Iterable[int]:
    function = formula.function
    known = [span for span in spans if span is not None]
    if function is operator.getitem:
        if type(table := formula.operands[0]) is range:
            return table[0], table[-1]
        return table if all(type(item) is int for item in table) else ()
    if function is length_of and all(spans):
        ends = [0, *(end for span in known[:2] for end in span)]
        return 0, max(ends) - min(ends)
    if function is choose:
        return [end for span in spans[1:] for end in span or ()] if all(spans[1:]) else ()
    if function is None or len(known) < len(spans):
        return (0, 1) if function in _COMPARISONS else ()
    return ranges.of_result(function, known) or ()


def is_exact(backend: Backend, formula: Formula, kind: type) -> bool:
    """Whether the back end computes it as Python does, given that it has the operands right."""
    spans = [span_of(part) for part in formula.operands]
    if all(spans) and kind in (int, bool) and (span := span_of(formula)):
        return ranges.fits(backend, span)
    if min(ranges.bits_of(backend, int), ranges.bits_of(backend, float)) < 64:
        return False
    # An int that was rounded from a float has no known range. Only multiplying can overflow it.
    return kind is not int or formula.function not in (operator.mul, operator.pow, operator.lshift)
