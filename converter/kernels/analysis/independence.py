"""Whether the iterations of a lowered loop can run in any order, or else what ties them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from converter.kernels.analysis.reductions import ArgExtreme, arg_extremes_in, reduction_of
from converter.kernels.ir.affine import Affine, Unknown
from converter.kernels.ir.facts import Facts
from converter.kernels.ir.graph import Block, Check, Loop, Node, Operation, Value, users_in

_MOST_PAIRS = 2048
CALLS_BLAS = "it calls BLAS, which has threads of its own"


@dataclass
class Independence:
    """How each part of the state is put together from groups of iterations."""

    obstacle: str | None = None
    #: The operation that combines the groups, by slot.
    reductions: dict[int, str] = field(default_factory=dict)
    arg_extremes: list[ArgExtreme] = field(default_factory=list)
    #: State that no iteration reads, so that the last one decides.
    overwritten: list[int] = field(default_factory=list)
    #: The buffers to one item of which two iterations may add, each with its additions.
    sums: dict[Value, list[Operation]] = field(default_factory=dict)


def independence_of(loop: Loop) -> Independence:
    if loop.counter is None:
        return Independence("the number of iterations is not known when it starts")
    found, users = Independence(), users_in(loop.body)
    found.arg_extremes = _extremes(loop)
    decided = {slot for extreme in found.arg_extremes for slot in extreme.slots}
    for slot, (before, after) in enumerate(zip(loop.state, loop.following, strict=True)):
        if slot in decided:
            continue
        if not users[before]:
            found.overwritten.append(slot)
        elif name := reduction_of(loop.body, before, after):
            found.reductions[slot] = name
        else:
            return Independence("an iteration uses a value from the one before")
    found.obstacle = _conflict(loop, found.sums)
    return found


def _extremes(loop: Loop) -> list[ArgExtreme]:
    """Its own, and those that it only hands to an inner loop."""
    found = [extreme for extreme in arg_extremes_in(loop) if extreme.wins != "first"]
    for inner in loop.body.nodes if loop.state else ():
        if isinstance(inner, Loop) and (slots := _handed_to(loop, inner)):
            found += [
                ArgExtreme(each.wins, slots[each.key], [slots[slot] for slot in each.followers])
                for each in _extremes(inner)
                if slots.keys() >= set(each.slots)
            ]
    return found


def _handed_to(loop: Loop, inner: Loop) -> dict[int, int]:
    """By the slot of the inner loop: the outer loop's slot, if nothing else sees that state."""
    others = [x for node in loop.body.nodes if node is not inner for x in node.uses()]
    uses = Counter([*others, *inner.inputs, *inner.body.uses(), *loop.body.results])
    outer = {pair: at for at, pair in enumerate(zip(loop.state, loop.following, strict=True))}
    return {
        slot: outer[pair]
        for slot, pair in enumerate(zip(inner.initial, inner.outputs, strict=True))
        if pair in outer and uses[pair[0]] == uses[pair[1]] == 1
    }


def running_nodes(block: Block) -> Iterator[Node]:
    """All but those that report a failed check."""
    for node in block.nodes:
        yield node
        if not isinstance(node, Check):
            for inner in node.blocks:
                yield from running_nodes(inner)


def shared_accesses(nodes: Sequence[Node], depth: int) -> dict[Value, list[Operation]]:
    """The loads and the stores of each buffer from outside `depth`."""
    accesses: dict[Value, list[Operation]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, Operation) and node.name in ("load", "store"):
            if node.inputs[0].depth < depth:
                accesses[node.inputs[0]].append(node)
    return accesses


def _conflict(loop: Loop, sums: dict[Value, list[Operation]]) -> str | None:
    nodes, depth = list(running_nodes(loop.body)), loop.body.depth
    for node in nodes:
        if isinstance(node, Operation) and node.name == "gemm":
            return CALLS_BLAS
        if isinstance(node, Operation) and node.name == "host":
            return "it calls a ufunc's loop" if "loop" in node.params else "it calls Python"
        if isinstance(node, Loop) and any(x.shape and x.depth < depth for x in node.initial):
            return "an iteration uses an array from the one before"
    is_declared = bool(loop.origin and loop.origin.is_independent)
    for accesses in shared_accesses(nodes, depth).values():
        stores = [node for node in accesses if node.name == "store"]
        is_one_shape = len({node.params["shape"] for node in accesses}) == 1
        if stores and not is_one_shape and type(accesses[0].inputs[0].size) is not int:
            return "it sees one array in two shapes"
        places = {node: place_of(node, is_one_shape) for node in accesses} if stores else {}
        written, touched = ({places[node] for node in group} for group in (stores, places))
        if len(written) * len(touched) > _MOST_PAIRS:
            return "it has too many accesses of one array to compare"
        if all(_never_meet(loop, first, second) for first in written for second in touched):
            continue
        additions = [node for node in stores if node.params.get("adds")]
        others = [node for node in accesses if node not in additions]
        pairs = {(x, y) for x in accesses for y in others if "store" in (x.name, y.name)}
        if additions and all(_never_meet(loop, places[x], places[y]) for x, y in pairs):
            sums[additions[0].inputs[0]] = additions
            continue
        if not (
            is_declared and stores == accesses and all(_is_irregular(loop, p) for p in written)
        ):
            return "two iterations may touch one item of an array"
    return None


def place_of(access: Operation, keeps_axes: bool) -> tuple[Affine, ...]:
    if keeps_axes:
        return tuple(at.form for at in access.starts)
    position = Affine()
    for at, size in zip(access.starts, access.params["shape"], strict=True):
        position = position * size + at.form
    return (position,)


def _is_irregular(loop: Loop, place: tuple[Affine, ...]) -> bool:
    """Whether the index comes from data. Only the user can know that it does not repeat."""
    return any(
        isinstance(unknown, Value)
        and unknown.depth == loop.body.depth
        and unknown is not loop.counter
        for form in place
        for unknown, _ in form.terms
    )


def _never_meet(loop: Loop, first: tuple[Affine, ...], second: tuple[Affine, ...]) -> bool:
    orders = {(first, second), (second, first)}
    return all(are_apart(loop, *order) for order in orders)


def are_apart(
    loop: Loop | None, late: tuple[Affine, ...], early: tuple[Affine, ...], distance: int = 1
) -> bool:
    """For `early` at least so many iterations before. With no loop, in the same iteration."""
    earlier, facts = loop and _Earlier(loop, distance), Facts()
    for own, other in zip(late, early, strict=True):
        gap = own - (earlier.form(other) if earlier else other)
        if facts.proves(gap - 1) or facts.proves(gap * -1 - 1):
            return True
        if gap.terms and gap.constant % math.gcd(*(factor for _, factor in gap.terms)):
            return True
    return False


class _Earlier:
    """The unknowns of a loop's body, as they were in some earlier iteration."""

    def __init__(self, loop: Loop, distance: int) -> None:
        self._loop, self._distance = loop, distance
        self._twins: dict[Unknown, Unknown] = {}

    def form(self, form: Affine) -> Affine:
        result = Affine(form.constant)
        for unknown, factor in form.terms:
            result += Affine.of(self._twin(unknown)) * factor
        return result

    def _twin(self, unknown: Unknown) -> Unknown:
        if not isinstance(unknown, Value) or unknown.depth < self._loop.body.depth:
            return unknown
        if unknown not in self._twins:
            limits = tuple(map(self.form, unknown.limits))
            kind, options = unknown.choice or ("", ())
            options = tuple(map(self.form, options)) if len(self._twins) < 32 else ()
            twin = self._twins[unknown] = Unknown()
            twin.low, twin.high, twin.limits = unknown.low, unknown.high, limits
            twin.choice = (kind, options) if options else None
            if unknown is self._loop.counter:
                twin.limits = (unknown.form - self._distance,)
        return self._twins[unknown]
