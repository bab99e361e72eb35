"""The ranges of the Python ints that a loop carries: assumed for a trace, and proved by it.

A counter, which moves by a small step, is taken not to overflow in a loop of unknown length. In 64
bits that would take years.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.core.session import state
from converter.runtime.values.kinds import Typed
from converter.runtime.values.merging.merge import Slot
from converter.runtime.values.number import numbers, ranges
from converter.runtime.values.number.numbers import Drift, Span
from converter.sizes import dims
from converter.state.markers import UNNEEDED

#: By the width of an int: the largest step of a counter, and the furthest that it gets.
_COUNTERS = {64: (ranges.SMALL_STEP, ranges.FURTHEST_COUNT), 32: (1, 2**31 - 2**24)}


def travel(backend: Backend, step: Span, iterations: int | None) -> Span | None:
    """How far so many steps lead. None if there is no limit."""
    low, high = min(step[0], 0), max(step[1], 0)
    if iterations is not None:
        return low * dims.highest(iterations), high * dims.highest(iterations)
    largest, furthest = _COUNTERS[ranges.bits_of(backend, int)]
    return (low and -furthest, high and furthest) if max(-low, high) <= largest else None


class CarriedRanges:
    """A slot's values are those before the loop, entering an iteration, and after that."""

    def __init__(self, backend: Backend, site: object, iterations: int | None) -> None:
        self._backend, self._iterations = backend, iterations
        self._assumed: dict[int, Span] = {}
        self._revised: set[int] = set()
        #: The positions of the slots that no range holds. A loop in a nest finds them only once.
        self._unbounded: set[int] = state.session.table((CarriedRanges, site), set)

    def assume(self, slots: Sequence[Slot], placeholders: Sequence[Any]) -> None:
        self._assumed = {}
        for position, (slot, value) in enumerate(zip(slots, placeholders, strict=False)):
            if ranges.is_int(value):
                number = numbers.number_of(value)
                number.drifts[number] = Drift((0, 0), False, None)
                if position not in self._unbounded and (span := self._reached(slot)):
                    self._assumed[position] = number.span = span

    def hold(self, slots: Sequence[Slot]) -> bool:
        """Whether the trace that gave these slots has stayed within what it assumed."""
        have_held = True
        for position, assumed in self._assumed.items():
            if position >= len(slots) or "int" not in slots[position].type.dtype:
                continue
            if assumed == ranges.widest(self._backend):
                continue
            reached = self._reached(slot := slots[position])
            if reached is None or not ranges.contains(assumed, reached):
                drift, have_held = self._drift(slot), False
                is_steady = (
                    drift and not drift.reset or numbers.known_of(slot.values[-1]).is_reduced
                )
                if position in self._revised or not is_steady:
                    self._unbounded.add(position)
                self._revised.add(position)
        return have_held

    def note_finals(self, slots: Sequence[Slot], finals: Sequence[Any]) -> None:
        for slot, value in zip(slots, finals, strict=True):
            if not ranges.is_int(value) or any(value is source for source in slot.values):
                continue
            number, before, drift = numbers.number_of(value), slot.values[0], self._drift(slot)
            if len(slot.values) < 3 or not numbers.is_numeric(slot.values[1], self._backend):
                sources = [x for x in slot.values if x is not UNNEEDED]
                ranges.note_choice(self._backend, value, sources)
                continue
            ranges.note(self._backend, value, self._reached(slot))
            if drift is None or drift.reset or not ranges.is_int(before):
                continue
            is_per_tick = drift.is_per_tick or self._iterations is None
            step = travel(self._backend, drift.step, 1 if is_per_tick else self._iterations)
            assert step is not None
            if is_per_tick and type(before) is int:
                number.rate = ranges.hull([step, (before, before)])
            for origin, earlier in numbers.known_of(before).drifts.items():
                reset = earlier.reset and ranges.of(self._backend, value)
                number.drifts[origin] = Drift(
                    ranges.added(earlier.step, step), earlier.is_per_tick or is_per_tick, reset
                )

    def _drift(self, slot: Slot) -> Drift | None:
        """How an iteration moves it. Until it has been traced as carried, this is a guess."""
        _, during, after = slot.values
        if type(after) is Typed:
            return Drift((-1, 1), False, None)
        if not ranges.is_int(after):
            return None
        known = numbers.known_of(after)
        if numbers.known_of(during) in numbers.known_of(during).drifts or known.is_reduced:
            return known.drifts.get(numbers.known_of(during))
        if not ranges.is_int(during):
            return None
        span, (low, high) = ranges.of(self._backend, after), ranges.of(self._backend, during)
        guess = Drift((span[0] - low, span[1] - high), False, None)
        return guess if self._moved(guess, (low, high)) else None

    def _reached(self, slot: Slot) -> Span | None:
        before, *_, after = slot.values
        if len(slot.values) != 3 or not ranges.is_int(before):
            return None
        start = ranges.of(self._backend, before)
        if drift := self._drift(slot):
            return self._moved(drift, start)
        return (
            ranges.hull([start, ranges.of(self._backend, after)]) if ranges.is_int(after) else None
        )

    def _moved(self, drift: Drift, start: Span) -> Span | None:
        moved = travel(self._backend, drift.step, None if drift.is_per_tick else self._iterations)
        is_counter = drift.is_per_tick or self._iterations is None
        most = ranges.FURTHEST_COUNT if is_counter else ranges.SMALL_STEP
        span = moved and ranges.counted(ranges.hull([start, drift.reset]) or start, moved, most)
        return span if span and ranges.fits(self._backend, span) else None
