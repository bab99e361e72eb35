"""Staged arrays and scalars. `library.numpy.methods` gives them NumPy's operators and methods."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.numpy_layer import Tensor
from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.values import kinds, sequences
from converter.runtime.values.growing.positions import ByPosition
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.numpy_array import addresses, narrow
from converter.runtime.values.numpy_array.buffer import (
    READ_ONLY,
    Buffer,
    Cell,
    Contents,
    Derived,
    Doubt,
    Taken,
)
from converter.runtime.values.numpy_array.framework import Framework, framework_of, is_static
from converter.runtime.values.numpy_array.layout import Layout, inverse
from converter.sizes import dims
from converter.sizes.memory import arrangement_of, memory_order
from converter.state import log


class TracedOrder(tuple[int, ...]):
    """In place of an order in memory that depends on a traced value."""


_TRACED_ORDER = TracedOrder()


def _probed(error: TypeError) -> Exception:
    """Code tells a scalar from a sequence by catching this, also around a staged loop."""
    return checks.as_if_raised(error) if checks.is_expected(error) else error


class NumpyValue(kinds.Staged):
    framework: Framework
    is_scalar: bool
    is_sealed = True

    @property
    def value(self) -> Tensor:
        """The contents now, as one of the framework's arrays."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        if is_static(self.shape):
            return math.prod(self.shape)
        return numbers.as_number(self.backend, math.prod(self.shape))

    def sealed_parts(self) -> Iterator[object]:
        pending: list[object] = [self]
        while pending:
            if isinstance(part := pending.pop(), NumpyValue | Buffer | Cell | Contents):
                pending += vars(part).values()
                yield part

    def exported(self) -> Any:
        value = self.value
        return value.exported() if kinds.is_staged(value) else self.framework.layer.exported(value)

    def passed_to(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_static(self.shape) or self.backend.padding() is None:
            return NotImplemented
        args, kwargs = kinds.replaced_in(
            (args, kwargs), lambda value: value.value if isinstance(value, NumpyValue) else value
        )
        return self.framework.run(callee, *args, **kwargs)

    def to_python(self) -> Any:
        return self.exported()

    def scalar(self) -> Any:
        if self.shape != ():
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self.exported()

    def truth(self) -> Any:
        size = self.size
        ambiguous = ValueError(
            "The truth value of an array with more than one element is ambiguous. "
            "Use a.any() or a.all()"
        )
        if not dims.is_whole(size):
            checks.require(self.backend, size != 1, ambiguous)
        elif size != 1:
            raise (
                ambiguous if size else ValueError("The truth value of an empty array is ambiguous.")
            )
        flags = self.framework.astype(self.value, bool)
        flag = self.framework.call("any", flags) if self.ndim else flags
        return self.backend.truth(self.framework.layer.exported(flag))

    def __repr__(self) -> str:
        if self.is_scalar:
            return f"<traced np.{self.dtype}>"
        sizes = ", ".join(str(size) if type(size) is int else "?" for size in self.shape)
        return f"<traced array {self.dtype}[{sizes}]>"


class NumpyScalar(NumpyValue):
    is_scalar = True

    def __init__(self, framework: Framework, value: Tensor) -> None:
        self.framework, self.backend, self._value = framework, framework.backend, value
        self.python_type = self.dtype.type

    def fields(self) -> Iterable[Any]:
        return [self._value]

    @property
    def value(self) -> Tensor:
        return self._value

    @property
    def shape(self) -> tuple[Any, ...]:
        return ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.framework.dtype_of(self._value)

    def length(self) -> Any:
        raise _probed(TypeError(f"object of type 'numpy.{self.dtype}' has no len()"))

    def rows(self) -> sequences.Rows:
        raise _probed(TypeError(f"'numpy.{self.dtype}' object is not iterable"))


class NumpyArray(NumpyValue):
    is_scalar = False
    python_type = np.ndarray

    def __init__(self, buffer: Buffer, layout: Layout | None, parent: Any = None) -> None:
        self.framework, self.buffer, self.layout = buffer.framework, buffer, layout
        self.backend, self.run = buffer.framework.backend, log.current_run()
        #: For a view: the first array of the trace that it comes from, which may be a view itself.
        self.parent = parent
        #: Why it cannot be written: NumPy's own message, or a refusal's.
        self.write_error: tuple[type[Exception], str] | None = None
        #: The array and the subscript that gave this view.
        self.origin: tuple[NumpyArray, Any] | None = None
        #: For a view that a block has made: its contents at the end of that block.
        self.left: Tensor | None = None

    def keeps_contents_in(self, holder: object) -> bool:
        return self.buffer.root.cell is holder

    def fields(self) -> Iterable[Any]:
        """What a merge may need. Asked at the end of a block, while it is still being traced."""
        root, layout = self.buffer.root, self.layout
        windows = [layout, *(link.window for link, _ in root.live_links())]
        if self.run is log.current_run() and not self.is_whole:
            self.left = self.value
        return [
            root.cell.contents,
            root.is_read_only,
            self.left if self.run is log.current_run() else None,
            *(link.is_shared for link, _ in root.live_links()),
            *(pick.position for window in windows if window for pick in window.picks),
            *addresses.needs(self.buffer, layout),
        ]

    @property
    def is_whole(self) -> bool:
        """Whether its contents are the very array that its buffer holds."""
        layout, buffer = self.layout, self.buffer
        is_all = layout is None or layout.shape == buffer.shape and layout.is_contiguous
        return is_all and buffer.root is buffer

    def will_set(self, name: str) -> None:
        if self.run is not log.current_run():
            raise StagingError(
                f"This staged block changes the {name} of an array that is older than the block. "
                "Do that outside the block, or make a new array with `reshape`."
            )

    @staticmethod
    def holding(framework: Framework, value: Tensor, order: Sequence[int] = ()) -> NumpyArray:
        """A new array. `order` has its axes from the one that varies slowest in memory."""
        if list(order) == sorted(order) or not is_static(framework.shape_of(value)):
            buffer = Buffer(Contents(framework, value))
            if type(order) is TracedOrder:
                buffer.doubt = Doubt.ORDER
            return NumpyArray(buffer, buffer.whole)
        buffer = Buffer(Contents(framework, framework.transpose(value, order)))
        return NumpyArray(buffer, Layout.dense(buffer.shape).transposed(inverse(order)))

    @property
    def value(self) -> Tensor:
        return self.buffer.read(self.layout)

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.layout is not None:
            return self.layout.shape
        sizes = self.buffer.shape
        return tuple(n if numbers.is_size(n) else numbers.as_number(self.backend, n) for n in sizes)

    @property
    def ndim(self) -> int:
        return len(self.buffer.shape if self.layout is None else self.layout.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def in_memory(self) -> Layout | None:
        """Its layout, with a small gap wherever the caller's array has one."""
        return self.layout and self.with_gaps(self.layout)

    def with_gaps(self, layout: Layout) -> Layout | None:
        """For a layout in its buffer. None if the items are then not evenly spaced."""
        if not any(gaps := self.buffer.gaps) or not layout.size:
            return layout
        steps, step = list[int](), 1
        for size, has_gap in zip(self.buffer.shape[::-1], gaps[::-1], strict=True):
            steps.insert(0, step + has_gap)
            step = steps[0] * size
        address = addresses.through((0, *steps), self.buffer.shape, layout._replace(picks=()))
        return Layout(layout.shape, address[1:]) if address else None

    @property
    def order(self) -> tuple[int, ...]:
        """The order in memory that NumPy gives to an array made from this one. () is row-major."""
        if self.buffer.root.doubt is Doubt.ORDER and self.ndim > 1:
            return _TRACED_ORDER
        if self.layout is None or self.ndim < 2 or self.layout.is_contiguous:
            return ()
        return () if 0 in self.layout.strides else memory_order(self.layout.strides)

    def write(self, value: Tensor, layout: Layout | None = None) -> None:
        """Replace its items, or those of a view of it, with a value of that shape and dtype."""
        if self.write_error is not None:
            kind, message = self.write_error
            raise kind(message)
        self.buffer.write(self.layout if layout is None else layout, value)

    def viewed(self, layout: Layout | None, buffer: Buffer | None = None) -> NumpyArray:
        view = NumpyArray(
            buffer or self.buffer, layout, self if self.parent is None else self.parent
        )
        view.write_error = self.write_error
        return view

    def derived(self, get: Any, put: Any, taken: Taken) -> NumpyArray:
        """A view whose contents are `get(contents)`. `put(contents, new)` writes to it."""
        buffer = Derived(self.buffer, self.layout, get, put, taken)
        return self.viewed(buffer.whole, buffer)

    def at(self, positions: Sequence[Any]) -> NumpyValue:
        """`self[*positions]`, for positions that are in range."""
        assert self.layout is not None
        layout = self.layout.at(positions)
        if layout.shape:
            return self.viewed(layout)
        return NumpyScalar(self.framework, self.buffer.read(layout))

    def length(self) -> Any:
        if not self.ndim:
            raise _probed(TypeError("len() of unsized object"))
        return self.shape[0]

    def rows(self) -> sequences.Rows:
        if not self.ndim:
            raise _probed(TypeError("iteration over a 0-d array"))
        return ArrayRows(sequences.Range(self.backend, 0, 1, sized.for_user(self.shape[0])), self)


@dataclass(eq=False)
class ArrayRows(ByPosition):
    """Reads each row when the loop reaches it, so that it sees earlier iterations' writes."""

    array: NumpyArray

    def assemble(self, values: Iterator[Any]) -> Any:
        position, framework = next(values), self.array.framework
        if self.array.layout is None:
            return self.array[position]  # type: ignore[index]
        if type(position) is not int:
            position = framework.astype(framework.layer.imported(position), np.intp)
        return self.array.at([position])


def result_of(framework: Framework, value: Tensor, order: Sequence[int] = ()) -> NumpyValue:
    """What a NumPy function gives: a scalar in place of an array with no axes."""
    if framework.shape_of(value) == ():
        return NumpyScalar(framework, value)
    return NumpyArray.holding(framework, value, order)


def can_adopt(backend: Backend, traced: Any) -> bool:
    """A random key, a dataset or a variable stays what it is."""
    kind = backend.type_of(traced)
    is_array = kind.shape is not None and (kind.dtype in np.sctypeDict or kind.dtype == "bfloat16")
    return is_array and framework_of(backend) is not None and not backend.is_variable(traced)


def adopt(
    backend: Backend, traced: Any, like: NDArray[Any] | np.generic | None = None
) -> NumpyValue:
    """The NumPy array or scalar that a traced argument stands for.

    `like` is the caller's own. The axes of `traced` are then in the order of its memory.
    """
    framework = framework_of(backend)
    if framework is None:
        raise StagingError(f"{backend.name} has no NumPy layer, so it cannot stage NumPy arrays.")
    value = framework.imported(traced)
    if framework.is_narrow and state.session.options.numpy:
        narrow.note(framework.dtype_of(value))
    if not isinstance(like, np.ndarray):
        return result_of(framework, value)
    lies, buffer = arrangement_of(like), Buffer(Contents(framework, value))
    buffer.gaps, buffer.has_base = lies.gaps, like.base is not None
    array = NumpyArray(buffer, Layout.dense(buffer.shape).transposed(inverse(lies.order)))
    if not like.flags.writeable:
        array.write_error = ValueError, READ_ONLY
    return array
