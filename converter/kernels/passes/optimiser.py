"""Optimises a nest. Ranges are found from the outside in, and loops replaced inside out."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Loop, Node, Value, conjuncts, prune, users_in
from converter.kernels.passes import counting
from converter.kernels.passes.predicating import Flattener
from converter.kernels.passes.promoting import Promotion

#: A short loop inside another is unrolled, so that the outer one can be vectorised.
_MOST_UNROLLED_TRIPS, _MOST_UNROLLED_NODES = 7, 400


class Optimiser(Flattener):
    def __init__(self, build: Builder, budget: int) -> None:
        super().__init__(build, budget)
        self._loops_around = 0

    def finished(self, loop: Loop) -> list[Value]:
        """Place a loop that is as simple as it can be."""
        return self.build.place(loop)

    def loop(self, loop: Loop) -> list[Value]:
        build = self.build
        trips, starts, *initial = self.all(loop.inputs)
        entry = starts
        if loop.origin and loop.origin.is_independent and loop.runs_to_the_end and trips.low > 0:
            loop = self._after_shared_work(loop)
        count = None if loop.counter else counting.count_of(build, loop, self.get)
        if count:
            trips, starts = count.trips, count.starts
        is_counted = bool(count or loop.counter)
        if is_counted and starts.constant is None:
            trips, starts = build.select(starts, trips, build.index(0)), build.true
        if starts.equals(False) or is_counted and trips.high <= 0:
            return initial
        steps = counting.steps_of(loop)

        def body(counter: Value | None, state: list[Value]) -> list[Value]:
            build.facts.assume(entry, True)
            state = list(state)
            for slot, value in enumerate(loop.state):
                if counter and value in steps:
                    moved = build.times(build.convert(counter, value.dtype), steps[value])
                    state[slot] = build.apply("add", initial[slot], moved)
            self._loops_around += 1
            goes_on, *following = self.iteration(loop, counter, state)
            self._loops_around -= 1
            if count:
                others = [test for test in conjuncts(loop.goes_on) if test is not count.test]
                goes_on = build.all_of(self.all(others))
            return [goes_on, *following]

        return self._improved(build.loop(trips if is_counted else None, starts, initial, body))

    def _after_shared_work(self, loop: Loop) -> Loop:
        """Does once what each iteration would do alike, as the lanes of a `vmap` often do."""
        own, rest = {loop.counter, *loop.state}, list[Node]()
        for node in itertools.takewhile(lambda x: not x.has_effects, loop.body.nodes):
            if own.isdisjoint(node.uses()):
                self.build.origin = node.origin
                self.replaced.update(zip(node.outputs, self.node(node), strict=True))
            else:
                own.update(node.outputs)
                rest.append(node)
        self.build.origin = loop.origin
        rest += itertools.dropwhile(lambda x: not x.has_effects, loop.body.nodes)
        return dataclasses.replace(loop, blocks=[dataclasses.replace(loop.body, nodes=rest)])

    def _improved(self, loop: Loop) -> list[Value]:
        prune(loop.body)
        if not loop.state and not loop.has_effects:
            return []
        if fixed := _unchanged_slots(loop):
            return self._without(loop, fixed)
        if self._is_short(loop):
            state = loop.initial
            for number in range(loop.trips.low):
                copier = Flattener(self.build, self.budget)
                state = copier.iteration(loop, self.build.index(number), state)[1:]
            return state
        if promotion := Promotion.of(self.build, loop):
            return promotion.results(self._improved(promotion.promoted))
        return self.finished(loop)

    def _is_short(self, loop: Loop) -> bool:
        if not (self._loops_around and loop.runs_to_the_end and loop.trips.constant is not None):
            return False
        nodes = list(loop.body.walk())
        if any(isinstance(node, Loop) for node in nodes):
            return False
        trips = loop.trips.low
        return trips <= _MOST_UNROLLED_TRIPS and trips * len(nodes) <= _MOST_UNROLLED_NODES

    def _without(self, loop: Loop, fixed: list[int]) -> list[Value]:
        """The loop, with the state that it never changes read from outside."""
        slots = [slot for slot in range(len(loop.state)) if slot not in fixed]

        def merged(changing: Sequence[Value]) -> list[Value]:
            given = dict(zip(slots, changing, strict=True))
            return [given.get(slot, value) for slot, value in enumerate(loop.initial)]

        def body(counter: Value | None, state: list[Value]) -> list[Value]:
            copier = Flattener(self.build, self.budget)
            goes_on, *following = copier.iteration(loop, counter, merged(state))
            return [goes_on, *(following[slot] for slot in slots)]

        initial = [loop.initial[slot] for slot in slots]
        smaller = self.build.loop(loop.counter and loop.trips, loop.starts, initial, body)
        return merged(self._improved(smaller))


def _unchanged_slots(loop: Loop) -> list[int]:
    users = users_in(loop.body)
    return [
        slot
        for slot, (before, after) in enumerate(zip(loop.state, loop.following, strict=True))
        if after is before or after is loop.initial[slot] and users[before]
    ]
