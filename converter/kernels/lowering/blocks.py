"""Lowers a block: its scalars stay values, and its arrays become recipes or buffers."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import (
    FLOAT64,
    Block,
    Branch,
    Check,
    DType,
    Loop,
    Node,
    Operation,
    Value,
    kind_of,
)
from converter.kernels.ir.operations import ELEMENTWISE
from converter.kernels.llvm.hosts import HostCall
from converter.kernels.lowering import complexes, folds, halves, items, loops, products, recipes
from converter.kernels.lowering.arrays import Array, Stored, Uniform, reshaped
from converter.kernels.lowering.fusion import worth_storing
from converter.kernels.lowering.memory import Memory, allocated, earlier_version
from converter.kernels.lowering.rotation import rotating
from converter.kernels.lowering.scatters import SCATTERS, scatter
from converter.kernels.passes.narrowing import narrowed

_WITH_LOOPS = {"write", "true_positions", *folds.COMBINED_BY, *folds.SEARCHES, *SCATTERS}
_DTYPES = frozenset("?bBhHiIlLqQefdFD")
#: More pieces than this are copied into place, not chosen among for each item.
_MOST_CHOSEN_AMONG = 3


def can_hold(dtype: DType) -> bool:
    return kind_of(dtype) in "biufc" and dtype.char in _DTYPES


def obstacle(node: Node) -> str | None:
    """What keeps this node itself out of a kernel, whatever its blocks hold."""
    values = [*node.inputs, *node.outputs]
    for value in values:
        if not can_hold(value.dtype):
            return f"the dtype {value.dtype}"
    if not isinstance(node, Operation):
        return None
    name = node.name
    if "function" in node.params and name == "opaque":
        return None
    if name not in recipes.RECIPES and name not in _WITH_LOOPS:
        return f"`{node.params.get('called', name)}`"
    computes = name in ELEMENTWISE or name.endswith(("max", "min"))
    if computes and node.inputs[0].dtype.kind == "c" and name not in complexes.OPERATIONS:
        return f"`{name}` of complex numbers"
    if name in ("bitcast", "nextafter") and any(value.dtype == halves.HALF for value in values):
        return f"`{name}` of float16"
    return None


class Lowering:
    def __init__(
        self,
        build: Builder,
        block: Block,
        arrays: Mapping[Value, Array],
        homes: dict[int, Value],
        outputs: Mapping[int, Value],
        is_final: bool,
    ) -> None:
        """`outputs` has the kernel's buffers that a failed check fills."""
        self._build, self._block, self._homes, self._outputs = build, block, homes, outputs
        self.memory = Memory(build, block, arrays, homes, is_final)
        self._stored = worth_storing(block, is_final)

    def array(self, value: Value) -> Array:
        if value.constant is not None:
            return Uniform(
                items.constant(self._build, value.constant, value.dtype), (), value.dtype
            )
        if value.dim is not None:
            return Uniform(value, (), value.dtype)
        return self.memory.arrays[value] if value.size else loops.zero(self._build, value)

    def _scalar(self, value: Value) -> Value:
        return self._build.decided(recipes.scalar_of(self._build, self.array(value)))

    def run(self) -> list[Array]:
        for node in self._block.nodes:
            self._build.origin = node.origin
            self.memory.finish(node, self._node(node))
        return [self.array(value) for value in self._block.results]

    def _node(self, node: Node) -> Sequence[Array]:
        if isinstance(node, Loop):
            return self._loop(node)
        if isinstance(node, Branch):
            return self._branch(node)
        if isinstance(node, Check):
            report = functools.partial(self._report, node)
            self._build.check(self._scalar(node.inputs[0]), node.places, report)
            return []
        assert isinstance(node, Operation)
        if node.name == "opaque":
            return self._on_host(node)
        output = node.output
        if not output.size:
            return [loops.zero(self._build, output)]
        array = self._operation(node, [self.array(value) for value in node.inputs])
        if output.size == 1:
            return [Uniform(recipes.scalar_of(self._build, array), output.shape, output.dtype)]
        if output in self._stored and not isinstance(array, Stored | Uniform):
            array = self.memory.kept(array, output, self.memory.ending_at(node))
        return [array]

    def _on_host(self, node: Operation) -> list[Array]:
        build, flat = self._build, node.outputs[0] if node.outputs else Array((1,), FLOAT64)
        arrays = [result := allocated(build, flat)]
        for value in node.inputs:
            if not isinstance(array := self.array(value), Stored) or array.buffer.strides:
                loops.fill(build, copy := allocated(build, array), array)
                array = copy
            arrays.append(array)
        shapes = [flat.shape, *(value.shape for value in node.inputs)]
        host = HostCall(node.params["function"], [x.dtype for x in arrays], [*map(len, shapes)])
        params = {"host": host, "shapes": shapes, "has_effects": node.params["has_effects"]}
        if ufunc := node.params.get("ufunc"):
            params["loop"] = ufunc
        build.effect("host", [array.buffer for array in arrays], params)
        if result.size == 1:
            return [
                Uniform(recipes.scalar_of(build, result), x.shape, x.dtype) for x in node.outputs
            ]
        return [result]

    def _operation(self, node: Operation, operands: list[Array]) -> Array:
        build, memory, name, output = self._build, self.memory, node.name, node.output
        if name in ("concatenate", "stack") and output.size > 1:
            if output in self._stored or len(operands) > _MOST_CHOSEN_AMONG:
                return self._joined(node, operands)
        if recipe := recipes.RECIPES.get(name) or folds.SEARCHES.get(name):
            return recipe(build, node, operands)
        if name == "write" or name in SCATTERS:
            return self._updated(node, operands)
        if products.is_large_product(node):
            products.multiply(
                build, node, operands, target := memory.empty(output, is_dense=True), memory.stored
            )
        elif name in folds.FOLDS:
            if not (fold := folds.fold_of(build, node, operands)).is_by_rows:
                return fold.computed(build)
            fold.add_rows(build, target := memory.empty(output))
        elif name == "true_positions":
            count = self._scalar(node.inputs[1])
            return folds.true_positions(build, operands[0], count, memory.empty(output))
        else:
            folds.accumulate(build, node, operands[0], target := memory.empty(output))
        return target

    def _joined(self, node: Operation, operands: list[Array]) -> Array:
        build, target = self._build, self.memory.empty(node.output)
        axis, pieces = recipes.pieces_of(build, node, operands)
        starts = [build.index(0)] * len(target.shape)
        for piece in pieces:
            loops.Window(build, target, list(starts), piece).write()
            starts[axis] = build.plus(starts[axis], piece.shape[axis])
        return target

    def _updated(self, node: Operation, operands: list[Array]) -> Array:
        build, memory, base = self._build, self.memory, node.inputs[0]
        if base.size == 1:
            loops.fill(build, target := memory.empty(node.output), operands[0])
        else:
            others = node.inputs[1:]
            target = memory.taken_over(
                base, node.output, memory.ending_at(node)
            ) or memory.writable(base, node.output, memory.ending_at(node) - set(others))
        if node.name == "write":
            starts = recipes.window_starts(build, node, operands[2:])
            memory.write(target, starts, reshaped(build, operands[1], node.sizes))
        else:
            safe = [memory.kept(x, None) if target.buffer in x.buffers else x for x in operands[1:]]
            scatter(build, node, target, *safe)
        return target

    # Control flow

    def _inner(
        self, block: Block, given: Mapping[Value, Array], homes: dict[int, Value]
    ) -> Lowering:
        arrays = {**self.memory.arrays, **given}
        return Lowering(self._build, block, arrays, homes, self._outputs, self.memory.is_final)

    def scalar_results(self, rotates: bool = False) -> tuple[list[Value], dict[Value, Value]]:
        """Run the block, and leave its other results in their homes."""
        arrays, results = self.run(), self._block.results
        scalars = items.parts([self._scalar(value) for value in results if value.size == 1])
        if self._block.nodes and self._block.nodes[-1].blocks:
            self._build.origin = None
        pending = {home: arrays[slot] for slot, home in self._homes.items()}
        return scalars, self.memory.send_home(pending, rotates)

    def _arrays_of(
        self, values: Sequence[Value], reals: Sequence[Value], homes: Mapping[int, Value]
    ) -> list[Array]:
        build = self._build
        rest = iter(items.joined(build, reals, [v.dtype for v in values if v.size == 1]))
        return [
            Stored(build, homes[slot], value.shape)
            if slot in homes
            else Uniform(next(rest), value.shape, value.dtype)
            if value.size
            else loops.zero(build, value)
            for slot, value in enumerate(values)
        ]

    def _loop(self, loop: Loop) -> list[Array]:
        build, memory = self._build, self.memory
        used_inside = {value for node in loop.body.nodes for value in node.uses()}
        ending = memory.ending_at(loop) - used_inside - set(loop.body.results)
        homes: dict[int, Value] = {}
        build.origin = None  # The loops that fill its arrays are not the user's loop.
        for slot, first in enumerate(loop.initial):
            if first.size > 1:
                done = ending - set(loop.initial[slot + 1 :])
                homes[slot] = memory.writable(first, loop.outputs[slot], done).buffer
        build.origin, moves = loop.origin, dict[Value, Value]()

        def body(counter: Value | None, state: list[Value]) -> list[Value]:
            given = dict(zip(loop.state, self._arrays_of(loop.state, state, homes), strict=True))
            if loop.counter and counter:
                given[loop.counter] = Uniform(counter, (), counter.dtype)
            inner = self._inner(loop.body, given, {slot + 1: x for slot, x in homes.items()})
            results, found = inner.scalar_results(rotates=True)
            moves.update(found)
            return results

        initial = items.parts([self._scalar(value) for value in loop.initial if value.size == 1])
        trips = loop.counter and self._scalar(loop.trips)
        copy = build.loop(trips, self._scalar(loop.starts), initial, body)
        outputs = (
            rotating(build, copy, moves, not memory.is_final) if moves else narrowed(build, copy)
        )
        return self._arrays_of(loop.outputs, outputs, homes)

    def _branch(self, branch: Branch) -> list[Array]:
        build, memory, homes = self._build, self.memory, dict[int, Value]()
        for slot, output in enumerate(branch.outputs):
            if output.size > 1:
                earlier = earlier_version(branch, slot)
                own = earlier and memory.taken_over(earlier, output, memory.ending_at(branch))
                homes[slot] = (own or memory.empty(output)).buffer

        def side(block: Block) -> list[Value]:
            return self._inner(block, {}, homes).scalar_results()[0]

        test = self._scalar(branch.inputs[0])
        if test.constant is not None:
            outputs = side(branch.blocks[0 if test.constant else 1])
        else:
            sides = [functools.partial(side, block) for block in branch.blocks]
            outputs = build.place(build.branch(test, sides))
        return self._arrays_of(branch.outputs, outputs, homes)

    def _report(self, check: Check) -> list[Value]:
        build, buffers = self._build, [self._outputs[place] for place in check.places]
        homes = {slot: buffer for slot, buffer in enumerate(buffers) if buffer.is_callers}
        arrays = (inner := self._inner(check.blocks[0], {}, homes)).run()
        for buffer, array in zip(buffers, arrays, strict=True):
            if not buffer.is_callers:
                target = Stored(build, buffer, array.shape)
                loops.each(build, array.shape, functools.partial(_copy_item, build, array, target))
        inner.memory.send_home({home: arrays[slot] for slot, home in homes.items()})
        return []


def _copy_item(build: Builder, array: Array, target: Stored, index: Sequence[Value]) -> None:
    target.set(index, items.convert(build, array.item(index), target.dtype))
