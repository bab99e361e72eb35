"""Rewrites a loop whose iterations add to the same items, so that threads can share it."""

from __future__ import annotations

import functools
from collections.abc import Callable

from converter.kernels.analysis import costs, schedule
from converter.kernels.analysis.independence import (
    are_apart,
    independence_of,
    place_of,
    running_nodes,
    shared_accesses,
)
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Loop, Node, Operation, Value

#: Iterations that are this far apart share no item of a stencil.
_REACH = 8
#: How many times faster vectors are taken to be, and the work over that of keeping the copies.
_IN_VECTORS, _OVER_COPIES = 6, 4
_MOST_STRIPS = 64


class Separator(Copier):
    def loop(self, loop: Loop) -> list[Value]:
        work = costs.as_scalars(loop) / _IN_VECTORS
        if loop.trips.constant is None or not loop.runs_to_the_end:
            return super().loop(loop)
        found, plain = independence_of(loop), Copier(self.build, self.replaced)
        if found.obstacle or len(found.reductions) < len(loop.state):
            return super().loop(loop)
        if not found.sums or work < schedule.WORTH_THREADS:
            return plain.loop(loop)
        if loop.trips.low >= 4 * _REACH and all(_are_near(loop, x) for x in found.sums.values()):
            return self._in_strips(loop)
        accesses = shared_accesses(list(running_nodes(loop.body)), loop.body.depth)
        affordable = work / _OVER_COPIES / sum(buffer.size for buffer in found.sums)
        count = next((n for n in (16, 8, 4, 2) if n <= min(affordable, loop.trips.low)), 0)
        if count and all(accesses[x] == additions for x, additions in found.sums.items()):
            return self._with_copies(loop, found.sums, count)
        return super().loop(loop)

    def _part(
        self, loop: Loop, copier: Copier, first: Value, length: int, state: list[Value]
    ) -> list[Value]:
        build = self.build

        def body(step: Value, state: list[Value]) -> list[Value]:
            counter = build.convert(build.apply("add", first, step), loop.trips.dtype)
            return copier.iteration(loop, counter, state)[1:]

        left = build.apply("sub", build.index(loop.trips.low), first)
        build.origin = loop.origin
        return build.place(build.repeat(build.clamped(left, 0, length), state, body))

    def _in_strips(self, loop: Loop) -> list[Value]:
        """First the even strips, and then the odd ones."""
        build, trips = self.build, loop.trips.low
        has_loops = any(isinstance(node, Loop) for node in loop.body.walk())
        unit = _REACH if has_loops or trips < 2048 else 512
        length = -(-trips // (_MOST_STRIPS * unit)) * unit

        def strip(colour: Value, number: Value, state: list[Value]) -> list[Value]:
            first = build.times(build.apply("add", build.times(number, 2), colour), length)
            return self._part(loop, Copier(build, self.replaced), first, length, state)

        def phase(colour: Value, state: list[Value]) -> list[Value]:
            pairs = -(-trips // (2 * length))
            return build.place(build.repeat(pairs, state, functools.partial(strip, colour)))

        return build.place(build.repeat(2, self.all(loop.initial), phase))

    def _with_copies(
        self, loop: Loop, sums: dict[Value, list[Operation]], count: int
    ) -> list[Value]:
        """Each part adds to copies of its own, which are then summed in order."""
        build, length = self.build, -(-loop.trips.low // count)
        copies = {x: build.allocate((count, x.size), x.dtype) for x in sums}
        dtypes = {x: additions[0].inputs[1].dtype for x, additions in sums.items()}
        sizes = {x: x.bytes // dtypes[x].itemsize for x in sums}

        def each_item(buffer: Value, action: Callable[[Value], None]) -> None:
            def step(at: Value, state: list[Value]) -> list[Value]:
                action(at)
                return state

            build.origin = None
            build.place(build.repeat(sizes[buffer], [], step))

        def clear(buffer: Value, part: Value, at: Value) -> None:
            zero = build.constant(-0.0, dtypes[buffer])
            build.store(copies[buffer], zero, [part, at], (count, sizes[buffer]))

        def add_up(buffer: Value, at: Value) -> None:
            shape, dtype = (count, sizes[buffer]), dtypes[buffer]
            parts = [
                build.load(copies[buffer], [build.index(n), at], shape, dtype) for n in range(count)
            ]
            total = functools.reduce(functools.partial(build.apply, "add"), parts)
            build.add_to(self.get(buffer), total, [at], shape[1:])

        def body(part: Value, state: list[Value]) -> list[Value]:
            for buffer in sums:
                each_item(buffer, functools.partial(clear, buffer, part))
            copier = _Redirected(self, copies, part, count)
            return self._part(loop, copier, build.times(part, length), length, state)

        outputs = build.place(build.repeat(count, self.all(loop.initial), body))
        for buffer in sums:
            each_item(buffer, functools.partial(add_up, buffer))
        return outputs


class _Redirected(Copier):
    def __init__(self, outer: Copier, copies: dict[Value, Value], part: Value, count: int) -> None:
        super().__init__(outer.build, outer.replaced)
        self._copies, self._part, self._count = copies, part, count

    def node(self, node: Node) -> list[Value]:
        if not (
            isinstance(node, Operation) and node.has_effects and node.inputs[0] in self._copies
        ):
            return super().node(node)
        item, *index = self.all(node.inputs[1:])
        shape = self._count, *node.params["shape"]
        self.build.add_to(self._copies[node.inputs[0]], item, [self._part, *index], shape)
        return []


def _are_near(loop: Loop, additions: list[Operation]) -> bool:
    keeps_axes = len({node.params["shape"] for node in additions}) == 1
    places = {place_of(node, keeps_axes) for node in additions}
    return all(are_apart(loop, late, early, _REACH) for late in places for early in places)
