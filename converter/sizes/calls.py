"""The sizes of a call's inputs: which stand for others, and whether another call's will do."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from converter.sizes import polynomials
from converter.sizes.dims import Dim, Whole
from converter.sizes.polynomials import Atom
from converter.sizes.regions import LEAST, MOST, Region

#: So narrow a table has code for its own width, if it has this many times as many rows.
_WIDEST_ROW, _TALL = 16, 4

#: For each input its shape, or a number's value if that is used as a size.
Measures = Sequence[Sequence[int]]


def measures_of(inputs: Sequence[Any], counts: Collection[int]) -> Measures:
    """`counts` has the positions of the ints that are used as sizes."""
    return [(x,) if at in counts else getattr(x, "shape", ()) for at, x in enumerate(inputs)]


def pattern_of(measures: Measures) -> tuple[tuple[int | None, ...], ...]:
    """None for each size that stands for others.

    That depends on this call alone, so its result does not depend on which calls came before.
    """
    widths = {
        n for shape in measures for n in shape[1:] if n <= _WIDEST_ROW and _TALL * n <= shape[0]
    }
    return tuple(
        tuple([None if LEAST <= n <= MOST and n not in widths else n for n in shape])
        for shape in measures
    )


class CallSizes:
    def __init__(self, inputs: Sequence[Any], counts: Collection[int], is_fixed: bool) -> None:
        self.region, self.counts = Region(), counts
        measures = measures_of(inputs, counts)
        self.pattern: Hashable = pattern_of(measures)
        #: By input and axis.
        self._variables: dict[tuple[int, int], Atom] = {
            (position, axis): self.region.variable(measures[position][axis])
            for position, shape in enumerate(() if is_fixed else pattern_of(measures))
            for axis, size in enumerate(shape)
            if size is None
        }
        self._places = {atom: place for place, atom in reversed(self._variables.items())}
        #: As the measures, for the trace.
        self.shapes = [
            tuple(self._size_at((position, axis), size) for axis, size in enumerate(shape))
            for position, shape in enumerate(measures)
        ]

    def _size_at(self, place: tuple[int, int], size: int) -> Whole:
        atom = self._variables.get(place)
        return size if atom is None else Dim(self.region, polynomials.of_atom(atom))

    def source_of(self, size: Whole, input_at: Callable[[int], str]) -> str:
        """A Python expression, given one for each input."""
        if type(size) is not Dim:
            return repr(size)
        return polynomials.source_of(size.terms, lambda x: self._read(self._places[x], input_at))

    def _read(self, place: tuple[int, int], input_at: Callable[[int], str]) -> str:
        return input_at(place[0]) + ("" if place[0] in self.counts else f".shape[{place[1]}]")

    def function_for(self, shapes: Sequence[Sequence[Whole]]) -> Callable[[Sequence[Any]], Any]:
        """It takes a call's inputs, and gives these shapes in that call, and then its variables."""
        variables = "".join(
            f"{self._read(self._places[x], _INPUT)}, " for x in self.region.variables
        )
        rows = ("".join(f"{self.source_of(n, _INPUT)}, " for n in shape) for shape in shapes)
        return _function(f"[{', '.join(f'({row})' for row in (*rows, variables))}]")

    def fits(self, inputs: Sequence[Any]) -> bool:
        """Ask once the kernel has been made, which adds guards."""
        return self.pattern == pattern_of(measures_of(inputs, self.counts)) and self._test(inputs)

    @functools.cached_property
    def _test(self) -> Callable[[Sequence[Any]], bool]:
        def read(atom: Atom) -> str:
            return self._read(self._places[atom], _INPUT)

        equal = [f"{self._read(at, _INPUT)} == {read(x)}" for at, x in self._variables.items()]
        return _function(" and ".join([*equal, *self.region.tests(read)]))


_INPUT = "inputs[{}]".format


def _function(expression: str) -> Callable[[Sequence[Any]], Any]:
    function: Callable[[Sequence[Any]], Any] = eval(f"lambda inputs: {expression}", {})
    return function
