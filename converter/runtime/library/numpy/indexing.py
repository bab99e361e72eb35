"""`a[index]` and `a[index] = value`, by NumPy's rules."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.runtime.core import checks
from converter.runtime.library.numpy.checking import overflow, preconditions
from converter.runtime.values.growing import selections
from converter.runtime.values.number import affine, numbers, sized
from converter.runtime.values.numpy_array.arrays import (
    NumpyArray,
    NumpyScalar,
    NumpyValue,
    result_of,
)
from converter.runtime.values.numpy_array.framework import Framework, broadcast_shapes, is_static
from converter.runtime.values.numpy_array.layout import Layout
from converter.runtime.values.numpy_array.operands import (
    Operand,
    fitted,
    framework_among,
    operand_of,
)
from converter.sizes import dims
from converter.sizes.dims import Dim
from converter.sizes.memory import memory_order

_NOT_AN_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean "
    "arrays are valid indices"
)
_ALL = slice(None)


class Position(NamedTuple):
    """One index, counted from the start: an int or a traced one."""

    value: Any


class Positions(NamedTuple):
    """An array of indices."""

    value: Tensor
    shape: tuple[Any, ...]


class Mask(NamedTuple):
    """A traced one. A concrete mask becomes positions."""

    value: Tensor
    rank: int


class Span(NamedTuple):
    """A slice with a traced bound."""

    value: slice


Part = Position | Positions | Mask | Span | slice | None


class Subscript:
    """An index, checked against an array."""

    def __init__(self, array: NumpyArray, index: Any) -> None:
        self.array, self.framework = array, array.framework
        self.parts: list[Part] = []
        #: Where an ellipsis stood, which separates two arrays of indices even if it is empty.
        self._ellipsis: int | None = None
        self._parse(index if type(index) is tuple else (index,))
        kinds = set(map(type, self.parts))
        self.is_basic = not kinds & {Positions, Mask}
        self.is_item = kinds <= {Position} and self._ellipsis is None
        is_ragged = any(type(p) is Positions and not is_static(p.shape) for p in self.parts)
        #: A size of the result depends on a traced value.
        self.is_selection = array.layout is None or is_ragged or bool(kinds & {Span, Mask})

    def _parse(self, given: tuple[Any, ...]) -> None:
        shape = self.array.shape
        parts = [self._classified(part) for part in given]
        used = sum(map(_axes_used, parts))
        if used > len(shape):
            raise IndexError(
                f"too many indices for array: array is {len(shape)}-dimensional, "
                f"but {used} were indexed"
            )
        axis = 0
        for part in parts:
            if part is Ellipsis:
                if self._ellipsis is not None:
                    raise IndexError("an index can only have a single ellipsis ('...')")
                self._ellipsis = len(self.parts)
                self.parts += [_ALL] * (len(shape) - used)
                axis += len(shape) - used
            elif type(part) is Operand and part.dtype == bool:
                self._add_mask(part, axis)
            elif type(part) is Operand:
                value = position_in(part, shape[axis], axis)
                self.parts.append(Positions(value, part.shape) if part.shape else Position(value))
            else:
                self.parts.append(part)
            axis += _axes_used(part)
        self.parts += [_ALL] * (len(shape) - axis)

    def _classified(self, part: Any) -> Any:
        if part is None or part is Ellipsis:
            return part
        if type(part) is slice:
            part = sized.known(part)
            bounds = [None if type(x) is Dim else x for x in (part.start, part.stop, part.step)]
            if self.array.layout is None or framework_among(bounds):
                bounds = list(sized.for_user((part.start, part.stop, part.step)))
            return Span(slice(*map(self._bound, bounds))) if framework_among(bounds) else part
        if type(part) in (list, tuple) and not part:
            part = np.zeros(0, np.intp)
        operand = operand_of(self.framework, part)
        if operand.dtype.kind == "O" and hasattr(part, "__index__"):
            return self._classified(operator.index(part))
        if operand.dtype.kind not in "biu":
            raise IndexError(_NOT_AN_INDEX)
        return operand

    def _bound(self, bound: Any) -> Any:
        if bound is None or not framework_among([bound]):
            return bound if bound is None else operator.index(bound)
        operand = operand_of(self.framework, bound)
        if operand.dtype.kind not in "biu" or operand.shape != ():
            raise TypeError("slice indices must be integers or None or have an __index__ method")
        if operand.weak:
            return bound
        value = operand.lowered(np.intp)
        number = numbers.as_number(self.framework.backend, value)
        affine.note(operator.add, [value, 0], number)  # So that `a[k : k + 2]` has a known width.
        return number

    def _add_mask(self, mask: Operand, axis: int) -> None:
        for at, (own, size) in enumerate(zip(mask.shape, self.array.shape[axis:], strict=False)):
            if is_static((own, size)) and own != size:
                raise IndexError(
                    f"boolean index did not match indexed array along axis {axis + at}; size of "
                    f"axis is {size} but size of corresponding boolean axis is {own}"
                )
        if mask.is_concrete and mask.shape:
            found = np.nonzero(mask.source)
            self.parts += [Positions(self.framework.constant(at), at.shape) for at in found]
        else:
            value = bool(mask.source) if mask.is_concrete else mask.lowered()
            self.parts.append(Mask(value, len(mask.shape)))

    def basic_view(self) -> tuple[Layout, list[Part]]:
        """The view that the integers and static slices give, and what is left for each axis."""
        whole = self.array.layout
        assert whole is not None
        sizes, strides, offset, picks = [], [], whole.offset, whole.picks
        axes = iter(zip(whole.shape, whole.strides, strict=True))
        rest: list[Part] = []
        for part in self.parts:
            if type(part) is Position:
                size, stride = next(axes)
                one = Layout((size,), (stride,), offset, picks).at([part.value])
                offset, picks = one.offset, one.picks
                continue
            size, stride = (1, 0) if part is None else next(axes)
            if type(part) is slice:
                first, step, size = dims.span(size, part)
                offset += first * stride if size else 0
                stride *= step
            sizes.append(size)
            strides.append(stride)
            rest.append(_ALL if part is None or type(part) is slice else part)
        return Layout(tuple(sizes), tuple(strides), offset, picks), rest

    def gathered(self) -> tuple[Layout, list[Tensor], tuple[int, ...], list[int]]:
        """For arrays of indices: a view with their axes first, the indices broadcast together,
        the shape that they pick from that view, and the order of its axes in NumPy's result."""
        layout, rest = self.basic_view()
        arrays = {axis: part for axis, part in enumerate(rest) if type(part) is Positions}
        others = [axis for axis in range(len(rest)) if axis not in arrays]
        shapes = [part.shape for part in arrays.values()]
        try:
            common = broadcast_shapes(*shapes)
        except ValueError:
            raise IndexError(
                "shape mismatch: indexing arrays could not be broadcast together with shapes "
                + " ".join(map(str, shapes))
            ) from None
        places = [at for at, part in enumerate(self.parts) if type(part) in (Position, Positions)]
        is_split = self._ellipsis is not None and places[0] < self._ellipsis <= places[-1]
        before = places[0] if places[-1] - places[0] < len(places) and not is_split else 0
        picked = (*common, *(layout.shape[axis] for axis in others))
        axes, rank = list(range(len(picked))), len(common)
        order = axes[rank : rank + before] + axes[:rank] + axes[rank + before :]
        positions = [self.framework.broadcast_to(part.value, common) for part in arrays.values()]
        return layout.transposed([*arrays, *others]), positions, picked, order

    def selection(self) -> tuple[NumpyArray, tuple[Any, ...]]:
        """The smallest view that holds a selection, and the framework's index into that view."""
        view, parts = self.array, self.parts
        if self.is_basic and view.layout is not None:
            layout, parts = self.basic_view()
            view = view.viewed(layout)
        while parts and type(parts[-1]) is slice and parts[-1] == _ALL:
            parts = parts[:-1]
        index = (p if p is None or isinstance(p, slice) else p.value for p in parts)
        return view, tuple(map(sized.for_user, index))


def _axes_used(part: Any) -> int:
    if type(part) is Operand and part.dtype == bool:
        return len(part.shape)
    return 0 if part is None or part is Ellipsis else 1


def position_in(index: Operand, size: Any, axis: int) -> Any:
    """Integer indices, checked and counted from the start."""
    framework = index.framework
    given = sized.known(index.source) if index.weak else index.source
    is_settled = index.is_concrete or dims.is_whole(given)
    if is_settled and (type(size) is int or type(size) is Dim and index.shape == ()):
        if index.shape == ():
            given = given if type(given) is Dim else operator.index(given)
            if given >= -size if given < 0 else given < size:
                return given + size if given < 0 else given
        else:
            positions = index.source.astype(np.intp)
            outside = positions[(positions < -size) | (positions >= size)]
            if not outside.size:
                return framework.constant(np.where(positions < 0, positions + size, positions))
            given = outside[0]
        raise checks.out_of_bounds(
            f"index {given} is out of bounds for axis {axis} with size {size}"
        )
    value = index.lowered(np.intp)
    of_size = f" with size {size}" if type(size) is int else ""
    error = checks.out_of_bounds(f"an index is out of bounds for axis {axis}{of_size}")
    if not dims.is_whole(size):
        size = framework.astype(framework.layer.imported(size), np.intp)
    elif index.weak:
        lowest, highest = affine.bounds(index.source)
        if lowest is not None and dims.lowest(lowest) >= 0:
            if highest is None or not dims.is_at_most(highest + 1, size):
                framework.require(value >= size, error)
            return value
    position, failed = framework.run(framework.layer.wrapped, value, size)
    framework.require(failed, error)
    return position


def get_item(array: NumpyArray, index: Any) -> NumpyValue:
    subscript, framework = Subscript(array, index), array.framework
    if subscript.is_selection:
        return _selected(subscript, index)
    if subscript.is_item:
        return array.at([part.value for part in subscript.parts if type(part) is Position])
    if subscript.is_basic:
        view = array.viewed(subscript.basic_view()[0])
        view.origin = array, index
        return view
    layout, positions, picked, order = subscript.gathered()
    if 0 in picked or not layout.size:
        value = framework.constant(np.zeros(picked, array.dtype))
    else:
        value = framework.layer.gather(array.buffer.read(layout), positions)
    # In memory NumPy puts the indexed axes first. That decides whether a later reshape is a view.
    others = memory_order(layout.strides[len(positions) :])
    rank = len(picked) - len(others)
    in_memory = [order.index(axis) for axis in (*range(rank), *(rank + at for at in others))]
    return NumpyArray.holding(framework, framework.transpose(value, order), in_memory)


def set_item(array: NumpyArray, index: Any, value: Any, combine: str | None = None) -> None:
    """With `combine`, as that ufunc's `at`. The index then has an array for each axis it picks."""
    origin = value.origin if type(value) is NumpyArray else None
    if origin is not None and origin[0] is array and origin[1] is index and combine is None:
        return  # The end of `a[i:j] += x`, which has already written through the view.
    subscript, framework = Subscript(array, index), array.framework
    operand = operand_of(framework, value)
    if operand.dtype.kind == "f" and array.dtype.kind in "iu" and not operand.is_concrete:
        # NumPy goes through a Python int for these, and casts the others.
        is_scalar = type(value) is NumpyScalar and array.dtype.kind == "i" and subscript.is_basic
        if operand.weak or is_scalar:
            preconditions.require_whole(framework, operand.lowered(), array.dtype)
    if subscript.is_selection:
        if combine is not None:
            return _combine_selected(subscript, operand, combine)
        return _write_selected(subscript, operand)
    if subscript.is_basic:
        layout = subscript.basic_view()[0]
        if subscript.is_item and is_static(operand.shape) and any(n != 1 for n in operand.shape):
            raise ValueError("setting an array element with a sequence.")
        return array.write(fitted(operand, array.dtype, layout.shape), layout)
    layout, positions, picked, order = subscript.gathered()
    new = fitted(operand, array.dtype, tuple(picked[axis] for axis in order))
    if 0 not in picked and layout.size:
        new = framework.transpose(new, np.argsort(order).tolist())
        whole = overflow.scattered(framework, array.buffer.read(layout), positions, new, combine)
        array.write(whole, layout)


def _selected(subscript: Subscript, given: Any) -> NumpyValue:
    framework = subscript.framework
    view, index = subscript.selection()
    if subscript.is_item or not subscript.is_basic:
        return result_of(framework, _read(framework, view.value, index))
    selected = view.derived(
        lambda whole: _read(framework, whole, index),
        lambda whole, part: _written(framework, whole, index, part),
        (operator.getitem, (index,)),
    )
    selected.origin = subscript.array, given
    return selected


def _write_selected(subscript: Subscript, operand: Operand) -> None:
    framework, array = subscript.framework, subscript.array
    view, index = subscript.selection()
    value = operand.lowered(array.dtype)
    first = subscript.parts[0] if len(index) == 1 else None
    if type(first) is Mask and len(operand.shape) <= array.ndim - first.rank:
        mask = first.value
        for _ in range(array.ndim - first.rank):
            mask = framework.call("expand_dims", mask, -1)
        return view.write(framework.call("where", mask, value, view.value))
    view.write(_written(framework, view.value, index, value))


def _combine_selected(subscript: Subscript, operand: Operand, combine: str) -> None:
    """The framework's subscript only assigns, so it is asked where each selected item lies."""
    framework, (array, index) = subscript.framework, subscript.selection()
    if 0 in [size for size in array.shape if type(size) is int]:
        return  # Any index has failed its check.
    if len(index) == array.ndim == 1:
        positions = [framework.astype(index[0], np.intp)]
    else:
        positions = [_read(framework, _coordinates(array, at), index) for at in range(array.ndim)]
    new = fitted(operand, array.dtype, framework.shape_of(positions[0]))
    array.write(overflow.scattered(framework, array.value, positions, new, combine))


def _coordinates(array: NumpyArray, axis: int) -> Tensor:
    """Each item's position along one axis."""
    framework, shape = array.framework, array.shape
    if type(shape[axis]) is int:
        line = np.arange(shape[axis]).reshape(-1, *[1] * (array.ndim - axis - 1))
        return framework.broadcast_to(framework.constant(line), shape)
    one = framework.constant(1, np.intp)
    counts = framework.call("cumsum", framework.broadcast_to(one, shape), axis)
    return framework.call("subtract", counts, one)


def _as_users(framework: Framework, array: Tensor) -> Any:
    return framework.layer.exported(array) if isinstance(array, np.ndarray) else array


def _read(framework: Framework, array: Tensor, index: tuple[Any, ...]) -> Tensor:
    backend, array = framework.backend, _as_users(framework, array)
    if selections.is_needed(backend, array, index):
        return selections.read(backend, array, index)
    return backend.get_item(array, index)


def _written(framework: Framework, array: Tensor, index: tuple[Any, ...], value: Tensor) -> Tensor:
    backend, array = framework.backend, _as_users(framework, array)
    if selections.is_needed(backend, array, index):
        return selections.written(backend, array, index, value)
    return backend.set_item(array, index, value)
