"""Carries the one item that a loop keeps updating, in place of its array: `out[i] += ...`."""

from __future__ import annotations

from functools import partial

from converter.kernels.analysis.windows import Accesses
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.graph import Check, Loop, Node, Operation, Value


def _fixed_window(loop: Loop, slot: int) -> Accesses | None:
    accesses = Accesses.of(loop, slot)
    if accesses is None:
        return None
    write = accesses.writes[0]
    if any(start.depth >= loop.state[slot].depth for start in write.starts):
        return None
    for node in accesses.nodes:
        if not node.has_window_of(write):
            if node.name == "write" or not accesses.are_apart(node, write):
                return None
    return accesses


class Promotion(Copier):
    """`promoted` is the new loop. `results` puts its items back into their arrays."""

    def __init__(self, build: Builder, original: Loop, found: dict[int, Accesses]) -> None:
        super().__init__(build)
        self._original = original
        self._windows = {slot: accesses.writes[0] for slot, accesses in found.items()}
        self._slots = {node: slot for slot, accesses in found.items() for node in accesses.nodes}
        self._versions = {
            write.output: slot for write, slot in self._slots.items() if write.name == "write"
        }
        self._versions |= {original.state[slot]: slot for slot in found}
        initial = list(original.initial)
        for slot, write in self._windows.items():
            initial[slot] = build.read(initial[slot], write.starts, write.sizes)
        trips, body = original.counter and original.trips, partial(self.iteration, original)
        self.promoted = build.loop(trips, original.starts, initial, body)

    @staticmethod
    def of(build: Builder, loop: Loop) -> Promotion | None:
        slots = range(len(loop.state))
        found = {slot: accesses for slot in slots if (accesses := _fixed_window(loop, slot))}
        return Promotion(build, loop, found) if found else None

    def node(self, node: Node) -> list[Value]:
        if not isinstance(node, Check):
            return super().node(node)

        def left() -> list[Value]:
            pairs = zip(node.blocks[0].results, self.block(node.blocks[0]), strict=True)
            return [
                self._put_back(self._versions[x], new) if x in self._versions else new
                for x, new in pairs
            ]

        self.build.check(self.get(node.inputs[0]), node.places, left)
        return []

    def _put_back(self, slot: int, item: Value) -> Value:
        write = self._windows[slot]
        return self.build.write(self._original.initial[slot], item, write.starts, write.sizes)

    def operation(self, node: Operation, inputs: list[Value]) -> Value:
        if (slot := self._slots.get(node)) is None:
            return super().operation(node, inputs)
        # The item has replaced each version of the array.
        if node.has_window_of(self._windows[slot]):
            return inputs[1 if node.name == "write" else 0]
        return self.build.read(self._original.initial[slot], inputs[1:], node.sizes)

    def results(self, outputs: list[Value]) -> list[Value]:
        return [
            self._put_back(slot, x) if slot in self._windows else x
            for slot, x in enumerate(outputs)
        ]
