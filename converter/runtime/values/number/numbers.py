"""The Number kind: a back end's scalar that stands for a Python bool, int, float or complex.

It is a fact about the scalar, not a wrapper, so it can go wherever the framework's values go.
"""

from __future__ import annotations

import dataclasses
import enum
import math
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import StagingError
from converter.kernels.ir.affine import Affine, Unknown
from converter.runtime.core.session import state
from converter.runtime.values.kinds import Computed, Typed
from converter.state.markers import UNNEEDED

#: In the order in which they give way.
PYTHON_NUMBERS: tuple[type, ...] = (bool, int, float, complex)
_NARROW = {
    "int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767), "uint16": (0, 65535),
    "float16": (-65504, 65504),
}  # fmt: skip


#: The end of a range that has no known end.
UNBOUNDED = 1 << 1024


#: The lowest and the highest value of an int.
Span = tuple[int, int]


class Drift(NamedTuple):
    """An int is what its loop carried into this iteration plus `step`, or else is in `reset`."""

    step: Span
    #: The step may be made again in each iteration of an inner loop of unknown length.
    is_per_tick: bool
    reset: Span | None


class Doubt(enum.IntEnum):
    """JAX passes a Python number and a weak array alike. Only the number has Python's errors."""

    NONE = 0
    #: It comes from an argument that was a number in the call that is being traced.
    WAS_A_NUMBER = 1
    MAY_BE_AN_ARRAY = 2


class Number(Unknown):
    """All that is known of one traced scalar. As an `Unknown` it has a range."""

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value, self.low, self.high = value, -UNBOUNDED, UNBOUNDED
        #: Whether it stands for a Python number, and whether that is certain. A weak argument is
        #: not: the caller may have passed a number or an array.
        self.is_python = self.is_certain = False
        self.doubt = Doubt.NONE
        #: For a Python int, from `ranges.py`: its range, and whether `%` or `&` has set that.
        self.span: Span | None = None
        self.is_reduced = False
        self.drifts: dict[Number, Drift] = {}
        #: For a count of iterations: the most that each has added.
        self.rate: Span | None = None
        #: It may have wrapped, on its way to `%` or `&`: the operation and operands that made it.
        self.unreduced: tuple[Callable[..., Any], Sequence[Any]] | None = None
        #: For an array too: the narrower types that it may really have. See `values/widened.py`.
        self.forms: dict[Any, Any] = {}
        #: It is an item that a traced index has picked, and has forms.
        self.is_picked = False
        #: For an integer: the sum that it equals. `affine.py` keeps these two.
        self.form: Affine | None = None
        self.results: dict[Hashable, Number] = {}
        #: While its loop is being rolled: how Python computes it. See `induction.py`.
        self.formula: Any = None
        #: For a length: the most that it can be, and what the lengths that equal it share.
        self.length: tuple[int, Hashable] | None = None


_UNKNOWN = Number(None)


def _numbers() -> dict[int, Number]:
    """By id, because JAX's tracers take no attributes."""
    return state.session.table(Number, dict)


def known_of(value: Any) -> Number:
    """For reading only."""
    return _numbers().get(id(value), _UNKNOWN)


def number_of(value: Any) -> Number:
    table = _numbers()
    return table.get(id(value)) or table.setdefault(id(value), Number(value))


def is_numeric(value: Any, backend: Backend) -> bool:
    """Whether `value` can become one of the back end's values."""
    kind = type(value)
    if kind in PYTHON_NUMBERS or kind is Typed or backend.owns(kind):
        return True
    numpy = sys.modules.get("numpy")
    is_numpy = numpy is not None and issubclass(kind, numpy.ndarray | numpy.generic)
    return is_numpy and value.dtype.kind in "biufcV"


def python_type_of(kind: ArrayType) -> type | None:
    """The Python number that has the same sort of dtype."""
    return next((number for number in PYTHON_NUMBERS if number.__name__ in kind.dtype), None)


def python_type(value: Any, or_perhaps: bool = False) -> type | None:
    """The Python number that a traced value stands for, if it stands for one.

    `or_perhaps` counts weak arguments too. They compute as numbers, but have array types.
    """
    backend = state.session.backends.owner(value)
    if backend is None:
        return None
    if (fact := known_of(value)).is_python:
        return python_type_of(backend.type_of(value)) if fact.is_certain or or_perhaps else None
    if (backend.marks_numbers or is_size(value)) and backend.is_traced(value):
        kind = backend.type_of(value)
        return python_type_of(kind) if kind.weak and kind.shape == () else None
    return None


def is_size(value: Any) -> bool:
    """For one of a back end's values: whether it is symbolic, and so has its own arithmetic."""
    return not hasattr(type(value), "dtype") and not hasattr(value, "dtype")


def doubt_of(values: Iterable[Any]) -> Doubt:
    return max((known_of(value).doubt for value in values), default=Doubt.NONE)


def standing_for_python(value: Any, is_certain: bool = True, doubt: Doubt = Doubt.NONE) -> Any:
    """Note that `value`, which nothing else holds, stands for a Python number."""
    if type(value) not in PYTHON_NUMBERS:
        number = number_of(value)
        number.is_python, number.is_certain, number.doubt = True, is_certain, doubt
    return value


def as_number(backend: Backend, value: Any) -> Any:
    """A Python number with the contents of a scalar, which may go on being an array elsewhere."""
    if type(value) in PYTHON_NUMBERS or python_type(value):
        return value
    kind = python_type_of(backend.type_of(value))
    assert kind is not None
    number = cast_to_python(backend, value, kind)
    return standing_for_python(backend.alias(value) if number is value else number)


def cast_to_python(backend: Backend, value: Any, kind: type) -> Any:
    """A traced value with the type that a Python `kind` has when it is staged."""
    own, like = backend.type_of(value), backend.type_of(kind())
    return backend.cast(value, dataclasses.replace(own, dtype=like.dtype, weak=like.weak))


def note_arguments(backend: Backend, values: Iterable[Any]) -> None:
    """A framework that does not mark numbers makes a weak scalar of each that it is passed."""
    for value in values:
        if not known_of(value).is_python and not is_size(value):
            kind = backend.type_of(value)
            if kind.weak and kind.shape == ():
                doubt = Doubt.WAS_A_NUMBER if backend.was_a_number(value) else Doubt.MAY_BE_AN_ARRAY
                standing_for_python(value, False, doubt)


def merged_from(backend: Backend, value: Any, sources: Iterable[Any]) -> Any:
    """`value`, which is one of `sources`, as a Python number if they all are."""
    real = [s for s in sources if s is not UNNEEDED and type(s) is not Computed]
    if backend.marks_numbers or not real or type(value) in PYTHON_NUMBERS:
        return value
    facts = [known_of(source) for source in real if type(source) not in PYTHON_NUMBERS]
    kind = backend.type_of(value)
    is_number = kind.shape == () and (kind.weak or kind.dtype == "bool")
    if not is_number or not all(fact.is_python for fact in facts):
        return value
    is_certain = len(facts) < len(real) or any(fact.is_certain for fact in facts)
    return standing_for_python(value, is_certain, doubt_of(real))


def wide_enough(backend: Backend, kind: ArrayType, values: Iterable[Any]) -> ArrayType:
    """`kind`, or a wider type if it cannot hold a Python number, as uint8 cannot hold -1."""
    if kind.dtype in _NARROW:
        lowest, highest = _NARROW[kind.dtype]
        for value in values:
            if type(value) in (int, float) and math.isfinite(value):
                if not lowest <= value <= highest:
                    wide = backend.type_of(0.0 if kind.dtype == "float16" else 0).dtype
                    return backend.promote(kind, dataclasses.replace(kind, dtype=wide, weak=False))
    return kind


def is_constant(backend: Backend, value: Any, constant: bool) -> Any:
    """`value is constant`, for a traced value."""
    kind = backend.type_of(value)
    if (kind.shape, kind.dtype) != ((), "bool"):
        return False
    if python_type(value) is None:
        raise StagingError(
            f"This asks whether a traced bool is the object {constant}. An array never is, and a "
            f"Python bool may be. Test its truth, or compare it with `== {constant}`."
        )
    return value if constant else standing_for_python(backend.logical_not(value))
