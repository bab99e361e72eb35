"""Divides a block between kernels and XLA."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from converter.frameworks.jax.optimising.policy import Policy
from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value, kind_of
from converter.kernels.ir.operations import MOVES
from converter.kernels.kernel import Kernel
from converter.kernels.lowering import blocks, products
from converter.kernels.lowering.memory import first_version


def obstacles(policy: Policy, nodes: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Each node, at any depth, that no kernel will hold, and what about it is the cause."""
    for node in Block(0, list(nodes)).walk():
        if cause := blocks.obstacle(node):
            yield node, cause
        elif (
            not policy.is_exact and isinstance(node, Operation) and products.is_large_product(node)
        ):
            yield node, "a large product"


@dataclass
class Segment:
    """Consecutive nodes, with the values that they take from others and give to them."""

    block: Block
    inputs: list[Value]
    #: The inputs that nothing uses after it.
    spent: set[Value]

    def kernel(self) -> Kernel:
        replaces: dict[int, int] = {}
        for slot, output in enumerate(self.block.results):
            first = first_version(self.block, output)
            if output.size > 1 and first in self.spent and first.shape == output.shape:
                if self.inputs.index(first) not in replaces.values():
                    replaces[slot] = self.inputs.index(first)
        return Kernel(self.block, self.inputs, replaces)


def whole(block: Block) -> Segment:
    inputs = _taken_by(block.nodes, block.results)
    return Segment(block, inputs, set(inputs))


def _taken_by(nodes: Sequence[Node], results: Sequence[Value] = ()) -> list[Value]:
    made = {value for node in nodes for value in node.outputs}
    used = dict.fromkeys([*(value for node in nodes for value in node.uses()), *results])
    return [value for value in used if value not in made and value.constant is None]


def divided(policy: Policy, block: Block) -> Iterator[Node | Segment]:
    def fits(node: Node) -> bool:
        return not any(obstacles(policy, [node]))

    if not policy.makes_kernels:
        yield from block.nodes
        return
    groups = [(is_fit, list(nodes)) for is_fit, nodes in itertools.groupby(block.nodes, fits)]
    last_use = {v: at for at, (_, nodes) in enumerate(groups) for n in nodes for v in n.uses()}
    last_use.update(dict.fromkeys(block.results, len(groups)))
    for at, (is_fit, nodes) in enumerate(groups):
        if not (is_fit and any(_gains(policy, node) for node in Block(0, nodes).walk())):
            yield from nodes
            continue
        inputs = _taken_by(nodes)
        outputs = [x for node in nodes for x in node.outputs if last_use.get(x, at) > at]
        spent = {x for x in inputs if last_use[x] == at and x.depth == block.depth}
        yield Segment(Block(block.depth, nodes, outputs), inputs, spent)


def _gains(policy: Policy, node: Node) -> bool:
    """A loop is faster in a kernel, and only there are floats rounded as Python rounds them."""
    if isinstance(node, Loop):
        return True
    if not (policy.is_exact and isinstance(node, Operation)):
        return False
    is_write = node.name in ("write", "true_positions") or node.name.startswith("scatter")
    has_floats = any(kind_of(value.dtype) in "fc" for value in node.inputs)
    return is_write or has_floats and node.name not in MOVES
