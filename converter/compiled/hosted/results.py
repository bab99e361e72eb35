"""The arrays that a call gives back under `framework=`, each in the memory that NumPy gives it.

A view is taken from the real array when the call returns, in the steps that the trace took.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from converter.backends.hosting import Form
from converter.compiled.arrays import Arrays
from converter.compiled.hosted import structured
from converter.errors import Location, StagingError
from converter.guards.framework import is_stageable
from converter.guards.paths import Node
from converter.guards.source import tuple_of
from converter.runtime.library.tabular.fields import Leaf, RecordType
from converter.runtime.library.tabular.records import Records
from converter.runtime.values import kinds
from converter.runtime.values.growing.arrays import Padded, parts_of
from converter.runtime.values.numpy_array import addresses, concrete
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.buffer import Buffer, Derived, Link
from converter.runtime.values.numpy_array.layout import (
    Layout,
    Shape,
    dense_strides,
    inverse,
)
from converter.sizes import dims
from converter.sizes.dims import Dim
from converter.sizes.memory import arrangement_of
from converter.state.markers import ATOMS

Array = NDArray[Any]


class Memory(NamedTuple):
    """The real array that holds a buffer's items."""

    label: str
    #: Expressions: for that array, with its axes in the buffer's order, and as the caller has it.
    items: str
    itself: str


class Results:
    def __init__(self, arrays: Arrays, where: Location | None) -> None:
        self._arrays, self._where = arrays, where
        self._constant = arrays.source.constant
        self._memories: dict[Buffer, Memory] = {}
        self._callers: set[Buffer] = set()
        self._named: dict[Buffer, list[tuple[str, NumpyArray]]] = {}
        self._lines: list[str] = []
        #: For the buffer of a field: the name of its structured array, and which field it is.
        self._fields: dict[Buffer, tuple[str, RecordType, Leaf]] = {}
        #: By the id of the array that owns their memory: the arrays that are constants.
        self._constants: dict[int, list[Node]] = {}
        #: Those that a result is a view of. It is a view of that very object.
        self.pinned: list[Node] = []

    def add_input(self, node: Node, array: NumpyArray) -> None:
        itself, real = f"values[{node.index}]", node.value
        order = arrangement_of(real).order
        items = f"{itself}.transpose({order})" if list(order) != sorted(order) else itself
        self._memories[array.buffer] = Memory(node.label, items, itself)
        self._callers.add(array.buffer)
        addresses.callers().add(id(array.buffer))

    def add_constant(self, node: Node) -> None:
        owner = concrete.owner_of(node.value)
        self._constants.setdefault(id(owner), []).append(node)
        addresses.callers().add(id(owner))

    def name(self, array: NumpyArray) -> str:
        name = f"a{sum(map(len, self._named.values()))}"
        self._named.setdefault(array.buffer.root, []).append((name, array))
        return name

    def of_records(self, records: Records, known: Sequence[str]) -> str:
        """`known` has an expression for each structured array of the caller's."""
        pairs = records.numeric()
        earlier = (self._fields.get(column.buffer.root) for _, column in pairs)
        whole = next((field[0] for field in earlier if field), f"s{len(self._lines)}")
        self._lines += [f"{whole} = None"]
        for leaf, column in pairs:
            root = column.buffer.root
            if root.shape[len(root.shape) - len(leaf.shape) :] == leaf.shape:
                self._fields.setdefault(root, (whole, records.type, leaf))
        names = tuple_of(self.name(column) for _, column in pairs)
        is_whole = all(column.parent is None for _, column in pairs)
        candidates = tuple_of([whole, *known] if is_whole else [])
        given = f"{self._constant(records.type)}, {names}, {candidates}"
        return f"{self._constant(structured.assembled)}({given})"

    def of_real(self, array: Array) -> str | None:
        """For an array that has had no staged write."""
        if nodes := self._constants.get(id(concrete.owner_of(array))):
            self.pinned += nodes
            return f"{self._constant(array)}.view()"
        if not is_stageable(array):
            return None
        staged = concrete.staged_on(self._arrays.backend, array)
        return self.name(staged) if isinstance(staged, NumpyArray) else None

    def lines(self) -> list[str]:
        """They assign each name. The writes to the caller's arrays come before them."""
        links = {root: root.live_links() for root in self._named}
        for _, other in (pair for pairs in links.values() for pair in pairs):
            self._find_constant(other)

        def is_part(root: Buffer) -> bool:
            return any(link.relation == "part" and other in links for link, other in links[root])

        for root in sorted(links, key=lambda root: (is_part(root), root.serial)):
            self._find_constant(root)
            named = self._named[root]
            is_shared = any(other in links or other in self._callers for _, other in links[root])
            if root not in self._callers and (is_shared or len(named) > 1 or root in self._fields):
                self._add_memory(root, named[0][0], [array for _, array in named], links[root])
            for name, array in named:
                made = self._view(array) if root in self._memories else self._new(array)
                if array.write_error and array.write_error[0] is ValueError:
                    made = f"{self._constant(_read_only)}({made})"
                self._lines.append(f"{name} = {made}")
        return self._lines

    def _find_constant(self, buffer: Buffer) -> None:
        if isinstance(buffer, concrete.Lifted) and buffer not in self._memories:
            if nodes := self._constants.get(id(buffer.owner)):
                self.pinned += nodes
                items, itself = self._constant(buffer.memory), f"values[{nodes[0].index}]"
                self._memories[buffer] = Memory(nodes[0].label, items, itself)
                self._callers.add(buffer)

    def _new(self, array: NumpyArray) -> str:
        """An array that shares memory with no other. Of a view only its own items are computed."""
        root, order = array.buffer.root, tuple(array.order)
        if (real := root.cell.contents.memory) is not None and array.buffer is root:
            if array.layout is not None and not array.layout.picks:
                contents = _window(real, real.shape, *array.layout[:3]).copy("K")
                return f"{self._constant(contents)}.copy('K')"
        if not order:
            return self._output(array.value, array.parent is None)
        items = self._output(array.framework.transpose(array.value, order), False)
        view = f"{items}.transpose({inverse(order)})"
        return f"{view}.copy('K')" if array.parent is None else view

    def _output(self, value: Any, must_own: bool) -> str:
        backend = self._arrays.backend
        if not isinstance(value, Padded):
            layer = backend.numpy_layer()
            assert layer is not None
            return self._arrays.part(layer.exported(value))
        whole, lengths = parts_of(value)
        cut = self._expression(tuple(slice(length) for length in lengths))
        if must_own or any(map(dims.has_room, whole.shape)):
            return f"{self._arrays.output(whole)}[{cut}].copy()"
        return f"{self._arrays.part(whole)}[{cut}]"

    def _add_memory(
        self, root: Buffer, name: str, arrays: list[NumpyArray], links: list[tuple[Link, Buffer]]
    ) -> None:
        """A new array, but on the paths where it is one that has its memory already."""
        whole = NumpyArray(root, root.whole)
        own = next((array for array in arrays if array.parent is None), whole)
        order = () if own.layout is None or own.buffer is not root else tuple(own.order)
        if order and own.layout and own.layout.transposed(order).shape != root.shape:
            order = ()
        back, itself = inverse(order), f"{name}_itself"
        self._lines.append(f"{itself} = {self._new(own if order else whole)}")
        if field := self._fields.get(root):
            given = f"{field[0]}, *{self._constant(field[1:])}, {itself}"
            self._lines.append(
                f"{field[0]}, {itself} = {self._constant(structured.as_field)}({given})"
            )
        older = [pair for pair in links if pair[1] in self._memories]
        for link, other in sorted(older, key=lambda pair: pair[1] in self._callers):
            address = link.address or addresses.of_buffer(root, other, link.relation, link.window)
            memory = self._memories[other]
            if address is None:
                if other in self._callers:
                    self._refuse(memory.label)
                continue
            offset, *strides = map(kinds.evaluated, address)
            strides = [strides[axis] for axis in back] if order else strides
            place = self._expression((other.shape, tuple(strides), offset))
            view = f"{self._constant(_chosen)}({memory.itself}, {memory.items}, {itself}, *{place})"
            self._lines.append(f"if {self._expression(link.is_shared)}: {itself} = {view}")
        items = f"{itself}.transpose({order})" if order else itself
        self._memories[root] = Memory(name, items, itself)

    def _refuse(self, label: str) -> None:
        raise StagingError(
            f"This function gives back an array that is a view of `{label}` on some traced paths, "
            "of a kind that cannot be followed through a staged branch or loop. Return a "
            "`.copy()`, or take the view after the branch.",
            self._where,
        )

    def _view(self, array: NumpyArray) -> str:
        view = self._part(array.buffer, array.layout)
        if array.parent is not None:
            return view
        memory = self._memories[array.buffer.root]
        if array.is_whole and memory.items == memory.itself and array.buffer not in self._callers:
            return memory.itself
        return f"{self._constant(_same)}({memory.itself}, {view})"

    def _part(self, buffer: Buffer, layout: Layout | None) -> str:
        if isinstance(buffer, Derived):
            function, arguments = buffer.taken
            whole = self._part(buffer.source, buffer.window)
            items = f"{self._constant(function)}({whole}, *{self._expression(arguments)})"
        else:
            items = self._memories[buffer].items
        if layout is None:
            return items
        picks = tuple(map(tuple, layout.picks))
        place = self._expression((buffer.shape, *layout[:3], picks))
        return f"{self._constant(_window)}({items}, *{place})"

    def _expression(self, value: Any) -> str:
        """For sizes, positions and flags, and tuples and slices of them."""
        if type(value) in (tuple, list):
            return tuple_of(map(self._expression, value))
        if type(value) is slice:
            return f"slice{self._expression((value.start, value.stop, value.step))}"
        if type(value) in ATOMS:
            return self._constant(value)
        if type(value) is Dim:
            return str(self._arrays.expression(value))
        value = value.exported() if kinds.is_staged(value) else value
        if self._arrays.backend.owns(type(value)):
            return self._arrays.output(value, Form.NUMBER)
        return self._constant(value)


def _window(
    items: Array,
    frame: Shape,
    shape: Shape,
    strides: Shape,
    offset: int,
    picks: Sequence[tuple[int, int, int]] = (),
) -> Array:
    """A layout's items. `frame` is the shape of its buffer."""
    for position, _, stride in picks:
        offset += position * stride
    size = items.itemsize
    if items.flags.c_contiguous and items.size == math.prod(frame):
        start = 0 if 0 in shape else offset * size
        return np.ndarray(shape, items.dtype, items, start, [step * size for step in strides])
    whole = 0, *items.strides
    if address := addresses.through(whole, frame, Layout(shape, strides, offset)):
        return as_strided(items, (2, *shape), address)[1, ...]
    return _window(items.copy(), frame, shape, strides, offset)  # NumPy makes a copy too.


def _chosen(
    itself: Array, items: Array, like: Array, frame: Shape, strides: Shape, offset: int
) -> Array:
    if items is itself and like.shape == frame == itself.shape and strides == dense_strides(frame):
        return itself
    return _same(itself, _window(items, frame, like.shape, strides, offset))


def _same(itself: Array, view: Array) -> Array:
    """The first, if the second is all of it as it lies."""
    if view.shape != itself.shape or view.dtype != itself.dtype:
        return view
    axes = zip(view.shape, view.strides, itself.strides, strict=True)
    is_alike = all(size == 1 or own == other for size, own, other in axes)
    return itself if not view.size or is_alike and _start(view) == _start(itself) else view


def _start(array: Array) -> int:
    return int(array.ctypes.data)


def _read_only(array: Array) -> Array:
    if array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array
