"""How traced integers relate to each other, so that `(i + 2) - i` is 2 however it is spelt."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from converter.kernels.ir.affine import Affine
from converter.runtime.values.number.numbers import UNBOUNDED, Number, number_of
from converter.sizes import dims

#: Either may be a `Dim`.
Bounds = tuple[Any, Any]

_SIGNS: dict[Any, int] = {operator.add: 1, operator.iadd: 1, operator.sub: -1, operator.isub: -1}
#: A sum of more terms than this is taken as one new term, which keeps each step cheap.
_MOST_TERMS = 8


def form_of(value: Any) -> Affine:
    if dims.is_whole(value):
        return Affine(value)
    number = number_of(value)
    number.form = number.form or Affine.of(number)
    return number.form


def note(operation: Callable[..., Any], operands: Sequence[Any], result: Any) -> None:
    """`result` is an integer scalar that cannot be written to, and neither can the operands."""
    forms, number = list(map(form_of, operands)), number_of(result)
    if number.form is not None:
        return
    if operation in _SIGNS:
        form = forms[0] + forms[1] * _SIGNS[operation]
    elif operation is operator.neg:
        form = forms[0] * -1
    elif operation in (operator.mul, operator.imul) and int in map(type, operands):
        constant = list(map(type, operands)).index(int)
        form = forms[1 - constant] * operands[constant]
    else:
        source = next((term for form in forms for term, _ in form.terms), number)
        assert isinstance(source, Number)
        form = Affine.of(source.results.setdefault((operation, *forms), number))
        bounded(result, *_bounds_of(operation, operands), form)
    number.form = form if len(form.terms) <= _MOST_TERMS else None


def difference(first: Any, second: Any) -> int | None:
    """`first - second`, if that is the same whatever the traced values are."""
    form = form_of(first) - form_of(second)
    return None if form.terms else form.constant


def is_negated(value: Any) -> bool:
    """Whether `value` is made by subtracting alone, as `-k` and `-2 * k - 1` are."""
    form = form_of(value)
    return dims.highest(form.constant) <= 0 and all(factor < 0 for _, factor in form.terms)


def bounded(value: Any, lowest: int | None, highest: int | None, form: Affine | None = None) -> Any:
    """Note the least and the most that a new traced integer can be. None means no bound."""
    form = form or form_of(value)
    if form.terms and type(form.constant) is int and form == Affine.of(term := form.terms[0][0]):
        term.low = -UNBOUNDED if lowest is None else lowest
        term.high = UNBOUNDED if highest is None else highest
    return value


def bounds(value: Any) -> Bounds:
    """The least and the most that an integer can be, each None if it is not known."""
    form = form_of(value)
    lowest, highest = (
        x if abs(dims.example(x)) < UNBOUNDED // 2 else None
        for x in (form.lowest(), form.highest())
    )
    return lowest, highest


def extremes(value: Any) -> tuple[int | None, int | None]:
    """As `bounds`, at whatever sizes."""
    lowest, highest = bounds(value)
    least = None if lowest is None else dims.lowest(lowest)
    return least, None if highest is None else dims.highest(highest)


def _bounds_of(operation: Callable[..., Any], operands: Sequence[Any]) -> Bounds:
    if operation is int:
        return bounds(operands[0])
    divisor = difference(operands[-1], 0)
    if divisor is None or dims.lowest(divisor) <= 0:
        return None, None
    if operation is operator.floordiv and type(divisor) is int:
        lowest, highest = (end if end is None else end // divisor for end in bounds(operands[0]))
        return lowest, highest
    return (0, divisor - 1) if operation is operator.mod else (None, None)
