"""An input that only a path not taken uses gets no gradient, as in eager code.

An optimizer skips a weight whose gradient is None, but decays one whose gradient is zero.
A compiled backward pass gives only tensors, so a hook on its node takes those zeros back.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from converter.frameworks.torch import internals
from converter.frameworks.torch.control.branch import TapedBranch
from converter.frameworks.torch.control.loop import TapedLoop
from converter.frameworks.torch.taping.tape import Tape, TapedCall

Sources = frozenset[int]
#: A value, the flag of the outcome under which it depends on others, and those.
Edge = tuple[int, int, list[int]]
_ALWAYS, _RESULTS = -1, -1


class _Flow:
    """Which values depend on which. Flags are numbered in the order that `Tape.emit` gives them."""

    def __init__(self, tape: Tape) -> None:
        self.edges: list[Edge] = []
        self._values, self._flags = itertools.count(len(tape.lifted)), itertools.count()
        wanted = [*tape.outputs, *filter(tape.writes_to, tape.lifted)]
        found = tape.gradient_sources(wanted, None, self._decided)
        self._link(_RESULTS, _ALWAYS, frozenset[int]().union(*found))

    def _link(self, value: int, flag: int, sources: Sources) -> None:
        if sources:
            self.edges.append((value, flag, sorted(sources)))

    def _decided(self, step: TapedCall, given: list[Sources]) -> list[Sources]:
        flags = next(self._flags), next(self._flags)
        if isinstance(step.func, TapedBranch):
            sides = [self._block(step.func, side, [], given[1:]) for side in (0, 1)]
        elif isinstance(step.func, TapedLoop):
            sides = self._loop(step.func, given)
        else:
            sides = [given[1:2], given[2:]]
        results = [next(self._values) for _ in sides[0]]
        for flag, side in zip(flags, sides, strict=True):
            for result, sources in zip(results, side, strict=True):
                self._link(result, flag, sources)
        return [frozenset([result]) for result in results]

    def _block(
        self,
        compound: TapedBranch | TapedLoop,
        side: int,
        state: list[Sources],
        free: list[Sources],
    ) -> list[Sources]:
        tape, operands = compound.tapes[side], compound.operands
        seeds = [*state, *operands.split(free)[side]]
        return tape.gradient_sources(operands.results_of(side), seeds, self._decided)

    def _loop(self, loop: TapedLoop, given: list[Sources]) -> list[list[Sources]]:
        count = len(loop.body.inputs)
        carried = {at: next(self._values) for at in [*range(count), *loop.written]}
        inside = [frozenset([carried[at]]) if at in carried else x for at, x in enumerate(given)]
        after = self._block(loop, 0, inside[:count], inside[count:])
        for (at, value), sources in zip(carried.items(), after, strict=True):
            self._link(value, _ALWAYS, sources | given[at])
        return [after, [given[at] for at in carried]]


def _reached(edges: Sequence[Edge], flags: Collection[int]) -> set[int]:
    sources = defaultdict[int, list[int]](list)
    for value, flag, found in edges:
        sources[value] += found if flag == _ALWAYS or flag in flags else []
    seen, waiting = set[int](), [_RESULTS]
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            waiting += sources[value]
    return seen


def emitter(tape: Tape) -> Callable[[Sequence[Any]], list[Any]]:
    """What emits the tape of a whole call, given the values that it takes from outside."""
    doubtful: list[int] = []
    if tape.flag_count and not any(step.func is torch.autograd.grad for step in tape.steps):
        edges = _Flow(tape).edges
        sometimes = _reached(edges, range(tape.flag_count)) - _reached(edges, ())
        doubtful = [
            at
            for at, x in enumerate(tape.lifted)
            if at in sometimes and x.requires_grad and not tape.writes_to(x)
        ]
    if not doubtful:
        return functools.partial(tape.emit, [])
    plan = json.dumps([edges, doubtful])

    def emit(free: Sequence[Any]) -> list[Any]:
        flags, given = list[torch.Tensor](), list(free)
        watched = _Watched.apply(plan, flags, *(free[at] for at in doubtful))  # type: ignore[no-untyped-call]
        for at, tensor in zip(doubtful, watched, strict=True):
            given[at] = tensor
        results = tape.emit([], given, flags)
        flags[:] = [torch.cat(flags)]
        return results

    return emit


class _Watched(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, plan: str, flags: list[Any], *inputs: torch.Tensor) -> Any:
        context.plan, context.flags = plan, flags  # They are filled in later.
        return tuple(tensor.view_as(tensor) for tensor in inputs)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        (flags,) = context.flags
        if type(flags) is not torch.Tensor:
            return None, None, *_where_used(list(gradients), flags, context.plan)
        used = _are_used(context.plan, tuple(flags.tolist()))
        rows = zip(gradients, used, context.next_functions, strict=True)
        return None, None, *(x if u or _meets_hook(edge[0]) else None for x, u, edge in rows)


def _meets_hook(node: Any) -> bool:
    """Whether a leaf from here on has a hook, which PyTorch would call with None."""
    seen, waiting = set(), [node]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            if internals.has_gradient_hooks(getattr(node, "variable", None)):
                return True
            waiting += [following for following, _ in node.next_functions]
    return False


@functools.lru_cache(maxsize=256)
def _are_used(plan: str, flags: tuple[bool, ...]) -> list[bool]:
    edges, inputs = json.loads(plan)
    reached = _reached(edges, {at for at, is_set in enumerate(flags) if is_set})
    return [at in reached for at in inputs]


@torch.library.custom_op("converter::where_used", mutates_args=())
def _where_used(
    gradients: list[torch.Tensor], flags: torch.Tensor, plan: str
) -> list[torch.Tensor]:
    used = _are_used(plan, tuple(flags.tolist()))
    results = [
        x.clone() if u else torch.zeros_like(x) for x, u in zip(gradients, used, strict=True)
    ]
    unused = [result for result, is_used in zip(results, used, strict=True) if not is_used]
    if unused and (node := internals.running_backward_node()) is not None:
        memory = {internals.storage_of(zeros) for zeros in unused}

        following = [edge[0] for edge in node.next_functions]

        def without_unused(given: Sequence[Any], _: object) -> tuple[Any, ...]:
            handle.remove()
            # The graph may have added the gradient of another use to it, in place.
            are_ours = (x is not None and internals.storage_of(x) in memory for x in given)
            return tuple(
                None if is_ours and not x.any() and not _meets_hook(after) else x
                for x, is_ours, after in zip(given, are_ours, following, strict=True)
            )

        handle = node.register_hook(without_unused)
    return results


@_where_used.register_fake
def _(gradients: list[torch.Tensor], flags: torch.Tensor, plan: str) -> list[torch.Tensor]:
    return list(map(torch.empty_like, gradients))
