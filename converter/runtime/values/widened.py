"""A value that is stored in the widest of the types that it has on different paths.

After `total = 0` and a traced loop that adds rows, `total` is one array. Its *forms* say, each with
a traced flag, what else it may really be: here, the Python int 0. An operation that could tell them
apart asks the flags, in `library/syntax/widened_operands.py`. Any other costs nothing.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import Location
from converter.runtime.core import checks, conditions
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.kinds import Builder, Computed, Filled, Typed
from converter.runtime.values.number import numbers, ranges
from converter.runtime.values.number.numbers import PYTHON_NUMBERS
from converter.state import log, tree
from converter.state.markers import UNNEEDED
from converter.state.places import Variables

#: In place of a dtype: a float or complex one of the width that the value is stored in.
INEXACT = "inexact"
_DIGITS = {"float64": 53, "complex128": 53, "float16": 11, "bfloat16": 8}
_NOT_AN_ARRAY = (
    "A value is a number here, and an array on another traced path. Give it that shape from the "
    "start, as `np.full` does"
)


class Form(NamedTuple):
    #: The Python number of the same sort.
    kind: type
    #: None if it is a Python number.
    dtype: str | None
    is_scalar: bool
    #: For a Python number, its value if that is known.
    constant: Any = None

    @property
    def sort(self) -> Form:
        """Floats of two widths differ only in their last digits."""
        is_real = self.dtype and self.kind in (float, complex)
        return Form(self.kind, INEXACT if is_real else self.dtype, self.is_scalar)


Forms = dict[Form, Any]


class Join(Protocol):
    """What is needed here of `merge.Join`."""

    backend: Backend
    is_loop: bool

    def slot(self, values: Sequence[Any], kind: ArrayType, is_hidden: bool = False) -> Builder: ...

    def unsettle(self) -> None: ...


def forms_of(value: Any) -> Forms:
    """Those that it may have on the path that is being traced."""
    forms: Forms = numbers.known_of(value).forms
    excluded = state.session.excluded_forms if forms else None
    return {f: x for f, x in forms.items() if (id(value), f) not in excluded} if excluded else forms


def note(value: Any, forms: Forms) -> Any:
    if forms := {form: flag for form, flag in forms.items() if flag is not False}:
        numbers.number_of(value).forms, state.session.has_widened = forms, True
    return value


def _is_numpys(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    kind = value.python_type if kinds.is_staged(value) else type(value)
    return numpy is not None and issubclass(kind, numpy.ndarray | numpy.generic)


def stored_form(backend: Backend, value: Any) -> Form | None:
    """None for what is no number and no array."""
    if type(value) in PYTHON_NUMBERS:
        return Form(type(value), None, True, value)
    if _is_numpys(value) and hasattr(value, "dtype"):  # One on the host has none.
        dtype, is_scalar = str(value.dtype), not value.ndim
        if dtype.endswith("int64") and ranges.bits_of(backend, int) < 64:
            dtype = dtype.replace("64", "32")
    elif not backend.owns(type(value)) or backend.is_variable(value) or backend.is_stream(value):
        return None
    elif number := numbers.python_type(value, or_perhaps=True):
        return Form(number, None, True)
    else:
        own = backend.type_of(value)
        dtype, is_scalar = own.dtype, own.shape == ()
    kind = next((number for number in PYTHON_NUMBERS if number.__name__ in dtype), None)
    return None if kind is None else Form(kind, dtype, is_scalar)


def is_stored_form(backend: Backend, *flags: Any) -> Any:
    either = functools.partial(conditions.either, backend)
    return conditions.negate(backend, functools.reduce(either, flags, False))


def merged(join: Join, values: Sequence[Any], build: Builder, dtype: str | None) -> Builder:
    """`build` makes the merged value, of this dtype. The result also gives it its forms."""
    backend, real = join.backend, [value for value in values if value is not UNNEEDED]
    if not backend.has_python_numbers or state.session.is_numba or Typed in map(type, real):
        return build
    if len(real) > 1 and all(value is real[0] for value in real):  # It keeps the forms that it has.
        return build
    stored = [form for value in real if (form := stored_form(backend, value))]
    if len(stored) < len(real) or not real:
        return build
    kind = max((form.kind for form in stored), key=PYTHON_NUMBERS.index)
    if dtype is not None and "float" in dtype:  # Such as that of int64 and uint64.
        kind = max(kind, float, key=PYTHON_NUMBERS.index)
    arrays = [form.dtype for form in stored if form.dtype]
    main = Form(kind, (dtype or arrays[0]) if arrays else None, all(f.is_scalar for f in stored))
    found: dict[Form, list[tuple[int, Form, Any]]] = {}
    may_be_rounded = set[Form]()
    for path, value in enumerate(values):
        if value is UNNEEDED or (own := stored_form(backend, value)) is None:
            continue
        forms = forms_of(value)
        if main.dtype and own.kind is main.kind and main.is_scalar and _is_weak_argument(value):
            continue
        is_own = Computed(functools.partial(is_stored_form, backend), (*forms.values(),))
        for form, flag in [*forms.items(), (own, is_own if forms else True)]:
            if form.sort != main.sort and not (form.kind is main.kind is bool and main.is_scalar):
                found.setdefault(form.sort, []).append((path, form, flag))
        if own.kind is int and main.kind is not int and not _is_exact(backend, value, own, dtype):
            may_be_rounded.add(own.sort)
    flags = {}
    for _, members in sorted(found.items(), key=lambda item: repr(item[0])):
        form = members[-1][1]
        if len({repr(member[1].constant) for member in members}) > 1:
            constants = [m[1].constant for m in members if type(m[1].constant) is int]
            if main.kind is not int and max(map(abs, constants), default=0) >> _digits(dtype):
                may_be_rounded.add(form.sort)
            form = form._replace(constant=None)
        flags[form] = _flag(join, values, members)
    # A loop's placeholder is at first taken for what the loop starts with.
    is_misjudged = bool(join.is_loop and main.dtype and main.kind is not bool)
    if join.is_loop and len(values) == 3 and values[1] is not UNNEEDED:
        if {*map(repr, flags)} != {*map(repr, forms_of(values[1]))}:
            join.unsettle()
        elif is_misjudged and numbers.known_of(values[1]).is_python:
            join.unsettle()

    def with_forms(filled: Filled) -> Any:
        value, forms = build(filled), {form: flag(filled) for form, flag in flags.items()}
        if is_misjudged and numbers.known_of(value).is_python:
            if all(value is not given for given in values):
                numbers.number_of(value).is_python = False
        for form, flag in forms.items():
            if form.sort in may_be_rounded and form.constant is None:
                require_exact(backend, value, flag)
        return note(value, forms)

    return with_forms if flags or is_misjudged else build


def _is_weak_argument(value: Any) -> bool:
    """Beside the framework's arrays it is one of them, as it is without conversion."""
    return numbers.known_of(value).is_python and not numbers.known_of(value).is_certain


def _flag(join: Join, values: Sequence[Any], members: list[tuple[int, Form, Any]]) -> Builder:
    def on(path: int) -> Any:
        own = [flag for at, _, flag in members if at == path]
        if len(own) < 2:
            return own[0] if own else False
        # Its stored form is among them, so it is this unless it has one of its other forms.
        others = [flag for flag in forms_of(values[path]).values() if flag is not own[0]]
        return Computed(functools.partial(is_stored_form, join.backend), (*others,))

    flags = [UNNEEDED if value is UNNEEDED else on(path) for path, value in enumerate(values)]
    if all(flag is True or flag is UNNEEDED for flag in flags):
        return lambda _: True
    return join.slot(flags, join.backend.type_of(True), is_hidden=True)


def _digits(dtype: str | None) -> int:
    return _DIGITS.get(dtype or "", 24)


def _is_exact(backend: Backend, value: Any, form: Form, dtype: str | None) -> bool:
    """Whether a float of this dtype holds each int that `value` may be."""
    if form.dtype is not None:
        return int(form.dtype.rpartition("int")[2]) <= _digits(dtype)
    return form.constant is not None or not max(map(abs, ranges.of(backend, value))) >> _digits(
        dtype
    )


def _exported(value: Any) -> Any:
    return value.exported() if kinds.is_staged(value) else value


def anywhere(backend: Backend, flags: Any) -> Any:
    for _ in backend.type_of(flags).shape or ():
        flags = backend.apply("any", flags)
    return backend.truth(flags)


def require_exact(backend: Backend, value: Any, is_int: Any) -> None:
    """`value` is a float that stands for an int where `is_int` holds."""
    if state.session.options.checks and (where := Location.current()):
        stored = _exported(value)
        dtype = backend.type_of(stored).dtype
        is_large = anywhere(backend, abs(stored) >= 2.0 ** _digits(dtype))
        error = OverflowError(
            f"An int here is a float on another traced path, and {dtype} cannot hold its digits. "
            "Give it one type on all paths, for example by starting from a large int and not inf"
        )
        checks.raise_if(backend, conditions.both(backend, is_int, is_large), error, where)


def require_array(backend: Backend, value: Any, ability: str) -> None:
    for form, flag in forms_of(value).items():
        if form.dtype is None:
            error = TypeError(f"'{form.kind.__name__}' object is not {ability}")
            checks.require(backend, flag, error)


def in_form(backend: Backend, value: Any, form: Form) -> Any:
    """What `value` really is, on a path where it has this form."""
    if form.constant is not None:
        return form.constant
    if _is_numpys(value):
        value = value.flat[0] if form.is_scalar and value.ndim else value
        value = value.real if form.kind is not complex and value.dtype.kind == "c" else value
        if form.dtype is not None:
            return value if form.dtype == INEXACT else value.astype(form.dtype)
    stored = _exported(value)
    own = backend.type_of(stored)
    if form.is_scalar and own.shape:
        own = backend.type_of(stored := backend.get_item(stored, (0,) * len(own.shape)))
    if form.kind is not complex and "complex" in own.dtype:
        own = backend.type_of(stored := backend.apply("real", stored))
    if form.dtype is None:
        number = numbers.cast_to_python(backend, stored, form.kind)
        return numbers.standing_for_python(backend.alias(number) if number is stored else number)
    dtype = own.dtype if form.dtype == INEXACT else form.dtype
    return backend.cast(stored, dataclasses.replace(own, dtype=dtype, weak=False))


def before_leaving(result: object, where: Location | None) -> None:
    """A caller gets the stored form. Zeros may pass for a 0, but no array for another number."""
    if not state.session.has_widened:
        return
    backend, written = state.session.backends.tracing()[0], log.journals()[0].changes().values
    kept = [value for place, value in written.items() if not isinstance(place.owner, Variables)]
    for value in tree.leaves([result, kept], kinds.flatten):
        require_stored_shape(backend, value, where)


def require_stored_shape(backend: Backend, value: Any, where: Location | None) -> None:
    """For a value that goes where its forms do not. Broadcasting gives the same items."""
    if not (forms_of(value) and state.session.options.checks and where):
        return
    stored = stored_form(backend, value)
    for form, flag in forms_of(value).items():
        if stored and form.is_scalar and not stored.is_scalar and form.constant != 0:
            is_nonzero = form.constant is not None or anywhere(backend, _exported(value) != 0)
            failed = conditions.both(backend, flag, is_nonzero)
            checks.raise_if(backend, failed, ValueError(_NOT_AN_ARRAY), where, is_optional=True)
