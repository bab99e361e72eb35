"""Lowers a whole program to one that takes and fills buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Block, Check, Value, prune
from converter.kernels.lowering import loops, recipes
from converter.kernels.lowering.arrays import Array, Stored, Uniform
from converter.kernels.lowering.blocks import Lowering
from converter.kernels.lowering.memory import allocated
from converter.kernels.passes.dead_work import without_dead_work
from converter.kernels.passes.guarding import guarded
from converter.kernels.passes.sinking import sink
from converter.kernels.passes.splitting import Splitter


def lowered(
    build: Builder,
    block: Block,
    inputs: Sequence[Value],
    replaces: Mapping[int, int],
    is_final: bool,
) -> tuple[list[Value], Block]:
    """The buffers of the inputs, and a block whose results are those of the outputs.

    `replaces` gives, for some outputs, the input whose buffer each takes.
    """
    buffers = [build.variable(value.shape or (1,), value.dtype) for value in inputs]
    arrays: dict[Value, Array] = {}
    for value, buffer in zip(inputs, buffers, strict=True):
        buffer.is_callers, buffer.strides = value.is_callers, value.strides
        arrays[value] = given = Stored(build, buffer, value.shape)
        if value.size == 1:
            arrays[value] = Uniform(_in_its_range(build, given, value), value.shape, value.dtype)
    homes = {slot: buffers[position] for slot, position in replaces.items()}
    places = sorted({at for node in block.walk() if isinstance(node, Check) for at in node.places})
    outputs = {
        place: allocated(build, block.results[place]).buffer
        for place in places
        if place not in homes
    }
    for buffer in outputs.values():
        loops.fill(build, Stored(build, buffer, buffer.shape), loops.zero(build, buffer))
    lowering = Lowering(build, block, arrays, homes, outputs | homes, is_final)
    results = lowering.run()
    if block.nodes and block.nodes[-1].blocks:
        build.origin = None
    for slot, array in enumerate(results):
        if slot in outputs or slot in homes:
            continue
        if isinstance(array, Stored) and lowering.memory.is_own(array.buffer):
            if array.buffer not in outputs.values():
                outputs[slot] = array.buffer
                continue
        loops.fill(build, target := allocated(build, array), array)
        outputs[slot] = target.buffer
    lowering.memory.send_home(
        {home: results[slot] for slot, home in homes.items()}, kept=outputs.values()
    )
    build.current.results = [(outputs | homes)[slot] for slot in range(len(results))]
    return buffers, sink(prune(without_dead_work(prune(build.current))))


def finished(build: Builder, graph: Block, buffers: Sequence[Value]) -> Block:
    graph = Splitter(build).program(graph)
    if any(buffer.is_callers for buffer in buffers):
        graph = guarded(build, graph)
    return sink(graph)


def _in_its_range(build: Builder, array: Stored, value: Value) -> Value:
    item = recipes.scalar_of(build, array)
    return build.clamped(item, value.low, value.high) if value.is_index else item
