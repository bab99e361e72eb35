"""Builds a graph. Each operation is simplified, shared, and placed outside the loops it can be."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from converter.kernels.ir.affine import Affine
from converter.kernels.ir.facts import Facts
from converter.kernels.ir.graph import (
    BOOL,
    Block,
    Branch,
    Check,
    DType,
    Loop,
    Node,
    Operation,
    Origin,
    Shape,
    Value,
    form_of_size,
    kind_of,
    range_of_dtype,
    squeezed,
)
from converter.kernels.ir.operations import COMPARISONS
from converter.kernels.ir.ranges import choice_of, form_of, limits_of, range_of
from converter.sizes import dims
from converter.sizes.dims import Dim

#: Gives a simpler value for an operation that is not placed yet, or None.
Rule = Callable[["Builder", Operation], Value | None]
#: Takes the counter and the state. Gives whether to go on, and the next state.
Body = Callable[[Value | None, list[Value]], list[Value]]
#: Takes the counter and the state. Gives the next state.
Step = Callable[[Value, list[Value]], Sequence[Value]]


def _key(node: Operation, inputs: Sequence[Value]) -> Hashable:
    return node.name, *inputs, node.output.shape, node.output.dtype, *node.params.items()


class Builder:
    def __init__(self, simplify: Rule, index_dtype: DType, keeps_paths: bool = False) -> None:
        """If it `keeps_paths`, no float leaves its block. JAX's gradient of it could be NaN."""
        self._keeps_paths = keeps_paths
        self._simplify, self.index_dtype = simplify, index_dtype
        self._blocks = [Block()]
        self._made: list[dict[Hashable, Value]] = [{}]
        self._overwritten: set[Value] = set()
        #: For the current block: the items that are known, by buffer and then by place.
        self._items: dict[Value, dict[Hashable, Value]] = {}
        self._effects = 0
        self.facts = Facts()
        self.origin: Origin | None = None
        self.true, self.false = self.constant(True, BOOL), self.constant(False, BOOL)

    @property
    def depth(self) -> int:
        return len(self._blocks) - 1

    @property
    def current(self) -> Block:
        return self._blocks[-1]

    @property
    def moment(self) -> object:
        """Changes whenever an item that was loaded, or a value that was made, may no longer do."""
        return self.current, self._effects

    def start_again(self) -> None:
        """Begin a new graph, with the same constants."""
        self._blocks = [Block()]
        self._made = [{key: v for key, v in self._made[0].items() if v.constant is not None}]
        self._overwritten.clear()
        self._items, self.facts = {}, Facts()

    @contextlib.contextmanager
    def block(self) -> Iterator[Block]:
        self._blocks.append(Block(len(self._blocks)))
        self._made.append({})
        outer = self.origin, self._items, self.facts
        self._items, self.facts = {}, self.facts.copy()
        try:
            yield self.current
        finally:
            self._blocks.pop()
            self._made.pop()
            self.origin, self._items, self.facts = outer

    def variable(self, shape: Sequence[int], dtype: DType) -> Value:
        return Value(shape, dtype, self.depth)

    def position_below(self, size: int) -> Value:
        """Stands for each position on an axis."""
        if size == 1:
            return self.index(0)
        position = self.variable((), self.index_dtype)
        position.low, position.high = 0, dims.highest(size) - 1
        position.limits = () if type(size) is int else (form_of_size(size - 1),)
        return position

    def constant(self, number: Any, dtype: DType) -> Value:
        if type(number := dims.plain(number)) is Dim:
            return self.convert(self.of_form(form_of_size(number)), dtype)
        scalar = np.asarray(number).astype(dtype)[()]
        key = "constant", scalar.dtype, scalar.tobytes()
        if key not in self._made[0]:
            value = self._made[0][key] = Value((), scalar.dtype, 0)
            value.constant = scalar
            if value.is_index:
                value.low = value.high = int(scalar)
                value.form = Affine(value.low)
        return self._made[0][key]

    def index(self, number: int) -> Value:
        if isinstance(number, Dim):
            return self.constant(number, self.index_dtype)
        return self._made[0].get(("index", number)) or self._made[0].setdefault(
            ("index", number), self.constant(number, self.index_dtype)
        )

    def operation(
        self,
        name: str,
        inputs: Sequence[Value],
        shape: Sequence[int],
        dtype: DType,
        params: Mapping[str, Any] | None = None,
        primitive: Any = None,
    ) -> Value:
        value = self.variable(shape, dtype)
        node = Operation(list(inputs), [value], self.origin, [], name, params or {}, primitive)
        # First, because more may be known here than where the same operation was made.
        if (simpler := self._simplify(self, node)) and simpler.shape in (value.shape, ()):
            return simpler
        key = _key(node, inputs)
        if found := self._find(key):
            return self.decided(found)
        if value.is_index:
            if form := form_of(node):
                value.form, key = form, (form, dtype)
            value.low, value.high = (form.lowest(), form.highest()) if form else range_of(node)
            if value.low == value.high:
                return self.constant(value.low, dtype)
            if form and (found := self._with_form(form, dtype)):
                return found
            value.choice = choice_of(node)
        stays = name == "write" or self._keeps_paths and kind_of(dtype) in "fc"
        if value.size == 1 and not stays:
            value.depth = max((each.depth for each in inputs), default=self.depth)
        value.maker = node
        self._blocks[value.depth].nodes.append(node)
        self._made[value.depth][key] = value
        return value

    def decided(self, value: Value) -> Value:
        """The outcome of a test, if that is known here. Otherwise the value."""
        outcomes = self.facts.outcomes
        for test, holds in (value, True), *((x, False) for x in value.made_by("not")):
            if test in outcomes:
                return self.true if outcomes[test] == holds else self.false
        return value

    def existing(self, node: Operation, inputs: Sequence[Value]) -> Value | None:
        """The result of the same operation on other inputs, if it has been made."""
        return self._find(_key(node, inputs))

    def _find(self, key: Hashable) -> Value | None:
        return next((made[key] for made in self._made if key in made), None)

    def _with_form(self, form: Affine, dtype: DType) -> Value | None:
        unknown = form.terms[0][0]
        if isinstance(unknown, Value) and unknown.form == form and unknown.dtype == dtype:
            return unknown
        return self._find((form, dtype))

    def place(self, node: Node) -> list[Value]:
        self.current.nodes.append(node)
        if node.has_effects and not isinstance(node, Check):
            self._effects += 1
            if node.blocks:
                self._items = {}
        return node.outputs

    def is_overwritten(self, array: Value) -> bool:
        return array in self._overwritten

    def like(self, node: Operation, inputs: Sequence[Value], shape: Shape | None = None) -> Value:
        """The same operation on other inputs."""
        shape = node.output.shape if shape is None else shape
        dtype = node.output.dtype
        return self.operation(node.name, inputs, shape, dtype, node.params, node.primitive)

    # Elements

    def apply(self, name: str, *inputs: Value) -> Value:
        """An elementwise operation on scalars and arrays of one rank, whose axes of 1 stretch."""
        axes = zip(*(value.shape for value in inputs if value.shape), strict=True)
        shape = tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)
        dtype = BOOL if name in COMPARISONS else inputs[-1].dtype
        return self.operation(name, inputs, shape, dtype)

    def select(self, test: Value, then: Value, otherwise: Value) -> Value:
        return self.apply("select_n", test, otherwise, then)

    def all_of(self, tests: Sequence[Value]) -> Value:
        return functools.reduce(functools.partial(self.apply, "and"), tests, self.true)

    def convert(self, value: Value, dtype: DType) -> Value:
        return self.operation("convert", [value], value.shape, dtype)

    def plus(self, value: Value, number: int) -> Value:
        return self.apply("add", value, self.constant(number, value.dtype))

    def times(self, value: Value, number: int) -> Value:
        return self.apply("mul", value, self.constant(number, value.dtype))

    def of_form(self, form: Affine) -> Value:
        total = self.index(form.constant)
        for unknown, factor in form.terms:
            assert isinstance(unknown, Value)
            term = self.convert(unknown, self.index_dtype)
            total = self.apply("add" if factor > 0 else "sub", total, self.times(term, abs(factor)))
        return total

    def clamped(self, value: Value, low: int, high: int) -> Value:
        least, most = range_of_dtype(value.dtype)
        value = self.apply("max", value, self.constant(max(low, least), value.dtype))
        return self.apply("min", value, self.constant(min(high, most), value.dtype))

    # Arrays

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return self.operation("reshape", [value], shape, value.dtype)

    def broadcast(self, value: Value, shape: Sequence[int], axes: Sequence[int] = ()) -> Value:
        """`axes` says where each axis of `value` goes."""
        kept = tuple(axis for axis, size in zip(axes, value.shape, strict=True) if size != 1)
        value = self.reshape(value, squeezed(value.shape))
        return self.operation("broadcast", [value], shape, value.dtype, {"axes": kept})

    def full(self, number: Any, shape: Sequence[int], dtype: DType) -> Value:
        return self.broadcast(self.constant(number, dtype), shape)

    def read(self, array: Value, starts: Sequence[Value], sizes: Sequence[int]) -> Value:
        inputs = [array, *self._starts(array, starts, sizes)]
        return self.operation("read", inputs, squeezed(sizes), array.dtype, {"sizes": tuple(sizes)})

    def write(
        self, array: Value, update: Value, starts: Sequence[Value], sizes: Sequence[int]
    ) -> Value:
        self._overwritten.add(array)
        inputs = [array, self.reshape(update, squeezed(sizes)), *self._starts(array, starts, sizes)]
        return self.operation("write", inputs, array.shape, array.dtype, {"sizes": tuple(sizes)})

    def write_if(
        self, test: Value, array: Value, update: Value, starts: Sequence[Value], sizes: Shape
    ) -> Value:
        old = self.read(array, starts, sizes)
        chosen = self.select(test, self.reshape(update, old.shape), old)
        return self.write(array, chosen, starts, sizes)

    def row(self, array: Value, position: Value) -> Value:
        starts = [position, *[self.index(0)] * (len(array.shape) - 1)]
        return self.reshape(self.read(array, starts, (1, *array.shape[1:])), array.shape[1:])

    def _starts(self, array: Value, starts: Sequence[Value], sizes: Sequence[int]) -> list[Value]:
        return [
            self._start(start, extent - size)
            for start, size, extent in zip(starts, sizes, array.shape, strict=True)
        ]

    def _start(self, start: Value, last: int) -> Value:
        if start.constant is not None or last == 0:
            return self.index(min(max(start.low, 0), last))
        if start.high > range_of_dtype(self.index_dtype)[1]:
            start = self.apply("min", start, self.constant(last, start.dtype))
        return self.convert(start, self.index_dtype)

    # Memory

    def allocate(self, shape: Sequence[int], dtype: DType) -> Value:
        buffer = self.variable(shape, dtype)
        buffer.maker = Operation([], [buffer], self.origin, [], "allocate", {})
        return self.place(buffer.maker)[0]

    def load(self, buffer: Value, index: Sequence[Value], shape: Shape, dtype: DType) -> Value:
        """It stays where it is: what keeps its index in bounds may be a test around it."""
        items, place = self._items.setdefault(buffer, {}), (shape, *index)
        if place not in items:
            item = items[place] = self.variable((), dtype)
            inputs = [buffer, *index]
            item.maker = Operation(inputs, [item], self.origin, [], "load", {"shape": shape})
            self.place(item.maker)
        return items[place]

    def store(self, buffer: Value, item: Value, index: Sequence[Value], shape: Shape) -> None:
        place = shape, *index
        if self._items.get(buffer, {}).get(place) is not item:
            self.effect("store", [buffer, item, *index], {"shape": shape})
            self._items[buffer] = {place: item}

    def add_to(self, buffer: Value, item: Value, index: Sequence[Value], shape: Shape) -> None:
        """Additions to an item may be made in any order."""
        if old := self._items.get(buffer, {}).get((shape, *index)):
            self.store(buffer, self.apply("add", old, item), index, shape)
        else:
            self.effect("store", [buffer, item, *index], {"shape": shape, "adds": True})

    def effect(self, name: str, inputs: Sequence[Value], params: Mapping[str, Any]) -> None:
        """An operation that writes to its first input."""
        self._items.pop(inputs[0], None)
        self.place(Operation(list(inputs), [], self.origin, [], name, params))

    # Control flow

    def check(
        self, fails: Value, places: tuple[int, ...], shown: Callable[[], list[Value]]
    ) -> None:
        if not self.decided(fails).equals(False):
            with self.block() as block:
                block.results = shown()
            self.place(Check([fails], [], self.origin, [block], places))
            self.facts.assume(fails, False)

    def repeat(self, trips: Value | int, initial: Sequence[Value], body: Step) -> Loop:
        """A loop that runs to its end, and is not placed yet."""

        def iteration(counter: Value | None, state: list[Value]) -> list[Value]:
            assert counter is not None
            return [self.true, *body(counter, state)]

        count = trips if isinstance(trips, Value) else self.index(trips)
        return self.loop(count, self.true, initial, iteration)

    def loop(
        self, trips: Value | None, starts: Value, initial: Sequence[Value], body: Body
    ) -> Loop:
        """A loop that is not placed yet."""
        self._overwritten.update(initial)
        with self.block() as block:
            self.facts.assume(starts, True)
            counter = None
            if trips is not None:
                counter = self.variable((), trips.dtype)
                counter.limits = tuple(limit - 1 for limit in limits_of(trips.form))
                counter.low = 0
                counter.high = max(0, min(trips.high - 1, *(x.highest() for x in counter.limits)))
            state = [self.variable(value.shape, value.dtype) for value in initial]
            block.results = body(counter, state)
        outputs = [self.variable(value.shape, value.dtype) for value in initial]
        for output, first, last in zip(outputs, initial, block.results[1:], strict=True):
            output.low, output.high = min(first.low, last.low), max(first.high, last.high)
        inputs = [trips or self.index(0), starts, *initial]
        return Loop(inputs, outputs, self.origin, [block], counter, state)

    def branch(self, test: Value, sides: Sequence[Callable[[], list[Value]]]) -> Branch:
        """A branch that is not placed yet."""
        blocks = []
        for side, truth in zip(sides, (True, False), strict=True):
            with self.block() as block:
                self.facts.assume(test, truth)
                block.results = side()
            blocks.append(block)
        outputs = [self.variable(value.shape, value.dtype) for value in blocks[0].results]
        return Branch([test], outputs, self.origin, blocks)
