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
