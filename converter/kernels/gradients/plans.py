"""The sizes of the tapes for one run of a block, and what keeps them within a budget."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from converter.kernels.analysis import costs
from converter.kernels.gradients.keeping import Keeping, Undo
from converter.kernels.gradients.linearity import Linear
from converter.kernels.gradients.order import Order
from converter.kernels.ir.graph import Block, Loop, Node, Operation, Shape, Value, behind

#: So many iterations are few enough to make room for each, or to copy a buffer for each.
_FEW = 64
_MOST_ROWS = 2**40
#: Bytes that take about a cycle to copy.
_COPIED = 16


class Budget(NamedTuple):
    #: Bytes: for the tapes, and again for each level of checkpoints.
    usual: int
    #: For the tape of one iteration of an outermost loop, which no checkpoint divides.
    most: int


class Segments(NamedTuple):
    """An outermost loop runs in parts, of which only the latest is on the tapes."""

    length: int
    #: The bytes on the stacks at which a part ends early.
    stacked_bytes: int
    #: A checkpoint has their contents.
    buffers: list[Value]


class Plan:
    def __init__(
        self, linear: Linear, root: Block, skipped: Collection[Node], budget: Budget
    ) -> None:
        self.budget, self.skipped, self._order = budget, skipped, Order(root, skipped)
        self._settle(Keeping(linear, root, self._order, ()))
        if rerun := list(self._worth_rerunning(root, 1)):
            self._settle(Keeping(linear, root, self._order, rerun))
        #: The shape that each block's tapes have.
        self.rows: dict[Block, Shape] = {}
        self.segments: dict[Loop, Segments] = {}
        #: The loops whose iterations go on a stack, each with whether that can overflow.
        self.stacks: dict[Loop, bool] = {}
        outermost = [x for x in self.kept.busy if self.kept.is_outermost(x) and self._worst([x])]
        fits = self._worst(root.nodes) <= budget.usual
        self._share = budget.usual // (1 if fits else max(len(outermost), 1))
        self._stack_count = sum(self._is_stacked(node) for node in self.kept.busy)
        self._lay_out(root, (), 1, None)

    def _settle(self, kept: Keeping) -> None:
        self.kept, self.hoisted = kept, kept.buffers_needed()
        #: An old item that is on a tape already.
        self.twins = {x: load for x in kept.undone if (load := self._taped_load_before(x))}
        self._bytes: dict[Block, int] = defaultdict(int)
        for value in kept.taped:
            self._bytes[kept.homes[value]] += value.dtype.itemsize
        for undo in kept.undone:
            if undo not in self.twins:
                self._bytes[kept.home_of(undo)] += undo.size * undo.buffer.dtype.itemsize

    def _taped_load_before(self, undo: Undo) -> Value | None:
        store, order = undo.node, self._order
        if not isinstance(store, Operation) or store.name != "store":
            return None
        for load in order.loads_replaced_by(store):
            if load.output in self.kept.taped:
                return load.output
        return None

    # Sizes

    def bytes_each(self, block: Block) -> int:
        """For one run of it, without what goes on stacks."""
        total = self._bytes[block]
        for node in block.nodes:
            if not (isinstance(node, Loop) and _is_irregular(node)):
                total += _most_trips(node) * sum(map(self.bytes_each, node.blocks))
        return total

    def _worst(self, nodes: Collection[Node]) -> int:
        inner = ((node, block) for node in nodes for block in node.blocks)
        return sum(_most_trips(x) * (self._bytes[b] + self._worst(b.nodes)) for x, b in inner)

    def _is_stacked(self, node: Node) -> bool:
        if not isinstance(node, Loop) or self.kept.is_outermost(node):
            return False
        return _is_irregular(node) and bool(self.bytes_each(node.body))

    def _lay_out(self, block: Block, rows: Shape, runs: int, part: tuple[int, int] | None) -> None:
        """`part` is the length of the segments that it is in, and their bytes on stacks."""
        self.rows[block] = rows
        for node in filter(self.kept.busy.__contains__, block.nodes):
            own, count, within = rows, _most_trips(node), part
            if isinstance(node, Loop) and self._is_stacked(node):
                each, needed = self.bytes_each(node.body), runs * count
                if part:
                    needed = min(needed, part[1] // each + -(-needed // part[0]))
                most = self.budget.most // self._stack_count // each
                own, self.stacks[node] = (min(needed, most),), needed > most
            elif isinstance(node, Loop):
                if self.kept.is_outermost(node) and (segments := self._segments_of(node)):
                    self.segments[node], count, within = segments, segments.length, segments[:2]
                own = (*rows, count)
            for inner in node.blocks:
                self._lay_out(inner, own, runs * count, within)

    def _segments_of(self, loop: Loop) -> Segments | None:
        if self._worst([loop]) <= self._share:
            return None
        buffers = self._changing_in(loop)
        share = max(self._share, 4 * sum(map(_bytes_of, buffers)))
        if self._worst([loop]) <= share:
            return None
        each = self.bytes_each(loop.body)
        length = min(max(share // each, 1) if each else _MOST_ROWS, loop.trips.high)
        return Segments(length, share, buffers)

    def _changing_in(self, loop: Loop) -> list[Value]:
        """The buffers whose last contents will not do for a run that starts inside the loop."""
        order = self._order
        undone = {undo.buffer for undo in self.kept.undone if order.is_in(undo.node, loop)}
        return [
            buffer
            for buffer in loop.uses()
            if buffer.shape and buffer not in self.kept.linear.values
            if buffer in undone or order.is_overwritten(buffer, loop)
        ]

    # Running again

    def _worth_rerunning(self, block: Block, runs: int) -> Iterator[Loop]:
        for node in filter(self.kept.linear.nodes.__contains__, block.nodes):
            if isinstance(node, Loop) and (self._gains_lanes(node) or self._saves_room(node, runs)):
                yield node
            else:
                for inner in node.blocks:
                    yield from self._worth_rerunning(inner, runs * _most_trips(node))

    def _taped_loops_in(self, loop: Loop) -> list[Loop]:
        return [x for x in loop.body.walk() if isinstance(x, Loop) and self._worst([x])]

    def _gains_lanes(self, loop: Loop) -> bool:
        """With tapes of its own, each iteration is still independent, and stays in the cache."""
        independent, order = self.kept.linear.independent, self._order
        if loop not in independent:
            return False
        has_own = any(x.maker and order.is_in(x.maker, loop) for x in self.hoisted)
        inner = self._taped_loops_in(loop)
        if not has_own and all(x in independent and not _is_irregular(x) for x in inner):
            return False
        written = [x for x in loop.uses() if x.shape and x not in self.kept.linear.values]
        written = [x for x in written if any(order.is_in(y, loop) for y in order.writes[x])]
        copied = sum(_bytes_of(x) for x in written if order.is_overwritten(x))
        return copied <= _COPIED * costs.as_scalars(loop)

    def _saves_room(self, loop: Loop, runs: int) -> bool:
        """The loops inside it can then have checkpoints."""
        if runs * loop.trips.high <= _FEW and not self._bytes[loop.body] * _FEW > self.budget.usual:
            if any(x.trips.high >= _MOST_ROWS for x in _nearest(self._taped_loops_in(loop))):
                return True
        inner = self.bytes_each(loop.body) - self._bytes[loop.body]
        state = sum(map(_bytes_of, self._changing_in(loop)))
        return inner > max(self.budget.usual, 8 * state)


def _nearest(loops: list[Loop]) -> list[Loop]:
    inner = {node for loop in loops for node in loop.body.walk()}
    return [loop for loop in loops if loop not in inner]


def _bytes_of(buffer: Value) -> int:
    return int(buffer.bytes)


def _most_trips(node: Node) -> int:
    return node.trips.high if isinstance(node, Loop) else 1


def _is_irregular(loop: Loop) -> bool:
    """Whether its data decide how many iterations it has, so that room for the most is a waste."""
    if loop.trips.high <= _FEW:
        return False
    if not loop.runs_to_the_end or loop.trips.high >= 2**31 - 1:
        return True
    sources = behind([loop.trips], lambda value: not value.made_by("load"))
    return any(x.made_by("load") or not (x.maker or x.limits or x.low == x.high) for x in sources)
