"""The form in which a program is optimised.

A block uses the values of the blocks around it directly, and a value knows the node that made it.
At first arrays are values, and every way to index one window of them is a `read` or a `write`.
Once lowered they are buffers, with a `load` or a `store` for each item, and all else is scalar.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from converter.kernels.ir.affine import Affine, Unknown
from converter.sizes import dims
from converter.sizes.dims import Dim, Whole
from converter.sizes.polynomials import Atom, Monomial
from converter.sizes.regions import Region

#: A size may be a `Dim`, which is then 2 or more.
Shape = tuple[int, ...]
#: NumPy's, or one of the framework's own, such as a random key's.
DType = Any

BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, (bool, np.int64, np.float32, np.float64))
#: The most that a product of sizes which stand for others can be.
MOST_ITEMS = 2**44


def kind_of(dtype: DType) -> str:
    return dtype.kind if isinstance(dtype, np.dtype) else "O"


@functools.cache
def range_of_dtype(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def squeezed(shape: Iterable[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


class Value(Unknown):
    #: For a buffer: the caller sees each write to it, even one before a check that fails.
    is_callers = False
    #: For a buffer with gaps: the bytes of a step along each axis that is longer than 1.
    strides: tuple[Atom | int, ...] = ()

    def __init__(self, shape: Sequence[int], dtype: DType, depth: int) -> None:
        super().__init__()
        self.shape: Shape = tuple(map(dims.plain, shape)) if shape else ()
        self.dtype, self.size = dtype, math.prod(self.shape)
        #: How many blocks are around the one that defines it.
        self.depth = depth
        self.maker: Operation | None = None
        #: The NumPy scalar that it is, if that is known.
        self.constant: Any = None
        self.is_index = not self.shape and kind_of(dtype) in "iu"
        #: For an index: what it equals, without overflow.
        self.form = Affine.of(self)
        if self.is_index:
            self.low, self.high = range_of_dtype(dtype)

    @property
    def bytes(self) -> Whole:
        return self.size * self.dtype.itemsize

    def made_by(self, name: str) -> Sequence[Value]:
        """The inputs of the operation that made it, if that has this name."""
        return self.maker.inputs if self.maker and self.maker.name == name else ()

    def equals(self, number: float) -> bool:
        return self.constant is not None and bool(self.constant == number)


def form_of_size(size: Whole) -> Affine:
    """Each product of the call's sizes is an unknown that, like a constant, no node makes."""
    if not isinstance(size, Dim):
        return Affine(int(size))
    form = Affine()
    for atoms, factor in size.terms:
        form += _unknown_for(size.region, atoms).form * factor if atoms else factor
    return form


def _unknown_for(region: Region, atoms: Monomial) -> Value:
    if atoms not in region.unknowns:
        value = region.unknowns[atoms] = Value((), INT64, 0)
        value.dim, value.serial = Dim(region, ((atoms, 1),)), -len(region.unknowns)
        if value.dim > MOST_ITEMS:
            raise MemoryError(f"No array can have {int(value.dim)} items.")
        value.low = dims.lowest(value.dim)
        value.high = min(dims.highest(value.dim), MOST_ITEMS)
    known: Value = region.unknowns[atoms]
    return known


class Origin(NamedTuple):
    """The framework's operation that a node stands for, so that reports can name its line."""

    equation: Any
    scopes: Any
    #: The one that has the user's line: itself, or the call of the library function that it is in.
    place: Any
    #: Whether it is a loop whose iterations the user has declared to be independent.
    is_independent: bool = False
    #: Whether it is part of a random draw.
    is_draw: bool = False


@dataclass(eq=False)
class Block:
    #: How many blocks are around it.
    depth: int = 0
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    def uses(self) -> list[Value]:
        """The values from outside it."""
        inner = [*(value for node in self.nodes for value in node.uses()), *self.results]
        return [value for value in dict.fromkeys(inner) if value.depth < self.depth]


@dataclass(eq=False)
class Node:
    inputs: list[Value]
    outputs: list[Value]
    origin: Origin | None
    blocks: list[Block]

    def uses(self) -> list[Value]:
        """Its inputs, and the values from outside it that its blocks use."""
        if not self.blocks:
            return self.inputs
        return list(dict.fromkeys([*self.inputs, *(x for b in self.blocks for x in b.uses())]))

    @property
    def has_effects(self) -> bool:
        return any(node.has_effects for block in self.blocks for node in block.nodes)


@dataclass(eq=False)
class Operation(Node):
    """One of those that `operations` names, or one of these:

    `read(array, *starts)` and `write(array, update, *starts)` take a window of `sizes`, moved to
    lie inside the array. The window's value has no axes of size 1.
    `reshape`, `broadcast` (with `axes`) and `convert` give the type of their output.
    `trim(array, *lengths)` says that the items past these lengths of its `axes` may be anything.
    `opaque` runs its origin's equation as it stands. Only the framework can, unless it has a
    `function`: Python's, which takes NumPy's arrays, and first one to fill with its flat result.
    `host(result, *buffers)` is such a call once it is lowered.
    `allocate` gives a buffer. `load(buffer, *index)` and `store(buffer, item, *index)` see it as an
    array of `shape`, with no axes of size 1. Their index lies inside that. A `store` or a `gemm`
    that `adds` adds to what is there. A reverse sweep and a GPU's plan have those.
    """

    name: str
    params: Mapping[str, Any]
    #: What the framework calls it.
    primitive: Any = None

    @property
    def has_effects(self) -> bool:
        return self.name in ("store", "gemm", "host") or bool(self.params.get("has_effects"))

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def starts(self) -> list[Value]:
        return self.inputs[1 if self.name in ("read", "load") else 2 :]

    @property
    def sizes(self) -> Shape:
        return tuple(self.params["sizes"])

    def has_window_of(self, other: Operation) -> bool:
        return (self.starts, self.sizes) == (other.starts, other.sizes)


@dataclass(eq=False)
class Branch(Node):
    """Takes a test. Its blocks are the true side and the false side."""


@dataclass(eq=False)
class Check(Node):
    """Ends the kernel if its input is true. Its block then gives what is left of it."""

    #: The kernel's output that takes each of the block's results. Some may be the caller's arrays.
    #: With none, the kernel is out of memory.
    places: tuple[int, ...]

    @property
    def has_effects(self) -> bool:
        return True


@dataclass(eq=False)
class Loop(Node):
    """Takes the most iterations, whether to start, and the first state.

    Its block gives whether to go on, and the next state.
    """

    #: None if the number of iterations has no bound. The first input is then unused.
    counter: Value | None
    state: list[Value]
    #: It seldom has iterations to run, so its code should be short and need not be fast.
    is_rare: bool = False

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


def literals(test: Value, truth: bool = True) -> list[tuple[Value, bool]]:
    """The tests whose outcomes follow from that of this one, with no `not` among them."""
    if opposite := test.made_by("not"):
        return literals(opposite[0], not truth)
    parts = test.made_by("and" if truth else "or")
    return [each for part in parts for each in literals(part, truth)] if parts else [(test, truth)]


def behind(values: Iterable[Value], goes_past: Callable[[Value], bool]) -> Iterator[Value]:
    """These values, and all that went into each one that the search `goes_past`."""
    pending = list(values)
    seen = set(pending)
    while pending:
        yield (value := pending.pop())
        if value.maker and goes_past(value):
            pending += [each for each in value.maker.inputs if each not in seen]
            seen.update(value.maker.inputs)


def operations_in(block: Block, *names: str) -> list[Operation]:
    return [node for node in block.walk() if isinstance(node, Operation) and node.name in names]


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
    """Remove, in place, the nodes and the state that its results and effects do not need."""
    needs: dict[Value | Node, list[Value | Node]] = defaultdict(list)
    pending: list[Value | Node] = [*block.results]
    _note_needs(block, [], block.depth, needs, pending)
    live: set[Value | Node] = set()
    while pending:
        if (part := pending.pop()) not in live:
            live.add(part)
            pending += needs.get(part, ())
    _keep(block, live)
    return block


def _note_needs(
    block: Block,
    around: list[Node],
    depth: int,
    needs: dict[Value | Node, list[Value | Node]],
    roots: list[Value | Node],
) -> None:
    for node in block.nodes:
        if isinstance(node, Loop):
            needs[node] = [node.trips, node.starts, node.goes_on, *around]
            for slot, output in enumerate(node.outputs):
                needs[output].append(node.state[slot])
                needs[node.state[slot]] += node.initial[slot], node.following[slot], node
        else:
            needs[node] = [*node.inputs, *around]
            for slot, output in enumerate(node.outputs):
                needs[output] += node, *(side.results[slot] for side in node.blocks)
        if isinstance(node, Check):
            needs[node] += node.blocks[0].results
            roots.append(node)
        elif isinstance(node, Operation) and node.has_effects:
            # A store matters only if something reads its buffer.
            is_own = not node.params.get("has_effects") and node.inputs[0].depth >= depth
            is_temporary = is_own and node.inputs[0].maker is not None
            (needs[node.inputs[0]] if is_temporary else roots).append(node)
        for inner in node.blocks:
            _note_needs(inner, [node], depth, needs, roots)


def _keep(block: Block, live: set[Value | Node]) -> None:
    block.nodes = [node for node in block.nodes if node in live]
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
