"""How traced integers relate to each other, so that `(i + 2) - i` is 2 however it is spelt."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from converter.runtime.core.session import state

#: The coefficient of each term. The term `()` is the constant, and another is a value or an
#: operation that is not linear.
Form = dict[Hashable, int]

_SIGNS: dict[Any, int] = {operator.add: 1, operator.iadd: 1, operator.sub: -1, operator.isub: -1}
#: A sum of more terms than this is taken as one new term, which keeps each step cheap.
_MOST_TERMS = 8


def _forms() -> dict[int, tuple[Any, Form]]:
    return state.session.table(_forms, dict)


def form_of(value: Any) -> Form:
    if type(value) is int:
        return {(): value} if value else {}
    return _forms().setdefault(id(value), (value, {id(value): 1}))[1]


def note(operation: Callable[..., Any], operands: Sequence[Any], result: Any) -> None:
    """`result` is an integer scalar that cannot be written to, and neither can the operands."""
    forms = list(map(form_of, operands))
    if operation in _SIGNS:
        form = _sum(forms[0], _scaled(forms[1], _SIGNS[operation]))
    elif operation is operator.neg:
        form = _scaled(forms[0], -1)
    elif operation in (operator.mul, operator.imul) and int in map(type, operands):
        constant = list(map(type, operands)).index(int)
        form = _scaled(forms[1 - constant], operands[constant])
    else:
        key = operation, *(frozenset(form.items()) for form in forms)
        terms: dict[Hashable, object] = state.session.table(note, dict)
        form = {terms.setdefault(key, object()): 1}
        _bounds()[terms[key]] = _bounds_of(operation, operands)
    if len(form) <= _MOST_TERMS:
        _forms().setdefault(id(result), (result, form))


def _scaled(form: Form, factor: int) -> Form:
    return {term: coefficient * factor for term, coefficient in form.items() if factor}


def _sum(first: Form, second: Form) -> Form:
    totals = {term: first.get(term, 0) + second.get(term, 0) for term in first | second}
    return {term: total for term, total in totals.items() if total}


def difference(first: Any, second: Any) -> int | None:
    """`first - second`, if that is the same whatever the traced values are."""
    form = _sum(form_of(first), _scaled(form_of(second), -1))
    return form.get((), 0) if form.keys() <= {()} else None


def is_negated(value: Any) -> bool:
    """Whether `value` is made by subtracting alone, as `-k` and `-2 * k - 1` are."""
    return all(coefficient < 0 for coefficient in form_of(value).values())


Bounds = tuple[int | None, int | None]


def _bounds() -> dict[Hashable, Bounds]:
    """By term."""
    return state.session.table(_bounds, dict)


def bounded(value: Any, lowest: int | None, highest: int | None) -> Any:
    """Note the least and the most that a new traced integer can be. None means no bound."""
    form = form_of(value)
    if list(form.values()) == [1] and () not in form:
        _bounds()[next(iter(form))] = lowest, highest
    return value


def bounds(value: Any) -> Bounds:
    """The least and the most that an integer can be, each None if it is not known."""
    totals: list[int | None] = [0, 0]
    for term, coefficient in form_of(value).items():
        ends = (1, 1) if term == () else _bounds().get(term, (None, None))
        for side, end in enumerate(ends if coefficient > 0 else ends[::-1]):
            total = totals[side]
            totals[side] = None if end is None or total is None else total + coefficient * end
    return totals[0], totals[1]


def _bounds_of(operation: Callable[..., Any], operands: Sequence[Any]) -> Bounds:
    if operation is int:
        return bounds(operands[0])
    divisor = operands[-1]
    if type(divisor) is not int or divisor <= 0:
        return None, None
    if operation is operator.floordiv:
        lowest, highest = (end if end is None else end // divisor for end in bounds(operands[0]))
        return lowest, highest
    return (0, divisor - 1) if operation is operator.mod else (None, None)
