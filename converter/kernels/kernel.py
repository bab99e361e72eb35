"""A program that has been lowered, scheduled and written as LLVM IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from converter.kernels.analysis import room
from converter.kernels.analysis.schedule import schedule
from converter.kernels.cpu import libraries, machine, signals, threads
from converter.kernels.ir.graph import Block, Value, operations_in
from converter.kernels.llvm.functions import IS_INTERRUPTED, define_kernel
from converter.kernels.llvm.scalars import Target
from converter.kernels.llvm.text import Module
from converter.kernels.lowering.program import lowered
from converter.sizes.dims import Dim
from converter.sizes.polynomials import Atom

#: `i32 (ptr)` takes the addresses of the inputs and then of the outputs, and returns a status.
ENTRY = "kernel"


def _variables_of(block: Block, inputs: Sequence[Value]) -> Sequence[Atom]:
    values = [*inputs, *block.results]
    for node in block.walk():
        values += *node.inputs, *node.outputs, *(x for inner in node.blocks for x in inner.results)
    sizes = (size for value in values for size in (*value.shape, value.dim))
    return next((size.region.variables for size in sizes if type(size) is Dim), ())


class Kernel:
    """An array that has no `strides` is in C order. One that it writes to overlaps no other."""

    def __init__(
        self,
        block: Block,
        inputs: Sequence[Value],
        replaces: Mapping[int, int],
        is_direct: bool = False,
    ) -> None:
        """`replaces` gives, for some outputs, the input whose memory each takes.

        One that `is_direct` runs on a thread of Python's, and lets signal handlers run.
        """
        self.inputs, self.outputs, self.replaces = list(inputs), block.results, dict(replaces)
        #: Those that stand for others are further inputs, each an int64. So are then the strides.
        self.sizes = _variables_of(block, inputs)
        (buffers, program), processor = lowered(block, inputs, replaces), machine.processor()
        self.ways = schedule(program, processor.vector_bytes)
        self.has_threads = any(way.grain for way in self.ways.values())
        self._calls_blas = bool(operations_in(program, "gemm"))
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
        if self._calls_blas:
            libraries.load_blas()
        return machine.Library(source)
