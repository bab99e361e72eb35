"""From a program that gives the tangents of its results to one that takes their adjoints."""

from __future__ import annotations

from collections.abc import Sequence

from converter.kernels.gradients.backward import Program, Sweeps
from converter.kernels.gradients.counts import Counting
from converter.kernels.gradients.linearity import Linear
from converter.kernels.gradients.plans import Budget
from converter.kernels.gradients.shadows import Shadows
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Block, Value, prune
from converter.kernels.passes.sinking import sink


def transposed(
    build: Builder, block: Block, tangents: Sequence[Value], budget: Budget
) -> tuple[list[Value], Block]:
    """A buffer for the adjoint of each result, and a block that gives those of the `tangents`."""
    build.start_again()
    build.current.results = Counting(build).block(block)
    block = sink(build.current)
    build.start_again()
    linear = Linear(block, tangents)
    weights = [build.variable(result.shape, result.dtype) for result in block.results]
    shadows = Shadows(build, linear, block, tangents, weights)
    Sweeps(Program(build, linear, shadows), block, {}, (), budget).block(
        block, [None] * len(weights)
    )
    build.origin = None
    build.current.results = [shadows.of(buffer) for buffer in tangents]
    return weights, sink(prune(build.current))
