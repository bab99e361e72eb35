"""The last pass, over the loops that stay sequential."""

from __future__ import annotations

import functools

from converter.backends.jax.optimising.builder import Builder
from converter.backends.jax.optimising.copying import Copier
from converter.backends.jax.optimising.graph import (
    Block,
    Branch,
    Loop,
    Node,
    Operation,
    Value,
    kind_of,
    prune,
    users_in,
)
from converter.backends.jax.optimising.predicating import LARGEST_SELECTED

#: XLA stores a loop's whole state after each iteration, which costs as much as a small body.
_UNROLL, _LARGEST_UNROLLED_BODY, _FEWEST_UNROLLED_TRIPS = 4, 40, 64


class Finisher(Copier):
    def __init__(self, build: Builder, unrolls: bool) -> None:
        super().__init__(build)
        self._unrolls = unrolls
        self._overwritten: set[Node] = set()

    def block(self, block: Block) -> list[Value]:
        self._overwritten.update(_overwritten_writes(block))
        return super().block(block)

    def operation(self, node: Operation, inputs: list[Value]) -> Value:
        return inputs[0] if node in self._overwritten else super().operation(node, inputs)

    def branch(self, branch: Branch) -> list[Value]:
        """XLA copies the arrays that a branch updates, but not those of a loop that runs once."""
        build, test = self.build, self.get(branch.inputs[0])
        arrays = _updated_arrays(branch)
        if not arrays or test.constant is not None:
            return super().branch(branch)
        sides = list(zip(branch.blocks, [test, build.apply("not", test)], strict=True))
        idle = next((side for side in branch.blocks if not side.nodes), None)
        state = [build.full(0, value.shape, value.dtype) for value in branch.outputs]
        for slot, value in (dict(enumerate(idle.results)) if idle else arrays).items():
            state[slot] = self.get(value)
        before = {array: self.get(array) for array in arrays.values()}

        def body(side: Block, _: Value | None, given: list[Value]) -> list[Value]:
            self.replaced.update({array: given[slot] for slot, array in arrays.items()})
            return [build.false, *self.block(side)]

        for side, is_taken in sides:
            if side is not idle:
                state = build.place(
                    build.loop(None, is_taken, state, functools.partial(body, side))
                )
        self.replaced.update(before)
        return state

    def loop(self, loop: Loop) -> list[Value]:
        if not (self._unrolls and _gains_from_unrolling(loop)):
            return super().loop(loop)
        build, (trips, _, *state) = self.build, self.all(loop.inputs)
        rounds = build.apply("div", trips, build.index(_UNROLL))
        done = build.times(rounds, _UNROLL)

        def several(counter: Value | None, state: list[Value]) -> list[Value]:
            assert counter is not None
            for offset in range(_UNROLL):
                number = build.plus(build.times(counter, _UNROLL), offset)
                state = self.iteration(loop, number, state)[1:]
            return [build.true, *state]

        def one(counter: Value | None, state: list[Value]) -> list[Value]:
            assert counter is not None
            return self.iteration(loop, build.apply("add", done, counter), state)

        unrolled = build.loop(rounds, build.true, state, several)
        prune(unrolled.body)
        state, left = build.place(unrolled), build.apply("sub", trips, done)
        return state if left.equals(0) else build.place(build.loop(left, build.true, state, one))


def _gains_from_unrolling(loop: Loop) -> bool:
    nodes = loop.body.nodes
    return (
        loop.runs_to_the_end
        and loop.trips.high >= _FEWEST_UNROLLED_TRIPS
        and len(nodes) <= _LARGEST_UNROLLED_BODY
        and all(
            isinstance(n, Operation) and (n.name == "write" or n.output.size == 1) for n in nodes
        )
    )


def _overwritten_writes(block: Block) -> list[Node]:
    """The writes that nothing sees before the next one replaces the same window."""
    writes = [node for node in block.nodes if isinstance(node, Operation) and node.name == "write"]
    users = users_in(block) if len(writes) > 1 else {}
    return [
        earlier
        for later in writes
        if (earlier := later.inputs[0].maker) in writes
        and earlier is not None
        and users[earlier.output] == [later]
        and (earlier.starts, earlier.sizes) == (later.starts, later.sizes)
    ]


def _updated_arrays(branch: Branch) -> dict[int, Value]:
    """The results that are, on both sides, versions of one large array from outside."""
    arrays: dict[int, Value] = {}
    if any(kind_of(output.dtype) not in "biufc" for output in branch.outputs):
        return arrays
    for slot, output in enumerate(branch.outputs):
        first, second = (_original(side, side.results[slot]) for side in branch.blocks)
        is_outer = first is second and first.depth <= output.depth
        if is_outer and output.size > LARGEST_SELECTED and first not in arrays.values():
            arrays[slot] = first
    return arrays


def _original(block: Block, value: Value) -> Value:
    for node in reversed(block.nodes):
        if value not in node.outputs:
            continue
        if isinstance(node, Loop):
            value = node.initial[node.outputs.index(value)]
        elif isinstance(node, Branch):
            value = _updated_arrays(node).get(node.outputs.index(value), value)
        elif written := value.made_by("write"):
            value = written[0]
    return value
