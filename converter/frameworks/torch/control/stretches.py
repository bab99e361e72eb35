"""Runs a loop in stretches, so that a large tensor that grows costs its size and not its room.

A loop's body must return a new buffer for all that it carries. So an outer loop carries the whole
room, and an inner one only what the next few iterations need.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from converter.frameworks.torch import internals, sizes, values
from converter.frameworks.torch.control import operands, resizing
from converter.frameworks.torch.control.loop_shapes import CarriedShapes
from converter.frameworks.torch.taping.tape import Compound, Role, Tape, TapedCall

Tensor = torch.Tensor
ITERATIONS = 16
#: Smaller buffers are copied in less time than a second loop takes.
_FEWEST_BYTES = 1 << 19


def are_worth_it(shapes: CarriedShapes, carried: Sequence[Tensor]) -> bool:
    buffers = [carried[at] for at in shapes.steady_growth()]
    size = sum(sizes.lowest(buffer.numel()) * buffer.itemsize for buffer in buffers)
    return size >= _FEWEST_BYTES and torch.compiler.is_exporting()


class _Growth(NamedTuple):
    axis: int
    step: int
    #: The `cat` that makes the next value by appending to this one, if one does.
    append: TapedCall | None


class Stretches:
    """Of a tensor that is appended to, the inner loop carries only the latest additions."""

    def __init__(self, body: Tape, shapes: CarriedShapes) -> None:
        self._body = body
        self._prologue, self._unused = _invariant(body)
        self.growth = {
            at: _Growth(axis, step, _append_to(body, at, axis))
            for at, (axis, step) in shapes.steady_growth().items()
        }

    def _shape(self, at: int, old: Tensor, iterations: sizes.Int, has_old: bool) -> list[Any]:
        axis, step, _ = self.growth[at]
        shape: list[Any] = list(old.shape)
        shape[axis] = shape[axis] + step * iterations if has_old else step * iterations
        return shape

    def buffer(self, at: int, old: Tensor) -> Tensor:
        """What the inner loop starts with, for a tensor that is `old` before the stretch."""
        if self.growth[at].append:
            return old.new_zeros(self._shape(at, old, ITERATIONS, has_old=False))
        return resizing.padded(old, math.prod(self._shape(at, old, ITERATIONS, has_old=True)))

    def _parts(self, at: int, old: Tensor, buffer: Tensor, done: sizes.Int) -> list[Tensor]:
        axis, step, _ = self.growth[at]
        return [old, buffer.narrow(axis, step * (ITERATIONS - done), step * done)]

    def whole(self, at: int, old: Tensor, buffer: Tensor, done: sizes.Int) -> Tensor:
        if self.growth[at].append:
            return torch.cat(self._parts(at, old, buffer, done), self.growth[at].axis)
        return resizing.unflattened(buffer, self._shape(at, old, done, has_old=True))

    def hoisted(self, free: Sequence[Any]) -> list[Tensor]:
        """What is the same in each iteration. A stretch has at least one."""
        seen = set(map(internals.storage_of, values.tensors(free)))
        return [operands.unshared(x, seen) for x in self._prologue.emit([], free)]

    def iteration(
        self,
        olds: dict[int, Tensor],
        buffers: Sequence[Tensor],
        done: sizes.Int,
        hoisted: Sequence[Tensor],
    ) -> tuple[dict[int, Any], Tape, Callable[[int, Tensor], Tensor]]:
        """The tensors for an iteration, its body, and what makes a next buffer from an output."""
        ready, added = dict[int, Any](), dict[int, Sequence[Tensor]]()
        body, replaced = self._body, dict[TapedCall, TapedCall]()

        def append(at: int, parts: list[Tensor], tensors: Any, *args: Any, **kwargs: Any) -> Any:
            added[at] = tensors[1:]
            return torch.cat([*(parts or tensors[:1]), *tensors[1:]], self.growth[at].axis)

        def next_buffer(at: int, new: Tensor) -> Tensor:
            axis, step, _ = self.growth[at]
            if at not in added:
                return resizing.padded(new, buffers[at].shape[0])
            return torch.cat([_from(buffers[at], axis, step), *added[at]], axis)

        for at, old in olds.items():
            step, parts = self.growth[at].append, []
            if step is None or body.constrained or _uses(body, body.inputs[at]) > 1:
                ready[at] = self.whole(at, old, buffers[at], done)
            else:  # Its own `cat` joins the parts, and only its shape is needed before that.
                ready[at] = SimpleNamespace(shape=self._shape(at, old, done, has_old=True))
                parts = self._parts(at, old, buffers[at], done)
            if step is not None:
                replaced[step] = dataclasses.replace(
                    step, func=functools.partial(append, at, parts)
                )
        known = dict(zip(map(id, self._prologue.outputs), hoisted, strict=True))
        for step in self._prologue.steps:
            if (value := known.get(id(step.result))) is not None:
                replaced[step] = dataclasses.replace(
                    step, func=lambda x=value: x, args=(), kwargs={}
                )
        steps = [replaced.get(s, s) for s in body.steps if s in replaced or s not in self._unused]
        return ready, dataclasses.replace(body, steps=steps), next_buffer


def _from(tensor: Tensor, axis: int, start: sizes.Int) -> Tensor:
    part: Tensor = internals.aten.slice.Tensor(tensor, axis, start)
    return part


def _invariant(body: Tape) -> tuple[Tape, set[TapedCall]]:
    """The steps that no iteration changes, and those of them that the rest does not need.

    The outputs are the new tensors that the rest reads. It takes views again for itself.
    """
    fixed = {id(x) for x in values.tensors(body.lifted) if not body.writes_to(x)}
    steps = []
    for step in body.steps:
        leaves = [*values.leaves((step.args, step.kwargs)), step.result]
        is_plain = step.role is Role.PLAIN and not isinstance(step.func, Compound)
        if not is_plain or step.random or step.written or not isinstance(step.result, Tensor):
            continue
        if body.writes_to(step.result) or sizes.symbols_in(leaves).keys() & body.own_symbols:
            continue
        if all(id(x) in fixed for x in values.tensors(leaves[:-1])):
            fixed.add(id(step.result))
            steps.append(step)
    moved = set(steps)
    rest = [(step.args, step.kwargs) for step in body.steps if step not in moved]
    needed, outputs, unused = set(map(id, values.tensors([rest, body.outputs]))), [], set()
    for step in reversed(steps):
        sources = values.tensors((step.args, step.kwargs))
        if id(step.result) not in needed:
            unused.add(step)
        elif internals.storage_of(step.result) in map(internals.storage_of, sources):
            needed.update(map(id, sources))
        else:
            outputs.append(step.result)
    return dataclasses.replace(body, inputs=[], steps=steps, outputs=outputs), unused


def _uses(body: Tape, tensor: Tensor) -> int:
    used = [*(x for s in body.steps for x in values.tensors((s.args, s.kwargs))), *body.outputs]
    return sum(x is tensor for x in used)


def _append_to(body: Tape, at: int, axis: int) -> TapedCall | None:
    before, after = body.inputs[at], body.outputs[at]
    if body.writes_to(before) or body.writes_to(after) or before.dtype != after.dtype:
        return None
    for step in reversed(body.steps):
        if step.result is not after:
            continue
        if step.role is Role.COPY and internals.storage_of(step.args[0]) == internals.storage_of(
            after
        ):
            after = step.args[0]
        elif step.func in (torch.cat, torch.concat, torch.concatenate) and step.args:
            along = [*step.args[1:], *step.kwargs.values(), 0][0]
            is_append = type(along) is int and along % after.dim() == axis
            first, *added = step.args[0]
            are_kept = all(x.dtype == after.dtype and not body.writes_to(x) for x in added)
            return step if is_append and first is before and are_kept else None
    return None
