"""A staged loop, as `while_loop` with its two wrong gradients put right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from converter.errors import Location
from converter.frameworks.torch import portable, values
from converter.frameworks.torch.control import operands, resizing, verdicts
from converter.frameworks.torch.control.loop_shapes import CarriedShapes
from converter.frameworks.torch.control.stretches import ITERATIONS, Stretches, are_worth_it
from converter.frameworks.torch.taping.tape import Compound, Flags, Tape, no_flags, outcomes_of


class TapedLoop(Compound):
    """Called with the state, whose first value is the test, and the operands."""

    def __init__(
        self, body: Tape, shapes: CarriedShapes, always_starts: bool, location: Location | None
    ) -> None:
        self._shapes = shapes
        self.body = body
        self.tapes = (body,)
        self._checks = verdicts.Block()
        self.operands = operands.Operands(self.tapes, location)
        self._count = len(body.inputs)
        self._always_starts = always_starts
        self.written = [self._count + position for position in self.operands.written]
        self.sources = self._gradient_sources()

    def _gradient_sources(self) -> list[frozenset[int]]:
        carried = [*range(self._count), *self.written]
        reached = dict(zip(carried, self.operands.gradient_sources(0), strict=True))
        floats = {at for at in carried if at >= self._count or _is_float(self.body.inputs[at])}
        reached = {
            at: found | {at} if at in floats else frozenset() for at, found in reached.items()
        }
        for _ in carried:  # Each iteration takes a gradient one step further.
            for at, found in reached.items():
                reached[at] = found.union(*(reached.get(source, ()) for source in found))
        return list(reached.values())

    def validate(self, *args: Any) -> None:
        self.operands.refuse_wrong_gradients(self, args, (), may_draw=False)

    def example_results(self, *args: Any) -> Sequence[torch.Tensor]:
        shapes = self._shapes.examples(args[: self._count])
        needs = operands.needing_gradients(self, args)
        return list(map(operands.like, self.body.inputs, shapes, needs))

    def __call__(self, *args: Any, flags: Flags | None = None) -> Sequence[torch.Tensor]:
        needs = operands.needing_gradients(self, args)
        differentiable = any(needs)
        given = args if differentiable else values.map_leaves(operands.without_gradient, args)
        packed = self.operands.pack(given[self._count :], differentiable)
        start = enumerate(self._shapes.start(given[: self._count]))
        carried = [x if at in self._shapes.flat else operands.fresh(x) for at, x in start]
        carried += [packed[position].contiguous() for position in self.operands.written]
        fixed = [value for at, value in enumerate(packed) if at not in self.operands.written]
        has_flags = flags is not None and differentiable and self.body.flag_count > 0
        carried += [no_flags(self.body.flag_count)] if has_flags else []

        if not differentiable and are_worth_it(self._shapes, carried):
            results = self._repeat_in_stretches(Stretches(self.body, self._shapes), carried, fixed)
        elif not differentiable:
            results = self._repeat(carried, fixed, differentiable=False)
        elif self._always_starts:
            # Its results are views of what backward has saved.
            results = [x.clone() for x in self._repeat(_linked(carried, fixed), fixed)]
        else:
            results = self._repeat_unless_empty(carried, fixed)
        if flags is not None:
            inner = results.pop() if has_flags else no_flags(self.body.flag_count)
            flags += [outcomes_of(args[0]), inner]
        if self.operands.has_effects:
            operands.keep_alive(token := ~results[0])
            self._checks.hand_on(token)
        count = self._count + self._shapes.scalar_count
        first = [value.shape for value in given[: self._count]]
        results[:count] = self._shapes.unpacked(results[:count], first, {})
        results = operands.pruned(results, needs) if differentiable else results
        self.operands.write_back(args[self._count :], results[self._count :])
        return results[: self._count]

    def _repeat(
        self, carried: Sequence[Any], fixed: Sequence[Any], differentiable: bool = True
    ) -> list[torch.Tensor]:
        count = self._count + self._shapes.scalar_count + len(self.operands.written)

        def body(*inside: Any) -> tuple[Any, ...]:
            flags: Flags | None = [] if len(carried) > count else None
            own = [*inside[:count], *inside[len(carried) :]]
            outputs = self._iterate(self.body, own, differentiable, {}, flags)
            outputs += [inside[count] | torch.cat(flags)] if flags else []
            outputs = list(map(resizing.resized, outputs, (x.shape for x in inside)))
            return operands.new_results(outputs, inside)

        return portable.while_loop(body, carried, fixed)

    def _operands_in(self, inside: Sequence[Any]) -> list[Any]:
        """The written ones are carried after the state, and the others come last."""
        count, written = self._count + self._shapes.scalar_count, self.operands.written
        hidden, others = iter(inside[count:]), iter(inside[count + len(written) :])
        return [
            next(hidden if at in written else others) for at in range(len(self.operands.values))
        ]

    def _iterate(
        self,
        body: Tape,
        inside: Sequence[Any],
        differentiable: bool,
        ready: dict[int, Any],
        flags: Flags | None = None,
    ) -> list[Any]:
        is_written = differentiable and bool(self.operands.written)
        free = self.operands.unpack(self._operands_in(inside), is_written)
        given = inside[: self._count + self._shapes.scalar_count]
        given = tuple(map(operands.with_dense_gradient, given)) if differentiable else given
        state = self._shapes.enter(given, self.operands.bindings(free), ready)
        state = [
            value.clone() if body.writes_to(recorded) else value
            for recorded, value in zip(body.inputs, state, strict=True)
        ]
        free, state = self.operands.with_own_symbols(free, body.inputs, state)
        outputs = body.emit(state, self.operands.split(free)[0], flags)
        outputs = self._shapes.leave(outputs, given, ready)
        outputs[0] = self._checks.gated(outputs[0])
        return outputs + [free[position] for position in self.operands.written]

    def _repeat_in_stretches(
        self, stretches: Stretches, carried: Sequence[Any], fixed: Sequence[Any]
    ) -> list[torch.Tensor]:
        count, grows = len(carried), list(stretches.growth)

        def iteration(*inside: Any) -> tuple[Any, ...]:
            _, counter, *own = inside[: 2 + count + len(fixed)]
            extra = inside[2 + count + len(fixed) + 1 :]
            olds = dict(zip(grows, extra, strict=False))
            fits = self._shapes.require_room(own, self.operands.bindings(self._operands_in(own)))
            done = resizing.as_size(counter * fits, 0, ITERATIONS - 1)
            ready, body, next_buffer = stretches.iteration(olds, own, done, extra[len(grows) :])
            outputs = self._iterate(body, own, False, ready)
            buffers = {at: next_buffer(at, outputs[at]) for at in grows}
            outputs = [
                resizing.resized(buffers.get(at, x), own[at].shape) for at, x in enumerate(outputs)
            ]
            goes_on = outputs[0] & (counter < ITERATIONS - 1)
            return operands.new_results([goes_on, counter + 1, *outputs], inside, buffers.values())

        def stretch(*inside: Any) -> tuple[Any, ...]:
            before = resizing.as_size(inside[self._shapes.count_position])
            bindings = self.operands.bindings(free := self._operands_in(inside))
            hoisted = stretches.hoisted(self.operands.split(self.operands.unpack(free, False))[0])
            olds = {at: self._shapes.grown(at, inside[at], bindings, before) for at in grows}
            start = [inside[0].clone(), resizing.as_scalar(0)]
            start += [
                stretches.buffer(at, olds[at]) if at in olds else operands.fresh(inside[at])
                for at in range(count)
            ]
            _, counter, *results = portable.while_loop(
                iteration, start, [*inside[count:], before, *olds.values(), *hoisted]
            )
            done = resizing.as_size(counter, 0, ITERATIONS)
            for at, old in olds.items():
                whole = stretches.whole(at, old, results[at], done)
                results[at] = resizing.padded(whole, inside[at].shape[0])
            return operands.new_results(results, inside)

        return portable.while_loop(stretch, carried, fixed)

    def _repeat_unless_empty(self, carried: Sequence[Any], fixed: Sequence[Any]) -> list[Any]:
        """A loop that runs no iteration gets the gradient of one, unless it is not entered."""
        count = len(carried)

        def enter(*inside: Any) -> tuple[Any, ...]:
            dense = [operands.with_dense_gradient(value) for value in inside]
            results = self._repeat(_linked(dense[:count], dense[count:]), dense[count:])
            return operands.new_results([operands.as_float(x) for x in results], inside)

        def skip(*inside: Any) -> tuple[Any, ...]:
            results = map(operands.with_dense_gradient, inside[:count])
            return operands.new_results([operands.as_float(x) for x in results], inside)

        results = portable.cond(carried[0].clone(), enter, skip, (*carried, *fixed))
        return [operands.from_float(x, was.dtype) for x, was in zip(results, carried, strict=True)]


def _is_float(tensor: torch.Tensor) -> bool:
    return values.is_differentiable(tensor) and not values.is_number(tensor)


def _linked(carried: Sequence[Any], fixed: Sequence[Any]) -> list[Any]:
    """Make each carried float depend on every input, without changing it.

    Backward passes no gradient through a carried value that starts without one.
    """
    sources = [value for value in (*carried, *fixed) if values.is_differentiable(value)]
    if not torch.compiler.is_exporting():
        sources = [value for value in sources if value.requires_grad][:1]
    zeros = [source.unsqueeze(0)[:0].sum().to("cpu") for source in sources]
    if not zeros:
        return list(carried)
    zero = sum(zeros[1:], zeros[0])
    return [x - zero.to(x.dtype) if values.is_differentiable(x) else x for x in carried]
