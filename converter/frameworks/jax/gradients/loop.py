"""The loop, its tangent and its cotangent, each a primitive that lowers to plain `while`s.

The tangent runs the loop again with its derivative, and keeps nothing but the loop's inputs.
Reverse mode transposes it into the cotangent, which walks the iterations backwards. Both are built
from `WhileLoop`, so they have derivatives too.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs, types, versions
from converter.frameworks.jax.composite import Axis, Changes, Rules, chosen, present, spread
from converter.frameworks.jax.gradients import lanes
from converter.frameworks.jax.gradients.checkpoints import Reversal, State
from converter.frameworks.jax.gradients.joint import Joint, jointly
from converter.frameworks.jax.jaxprs import Change, Equation, Function
from converter.frameworks.jax.versions import ClosedJaxpr

T = TypeVar("T")

LOOP = composite.primitive("loop")
#: A loop with a bound of at most this is differentiated as a scan, which computes nothing twice.
SHORT = 128
_REPORTS = frozenset({"check", "print", "debug_callback", "debug_print"})


@dataclass(frozen=True, eq=False, repr=False)
class WhileLoop(Rules):
    """`while any(state[0]): state = step(*constants, *state)`. `step` closes over no tracer."""

    step: Function
    #: How many of the inputs are constants.
    fixed: int
    bound: int | None = None
    primitive = LOOP

    def __call__(self, *inputs: Any) -> Values:
        inputs = tuple(map(types.on_mesh, inputs))
        if any(map(jaxprs.has_gradient, inputs)):
            return self.bind(jaxprs.trace(self.as_while, *inputs), inputs)
        return self.as_while(*inputs)

    @property
    def is_short(self) -> bool:
        return self.bound is not None and self.bound <= SHORT

    def as_while(self, *inputs: Any) -> Values:
        constants, start = inputs[: self.fixed], list(inputs[self.fixed :])
        final: Values = lax.while_loop(
            lanes.goes_on, lambda state: list(self.step(*constants, *state)), start
        )
        return final

    def as_scan(self, *inputs: Any) -> Values:
        def maybe(state: State, _: None) -> tuple[State, None]:
            return lanes.step_unless_ended(self.step, inputs[: self.fixed], state), None

        return lax.scan(maybe, list(inputs[self.fixed :]), length=self.bound)[0]

    def rewritten(self, change: Change) -> WhileLoop:
        def step(*inputs: Any) -> Values:
            return jaxprs.run(jaxprs.rewritten(jaxprs.trace(self.step, *inputs), change), *inputs)

        return dataclasses.replace(self, step=step)

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        # Going forward it stays JAX's own batched `while`, which masks less than a gradient needs.
        outputs = versions.batched(quick, axis, mapped)[1]
        loop, inputs, mapped = self.over_lanes(axis, inputs, mapped, outputs, bool(quick.effects))
        return loop.bind(versions.batched(quick, axis, mapped)[0], inputs), outputs

    def over_lanes(
        self,
        axis: Axis,
        inputs: Values,
        mapped: Sequence[bool],
        outputs: Sequence[bool],
        has_effects: bool,
    ) -> tuple[WhileLoop, Values, Sequence[bool]]:
        """One loop for all lanes, its inputs, and which have lanes: all of the state that will."""
        wider = [*mapped[: self.fixed], *outputs]
        step = lanes.step_of_all(self.step, self.fixed, axis, wider, has_effects)
        inputs = lanes.repeated(inputs, mapped, wider, axis)
        return dataclasses.replace(self, step=step), inputs, wider

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        if self.is_short:
            return composite.jvp(jaxprs.trace(self.as_scan, *primals), primals, tangents)
        # The prints belong to the first run alone.
        step = jaxprs.rewritten(jaxprs.trace(self.step, *primals), _unless_report)
        derivative = _Derivative(step, self.fixed, [tangent is not None for tangent in tangents])
        results, operands = self.bind(quick, primals), [*primals, *present(tangents)]
        if not any(derivative.moved):
            return results, [None] * len(results)
        tangent = Linear(len(primals), derivative.pull_back)
        forward = jaxprs.trace(lambda *x: derivative.both(*x)[len(results) :], *operands)
        return results, spread(tangent.bind(forward, operands), derivative.moved)

    def joint_jvp(self, _: object, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        given, count = [tangent is not None for tangent in tangents], len(primals) - self.fixed
        derivative = _Derivative(jaxprs.trace(self.step, *primals), self.fixed, given, jointly)
        results = derivative.both(*primals, *present(tangents))
        return results[:count], spread(results[count:], derivative.moved)


def becomes_scan(equation: Equation) -> bool:
    rules = equation.params.get("rules")
    return equation.primitive.name == "scan" or isinstance(rules, WhileLoop) and rules.is_short


def _unless_report(equation: Equation) -> Equation | None:
    return None if equation.primitive.name in _REPORTS else equation


def _while_loop(test: Callable[[T], jax.Array], body: Callable[[T], T], start: T) -> T:
    """`lax.while_loop`, as a `WhileLoop`."""
    leaves, structure = jax.tree.flatten(start)
    state = [test(start), *leaves]
    kinds = [types.type_of(value) for value in state]

    def step(_: Any, *before: Any) -> Values:
        after = body(jax.tree.unflatten(structure, before))
        values = [test(after), *jax.tree.leaves(after)]
        return [types.cast(value, kind) for value, kind in zip(values, kinds, strict=True)]

    program, constants = jaxprs.trace_open(step, *state)
    loop = WhileLoop(functools.partial(jaxprs.run, program), len(constants))
    final: T = jax.tree.unflatten(structure, loop(*constants, *state)[1:])
    return final


class _Derivative:
    """The derivative of a loop by those of its inputs that are `given` a tangent.

    A tangent or cotangent that is always zero is not computed, since zero times an infinite slope
    would be NaN. The square root in a convergence test is the usual case.
    """

    def __init__(
        self,
        step: ClosedJaxpr,
        fixed: int,
        given: Sequence[bool],
        differentiated: Callable[..., Joint] = versions.differentiated,
    ) -> None:
        self._step, self._fixed, self._given = step, fixed, list(given)
        #: The parts of the state that have a tangent after some number of iterations.
        self.moved = self._given[fixed:]
        while True:
            moving = [*given[:fixed], *self.moved]
            self._joint, moved = differentiated(step, moving, self.moved)
            if list(moved) == self.moved:
                break
            self.moved = list(moved)

    def both(self, *operands: Any) -> Values:
        """The final state, and then its tangents."""
        fixed, count = self._fixed, len(self._given)
        primals, tangents = operands[:count], spread(operands[count:], self._given)
        constants = [*primals[:fixed], *present(tangents[:fixed])]
        pairs = chosen(list(zip(primals, tangents, strict=True))[fixed:], self.moved)
        changes = [
            types.cast(False if change is None else change, types.type_of(value))
            for value, change in pairs
        ]
        split, size = len(constants), count - fixed

        def step(*inputs: Any) -> Values:
            state, changes = inputs[split : split + size], inputs[split + size :]
            return jaxprs.run(self._joint, *inputs[:fixed], *state, *inputs[fixed:split], *changes)

        return WhileLoop(step, split)(*constants, *primals[fixed:], *changes)

    def pull_back(self, primals: Values, cotangents: Changes) -> Changes:
        fixed, given = self._fixed, spread(cotangents, self.moved)
        wanted = self._reaching([cotangent is not None for cotangent in given])
        if not any(wanted):
            return [None] * sum(self._given)
        pairs = chosen(list(zip(primals[fixed:], given, strict=True)), wanted[fixed:])
        ends = [types.zeros(jax.typeof(value)) if end is None else end for value, end in pairs]
        loop = WhileLoop(functools.partial(jaxprs.run, self._step), fixed)
        results = _Cotangent(loop, wanted, bool(self._step.effects))(*primals, *ends)
        return chosen(spread(results, wanted), self._given)

    def _reaching(self, outputs: list[bool]) -> list[bool]:
        """The inputs whose tangents reach these parts of the state."""
        fixed, count = self._fixed, len(self._given)
        moving = [*self._given[:fixed], *self.moved]
        while True:
            used = [False] * len(outputs) + chosen(outputs, self.moved)
            inputs = spread(versions.inputs_needed(self._joint, used)[count:], moving)
            wider = [bool(a or b) for a, b in zip(outputs, inputs[fixed:], strict=True)]
            if wider == outputs:
                return [*map(bool, inputs[:fixed]), *outputs]
            outputs = wider


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Rules):
    """A program that is linear in all but its first `fixed` inputs."""

    fixed: int
    transposed: Callable[[Values, Changes], Changes]
    primitive = composite.primitive("loop_tangent")

    def transpose(self, quick: ClosedJaxpr, inputs: Values, cotangents: Changes) -> Changes:
        return [None] * self.fixed + list(self.transposed(inputs[: self.fixed], cotangents))

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        program, outputs = versions.batched(quick, axis, mapped)

        def transposed(fixed: Values, cotangents: Changes) -> Changes:
            # A result that the lanes share is counted once, in the first.
            ends = [
                end if end is None or has_lanes else lanes.in_first(end, axis)
                for end, has_lanes in zip(cotangents, outputs, strict=True)
            ]
            in_lanes = list(mapped[: self.fixed]), True
            results = composite.vmap(self.transposed, axis, in_lanes, True)(list(fixed), ends)
            return [
                result if result is None or has_lanes else result.sum(0)
                for result, has_lanes in zip(results, mapped[self.fixed :], strict=True)
            ]

        return Linear(self.fixed, transposed).bind(program, inputs), outputs


@dataclass(frozen=True, eq=False, repr=False)
class _Cotangent(Rules):
    """From a loop's inputs and its `wanted` results' cotangents, those of the `wanted` inputs."""

    loop: WhileLoop
    wanted: Sequence[bool]
    has_effects: bool
    primitive = composite.primitive("loop_cotangent")

    def __call__(self, *operands: Any) -> Values:
        return self.bind(jaxprs.trace(self._walk_back, *operands), operands)

    def _walk_back(self, *operands: Any) -> Values:
        fixed, wanted = self.loop.fixed, self.wanted
        constants, start = operands[:fixed], list(operands[fixed : len(wanted)])

        def visit(state: State, carried: tuple[Values, Values]) -> tuple[Values, Values]:
            totals, ends = carried
            step, inputs = self.loop.step, [*constants, *state]
            changes = composite.pullback(step, inputs, wanted, wanted[fixed:])(list(ends))
            added = [total + change for total, change in zip(totals, changes, strict=False)]
            return added, list(changes[len(totals) :])

        reversal = Reversal(lambda state: [*self.loop.step(*constants, *state)], start, _while_loop)
        zeros: Values = [types.zeros(jax.typeof(value)) for value in chosen(constants, wanted)]
        given: Values = list(operands[len(wanted) :])
        totals, starts = reversal.fold(visit, (zeros, given))
        return [*totals, *starts]

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        count = len(self.wanted)
        if not any(mapped[:count]):
            return super().batch(quick, axis, inputs, mapped)
        # Mapped as they stand, the sweeps would select between whole tapes in every iteration.
        wider = [a or b for a, b in zip(mapped, self.wanted, strict=False)]
        wider += [True] * (len(inputs) - count)
        inputs = lanes.repeated(inputs, mapped, wider, axis)
        plain = jaxprs.trace(self.loop.as_while, *quick.in_avals[:count])
        outputs = versions.batched(plain, axis, wider[:count])[1]
        loop, primals, _ = self.loop.over_lanes(
            axis, inputs[:count], wider[:count], outputs, self.has_effects
        )
        results = dataclasses.replace(self, loop=loop)(*primals, *inputs[count:])
        return results, [True] * len(results)


PRIMITIVES = LOOP, Linear.primitive, _Cotangent.primitive
