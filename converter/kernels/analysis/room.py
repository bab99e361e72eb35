"""What a lowered program's capacity for growing containers costs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from converter.kernels.ir.graph import Block, Loop, Value, operations_in
from converter.sizes import dims
from converter.sizes.dims import Whole


def bytes_of(block: Block) -> Whole:
    """Of all its buffers. The system gives no pages to the parts that are never touched."""
    buffers = (node.output for node in operations_in(block, "allocate"))
    return sum(buffer.bytes for buffer in buffers)


def touches_spare_room(block: Block) -> bool:
    """Whether its work grows with the capacity, and not only with the items that there are."""
    known: dict[Value, bool] = {}

    def grows(value: Value) -> bool:
        if value not in known:
            known[value] = dims.has_room(value.dim) or value.is_index and _grows(value, grows)
        return known[value]

    trips: Iterable[Value] = (node.trips for node in block.walk() if isinstance(node, Loop))
    sides = (side for node in operations_in(block, "gemm") for side in node.sizes)
    return any(map(grows, trips)) or any(map(dims.has_room, sides))


def _grows(value: Value, grows: Callable[[Value], bool]) -> bool:
    if value.maker is None or value.maker.name == "load":
        return False
    if value.form.terms and value.form.terms[0][0] is not value:
        return any(
            factor > 0 and isinstance(x, Value) and grows(x) for x, factor in value.form.terms
        )
    name, inputs = value.maker.name, value.maker.inputs
    return (
        all(map(grows, inputs))
        if name in ("min", "rem")
        else any(map(grows, inputs[: 1 if name in ("sub", "div") else None]))
    )
