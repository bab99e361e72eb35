"""A routine's arguments as the program's arrays, and how the real ones are made of those."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.backends.numpy_layer import Tensor
from converter.errors import StagingError
from converter.python import origins
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.foreign import forms, held
from converter.runtime.library.foreign.callbacks import Called
from converter.runtime.library.foreign.forms import Form
from converter.runtime.values import kinds
from converter.runtime.values.growing.arrays import Padded
from converter.runtime.values.number import sized
from converter.runtime.values.numpy_array.arrays import NumpyValue
from converter.runtime.values.numpy_array.framework import Framework, is_static
from converter.sizes.dims import Dim
from converter.state import opaque, tree
from converter.state.log import Changes
from converter.state.markers import ATOMS
from converter.state.structure import take_apart
from converter.state.walk import Walk, attributes_of


class Input(NamedTuple):
    form: Form
    tensor: Tensor
    #: For a length: the most that it can be. For an object's number: what gives an example.
    role: Any = None


class Given:
    """One call's real values."""

    def __init__(
        self, arrays: Sequence[NDArray[Any]], functions: Sequence[Any], is_trial: bool = False
    ) -> None:
        self.arrays, self.functions, self.is_trial = arrays, functions, is_trial
        #: By the id of the program's value, so that what is one object stays so.
        self.made: dict[int, Any] = {}


Builder = Callable[[Given], Any]
_INDEXED = "coo", "csc", "csr"


def reaches_traced(values: Sequence[Any]) -> bool:
    backends = state.session.backends
    walk = Walk(backends, seeks_holders=True, skips_plain_data=True)
    walk.add_values(values)

    def is_traced(value: object) -> bool:
        if type(value) is Dim:
            return False
        return kinds.is_staged(kinds.current(value)) or bool(backends.stager_of_floats([value]))

    return any(map(is_traced, walk.objects.values()))


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and issubclass(type(value), sparse.sparray | sparse.spmatrix)


def _made_valid(matrix: Any) -> Any:
    """For a sparse matrix with made-up indices, on which SciPy's C would crash."""
    if matrix.format == "coo":
        count = min(map(len, [matrix.data, *matrix.coords]))
        matrix.data, matrix.coords = matrix.data[:count], tuple(x[:count] for x in matrix.coords)
        for places, size in zip(matrix.coords, matrix.shape, strict=True):
            places[...] = np.arange(count) % max(size, 1)
        return matrix
    lines, width = len(matrix.indptr) - 1, matrix.shape[0 if matrix.format == "csc" else -1]
    count = min(len(matrix.data), len(matrix.indices), lines * width)
    matrix.data, matrix.indices = matrix.data[:count], matrix.indices[:count]
    matrix.indptr[...] = np.arange(lines + 1) * count // max(lines, 1)
    line = np.repeat(np.arange(lines), np.diff(matrix.indptr))
    matrix.indices[...] = (np.arange(count) - matrix.indptr[line] + line) % max(width, 1)
    return matrix


def as_it_is_now(value: Any) -> Any:
    """The routine runs later, and the traced function may have changed the object by then."""
    if (attributes := attributes_of(value)) and attributes.read():
        with contextlib.suppress(Exception):  # What C keeps, such as a factorisation.
            return copy.deepcopy(value)
    return value


class Arguments:
    def __init__(self, runtime: Runtime, framework: Framework, name: str, given: Any) -> None:
        self._runtime, self._framework, self._name = runtime, framework, name
        self.inputs: list[Input] = []
        self.functions: list[Called] = []
        #: By id: the arrays among them, real or staged, to which the routine might write.
        self.arrays: dict[int, Any] = {}
        #: What a trial is given as it is.
        self.objects: list[Any] = []
        #: The objects on the host among them.
        self.held: list[held.HeldObject] = []
        self._builders: dict[int, tuple[Any, Builder]] = {}
        self.build = self._builder(given)

    @property
    def has_ints(self) -> bool:
        return any(each.form.kind is int and each.role is None for each in self.inputs)

    def _builder(self, value: Any) -> Builder:
        value = sized.fixed(kinds.current(value))
        if type(value) in ATOMS or isinstance(value, np.generic | type | ModuleType):
            return lambda _: value
        if (key := id(value)) not in self._builders:
            make = self._maker(value)

            def build(given: Given) -> Any:
                if key not in given.made:
                    given.made[key] = make(given)
                return given.made[key]

            self._builders[key] = value, build
        return self._builders[key][1]

    def _add(self, form: Form, tensor: Tensor, role: Any = None) -> int:
        self.inputs.append(Input(form, tensor, role))
        return len(self.inputs) - 1

    def _maker(self, value: Any) -> Builder:
        if opaque.is_generator(value) or hasattr(value, "source_kind"):
            raise StagingError(
                f"`{self._name}` is given traced values and a random generator. It cannot be "
                "staged, and only a routine that draws nothing can run on the host."
            )
        if type(value) is held.HeldObject:
            value.require_current()
            self.held.append(value)
            at = self._add(Form(int, (), np.dtype(int)), value.serial, value.example)
            self._add(Form(float, (), np.dtype(float)), value.anchor)
            self.objects.append(value.example())
            return lambda given: held.held(given.arrays[at])
        if kinds.is_staged(value) or self._framework.owns(value):
            return self._array(value)
        if type(value) is np.ndarray:
            self.arrays[id(value)], now = value, value.copy("K")
            return lambda _: now.copy("K")
        if node := tree.flatten(value):
            return self._container(*node)
        is_users = origins.library_of_callee(value) is None
        is_function = isinstance(value, FunctionType | MethodType)
        if callable(value) and (is_users or is_function and reaches_traced([value])):
            self.functions.append(Called(self._runtime, self._framework, value, self._name))
            at = len(self.functions) - 1
            return lambda given: given.functions[at]
        if not reaches_traced([value]):
            self.objects.append(value)
            kept = as_it_is_now(value)
            return lambda given: value if given.is_trial else kept
        if parts := take_apart(value, self._framework.backend, Changes()):
            count = len(self.inputs)
            build = self._container(list(parts.children.values()), parts.rebuild)
            ints = [x for x in self.inputs[count:] if x.form.dtype.kind in "iu"]
            if ints and is_sparse(value):
                is_sized = all(x.form.shape or x.role is not None for x in ints)
                rows = getattr(getattr(value, "indptr", None), "shape", ())
                if not (is_sized and is_static(rows) and value.format in _INDEXED):
                    raise StagingError(
                        f"`{self._name}` runs on the host, and is given a sparse matrix whose "
                        "pattern is traced. Make its indices static."
                    )
                return lambda given: _made_valid(build(given)) if given.is_trial else build(given)
            return build
        raise StagingError(
            f"`{self._name}` runs on the host, and is given a {type(value).__name__} that holds "
            "traced values. Pass those as arrays."
        )

    def _container(self, children: Sequence[Any], rebuild: Callable[[Any], Any]) -> Builder:
        builders = list(map(self._builder, children))
        return lambda given: rebuild([build(given) for build in builders])

    def _array(self, value: Any) -> Builder:
        form, tensor = forms.lowered(self._framework, value)
        if isinstance(value, NumpyValue) and not value.is_scalar:
            self.arrays[id(value)] = value
        is_list = kinds.is_staged(value) and not issubclass(
            value.python_type, np.ndarray | np.generic
        )
        lengths: list[int | None] = []
        if isinstance(tensor, Padded):
            for length, most in zip(tensor.lengths, tensor.values.shape, strict=True):
                count = Form(int, (), np.dtype(int))
                lengths.append(None if length is None else self._add(count, length, int(most)))
            tensor = tensor.values
        form = form._replace(shape=tuple(map(int, tensor.shape)))
        at = self._add(form, tensor)

        def build(given: Given) -> Any:
            part = [slice(None if n is None else int(given.arrays[n])) for n in lengths]
            real = form.real(given.arrays[at][(*part, ...)])
            return real.tolist() if is_list and not isinstance(value, Padded) else real

        return build
