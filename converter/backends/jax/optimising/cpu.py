"""What XLA needs to run a loop fast on a CPU.

It copies a whole array before a write, unless the write depends on every read of the old version.
It also moves reads into the operations that use them, which may come after the write. A *fence*
prevents both: a call that is not inlined, through which pass the values that were read and an
operand of the write.

Its runtime takes tens of nanoseconds to start each operation, unless a loop is compiled as one
*kernel*. By itself it does that only for a body that touches less than 1 kB.
"""

from __future__ import annotations

from converter.backends.jax.optimising.graph import (
    Block,
    Branch,
    Loop,
    Node,
    Operation,
    Value,
    kind_of,
)
from converter.backends.jax.optimising.operations import INLINE, REDUCTIONS
from converter.backends.jax.optimising.predicating import work_of

#: A copy of this many elements costs no more than a fence.
_LARGEST_COPIED = 16
#: Above this, starting an operation costs little beside its work, which threads can share.
_LARGEST_IN_KERNEL = 2**14
#: XLA hands larger reductions to a library, which a kernel cannot call.
_LARGEST_REDUCTION_IN_KERNEL = 2048


def is_one_kernel(loop: Loop) -> bool:
    for node in loop.body.walk():
        values = *node.inputs, *node.outputs
        if any(kind_of(v.dtype) not in "biufc" or v.dtype.name == "float16" for v in values):
            return False
        if isinstance(node, Operation):
            most = _LARGEST_REDUCTION_IN_KERNEL if node.name in REDUCTIONS else _LARGEST_IN_KERNEL
            if node.name not in INLINE or work_of(node) > most:
                return False
    return True


def anchor_of(node: Node) -> int:
    """The input of a node that passes through its fence: a start, its test or its trips."""
    if isinstance(node, Loop):
        return 0 if node.counter else 1
    return 0 if isinstance(node, Branch) else 2


def _overwritten_by(node: Node) -> list[Value]:
    if isinstance(node, Operation):
        arrays = node.inputs[:1] if node.name == "write" else []
    elif isinstance(node, Loop):
        arrays = node.initial
    else:
        inner = (each for side in node.blocks for each in side.nodes)
        outside = node.outputs[0].depth
        arrays = [a for each in inner for a in _overwritten_by(each) if a.depth <= outside]
    return [array for array in arrays if array.size > _LARGEST_COPIED]


def fences(block: Block) -> dict[Node, list[Value]]:
    """For each node that overwrites an array, the values that must be computed before it."""
    uses = [node.uses() for node in block.nodes]
    last_use = {value: position for position, used in enumerate(uses) for value in used}
    last_use.update(dict.fromkeys(block.results, len(uses)))
    #: The arrays that each value is computed from, with no fence in between.
    sources: dict[Value, set[Value]] = {}
    found = {}
    for position, (node, used) in enumerate(zip(block.nodes, uses, strict=True)):
        arrays = set(_overwritten_by(node))
        waiting = [
            value
            for value, read in (sources.items() if arrays else ())
            if last_use.get(value, -1) >= position and value not in arrays and read & arrays
        ]
        if waiting and not _is_own_item(node, waiting, last_use, position):
            found[node] = waiting
            for value in waiting:
                del sources[value]
        read = {value for value in used if value.size > _LARGEST_COPIED} - arrays
        read = read.union(*(sources.get(value, ()) for value in used))
        sources.update(dict.fromkeys(node.outputs, read))
    return found


def written_and_read(block: Block) -> set[Value]:
    """XLA would repeat such a write inside the read, which then needs the old version too."""
    operations = [node for node in block.nodes if isinstance(node, Operation)]
    read = {value for node in operations for value in node.inputs[node.name == "write" :]}
    written = (node.output for node in operations if node.name == "write")
    return {array for array in written if array in read and array.size > _LARGEST_COPIED}


def _is_own_item(
    node: Node, waiting: list[Value], last_use: dict[Value, int], position: int
) -> bool:
    """XLA needs no help if only the single item that is written was computed from the array."""
    if not isinstance(node, Operation) or waiting != [node.inputs[1]]:
        return False
    return waiting[0].size == 1 and last_use[waiting[0]] == position
