"""The forward sweep: the program without its tangents, and with its writes to the tapes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from converter.kernels.gradients.checkpoints import Checkpoints
from converter.kernels.gradients.linearity import Linear
from converter.kernels.gradients.plans import Plan
from converter.kernels.gradients.tapes import Tapes
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value


class Primal(Copier):
    """Each tangent becomes a zero that nothing needs."""

    def __init__(
        self,
        build: Builder,
        linear: Linear,
        known: Mapping[Value, Value],
        skipped: Collection[Node],
    ) -> None:
        super().__init__(build, known)
        self._linear, self._skipped = linear, skipped

    def get(self, value: Value) -> Value:
        is_tangent = value in self._linear.values
        return self.build.constant(0, value.dtype) if is_tangent else super().get(value)

    def node(self, node: Node) -> list[Value]:
        is_linear = isinstance(node, Operation) and not self._linear.values.isdisjoint(
            [*node.inputs, *node.outputs]
        )
        return node.outputs if is_linear or node in self._skipped else super().node(node)


class Forward(Primal):
    def __init__(
        self,
        build: Builder,
        plan: Plan,
        tapes: Tapes,
        known: Mapping[Value, Value],
        skipped: Collection[Node],
        checkpoints: Mapping[Loop, Checkpoints],
    ) -> None:
        super().__init__(build, plan.kept.linear, known, skipped)
        self._plan, self._tapes, self._checkpoints = plan, tapes, checkpoints

    def node(self, node: Node) -> list[Value]:
        if node.outputs and node.outputs[0] in self._plan.hoisted:
            return self.all(node.outputs)
        self._save(node)
        outputs = super().node(node)
        self._put(node.outputs, outputs)
        return outputs

    def _save(self, key: Node | Block) -> None:
        for undo in self._plan.kept.undone_at.get(key, ()):
            self._tapes.save(undo, self.get)

    def _put(self, values: Sequence[Value], copies: Sequence[Value]) -> None:
        for value, copy in zip(values, copies, strict=True):
            if self._tapes.holds(value):
                self._tapes.put(value, copy)

    def iteration(self, loop: Loop, counter: Value | None, state: Sequence[Value]) -> list[Value]:
        """At the row that the tapes have been given."""
        self._put(loop.state, state)
        self._save(loop.body)
        if loop in self._plan.kept.rerun:
            plain = Primal(self.build, self._linear, self.replaced, self._skipped)
            return plain.iteration(loop, counter, state)
        return super().iteration(loop, counter, state)

    def loop(self, loop: Loop) -> list[Value]:
        build, tapes = self.build, self._tapes
        trips, _, *initial = self.all(loop.inputs)
        if loop in self._checkpoints:
            return self._checkpoints[loop].run_first(self, initial)
        height = tapes.height(loop) if loop in self._plan.stacks else None
        if height and self._plan.stacks[loop]:
            room = build.apply("sub", build.index(self._plan.rows[loop.body][0]), height)
            trips = build.apply("min", trips, room)

        def body(counter: Value | None, state: list[Value]) -> list[Value]:
            assert counter is not None
            row = [build.apply("add", height, counter)] if height else [*tapes.row, counter]
            with tapes.at(row):
                return self.iteration(loop, counter, state)

        copy = build.loop(trips, build.true, initial, body)
        copy.is_rare = loop.is_rare
        outputs = build.place(copy)
        if height:
            count = trips if loop.runs_to_the_end else outputs[-1]
            tapes.set_height(loop, build.apply("add", height, count))
            if self._plan.stacks[loop]:
                build.check(build.apply("le", room, count), (), list)
        return outputs
