"""Finds reads that would miss a write.

A staged branch or loop returns copies, where eager code may return a tensor that has another
name. A write to one then leaves the other *stale*, and reading a stale tensor is refused.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from converter.errors import StagingError
from converter.frameworks.torch import internals, values
from converter.frameworks.torch.control.branch import TapedBranch
from converter.frameworks.torch.control.loop import TapedLoop
from converter.frameworks.torch.taping.tape import Compound, Role, Tape, TapedCall


@dataclass(eq=False)
class Memory:
    """A storage of the staged program. Eagerly it could be any of its `origins`."""

    origins: frozenset[object]
    is_scalar: bool
    #: For the items of a list: their origins.
    held: frozenset[object] = frozenset()
    #: Its shape, if it is all of its one origin.
    size: object = None


@dataclass(frozen=True)
class _ElementOf:
    """The origin of an integer element. Most writes to the whole are to other elements."""

    origin: object


#: These write to every item of their first argument.
_OF_EVERY_ITEM = frozenset("""
    fill_ zero_ neg_ add_ sub_ mul_ div_ floor_divide_ remainder_ bitwise_not_ logical_not_ random_
    __iadd__ __isub__ __imul__ __ifloordiv__ __imod__ __ilshift__ __irshift__
""".split())  # fmt: skip


#: The origins of a value that leaves a block, and the write that it has missed.
Outcome = tuple[frozenset[object], TapedCall | None]


def missed_write(write: TapedCall) -> StagingError:
    return StagingError(
        "This writes in place to a tensor that may share its memory with another one, depending "
        "on a traced branch, loop, index or list. The other is used afterwards, or belongs to the "
        "caller, and would not see the write. Write `x = x + y` for `x += y`, or `.clone()` the "
        "tensor where it gets its second name.",
        write.location,
    )


class Aliases:
    """Follows steps in the order that they run."""

    def __init__(self) -> None:
        #: The storages of the block that is being followed.
        self._scope: dict[Hashable, Memory] = {}
        self._sharing: dict[object, list[Memory]] = defaultdict(list)
        self._stale: dict[Memory, TapedCall] = {}
        self._last_write: TapedCall | None = None

    def stale_storages(self) -> dict[Hashable, Callable[[], Exception]]:
        """Each with what makes the error for reading it."""
        stale = {key: self._stale[m] for key, m in self._scope.items() if m in self._stale}
        return {key: functools.partial(missed_write, write) for key, write in stale.items()}

    def foresee(self, step: TapedCall) -> list[Outcome]:
        """Follow a branch or a loop that has no results yet. A refusal changes nothing."""
        before = dict(self._stale)
        try:
            return self._compound(step)
        except StagingError:
            self._stale = before
            raise

    def follow_call(self, tape: Tape, free: Sequence[Any]) -> None:
        """Follow the tape of a whole call. Its caller may read any result or argument."""
        for _, write in self._block(tape, [], free):
            if write is not None:
                raise missed_write(write)
        self._read(free)

    def follow(self, step: TapedCall) -> None:
        if isinstance(step.func, Compound):
            self.settle(step.result, self._compound(step))
        elif step.role is Role.PUT_BACK:
            self._put_back(step)
        else:
            self._read((step.args, step.kwargs))
            for tensor in step.written:
                self._write(tensor, step)
            if step.role is Role.PICK:
                origins = self._memory(step.args[0]).origins
                self._scope[internals.storage_of(step.result)] = self._new(origins, False)
            elif step.role is Role.HOLD:
                self._hold(self._memory(step.args[0]), step.args[1:])
            elif step.role is Role.SELECT:
                sides = [self._outcome(side) for side in step.args[1:]]
                self.settle([step.result], [_either(sides)])

    def _compound(self, step: TapedCall) -> list[Outcome]:
        assert isinstance(step.func, TapedBranch | TapedLoop)
        self._refuse_shared_operands(step, step.func)
        if isinstance(step.func, TapedBranch):
            return self._branch(step, step.func)
        return self._loop(step, step.func)

    def _hold(self, memory: Memory, items: Sequence[Any]) -> None:
        origins = _either(map(self._outcome, items))[0] - memory.held
        origins = frozenset(x for x in origins if type(x) is not _ElementOf)
        memory.held |= origins
        for origin in origins:
            self._sharing[origin].append(memory)

    def _put_back(self, step: TapedCall) -> None:
        # It comes straight after the write to the pick, and makes the whole catch up with it.
        whole = self._memory(step.args[0])
        if whole in self._stale and self._stale[whole] is self._last_write:
            del self._stale[whole]
        self._read(step.args)

    def _branch(self, step: TapedCall, branch: TapedBranch) -> list[Outcome]:
        test, *operands = step.args
        self._read(test)
        before, after = self._stale, {}
        sides = []
        for tape, free in zip(branch.tapes, branch.operands.split(operands), strict=True):
            self._stale = dict(before)
            sides.append(self._block(tape, [], free))
            after.update(self._stale)
        self._stale = after
        return [_either(pair) for pair in zip(*sides, strict=True)]

    def _loop(self, step: TapedCall, loop: TapedLoop) -> list[Outcome]:
        count = len(loop.body.inputs)
        state = [self._outcome(tensor) for tensor in step.args[:count]]
        (free,) = loop.operands.split(step.args[count:])
        outer = {*self._sharing, *map(_ElementOf, self._sharing)}
        history, patterns = [state], []
        while (pattern := self._pattern(state, outer, free)) not in patterns:
            patterns.append(pattern)
            state = self._block(loop.body, state, free)
            history.append(state)
        return [_either(outcomes) for outcomes in zip(*history, strict=True)]

    def _pattern(self, state: list[Outcome], outer: set[object], free: Sequence[Any]) -> object:
        """All about the start of an iteration that could change what the iteration reveals."""
        stale = [self._memory(tensor) in self._stale for tensor in values.tensors(free)]
        shared = [[bool(a & b) for b, _ in state] for a, _ in state]
        held = [len(self._memory(x).held & outer) for x in values.tensors(free)]
        return stale, shared, held, [(origins & outer, write is None) for origins, write in state]

    def _block(self, tape: Tape, state: Sequence[Outcome], free: Sequence[Any]) -> list[Outcome]:
        inner = {
            internals.storage_of(stand_in): self._memory(tensor)
            for stand_in, tensor in zip(tape.lifted, free, strict=True)
            if isinstance(stand_in, torch.Tensor)
        }
        outer, self._scope = self._scope, inner
        try:
            self.settle(tape.inputs, state)
            for step in tape.steps:
                self.follow(step)
            return list(map(self._outcome, tape.outputs))
        finally:
            self._scope = outer

    def _refuse_shared_operands(self, step: TapedCall, compound: Compound) -> None:
        first = len(step.func.body.inputs) if isinstance(step.func, TapedLoop) else 1
        memories = [self._memory(t) for t in values.tensors(step.args[first:])]
        for position in compound.written:
            if memories.count(self._memory(step.args[position])) > 1:
                raise StagingError(
                    "This staged block writes to a tensor in place and also uses a view of it "
                    "that was taken before. Take the view inside the block, or `.clone()` it.",
                    step.location,
                )

    def _outcome(self, tensor: Any) -> Outcome:
        if not isinstance(tensor, torch.Tensor):
            return frozenset(), None
        memory = self._memory(tensor)
        is_element = tensor.dim() == 0 and not memory.is_scalar
        if values.is_number(tensor):
            return frozenset([object()]), self._stale.get(memory)
        # Union-find reads `i = parent[i]` after a write to another item, so that cannot be refused.
        if is_element and not values.is_differentiable(tensor):
            wholes = (x if type(x) is _ElementOf else _ElementOf(x) for x in memory.origins)
            return frozenset([object(), *wholes]), self._stale.get(memory)
        return memory.origins | memory.held, self._stale.get(memory)

    def settle(self, tensors: Sequence[Any], outcomes: Sequence[Outcome]) -> None:
        for tensor, (origins, write) in zip(tensors, outcomes, strict=True):
            memory = self._new(origins, tensor.dim() == 0)
            self._scope[internals.storage_of(tensor)] = memory
            if write is not None:
                self._stale[memory] = write

    def _memory(self, tensor: torch.Tensor) -> Memory:
        storage = internals.storage_of(tensor)
        if storage not in self._scope:
            is_scalar = internals.base_of(tensor).dim() == 0
            self._scope[storage] = self._new(frozenset([object()]), is_scalar)
            self._scope[storage].size = _size_of(internals.base_of(tensor))
        return self._scope[storage]

    def _new(self, origins: frozenset[object], is_scalar: bool) -> Memory:
        memory = Memory(origins, is_scalar)
        for origin in origins:
            self._sharing[origin].append(memory)
        return memory

    def _read(self, nest: Any) -> None:
        for tensor in values.tensors(nest):
            write = self._stale.get(self._memory(tensor))
            if write is not None:
                raise missed_write(write)

    def _write(self, tensor: torch.Tensor, step: TapedCall) -> None:
        self._last_write, memory = step, self._memory(tensor)
        origins = [x.origin if type(x) is _ElementOf else x for x in memory.origins]
        if _writes_every_item(step) and memory.size == _size_of(tensor):
            origins += map(_ElementOf, memory.origins)
        for origin in origins:
            for other in self._sharing[origin]:
                if other is not memory:
                    self._stale.setdefault(other, step)


def _size_of(tensor: torch.Tensor) -> object:
    return [n if type(n) is int else internals.expression_of(n) for n in tensor.shape]


def _writes_every_item(step: TapedCall) -> bool:
    if (name := getattr(step.func, "__name__", "")) != "__setitem__":
        return name in _OF_EVERY_ITEM
    parts = step.args[1] if type(step.args[1]) is tuple else [step.args[1]]
    return all(x is ... or type(x) is slice and x.start is x.stop is x.step is None for x in parts)


def _either(outcomes: Iterable[Outcome]) -> Outcome:
    origins, writes = zip(*outcomes, strict=True)
    return frozenset().union(*origins), next(filter(None, writes), None)
