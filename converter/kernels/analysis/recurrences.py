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
    return _Planner(loop, is_declared_independent).plan()


class _Planner:
    def __init__(self, loop: Loop, is_declared_independent: bool) -> None:
        self._loop, self._is_declared_independent = loop, is_declared_independent
        self._users = users_in(loop.body)

    def plan(self) -> Recurrence | None:
        loop, plan = self._loop, Recurrence()
        slots = range(len(loop.state))
        plan.arg_extremes = arg_extremes_in(loop)
        decided = {
            slot for extreme in plan.arg_extremes for slot in (extreme.key, *extreme.followers)
        }
        for slot in (slot for slot in slots if slot not in decided):
            before, after = loop.state[slot], loop.following[slot]
            if not self._users[before]:
                plan.overwritten.append(slot)
            elif accesses := Accesses.of(loop, slot):
                if not self._add_array(plan, slot, accesses):
                    return None
            elif combine := reduction_of(loop.body, before, after):
                plan.reductions[slot] = combine
            else:
                return None
        return plan

    def _add_array(self, plan: Recurrence, slot: int, accesses: Accesses) -> bool:
        if accesses.can_run_in_step():
            plan.arrays.append(slot)
        elif additions := self._additions(accesses):
            plan.additions.update(additions)
            plan.added_to.append(slot)
        elif self._is_declared_independent and all(map(self._is_irregular, accesses.writes)):
            plan.arrays.append(slot)
        else:
            return False
        return True

    def _is_irregular(self, write: Operation) -> bool:
        return any(stride_of(self._loop, start) is None for start in write.starts)

    def _additions(self, accesses: Accesses) -> dict[Operation, Operation] | None:
        reads, writes = accesses.nodes[::2], accesses.nodes[1::2]
        if writes != accesses.writes or len(reads) != len(writes):
            return None
        for read, write in zip(reads, writes, strict=True):
            if (read.starts, read.sizes) != (write.starts, write.sizes):
                return None
            if reduction_of(self._loop.body, read.output, write.inputs[1], write) != "add":
                return None
        return dict(zip(reads, writes, strict=True))
