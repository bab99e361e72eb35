"""The reverse sweep."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from converter.kernels.analysis.reductions import reduction_of
from converter.kernels.gradients import adjoints
from converter.kernels.gradients.adjoints import Adjoint
from converter.kernels.gradients.checkpoints import Checkpoints
from converter.kernels.gradients.counts import count_of
from converter.kernels.gradients.forward import Forward
from converter.kernels.gradients.linearity import Linear
from converter.kernels.gradients.plans import Budget, Plan
from converter.kernels.gradients.shadows import Shadows
from converter.kernels.gradients.tapes import Tapes
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Block, Branch, Loop, Node, Operation, Value, users_in

Sums = dict[Value, Adjoint]
#: Independent iterations run side by side, and each has this part of the budget.
_SIDE_BY_SIDE = 16


class Program(NamedTuple):
    build: Builder
    linear: Linear
    shadows: Shadows


class Sweeps:
    """Runs a block forward, with tapes of its own. `block` then reverses it."""

    def __init__(
        self,
        program: Program,
        root: Block,
        known: Mapping[Value, Value],
        skipped: Collection[Node],
        budget: Budget,
    ) -> None:
        self._program, (build, self._linear, self._shadows) = program, program
        self._build, self._plan = build, (plan := Plan(self._linear, root, skipped, budget))
        self._kept, self._tapes = plan.kept, Tapes(build, plan)
        self._checkpoints = {x: Checkpoints(build, plan, self._tapes, x) for x in plan.segments}
        hoisted = {x: build.allocate(x.shape, x.dtype) for x in plan.hoisted}
        forward = self._forward({**known, **hoisted}, ())
        forward.block(root)
        own = {x: forward.get(x) for node in root.nodes for x in node.outputs}
        self._primals = Copier(build, {**known, **hoisted, **own})
        self._get = self._primals.get

    def _forward(self, known: Mapping[Value, Value], needless: Collection[Node]) -> Forward:
        skipped = {*self._plan.skipped, *needless}
        return Forward(self._build, self._plan, self._tapes, known, skipped, self._checkpoints)

    def block(self, block: Block, ends: Sequence[Adjoint | None]) -> Sums:
        """From the adjoints of its results, those of its state and of the scalars outside it."""
        sums: Sums = {}
        for value, end in zip(block.results, ends, strict=True):
            self._add(sums, value, end)
        for node in reversed(block.nodes):
            self._build.origin = node.origin
            self._recall(self._kept.due.get(node, ()))
            if node not in self._kept.busy:
                continue
            for buffer in node.uses():
                if buffer.shape and buffer in self._linear.values and buffer.depth == block.depth:
                    self._shadows.of(buffer, node)
            self._restore(node)
            outputs = [sums.pop(value, None) for value in node.outputs]
            for value, adjoint in self._node(node, outputs):
                self._add(sums, value, adjoint)
            if node.blocks:
                self._restore(node)
        return sums

    def _add(self, sums: Sums, value: Value, adjoint: Adjoint | None) -> None:
        if adjoint and value in self._linear.values and not value.shape:
            sums[value] = adjoints.plus(self._build, sums.get(value), adjoint)

    def _recall(self, values: Sequence[Value]) -> None:
        for value in values:
            if value.maker and value in self._kept.recomputed:
                (self._primals.replaced[value],) = self._primals.node(value.maker)
            else:
                self._primals.replaced[value] = self._tapes.get(value)

    def _restore(self, key: Node | Block) -> None:
        for undo in self._kept.undone_at.get(key, ()):
            self._tapes.restore(undo, self._get)

    def _node(self, node: Node, ends: list[Adjoint | None]) -> list[tuple[Value, Adjoint | None]]:
        if isinstance(node, Loop):
            return self._loop(node, ends)
        if isinstance(node, Branch):
            return self._branch(node, ends)
        assert isinstance(node, Operation)
        if node not in self._linear.nodes:
            return []
        if node.name == "store":
            return [(node.inputs[1], self._shadows.take(node, self._get))]
        if node.name == "load":
            self._shadows.add(node, ends[0], self._get)
        elif node.name == "gemm":
            self._shadows.multiply(node, self._get)
        elif ends[0]:
            return list(self._operation(node, ends[0]))
        return []

    def _operation(self, node: Operation, end: Adjoint) -> Iterator[tuple[Value, Adjoint]]:
        build, name = self._build, node.name
        for position, value in enumerate(node.inputs):
            if value not in self._linear.values:
                continue
            if name in ("mul", "div"):
                yield value, adjoints.scaled(build, name, end, self._get(node.inputs[1 - position]))
            elif name == "select_n":
                test = self._get(node.inputs[0])
                test = test if position == 2 else build.apply("not", test)
                yield value, adjoints.only_if(build, test, end)
            elif name == "convert":
                yield value, end._replace(value=build.convert(end.value, value.dtype), item=None)
            elif name == "neg" or name == "sub" and position:
                yield value, end._replace(value=build.apply("neg", end.value), item=None)
            else:
                yield value, end

    def _outer_tangents(self, node: Node) -> list[Value]:
        used = dict.fromkeys(value for block in node.blocks for value in block.uses())
        return [value for value in used if value in self._linear.values and not value.shape]

    def _of(self, sums: Sums, value: Value) -> Adjoint:
        return sums.get(value) or adjoints.nothing(self._build, value.dtype)

    def _branch(
        self, branch: Branch, ends: list[Adjoint | None]
    ) -> list[tuple[Value, Adjoint | None]]:
        build, outer, test = self._build, self._outer_tangents(branch), self._get(branch.inputs[0])

        def side(block: Block) -> list[Value]:
            sums = self.block(block, ends)
            return adjoints.flat([self._of(sums, value) for value in outer])

        if test.constant is not None:
            results = side(branch.blocks[0 if test.constant else 1])
        else:
            then, otherwise = branch.blocks
            results = build.place(build.branch(test, [lambda: side(then), lambda: side(otherwise)]))
        return list(zip(outer, adjoints.paired(results, False), strict=True))

    def _loop(self, loop: Loop, ends: list[Adjoint | None]) -> list[tuple[Value, Adjoint | None]]:
        build, tapes, count = self._build, self._tapes, self._get(count_of(loop))
        outer, users = self._outer_tangents(loop), users_in(loop.body)
        slots = [at for at, value in enumerate(loop.state) if value in self._linear.values]
        unread = [at for at in slots if not users[loop.state[at]]]
        # The adjoint of a running sum is the same in each iteration.
        carried = [
            at
            for at in slots
            if at not in unread
            if reduction_of(loop.body, loop.state[at], loop.following[at]) != "add"
        ]
        is_in_any_order = loop in self._linear.independent and not (
            carried or tapes.stacks_in(loop.body) or self._undoes_hoisted(loop)
        )
        height = None
        if loop in self._plan.stacks:
            tapes.set_height(loop, height := build.apply("sub", tapes.height(loop), count))

        def iteration(counter: Value, state: list[Value]) -> list[Value]:
            given, seeds = adjoints.paired(state, False), list(ends)
            for at, adjoint in zip(carried, given, strict=False):
                seeds[at] = adjoint
            is_last = build.apply("eq", build.plus(counter, 1), count)
            for at in unread:
                seeds[at] = (end := ends[at]) and adjoints.only_if(build, is_last, end)
            sums = self._iteration(loop, counter, [None, *seeds])
            totals = adjoints.paired(state[2 * len(carried) :], True)
            for at, value in enumerate(outer):
                own = self._of(sums, value)
                own = Adjoint(adjoints.number(build, own), own.is_reached, True)
                totals[at] = adjoints.plus(build, totals[at], own)
            return adjoints.flat([*(self._of(sums, loop.state[at]) for at in carried), *totals])

        def span(first: Value, length: Value, state: list[Value]) -> list[Value]:
            def body(step: Value, state: list[Value]) -> list[Value]:
                row = step if is_in_any_order else build.apply("sub", build.plus(length, -1), step)
                with tapes.at([build.apply("add", height, row)] if height else [*tapes.row, row]):
                    return iteration(build.apply("add", first, row), state)

            build.origin = loop.origin and loop.origin._replace(is_independent=False)
            copy = build.repeat(length, state, body)
            copy.is_rare = loop.is_rare
            return build.place(copy)

        start = [ends[at] or self._of({}, loop.state[at]) for at in carried]
        state = adjoints.flat([*start, *(self._of({}, value) for value in outer)])
        if checkpoints := self._checkpoints.get(loop):
            forward = self._forward(self._primals.replaced, checkpoints.needless)
            state = checkpoints.reverse(forward, span, state)
        else:
            state = span(build.index(0), build.clamped(count, 0, loop.trips.high), state)
        firsts, is_idle = list(ends), build.apply("eq", count, build.index(0))
        for at, adjoint in zip(carried, adjoints.paired(state, False), strict=False):
            firsts[at] = adjoint
        for at in unread:
            firsts[at] = (end := ends[at]) and adjoints.only_if(build, is_idle, end)
        totals = adjoints.paired(state[2 * len(carried) :], True)
        return [*zip(loop.initial, firsts, strict=True), *zip(outer, totals, strict=True)]

    def _undoes_hoisted(self, loop: Loop) -> bool:
        """Its iterations then share a buffer that each had for itself."""
        return any(x.maker and self._kept.order.is_in(x.maker, loop) for x in self._plan.hoisted)

    def _iteration(self, loop: Loop, counter: Value, ends: list[Adjoint | None]) -> Sums:
        assert loop.counter is not None
        self._primals.replaced[loop.counter] = counter
        if loop not in self._kept.rerun:
            return self.block(loop.body, ends)
        state = {x: self._build.constant(0, x.dtype) for x in loop.state}
        state |= {x: self._tapes.get(x) for x in loop.state if self._tapes.holds(x)}
        others = set(loop.uses()) - self._linear.values
        others -= {undo.buffer for undo in self._kept.undone if undo.node is loop}
        writes = (x for x in loop.body.walk() if x.has_effects and not x.blocks)
        skipped = {*self._plan.skipped, *(x for x in writes if x.inputs[0] in others)}
        budget = self._plan.budget
        if loop in self._linear.independent:
            budget = budget._replace(usual=max(budget.usual // _SIDE_BY_SIDE, 1))
        self._restore(loop.body)
        known = self._primals.replaced | state
        sums = Sweeps(self._program, loop.body, known, skipped, budget).block(loop.body, ends)
        self._restore(loop.body)
        return sums
