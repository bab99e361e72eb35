"""Decides how the reverse sweep gets each value that it needs from the forward one.

A value is computed again or is *taped*. A load can be made again if each later write to its item
has been *undone* by then, for which the old item is taped. A minimum cut finds the cheapest mix.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import NamedTuple

from converter.kernels.analysis import costs
from converter.kernels.analysis.reductions import reduction_of
from converter.kernels.gradients.counts import count_of
from converter.kernels.gradients.cuts import Needs
from converter.kernels.gradients.linearity import Linear, read_by
from converter.kernels.gradients.order import Order
from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value, users_in
from converter.kernels.llvm.maths import VECTOR_FUNCTIONS

#: Cycles to write a byte of tape and read it back: while the tape is in the cache, and after that.
_WARM, _COLD, _CACHED = 0.25, 0.6, 1 << 19
#: What arithmetic in vectors costs for each item, over the same in scalars.
_IN_VECTORS = 0.2
#: An index that is computed again keeps its form, which the analyses need.
_INTEGER = 0.01


class Undo(NamedTuple):
    """What a store or a product replaces, or all of a buffer before a loop that is run again."""

    node: Node
    buffer: Value

    @property
    def size(self) -> int:
        if not isinstance(self.node, Operation):
            return self.buffer.size
        return self.node.sizes[0] * self.node.sizes[1] if self.node.name == "gemm" else 1


class _Again(NamedTuple):
    value: Value


class Keeping:
    """For one run of `root`, whose own values stay at hand.

    Each iteration of a loop that is `rerun` runs forward again just before it is reversed.
    """

    def __init__(self, linear: Linear, root: Block, order: Order, rerun: Collection[Loop]) -> None:
        self.linear, self.root, self.order, self.rerun = linear, root, order, rerun
        self._needs, self._wanted = Needs(), list[Hashable]()
        #: How often each block runs, and what its arithmetic costs.
        self._runs: dict[Block, float] = {root: 1}
        self._rates: dict[Block, float] = {root: 1}
        self.homes: dict[Value | Node, Block] = {}
        #: Their last digits depend on whether vectors compute them.
        self._inexact: set[Value] = set()
        self._undos: dict[Undo, None] = {}
        self._last_needs: dict[Value, Node] = {}
        self._needed_by = functools.cache(self._find_needs)
        self._visit(root)
        self._find_last_needs(root)
        values = sorted(self._last_needs, key=lambda value: value.serial)
        for value in values:
            self._add_value(value)
        for undo in self._undos:
            self._add_undo(undo)
        had = self._needs.cheapest(self._wanted)
        self.undone = [undo for undo in self._undos if undo in had]
        self.recomputed = {x for x in values if x in had and _Again(x) in had}
        self.taped = [x for x in values if x in had and x not in self.recomputed]
        #: By node: the values of its block that the reverse sweep first needs there.
        self.due: dict[Node, list[Value]] = defaultdict(list)
        for value in filter(had.__contains__, values):
            self.due[self._last_needs[value]].append(value)
        #: By the node before which, or the block at whose start, they are saved.
        self.undone_at: dict[Node | Block, list[Undo]] = defaultdict(list)
        for undo in self.undone:
            home = self.home_of(undo)
            self.undone_at[home if home in undo.node.blocks else undo.node].append(undo)
        undoing = {x for undo in self.undone for x in (undo.node, *order.around[undo.node])}
        #: The nodes that the reverse sweep visits.
        self.busy = undoing | {x for x in linear.nodes if x in self.homes}

    def home_of(self, undo: Undo) -> Block:
        """Iterations that are independent can share one copy of the buffer."""
        is_each = isinstance(undo.node, Loop) and undo.node not in self.linear.independent
        return undo.node.blocks[0] if is_each else self.homes[undo.node]

    def is_outermost(self, node: Node) -> bool:
        """Such a loop may start again from a checkpoint."""
        around = self.order.around[node]
        return isinstance(node, Loop) and not any(isinstance(x, Loop) for x in around)

    def buffers_needed(self) -> list[Value]:
        """Those that the reverse sweep touches, though they are made inside a loop or a branch."""
        makers = [x.maker for x in self.recomputed if x.maker]
        whole = [x for x in self.busy if x in self.rerun or self.is_outermost(x) or _is_product(x)]
        used = {x for node in (*makers, *whole) for x in node.uses()}
        used.update(undo.buffer for undo in self.undone)
        found = [x for x in used if x.shape and self.homes.get(x, self.root) is not self.root]
        return sorted(set(found) - self.linear.values, key=lambda value: value.serial)

    def _visit(self, block: Block) -> None:
        for node in block.nodes:
            self.homes.update(dict.fromkeys([node, *node.outputs], block))
            runs, rate = self._runs[block] / 2, self._rates[block]
            if isinstance(node, Loop):
                self.homes.update(dict.fromkeys(node.state, node.body))
                runs = self._runs[block] * max(costs.expected_trips(node), 1)
                rate = _IN_VECTORS if node in self.linear.independent else 1
            elif isinstance(node, Operation) and (
                node.name in VECTOR_FUNCTIONS or not self._inexact.isdisjoint(node.inputs)
            ):
                self._inexact.update(x for x in node.outputs if x.dtype.kind == "f")
            for inner in node.blocks:
                self._runs[inner], self._rates[inner] = runs, rate
                if node not in self.rerun:
                    self._visit(inner)
            if node in self.linear.nodes:
                self._wanted += self._needed_by(node)
            if node in self.rerun or node in self.linear.nodes and _is_product(node):
                self._keep_contents(node)

    def _find_needs(self, node: Node) -> list[Value]:
        """The scalars without which the node itself cannot be reversed or undone."""
        name, needed = getattr(node, "name", ""), node.inputs
        if isinstance(node, Loop):
            needed = [count_of(node)]
            if node in self.rerun or self.is_outermost(node):
                needed += node.trips, *node.body.uses()
            if node in self.rerun:
                needed += _state_read_by(node)
        elif name in ("store", "gemm"):
            needed = needed[2:]
        elif name in ("add", "sub", "select_n"):
            needed = needed[: name == "select_n"]
        return [x for x in needed if x not in self.linear.values and not x.shape]

    def _keep_contents(self, node: Node) -> None:
        """A product, and a loop that is run again, need what their buffers held."""
        for read in Block(0, [node]).walk():
            for buffer in read_by(read) if isinstance(read, Operation) else ():
                if buffer not in self.linear.values and buffer.depth <= self.homes[node].depth:
                    assert isinstance(read, Operation)
                    undos, own = self._undos_after(read, buffer), Undo(node, buffer)
                    self._wanted += [own] if own in undos else undos

    def _undos_after(self, read: Operation, buffer: Value) -> list[Undo]:
        order = self.order
        writes = [x for x in order.writes[buffer] if order.may_follow(read, x)]
        nodes = [next((y for y in order.around[x] if y in self.rerun), x) for x in writes]
        undos = [Undo(node, buffer) for node in dict.fromkeys(nodes)]
        self._undos.update(dict.fromkeys(undos))
        return undos

    def _find_last_needs(self, block: Block) -> set[Value]:
        """Gives the values from outside the block that it needs, if it computes all that it can."""
        last: dict[Value, Node] = {}
        for node in reversed(block.nodes):
            if isinstance(node, Operation) and node.outputs and node.output in last:
                for value in (x for x in node.inputs if not x.shape):
                    users = last[node.output], last.get(value, node)
                    last[value] = max(users, key=self.order.ranks.__getitem__)
            if node in self.linear.nodes or node.has_effects:
                needed = [*self._needed_by(node)]
                for inner in node.blocks if node not in self.rerun else ():
                    needed += self._find_last_needs(inner)
                for value in needed:
                    if self.homes.get(value) in node.blocks:
                        self._last_needs[value] = node.blocks[0].nodes[0]
                    elif self.order.ranks[last.setdefault(value, node)] < self.order.ranks[node]:
                        last[value] = node
        own = {x: node for x, node in last.items() if self.homes.get(x) is block}
        if block is not self.root:
            self._last_needs |= own
        return last.keys() - own.keys()

    def _price_of_tape(self, block: Block, size: int) -> float:
        total = self._runs[block] * size
        return total * (_COLD if total > _CACHED else _WARM) + self._runs[block] * _INTEGER * 10

    def _add_value(self, value: Value) -> None:
        home, maker, again = self.homes[value], value.maker, _Again(value)
        price = self._price_of_tape(home, value.dtype.itemsize)
        if maker is None or not self._can_be_made_again(maker):
            self._needs.charge(value, price)
            return
        self._needs.add(value, again, price)
        is_integer = maker.name != "load" and all(x.dtype.kind != "f" for x in maker.inputs)
        cycles = _INTEGER if is_integer else costs.of_one(maker) * self._rates[home]
        self._needs.charge(again, cycles * self._runs[home])
        undos = self._undos_after(maker, maker.inputs[0]) if maker.name == "load" else []
        for needed in *maker.inputs, *undos:
            self._needs.add(again, needed)

    def _can_be_made_again(self, node: Operation) -> bool:
        if node.name != "load":  # A test must come out as it did.
            return node.output in self._inexact or self._inexact.isdisjoint(node.inputs)
        order, user = self.order, self._last_needs[node.output]
        return not any(
            (order.ranks[write] < order.ranks[user] or order.is_in(write, user))
            and order.follows_at_once(node, write)
            for write in order.writes[node.inputs[0]]
        )

    def _add_undo(self, undo: Undo) -> None:
        size = undo.size * undo.buffer.dtype.itemsize
        self._needs.charge(undo, 1.4 * self._price_of_tape(self.home_of(undo), size))
        for node in undo.node, *self.order.around[undo.node]:
            for value in self._needed_by(node):
                self._needs.add(undo, value)


def _is_product(node: Node) -> bool:
    return isinstance(node, Operation) and node.name == "gemm"


def _state_read_by(loop: Loop) -> list[Value]:
    """Not a running sum, which nothing else sees."""
    users, pairs = users_in(loop.body), zip(loop.state, loop.following, strict=True)
    return [x for x, after in pairs if users[x] and not reduction_of(loop.body, x, after)]
