"""The equation that holds a nest of loops until it is lowered or differentiated."""

from __future__ import annotations

import contextvars
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import source_info_util
from jax.interpreters import ad, mlir

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs, threads, versions
from converter.frameworks.jax.checks import collecting, reporting
from converter.frameworks.jax.checks.marks import Report, is_mark
from converter.frameworks.jax.composite import Axis, Changes
from converter.frameworks.jax.gradients import loop as gradients
from converter.frameworks.jax.gradients.joint import jointly
from converter.frameworks.jax.jaxprs import Change, Equation, Function
from converter.frameworks.jax.optimising import mapping
from converter.frameworks.jax.optimising.emitting import Emitter, as_type
from converter.frameworks.jax.optimising.graphs import Source
from converter.frameworks.jax.optimising.grouping import run_in_groups
from converter.frameworks.jax.optimising.policy import Policy
from converter.frameworks.jax.optimising.pullbacks import PULLBACK, Derivative
from converter.frameworks.jax.optimising.segments import obstacles
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.kernels.cpu import machine
from converter.kernels.ir.graph import Node, Operation
from converter.python import collector
from converter.python.context import setting
from converter.sizes import dims

NEST = composite.primitive("loop_nest")

_indexes = jaxprs.named("dynamic_slice", "dynamic_update_slice", "gather", "scatter", "loop_nest")
_is_heavy = jaxprs.named("dot_general", "conv_general_dilated")


_is_declared = contextvars.ContextVar("is_declared_independent", default=False)
independent_iterations = functools.partial(setting, _is_declared, True)


def nest(
    loop: Function, inputs: Values, report: Report | None = None, is_independent: bool | None = None
) -> list[Any]:
    """`loop(*inputs)`, where `loop` emits one loop. `is_independent` is the user's word."""
    is_independent = _is_declared.get() if is_independent is None else is_independent
    if versions.is_in_kernel():
        return list(loop(*inputs))
    # JAX would note only the frames inside this trace, none of which is the user's.
    with source_info_util.user_context(source_info_util.current().traceback):
        program, constants = jaxprs.trace_open(loop, *inputs)
    operands = [*constants, *inputs]
    if obstacle_to_nest(program):
        return jaxprs.run(program, *operands)
    known = tuple(map(versions.literal_of, operands))
    return Nest(known, jnp.result_type(int), is_independent, report).bind(program, operands)


def with_exact_arithmetic(closed: ClosedJaxpr, inputs: Values, report: Report | None) -> list[Any]:
    """Run a program that has Python's meaning, so that all of it can go into kernels."""
    if not is_plain(closed):
        return jaxprs.run(closed, *inputs)
    program, operands = versions.without_constants(closed), [*closed.consts, *inputs]
    known = tuple(map(versions.literal_of, operands))
    return Nest(known, jnp.result_type(int), False, report, is_exact=True).bind(program, operands)


def obstacle_to_nest(program: ClosedJaxpr) -> str | None:
    if program.effects:
        return "it prints, or has another effect"
    # A model's loop over its layers gains nothing.
    if not jaxprs.search(program, _indexes) and jaxprs.search(program, _is_heavy):
        return "it is made of products of whole arrays"
    return None if is_plain(program) else "it is sharded, or has a symbolic size"


def is_plain(program: ClosedJaxpr) -> bool:
    """Whether all its arrays have static shapes, and lie on one device."""
    return all(map(_is_plain, program.in_avals)) and not jaxprs.search(program, _is_unusual)


def _has_users_rule(equation: Equation) -> bool:
    """Under `grad`, the rule gives the function's value too."""
    is_custom = equation.primitive.name.startswith(("custom_jvp", "custom_vjp"))
    program = equation.params.get("call_jaxpr")
    return is_custom and not (program and versions.is_jaxs_own(program))


def _is_unusual(equation: Equation) -> bool:
    variables: list[Any] = [*equation.invars, *equation.outvars]
    return not all(_is_plain(variable.aval) for variable in variables)


def _is_plain(aval: Any) -> bool:
    return (
        type(aval) is jax.core.ShapedArray
        and all(map(dims.is_whole, aval.shape))
        and aval.dtype != jax.dtypes.float0
        and aval.sharding.mesh.empty
    )


@dataclass(frozen=True, repr=False, eq=False)
class Nest(composite.Rules):
    #: For each operand, the scalar that it is known to be, or None.
    known: tuple[Any, ...]
    index_dtype: np.dtype[Any]
    is_independent: bool = False
    report: Report | None = None
    is_exact: bool = False
    #: Under `vmap`: the same program as a loop over the lanes, each of which takes its own path.
    in_turn: ClosedJaxpr | None = None
    primitive = NEST

    def source(self, program: ClosedJaxpr, makes_kernels: bool = True) -> Source:
        if makes_kernels and self._in_turn:
            return self._in_turn
        return Source(program, self.known, self.index_dtype, self.is_independent, self.report)

    @functools.cached_property
    def _in_turn(self) -> Source | None:
        """XLA is better off with all lanes at once."""
        source = self.in_turn and Source(self.in_turn, self.known, self.index_dtype, True)
        return source if source and not self._obstacles(source) else None

    def _obstacles(self, source: Source) -> list[Node]:
        """To its being one kernel."""
        policy = Policy.for_kernels(self.is_exact)
        with versions.with_64_bits(self.index_dtype.itemsize == 8), collector.patient():
            return [node for node, _ in obstacles(policy, source.inlined(policy).block.nodes)]

    def rewritten(self, change: Change) -> Nest:
        return replace(self, in_turn=self.in_turn and jaxprs.rewritten(self.in_turn, change))

    def optimised(self, policy: Policy, program: ClosedJaxpr, *inputs: Any) -> list[Any]:
        with versions.with_64_bits(self.index_dtype.itemsize == 8), collector.patient():
            graph = self.source(program, policy.makes_kernels).graph(policy)
            emitter = Emitter(
                policy, graph.constants | dict(zip(graph.inputs, inputs, strict=True))
            )
            results = emitter.whole(graph.block) if graph.is_whole else emitter.block(graph.block)
            return list(map(as_type, map(jnp.asarray, results), program.out_avals))

    def for_jax(self, quick: ClosedJaxpr) -> ClosedJaxpr:
        """For JAX's own derivative, in which each read in a loop costs a whole array."""
        widened = functools.partial(self.optimised, Policy(False, is_final=False), quick)
        return quick if self.is_exact else jaxprs.trace(widened, *quick.in_avals)

    def opened(self, quick: ClosedJaxpr, makes_kernels: bool, *inputs: Any) -> Values:
        """Where no one kernel can reverse it. Each part between its obstacles may have one."""
        found = (
            self._obstacles(self.source(quick, False)) if makes_kernels and self.is_exact else ()
        )
        names = {node.params.get("called") for node in found if isinstance(node, Operation)} - {
            None
        }
        if not names or not jaxprs.search(quick, jaxprs.named(*map(str, names))):
            return jaxprs.run(self.for_jax(quick), *inputs)
        emit = functools.partial(with_exact_arithmetic, inputs=[], report=None)
        return run_in_groups(quick, [*map(str, names)], emit, *inputs)

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        if quick.effects or obstacle_on_this_machine() or jaxprs.search(quick, _has_users_rule):
            return composite.jvp(self.for_jax(quick), primals, tangents)
        # JAX would take a scan apart, into pieces that no kernel would run.
        if not (self.is_exact or self._in_turn) and self._obstacles(self.source(quick)):
            if not jaxprs.search(program := self.for_jax(quick), gradients.becomes_scan):
                return composite.jvp(program, primals, tangents)
        alone = jaxprs.trace(lambda *x: self.bind(quick, x), *quick.in_avals)
        given = [tangent is not None for tangent in tangents]
        derivative = Derivative(alone, given, (), self.known, self.index_dtype, self.is_exact)
        return self.bind(quick, primals), derivative.tangents(primals, composite.present(tangents))

    def joint_jvp(
        self, quick: ClosedJaxpr, primals: Values, tangents: Changes
    ) -> tuple[Values, Changes]:
        given, moves = [tangent is not None for tangent in tangents], composite.present(tangents)
        (program, moved), in_turn = jointly(quick, given), None
        if self.in_turn:
            in_turn, in_lanes = jointly(self.in_turn, given, moved)
            program, moved = (
                jointly(quick, given, in_lanes) if in_lanes != moved else (program, moved)
            )
        rules = Nest(
            (*self.known, *[None] * len(moves)),
            self.index_dtype,
            is_exact=self.is_exact,
            in_turn=in_turn,
        )
        results = rules.bind(program, [*primals, *moves])
        return results[: len(moved)], composite.spread(results[len(moved) :], moved)

    def transpose(self, quick: ClosedJaxpr, inputs: Values, cotangents: Changes) -> Changes:
        unknown = list(map(ad.is_undefined_primal, inputs))
        at = [
            jnp.zeros(x.aval.shape, x.aval.dtype) if ad.is_undefined_primal(x) else x
            for x in inputs
        ]
        wanted = [cotangent is not None for cotangent in cotangents]
        backwards = composite.pullback(functools.partial(jaxprs.run, quick), at, unknown, wanted)
        return composite.spread(backwards(composite.present(cotangents)), unknown)

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        program, outputs = versions.batched(quick, axis, mapped)
        if not is_plain(program):
            return jaxprs.run(program, *inputs), outputs
        known = tuple(None if lanes else x for x, lanes in zip(self.known, mapped, strict=True))
        single, in_turn = replace(self, report=None), None
        if axis.size and mapping.gains_by_turns(quick, program, mapped):
            unmarked = jaxprs.rewritten(quick, _unmarked)
            in_turn = mapping.in_turn(lambda *x: single.bind(unmarked, x), program, mapped, outputs)
        return replace(single, known=known, in_turn=in_turn).bind(program, inputs), outputs


def _unmarked(equation: Equation) -> Equation:
    """A lane that fails must not stop the others, and its failure may yet be masked."""
    if is_mark(equation):
        return jaxprs.replaced(
            equation, primitive=lax.copy_p, invars=equation.invars[:1], params={}
        )
    if equation.primitive is not NEST or not equation.params["rules"].report:
        return equation
    quick, rules = jaxprs.rewritten(equation.params["quick"], _unmarked), equation.params["rules"]
    return jaxprs.replaced(equation, params={"quick": quick, "rules": replace(rules, report=None)})


def _as_nest(function: Function, inputs: Values, is_exact: bool = False) -> Values:
    if is_exact:
        return with_exact_arithmetic(jaxprs.trace(function, *inputs), inputs, None)
    return nest(function, inputs, None, False)


def obstacle_on_this_machine() -> str | None:
    return machine.obstacle() if threads.runs_on_cpu() else "kernels run only on a CPU"


def obstacle_to_kernels(context: mlir.LoweringRuleContext) -> str | None:
    if versions.is_for_export(context):
        return "another process, which lacks our kernels, may run an exported program"
    if versions.is_in_scalar_region():
        return "it is the function of a reduction or a scatter"
    return "it is sharded" if versions.is_sharded(context) else machine.obstacle()


def _lower(
    is_cpu: bool, context: mlir.LoweringRuleContext, *operands: Any, quick: ClosedJaxpr, rules: Any
) -> Any:
    makes_kernels = is_cpu and not obstacle_to_kernels(context)
    run: Function = functools.partial(jaxprs.run, quick)
    if isinstance(rules, Nest) and (makes_kernels or not rules.is_exact):
        policy = Policy(is_cpu, True, makes_kernels, rules.is_exact)
        run = functools.partial(rules.optimised, policy, quick)
    elif makes_kernels:  # What `grad` has made of a loop.
        run = lambda *inputs: _as_nest(functools.partial(jaxprs.run, quick), inputs)  # noqa: E731
    return mlir.lower_fun(run, multiple_results=True)(context, *operands)


def _lower_pullback(
    is_cpu: bool, context: mlir.LoweringRuleContext, *operands: Any, derivative: Derivative
) -> Any:
    def opened(equation: Equation) -> Function | None:
        if equation.primitive is not NEST:
            return None
        rules, quick = equation.params["rules"], equation.params["quick"]
        return functools.partial(rules.opened, quick, makes_kernels)

    def by_jax(*inputs: Any) -> Values:
        # What leads only to another result must get no cotangent, not even a zero.
        program = jaxprs.with_results(derivative.program, derivative.wanted)
        run = functools.partial(jaxprs.run_with, program, opened)
        count, wanted = len(derivative.given), [True] * sum(derivative.wanted)
        backwards = composite.pullback(run, inputs[:count], derivative.given, wanted)
        return list(backwards(list(inputs[count:])))

    makes_kernels = is_cpu and not obstacle_to_kernels(context) and is_plain(derivative.program)
    run = (makes_kernels and derivative.in_kernel()) or (
        lambda *x: _as_nest(by_jax, x, derivative.is_exact)
    )
    return mlir.lower_fun(run, multiple_results=True)(context, *operands)


def _without_unused(used: list[bool], equation: Equation) -> tuple[list[bool], Equation | None]:
    """XLA cannot remove the unused results of a kernel."""
    quick, rules = equation.params["quick"], equation.params["rules"]
    if not any(used) and not equation.effects:
        return [False] * len(equation.invars), None
    if report := rules.report:
        is_reported = used[report.position]
        used = [flag or is_reported and at in report.places for at, flag in enumerate(used)]
        report = report._replace(position=sum(used[: report.position])) if is_reported else None
    if all(used):
        return [True] * len(equation.invars), equation
    in_turn = rules.in_turn and jaxprs.with_results(rules.in_turn, used)
    rules = replace(rules, report=report, in_turn=in_turn)
    params = {"quick": jaxprs.with_results(quick, used), "rules": rules}
    outputs = list(itertools.compress(equation.outvars, used))
    return [True] * len(equation.invars), equation.replace(outvars=outputs, params=params)


def _after_failure(equation: Equation, *operands: Any) -> Values:
    """The nest again, with its endless loops stopped by a check that failed before it."""
    failed, quick = reporting.has_failed(), equation.params["quick"]
    rules = equation.params["rules"]
    if rules.in_turn and failed is not None:

        def halted(program: ClosedJaxpr) -> ClosedJaxpr:
            return jaxprs.trace(
                lambda failed, *x: collecting.collect(program, *x, failed_before=failed)[0],
                failed,
                *operands,
            )

        rules = replace(rules, known=(None, *rules.known), in_turn=halted(rules.in_turn))
        return list(rules.bind(halted(quick), [failed, *operands]))
    halting = functools.partial(collecting.collect, quick, *operands, failed_before=failed)
    if rules.is_exact:
        return with_exact_arithmetic(jaxprs.trace(lambda: halting()[0]), [], rules.report)
    return nest(lambda: halting()[0], [], rules.report, rules.is_independent)


collecting.RULES[NEST.name] = _after_failure
mlir.register_lowering(NEST, functools.partial(_lower, False))
for _primitive in NEST, *gradients.PRIMITIVES:
    mlir.register_lowering(_primitive, functools.partial(_lower, True), platform="cpu")
mlir.register_lowering(PULLBACK, functools.partial(_lower_pullback, False))
mlir.register_lowering(PULLBACK, functools.partial(_lower_pullback, True), platform="cpu")
versions.prune_with(NEST, _without_unused)
