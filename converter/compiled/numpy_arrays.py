"""How arrays enter and leave a trace under `framework=`: as NumPy's, and as Python's numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from converter.backends.compiler import NeedsEagerRun
from converter.backends.hosting import Form
from converter.compiled.arrays import Arrays, Objection
from converter.compiled.reach import Reach
from converter.errors import Location, StagingError
from converter.guards.paths import Node
from converter.guards.source import Source
from converter.runtime.values.number import numbers
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyValue, adopt
from converter.runtime.values.numpy_array.layout import Layout, Shape, memory_order

#: NumPy gives up after this many steps to find whether two arrays share an element.
_MOST_WORK = 10_000


class NumpyArrays(Arrays):
    def __init__(self, reach: Reach, stand_ins: Sequence[Any], where: Location | None) -> None:
        super().__init__(reach.framework.backend, stand_ins)
        self._reach, self._where = reach, where
        self.stand_ins = list(map(self._adopted, reach.inputs, stand_ins))
        #: By the id of its buffer: each array input's position and stand-in.
        self._inputs = {
            id(array.buffer): (position, array)
            for position, array in enumerate(self.stand_ins)
            if isinstance(array, NumpyArray)
        }
        #: The arrays among the results, each with its name, by the id of their buffer.
        self._results: dict[int, list[tuple[str, NumpyArray]]] = {}
        self._count = 0

    def _adopted(self, node: Node, traced: Any) -> Any:
        if isinstance(node.value, np.ndarray | np.generic):
            return adopt(self.backend, traced, node.value)
        if type(node.value) in numbers.PYTHON_NUMBERS:
            return numbers.as_number(self.backend, traced)
        return adopt(self.backend, traced) if _is_plain_argument(node) else traced

    def part(self, value: Any, source: Source) -> str:
        return self.output(value, Form.ARRAY)

    def expression(self, value: Any, source: Source) -> str | None:
        if isinstance(value, NumpyArray) and _has_static_shape(value):
            self._count += 1
            self._results.setdefault(id(value.buffer.root), []).append((f"a{self._count}", value))
            return f"a{self._count}"
        if isinstance(value, NumpyValue) and value.is_scalar:
            return self.output(value.exported(), Form.SCALAR)
        if not self.backend.owns(type(value)) or self.backend.is_variable(value):
            return None
        if numbers.python_type(value):
            return self.output(value, Form.NUMBER)
        is_scalar = self.backend.type_of(value).shape == ()
        return self.output(value, Form.SCALAR) if is_scalar else self.part(value, source)

    def first_lines(self, source: Source) -> list[str]:
        lines = []
        for position, array in self._inputs.values():
            if array.buffer.is_written or array.buffer.outdated:
                node = self._reach.inputs[position]
                if not isinstance(node.value, np.ndarray):
                    raise StagingError(
                        f"This function writes to `{node.label}`, which is an array of "
                        f"{self.backend.name}. Only NumPy's arrays are written in place: pass one.",
                        self._where,
                    )
                self.written[position] = len(self.outputs)
                own, new = f"values[{node.index}]", self.output(array.exported())
                lines.append(f"if {new} is not {own}: {own}[...] = {new}")
        for buffer, arrays in self._results.items():
            lines += self._sharing_one_buffer(buffer, arrays, source)
        return lines

    def _sharing_one_buffer(
        self, buffer: int, arrays: list[tuple[str, NumpyArray]], source: Source
    ) -> list[str]:
        """Results that are views of an argument, or of one another, stay so."""
        lines, base, model = [], "", None
        if buffer in self._inputs:
            node = self._reach.inputs[self._inputs[buffer][0]]
            base, model = f"values[{node.index}]", node.value
        elif len(arrays) > 1:
            whole = NumpyArray.holding(arrays[0][1].framework, arrays[0][1].buffer.root.value)
            if _has_static_shape(whole):
                base, model = f"{arrays[0][0]}_base", np.empty(whole.shape, whole.dtype)
                lines.append(f"{base} = {self.part(whole.exported(), source)}")
        for name, array in arrays:
            view = self._view(array, model, base, source) if isinstance(model, np.ndarray) else None
            lines.append(f"{name} = {view or self.part(array.exported(), source)}")
        return lines

    def _view(
        self, array: NumpyArray, model: NDArray[Any], base: str, source: Source
    ) -> str | None:
        if (view := array.view_of(model)) is model:
            return base
        if view is not None:
            offset = view.ctypes.data - model.ctypes.data
            make = functools.partial(_view, offset, view.shape, view.strides)
            return f"{source.constant(make)}({base})"
        layout = array.layout
        if layout is None or not layout.size or array.buffer.root is not array.buffer:
            return None
        if (found := _in_bytes(layout, array.buffer.shape, model)) is None:
            return None
        offset, strides = found
        steps = zip(layout.picks, strides[array.ndim :], strict=True)
        moves = "".join(f" + int({self.output(pick.position)}) * {step}" for pick, step in steps)
        make = functools.partial(_strided, layout.shape, strides[: array.ndim])
        return f"{source.constant(make)}({base}, {offset}{moves})"

    def overlap_test(self) -> Objection | None:
        reach = self._reach
        written = [reach.inputs[position] for position in self.written]
        arrays = [node for node in reach.inputs if isinstance(node.value, np.ndarray)]
        arrays += [node for node, _ in reach.walk.constants]
        if not written or len(arrays) < 2:
            return None
        twice = [n.index for n in arrays if reach.seen.get(id(n.value)) is not n]
        pairs = [(node.index, node.label) for node in written], [node.index for node in arrays]
        return functools.partial(_require_separate, *pairs, twice)


def _is_plain_argument(node: Node) -> bool:
    """A model's own arrays keep the framework's meaning."""
    while node.parent is not None and isinstance(node.parent.value, tuple | list | dict):
        node = node.parent
    return node.parent is None


def _has_static_shape(array: NumpyArray) -> bool:
    return all(type(size) is int for size in array.shape)


def _require_separate(
    written: list[tuple[int, str]], arrays: list[int], twice: list[int], values: Sequence[Any]
) -> None:
    views = [index for index in arrays if values[index].base is not None or index in twice]
    for index, label in written if views else ():
        for other in arrays if index in views else views:
            if other != index and _may_overlap(values[index], values[other]):
                raise NeedsEagerRun(
                    f"it writes to `{label}`, which shares memory with another array"
                )


def _may_overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _in_bytes(layout: Layout, frame: Shape, model: NDArray[Any]) -> tuple[int, Shape] | None:
    """A view's offset in `model`, and the strides of its axes and then of its picks.

    `frame` is the shape of its buffer, which has one more axis if it imitates gaps.
    """
    memory = model.transpose(memory_order(model.strides))
    frame = frame if len(frame) > model.ndim else memory.shape

    def at(items: Any) -> Any:
        return sum(map(operator.mul, np.unravel_index(items, frame), memory.strides))

    shape = *layout.shape, *(pick.size for pick in layout.picks)
    steps = *layout.strides, *(pick.stride for pick in layout.picks)
    start = int(at(layout.offset))
    axes = zip(shape, steps, strict=True)
    strides = tuple(int(at(layout.offset + step * (size > 1))) - start for size, step in axes)
    is_even = memory.flags.c_contiguous or np.array_equal(
        at(Layout(shape, steps, layout.offset).offsets()), Layout(shape, strides, start).offsets()
    )
    return (start, strides) if is_even else None  # If not, NumPy makes a copy too.


def _strided(shape: Shape, strides: Shape, base: NDArray[Any], offset: int) -> NDArray[Any]:
    return as_strided(base, (2, *shape), (offset, *strides))[1, ...]


def _view(
    offset: int, shape: tuple[int, ...], strides: tuple[int, ...], base: NDArray[Any]
) -> NDArray[Any]:
    """`base` has no gaps, in some order of its axes."""
    return np.ndarray(shape, base.dtype, base.ravel("K"), offset, strides)
