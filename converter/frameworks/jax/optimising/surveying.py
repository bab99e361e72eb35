"""Tells `explain` where each loop of a program would run, without compiling it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import jax

from converter.backends.placements import Line, Listing, Placement, Runner
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.gradients import loop as gradients
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.optimising import nests, segments
from converter.frameworks.jax.optimising.graphs import Source
from converter.frameworks.jax.optimising.nests import obstacle_on_this_machine
from converter.frameworks.jax.optimising.policy import Policy
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.kernels.cpu import machine
from converter.kernels.describing import descriptions
from converter.kernels.gpu.describing import Outlook
from converter.kernels.ir.graph import Block, Loop, Node, Operation
from converter.kernels.kernel import Kernel
from converter.runtime.core.session import observe


def survey(program: ClosedJaxpr) -> None:
    _Survey().program(program)


def survey_exact(source: Source) -> None:
    """For a program that has Python's arithmetic."""
    _Survey().exact(source)


def survey_plan(source: Source) -> None:
    """The same, for a GPU."""
    kinds = *source.program.in_avals, *source.program.out_avals
    outlook = Outlook(sum(kind.size * kind.dtype.itemsize for kind in kinds))
    _PlanSurvey(outlook).exact(source)
    if not obstacle_on_this_machine():
        observe("on a GPU", outlook.verdict())
    observe("on a GPU", "No kernel is made from this plan. On a GPU, XLA runs the whole program.")


class _Survey:
    runner: Runner = "kernel"

    def program(self, program: ClosedJaxpr) -> None:
        for equation in program.eqns:
            self._equation(equation)

    def exact(self, source: Source) -> None:
        if obstacle_on_this_machine() or not nests.is_plain(source.program):
            self.program(source.program)
        else:
            self._source(source, is_exact=True)

    def _equation(self, equation: Equation) -> None:
        if equation.primitive is nests.NEST and not obstacle_on_this_machine():
            rules = equation.params["rules"]
            return self._source(rules.source(equation.params["quick"]), rules.is_exact)
        if equation.primitive in gradients.PRIMITIVES and not obstacle_on_this_machine():
            quick = equation.params["quick"]
            if not nests.obstacle_to_nest(quick):
                index_dtype = jax.dtypes.canonicalize_dtype(int)
                return self._source(Source(quick, [None] * len(quick.in_avals), index_dtype), False)
        if jaxprs.is_loop(equation):
            cause = obstacle_on_this_machine()
            cause = cause or nests.obstacle_to_nest(jaxprs.of_equation(equation))
            _say(equation, "XLA", cause or "it is one of JAX's own loops")
        for inner in versions.jaxprs_in_params(equation.params):
            for each in inner.eqns:
                self._equation(each)

    def _source(self, source: Source, is_exact: bool) -> None:
        policy = Policy.for_kernels(is_exact)
        graph, said = source.graph(policy), set[int]()
        if graph.is_whole:
            self._kernel(segments.whole(graph.block).kernel(), said)
        else:
            self._block(policy, graph.block, said)
        for loop in (loop for equation in source.program.eqns for loop in _loops_in(equation)):
            if id(loop) not in said:
                _say(loop, self.runner, "unrolled, or not needed")

    def _block(self, policy: Policy, block: Block, said: set[int]) -> None:
        for part in segments.divided(policy, block):
            if isinstance(part, segments.Segment):
                self._kernel(part.kernel(), said)
            elif part.origin is not None:
                self._node(policy, part, said)

    def _node(self, policy: Policy, node: Node, said: set[int]) -> None:
        assert node.origin is not None
        equation, place = node.origin.equation, node.origin.place
        if isinstance(node, Operation) and (inner := list(_loops_in(equation))):
            said.update(map(id, inner))
            return self._equation(equation)
        for culprit, cause in itertools.islice(segments.obstacles(policy, [node]), 1):
            assert culprit.origin is not None
            if isinstance(node, Loop | Operation):
                stack = () if culprit is node else _lines(culprit.origin.place)
                _say(place, "XLA", f"a kernel does not hold {cause}", stack)
        said.add(id(equation))
        for block in node.blocks:
            self._block(policy, block, said)

    def _kernel(self, kernel: Kernel, said: set[int]) -> None:
        for place, words in self.descriptions(kernel):
            said.add(id(place))
            _say(place, self.runner, words)

    def descriptions(self, kernel: Kernel) -> list[tuple[Equation, str]]:
        observe("kernel", Listing(str(kernel.module), machine.assembly))
        return descriptions(kernel)


class _PlanSurvey(_Survey):
    runner = "GPU plan"

    def __init__(self, outlook: Outlook) -> None:
        self._outlook = outlook

    def program(self, program: ClosedJaxpr) -> None:
        self._outlook.is_whole = False
        super().program(program)

    def _node(self, policy: Policy, node: Node, said: set[int]) -> None:
        if any(segments.obstacles(policy, [node])):
            self._outlook.is_whole = False
        super()._node(policy, node, said)

    def descriptions(self, kernel: Kernel) -> list[tuple[Equation, str]]:
        return self._outlook.descriptions(kernel)


def _loops_in(equation: Equation) -> Iterator[Equation]:
    return filter(jaxprs.is_loop, jaxprs.walk(equation))


def _say(equation: Equation, runner: Runner, words: str, cause: tuple[Line, ...] = ()) -> None:
    observe("placed", Placement(_lines(equation), jaxprs.is_loop(equation), runner, words, cause))


def _lines(equation: Equation) -> tuple[Line, ...]:
    traceback = equation.source_info.traceback
    return tuple((x.file_name, x.line_num) for x in traceback.frames) if traceback else ()
