"""Decides how each part of a loop's state can be found without running the iterations in turn."""

from __future__ import annotations

from dataclasses import dataclass, field

from converter.kernels.analysis.reductions import ArgExtreme, arg_extremes_in, reduction_of
from converter.kernels.analysis.windows import Accesses, stride_of
from converter.kernels.ir.graph import Loop, Operation, kind_of, users_in
from converter.kernels.ir.operations import KNOWN


@dataclass
class Recurrence:
    #: Arrays of which each iteration has its own items.
    arrays: list[int] = field(default_factory=list)
    #: The operation that combines the iterations, by slot.
    reductions: dict[int, str] = field(default_factory=dict)
    #: Arrays whose items are only added to: the read and the write of each addition.
    additions: dict[Operation, Operation] = field(default_factory=dict)
    added_to: list[int] = field(default_factory=list)
    arg_extremes: list[ArgExtreme] = field(default_factory=list)
    #: State that no iteration reads, so that the last one decides.
    overwritten: list[int] = field(default_factory=list)


def plan_of(loop: Loop, is_declared_independent: bool) -> Recurrence | None:
    if not all(isinstance(node, Operation) and node.name in KNOWN for node in loop.body.nodes):
        return None
    if any(not value.size or kind_of(value.dtype) not in "biufc" for value in loop.state):
        return None
    plan, users = Recurrence(arg_extremes=arg_extremes_in(loop)), users_in(loop.body)
    decided = {slot for extreme in plan.arg_extremes for slot in extreme.slots}
    for slot, (before, after) in enumerate(zip(loop.state, loop.following, strict=True)):
        if slot in decided:
            continue
        if not users[before]:
            plan.overwritten.append(slot)
        elif not (accesses := Accesses.of(loop, slot)):
            if not (combine := reduction_of(loop.body, before, after)):
                return None
            plan.reductions[slot] = combine
        elif accesses.can_run_in_step():
            plan.arrays.append(slot)
        elif additions := _additions(accesses):
            plan.additions.update(additions)
            plan.added_to.append(slot)
        elif is_declared_independent and all(_is_irregular(loop, x) for x in accesses.nodes):
            plan.arrays.append(slot)
        else:
            return None
    return plan


def _is_irregular(loop: Loop, write: Operation) -> bool:
    """A loop that also reads the array may rely on its order, whatever the user has declared."""
    return write.name == "write" and any(stride_of(loop, start) is None for start in write.starts)


def _additions(accesses: Accesses) -> dict[Operation, Operation] | None:
    reads, writes = accesses.nodes[::2], accesses.nodes[1::2]
    if writes != accesses.writes or len(reads) != len(writes):
        return None
    for read, write in zip(reads, writes, strict=True):
        if not read.has_window_of(write):
            return None
        if reduction_of(accesses.loop.body, read.output, write.inputs[1], write) != "add":
            return None
    return dict(zip(reads, writes, strict=True))
