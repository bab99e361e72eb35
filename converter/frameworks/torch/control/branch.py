"""A staged `if`, as `cond`, or as `where` when both sides are a few harmless operations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from converter.errors import Location
from converter.frameworks.torch import portable, values
from converter.frameworks.torch.control import operands, verdicts
from converter.frameworks.torch.control.branch_shapes import ResultShapes
from converter.frameworks.torch.taping.tape import (
    Compound,
    Flags,
    Role,
    Tape,
    TapedCall,
    no_flags,
    outcomes_of,
)

# Elementwise, and unable to fail on any values. Integer division and powers can fail.
_HARMLESS = frozenset(
    "add radd sub rsub mul rmul div truediv rtruediv rdiv neg abs eq ne lt le gt ge and rand or "
    "ror xor rxor invert logical_and logical_or logical_not bitwise_not where minimum maximum "
    "clamp relu sqrt exp log sin cos tanh sigmoid isfinite isnan clone to full converted "
    "zeros_like ones_like".split()
)
# The same, if the divisor is a constant other than 0.
_DIVISIONS = frozenset("floordiv floor_divide mod remainder".split())
_MOST_STEPS_IN_A_SELECT = 16


class TapedBranch(Compound):
    """Called with the test and the operands."""

    def __init__(self, then: Tape, orelse: Tape, location: Location | None) -> None:
        self.tapes = (then, orelse)
        self.operands = operands.Operands(self.tapes, location)
        self.written = [1 + position for position in self.operands.written]
        sides = zip(*map(self.operands.gradient_sources, (0, 1)), strict=True)
        self.sources = [frozenset(1 + position for position in a | b) for a, b in sides]
        written = [self.operands.values[position] for position in self.operands.written]
        self._shapes = ResultShapes(
            [*then.outputs, *written],
            [*orelse.outputs, *written],
            then.own_symbols | orelse.own_symbols,
        )
        self.may_fail = bool(
            then.may_fail
            or orelse.may_fail
            or self.operands.has_effects
            or self.operands.constrained
            or self._shapes.differ
        )
        costs = (_cost(step) for tape in self.tapes for step in tape.steps)
        self.cost: float = math.inf if self.may_fail else sum(costs)

    def validate(self, *args: Any) -> None:
        outputs = self.tapes[0].outputs
        self.operands.refuse_wrong_gradients(self, args, outputs, may_draw=not self.may_fail)

    def example_results(self, *args: Any) -> Sequence[torch.Tensor]:
        shapes = self._shapes.examples(self.operands.bindings(args[1:]))
        needs = operands.needing_gradients(self, args)
        return list(map(operands.like, self.tapes[0].outputs, shapes, needs))

    def __call__(self, *args: Any, flags: Flags | None = None) -> Sequence[torch.Tensor]:
        test, *given = args
        needs = operands.needing_gradients(self, args)
        differentiable = any(needs)
        # The backward pass of `cond` runs the side again, and would draw other random numbers.
        must_keep_draws = differentiable and any(tape.random for tape in self.tapes)
        inner = sum(tape.flag_count for tape in self.tapes)
        has_flags = flags is not None and differentiable and inner > 0
        is_select = self.cost <= _MOST_STEPS_IN_A_SELECT or must_keep_draws
        results = (self._select if is_select else self._cond)(
            test, given, differentiable, has_flags
        )
        if flags is not None:
            flags += [outcomes_of(test), results.pop() if has_flags else no_flags(inner)]
        results = operands.pruned(results, needs) if differentiable else results
        count = len(self.tapes[0].outputs)
        self.operands.write_back(given, results[count:])
        return results[:count]

    def _side(self, side: int, inside: Sequence[Any], has_flags: bool) -> list[torch.Tensor]:
        """The outputs, the written operands, and perhaps the flags of both sides."""
        flags: Flags | None = [] if has_flags else None
        outputs = self.tapes[side].emit([], self.operands.split(inside)[side], flags)
        outputs += [inside[position] for position in self.operands.written]
        if flags is not None:
            flags.insert(0 if side else len(flags), no_flags(self.tapes[1 - side].flag_count))
            outputs.append(torch.cat(flags))
        return outputs

    def _select(
        self, test: torch.Tensor, given: Sequence[Any], differentiable: bool, has_flags: bool
    ) -> list[Any]:
        sides = []
        for side, tape in enumerate(self.tapes):
            inside = list(given)
            for position in self.operands.split(range(len(given)))[side]:
                value = given[position]
                if differentiable and tape.steps and operands.may_need_gradient(value):
                    # Stops the NaN of a side not taken from reaching the operand's gradient.
                    pair = (value.detach(), value) if side else (value, value.detach())
                    inside[position] = select(test, *pair)
            for position in self.operands.written:
                inside[position] = inside[position].clone()
            sides.append(self._side(side, inside, has_flags))
        return [select(test, a, b).contiguous() for a, b in zip(*sides, strict=True)]

    def _cond(
        self, test: torch.Tensor, given: Sequence[Any], differentiable: bool, has_flags: bool
    ) -> list[Any]:
        checks = verdicts.Block()

        def block(side: int, *packed: Any) -> tuple[Any, ...]:
            inside, _ = self.operands.with_own_symbols(self.operands.unpack(packed, differentiable))
            results = self._side(side, inside, has_flags)
            flags = [results.pop()] if has_flags else []
            results = self._shapes.pack(results, differentiable) + flags
            if self.operands.has_effects:
                results.append(checks.gated(torch.ones((), device="cpu")))
            if differentiable:
                results = [operands.as_float(result) for result in results]
            return operands.new_results(results, packed)

        if not differentiable:
            given = values.map_leaves(operands.without_gradient, given)
        packed = self.operands.pack(given, differentiable)
        results = portable.cond(test, lambda *a: block(0, *a), lambda *a: block(1, *a), packed)
        if self.operands.has_effects:
            operands.keep_alive(token := results.pop())
            checks.hand_on(token)
        flags = [operands.from_float(results.pop(), torch.bool)] if has_flags else []
        if differentiable:
            results = list(map(operands.from_float, results, self._shapes.dtypes))
        return self._shapes.unpack(results, self.operands.bindings(given)) + flags


def select(test: torch.Tensor, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    if test.device != first.device and test.device.type != "cpu":
        test = test.to(first.device)
    if first.dtype == second.dtype == torch.bool:  # onnxruntime has no `Where` for these.
        return test & first | ~test & second
    return torch.where(test, first, second)


def _cost(step: TapedCall) -> float:
    if isinstance(step.func, TapedBranch):
        return step.func.cost + 1
    name = getattr(step.func, "__name__", "").strip("_")
    if name in _DIVISIONS:
        return math.inf if step.may_fail else 1
    is_harmless = step.func is select or name in _HARMLESS and "rounding_mode" not in step.kwargs
    return 1 if is_harmless and step.role in (Role.PLAIN, Role.SELECT, Role.COPY) else math.inf
