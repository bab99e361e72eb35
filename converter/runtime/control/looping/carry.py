"""Finds what a staged loop carries from one iteration to the next, and with which types.

The body is traced with everything as it is before the loop. Whatever it changes becomes a
placeholder and it is traced again, until a trace changes nothing that is not carried already.
That ends because a place only moves up a short lattice: Python's value, a traced scalar, a wider
type, one of several kinds.

In a nest that would double the traces with each level. So a loop's first traces are *sketches*, in
which each inner loop is traced only once. A sketch can show too little, never too much, and is not
emitted: the loop ends on a full trace that changes nothing. A loop that grows a container is not
sketched, because the capacity follows from its full trace.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Values
from converter.errors import StagingError, clear_pending_error
from converter.runtime.control import pending_errors, recording
from converter.runtime.control.branching.branches import named
from converter.runtime.control.looping.appends import Appends
from converter.runtime.control.looping.carried_ranges import CarriedRanges
from converter.runtime.control.looping.loop_aliases import LoopAliases
from converter.runtime.control.recording import Promoted, RecordedBlock, record, require_same_size
from converter.runtime.core import catching, checks, conditions, failures, holders
from converter.runtime.core.frames import Frame, Need
from converter.runtime.core.jumps import live_after
from converter.runtime.core.session import Sketch, observe, state
from converter.runtime.values import aliases, kinds
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.kinds import Builder, Filled, Typed
from converter.runtime.values.merging import copies, picking, variables, wording
from converter.runtime.values.merging.merge import Join, Mismatch, Slot, fill, is_zero
from converter.runtime.values.number import numbers
from converter.runtime.values.number.numbers import PYTHON_NUMBERS
from converter.sizes import dims
from converter.state import log
from converter.state.log import Changes
from converter.state.markers import UNBOUND, UNNEEDED
from converter.state.places import Elements, Place
from converter.transformers.analysis.sites import LoopSite
from converter.transformers.analysis.usage import Live

_MOST_TRACES = 64
_TYPICAL_LENGTH = 32
#: Unrolling more than this takes minutes to compile; the reason for not staging is more use.
MOST_UNROLLED = 1000


class CarryError(StagingError):
    """The state changes type. Running the first iteration on its own may settle it."""


@dataclass
class Plan:
    """How the carried places are made from the slots. Slot 0 says whether to go on."""

    join: Join
    builders: dict[Place, Builder] = field(default_factory=dict)
    #: The places that the body may read, and how many slots, from the first, they take.
    readable: list[Place] = field(default_factory=list)
    input_count: int = 1
    #: Variables that have no value unless the loop runs.
    need_an_iteration: list[str] = field(default_factory=list)
    has_grown: bool = False
    raised: Builder = lambda _: None


@dataclass
class Carry:
    frame: Frame
    site: LoopSite
    backend: Backend
    #: Whether the first iteration runs: True, or traced.
    starts: Any
    #: Runs one iteration, given a value for each of `item_types`. Returns whether to go on.
    step: Callable[[Sequence[Any]], Any]
    item_types: Sequence[ArrayType] = ()
    #: The arrays that the items are rows of.
    sources: Sequence[Any] = ()
    has_known_length: bool = False
    #: It is traced only to count its iterations, and then again as a loop of that length.
    is_being_counted: bool = False
    #: Whether a value may become "one of several". Setting an iteration apart may avoid that.
    allows_choices: bool = True
    #: The most iterations that it can have, if that is known.
    iterations: int | None = None
    #: It may run no times even if `starts` holds, so that nothing can be left to a check of that.
    may_be_empty: bool = False
    #: Its first iteration has been set apart.
    is_peeled: bool = False
    #: The loop is unrolled if it cannot be staged.
    could_unroll: bool = False
    #: It runs over Python values, and is staged only if that changes nothing.
    is_rolled: bool = False

    #: Whether one trace of it will do for the sketch of a loop around it.
    may_be_sketched: Callable[[], bool] = lambda: True

    def __post_init__(self) -> None:
        self._is_sketch = False
        frame, usage = self.frame, self.frame.usage(self.site)
        self._usage, self._where = usage, frame.location(self.site)
        self._journal = frame.journal(self.site)
        self._places: dict[Place, None] = {}
        self._dropped: set[Place] = set()
        self._changed_objects: set[int] = set()
        between = usage.between_iterations
        self._live_at_end = usage.on_iteration.union(
            usage.on_exhaustion, *(between.on_jump[k] for k in self.site.jumps - {"continue"})
        )
        skipped = live_after(frame.jump, Live(usage.on_exhaustion, between.on_jump))
        self._live_if_skipped = frozenset() if self.starts is True else skipped
        self._earlier_errors = len(recording.provisional_errors())
        self._appends = Appends(self.backend, self._journal, self._where)

    def settle(self) -> bool:
        """Trace the body. False if it always raises, so that there is no loop to emit."""
        session, read_before = state.session, set(kinds.lists_read())
        kinds.lists_read().clear()
        self._ranges = CarriedRanges(self.backend, self.site, self.iterations)
        session.loop_depth += 1
        observe("checkpoint", self)
        try:
            seeds = self._types_of_rebound(self._is_traced_and_immutable)
            try:
                return self._settle(seeds)
            except StagingError as error:
                # Such as a division by a count that is 0 only before the first iteration.
                counters = self._types_of_rebound(lambda value: type(value) in PYTHON_NUMBERS)
                if not isinstance(error.__cause__, ArithmeticError | IndexError) or not counters:
                    raise
                clear_pending_error()
                return self._settle({**counters, **seeds})
        except Mismatch as mismatch:
            raise CarryError(wording.loop_mismatch(mismatch, self.backend), self._where) from None
        finally:
            session.loop_depth -= 1
            kinds.lists_read().update(read_before)

    def _types_of_rebound(self, is_chosen: Callable[[Any], bool]) -> dict[str, ArrayType]:
        """Of variables that the body reads and assigns. Carrying them at once saves a trace."""
        names = sorted(self._usage.rebound & self._usage.on_iteration & self._usage.variables)
        values = {name: self.frame.get(name) for name in names}
        return {name: self.backend.type_of(v) for name, v in values.items() if is_chosen(v)}

    def _is_traced_and_immutable(self, value: Any) -> bool:
        return self.backend.immutable_arrays and self.frame.backends.tracer(value) is self.backend

    def _settle(self, seeds: dict[str, ArrayType]) -> bool:
        while True:
            try:
                return self._find_types(seeds)
            except Promoted:
                self._places.clear()

    def _find_types(self, seeds: dict[str, ArrayType]) -> bool:
        seeded = {self.frame.place(name): Typed(kind) for name, kind in seeds.items()}
        self._places.update(dict.fromkeys(seeded))
        outcome = RecordedBlock(self._journal, Typed(self.backend.type_of(True)))
        outcome.changes.values.update(seeded)
        plan = self._plan(outcome, [], {})
        around, sketches = state.session.sketch, True
        for _ in range(_MOST_TRACES):
            del recording.provisional_errors()[self._earlier_errors :]
            sketch = state.session.sketch = Sketch() if sketches else None
            try:
                following, is_settled = self._step_up(plan, sketch)
            except StagingError:
                if sketch is None or not sketch.depth:
                    raise
                clear_pending_error()  # It may come from what the sketch has left out.
                following, is_settled = plan, True
            finally:
                state.session.sketch = around
            if following is None:
                return False
            left_out, has_plan, plan = (
                sketch.depth if sketch else 0,
                following is not plan,
                following,
            )
            if has_plan and is_settled and not left_out:
                self._finish_settling()
                return True
            if has_plan and around and Extent not in plan.join.notes and self.may_be_sketched():
                around.depth, self._is_sketch = max(around.depth, left_out + 1), True
                return True
            # Another sketch is worth its cost only before a full trace of a deep nest.
            sketches = sketches and not is_settled and left_out > 1
        raise StagingError(
            "The types that this loop carries change with every iteration. Give each variable "
            "its final shape and dtype before the loop.",
            self._where,
        )

    def _step_up(self, plan: Plan, sketch: Sketch | None) -> tuple[Plan | None, bool]:
        """The plan after one more trace, and whether it is the same. None if the body raises."""
        try:
            outcome, inputs, entering = self._trace(plan)
        except StagingError as error:
            if not plan.join.has_loose_shape or type(error) is not StagingError:
                raise
            raise CarryError(error.reason, error.site).instead_of(error) from error.__cause__
        has_raised = self.is_rolled and outcome.raised is not None or outcome.error is not None
        if has_raised and (self.is_rolled or sketch and sketch.depth):
            raise CarryError("Its body raises an error.", self._where)
        if outcome.error is not None:
            self._refuse_provisional_errors()
            checks.raise_at_run_time(
                self.backend, self.starts, outcome.error, self.frame.runtime.checks
            )
            return None, True
        self._outcome = outcome
        self._final = new = self._plan(outcome, inputs, entering)
        is_same = [(id(s.values[1]), s.type) for s in new.join.slots[: new.input_count]] == [
            (id(value), s.type) for value, s in zip(inputs, plan.join.slots, strict=False)
        ]
        is_same = is_same and not (new.has_grown or new.join.is_unsettled)
        return new, is_same and self._ranges.hold(new.join.slots)

    def _finish_settling(self) -> None:
        self._refuse_provisional_errors()
        replaced = [p for p in self._final.builders if self.after(p) is not self.before(p)]
        copies.require_unchanged(self._final.join, self._changed_objects, replaced)

    def _refuse_provisional_errors(self) -> None:
        """An outer loop may yet be traced again, so it decides."""
        if state.session.loop_depth == 1 or self.is_rolled:
            for error, where in recording.provisional_errors()[self._earlier_errors :]:
                raise failures.raised_in_block(error, state.session.backends, where) from error

    def _trace(self, plan: Plan) -> tuple[RecordedBlock, list[Any], dict[Place, Any]]:
        frame, backend, count = self.frame, self.backend, plan.input_count
        inputs: list[Any] = []
        entering: dict[Place, Any] = {}
        outside = backend.trace_identity()
        observe("rewind", self)  # Only the last trace becomes part of the program.
        observe("traced", self._where, site=self.site, detail=True)

        def iteration(*placeholders: Any) -> Any:
            inputs[:], items = placeholders[:count], placeholders[count:]
            for value, slot in zip(inputs, plan.join.slots, strict=False):
                model = slot.values[-1:] if slot.values[0] is UNNEEDED else slot.values[:1]
                picking.noted(backend, slot._replace(values=slot.values[:1]), value, model)
                variables.merged_from(backend, value, slot.values)
            self._ranges.assume(plan.join.slots, inputs)
            for item, source in zip(items, self.sources, strict=False):
                aliases.note_shared_memory(backend, item, [source])
                if source is None:
                    numbers.standing_for_python(item)
            guard = LoopAliases(frame, self.site, backend, self._journal, inputs, self.sources)
            # Built twice, because the body may change the objects that it is given.
            untouched, given = Filled(inputs), Filled(inputs)
            for place in plan.readable:
                entering[place] = plan.builders[place](untouched)
                if entering[place] is not UNNEEDED:
                    log.will_write(place.owner, place.key)
            for place in plan.readable:
                if entering[place] is not UNNEEDED:
                    place.set(plan.builders[place](given))
            frame.jump = None
            conditions.assume(backend, inputs[0], True, outside)
            goes_on = self.step(items)
            guard.verify(plan.readable)
            return goes_on

        def is_kept(place: Place) -> bool:
            return bool(frame.need(place, self.site, self._live_at_end))

        types = [*(slot.type for slot in plan.join.slots[:count]), *self.item_types]
        outcome = record(backend, self._journal, iteration, self._where, is_kept, types)
        if outcome.error is None:
            values = outcome.changes.values.items()
            kept = [v for p, v in values if type(p.owner) is not Elements and is_kept(p)]
            is_whole = self.has_known_length and outcome.result is True
            self._appends.take_from(outcome, is_whole or self.is_being_counted, kept)
            self._places.update(dict.fromkeys(filter(is_kept, outcome.changes.values)))
            self._changed_objects.update(id(place.owner.target) for place in outcome.changes.values)
        return outcome, inputs, entering

    def _plan(self, outcome: RecordedBlock, inputs: list[Any], entering: dict[Place, Any]) -> Plan:
        """Merge the state before the loop, before an iteration, and after it."""
        frame, site = self.frame, self.site
        inner = {*map(id, inputs), *map(id, outcome.outputs)}
        sides = [Changes(), Changes(), outcome.changes]
        join = Join(self.backend, self._journal, sides, self._where, inner, outcome.hiding, True)
        join.iterations, join.allows_choices = self.iterations, self.allows_choices
        join.could_unroll = self.could_unroll
        is_whole = self.has_known_length and outcome.result is True
        join.may_grow = not is_whole or dims.highest(self.iterations or 0) > MOST_UNROLLED
        join.is_peeled = self.is_peeled
        plan = Plan(join)
        plan.join.add([self.starts, inputs[0] if inputs else UNNEEDED, outcome.result], "the test")
        plan.readable = [
            place
            for place in self._places
            if not frame.is_jump(place) and frame.need(place, site, self._usage.on_iteration)
        ]
        for place in plan.readable:
            during = entering.get(place, self._journal.before(place) if inputs else UNNEEDED)
            plan.builders[place] = self._merge(plan, place, during, outcome)
        plan.input_count = len(plan.join.slots)
        plan.raised = pending_errors.merged(plan.join, [None, UNNEEDED, outcome.raised])
        for place in self._places:
            if frame.is_jump(place):
                jumps = [self._journal.before(place), UNNEEDED, outcome.value_at(place)]
                plan.builders[place] = plan.join.add_jump(jumps)
            elif place not in plan.builders:
                plan.builders[place] = self._merge(
                    plan, place, UNNEEDED, outcome, is_readable=False
                )
        return plan

    def _merge(
        self,
        plan: Plan,
        place: Place,
        during: Any,
        outcome: RecordedBlock,
        is_readable: bool = True,
    ) -> Builder:
        frame, usage = self.frame, self._usage
        if place in self._dropped:
            return lambda _: UNBOUND
        name, label = frame.variable_at(place), holders.short_name_of(place)
        before, after = self._journal.before(place), outcome.value_at(place)
        is_sure = frame.need(place, self.site, self._live_at_end) is Need.YES
        if not frame.need(place, self.site, usage.on_iteration | self._live_if_skipped):
            before = UNNEEDED
        # Its reads are guarded, and an iteration may read what an earlier one has assigned.
        is_optional = name in usage.optional and is_readable
        if name and not is_optional and after is not UNBOUND and (is_sure or self.starts is True):
            # The trace has shown that an iteration does not read it while it is unbound.
            if before is UNBOUND and name in self._live_if_skipped | usage.always_needed:
                plan.need_an_iteration += [] if self.starts is True else [name]
            plan.has_grown |= is_readable and (during is UNBOUND or during is UNNEEDED)
            before, during = (UNNEEDED if value is UNBOUND else value for value in (before, during))
        values = [before, during, after]

        def may_broadcast(value: Any) -> bool:
            return name in usage.accumulators or not is_readable and is_zero(value)

        try:
            sides = [Changes(), outcome.changes]
            require_same_size(place, values, sides, plan.join.may_grow)
            may_be_missing = name in usage.optional or recording.may_be_missing(place)
            return plan.join.add(values, label, may_broadcast, may_be_missing)
        except Mismatch as mismatch:
            recording.with_full_name(mismatch, place)
            if name is not None and after is UNBOUND and is_sure and name in state.session.unbound:
                raise StagingError(*state.session.unbound[name]) from None
            if is_sure:
                raise
            assert name is not None
            state.session.unbound[name] = wording.loop_mismatch(mismatch, self.backend), self._where
            self._dropped.add(place)
            plan.has_grown |= is_readable and during is not UNBOUND
            return lambda _: UNBOUND

    # What the body does

    @property
    def places(self) -> list[Place]:
        return [place for place in self._places if not self.frame.is_jump(place)]

    def before(self, place: Place) -> Any:
        return self._journal.before(place)

    def after(self, place: Place) -> Any:
        return self._outcome.value_at(place)

    @property
    def body(self) -> RecordedBlock:
        return self._outcome

    @property
    def slots(self) -> list[Slot]:
        return self._final.join.slots

    @property
    def input_count(self) -> int:
        return self._final.input_count

    @property
    def appends(self) -> Appends:
        return self._appends

    # Emitting

    @property
    def always_goes_on(self) -> bool:
        return self._outcome.result is True

    @property
    def row_types(self) -> list[ArrayType]:
        return [slot.type for slot in self._appends.slots]

    def start(self) -> list[Any]:
        return [fill(self.backend, slot, slot.values[0]) for slot in self._final.join.slots]

    def iterate(self, carried: Values, items: Values) -> tuple[list[Any], list[Any]]:
        """Emit one iteration. Returns the next state, and what it appends to lists."""
        backend = self.backend
        if self._is_sketch:
            unread = self._final.join.slots[self._final.input_count :]
            rest, rows = (
                [fill(backend, x, UNNEEDED) for x in xs] for xs in (unread, self._appends.slots)
            )
            return [*carried[: self._final.input_count], *rest], rows
        typed_items = [
            backend.cast(v, kind) for v, kind in zip(items, self.item_types, strict=True)
        ]
        emitted = self._outcome.replay(*carried[: self._final.input_count], *typed_items)
        state_after, rows = (
            [fill(backend, slot, emitted(slot.values[-1])) for slot in slots]
            for slots in (self._final.join.slots, self._appends.slots)
        )
        return state_after, rows

    def finish(self, final: Values, kind: str, stacked: Values = (), length: int = 0) -> None:
        plan = self._final
        state.session.loops_emitted += 1
        state.session.iterations += (
            0 if self.is_rolled else dims.usual(self.iterations or _TYPICAL_LENGTH)
        )
        for name in plan.need_an_iteration:
            self._require_an_iteration(name)
        for slot, value in zip(plan.join.slots, final, strict=True):
            picking.noted(self.backend, slot, value, slot.values[::2])
        self._ranges.note_finals(plan.join.slots, final)
        filled = Filled(list(map(self._final_value, plan.join.slots, final)))
        merged = {place: build(filled) for place, build in plan.builders.items()}
        merged = {place: value for place, value in merged.items() if value is not UNNEEDED}
        for place, value in merged.items():
            place.set(value)
        self._appends.extend_lists(stacked, length)
        copies.watch(plan.join, filled)
        if state.observer is not None:
            carried = named(self.frame, merged)
            observe("staged", self._where, site=self.site, form=kind, carried=carried)
        if (raised := plan.raised(filled)) is not None:
            catching.begin_continuation(self.backend, raised)

    def _final_value(self, slot: Slot, value: Any) -> Any:
        """A flag that every iteration sets alike need not come out of the loop."""
        before, *_, after = slot.values
        if not slot.is_hidden or type(before) is not bool or type(after) is not bool:
            return value
        if before is after or self.may_be_empty or self.iterations == 0:
            return value
        return self.starts if after else conditions.negate(self.backend, self.starts)

    def _require_an_iteration(self, name: str) -> None:
        problem = f"`{name}` is assigned only inside this loop and is read after it"
        if self.may_be_empty or not self.frame.runtime.checks:
            raise StagingError(
                f"{problem}, but whether the loop runs is traced. Assign `{name}` before the loop.",
                self._where,
            )
        skipped = conditions.negate(self.backend, self.starts)
        checks.fail_if(self.backend, skipped, f"{problem}, but the loop did not run", self._where)
