"""The shapes of a branch's results, where the two sides differ or data decides."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy
import torch

from converter.frameworks.torch import internals, sizes
from converter.frameworks.torch.control import operands, resizing
from converter.frameworks.torch.sizes import Int
from converter.frameworks.torch.taping.bindings import Bindings


@dataclass(eq=False)
class _Unknown:
    """A size that the branch returns as a scalar."""

    sides: tuple[Int, Int]
    #: A result and an axis that have this size.
    place: tuple[int, int]
    ceilings: list[sympy.Expr]

    def __post_init__(self) -> None:
        self.lowest = min(map(sizes.lowest, self.sides))
        highest = max(sizes.bounds(n)[1] for n in self.sides)
        self.highest = None if math.isinf(highest) else int(highest)


class _Offset(NamedTuple):
    unknown: _Unknown
    by: int


class ResultShapes:
    """Sizes that differ by the same constant on both sides share a symbol afterwards."""

    def __init__(
        self,
        then: Sequence[torch.Tensor],
        orelse: Sequence[torch.Tensor],
        inner: Collection[sympy.Symbol],
    ) -> None:
        self._inner = inner
        self._unknowns: list[_Unknown] = []
        self._shapes = [
            [self._size(pair, (at, axis)) for axis, pair in enumerate(zip(a, b, strict=True))]
            for at, (a, b) in enumerate(
                (x.shape, y.shape) for x, y in zip(then, orelse, strict=True)
            )
        ]
        self.differ = bool(self._unknowns)
        #: Those of what `pack` gives.
        self.dtypes = [x.dtype for x in then] + [torch.int64] * len(self._unknowns)
        #: The results that cross flat. `cond` would give each a symbol of its own.
        self.flat = {
            at
            for at, shape in enumerate(self._shapes)
            if any(isinstance(n, _Offset) or sizes.depends_on_data(n) for n in shape)
        }
        self._rooms = {
            at: max(sizes.bounds(side[at].numel())[1] for side in (then, orelse))
            for at in self.flat
        }

    def _size(self, pair: tuple[Int, Int], place: tuple[int, int]) -> Int | _Offset:
        if sizes.difference(*pair) == 0:
            for size in pair:
                if not sizes.symbols_in([size]).keys() & self._inner:
                    return size
        for unknown in self._unknowns:
            first, second = map(sizes.difference, pair, unknown.sides)
            if first is not None and first == second:
                return _Offset(unknown, first)
        ceilings = [ceiling for size in pair for ceiling in sizes.ceilings(size, self._inner)]
        self._unknowns.append(_Unknown(pair, place, ceilings))
        return _Offset(self._unknowns[-1], 0)

    def examples(self, bindings: Bindings) -> list[list[Int]]:
        """The results' shapes, with new symbols."""
        made: dict[_Unknown, Int] = {}
        for unknown in self._unknowns:
            size = made[unknown] = internals.new_size(unknown.lowest, unknown.highest)
            found = [bindings.evaluate(ceiling) for ceiling in unknown.ceilings]
            if isinstance(size, torch.SymInt) and all(n is not None for n in found):
                sizes.note_ceilings(size, [sizes.expression(n) for n in found])
        return self._filled(made, bindings)

    def _filled(self, found: dict[_Unknown, Int], bindings: Bindings) -> list[list[Int]]:
        return [
            [found[n.unknown] + n.by if isinstance(n, _Offset) else bindings.value_of(n) for n in s]
            for s in self._shapes
        ]

    def pack(self, results: Sequence[torch.Tensor], differentiable: bool) -> list[torch.Tensor]:
        packed = list(results)
        for at, room in self._rooms.items():
            # The backward pass traces both sides with the gradient of the side that was taken.
            if differentiable and not math.isinf(room):
                packed[at] = resizing.padded(results[at], int(room))
            else:
                packed[at] = operands.fresh(results[at]).view(results[at].numel())
        places = [unknown.place for unknown in self._unknowns]
        return packed + [resizing.as_scalar(results[at].shape[axis]) for at, axis in places]

    def unpack(self, packed: Sequence[torch.Tensor], bindings: Bindings) -> list[torch.Tensor]:
        if not self.flat:
            return list(packed)
        scalars = zip(self._unknowns, packed[len(self._shapes) :], strict=True)
        found = {u: resizing.as_size(scalar, u.lowest, u.highest) for u, scalar in scalars}
        return [
            resizing.unflattened(packed[at], shape) if at in self.flat else packed[at]
            for at, shape in enumerate(self._filled(found, bindings))
        ]
