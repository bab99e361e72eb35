"""Takes out of a lowered block what is computed or stored, and then never looked at."""

from __future__ import annotations

import math
from collections.abc import Sequence

from converter.kernels.ir.affine import Affine
from converter.kernels.ir.graph import (
    Block,
    Loop,
    Node,
    Operation,
    Value,
    form_of_size,
    literals,
    users_in,
)


def without_dead_work(block: Block) -> Block:
    """In place."""
    users = users_in(block)
    for node in list(block.nodes):
        for inner in node.blocks:
            without_dead_work(inner)
        if not isinstance(node, Loop):
            continue
        for slot, output in enumerate(node.outputs):
            if not users[output]:
                node.body.results[1 + slot] = _given_that(node.goes_on, node.following[slot])
        if buffer := _buffer_filled_by(node):
            later = users[buffer][users[buffer].index(node) + 1 :]
            if later and later[0] and _overwrites(later[0], buffer):
                block.nodes.remove(node)
    return block


def _given_that(goes_on: Value, value: Value) -> Value:
    """State that only the next iteration reads need not wait for the test."""
    outcomes = dict(literals(goes_on))
    while len(parts := value.made_by("select_n")) == 3 and parts[0] in outcomes:
        value = parts[1 + outcomes[parts[0]]]
    return value


def _buffer_filled_by(loop: Loop) -> Value | None:
    """If all that it does is store to a new buffer, as the loop of `np.empty` does."""
    if loop.state or len(loop.body.nodes) != 1 or not loop.runs_to_the_end:
        return None
    (node,) = loop.body.nodes
    is_store = isinstance(node, Operation) and node.name == "store"
    return node.inputs[0] if is_store and node.inputs[0].maker else None


def _overwrites(node: Node, buffer: Value) -> bool:
    """Whether it stores to each item, and reads none. After a failed check, nothing is read."""
    for inner in Block(0, [node]).walk():
        is_store = isinstance(inner, Operation) and inner.name == "store"
        if (
            buffer in inner.inputs
            and not is_store
            or any(buffer in b.results for b in inner.blocks)
        ):
            return False
    return _covers(node, buffer, [])


def _covers(node: Node, buffer: Value, around: list[Loop]) -> bool:
    if isinstance(node, Loop) and node.runs_to_the_end and node.trips.low > 0:
        return any(_covers(inner, buffer, [*around, node]) for inner in node.body.nodes)
    if not (isinstance(node, Operation) and node.name == "store" and node.inputs[0] is buffer):
        return False
    return visits_each_item(node, around)


def visits_each_item(access: Operation, around: Sequence[Node]) -> bool:
    """Exactly once, in these loops."""
    trips: dict[Affine, Affine] = {}
    for loop in around:
        if not (isinstance(loop, Loop) and loop.counter and loop.runs_to_the_end):
            return False
        trips[Affine.of(loop.counter)] = loop.trips.form
    axes = list(zip(access.starts, access.params["shape"], strict=True))
    is_whole = math.prod(size for _, size in axes) == access.inputs[0].size
    return (
        is_whole
        and trips == {at.form: form_of_size(size) for at, size in axes}
        and len(trips) == len(axes)
    )
