"""Runs a loop's iterations in groups, and puts its state together from theirs in a fixed order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from converter.kernels.analysis.independence import Independence
from converter.kernels.analysis.reductions import ArgExtreme, identity
from converter.kernels.analysis.schedule import Way, has_checks
from converter.kernels.ir.graph import Loop
from converter.kernels.llvm.arithmetic import combined
from converter.kernels.llvm.overlaps import Overlap, overlaps_in
from converter.kernels.llvm.scalars import ScalarWriter, held_type
from converter.kernels.llvm.text import Code, Term, literal, split_type, word
from converter.kernels.llvm.vectors import VectorWriter, put_vector, steps

#: The cycles that vectors may lose to idle lanes, before the rest of a span runs one by one.
_STAKE = 4000


def state_of_group(loop: Loop, found: Independence, state: Sequence[Term]) -> list[Term]:
    """What a group starts from, if the loop starts from `state`."""
    own = list(state)
    for slot, name in found.reductions.items():
        own[slot] = literal(identity(name, loop.state[slot].dtype), own[slot].type)
    return own


def merged(
    code: Code, loop: Loop, found: Independence, state: Sequence[Term], later: Sequence[Term]
) -> list[Term]:
    """The state after a later group."""
    result = list(later)
    for slot, name in found.reductions.items():
        result[slot] = combined(code, name, loop.state[slot].dtype, state[slot], later[slot])
    for extreme in found.arg_extremes:
        wins = _beats(code, loop, extreme, later[extreme.key], state[extreme.key])
        for slot in extreme.slots:
            result[slot] = code.select(wins, later[slot], state[slot])
    return result


def _beats(code: Code, loop: Loop, extreme: ArgExtreme, key: Term, other: Term) -> Term:
    pair = (other, key) if extreme.wins == "largest" else (key, other)
    return combined(code, "lt", loop.state[extreme.key].dtype, *pair)


class _Overlapping:
    """It keeps the latest vector of each addition, and the address at which the next one starts."""

    def __init__(self, scalars: ScalarWriter, overlap: Overlap, lanes: int) -> None:
        self._scalars, self._code, self.overlap, self._lanes = scalars, scalars.code, overlap, lanes
        self._nothing, self._next = overlap.nothing(lanes), self._code.stack("ptr")
        self._latest = [self._code.stack(self._nothing.type) for _ in overlap.additions]
        for slot in self._latest:
            self._code.store(self._nothing, slot)

    def add(self, writer: VectorWriter, mask: Term | None, left: Term) -> None:
        code, first = self._code, self.overlap.additions[0]
        items = [writer.vector(node.inputs[1]) for node in self.overlap.additions]
        items = [code.select(mask, x, self._nothing) if mask else x for x in items]
        self._put(items, place := self._scalars.pointer(first, first.inputs[1]), mask and left)
        for vector, slot in zip(items, self._latest, strict=True):
            code.store(vector, slot)
        code.store(code.offset(place, self._nothing.type, word(1)), self._next)

    def finish(self, left: Term) -> None:
        self._put([self._nothing] * len(self._latest), self._code.load("ptr", self._next), left)

    def _put(self, items: list[Term], place: Term, left: Term | None) -> None:
        """`left` is the iterations from this vector's first on, if they may not fill it."""
        code, overlap, lanes = self._code, self.overlap, self._lanes
        total = overlap.total(code, [code.load(self._nothing.type, x) for x in self._latest], items)
        end = left and code.splat(code.binary("add", left, overlap.offsets[-1]), lanes)
        mask = end and code.binary("icmp slt", steps("i64", 1, lanes), end)
        put_vector(self._scalars, overlap.additions[0], total, place, mask)


def in_lanes(
    scalars: ScalarWriter, loop: Loop, way: Way, first: Term, stop: Term, state: Sequence[Term]
) -> list[Term]:
    code, lanes, found, counter = scalars.code, way.lanes, way.independence, loop.counter
    saved, count = code.stack("i64"), len(state)
    assert counter is not None
    code.store(word(_STAKE), saved)
    overlaps = [_Overlapping(scalars, overlap, lanes) for overlap in overlaps_in(loop, way)]

    def has_room(number: Term) -> Term:
        return code.binary("icmp slt", number, last)

    def body(given: list[Term], leave_if: Callable[[Term], None]) -> list[Term]:
        number, before, times = given[0], given[1 : count + 1], given[count + 1 :]
        scalars.before_iteration(loop)
        writer, mask = VectorWriter(scalars, way, leave_if, saved), None
        scalars.terms.update(zip(loop.state, before, strict=True))
        scalars.terms[counter] = code.cast("trunc", number, held_type(counter))
        numbers = code.binary("add", code.splat(number, lanes), steps("i64", 1, lanes))
        if way.is_masked:
            mask = code.binary("icmp slt", numbers, code.splat(stop, lanes))
        writer.left_out.update(x for each in overlaps for x in each.overlap.additions)
        writer.block(loop.body, mask)
        for each in overlaps:
            each.add(writer, mask, code.binary("sub", stop, number))
        if not loop.goes_on.equals(True):
            writer.leave_unless(loop.goes_on, True, mask)
        after = [writer.vector(value) for value in loop.following]
        if mask:
            after = [code.select(mask, *pair) for pair in zip(after, before, strict=True)]
        for position, extreme in enumerate(found.arg_extremes):
            wins = _beats(code, loop, extreme, after[extreme.key], before[extreme.key])
            times[position] = code.select(wins, numbers, times[position])
        number = code.binary("add", number, lanes)
        pays = code.binary("icmp sgt", code.load("i64", saved), 0)
        return [code.binary("and", has_room(number), pays), number, *after, *times]

    last = (
        stop
        if way.is_masked
        else code.binary("sub", code.intrinsic("smax", stop, word(0)), lanes - 1)
    )
    own = [code.splat(value, lanes) for value in state_of_group(loop, found, state)]
    never = [code.splat(word(-1), lanes)] * len(found.arg_extremes)
    starts = code.binary("and", scalars.get(loop.starts), has_room(first))
    done, *vectors = code.repeat(starts, [first, *own, *never], body)
    for each in overlaps:
        left = code.intrinsic("smin", code.binary("sub", stop, done), word(0))
        code.when(code.binary("icmp sgt", done, first), functools.partial(each.finish, left))
    if state:
        reached = code.intrinsic("smin", done, stop)

        def with_lanes() -> list[Term]:
            later = _of_all_lanes(code, loop, way, vectors, code.binary("sub", reached, first))
            return merged(code, loop, found, state, later)

        state = code.choose(code.binary("icmp sgt", done, first), with_lanes, lambda: state)
    is_whole = way.is_masked or loop.trips.constant is not None and not loop.trips.low % lanes
    if is_whole and not way.wagers and loop.goes_on.equals(True) and not has_checks(loop.body):
        return list(state)
    return scalars.one_by_one(loop, done, stop, state)


def _of_all_lanes(
    code: Code, loop: Loop, way: Way, vectors: Sequence[Term], count: Term
) -> list[Term]:
    """The state of the group of `count` iterations. Each extreme's times follow the vectors."""
    found, results = way.independence, list(vectors[: len(loop.state)])
    for slot in found.overwritten:
        last = code.binary("and", code.binary("sub", count, 1), way.lanes - 1)
        results[slot] = code.lane(vectors[slot], last)
    for slot, name in found.reductions.items():
        while split_type(results[slot].type)[1] > 1:
            pair = code.halves(results[slot])
            results[slot] = combined(code, name, loop.state[slot].dtype, *pair)
    for extreme, times in zip(found.arg_extremes, vectors[len(loop.state) :], strict=True):
        while split_type(times.type)[1] > 1:
            (key, other), (time, other_time) = (
                code.halves(x) for x in (results[extreme.key], times)
            )
            is_tied = code.negated(_beats(code, loop, extreme, other, key))
            is_first = code.binary("and", is_tied, code.binary("icmp sle", time, other_time))
            wins = code.binary("or", _beats(code, loop, extreme, key, other), is_first)
            times = code.select(wins, time, other_time)
            for slot in extreme.slots:
                results[slot] = code.select(wins, *code.halves(results[slot]))
    return results
