"""The layout of a routine's result, which trials show: how it is flattened, and staged again."""

from __future__ import annotations

import copy
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.backends.foreign import Type
from converter.errors import Location, StagingError
from converter.runtime.core import capacity, checks
from converter.runtime.core.capacity import CapacityExceeded
from converter.runtime.core.context import Runtime
from converter.runtime.library.foreign import forms, held
from converter.runtime.library.foreign.forms import Form
from converter.runtime.values.number.numbers import as_number
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.one_of import OneOf
from converter.state import log, tree

_INT = np.dtype(int)
#: Their results are real if they can be, which a few trials may not show.
_REAL_OR_COMPLEX = re.compile(r"roots$|scimath|emath|logm$|\.eig$|fractional_matrix_power")


class Unlike(Exception):
    """A result has not the layout that the trials showed."""


class Ragged(NamedTuple):
    """In a trial's result, for an array whose length depends on the data, whatever trials show."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axis: int


class Layout:
    types: Sequence[Type] = ()

    def flatten(self, value: Any, into: list[Any]) -> None:
        raise NotImplementedError

    def staged(self, runtime: Runtime, framework: Framework, tensors: Iterator[Any]) -> Any:
        raise NotImplementedError


class _Nothing(Layout):
    def flatten(self, value: Any, into: list[Any]) -> None:
        if value is not None:
            raise Unlike(f"a {type(value).__name__} in place of None")

    def staged(self, runtime: Runtime, framework: Framework, tensors: Iterator[Any]) -> Any:
        return None


class _Argument(Layout):
    """The routine gives back one of its arguments."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def flatten(self, value: Any, into: list[Any]) -> None:
        pass

    def staged(self, runtime: Runtime, framework: Framework, tensors: Iterator[Any]) -> Any:
        return self.value


class _Numbers(Layout):
    def __init__(self, form: Form, ragged: Sequence[int] = ()) -> None:
        self._form, self._ragged = form, ragged
        self.types = [(form.shape, form.dtype), *[((), _INT)] * len(ragged)]

    def flatten(self, value: Any, into: list[Any]) -> None:
        form, array = self._form, np.asarray(value)
        is_whole_float = array.dtype.kind in "iu" and form.dtype.kind == "f"
        if array.dtype != form.dtype and array.size and not is_whole_float:
            raise Unlike(f"{array.dtype} in place of {form.dtype}")
        if not self._ragged and array.shape == form.shape:
            return into.append(array)
        if not array.size and array.ndim != len(form.shape):
            array = array.reshape(
                [0 if at in self._ragged else n for at, n in enumerate(form.shape)]
            )
        fixed = [
            n if at in self._ragged else form.shape[at]
            for at, n in enumerate(array.shape[: len(form.shape)])
        ]
        if list(array.shape) != fixed or array.ndim != len(form.shape):
            raise Unlike(f"the shape {array.shape} in place of {form.shape}")
        padded, part = (
            np.zeros(form.shape, form.dtype),
            tuple(map(slice, map(min, fixed, form.shape))),
        )
        padded[part] = array[part]
        into += padded, *(array.shape[axis] for axis in self._ragged)

    def staged(self, runtime: Runtime, framework: Framework, tensors: Iterator[Any]) -> Any:
        value, backend = self._form.staged(framework, next(tensors)), framework.backend
        for axis in self._ragged:
            length, most = as_number(backend, next(tensors)), self._form.shape[axis]
            checks.require(backend, length > most, CapacityExceeded.of("A routine's result", most))
            value = runtime.call(operator.getitem)(value, (*[slice(None)] * axis, slice(length)))
            value = value.copy()
        return value


class _RealOrComplex(Layout):
    def __init__(self, complexes: Layout) -> None:
        self._complexes, self.types = complexes, [((), _INT), *complexes.types]

    def flatten(self, value: Any, into: list[Any]) -> None:
        into.append(np.iscomplexobj(value))
        self._complexes.flatten(np.asarray(value) + np.complex64(0), into)

    def staged(self, runtime: Runtime, framework: Framework, tensors: Iterator[Any]) -> Any:
        tag, value = next(tensors), self._complexes.staged(runtime, framework, tensors)
        real = runtime.call(copy.copy)(runtime.call(getattr)(value, "real"))
        return OneOf(framework.backend, tag, {0: real, 1: value}, "the result", Location.current())


class _Held(Layout):
    types = ((), _INT), ((), np.dtype(float))

    def __init__(self, example: object, kind: type) -> None:
        self._example, self._kind = example, kind

    def flatten(self, value: Any, into: list[Any]) -> None:
        if not isinstance(value, self._kind):
            raise Unlike(f"a {type(value).__name__} in place of a {self._kind.__name__}")
        into += held.hold(value), 0.0

    def staged(self, runtime: Runtime, framework: Framework, tensors: Iterator[Any]) -> Any:
        serial, anchor = next(tensors), next(tensors)
        if type(self._example) is str:
            return held.HeldText.of(framework.backend, serial)
        return held.HeldObject(framework.backend, self._example, self._kind, serial, anchor)


class _Container(Layout):
    def __init__(self, example: Any, children: Sequence[Layout]) -> None:
        self._keys = list(example) if isinstance(example, dict) else None
        self._example, self._children = example, children
        self.types = [each for child in children for each in child.types]

    def flatten(self, value: Any, into: list[Any]) -> None:
        if type(value) is not type(self._example):
            raise Unlike(f"a {type(value).__name__} in place of a {type(self._example).__name__}")
        if self._keys is not None and set(self._keys) != set(value):
            raise Unlike(f"the keys {list(value)} in place of {self._keys}")
        parts = value if self._keys is None else [value[key] for key in self._keys]
        if len(parts) != len(self._children):
            raise Unlike(f"{len(parts)} items in place of {len(self._children)}")
        for child, part in zip(self._children, parts, strict=True):
            child.flatten(part, into)

    def staged(self, runtime: Runtime, framework: Framework, tensors: Iterator[Any]) -> Any:
        node = tree.flatten(self._example)
        assert node is not None
        parts = [child.staged(runtime, framework, tensors) for child in self._children]
        return log.made(node[1](parts))


class Same(NamedTuple):
    """In a trial's result, for one of the program's values that it was given."""

    value: Any


def layout_of(examples: Sequence[Any], name: str, room: int | None) -> Layout:
    """Takes one result of each trial. An axis that varies gets `room` items, or is refused."""
    first = examples[0]
    if isinstance(first, np.ma.MaskedArray):
        raise StagingError(
            f"`{name}` makes a masked array of traced values, which cannot be staged. Use a "
            "plain array, with a boolean mask or NaN for what is missing."
        )
    if type(first) is Ragged:
        return _Numbers(Form(np.ndarray, first.shape, first.dtype), [first.axis])
    if all(type(x) is Same and x.value is first.value for x in examples):
        return _Argument(first.value)
    numeric = list(filter(None, map(forms.of_real, examples)))
    if len(numeric) == len(examples) and len({len(form.shape) for form in numeric}) == 1:
        return _of_numbers(numeric, name, room)
    nodes = [tree.flatten(example) for example in examples]
    shared = next(x for x in type(first).__mro__ if all(isinstance(y, x) for y in examples))
    sizes = {node and len(node[0]) for node in nodes}
    if len(sizes) > 1 or shared is object or numeric or type(first) is Same:
        _refuse(name, "the kind or the number of its results")
    # A named tuple of SciPy's may have more attributes than items.
    if nodes[0] is None or getattr(first, "__dict__", None):
        return _Nothing() if first is None else _Held(first, shared)
    columns = zip(*(node[0] for node in nodes if node), strict=True)
    return _Container(first, [layout_of(column, name, room) for column in columns])


def _of_numbers(examples: Sequence[Form], name: str, room: int | None) -> Layout:
    first, sizes = examples[0], list(zip(*(form.shape for form in examples), strict=True))
    ragged = [axis for axis, seen in enumerate(sizes) if len(set(seen)) > 1]
    if ragged and room is None:
        _refuse(name, "the shape of its result")
    room = max(room or 0, capacity.available() or 0)
    shape = tuple(max(*seen, room if at in ragged else 0) for at, seen in enumerate(sizes))
    dtype = np.result_type(*(form.dtype for form in examples))
    kind = next(form.kind for form in (*examples, first) if form.dtype == dtype or form is first)
    is_uncertain = len({form.dtype.kind == "c" for form in examples}) > 1
    if is_uncertain or dtype.kind in "fc" and _REAL_OR_COMPLEX.search(name):
        wider = np.promote_types(dtype, np.complex64)
        kind = complex if kind is float else kind
        return _RealOrComplex(_Numbers(Form(kind, shape, wider), ragged))
    return _Numbers(Form(kind, shape, dtype), ragged)


def _refuse(name: str, what: str) -> None:
    raise StagingError(
        f"`{name}` cannot be staged. It cannot run on the host either, because {what} depends on "
        "traced values. Make those static, or call it outside the compiled function."
    )
