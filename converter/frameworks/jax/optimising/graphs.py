"""A program as an optimised graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.frameworks.jax.checks.marks import Report
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.optimising.lifting import Lifter
from converter.frameworks.jax.optimising.policy import Policy
from converter.frameworks.jax.optimising.segments import obstacles
from converter.frameworks.jax.optimising.widening import Widener
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Block, DType, Value, prune
from converter.kernels.ir.simplifying import simplify
from converter.kernels.passes.optimiser import Optimiser


@dataclass
class Graph:
    block: Block
    inputs: list[Value]
    #: The arrays that the program holds.
    constants: dict[Value, Any]
    #: Whether one kernel can hold all of it.
    is_whole: bool


@dataclass(frozen=True)
class Source:
    program: ClosedJaxpr
    #: For each input, the scalar that it is known to be, or None.
    known: Sequence[Any]
    index_dtype: DType
    is_independent: bool = False
    report: Report | None = None
    #: By the position of each input that a failed check leaves as it then is: its result.
    written: Mapping[int, int] = field(default_factory=dict)

    def graph(self, policy: Policy) -> Graph:
        if not (policy.makes_kernels and self.report):
            return self._graph(policy, None, _is_kernel_with_checks(policy))
        graph = self._graph(policy, self.report, None)
        # Unless each check has become a way out, their order is only in the code's value.
        if graph.is_whole and graph.block.results[self.report.position].equals(0):
            return graph
        return self._graph(policy, None, _is_kernel_with_checks(policy))

    def inlined(self, policy: Policy) -> Graph:
        """With no nest left in it, and no check as a way out."""
        return self._graph(policy, None, None)

    def _graph(
        self, policy: Policy, report: Report | None, keeps: Callable[[Equation], bool] | None
    ) -> Graph:
        build = Builder(simplify, self.index_dtype, keeps_paths=not policy.is_final)
        lifter = Lifter(build, policy, report, keeps)
        inputs = [
            Value(aval.shape, aval.dtype, 0) if known is None else build.constant(known, aval.dtype)
            for aval, known in zip(self.program.in_avals, self.known, strict=True)
        ]
        lifter.written = {at: (slot, inputs[at]) for at, slot in self.written.items()}
        results = lifter.nest(self.program, inputs, self.is_independent)
        for place in report.places[1:] if report else ():
            results[place] = build.full(0, results[place].shape, results[place].dtype)
        build.current.results = results
        lifted = prune(build.current)
        optimiser: Copier = Optimiser(build, 0) if policy.makes_kernels else Widener(lifter, policy)
        block = optimiser.program(lifted)
        is_whole = policy.makes_kernels and not any(obstacles(policy, block.nodes))
        return Graph(block, inputs, lifter.constants, is_whole)


def _is_kernel_with_checks(policy: Policy) -> Callable[[Equation], bool] | None:
    """Such a nest stays apart from what XLA runs, so that it can stop at a failed check."""

    def test(nest: Equation) -> bool:
        source = nest.params["rules"].source(nest.params["quick"])
        return bool(source.report) and source._graph(policy, source.report, None).is_whole

    return test if policy.makes_kernels else None
