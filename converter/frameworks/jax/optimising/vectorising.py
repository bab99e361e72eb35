"""Runs consecutive iterations of a loop as the lanes of array operations."""

from __future__ import annotations

import functools
import string
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from converter.frameworks.jax.optimising import lanes
from converter.frameworks.jax.optimising.emitting import evaluate
from converter.frameworks.jax.optimising.lifting import Lifter
from converter.kernels.analysis.recurrences import Recurrence
from converter.kernels.analysis.reductions import ArgExtreme, identity
from converter.kernels.analysis.windows import stride_of
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Loop, Operation, Value, kind_of
from converter.kernels.ir.operations import ELEMENTWISE

#: The other reductions of `lax` are named after the operation that combines two items.
_REDUCTIONS = {"add": "sum", "mul": "prod"}
#: Below this many products, a sum of them is quicker than a call of a matrix routine.
_SMALLEST_MATRIX_PRODUCT = 2048


class Vectoriser(Copier):
    """Emits `count` iterations, from number `first` on."""

    def __init__(
        self, lifter: Lifter, loop: Loop, plan: Recurrence, first: Value, count: int
    ) -> None:
        super().__init__(lifter.build)
        self._trace, self._loop, self._plan = lifter.trace, loop, plan
        self._first, self._count = first, count
        #: The values of the body whose replacements have a first axis of lanes.
        self._varying: set[Value] = set()
        #: The versions of the arrays that the iterations share.
        self._shared = {loop.state[slot] for slot in (*plan.arrays, *plan.added_to)}

    def run(self, state: Sequence[Value]) -> list[Value]:
        build, loop, plan = self.build, self._loop, self._plan
        assert loop.counter is not None
        self.replaced.update(zip(loop.state, state, strict=True))
        numbers = self._trace(lambda: lax.iota(self._first.dtype, self._count))
        self.replaced[loop.counter] = build.apply("add", numbers, self._first)
        self._varying.add(loop.counter)
        for slot, name in plan.reductions.items():
            self._start_from(slot, name)
        for extreme in plan.arg_extremes:
            self._start_from(extreme.key, {"largest": "max", "smallest": "min"}.get(extreme.wins))
            for slot in extreme.followers:
                self._start_from(slot, None)
        results = self.block(loop.body)[1:]
        for slot in plan.overwritten:
            results[slot] = self._lane(loop.following[slot], build.index(self._count - 1))
        for slot, name in plan.reductions.items():
            total = self._reduced(name, self._with_lanes(loop.following[slot]), (0,))
            results[slot] = build.apply(name, state[slot], total)
        for extreme in plan.arg_extremes:
            self._decide(extreme, state, results)
        return results

    def _start_from(self, slot: int, name: str | None) -> None:
        value = self._loop.state[slot]
        number = identity(name, value.dtype) if name else 0
        self.replaced[value] = self.build.full(number, value.shape, value.dtype)

    def _decide(self, extreme: ArgExtreme, state: Sequence[Value], results: list[Value]) -> None:
        build, following, old = self.build, self._loop.following, state[extreme.key]
        keys = self._with_lanes(following[extreme.key])
        lane = self._trace(functools.partial(lanes.winner, extreme.wins), keys)
        new = build.row(keys, lane)
        if extreme.wins == "first":
            takes = build.apply("eq", old, build.constant(0, old.dtype))
        else:
            takes = build.apply("lt", *((old, new) if extreme.wins == "largest" else (new, old)))
        results[extreme.key] = build.select(takes, new, old)
        for slot in extreme.followers:
            results[slot] = build.select(takes, self._lane(following[slot], lane), state[slot])

    def _lane(self, value: Value, lane: Value) -> Value:
        if value not in self._varying:
            return self.get(value)
        if value.is_index and stride_of(self._loop, value) is not None:
            return self._index_in(value, lane)
        return self.build.row(self.get(value), lane)

    def _index_in(self, index: Value, lane: Value) -> Value:
        """The value in one lane of an index that moves by a constant."""
        build, dtype = self.build, self._first.dtype
        counter = build.apply("add", self._first, build.convert(lane, dtype))
        total = build.constant(index.form.constant, dtype)
        for unknown, factor in index.form.terms:
            assert isinstance(unknown, Value)
            term = counter if unknown is self._loop.counter else build.convert(unknown, dtype)
            total = build.apply("add", total, build.times(term, factor))
        return build.convert(total, index.dtype)

    def _with_lanes(self, value: Value, shape: Sequence[int] | None = None) -> Value:
        """The replacement, with lanes. It is broadcast to `shape` as an elementwise operand is."""
        shape = value.shape if shape is None else shape
        axes = [*([0] if value in self._varying else []), *range(1, 1 + len(value.shape))]
        replacement, full = self.get(value), (self._count, *shape)
        if replacement.shape == full and value in self._varying:
            return replacement
        return self.build.broadcast(replacement, full, axes)

    def operation(self, node: Operation, inputs: list[Value]) -> Value:
        build, output = self.build, node.output
        if node in self._plan.additions:
            return build.full(identity("add", output.dtype), output.shape, output.dtype)
        if node.name == "write" and node.inputs[0] in self._shared:
            self._shared.add(output)
            return self._write_shared(node, inputs)
        if self._varying.isdisjoint(node.inputs):
            return super().operation(node, inputs)
        self._varying.add(output)
        shape = (self._count, *output.shape)
        if node.name in ELEMENTWISE:
            operands = [self._with_lanes(value, output.shape) for value in node.inputs]
            return build.like(node, operands, shape)
        if node.name == "reshape":
            return build.reshape(inputs[0], shape)
        if node.name == "broadcast":
            return build.broadcast(inputs[0], shape, [0, *(a + 1 for a in node.params["axes"])])
        if node.name == "reduce_sum":
            return self._reduced("add", inputs[0], tuple(a + 1 for a in node.params["axes"]))
        if node.name == "read" and node.inputs[0] not in self._varying:
            return self._read(node, inputs)
        if node.name in ("read", "write") and self._varying.isdisjoint(node.starts):
            return self._in_each_lane(node)
        axes = tuple(0 if value in self._varying else None for value in node.inputs)
        return self._trace(jax.vmap(lambda *values: evaluate(node, values)[0], axes), *inputs)

    def _in_each_lane(self, node: Operation) -> Value:
        """The same window of an array that each iteration has made for itself."""
        build, array = self.build, self._with_lanes(node.inputs[0])
        starts, sizes = [build.index(0), *self.all(node.starts)], (self._count, *node.sizes)
        if node.name == "read":
            return build.read(array, starts, sizes)
        return build.write(array, self._with_lanes(node.inputs[1]), starts, sizes)

    def _run_of(self, node: Operation) -> tuple[lanes.Run, list[Value]] | None:
        """The lanes' windows as one slice, and where that starts."""
        axes = [axis for axis, start in enumerate(node.starts) if start in self._varying]
        if len(axes) != 1:
            return None
        (axis,) = axes
        index, width = node.starts[axis], node.sizes[axis]
        stride = stride_of(self._loop, index)
        if not stride or abs(stride) < width:
            return None
        if index.low < 0 or index.high + width > node.inputs[0].shape[axis]:
            return None
        starts = self.all(node.starts)
        starts[axis] = self._index_in(index, self.build.index(0 if stride > 0 else self._count - 1))
        run = lanes.Run(self._count, node.sizes, axis, stride)
        # A loop that can never run for so long may still be compiled.
        return (run, starts) if run.span[axis] <= node.inputs[0].shape[axis] else None

    def _read(self, node: Operation, inputs: list[Value]) -> Value:
        if found := self._run_of(node):
            run, starts = found
            span = self.build.read(inputs[0], starts, run.span)
            return span if self._is_plain(run) else self._trace(run.split, span)
        return self._trace(functools.partial(lanes.gathered, node.sizes), *inputs)

    def _is_plain(self, run: lanes.Run) -> bool:
        """Whether the slice has the lanes' shape as it is."""
        return run.stride == 1 and all(size == 1 for size in run.sizes[: run.axis + 1])

    def _write_shared(self, node: Operation, inputs: list[Value]) -> Value:
        build, array, windows = self.build, inputs[0], self._with_lanes(node.inputs[1])
        adds = node in self._plan.additions.values()
        if found := self._run_of(node):
            run, starts = found
            old = build.read(array, starts, run.span)
            if adds:
                before = old if self._is_plain(run) else self._trace(run.split, old)
                windows = build.apply("add", before, windows)
            span = windows if self._is_plain(run) else self._trace(run.joined, windows, old)
            return build.write(array, span, starts, run.span)
        if adds and self._varying.isdisjoint(node.starts):
            old = build.read(array, inputs[2:], node.sizes)
            total = build.apply("add", old, self._reduced("add", windows, (0,)))
            return build.write(array, total, inputs[2:], node.sizes)
        scatter = functools.partial(lanes.scattered, node.sizes, adds)
        return self._trace(scatter, array, windows, *inputs[2:])

    def _reduced(self, name: str, value: Value, axes: tuple[int, ...]) -> Value:
        if name == "add" and (product := self._matrix_product(value, axes)):
            return product
        reduce = getattr(lax, f"reduce_{_REDUCTIONS.get(name, name)}")
        return self._trace(lambda array: reduce(array, axes), value)

    def _matrix_product(self, value: Value, summed: tuple[int, ...]) -> Value | None:
        if (parts := value.made_by("sub")) and _is_zero(parts[0]):
            product = self._matrix_product(parts[1], summed)
            return product and self.build.apply("neg", product)
        factors = value.made_by("mul")
        if not factors or value.size < _SMALLEST_MATRIX_PRODUCT or kind_of(value.dtype) != "f":
            return None
        letters = string.ascii_letters[: len(value.shape)]
        operands, names = [], []
        for factor in factors:
            maker = factor.maker if factor.made_by("broadcast") else None
            operands.append(maker.inputs[0] if maker else factor)
            names.append("".join(letters[a] for a in maker.params["axes"]) if maker else letters)
            if factor.shape != value.shape:
                return None
        kept = "".join(letter for axis, letter in enumerate(letters) if axis not in summed)
        are_summed = all(letters[axis] in name for axis in summed for name in names)
        if names[0] == names[1] or not are_summed or set("".join(names)) != set(letters):
            return None
        formula = f"{names[0]},{names[1]}->{kept}"
        return self._trace(lambda *pair: jnp.einsum(formula, *pair, precision="highest"), *operands)


def _is_zero(value: Value) -> bool:
    return any(source.equals(0) for source in value.made_by("broadcast"))
