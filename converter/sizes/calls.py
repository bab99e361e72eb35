"""The sizes of a call's inputs: which stand for others, and whether another call's will do."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from converter.sizes import polynomials
from converter.sizes.dims import Dim, Whole
from converter.sizes.memory import arrangement_of, is_array
from converter.sizes.polynomials import Atom
from converter.sizes.regions import MOST, Region

#: Code for a short axis of floats is unrolled, as for a point in space. A short array of integers
#: is more often a word or a list, whose length keeps changing. Axes of 0 and 1 are special.
_LEAST, _LEAST_FOR_INTEGERS = 5, 2
#: Rows up to this length have code of their own, in a matrix and in an array of more axes.
_NARROW = 16, 64
#: So has an array of floats that short beside one this many times as long, such as a filter.
_DWARFED = 16
_INPUT = "inputs[{}]".format
#: Takes a call's inputs, and its capacity.
_OfCall = Callable[[Sequence[Any], int], Any]


class _Measure(NamedTuple):
    #: An array's shape, or the value of an int that is used as a size.
    shape: Sequence[int]
    least: int
    is_floats: bool
    #: Its type decides its shape, as for the state of a random generator.
    is_constant: bool = False


def _measures_of(
    inputs: Sequence[Any], counts: Collection[int], constant: Collection[int]
) -> list[_Measure]:
    def measure(value: Any, is_constant: bool) -> _Measure:
        shape = value.shape if is_array(value) else ()
        is_floats = bool(shape) and value.dtype.kind in "fc"
        return _Measure(shape, _LEAST if is_floats else _LEAST_FOR_INTEGERS, is_floats, is_constant)

    return [
        _Measure((x,), _LEAST, False) if at in counts else measure(x, at in constant)
        for at, x in enumerate(inputs)
    ]


def _pattern_of(measures: Sequence[_Measure]) -> list[list[int | None]]:
    """None for each size that stands for others.

    That depends on this call alone, so its result does not depend on which calls came before.
    """
    varying = [measure for measure in measures if not measure.is_constant]
    longest = max((size for measure in varying for size in measure.shape), default=0)
    fixed = {
        size
        for shape, least, is_floats, _ in varying
        for size in shape
        if not least <= size <= MOST
        or size != shape[0]
        and size <= _NARROW[len(shape) > 2]
        or is_floats
        and size <= min(_NARROW[0], longest // _DWARFED)
    }
    return [
        [size if size in fixed or each.is_constant else None for size in each.shape]
        for each in measures
    ]


class CallSizes:
    def __init__(
        self,
        inputs: Sequence[Any],
        counts: Collection[int],
        is_fixed: bool,
        constant: Collection[int] = (),
    ) -> None:
        self.region, self.counts, self._constant = Region(), counts, constant
        measures = _measures_of(inputs, counts, constant)
        self._pattern = _pattern_of(measures)
        self.arrangements = [arrangement_of(x) if is_array(x) else None for x in inputs]
        self.is_fixed = is_fixed
        #: The capacity to run with, if its buffers then take no more than so many bytes.
        self.capacity, self.most_bytes = 0, math.inf
        #: What the program's buffers take, and whether it leaves the spare part of those alone.
        self.bytes: Whole = 0
        self.is_room_free = False
        #: By input and axis.
        self._variables: dict[tuple[int, int], Atom] = {
            (position, axis): self.region.variable(
                measures[position].shape[axis], measures[position].least
            )
            for position, shape in enumerate(() if is_fixed else self._pattern)
            for axis, size in enumerate(shape)
            if size is None
        }
        self._places = {atom: place for place, atom in reversed(self._variables.items())}
        #: As the measures, for the trace.
        self.shapes = [
            tuple(self._size_at((position, axis), size) for axis, size in enumerate(shape))
            for position, (shape, *_) in enumerate(measures)
        ]

    def _size_at(self, place: tuple[int, int], size: int) -> Whole:
        atom = self._variables.get(place)
        return size if atom is None else Dim(self.region, polynomials.of_atom(atom))

    def room(self, capacity: int) -> Whole:
        """The capacity, as a size that a run is given."""
        if self.is_fixed or capacity > MOST:
            return capacity
        self.capacity = capacity
        return Dim(
            self.region, polynomials.of_atom(self.region.room or self.region.add_room(capacity))
        )

    def room_for(self, inputs: Sequence[Any]) -> int:
        """The capacity of a run on these inputs."""
        room, least = self.capacity, self.region.room.example if self.region.room else MOST
        while room > least and not (
            self.allows(inputs, room) and self._bytes(inputs, room) <= self.most_bytes
        ):
            room = max(room // 2, least)
        return room

    def source_of(self, size: Whole, input_at: Callable[[int], str]) -> str:
        """A Python expression, given one for each input."""
        if type(size) is not Dim:
            return repr(size)
        return polynomials.source_of(size.terms, lambda x: self._name(x, input_at))

    def _name(self, atom: Atom, input_at: Callable[[int], str] = _INPUT) -> str:
        return "room" if atom is self.region.room else self._read(self._places[atom], input_at)

    def _read(self, place: tuple[int, int], input_at: Callable[[int], str]) -> str:
        return input_at(place[0]) + ("" if place[0] in self.counts else f".shape[{place[1]}]")

    def function_for(self, shapes: Sequence[Sequence[Whole]]) -> Callable[[Sequence[Any]], Any]:
        """It takes a call's inputs, and gives these shapes in that call, and then its variables."""
        rows = [[self.source_of(size, _INPUT) for size in shape] for shape in shapes]
        rows.append([self._name(atom) for atom in self.region.variables])
        function = _function(
            f"[{', '.join('(' + ''.join(x + ', ' for x in row) + ')' for row in rows)}]"
        )
        return lambda inputs: function(inputs, self.room_for(inputs))

    def fits(self, inputs: Sequence[Any]) -> bool:
        """Ask once the kernel has been made, which adds guards."""
        is_alike = self._pattern == _pattern_of(_measures_of(inputs, self.counts, self._constant))
        return is_alike and self.allows(inputs, self.region.room.example if self.region.room else 0)

    @functools.cached_property
    def allows(self) -> _OfCall:
        """Whether the guards hold."""
        equal = [
            f"{self._read(at, _INPUT)} == {self._name(x)}" for at, x in self._variables.items()
        ]
        return _function(" and ".join(["True", *equal, *self.region.tests(self._name)]))

    @functools.cached_property
    def _bytes(self) -> _OfCall:
        return _function(self.source_of(self.bytes, _INPUT))


def _function(expression: str) -> _OfCall:
    function: _OfCall = eval(f"lambda inputs, room: {expression}", {})
    return function
