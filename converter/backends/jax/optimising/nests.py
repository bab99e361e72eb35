"""The equation that holds a nest of loops until it is lowered or differentiated."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, mlir
from jax.interpreters import partial_eval as pe

from converter.backends.jax import composite, jaxprs, versions
from converter.backends.jax.checks import collecting, reporting
from converter.backends.jax.composite import Axis, Changes
from converter.backends.jax.jaxprs import Equation, Function
from converter.backends.jax.optimising import calls
from converter.backends.jax.optimising.builder import Builder
from converter.backends.jax.optimising.copying import Copier
from converter.backends.jax.optimising.emitting import Emitter, as_type
from converter.backends.jax.optimising.finishing import Finisher
from converter.backends.jax.optimising.graph import Value, prune
from converter.backends.jax.optimising.lifting import Lifter
from converter.backends.jax.optimising.optimiser import Optimiser
from converter.backends.jax.optimising.policy import Policy
from converter.backends.jax.optimising.simplifying import simplify
from converter.backends.jax.versions import ClosedJaxpr
from converter.backends.protocol import Values

NEST = composite.primitive("loop_nest")

_INDEXING = frozenset({"dynamic_slice", "dynamic_update_slice", "gather", "scatter", "loop_nest"})
_HEAVY = frozenset({"dot_general", "conv_general_dilated"})
#: A loop without indexing gains too little if it is shorter.
_LONG = 64


_is_declared = contextvars.ContextVar("is_declared_independent", default=False)


@contextlib.contextmanager
def independent_iterations() -> Iterator[None]:
    token = _is_declared.set(True)
    try:
        yield
    finally:
        _is_declared.reset(token)


def nest(loop: Function, inputs: Values, is_independent: bool | None = None) -> list[Any]:
    """`loop(*inputs)`, where `loop` emits one loop. `is_independent` is the user's word."""
    is_independent = _is_declared.get() if is_independent is None else is_independent
    if versions.is_in_kernel():
        return list(loop(*inputs))
    program, constants = jaxprs.trace_open(loop, *inputs)
    operands = [*constants, *inputs]
    if not (_may_gain(program) and _can_optimise(program)):
        return jaxprs.run(program, *operands)
    known = tuple(map(versions.literal_of, operands))
    return Nest(known, is_independent, jnp.result_type(int)).bind(program, operands)


def _may_gain(program: ClosedJaxpr) -> bool:
    if jaxprs.search(program, lambda equation: equation.primitive.name in _INDEXING):
        return True
    if jaxprs.search(program, lambda equation: equation.primitive.name in _HEAVY):
        return False
    return jaxprs.search(program, lambda equation: equation.params.get("length", 0) >= _LONG)


def _can_optimise(program: ClosedJaxpr) -> bool:
    def is_unusual(equation: Equation) -> bool:
        variables: list[Any] = [*equation.invars, *equation.outvars]
        # An equation with no results is there for what it does.
        return not equation.outvars or not all(_is_plain(variable.aval) for variable in variables)

    return not program.effects and not jaxprs.search(program, is_unusual)


def _is_plain(aval: Any) -> bool:
    return (
        type(aval) is jax.core.ShapedArray
        and all(type(size) is int for size in aval.shape)
        and aval.dtype != jax.dtypes.float0
        and aval.sharding.mesh.empty
    )


@dataclass(frozen=True, repr=False, eq=False)
class Nest(composite.Rules):
    #: For each operand, the scalar that it is known to be, or None.
    known: tuple[Any, ...]
    is_independent: bool
    index_dtype: np.dtype[Any]
    primitive = NEST

    def optimised(self, policy: Policy, program: ClosedJaxpr, *inputs: Any) -> list[Any]:
        build = Builder(simplify, self.index_dtype)
        lifter = Lifter(build, policy.is_final)
        values = [
            Value(aval.shape, aval.dtype, 0) if known is None else build.constant(known, aval.dtype)
            for aval, known in zip(program.in_avals, self.known, strict=True)
        ]
        with versions.with_64_bits(self.index_dtype.itemsize == 8):
            build.current.results = lifter.nest(program, values, self.is_independent)
            passes: list[Copier] = [Optimiser(lifter, policy)]
            passes += [Finisher(build, unrolls=policy.is_cpu)] if policy.is_final else []
            for rewrite in passes:
                graph = prune(build.current)
                build.start_again()
                build.current.results = rewrite.block(graph)
            emitter = Emitter(policy, lifter.constants | dict(zip(values, inputs, strict=True)))
            results = emitter.block(prune(build.current))
            return list(map(as_type, map(jnp.asarray, results), program.out_avals))

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        # The gradient of each read in a loop is a whole array, so it gains most from vectorising.
        optimised = functools.partial(self.optimised, Policy(False, is_final=False), quick)
        return composite.jvp(jaxprs.trace(optimised, *quick.in_avals), primals, tangents)

    def transposed(self, quick: ClosedJaxpr, inputs: Values, cotangents: Changes) -> Changes:
        unknown = list(map(ad.is_undefined_primal, inputs))

        def linear(*values: Any) -> list[Any]:
            pairs = zip(inputs, composite.spread(values, unknown), strict=True)
            results = jaxprs.run(quick, *(old if new is None else new for old, new in pairs))
            return [x for x, given in zip(results, cotangents, strict=True) if given is not None]

        zeros = [jnp.zeros(x.aval.shape, x.aval.dtype) for x in itertools.compress(inputs, unknown)]
        return composite.spread(jax.vjp(linear, *zeros)[1](composite.present(cotangents)), unknown)

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        program, outputs = versions.batched(quick, axis, mapped)
        if not _can_optimise(program):
            return jaxprs.run(program, *inputs), outputs
        known = tuple(None if lanes else x for x, lanes in zip(self.known, mapped, strict=True))
        return dataclasses.replace(self, known=known).bind(program, inputs), outputs


def _lower(
    is_cpu: bool, context: mlir.LoweringRuleContext, *operands: Any, quick: ClosedJaxpr, rules: Nest
) -> Any:
    # Another release of XLA may compile an exported program.
    makes_kernels = is_cpu and calls.HAS_KERNELS and not versions.is_for_export(context)
    run = functools.partial(rules.optimised, Policy(is_cpu, True, makes_kernels), quick)
    return mlir.lower_fun(run, multiple_results=True)(context, *operands)


def _without_unused(used: list[bool], equation: Equation) -> tuple[list[bool], Equation | None]:
    """XLA cannot remove the unused results of a kernel."""
    if all(used) or not any(used):
        return [any(used)] * len(equation.invars), equation if any(used) else None
    quick = equation.params["quick"]
    program = pe.dce_jaxpr(quick.jaxpr, used, instantiate=True)[0]
    params = equation.params | {"quick": core.ClosedJaxpr(program, quick.consts)}
    outputs = list(itertools.compress(equation.outvars, used))
    return [True] * len(equation.invars), equation.replace(outvars=outputs, params=params)


def _after_failure(equation: Equation, *operands: Any) -> Values:
    """The nest again, with its endless loops stopped by a check that failed before it."""
    failed, quick = reporting.has_failed(), equation.params["quick"]
    rules = equation.params["rules"]
    halting = functools.partial(collecting.collect, quick, *operands, failed_before=failed)
    return nest(lambda: halting()[0], [], rules.is_independent)


collecting.RULES[NEST.name] = _after_failure
mlir.register_lowering(NEST, functools.partial(_lower, False))
mlir.register_lowering(NEST, functools.partial(_lower, True), platform="cpu")
versions.prune_with(NEST, _without_unused)
ad.primitive_transposes[NEST] = lambda cotangents, *inputs, quick, rules: rules.transposed(
    quick, inputs, [None if type(each) is ad.Zero else each for each in cotangents]
)
