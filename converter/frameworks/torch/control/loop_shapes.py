"""Carries tensors whose size changes, in flat buffers that are large enough for the whole loop."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from converter.backends.values import ArrayType
from converter.errors import Location
from converter.frameworks.torch import internals, sizes
from converter.frameworks.torch.control import resizing, verdicts
from converter.frameworks.torch.sizes import Growing, Int, Varying
from converter.frameworks.torch.taping.bindings import Bindings
from converter.frameworks.torch.taping.tape import Tape
from converter.runtime.core import capacity

#: A result and one of its axes.
Place = tuple[int, int]


@dataclass(frozen=True)
class _Room:
    """An axis has room for `max(start + extra, least)` items."""

    extra: int = 0
    least: int = 0
    is_proved: bool = False

    def given(self, start: Int) -> Int:
        return torch.sym_max(start + self.extra, self.least) if self.least else start + self.extra


class CarriedShapes:
    """The loop carries its state, then one scalar for each group of sizes, or for its count."""

    def __init__(
        self, types: Sequence[ArrayType], body: Tape, bound: int | None, where: Location | None
    ) -> None:
        self._body, self._bound, self._where = body, bound, where
        self._axes: dict[Place, Varying | Growing] = {
            (at, axis): size
            for at, kind in enumerate(types)
            for axis, size in enumerate(kind.shape or ())
            if isinstance(size, Varying | Growing)
        }
        self.flat = {at for at, _ in self._axes}
        #: Where to read each scalar from. None stands for the count of iterations.
        self._scalars: dict[Varying | None, Place] = {}
        for place, size in self._axes.items():
            self._scalars.setdefault(size if isinstance(size, Varying) else None, place)
        self._rooms = {place: self._room(place, size) for place, size in self._axes.items()}

    def _room(self, place: Place, size: Varying | Growing) -> _Room:
        at, axis = place
        entering, leaving = self._body.inputs[at].shape[axis], self._body.outputs[at].shape[axis]
        if isinstance(size, Growing) and self._bound is not None:
            return _Room(extra=size.step * self._bound, is_proved=True)
        inner = self._body.own_symbols - sizes.symbols_in(self._body.inputs).keys()
        ceilings = sizes.ceilings(leaving, inner)
        before = sizes.expression(entering)
        step = max(internals.bounds(ceiling - before, entering)[1] for ceiling in ceilings)
        if step <= 0:
            return _Room()
        largest = max(internals.bounds(ceiling, entering)[1] for ceiling in ceilings)
        if not math.isinf(largest):
            return _Room(least=int(largest))
        if self._bound is not None and not math.isinf(step):
            return _Room(extra=int(step) * self._bound)
        known = enumerate(self._body.inputs[at].shape)
        shape = ", ".join("n" if i == axis else str(n) for i, n in known)
        return _Room(least=capacity.given(f"a tensor of shape ({shape}) that this loop carries"))

    @property
    def scalar_count(self) -> int:
        return len(self._scalars)

    def steady_growth(self) -> dict[int, tuple[int, int]]:
        """The axis and the step of each tensor that has a `Growing` size, if none has a second."""
        found = {
            at: (axis, size.step)
            for (at, axis), size in self._axes.items()
            if type(size) is Growing
        }
        return found if sum(at in found for at, _ in self._axes) == len(found) else {}

    @property
    def count_position(self) -> int:
        return len(self._body.inputs) + list(self._scalars).index(None)

    def examples(self, start: Sequence[torch.Tensor]) -> list[list[Int]]:
        """The shapes after the loop, with new symbols."""
        found = {key: internals.new_size(*self._range(key)) for key in self._scalars}
        for key, place in self._scalars.items():
            if key is not None and isinstance(size := found[key], torch.SymInt):
                room = self._rooms[place].given(start[place[0]].shape[place[1]])
                sizes.note_ceilings(size, [sizes.expression(room)])
        return self._shapes([x.shape for x in start], found)

    def _range(self, key: Varying | None) -> tuple[int, int | None]:
        return (0, self._bound) if key is None else (key.lowest, None)

    def _shapes(
        self, first: Sequence[Sequence[Int]], found: dict[Varying | None, Int]
    ) -> list[list[Int]]:
        shapes = [list(shape) for shape in first]
        for (at, axis), size in self._axes.items():
            if isinstance(size, Growing):
                count = found[None]
                shapes[at][axis] += count if size.step == 1 else size.step * count
            else:
                shapes[at][axis] = found[size]
        return shapes

    def start(self, state: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        packed = list(state)
        for at in self.flat:
            room = [
                self._rooms[at, axis].given(size) if (at, axis) in self._rooms else size
                for axis, size in enumerate(state[at].shape)
            ]
            packed[at] = resizing.padded(state[at], math.prod(room))
        return packed + [
            resizing.as_scalar(0 if key is None else state[at].shape[axis])
            for key, (at, axis) in self._scalars.items()
        ]

    def _first(self, bindings: Bindings) -> list[list[Int]]:
        return [
            [
                bindings.value_of(sizes.first_size(self._axes.get((at, axis), size)))
                for axis, size in enumerate(placeholder.shape if at in self.flat else ())
            ]
            for at, placeholder in enumerate(self._body.inputs)
        ]

    def grown(self, at: int, buffer: torch.Tensor, bindings: Bindings, count: Int) -> torch.Tensor:
        """A tensor of `steady_growth`, after `count` iterations."""
        shape, (axis, step) = self._first(bindings)[at], self.steady_growth()[at]
        shape[axis] += count if step == 1 else step * count
        return resizing.unflattened(buffer, shape, always_runs=False)

    def enter(
        self, carried: Sequence[torch.Tensor], bindings: Bindings, ready: Mapping[int, torch.Tensor]
    ) -> list[torch.Tensor]:
        """The state inside the body. `bindings` has the body's operands.

        `ready` is empty, or has each tensor of `steady_growth`.
        """
        if not ready and None in self._scalars:
            carried, at = list(carried), self.count_position
            carried[at] = carried[at] * self.require_room(carried, bindings)
        return self.unpacked(carried, self._first(bindings), ready, always_runs=False)

    def require_room(self, carried: Sequence[torch.Tensor], bindings: Bindings) -> Any:
        """It gives a true value, for the sizes to depend on.

        Otherwise Inductor puts the check in a parallel kernel, where a failure aborts the process.
        """
        first, found = self._first(bindings), {}
        for (at, axis), size in self._axes.items():
            room, start = self._rooms[at, axis], first[at][axis]
            if isinstance(size, Growing) and not room.is_proved and (size, room) not in found:
                most = (room.given(start) - start) // size.step
                fits = found[size, room] = carried[self.count_position] < most
                self._check(fits, room)
        return functools.reduce(operator.and_, found.values()) if found else 1

    def _check(self, fits: torch.Tensor, room: _Room) -> None:
        error = capacity.CapacityExceeded.of("A tensor", room.least or room.extra)
        verdicts.require(fits, f"{error} ({self._where})")

    def leave(
        self,
        outputs: Sequence[torch.Tensor],
        carried: Sequence[torch.Tensor],
        ready: Collection[int],
    ) -> list[torch.Tensor]:
        """What the body returns for its outputs. Those that came `ready` stay as they are."""
        packed = list(outputs)
        for at in self.flat.difference(ready):
            length = carried[at].shape[0]
            unsure = [p for p, size in self._axes.items() if p[0] == at and type(size) is Varying]
            if unsure:
                spare = resizing.as_scalar(length - outputs[at].numel())
                self._check(spare >= 0, self._rooms[unsure[0]])
            packed[at] = resizing.padded(outputs[at], length, is_known_to_fit=not unsure)
        scalars = zip(self._scalars.items(), carried[len(outputs) :], strict=True)
        return packed + [
            scalar + 1 if key is None else resizing.as_scalar(outputs[at].shape[axis])
            for (key, (at, axis)), scalar in scalars
        ]

    def unpacked(
        self,
        carried: Sequence[torch.Tensor],
        first: Sequence[Sequence[Int]],
        ready: Mapping[int, torch.Tensor],
        always_runs: bool = True,
    ) -> list[torch.Tensor]:
        found = {
            key: 0 if key is None and ready else resizing.as_size(scalar, *self._range(key))
            for key, scalar in zip(self._scalars, carried[len(first) :], strict=True)
        }
        return [
            resizing.unflattened(carried[at], shape, always_runs)
            if at in self.flat and at not in ready
            else ready.get(at, carried[at])
            for at, shape in enumerate(self._shapes(first, found))
        ]
