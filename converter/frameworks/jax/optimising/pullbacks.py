"""The derivatives of a program that has nests. Its reverse mode is one kernel, if it can be."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs, types, versions
from converter.frameworks.jax.composite import Axis, Changes, chosen, present, spread
from converter.frameworks.jax.gradients import lanes
from converter.frameworks.jax.gradients.joint import jointly
from converter.frameworks.jax.gradients.loop import Linear
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.optimising import ffi
from converter.frameworks.jax.optimising.emitting import as_type
from converter.frameworks.jax.optimising.graphs import Source
from converter.frameworks.jax.optimising.policy import Policy
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.kernels.gradients.linearity import NotLinear
from converter.kernels.gradients.plans import Budget
from converter.kernels.ir.graph import DType, operations_in
from converter.kernels.kernel import Kernel, Reverse
from converter.kernels.lowering.blocks import can_hold
from converter.python import collector, memory

#: Past this, the tapes give way to checkpoints.
TAPE_BYTES = 64 << 20

PULLBACK = core.Primitive("nest_pullback")
PULLBACK.multiple_results = True


@dataclass(frozen=True, eq=False, repr=False)
class Derivative:
    """Of the `wanted` results by the `given` inputs."""

    program: ClosedJaxpr
    given: Sequence[bool]
    wanted: Sequence[bool]
    #: For each input, the scalar that it is known to be, or None.
    known: Sequence[Any]
    index_dtype: DType
    is_exact: bool

    def __repr__(self) -> str:
        return "Derivative"

    @functools.cached_property
    def forward(self) -> ClosedJaxpr:
        """Takes the inputs and their tangents. Gives the results' tangents."""
        joint, moved = jointly(self.program, self.given)
        if any(is_wanted > moves for is_wanted, moves in zip(self.wanted, moved, strict=True)):
            joint, moved = jointly(self.program, self.given, list(self.wanted))
        return jaxprs.with_results(joint, [False] * len(moved) + chosen(self.wanted, moved))

    def tangents(self, primals: Values, tangents: Values) -> Changes:
        """As one equation, which keeps only the inputs."""
        joint, moved = jointly(self.program, self.given)
        if not any(moved):
            return [None] * len(moved)
        forward = jaxprs.with_results(joint, [False] * len(moved) + [True] * sum(moved))

        def pull_back(fixed: Values, cotangents: Changes) -> Changes:
            return self.pull_back(fixed, spread(cotangents, moved))

        return spread(Linear(len(primals), pull_back).bind(forward, [*primals, *tangents]), moved)

    def pull_back(self, primals: Values, cotangents: Changes) -> Changes:
        """There is a place for the cotangent of each result."""
        if not present(cotangents):
            return [None] * sum(self.given)
        own = replace(self, wanted=[end is not None for end in cotangents])
        return list(PULLBACK.bind(*primals, *present(cotangents), derivative=own))

    def of_forward(self, given: Sequence[bool]) -> Derivative:
        """`given` is for the inputs that both programs have."""
        more = sum(self.given)
        return replace(
            self,
            program=self.forward,
            given=[*given, *[False] * more],
            known=[*self.known, *[None] * more],
        )

    def in_kernel(self) -> Callable[..., Values] | None:
        count, kinds = len(self.given), chosen(self.program.in_avals, self.given)
        known = [None if moves else x for x, moves in zip(self.known, self.given, strict=True)]
        source = Source(self.forward, known + [None] * len(kinds), self.index_dtype)
        with versions.with_64_bits(self.index_dtype.itemsize == 8), collector.patient():
            graph = source.inlined(Policy.for_kernels(self.is_exact))
            used = {*graph.block.results, *(x for node in graph.block.nodes for x in node.uses())}
            fixed = [x for x in (*graph.inputs[:count], *graph.constants) if x in used]
            inputs = [*(x for x in fixed if x.constant is None), *graph.inputs[count:]]
            if not graph.is_whole or not all(can_hold(x.dtype) for x in inputs):
                return None
            if operations_in(graph.block, "opaque"):  # It calls the host.
                return None
            budget = Budget(TAPE_BYTES, 1 << int(memory.free() / 3).bit_length() - 1)
            try:
                kernel = Kernel(graph.block, inputs, {}, reverse=Reverse(len(kinds), budget))
            except NotLinear:
                return None

        def run(*operands: Any) -> Values:
            arrays = graph.constants | dict(zip(graph.inputs[:count], operands, strict=False))
            primals = [arrays[x] for x in inputs[: len(inputs) - len(kinds)]]
            # JAX's cotangent of a complex number is the conjugate of its parts' adjoints.
            results = ffi.call(kernel, [*primals, *map(jnp.conj, operands[count:])])
            return [as_type(jnp.conj(x), kind) for x, kind in zip(results, kinds, strict=True)]

        return run


def _second(
    derivative: Derivative, primals: Values, ends: Values, given: list[bool], moves: Values
) -> Values:
    """How the pullback moves with its primals. Second derivatives can be taken in either order."""
    own, count = derivative.given, len(primals)

    def across(
        first: Sequence[bool], second: Sequence[bool], fixed: Values, moves: Values
    ) -> Changes:
        inner = replace(derivative, given=first).of_forward(second)
        return inner.pull_back([*fixed[:count], *moves], fixed[count:])

    def transposed(fixed: Values, cotangents: Changes) -> Changes:
        pairs = zip(chosen(fixed, own), cotangents, strict=True)
        moves = [types.zeros(jax.typeof(x)) if end is None else end for x, end in pairs]
        return across(own, given, fixed, moves)

    def forward(*operands: Any) -> Values:
        return present(across(given, own, operands[: -len(moves)], operands[-len(moves) :]))

    operands = [*primals, *ends, *moves]
    return Linear(count + len(ends), transposed).bind(jaxprs.trace(forward, *operands), operands)


def _jvp(operands: Values, tangents: Values, derivative: Derivative) -> tuple[Values, Values]:
    count, changes = len(derivative.given), composite.without_zeros(tangents)
    results, parts = PULLBACK.bind(*operands, derivative=derivative), list[Changes]()
    if moves := present(changes[:count]):
        given = [change is not None for change in changes[:count]]
        parts.append(_second(derivative, operands[:count], operands[count:], given, moves))
    if present(changes[count:]):
        ends = spread(changes[count:], derivative.wanted)
        parts.append(derivative.pull_back(operands[:count], ends))
    if not parts:
        return results, [*map(jaxprs.no_tangent, results)]
    return results, [functools.reduce(jnp.add, each) for each in zip(*parts, strict=True)]


def _transpose(cotangents: Values, *operands: Any, derivative: Derivative) -> Changes:
    count, moves = len(derivative.given), [*map(ad.instantiate_zeros, cotangents)]
    changes = jaxprs.run(derivative.forward, *operands[:count], *moves)
    pairs = zip(operands[count:], changes, strict=True)
    return [None] * count + [x if ad.is_undefined_primal(end) else None for end, x in pairs]


def _batch(
    axis: Axis, operands: Values, dimensions: Values, derivative: Derivative
) -> tuple[Values, list[int | None]]:
    """It is the pullback of a batch, in which each lane has its own copy of what moves."""
    given, wanted = derivative.given, derivative.wanted
    if all(dimension is None for dimension in dimensions):
        return PULLBACK.bind(*operands, derivative=derivative), [None] * sum(given)
    pairs = zip(dimensions, [*given, *[True] * sum(wanted)], strict=True)
    mapped = [dimension is not None or moves for dimension, moves in pairs]
    operands = [
        versions.lanes_first(value, dimension, axis) if has_lanes else value
        for value, dimension, has_lanes in zip(operands, dimensions, mapped, strict=True)
    ]
    batched, outputs = versions.batched(derivative.program, axis, mapped[: len(given)])
    program = jaxprs.trace(
        lambda *x: lanes.repeated(jaxprs.run(batched, *x), outputs, wanted, axis), *batched.in_avals
    )
    known = [
        None if has_lanes else x for x, has_lanes in zip(derivative.known, mapped, strict=False)
    ]
    wider = replace(derivative, program=program, known=known)
    return PULLBACK.bind(*operands, derivative=wider), [0] * sum(given)


def _without_unused(used: list[bool], equation: Equation) -> tuple[list[bool], Equation | None]:
    if not any(used):
        return [False] * len(equation.invars), None
    derivative = equation.params["derivative"]
    params = {"derivative": replace(derivative, given=[*map(bool, spread(used, derivative.given))])}
    kept = jaxprs.replaced(equation, outvars=chosen(equation.outvars, used), params=params)
    return [True] * len(equation.invars), equation if all(used) else kept


PULLBACK.def_abstract_eval(
    lambda *_, derivative: chosen(derivative.program.in_avals, derivative.given)
)
PULLBACK.def_impl(
    lambda *operands, **params: jax.jit(functools.partial(PULLBACK.bind, **params))(*operands)
)
ad.primitive_jvps[PULLBACK] = _jvp
ad.primitive_transposes[PULLBACK] = _transpose
batching.fancy_primitive_batchers[PULLBACK] = _batch
versions.prune_with(PULLBACK, _without_unused)
