"""State that the iterations of a loop can update in any grouping: a sum, or a best value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from converter.kernels.ir.graph import (
    BOOL,
    Block,
    Branch,
    DType,
    Loop,
    Node,
    Operation,
    Value,
    behind,
    conjuncts,
    kind_of,
)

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
class ArgExtreme:
    """State that one iteration decides: a best value and its place, or the first failure."""

    #: "largest", "smallest", or "first" for the first value other than zero.
    wins: str
    key: int
    #: The slots that change when the key does.
    followers: list[int]

    @property
    def slots(self) -> list[int]:
        return [self.key, *self.followers]


def identity(name: str, dtype: DType) -> Any:
    """The operand with which the operation changes nothing."""
    kind = kind_of(dtype)
    if name in ("min", "max") and kind == "f":
        return math.inf if name == "min" else -math.inf
    if name in ("min", "max") and kind == "b":
        return name == "min"
    if name in ("min", "max"):
        return np.array(np.iinfo(dtype).max if name == "min" else np.iinfo(dtype).min, dtype)
    return {"add": -0.0 if kind == "f" else 0, "mul": 1, "and": -1}.get(name, 0)


def reduction_of(
    block: Block, before: Value, after: Value, consumer: Node | None = None
) -> str | None:
    """The operation by which `after` is `before` and something that does not depend on it.

    Nothing but `consumer` may see the running value. None is the block's results.
    """
    names = _combinations(block, {before}, after, consumer)
    if names is None or len(names) != 1:
        return None
    (name,) = names
    return name if kind_of(before.dtype) in _REORDERS[name] else None


def _combinations(
    block: Block, before: set[Value], after: Value, consumer: Node | None
) -> set[str] | None:
    running, names = set(before), set[str]()
    for node in block.nodes:
        if running.isdisjoint(node.uses()):
            continue
        if node is consumer:
            if [value for value in node.inputs if value in running] != [after]:
                return None
        elif found := _step(node, running, after.size):
            running.add(found[0])
            names |= found[1]
        else:
            return None
    shown = [value for value in block.results if value in running]
    return names if after in running and shown == [after] * (consumer is None) else None


def _step(node: Node, running: set[Value], size: int) -> tuple[Value, set[str]] | None:
    """The output in which a node passes the running value on, and what it combines it by."""
    flags = [value in running for value in node.inputs]
    if isinstance(node, Operation):
        if len(node.outputs) != 1 or node.output.size != size:
            return None
        if node.name in _REORDERS and sum(flags) == 1:
            return node.output, {node.name}
        if node.name == "sub" and flags == [True, False]:
            return node.output, {"add"}
        passes = node.name == "reshape" or node.name == "select_n" and flags == [False, True, True]
        return (node.output, set()) if passes else None
    if isinstance(node, Loop) and sum(flags) == 1 and not any(flags[:2]):
        slot = flags.index(True) - 2
        inner = [*node.body.results, *(v for each in node.body.nodes for v in each.uses())]
        names = _combinations(node.body, {node.state[slot]}, node.following[slot], None)
        return None if names is None or running & set(inner) else (node.outputs[slot], names)
    if isinstance(node, Branch) and not flags[0]:
        for slot, output in enumerate(node.outputs):
            then, otherwise = (
                _combinations(s, running, s.results[slot], None) for s in node.blocks
            )
            if then is not None and otherwise is not None:
                return output, then | otherwise
    return None


def arg_extremes_in(loop: Loop) -> list[ArgExtreme]:
    return [extreme for slot in range(len(loop.state)) if (extreme := _arg_extreme(loop, slot))]


def _depending_on(block: Block, value: Value) -> set[Value]:
    found = {value}
    for node in block.nodes:
        if not found.isdisjoint(node.uses()):
            found.update(node.outputs)
    return found


def _steps(loop: Loop, slot: int) -> list[Operation] | None:
    """For state that is only ever replaced under a test, the selects that do so."""
    value, steps = loop.following[slot], []
    while value is not loop.state[slot]:
        parts = value.made_by("select_n")
        if len(parts) != 3 or parts[0].dtype != BOOL or parts[0].shape or not value.maker:
            return None
        steps.append(value.maker)
        value = parts[1]
    return steps[::-1]


def _arg_extreme(loop: Loop, key: int) -> ArgExtreme | None:
    steps = _steps(loop, key)
    if not steps or loop.state[key].shape or kind_of(loop.state[key].dtype) not in "iuf":
        return None
    tests = [step.inputs[0] for step in steps]
    chains = {
        slot: chain
        for slot in range(len(loop.state))
        if (chain := _steps(loop, slot)) and [step.inputs[0] for step in chain] == tests
    }
    selects = [step for chain in chains.values() for step in chain]
    running = set().union(*(_depending_on(loop.body, loop.state[slot]) for slot in chains))
    allowed = {*(loop.state[slot] for slot in chains), *(step.output for step in selects)}
    rules = set()
    for step in steps:
        deciding = [test for test in conjuncts(step.inputs[0]) if test in running]
        is_alone = deciding == [step.inputs[0]]
        rules.add(_rule(deciding[0], step, is_alone) if len(deciding) == 1 else None)
        parts = behind(step.inputs[:1], lambda x: bool(x.made_by("and")))
        allowed.update(deciding, (x for x in parts if x.made_by("and")))
    if any(node.has_effects and not running.isdisjoint(node.uses()) for node in loop.body.nodes):
        return None
    results = sum(value in running for value in loop.body.results)
    if not running <= allowed or any(step.inputs[2] in running for step in selects):
        return None
    if len(rules) != 1 or (wins := rules.pop()) is None or results != len(chains):
        return None
    return ArgExtreme(wins, key, [slot for slot in chains if slot != key])


def _rule(test: Value, step: Operation, is_alone: bool) -> str | None:
    _, old, new = step.inputs
    compared = list(test.made_by("lt"))
    if compared in ([old, new], [new, old]):
        return "largest" if compared[0] is old else "smallest"
    pair = test.made_by("eq")
    is_unset = bool(pair) and pair[0] is old and old.is_index and pair[1].equals(0)
    return "first" if is_unset and is_alone else None
