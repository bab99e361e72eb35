"""Operations on a value that may really have a narrower type than it is stored in.

Where the stored type gives the right value, the result only inherits the flags. Otherwise the
operation runs once for each form, as a branch.
"""

from __future__ import annotations

import builtins
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.python import origins
from converter.runtime.control.branching.branches import choose
from converter.runtime.control.looping.loops import failure_of
from converter.runtime.core import checks, conditions, failures, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.syntax import number_errors, operators
from converter.runtime.library.syntax.operators import COMPARISONS, DIVISIONS, SPELLINGS, Operation
from converter.runtime.values import widened
from converter.runtime.values.number import numbers, ranges
from converter.runtime.values.number.numbers import PYTHON_NUMBERS
from converter.runtime.values.text import Text
from converter.runtime.values.widened import INEXACT, Form, Forms
from converter.state import tree

_LINEAR = frozenset(
    {operator.add, operator.sub, operator.mul, operator.neg, operator.pos, operator.abs}
)
_BITWISE = frozenset({operator.and_, operator.or_, operator.xor})
_SHOW_TYPES = frozenset(map(id, (isinstance, type, round, divmod)))
_NEED_INTS = frozenset(map(id, (range, math.gcd, math.lcm)))
_SHOW_TEXT = frozenset(map(id, (builtins.print, str, repr)))


class _Unlike(StagingError):
    """The result for a narrow form cannot be stored as that for the wide one is."""

    def __init__(self, is_of_shape: bool) -> None:
        super().__init__("The forms of this value give unlike results.")
        self.is_of_shape = is_of_shape


def split(backend: Backend, run: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """`run(*operands)`, on each path with the operands in the forms that they really have."""
    leaves = [*tree.leaves(list(operands), tree.flatten_sequence)]
    value = next(filter(widened.forms_of, leaves), None)
    if value is None:
        return run(*operands)
    form, flag = next(iter(widened.forms_of(value).items()))
    where, session, results = Location.current(), state.session, list[Any]()

    def on(given: Sequence[Any]) -> Any:
        try:
            return split(backend, run, given)
        except (StagingError, RecursionError):
            raise
        except Exception as error:  # The path may never be taken.
            if where and not failures.caused_by_staging(error, session.backends):
                checks.deliberately(error, where)
            raise

    def wide() -> Any:
        with session.setting("excluded_forms", session.excluded_forms | {(id(value), form)}):
            results[:] = [on(operands)]
        return results[0]

    def narrow() -> Any:
        exact = widened.in_form(backend, value, form)
        given = tree.mapped(
            lambda x: exact if x is value else x, [*operands], tree.flatten_sequence
        )
        results.append(on(given))
        if len(results) == 2:
            _require_alike(backend, *results)
        return results[-1]

    def both() -> None:
        if any(isinstance(leaf, FunctionType | functools.partial) for leaf in leaves):
            raise _Unlike(True)  # Such as `scan`, which would trace it twice.
        is_wide = conditions.negate(backend, flag)
        results.append(choose(backend, is_wide, wide, narrow, broadcasts=True))

    if not isinstance(unlike := failure_of(both, _Unlike), _Unlike):
        return results[-1]
    # A 0 that leaves for the framework's code may be zeros.
    if not (unlike.is_of_shape and form.constant == 0 and backend.owns(type(value))):
        _refuse(backend, flag, "A value has a narrower type on this path, which changes the result")
    return wide()


def _require_alike(backend: Backend, wide: Any, narrow: Any) -> None:
    parts = _parts(wide), _parts(narrow)
    if len(parts[0]) != len(parts[1]):
        raise _Unlike(False)
    for first, second in zip(*parts, strict=True):
        stored, own = (widened.stored_form(backend, each) for each in (first, second))
        if stored is None or own is None:
            if not all(isinstance(each, str | Text | type | None) for each in (first, second)):
                raise _Unlike(True)
        elif type(first) is type(second) is int and first != second:  # It may be needed as a size.
            raise _Unlike(False)
        elif PYTHON_NUMBERS.index(own.kind) > PYTHON_NUMBERS.index(stored.kind):
            raise _Unlike(False)
        elif not own.is_scalar and _shape_of(backend, first) != _shape_of(backend, second):
            raise _Unlike(True)


def _parts(result: Any) -> list[Any]:
    is_nest = isinstance(result, tuple | list)
    return [part for item in result for part in _parts(item)] if is_nest else [result]


def _shape_of(backend: Backend, value: Any) -> list[int | None]:
    shape = (
        backend.type_of(value).shape if backend.owns(type(value)) else getattr(value, "shape", ())
    )
    return [size if type(size) is int else None for size in shape or ()]


def _refuse(backend: Backend, flag: Any, problem: str) -> None:
    error = ValueError(f"{problem}. Give it one type and shape on all paths")
    number_errors.refuse(backend, lambda: flag, error, ())


def _as_stored(run: Callable[..., Any], operands: Sequence[Any]) -> Any:
    forms = {(id(value), form) for value in operands for form in widened.forms_of(value)}
    with state.session.setting("excluded_forms", state.session.excluded_forms | forms):
        return run(*operands)


# Calls and attributes


def can_tell(backend: Backend, callee: Any, args: Sequence[Any]) -> bool:
    """Whether an unconverted callee may do something else for one of the forms of an argument."""
    # A builtin only looks into a list, and its own operators are ours.
    is_library = origins.library_of_callee(callee) != origins.STANDARD_LIBRARY
    for value in tree.leaves(list(args), tree.flatten_sequence) if is_library else args:
        stored = widened.forms_of(value) and widened.stored_form(backend, value)
        for form in widened.forms_of(value) if stored else ():
            assert stored
            if form.is_scalar != stored.is_scalar or id(callee) in _SHOW_TYPES:
                return True
            if form.kind is not stored.kind and id(callee) in _SHOW_TEXT:
                return True
            if stored.kind is float and form.kind is int and id(callee) in _NEED_INTS:
                return True
            if origins.library_of_callee(callee) == "numpy":
                if any(_is_narrow(backend, each) for each in (form, stored)):
                    return True
    return False


def _is_narrow(backend: Backend, form: Form) -> bool:
    return form.kind is int and form.dtype not in (None, backend.type_of(0).dtype)


def require_attribute(backend: Backend, value: Any, name: str) -> None:
    for form, flag in widened.forms_of(value).items():
        if form.dtype is None and not hasattr(form.kind, name):
            error = AttributeError(f"'{form.kind.__name__}' object has no attribute '{name}'")
            checks.require(backend, flag, error)
        elif name in ("dtype", "shape", "ndim", "size"):
            stored = widened.stored_form(backend, value) or form
            is_smaller = form.is_scalar and not stored.is_scalar
            if form.kind is not stored.kind if name == "dtype" else is_smaller:
                _refuse(backend, flag, f"This array has another `{name}` on this path")


# Operators


@precedence.OPERATORS.add("widened values")
def _operate(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    if not state.session.has_widened or not any(map(widened.forms_of, operands)):
        return NotImplemented
    backend = runtime.backends.tracing()[0]
    if operation in (operator.getitem, operator.setitem):
        return _on_item(runtime, backend, operation, *operands)
    stored = [form for operand in operands if (form := widened.stored_form(backend, operand))]
    if operation not in SPELLINGS or len(stored) < len(operands):
        return NotImplemented
    run, plain = (
        functools.partial(operators.operate, runtime, operation),
        SPELLINGS[operation].plain,
    )
    cases = list(_cases(backend, operands, stored))
    main = _result_of(backend, plain or operation, stored)
    outcomes = [_outcome(backend, plain or operation, forms, main) for forms, _ in cases]
    is_in_place = plain and not stored[0].is_scalar and not _is_immutable(backend, operands[0])
    if not is_in_place and (main is None or None in outcomes):
        return split(backend, run, operands)
    result, forms = _as_stored(run, operands), Forms()
    for (given, flag), outcome in zip(cases, outcomes, strict=True):
        if isinstance(outcome, Exception):
            checks.require(backend, flag(), outcome)
        elif outcome is None or main is None:
            _refuse(backend, flag(), "This array has another dtype on this path")
        elif outcome.sort != main.sort and not (outcome.kind is bool and main.is_scalar):
            _note(backend, forms, outcome, happens := flag())
            if outcome.constant is None:
                _require_as_narrow(
                    backend, plain or operation, operands, given, outcome, result, happens
                )
    if result is operands[0]:  # It was written in place, and the variable gets another object.
        result = result[...] if widened.forms_of(result) else result
    return widened.note(result, forms)


def _is_immutable(backend: Backend, array: Any) -> bool:
    return backend.immutable_arrays and backend.owns(type(array))


def _note(backend: Backend, forms: Forms, form: Form, flag: Any) -> None:
    for other in [other for other in forms if other.sort == form.sort]:
        flag = conditions.either(backend, flag, forms.pop(other))
        form = form if repr(form) == repr(other) else form._replace(constant=None)
    forms[form] = flag


def _cases(
    backend: Backend, operands: Sequence[Any], stored: Sequence[Form]
) -> Iterator[tuple[list[Form], Callable[[], Any]]]:
    """Each choice of forms but the stored ones, with what computes its flag."""
    values = {id(value): value for value in operands if widened.forms_of(value)}
    all_forms = {key: widened.forms_of(value) for key, value in values.items()}

    def flag(chosen: dict[int, Form | None]) -> Any:
        flags = [
            all_forms[key][form]
            if form
            else widened.is_stored_form(backend, *all_forms[key].values())
            for key, form in chosen.items()
        ]
        return functools.reduce(functools.partial(conditions.both, backend), flags)

    for choice in itertools.product(*([*forms, None] for forms in all_forms.values())):
        if any(choice):
            chosen = dict(zip(values, choice, strict=True))
            forms = [chosen.get(id(x)) or own for x, own in zip(operands, stored, strict=True)]
            yield forms, functools.partial(flag, chosen)


def _result_of(backend: Backend, operation: Operation, forms: Sequence[Form]) -> Form | None:
    """The sort of the result. None where promotion is not plain enough to be sure of."""
    arrays, is_scalar = [f for f in forms if f.dtype], all(f.is_scalar for f in forms)
    kind = max((form.kind for form in forms), key=PYTHON_NUMBERS.index)
    if operation is operator.matmul and any(form.is_scalar for form in forms):
        return None
    if operation in COMPARISONS:
        return Form(bool, "bool" if arrays else None, is_scalar)
    if operation is operator.truediv and kind is not complex:
        kind = float
    elif operation is operator.abs and kind is complex:
        kind = float
    elif kind is bool and not arrays and operation not in _BITWISE:
        kind = int
    if not arrays or kind is not int:
        return Form(kind, ("bool" if kind is bool else INEXACT) if arrays else None, is_scalar)
    dtypes = {form.dtype for form in arrays if form.kind is int} or {backend.type_of(0).dtype}
    return Form(int, dtypes.pop(), is_scalar) if len(dtypes) == 1 else None


def _outcome(
    backend: Backend, operation: Operation, forms: Sequence[Form], main: Form | None
) -> Form | Exception | None:
    """The form of the result, or the error. None if the stored types would not give its value."""
    form = _result_of(backend, operation, forms)
    if main is None or form is None:
        return None
    is_wide = not _is_narrow(backend, main)
    if all(each.constant is not None for each in forms):
        if operation in (operator.pow, operator.lshift) and main.kind is int:
            return None
        try:
            value = operation(*(each.constant for each in forms))
        except (ArithmeticError, ValueError) as error:
            return error.with_traceback(None)
        is_held = main.kind is not int or is_wide and ranges.fits(backend, (value, value))
        wholes = [x for x in (value, *(each.constant for each in forms)) if type(x) is int]
        is_held &= main.kind is int or all(abs(x) <= 2**24 for x in wholes)
        is_held &= PYTHON_NUMBERS.index(type(value)) <= PYTHON_NUMBERS.index(main.kind)
        return Form(type(value), None, True, value) if is_held else None
    if form.sort._replace(is_scalar=main.is_scalar) == main.sort or form.kind is bool is main.kind:
        return form
    if form.kind is int:
        is_same = is_wide and not _is_narrow(backend, form)
        return form if is_same and operation in _LINEAR else None
    if operation is operator.pow and forms[0].kind is float and type(forms[1].constant) is int:
        return form if forms[1].constant > 0 else None
    return form if form.kind is not bool and operation in _LINEAR | DIVISIONS else None


def _require_as_narrow(
    backend: Backend,
    operation: Operation,
    operands: Sequence[Any],
    forms: Sequence[Form],
    outcome: Form,
    result: Any,
    flag: Any,
) -> None:
    """The checks that the operation has on the narrow types, and lacks on the stored ones."""
    stored = widened.stored_form(backend, result)
    is_step = operation in (operator.add, operator.sub) and forms[-1].constant in (1, -1)
    if outcome.kind is int and stored and stored.kind is not int and not is_step:
        widened.require_exact(backend, result, flag)
    elif outcome.dtype is not None or not stored or stored.dtype is None:
        return
    elif outcome.kind is int and not is_step:
        *exact, made = (
            widened.in_form(backend, value, form)
            for value, form in zip((*operands, result), (*forms, outcome), strict=True)
        )
        number_errors.require_fit(backend, operation, exact, made, flag)
    elif operation is operator.pow:
        number_errors.require_finite(backend, operands[0], result, flag)
    elif operation in DIVISIONS:
        divisor = operands[-1] if numbers.python_type(operands[-1]) else None
        divisor = widened.in_form(backend, operands[-1], forms[-1]) if divisor is None else divisor
        is_zero = lambda: conditions.both(backend, flag, number_errors.is_zero(backend, divisor))  # noqa: E731
        number_errors.require(backend, is_zero, ZeroDivisionError("division by zero"))


def _on_item(
    runtime: Runtime, backend: Backend, operation: Operation, array: Any, *rest: Any
) -> Any:
    """An item of an array of a narrower dtype has that dtype, and is cast to it when written."""
    forms = {form: flag for form, flag in widened.forms_of(array).items() if not form.is_scalar}
    widened.require_array(backend, array, "subscriptable")
    index = widened.forms_of(rest[0]) and widened.stored_form(backend, rest[0])
    if index and index.kind is float:
        return split(backend, lambda i: runtime.call(operation)(array, i, *rest[1:]), rest[:1])
    if not forms:
        return NotImplemented
    if operation is operator.getitem:
        item = _as_stored(lambda whole: runtime.call(operation)(whole, *rest), [array])
        if stored := widened.stored_form(backend, item):
            widened.note(
                item, {f._replace(is_scalar=stored.is_scalar): x for f, x in forms.items()}
            )
        return item
    written = widened.stored_form(backend, rest[-1])
    for form, flag in forms.items():
        is_kept = written and PYTHON_NUMBERS.index(written.kind) <= PYTHON_NUMBERS.index(form.kind)
        if not is_kept or _is_narrow(backend, form) and written and written.dtype != form.dtype:
            _refuse(backend, flag, "This array has another dtype on this path, and is written to")
    return NotImplemented
