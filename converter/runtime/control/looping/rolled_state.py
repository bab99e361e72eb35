"""The Python numbers that a rolled loop changes. Python computes them, as it would have."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.control.looping.carry import Carry, CarryError
from converter.runtime.values import kinds
from converter.runtime.values.merging.merge import Slot
from converter.runtime.values.number import induction, numbers, ranges
from converter.runtime.values.number.induction import Formula, Variable
from converter.state import log
from converter.state.markers import UNNEEDED
from converter.state.places import Place

#: Python takes about a second to go through this many iterations of a few formulas.
_MOST_SIMULATED = 2**20


class NotYetTraced(CarryError):
    """The loop changes a Python value. After a real iteration that may be a traced one."""


@dataclass
class Trajectory:
    """The values of some places, through a loop."""

    iterations: int
    #: Before each iteration, for those that the body reads.
    columns: dict[Place, Sequence[Any]] = field(default_factory=dict)
    finals: dict[Place, Any] = field(default_factory=dict)


class PythonState:
    """Watches one `Carry`. With a `trajectory`, the body gets those values, and carries none."""

    def __init__(self, trajectory: Trajectory | None = None) -> None:
        self.trajectory = trajectory
        self.variables: dict[Place, Variable] = {}
        self.counter: Variable | None = None
        self._unproven_before = len(induction.rolled().unproven)

    def iteration(self, carry: Carry, counter: Variable | None, body: Callable[[], Any]) -> Any:
        self.counter, self.variables = counter, {}
        del induction.rolled().unproven[self._unproven_before :]
        for place in carry.places:
            value = place.owner.get(place.key)
            is_carried = value is not carry.before(place) and not induction.is_constant(value)
            is_carried = is_carried and _is_immutable_scalar(carry.backend, value)
            if is_carried and induction.operand_for(carry.before(place)) is not None:
                self.variables[place] = Variable()
                induction.note(value, self.variables[place])
        if self.trajectory is None or counter is None:
            return body()
        before = {place: place.owner.get(place.key) for place in self.trajectory.finals}
        row = Formula(counter.values.index, (counter,)) if counter.values else None
        for place, column in self.trajectory.columns.items():
            item = induction.from_table(carry.backend, column, induction.row_of(counter))
            log.write(place, induction.note(item, Formula(operator.getitem, (column, row))))
        result = body()
        for place, value in before.items():
            log.write(place, value)
        return result

    def formulas(self, carry: Carry) -> dict[Place, Any]:
        """What an iteration leaves in each place that Python alone determines."""
        found = {place: induction.operand_for(carry.after(place)) for place in carry.places}
        found = {place: operand for place, operand in found.items() if operand is not None}
        while True:
            lost = {v for place, v in self.variables.items() if place not in found}
            kept = {p: x for p, x in found.items() if lost.isdisjoint(_variables_of(x))}
            if len(kept) == len(found):
                return found
            found = kept

    def is_self_contained(self, carry: Carry, operands: Sequence[Any]) -> bool:
        """Whether these can be computed without the counters of the loops around."""
        own = {v for p, v in self.variables.items() if induction.is_constant(carry.before(p))}
        return all(v in own or v is self.counter for x in operands for v in _variables_of(x))

    def steps(self, formulas: dict[Place, Any], carry: Carry) -> dict[Place, int]:
        """The ints that each iteration changes by a constant."""
        found = {}
        for place, variable in self.variables.items():
            before = carry.before(place)
            if place in formulas and (numbers.python_type(before) or type(before)) is int:
                if (step := induction.offset_from(formulas[place], variable)) is not None:
                    found[place] = step
        return found

    def simulate(self, carry: Carry, formulas: dict[Place, Any], test: Any = None) -> Trajectory:
        """Run the formulas for the counter's values, or else for as long as `test` holds."""
        read = {place: v for place, v in self.variables.items() if place in formulas}
        values = self.counter.values if self.counter else None
        trajectory, current = Trajectory(0), {place: carry.before(place) for place in read}
        columns: dict[Place, list[Any]] = {place: [] for place in read}
        steps = self.steps(formulas, carry)
        if values is not None and steps.keys() == read.keys() and all(steps.values()):
            trajectory.iterations = len(values) - 1
            for place, step in steps.items():
                current[place] += step * trajectory.iterations
            values = values[-1:]
        for item in range(_MOST_SIMULATED + 1) if values is None else values:
            known: dict[Formula, Any] = {variable: current[p] for p, variable in read.items()}
            known.update({self.counter: item} if self.counter else {})
            for place, column in columns.items():
                column.append(current[place])
            try:
                current = {place: induction.evaluate(x, known) for place, x in formulas.items()}
                goes_on = test is None or induction.evaluate(test, known)
            except (ArithmeticError, ValueError, IndexError) as error:
                raise StagingError(f"An iteration raises {type(error).__name__}.") from None
            trajectory.iterations += 1
            if not goes_on:
                break
        if values is None and trajectory.iterations > _MOST_SIMULATED:
            raise StagingError("Python cannot tell soon enough when it ends.")
        for place, step in steps.items():
            first = carry.before(place)
            if step:
                trajectory.columns[place] = range(first, first + step * trajectory.iterations, step)
        trajectory.columns, trajectory.finals = columns | trajectory.columns, current
        for place, taken in trajectory.columns.items():
            if type(taken) is range:
                ends = [taken[0], taken[-1], current[place]]
            else:
                ends = [*taken, current[place]]
            if len(set(map(type, ends))) > 1 or type(ends[0]) not in numbers.PYTHON_NUMBERS:
                raise NotYetTraced("The type of a Python number changes between iterations.")
            if type(ends[0]) in (int, bool):
                read[place].span = min(ends), max(ends)
                if not ranges.fits(carry.backend, (min(ends), max(ends))):
                    raise StagingError("It computes an int that is too large for the back end.")
        return trajectory

    def is_exact(self, carry: Carry, formulas: dict[Place, Any]) -> bool:
        """Whether the body, as it was traced, computes those places as Python does."""
        unproven = induction.rolled().unproven
        mine, unproven[self._unproven_before :] = unproven[self._unproven_before :], []
        own = {self.counter, *self.variables.values()}
        of_data = {v for place, v in self.variables.items() if place not in formulas}
        is_exact = True
        for formula, kind in mine:
            variables = _with_sources(formula)
            if not of_data.isdisjoint(variables):
                continue
            if formula.function is None or not induction.is_exact(carry.backend, formula, kind):
                if any(v.span is None and not v.within and v not in own for v in variables):
                    unproven.append((formula, kind))  # A loop around this one will know more.
                else:
                    is_exact = False
        return is_exact


def _is_immutable_scalar(backend: Backend, value: Any) -> bool:
    """Only that can have a formula. A number may have become an array, which `+=` writes to."""
    if kinds.is_staged(value):
        return bool(getattr(value, "is_scalar", False))
    is_immutable = backend.immutable_arrays and backend.owns(type(value))
    return bool(numbers.python_type(value)) or is_immutable and backend.type_of(value).shape == ()


def _variables_of(operand: Any) -> tuple[Variable, ...]:
    return operand.variables if isinstance(operand, Formula) else ()


def _with_sources(operand: Any) -> list[Variable]:
    """Its variables, and those on which their ranges depend."""
    variables = _variables_of(operand)
    return [*variables, *(x for v in variables if v.within for x in _with_sources(v.within[0]))]


def depending_on_data(carry: Carry) -> Callable[[Slot], bool]:
    """Tells the slots that would be traced if the loop were unrolled."""
    backend, body = carry.backend, carry.body

    def starts_traced(slot: Slot) -> bool:
        first = slot.values[0]
        return (
            len(slot.values) > 1 and backend.owns(type(first)) and not induction.formula_of(first)
        )

    appended = [slot.values[-1] for slot in carry.appends.slots]
    arrays = {
        id(value)
        for value in (*map(carry.after, carry.places), *([] if body.trace.reaches else appended))
        if backend.owns(type(value)) and not numbers.python_type(value)
    }
    found = {id(slot.values[-1]) for slot in carry.slots if starts_traced(slot)} | arrays
    inputs = carry.slots[: carry.input_count]
    while body.trace.reaches is not None:
        given = [starts_traced(slot) or id(slot.values[-1]) in found for slot in inputs]
        reached = body.trace.reaches([False, *given[1:], *[False] * len(carry.item_types)])
        more = {id(value) for value, flag in zip(body.outputs, reached, strict=True) if flag}
        if more <= found:
            break
        found |= more
    outputs = set(map(id, body.outputs))

    def is_data(slot: Slot) -> bool:
        last = slot.values[-1]
        if starts_traced(slot) or last is UNNEEDED:
            return True
        is_from_outside = id(last) not in outputs and backend.owns(type(last))
        return id(last) in found and id(last) in outputs or is_from_outside

    return is_data
