"""A program that has been lowered, scheduled and written as LLVM IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from converter.kernels.analysis import room
from converter.kernels.analysis.schedule import schedule
from converter.kernels.cpu import heap, hosts, libraries, machine, signals, threads
from converter.kernels.gradients.plans import Budget
from converter.kernels.gradients.transposing import transposed
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import INT64, Block, Value, operations_in
from converter.kernels.ir.simplifying import simplify
from converter.kernels.llvm.functions import IS_INTERRUPTED, TAKE
from converter.kernels.llvm.kernel import define_kernel
from converter.kernels.llvm.scalars import Target
from converter.kernels.llvm.text import Module
from converter.kernels.lowering.program import finished, lowered
from converter.kernels.passes.separating import Separator
from converter.kernels.passes.sinking import sink
from converter.sizes.dims import Dim
from converter.sizes.polynomials import Atom

#: `i32 (ptr)` takes the addresses of the inputs, the sizes and the outputs, and returns a status.
ENTRY = "kernel"


def _variables_of(block: Block, inputs: Sequence[Value]) -> Sequence[Atom]:
    values = [*inputs, *block.results]
    for node in block.walk():
        values += *node.inputs, *node.outputs, *(x for inner in node.blocks for x in inner.results)
    sizes = (size for value in values for size in (*value.shape, value.dim))
    return next((size.region.variables for size in sizes if type(size) is Dim), ())


class Reverse(NamedTuple):
    """For a program whose results are linear in its last inputs."""

    tangents: int
    budget: Budget


class Kernel:
    """An array that has no `strides` is in C order. One that it writes to overlaps no other."""

    def __init__(
        self,
        block: Block,
        inputs: Sequence[Value],
        replaces: Mapping[int, int],
        is_direct: bool = False,
        reverse: Reverse | None = None,
    ) -> None:
        """`replaces` gives, for some outputs, the input whose memory each takes.

        One that `is_direct` runs on a thread of Python's, and lets signal handlers run.

        In `reverse`, it takes the results' adjoints in place of the tangents, and gives theirs.
        """
        self.inputs, self.outputs, self.replaces = list(inputs), block.results, dict(replaces)
        #: Those that stand for others are further inputs, each an int64. So are then the strides.
        self.sizes = _variables_of(block, inputs)
        build, processor = Builder(simplify, INT64), machine.processor()
        buffers, program = lowered(build, block, inputs, replaces, is_final=not reverse)
        if reverse:
            count = len(inputs) - reverse.tangents
            weights, program = transposed(build, program, buffers[count:], reverse.budget)
            self.inputs, self.outputs = [*inputs[:count], *block.results], list(inputs[count:])
            buffers[count:] = weights
        program = finished(build, program, buffers)
        if reverse:
            program = sink(Separator(build).program(program))
        self.program, self.ways = program, schedule(program, processor.vector_bytes)
        self.has_threads = any(way.grain for way in self.ways.values())
        self._calls_blas = bool(operations_in(program, "gemm"))
        calls = operations_in(program, "host")
        self.host_calls = [node.params["host"] for node in calls]
        #: Whether it prints or logs, and so must keep its place among others that do.
        self.has_effects = any(node.params["has_effects"] for node in calls)
        self.bytes, self.touches_spare_room = (
            room.bytes_of(program),
            room.touches_spare_room(program),
        )
        self.module = Module()
        strides = [step for value in inputs for step in value.strides if not isinstance(step, int)]
        target = Target(
            self.module, self.ways, processor.has_fma, [*self.sizes, *strides], is_direct
        )
        define_kernel(target, ENTRY, buffers, program)

    def loaded(self) -> machine.Library:
        if self.has_threads:
            threads.prepare()
        if IS_INTERRUPTED in (source := str(self.module)):
            signals.load()
        if TAKE in source:
            heap.load()
        if self._calls_blas:
            libraries.load_blas()
        if self.host_calls:
            hosts.load()
        return machine.Library(source, kept=self.host_calls)
