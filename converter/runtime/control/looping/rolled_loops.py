"""Stages a loop over Python values, if that leaves everything as unrolling it would."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError, clear_pending_error
from converter.runtime.control.looping.carry import Carry, CarryError
from converter.runtime.control.looping.for_loops import ForRunner
from converter.runtime.control.looping.rolled_state import (
    NotYetTraced,
    PythonState,
    Trajectory,
    depending_on_data,
)
from converter.runtime.core import conditions, holders
from converter.runtime.core.frames import Frame
from converter.runtime.core.session import state
from converter.runtime.values.growing.containers import stand_in_of
from converter.runtime.values.number import affine, induction, numbers, ranges
from converter.runtime.values.number.induction import Formula, Variable
from converter.runtime.values.sequences import Range
from converter.state import log
from converter.state.places import Place
from converter.transformers.analysis.sites import LoopSite

#: Makes the loop's item from its counter.
ItemAt = Callable[[Any], Any]


class NoTracedWork(NotYetTraced):
    pass


class TooShort(StagingError):
    pass


@contextlib.contextmanager
def _rolling() -> Iterator[None]:
    session = state.session
    session.rolling += 1
    try:
        yield
    finally:
        session.rolling -= 1
        if not session.rolling:
            induction.forget()


class Roller(ForRunner):
    """Each way to roll raises, with nothing changed, if the loop has to be unrolled."""

    def __init__(self, frame: Frame, site: LoopSite, backend: Backend) -> None:
        super().__init__(frame, site)
        self._backend = backend
        #: Inside another rolled loop, that one sees to it that Python values stay so.
        self._is_outermost = not state.session.rolling
        #: How many iterations of inner loops the last trace of the body held.
        self._inner_iterations = 0

    def roll(self, values: range, item_at: ItemAt, least_work: int, tables: Sequence[Any]) -> None:
        """`least_work` is the fewest iterations, with those of inner loops, that are worth it."""
        rows = Range.of(self._backend, values)
        if not ranges.fits(
            self._backend, (min(values.start, values.stop), max(values.start, values.stop))
        ):
            raise StagingError("Its counter is too large for the back end.")

        def require_worth_it(carry: Carry) -> None:
            if len(values) * (1 + self._inner_iterations) < least_work:
                raise TooShort("It is short.")
            changed = {id(place.owner.target) for place in carry.places}
            if any(id(t) in changed or stand_in_of(t) is not None for t in tables):
                raise StagingError("It changes the list that it runs over.")

        with _rolling():
            self._roll(
                rows, values, lambda counter: self._step_with(item_at(counter)), require_worth_it
            )

    def roll_inside(self, rows: Range, bounds: Formula) -> None:
        """For a range whose bounds come from the counters of rolled loops."""
        spans = [induction.span_of(operand) for operand in bounds.operands[:2]]
        ends = [0] * (len(spans) == 1) + [end for span in spans for end in span or ()]
        if not all(spans) or bounds.is_open:
            return self.run(self._backend, rows)
        is_rising = type(rows.step) is int and rows.step > 0
        is_falling = type(rows.step) is int and rows.step < 0
        values = range(min(ends) + is_falling, max(ends) + (not is_rising))
        try:
            with _rolling():
                self._roll(rows, values, self._step_with, lambda _: None, bounds)
        except CarryError:
            clear_pending_error()
            return self.run(self._backend, rows)
        self.finish()

    def roll_while(self, least_iterations: int) -> None:
        """For a `while` whose test has just held."""
        backend, watcher = self._backend, PythonState()

        def step() -> Any:
            if self._step_with() is not True:
                raise StagingError("A traced jump may leave it.")
            return self.frame.runtime.truth(self.frame.run(self.site, "test"))

        with _rolling():
            carry: Carry = self._carry(True, lambda _: watcher.iteration(carry, None, step), [])
            carry.may_be_sketched, carry.is_being_counted = lambda: False, True
            carry.settle()
            test, formulas = induction.operand_for(carry.body.result), watcher.formulas(carry)
            known = {watcher.variables.get(place) for place in formulas}
            if not isinstance(test, Formula) or not known.issuperset(test.variables):
                raise StagingError("Its test is not on numbers that Python alone determines.")
            if not watcher.is_self_contained(carry, [test, *formulas.values()]):
                raise StagingError("Its test depends on the counter of a loop around it.")
            trajectory = watcher.simulate(carry, formulas, test)
            watcher.is_exact(carry, formulas)
            if trajectory.iterations * (1 + self._inner_iterations) < least_iterations:
                raise TooShort("It is short.")
            values = range(trajectory.iterations)
            rows = Range.of(backend, values)
            self._roll(
                rows, values, lambda _: step() is not None, lambda _: None, trajectory=trajectory
            )

    def _step_with(self, *item: Any) -> Any:
        before = state.session.iterations
        self.iterate(*item)
        self._inner_iterations = state.session.iterations - before
        state.session.iterations = before
        goes_on = self.has_not_left(self._backend)
        self.forget_break()
        return goes_on

    def _carry(self, starts: Any, step: Callable[..., Any], types: list[Any], **more: Any) -> Carry:
        carry = Carry(self.frame, self.site, self._backend, starts, step, types, **more)
        carry.allows_choices, carry.is_rolled, carry.could_unroll = False, True, True
        return carry

    def _roll(
        self,
        rows: Range,
        values: range,
        step: Callable[[Any], Any],
        require: Callable[[Carry], None],
        bounds: Formula | None = None,
        trajectory: Trajectory | None = None,
    ) -> None:
        """`values` has all that the counter may be. `bounds` gives the range, if that is traced."""
        backend, watcher, is_whole = self._backend, PythonState(trajectory), bounds is None
        has_items = is_whole or conditions.on_this_path(backend, backend.truth(rows.length > 0))

        def iteration(items: Sequence[Any]) -> Any:
            counter = Variable.counter(values, items[0])
            affine.bounded(items[0], *counter.span or (None, None))
            return watcher.iteration(
                carry, counter, lambda: step(induction.note(items[0], counter))
            )

        carry = self._carry(
            has_items,
            iteration,
            [rows.item_type()],
            has_known_length=is_whole,
            iterations=len(values),
        )
        carry.sources = [None]
        carry.may_be_sketched = lambda: not self._is_outermost and not watcher.formulas(carry)
        carry.settle()
        require(carry)
        formulas = watcher.formulas(carry) if carry.always_goes_on else {}
        appended = [induction.operand_for(slot.values[-1]) for slot in carry.appends.slots]
        if self._is_outermost:
            self._require_python_kept(carry, watcher, formulas, appended)
        finals: dict[Place, Any] = dict(trajectory.finals) if trajectory else {}
        related: dict[Place, Formula] = {}
        if is_whole and watcher.is_self_contained(carry, list(formulas.values())):
            found = watcher.simulate(carry, formulas)
            is_exact = watcher.is_exact(carry, formulas)
            if trajectory is None and (not is_exact or any(_is_open(x) for x in appended)):
                return self._roll(rows, values, step, require, trajectory=found)
            finals = found.finals | finals
        else:
            related = self._related(carry, watcher, formulas, bounds or values)
        if self._is_outermost:
            carry.appends.known_rows = _python_rows(watcher.counter, values, appended)
        with self.as_declared(backend):
            self._emit_rows(carry, rows, is_whole)
        state.session.iterations += len(values) * (1 + self._inner_iterations)
        for place, value in finals.items():
            log.write(place, value)
        for place, formula in related.items():
            induction.note(place.owner.get(place.key), formula)

    def _related(
        self, carry: Carry, watcher: PythonState, formulas: dict[Place, Any], span: Formula | range
    ) -> dict[Place, Formula]:
        """For numbers that also depend on the loops around: their formulas after this loop."""
        backend, related = self._backend, {}
        most = len(watcher.counter.values or ()) if watcher.counter else 0
        trips = (
            len(span) if isinstance(span, range) else Formula(induction.length_of, span.operands)
        )
        for place, step in watcher.steps(formulas, carry).items():
            first, variable = (
                induction.operand_for(carry.before(place)),
                watcher.variables.get(place),
            )
            moved = trips * step if type(trips) is int else Formula(operator.mul, (trips, step))
            related[place] = Formula(operator.add, (first, moved))
            assert variable is not None
            variable.within = first, step * most
        for place in formulas.keys() - related.keys():
            is_float = numbers.python_type(carry.after(place)) is float
            is_double = is_float and ranges.bits_of(backend, float) == 64
            if watcher.variables.get(place) and not is_double:
                raise StagingError(f"It changes `{holders.short_name_of(place)}` irregularly.")
        if not watcher.is_exact(carry, formulas):
            raise StagingError(
                "It computes a number that the back end might not get as Python does."
            )
        return related

    def _require_python_kept(
        self, carry: Carry, watcher: PythonState, formulas: dict[Place, Any], appended: list[Any]
    ) -> None:
        is_data, (test, *slots) = depending_on_data(carry), carry.slots
        if not carry.always_goes_on:
            if not is_data(test):
                raise NotYetTraced("Python decides when it is left.")
            return  # All that it changes depends on when it is left.
        computed = [carry.after(place) for place in formulas]
        known = {None, *(watcher.variables.get(place) for place in formulas), watcher.counter}
        for slot, operand in zip(carry.appends.slots, appended, strict=True):
            if not (isinstance(operand, Formula) and known.issuperset(operand.variables)):
                slots.append(slot)
        slots = [s for s in slots if not s.is_hidden]
        slots = [s for s in slots if not any(s.values[-1] is value for value in computed)]
        if not any(map(is_data, slots)) and carry.body.trace.pure:
            raise NoTracedWork("It does no traced work.")
        if not all(map(is_data, slots)):
            raise NotYetTraced("It changes a value that Python alone determines.")


def _python_rows(
    counter: Variable | None, values: range, appended: list[Any]
) -> dict[int, list[Any]]:
    """The rows of those appended items that Python alone determines."""
    return {
        position: [induction.evaluate(operand, {counter: item}) for item in values]
        for position, operand in enumerate(appended)
        if counter and isinstance(operand, Formula) and not operand.is_open
    }


def _is_open(operand: Any) -> bool:
    return isinstance(operand, Formula) and operand.is_open
