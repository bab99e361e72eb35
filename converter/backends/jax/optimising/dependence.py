"""Decides how each part of a loop's state can be found without running the iterations in turn."""

from __future__ import annotations

from dataclasses import dataclass, field

from converter.backends.jax.optimising.accesses import Accesses, stride_of
from converter.backends.jax.optimising.graph import (
    BOOL,
    Loop,
    Node,
    Operation,
    Value,
    conjuncts,
    kind_of,
    users_in,
)
from converter.backends.jax.optimising.operations import KNOWN

#: The kinds of dtype for which the order of an operation does not matter, or only rounds a sum.
_REORDERS = {
    "add": "iufc",
    "mul": "iu",
    "min": "iuf",
    "max": "iuf",
    "and": "biu",
    "or": "biu",
    "xor": "biu",
}


@dataclass
class Contest:
    """State that one iteration decides: a best value and its place, or the first failure."""

    #: "largest", "smallest", or "first" for the first value other than zero.
    wins: str
    key: int
    #: The slots that change when the key does.
    followers: list[int]


@dataclass
class Plan:
    #: Arrays of which each iteration has its own items.
    arrays: list[int] = field(default_factory=list)
    #: The operation that combines the iterations, by slot.
    reductions: dict[int, str] = field(default_factory=dict)
    #: Arrays whose items are only added to: the read and the write of each addition.
    additions: dict[Operation, Operation] = field(default_factory=dict)
    added_to: list[int] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)
    #: State that no iteration reads, so that the last one decides.
    overwritten: list[int] = field(default_factory=list)


def plan_of(loop: Loop, is_declared_independent: bool) -> Plan | None:
    if not all(isinstance(node, Operation) and node.name in KNOWN for node in loop.body.nodes):
        return None
    if any(not value.size or kind_of(value.dtype) not in "biufc" for value in loop.state):
        return None
    return _Planner(loop, is_declared_independent).plan()


class _Planner:
    def __init__(self, loop: Loop, is_declared_independent: bool) -> None:
        self._loop, self._is_declared_independent = loop, is_declared_independent
        self._users = users_in(loop.body)

    def plan(self) -> Plan | None:
        loop, plan = self._loop, Plan()
        slots = range(len(loop.state))
        plan.contests = [contest for slot in slots if (contest := self._contest(slot))]
        decided = {slot for contest in plan.contests for slot in (contest.key, *contest.followers)}
        for slot in (slot for slot in slots if slot not in decided):
            before, after = loop.state[slot], loop.following[slot]
            if not self._users[before]:
                plan.overwritten.append(slot)
            elif accesses := Accesses.of(loop, slot):
                if not self._add_array(plan, slot, accesses):
                    return None
            elif combine := self._reduction(before, after, None):
                plan.reductions[slot] = combine
            else:
                return None
        return plan

    def _add_array(self, plan: Plan, slot: int, accesses: Accesses) -> bool:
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
            if self._reduction(read.output, write.inputs[1], write) != "add":
                return None
        return dict(zip(reads, writes, strict=True))

    def _depending_on(self, value: Value, stop: Node | None = None) -> set[Value]:
        found = {value}
        for node in self._loop.body.nodes:
            if node is not stop and not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found

    def _reduction(self, before: Value, after: Value, consumer: Node | None) -> str | None:
        """The operation by which `after` is `before` and something that does not depend on it.

        Nothing but `consumer` may see the running value. None is the body's results.
        """
        running, names = self._depending_on(before, consumer), set()
        for value in running:
            if self._users[value].count(consumer) != (value is after):
                return None
            if consumer is not None and None in self._users[value]:
                return None
            if value is before:
                continue
            assert value.maker is not None
            name, flags = value.maker.name, [each in running for each in value.maker.inputs]
            if value.size != before.size:
                return None
            if name in _REORDERS and sum(flags) == 1 or name == "sub" and flags == [True, False]:
                names.add("add" if name == "sub" else name)
            elif name != "reshape" and not (name == "select_n" and flags == [False, True, True]):
                return None
        if after not in running or len(names) != 1:
            return None
        (name,) = names
        return name if kind_of(before.dtype) in _REORDERS[name] else None

    def _steps(self, slot: int) -> list[Operation] | None:
        """For state that is only ever replaced under a test, the selects that do so."""
        value, steps = self._loop.following[slot], []
        while value is not self._loop.state[slot]:
            parts = value.made_by("select_n")
            if len(parts) != 3 or parts[0].dtype != BOOL or parts[0].shape or not value.maker:
                return None
            steps.append(value.maker)
            value = parts[1]
        return steps[::-1]

    def _contest(self, key: int) -> Contest | None:
        loop, steps = self._loop, self._steps(key)
        if not steps or loop.state[key].shape or kind_of(loop.state[key].dtype) not in "iuf":
            return None
        tests = [step.inputs[0] for step in steps]
        chains = {
            slot: chain
            for slot in range(len(loop.state))
            if (chain := self._steps(slot)) and [step.inputs[0] for step in chain] == tests
        }
        selects = [step for chain in chains.values() for step in chain]
        running = set().union(*(self._depending_on(loop.state[slot]) for slot in chains))
        allowed = {*(loop.state[slot] for slot in chains), *(step.output for step in selects)}
        rules = set()
        for step in steps:
            deciding = [test for test in conjuncts(step.inputs[0]) if test in running]
            is_alone = deciding == [step.inputs[0]]
            rules.add(_rule(deciding[0], step, is_alone) if len(deciding) == 1 else None)
            allowed.update(deciding, _conjunctions(step.inputs[0]))
        results = sum(self._users[value].count(None) for value in running)
        if not running <= allowed or any(step.inputs[2] in running for step in selects):
            return None
        if len(rules) != 1 or (wins := rules.pop()) is None or results != len(chains):
            return None
        return Contest(wins, key, [slot for slot in chains if slot != key])


def _conjunctions(test: Value) -> list[Value]:
    parts = test.made_by("and")
    return [test, *(each for part in parts for each in _conjunctions(part))] if parts else []


def _rule(test: Value, step: Operation, is_alone: bool) -> str | None:
    _, old, new = step.inputs
    compared = list(test.made_by("lt"))
    if compared in ([old, new], [new, old]):
        return "largest" if compared[0] is old else "smallest"
    pair = test.made_by("eq")
    is_unset = bool(pair) and pair[0] is old and old.is_index and pair[1].equals(0)
    return "first" if is_unset and is_alone else None
