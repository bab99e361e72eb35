"""Which items of an array a loop reads and writes, and whether its iterations can meet."""

from __future__ import annotations

from dataclasses import dataclass

from converter.kernels.ir.affine import Affine, Unknown
from converter.kernels.ir.graph import Check, Loop, Node, Operation, Value, users_in, writes_behind
from converter.kernels.ir.simplifying import is_gap, is_inside


@dataclass
class Accesses:
    """All that a loop's body does with one array of its state, in order."""

    loop: Loop
    nodes: list[Operation]

    @staticmethod
    def of(loop: Loop, slot: int) -> Accesses | None:
        """None unless the body only reads and writes windows, each of the latest version."""
        array, writes = writes_behind(loop.following[slot], loop.state[slot].depth)
        if array is not loop.state[slot] or not writes:
            return None
        versions, users = [array, *(write.output for write in writes)], users_in(loop.body)
        if sum(users[version].count(None) for version in versions) != 1:
            return None
        touching: set[Node | None] = {node for version in versions for node in users[version]}
        nodes, latest = [], array
        for node in loop.body.nodes:
            if node not in touching or isinstance(node, Check) and not node.blocks[0].nodes:
                continue
            if not isinstance(node, Operation) or node.inputs[0] is not latest:
                return None
            if node.name != "read" and node not in writes:
                return None
            nodes.append(node)
            latest = node.output if node.name == "write" else latest
        return Accesses(loop, nodes)

    @property
    def writes(self) -> list[Operation]:
        return [node for node in self.nodes if node.name == "write"]

    def can_run_in_step(self) -> bool:
        """Whether each access may be made for all iterations before the next is made for any."""
        return all(
            self.are_apart(first, second, first_is_later=True)
            for position, first in enumerate(self.nodes)
            for second in self.nodes[position:]
            if "write" in (first.name, second.name)
        )

    def are_apart(self, first: Operation, second: Operation, first_is_later: bool = False) -> bool:
        """Whether they touch different items in any two iterations, or in any two in this order."""
        counter = self.loop.counter
        for axis, extent in enumerate(first.inputs[0].shape):
            x, y = first.starts[axis], second.starts[axis]
            width, other_width = first.sizes[axis], second.sizes[axis]
            if not (is_inside(x, width, extent) and is_inside(y, other_width, extent)):
                continue
            if stride_of(self.loop, x) is None or stride_of(self.loop, y) is None:
                continue
            other = y.form
            if counter is not None:
                # The iteration of `second`.
                earlier = Unknown()
                earlier.high = counter.high
                earlier.limits = (Affine.of(counter) - 1,) if first_is_later else counter.limits
                other = other.substituted(counter, Affine.of(earlier))
            gap = x.form - other
            if is_gap(gap, width, other_width):
                return True
            step = gap.factor_of(counter) if counter else 0
            if step and _interleave(gap, step, width, other_width):
                return True
        return False


def _interleave(gap: Affine, step: int, width: int, other_width: int) -> bool:
    """Whether windows stay apart because of their places modulo `step`, as odd and even do."""
    if type(width + other_width) is not int or any(factor % step for _, factor in gap.terms):
        return False
    return other_width <= gap.constant % abs(step) <= abs(step) - width


def stride_of(loop: Loop, index: Value) -> int | None:
    """By how much each iteration moves the index. None if that is not a constant."""
    outside = loop.body.depth - 1
    for unknown, _ in index.form.terms:
        if unknown is not loop.counter and isinstance(unknown, Value) and unknown.depth > outside:
            return None
    return index.form.factor_of(loop.counter) if loop.counter else 0
