"""Calls a kernel on NumPy's arrays, with no framework between."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.kernels.cpu import entry, hosts, objects, threads
from converter.kernels.cpu.entry import Header, Kind, Row
from converter.kernels.kernel import ENTRY, Kernel
from converter.kernels.llvm.functions import OUT_OF_MEMORY, RAISED
from converter.sizes.memory import in_memory_order

#: Takes the arguments. Gives the results, or None if those are not like the ones it was made for.
Direct = Callable[..., Sequence[Any] | None]
#: Python's numbers, by class.
_NUMBERS: dict[type, tuple[Kind, np.dtype[Any]]] = {
    bool: (Kind.BOOL, np.dtype(bool)),
    int: (Kind.INT, np.dtype(np.int64)),
    float: (Kind.FLOAT, np.dtype(np.float64)),
    complex: (Kind.COMPLEX, np.dtype(np.complex128)),
}
_NUMBER_OF = {dtype: kind for kind, dtype in _NUMBERS.values()}
#: Bytes. Any scalar fits in one unit of the scratch area.
_UNIT = 16


class Loaded:
    """A kernel's machine code. Any number of calls may be bound to it."""

    def __init__(self, kernel: Kernel) -> None:
        self._library = kernel.loaded()
        self.address = self._library.function(ENTRY)
        self.has_threads = kernel.has_threads
        self.replaces: Mapping[int, int] = kernel.replaces
        #: The inputs that it replaces are the caller's own, and not copies.
        self.is_in_place = all(kernel.inputs[at].is_callers for at in self.replaces.values())
        #: By position, for the inputs with gaps: whether it takes each stride of a long axis.
        self.strides = {
            position: [not isinstance(step, int) for step in value.strides]
            for position, value in enumerate(kernel.inputs)
            if value.strides
        }


class Type(NamedTuple):
    #: With the axes in the order of memory.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Report(NamedTuple):
    """The last outputs: a code, which is 0 unless a check has failed, and the values shown."""

    position: int
    #: Takes them, and raises.
    raise_for: Callable[..., object]


@dataclasses.dataclass(eq=False)
class BoundCall:
    """A kernel with the shapes of one call. Making one compiles nothing."""

    loaded: Loaded
    arguments: Sequence[Type]
    #: The inputs after the arguments: arrays in C order, or Python's ints for int64 scalars.
    constants: Sequence[NDArray[Any] | int]
    outputs: Sequence[Type]
    report: Report | None = None
    #: The entry that `__call__` used last.
    _latest: Direct | None = None

    def __call__(self, values: Sequence[Any]) -> Sequence[NDArray[Any]]:
        """For values of any layout. An output that replaces an input may be that very array."""
        arrays = self._usable(values)
        outputs = self._latest and self._latest(*arrays)
        if outputs is None:  # The flags, or strides of no consequence, are not as they were.
            self._latest = call = self._entry(arrays, [np.ndarray] * self._results)
            outputs = call and call(*arrays)
        if outputs is None:
            raise ValueError(f"The kernel takes arrays of these types: {self.arguments}.")
        return outputs

    def _usable(self, values: Sequence[Any]) -> list[NDArray[Any]]:
        """The values as arrays. It copies those that the kernel cannot take where they lie."""
        arrays = []
        for position, (value, kind) in enumerate(zip(values, self.arguments, strict=True)):
            array = np.asarray(in_memory_order(value), kind.dtype)
            is_written = position in self.loaded.replaces.values()
            if not self._can_take(position, array) or is_written and not self.loaded.is_in_place:
                array = array.copy()
            arrays.append(array)
        return arrays

    def _can_take(self, position: int, array: NDArray[Any]) -> bool:
        is_dense = array.flags.c_contiguous and (array.flags.aligned or array.size == 1)
        return is_dense or position in self.loaded.strides

    def direct(self, examples: Sequence[Any], forms: Sequence[type]) -> Direct | None:
        """For values that are just like these, unless one of them must be copied.

        `forms` says what each result is to be: an `np.ndarray`, an `np.generic` or a `Number`.
        """
        return self._entry(examples, forms) if self.loaded.is_in_place else None

    @property
    def _results(self) -> int:
        return self.report.position if self.report else len(self.outputs)

    def _entry(self, examples: Sequence[Any], forms: Sequence[type]) -> Direct | None:
        loaded, table = self.loaded, _Table()
        written, constants = loaded.replaces.values(), list(self.constants)
        for position, (value, kind) in enumerate(zip(examples, self.arguments, strict=True)):
            if not table.add_argument(value, kind, position in written):
                return None
            if isinstance(array := in_memory_order(value), np.ndarray):
                if not self._can_take(position, array):
                    return None
                steps = [step for step, n in zip(array.strides, array.shape, strict=True) if n != 1]
                constants += itertools.compress(steps, loaded.strides.get(position, ()))
        for constant in constants:
            table.add_constant(constant)
        for slot, form in enumerate(forms):
            if not table.add_result(self.outputs[slot], form, loaded.replaces.get(slot)):
                return None
        hidden = self.outputs[self._results :]
        places = [(table.add_hidden(kind, is_code=not i), kind) for i, kind in enumerate(hidden)]
        on_failure = functools.partial(_fail, self.report, places)
        counts = len(examples), len(examples) + len(constants), len(forms), len(self.outputs)
        sharing = (threads.demand(), id(threads.prepare), 1) if loaded.has_threads else ()
        header = Header(loaded.address, *counts, table.scratch, id(on_failure), *sharing)
        kept = loaded, on_failure, threads.prepare, table.kept
        return entry.function_for([*header, *table.words], kept)


class _Table:
    """A method that gives False has met what the entry cannot take or make."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.kept: list[object] = []
        self.scratch = _UNIT

    def _id(self, value: object) -> int:
        self.kept.append(value)
        return id(value)

    def _room(self, size: int = _UNIT) -> int:
        offset, self.scratch = self.scratch, self.scratch + size + -size % _UNIT
        return offset

    def add_argument(self, value: Any, kind: Type, is_written: bool) -> bool:
        own, dtype = self._id(type(value)), self._id(kind.dtype)
        if isinstance(value, np.ndarray):
            flags = value.flags.num & (objects.IS_ALIGNED | objects.IS_WRITABLE)
            self.words += Row(Kind.ARRAY, own, dtype, 0, flags, value.ndim)
            self.words += value.shape + value.strides
            is_usable = value.flags.writeable or not is_written
            return is_usable and (in_memory_order(value).shape, value.dtype) == kind
        if isinstance(value, np.generic):
            how, given = Kind.SCALAR, value.dtype
        elif type(value) in _NUMBERS:
            how, given = _NUMBERS[type(value)]
        else:
            return False
        self.words += Row(how, own, dtype, self._room())
        return ((), given) == kind and not is_written

    def add_constant(self, constant: NDArray[Any] | int) -> None:
        if isinstance(constant, int):
            self.words += Row(Kind.KNOWN_INT, detail=constant)
        else:
            self.words += Row(Kind.KNOWN_ARRAY, detail=self._id(constant))

    def add_result(self, kind: Type, form: type, replaced: int | None) -> bool:
        shape, dtype = kind
        if replaced is not None:
            self.words += Row(Kind.ARGUMENT, detail=replaced)
            return form is np.ndarray
        if form is np.ndarray:
            self.words += Row(Kind.ARRAY, id(np.ndarray), self._id(dtype), rank=len(shape))
            self.words += shape * 2  # It has no use for strides.
            return True
        how = Kind.INT if dtype.kind == "i" else _NUMBER_OF.get(dtype)
        how = Kind.SCALAR if form is np.generic else how
        if how is None or shape:
            return False
        self.words += Row(how, 0, self._id(dtype), self._room(), 64 - 8 * dtype.itemsize)
        return True

    def add_hidden(self, kind: Type, is_code: bool) -> int:
        """Gives its place in the scratch area."""
        offset = 0 if is_code else self._room(math.prod(kind.shape) * kind.dtype.itemsize)
        self.words += Row(Kind.HIDDEN, offset=offset)
        return offset


def _fail(
    report: Report | None, places: list[tuple[int, Type]], status: int, scratch: bytes
) -> None:
    if status == OUT_OF_MEMORY:
        raise MemoryError("There is no memory for a kernel's temporary arrays.")
    if status >= RAISED:
        raise hosts.error_of(status)
    if report:
        report.raise_for(*(np.ndarray(*kind, scratch, offset).copy() for offset, kind in places))
    raise SystemError(f"A kernel has stopped with the status {status}, and reports no failure.")
