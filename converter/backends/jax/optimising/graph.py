"""The form in which a nest of loops is optimised.

Unlike a jaxpr, a block uses the values of the blocks around it directly, and a value knows the node
that made it. Every way to index one window of an array is a `read` or a `write`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core, source_info_util

from converter.backends.jax.optimising.affine import Affine, Unknown

Shape = tuple[int, ...]
#: NumPy's, or one of JAX's own, such as a random key's.
DType = Any

BOOL = np.dtype(bool)


def kind_of(dtype: DType) -> str:
    return dtype.kind if isinstance(dtype, np.dtype) else "O"


def squeezed(shape: Iterable[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


class Value(Unknown):
    def __init__(self, shape: Sequence[int], dtype: DType, depth: int) -> None:
        super().__init__()
        self.shape, self.dtype, self.size = tuple(shape), dtype, math.prod(shape)
        #: How many blocks are around the one that defines it.
        self.depth = depth
        self.maker: Operation | None = None
        #: The NumPy scalar that it is, if that is known.
        self.constant: Any = None
        self.is_index = not self.shape and kind_of(dtype) in "iu"
        #: For an index: what it equals, without overflow.
        self.form = Affine.of(self)
        if self.is_index:
            self.low, self.high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def made_by(self, name: str) -> Sequence[Value]:
        """The inputs of the operation that made it, if that has this name."""
        return self.maker.inputs if self.maker and self.maker.name == name else ()

    def equals(self, number: float) -> bool:
        return self.constant is not None and bool(self.constant == number)


class Origin(NamedTuple):
    """The user's equation that a node stands for, so that profiles still name its line."""

    equation: core.JaxprEqn
    scopes: source_info_util.NameStack
    #: Whether it is a loop whose iterations the user has declared to be independent.
    is_independent: bool = False


@dataclass(eq=False)
class Block:
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Node:
    inputs: list[Value]
    outputs: list[Value]
    origin: Origin | None
    blocks: list[Block]

    def uses(self) -> list[Value]:
        """Its inputs, and the values from outside it that its blocks use."""
        found = dict.fromkeys(self.inputs)
        for block in self.blocks:
            inner = [*(value for node in block.nodes for value in node.uses()), *block.results]
            found.update(dict.fromkeys(v for v in inner if v.depth <= self.outputs[0].depth))
        return list(found)


@dataclass(eq=False)
class Operation(Node):
    """One of JAX's primitives, or one of these:

    `read(array, *starts)` and `write(array, update, *starts)` take a window of `sizes`, moved to
    lie inside the array. The window's value has no axes of size 1.
    `reshape`, `broadcast` (with `axes`) and `convert` give the type of their output.
    `opaque` runs its origin's equation as it stands.
    """

    name: str
    params: Mapping[str, Any]
    primitive: core.Primitive | None

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def starts(self) -> list[Value]:
        return self.inputs[1 if self.name == "read" else 2 :]

    @property
    def sizes(self) -> Shape:
        return tuple(self.params["sizes"])


@dataclass(eq=False)
class Branch(Node):
    """Takes a test. Its blocks are the true side and the false side."""


@dataclass(eq=False)
class Loop(Node):
    """Takes the most iterations, whether to start, and the first state.

    Its block gives whether to go on, and the next state.
    """

    #: None if the number of iterations has no bound. The first input is then unused.
    counter: Value | None
    state: list[Value]

    @property
    def trips(self) -> Value:
        return self.inputs[0]

    @property
    def starts(self) -> Value:
        return self.inputs[1]

    @property
    def initial(self) -> list[Value]:
        return self.inputs[2:]

    @property
    def body(self) -> Block:
        return self.blocks[0]

    @property
    def goes_on(self) -> Value:
        return self.body.results[0]

    @property
    def following(self) -> list[Value]:
        return self.body.results[1:]

    @property
    def runs_to_the_end(self) -> bool:
        return self.counter is not None and self.starts.equals(True) and self.goes_on.equals(True)


def uniform(value: Value) -> Value:
    """The scalar that fills the array, or else the array."""
    source = value.made_by("broadcast")
    return source[0] if source and not source[0].shape else value


def conjuncts(test: Value) -> list[Value]:
    parts = test.made_by("and")
    return [each for part in parts for each in conjuncts(part)] if parts else [test]


def users_in(block: Block) -> dict[Value, list[Node | None]]:
    """The nodes of this block that use each value. None stands for the block's results."""
    users: dict[Value, list[Node | None]] = defaultdict(list)
    for node in block.nodes:
        for value in node.uses():
            users[value].append(node)
    for value in block.results:
        users[value].append(None)
    return users


def writes_behind(value: Value, depth: int) -> tuple[Value, list[Operation]]:
    """The array that `value` is an update of, and the writes at `depth` that led from it."""
    writes: list[Operation] = []
    while value.maker and value.maker.name == "write" and value.depth >= depth:
        writes.append(value.maker)
        value = value.maker.inputs[0]
    return value, writes[::-1]


def prune(block: Block) -> Block:
    """Remove, in place, the nodes and the state that the block's results do not need."""
    needs: dict[Value, list[Value]] = {}
    for node in block.walk():
        if isinstance(node, Loop):
            control = [node.trips, node.starts, node.goes_on]
            for slot, output in enumerate(node.outputs):
                needs[output] = [node.state[slot]]
                needs[node.state[slot]] = [node.initial[slot], node.following[slot], *control]
        else:
            for slot, output in enumerate(node.outputs):
                needs[output] = [*node.inputs, *(side.results[slot] for side in node.blocks)]
    live: set[Value] = set()
    pending = list(block.results)
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += needs.get(value, ())
    _keep(block, live)
    return block


def _keep(block: Block, live: set[Value]) -> None:
    block.nodes = [node for node in block.nodes if not live.isdisjoint(node.outputs)]
    for node in block.nodes:
        if isinstance(node, Loop):
            slots = [slot for slot, value in enumerate(node.state) if value in live]
            node.inputs[2:] = [node.initial[slot] for slot in slots]
            node.body.results[1:] = [node.following[slot] for slot in slots]
            node.state = [node.state[slot] for slot in slots]
            node.outputs = [node.outputs[slot] for slot in slots]
        elif isinstance(node, Branch):
            slots = [slot for slot, value in enumerate(node.outputs) if value in live]
            for side in node.blocks:
                side.results = [side.results[slot] for slot in slots]
            node.outputs = [node.outputs[slot] for slot in slots]
        for inner in node.blocks:
            _keep(inner, live)
