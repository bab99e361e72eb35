"""Replaces loops by array operations, for gradients and for the programs that XLA runs."""

from __future__ import annotations

import functools

from converter.frameworks.jax.optimising.lifting import Lifter
from converter.frameworks.jax.optimising.policy import Policy
from converter.frameworks.jax.optimising.vectorising import Vectoriser
from converter.kernels.analysis.recurrences import Recurrence, plan_of
from converter.kernels.analysis.windows import stride_of
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Block, Branch, Loop, Operation, Value, kind_of, prune
from converter.kernels.passes.optimiser import Optimiser
from converter.kernels.passes.predicating import Flattener

#: The work that the lanes may do in vain for a branch that they do not take.
_BRANCH_BUDGET_FOR_LANES = 1024
_MOST_LANES = 2**30


class Widener(Optimiser):
    def __init__(self, lifter: Lifter, policy: Policy) -> None:
        super().__init__(lifter.build, policy.branch_budget)
        self._lifter, self._policy = lifter, policy

    def finished(self, loop: Loop) -> list[Value]:
        return loop.runs_to_the_end and self._vectorised(loop) or self.build.place(loop)

    def _again(self, loop: Loop, copier: Copier, trips: Value | None = None) -> Loop:
        """A copy of a loop that is not placed, perhaps with fewer iterations."""
        body = functools.partial(copier.iteration, loop)
        copy = self.build.loop(
            trips or loop.counter and loop.trips, loop.starts, loop.initial, body
        )
        prune(copy.body)
        return copy

    def _vectorised(self, loop: Loop) -> list[Value] | None:
        build, policy, nodes = self.build, self._policy, list(loop.body.walk())
        assert loop.counter is not None
        if loop.counter.high + 1 < policy.fewest_lanes or any(type(n) is Loop for n in nodes):
            return None
        flat = loop
        if policy.is_final and any(isinstance(node, Branch) for node in nodes):
            flat = self._again(loop, Flattener(build, _BRANCH_BUDGET_FOR_LANES))
        if loop.trips.constant is not None:
            plan = self._plan(flat)
            return None if plan is None else self._in_known_length(flat, plan)
        if not policy.is_final:
            return None
        flat = self._within_its_arrays(flat)
        plan = self._plan(flat)
        return None if plan is None else self._in_unknown_length(loop, flat, plan)

    def _plan(self, loop: Loop) -> Recurrence | None:
        is_declared = bool(loop.origin and loop.origin.is_independent)
        plan = plan_of(loop, is_declared and self._policy.is_final)
        if plan and not self._policy.is_final:
            # A chain of maxima shares a gradient among equal items in another way.
            for slot, name in plan.reductions.items():
                if name in ("min", "max") and kind_of(loop.state[slot].dtype) == "f":
                    return None
        return plan

    def _trial(self, loop: Loop, plan: Recurrence, lanes: int) -> Block:
        with self.build.block() as block:
            vectoriser = Vectoriser(self._lifter, loop, plan, self.build.index(0), lanes)
            block.results = vectoriser.run(loop.initial)
        return prune(block)

    def _in_known_length(self, loop: Loop, plan: Recurrence) -> list[Value] | None:
        build, policy, trips = self.build, self._policy, loop.trips.low
        whole = self._trial(loop, plan, tried := min(trips, _MOST_LANES))
        lanes = policy.lanes_that_fit(whole, tried)
        if lanes < policy.fewest_lanes or policy.is_slower(whole):
            return None
        if lanes == trips:
            return Copier(build).block(whole)
        # Equal parts leave few iterations over.
        lanes = trips // -(-trips // lanes)
        state, done = self._in_parts(loop, plan, lanes, build.index(0), loop.initial)
        return state if done.low == trips else self._rest(loop, done, state)

    def _in_unknown_length(self, loop: Loop, part: Loop, plan: Recurrence) -> list[Value] | None:
        """`part` is the iterations of `loop` that `plan` holds for."""
        assert part.counter is not None
        policy = self._policy
        widths = policy.lanes_for_unknown_length(part.counter.high + 1)
        if not widths:
            return None
        trial = self._trial(part, plan, widths[0])
        names = {node.name for node in trial.nodes if isinstance(node, Operation)}
        # Such a loop is often a short row of a sparse matrix.
        if policy.is_slower(trial) or policy.is_cpu and "gather" in names:
            return None
        if policy.lanes_that_fit(trial, widths[0]) < widths[0]:
            return None
        state, done = loop.initial, self.build.index(0)
        for lanes in widths:
            state, done = self._in_parts(part, plan, lanes, done, state)
        return self._rest(loop, done, state)

    def _in_parts(
        self, loop: Loop, plan: Recurrence, lanes: int, done: Value, state: list[Value]
    ) -> tuple[list[Value], Value]:
        """Run on from iteration `done`, `lanes` at a time. Also gives how many are then done."""
        build = self.build
        parts = build.apply("div", build.apply("sub", loop.trips, done), build.index(lanes))

        def body(counter: Value | None, before: list[Value]) -> list[Value]:
            assert counter is not None
            first = build.apply("add", done, build.times(counter, lanes))
            return [build.true, *Vectoriser(self._lifter, loop, plan, first, lanes).run(before)]

        state = build.place(build.loop(parts, build.true, state, body))
        return state, build.apply("add", done, build.times(parts, lanes))

    def _rest(self, loop: Loop, done: Value, state: list[Value]) -> list[Value]:
        build = self.build

        def body(counter: Value | None, before: list[Value]) -> list[Value]:
            assert counter is not None
            return Copier(build).iteration(loop, build.apply("add", done, counter), before)

        trips = build.apply("sub", loop.trips, done)
        return build.place(build.loop(trips, build.true, state, body))

    def _within_its_arrays(self, loop: Loop) -> Loop:
        """The first iterations of a loop, for as long as its moving indices stay in bounds."""
        # First few enough that no index overflows, so that the indices have forms.
        for find in (lambda _: _MOST_LANES, _iterations_in_bounds):
            assert loop.counter is not None
            if 0 < (most := find(loop)) <= loop.counter.high:
                trips = self.build.apply("min", loop.trips, self.build.index(most))
                loop = self._again(loop, Flattener(self.build, self.budget), trips)
        return loop


def _iterations_in_bounds(loop: Loop) -> int:
    most = _MOST_LANES
    for node in loop.body.nodes:
        if isinstance(node, Operation) and node.name in ("read", "write"):
            shape = node.inputs[0].shape
            for start, size, extent in zip(node.starts, node.sizes, shape, strict=True):
                stride = stride_of(loop, start) or 0
                if stride > 0 and len(start.form.terms) == 1:
                    most = min(most, (extent - size - start.form.constant) // stride + 1)
    return most
