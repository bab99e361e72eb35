"""Primitives that run a program, and have rules of their own for derivatives and `vmap`.

`custom_jvp` cannot serve: it has no rule for transposing, and `vmap` only maps what it wraps.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from converter.backends.values import Values
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.checks.marks import is_mark
from converter.frameworks.jax.jaxprs import Change, Function
from converter.frameworks.jax.versions import ClosedJaxpr

T = TypeVar("T")
#: Tangents or cotangents. None is one that is known to be zero.
Changes = Sequence[Any | None]
#: JAX's description of the axis that `vmap` maps.
Axis = Any


class Rules(jaxprs.Rewritable):
    """How to transform the program `quick`. By default it is transformed as it stands."""

    primitive: core.Primitive

    def __repr__(self) -> str:
        return type(self).__name__

    def bind(self, quick: ClosedJaxpr, inputs: Values) -> list[Any]:
        return list(self.primitive.bind(*inputs, quick=quick, rules=self))

    def for_checkify(self, quick: ClosedJaxpr) -> ClosedJaxpr:
        return quick

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        return jvp(quick, primals, tangents)

    def transpose(self, quick: ClosedJaxpr, inputs: Values, cotangents: Changes) -> Changes:
        raise NotImplementedError(f"`{self.primitive.name}` is not linear.")

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        """Inputs and results that are `mapped` have their lanes along the first axis."""
        program, outputs = versions.batched(quick, axis, mapped)
        return jaxprs.run(program, *inputs), outputs


def present(changes: Changes) -> list[Any]:
    return [change for change in changes if change is not None]


def chosen(values: Sequence[T], places: Sequence[bool]) -> list[T]:
    return list(itertools.compress(values, places))


def spread(values: Values, places: Sequence[bool]) -> list[Any | None]:
    """`values` in the places that are true, and None in the others."""
    remaining = iter(values)
    return [next(remaining) if place else None for place in places]


def jvp(
    closed: ClosedJaxpr, primals: Values, tangents: Changes, change: Change | None = None
) -> tuple[Values, Changes]:
    """`change` is applied to the derivative's equations."""
    count = len(closed.out_avals)
    program, moved = versions.differentiated(closed, [each is not None for each in tangents])
    program = jaxprs.rewritten(program, change) if change else program
    results = jaxprs.run(program, *primals, *present(tangents))
    return results[:count], spread(results[count:], moved)


def pullback(
    function: Function, inputs: Values, moving: Sequence[bool], wanted: Sequence[bool]
) -> Callable[[Values], Values]:
    """Takes the cotangents of the `wanted` results, and gives those of the `moving` inputs."""

    def of_moving(*values: Any) -> Values:
        pairs = zip(inputs, spread(values, moving), strict=True)
        results = function(*(old if new is None else new for old, new in pairs))
        return chosen(results, wanted)

    backwards: Callable[[Values], Values]
    _, backwards = jax.vjp(of_moving, *itertools.compress(inputs, moving))
    return backwards


def vmap(function: Function, axis: Axis, inputs: Any, outputs: Any) -> Callable[..., Any]:
    """`function` mapped over `axis`. `inputs` and `outputs` are trees of bools: what has lanes."""
    in_axes, out_axes = jax.tree.map(lambda mapped: 0 if mapped else None, (inputs, outputs))
    return jax.vmap(function, tuple(in_axes), out_axes, axis.name, axis.size, axis.spmd_name)


def _run(*inputs: Any, quick: ClosedJaxpr, rules: Rules) -> Values:
    return jaxprs.run(quick, *inputs)


def without_zeros(changes: Values) -> Changes:
    return [
        None if type(change) is ad.Zero or not jaxprs.is_float(change) else change
        for change in changes
    ]


def _jvp(primals: Values, tangents: Values, quick: ClosedJaxpr, rules: Rules) -> Any:
    given = without_zeros(tangents)
    if present(given):
        results, changes = rules.jvp(quick, primals, given)
    else:
        results, changes = rules.bind(quick, primals), [None] * len(quick.out_avals)
    return results, [
        jaxprs.no_tangent(result) if change is None else change
        for result, change in zip(results, changes, strict=True)
    ]


def _transpose(cotangents: Values, *inputs: Any, quick: ClosedJaxpr, rules: Rules) -> Changes:
    results = rules.transpose(quick, inputs, without_zeros(cotangents))
    pairs = zip(inputs, results, strict=True)
    return [result if ad.is_undefined_primal(given) else None for given, result in pairs]


def _batch(axis: Axis, inputs: Values, dimensions: Values, quick: ClosedJaxpr, rules: Rules) -> Any:
    mapped = [dimension is not None for dimension in dimensions]
    # A collective over the axis is an effect, and the mark of a check must go.
    if not (any(mapped) or quick.effects or jaxprs.search(quick, is_mark)):
        return rules.bind(quick, inputs), [None] * len(quick.out_avals)
    moved = [
        value if dimension is None else versions.lanes_first(value, dimension, axis)
        for value, dimension in zip(inputs, dimensions, strict=True)
    ]
    results, outputs = rules.batch(quick, axis, moved, mapped)
    return results, [0 if has_lanes else None for has_lanes in outputs]


def primitive(name: str, can_split: bool = False) -> core.Primitive:
    """If it `can_split`, its program takes its place where only some operands are known."""
    made = core.Primitive(name)
    made.multiple_results = True
    made.def_impl(_run)
    versions.lowers_its_own_program(made)
    made.def_effectful_abstract_eval(lambda *_, quick, rules: (quick.out_avals, quick.effects))
    ad.primitive_jvps[made] = _jvp
    ad.primitive_transposes[made] = _transpose
    batching.fancy_primitive_batchers[made] = _batch
    versions.checkify_as(made, lambda quick, rules: rules.for_checkify(quick))
    mlir.register_lowering(made, mlir.lower_fun(_run, multiple_results=True))
    if can_split:
        versions.split_as(made, _run)
    return made
