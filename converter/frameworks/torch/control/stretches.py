"""Runs a loop in stretches, so that a large tensor that grows costs its size and not its room.

A loop's body must return a new buffer for all that it carries. So an outer loop carries the whole
room, and an inner one only what the next few iterations need.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from converter.frameworks.torch import internals, sizes, values
from converter.frameworks.torch.control import resizing
from converter.frameworks.torch.control.loop_shapes import CarriedShapes
from converter.frameworks.torch.taping.tape import Role, Tape, TapedCall

Tensor = torch.Tensor
ITERATIONS = 16
#: Smaller buffers are copied in less time than a second loop takes.
_FEWEST_BYTES = 1 << 19


class _Growth(NamedTuple):
    axis: int
    step: int
    #: The `cat` that makes the next value by appending to this one, if one does.
    append: TapedCall | None


class Stretches:
    """The inner loop carries only the new part of a tensor that is appended to."""

    def __init__(self, body: Tape, shapes: CarriedShapes) -> None:
        self._body = body
        self.growth = {
            at: _Growth(axis, step, _append_to(body, at, axis))
            for at, (axis, step) in shapes.steady_growth().items()
        }

    def are_worth_it(self, carried: Sequence[Tensor]) -> bool:
        size = sum(sizes.lowest(carried[at].numel()) * carried[at].itemsize for at in self.growth)
        return size >= _FEWEST_BYTES and torch.compiler.is_exporting()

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
        return [old, buffer.narrow(axis, 0, step * done)]

    def whole(self, at: int, old: Tensor, buffer: Tensor, done: sizes.Int) -> Tensor:
        if self.growth[at].append:
            return torch.cat(self._parts(at, old, buffer, done), self.growth[at].axis)
        return resizing.unflattened(buffer, self._shape(at, old, done, has_old=True))

    def entering(
        self, olds: dict[int, Tensor], buffers: Sequence[Tensor], done: sizes.Int
    ) -> tuple[dict[int, Tensor], Tape]:
        """The tensors for an iteration, and its body. That joins the parts in its own `cat`."""
        ready, replaced = {}, {}
        for at, old in olds.items():
            append = self.growth[at].append
            if append is None or _uses(self._body, self._body.inputs[at]) > 1:
                ready[at] = self.whole(at, old, buffers[at], done)
                continue
            ready[at] = old.new_zeros(()).expand(self._shape(at, old, done, has_old=True))
            replaced[append] = _with_parts(append, self._parts(at, old, buffers[at], done))
        steps = [replaced.get(step, step) for step in self._body.steps]
        return ready, dataclasses.replace(self._body, steps=steps)

    def leaving(self, at: int, new: Tensor, buffer: Tensor, done: sizes.Int) -> Tensor:
        axis, step, append = self.growth[at]
        if append is None:
            return resizing.padded(new, buffer.shape[0])
        added = new.narrow(axis, new.shape[axis] - step, step)
        later = buffer.narrow(axis, step * (done + 1), step * (ITERATIONS - 1 - done))
        return torch.cat([buffer.narrow(axis, 0, step * done), added, later], axis)


def _with_parts(append: TapedCall, parts: list[Tensor]) -> TapedCall:
    def cat(tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return append.func([*parts, *tensors[1:]], *args, **kwargs)

    return dataclasses.replace(append, func=cat)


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
            return step if is_append and step.args[0][0] is before else None
    return None
