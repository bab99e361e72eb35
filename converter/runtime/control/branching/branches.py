"""Staging one two-way branch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.errors import Location, StagingError
from converter.python import stack
from converter.runtime.control import pending_errors, recording, recursion
from converter.runtime.control.branching import changed_settings
from converter.runtime.control.recording import Promoted, RecordedBlock, record, require_same_size
from converter.runtime.core import catching, checks, conditions, failures, holders
from converter.runtime.core.conditions import Implications, Narrowing, Refinement
from converter.runtime.core.frames import Frame, Need
from converter.runtime.core.jumps import Jump, live_after
from converter.runtime.core.session import observe, state
from converter.runtime.values import aliases
from converter.runtime.values.kinds import Builder, Filled, Staged, current, evaluated
from converter.runtime.values.merging import copies, picking, wording
from converter.runtime.values.merging.merge import Join, Mismatch, Slot, fill
from converter.runtime.values.number import induction
from converter.state.log import Journal
from converter.state.markers import UNBOUND, UNNEEDED
from converter.state.places import Entries, Place, Variables
from converter.transformers.analysis.sites import Site
from converter.transformers.analysis.usage import Live

Block = Callable[[], Any]
Chooser = Callable[[Backend, Any, Block, Block], Any]
#: A recursion that Python values end is rarely deeper, and this is reached well before overflow.
_DEEPEST_RECURSION = 24


def nothing() -> None:
    pass


def choose(
    backend: Backend, test: Any, then: Block, orelse: Block, broadcasts: bool = False
) -> Any:
    """`then() if test else orelse()`, for the runtime's own code. Their writes are merged too.

    With `broadcasts`, a scalar result is widened to the other side's shape.
    """
    branch = TwoWay(backend, Location.here())
    branch.broadcasts = broadcasts
    return branch.stage(test, then, orelse)


class TwoWay:
    """A branch between two callables, all of whose writes may be read afterwards."""

    def __init__(self, backend: Backend, where: Location) -> None:
        self.backend, self.where = backend, where
        self._form, self._has_checks = "select", bool(state.session.options.checks)
        self.broadcasts = False

    def stage(self, test: Any, then: Block, orelse: Block) -> Any:
        """Trace each side once, merge what they leave, and return the merged result."""
        self._test = test = conditions.truth(state.session.backends, test)
        if type(test) is bool:
            return then() if test else orelse()
        while True:
            self._journal = self._new_journal()
            self._sides = [self._record(then, True), self._record(orelse, False)]
            try:
                result, builders = self._plan()
                break
            except Promoted:
                continue
            except Mismatch as mismatch:
                may_grow = mismatch.problem == "size" and not induction.formula_of(test)
                kind = (
                    recording.NotYetGrowing if may_grow and state.session.rolling else StagingError
                )
                raise kind(self._word(mismatch), self.where) from None
        shared, on_return = changed_settings.merged(self._sides, self._jump_of, self.where)
        self._raise_at_run_time()
        state.session.branches_emitted += self._is_users
        filled = Filled(self._emit(self._join.slots))
        picking.relate_flags_to_tags(self._join, filled.values)
        merged = {place: build(filled) for place, build in builders.items()}
        merged = {place: value for place, value in merged.items() if value is not UNNEEDED}
        for place, value in (merged | shared).items():
            place.set(value)
        if on_return:
            changed_settings.keep_for(self._jump_of(None), on_return, self.where)
        copies.watch(self._join, filled)
        self._report(merged)
        if (raised := self._raised(filled)) is not None:
            is_certain = all(side.error or side.has_always_raised for side in self._sides)
            catching.begin_continuation(self.backend, raised, is_certain)
        return result(filled)

    # What a branch of the user's does differently

    _is_users = False

    def _new_journal(self) -> Journal:
        return Journal()

    def _begin_side(self, refinements: list[Refinement | Narrowing]) -> None:
        for refinement in refinements:
            if isinstance(refinement, Narrowing):
                conditions.narrow(refinement)

    def _need(self, place: Place, side: RecordedBlock | None) -> Need:
        """How much `place` is needed after a side, or after the one that is being traced."""
        return Need.YES

    def _jump_of(self, side: RecordedBlock | None) -> Jump | None:
        return None

    def _word(self, mismatch: Mismatch) -> str:
        return wording.branch_mismatch(mismatch, self.backend, after_jump=False)

    def _report(self, merged: dict[Place, Any]) -> None:
        pass

    # Tracing and merging

    def _record(self, block: Block, outcome: bool) -> RecordedBlock:
        outside, found = self.backend.trace_identity(), conditions.implications(self._test)

        def side() -> Any:
            conditions.assume(self.backend, self._test, outcome, outside)
            self._begin_side(found.when_true if outcome else found.when_false)
            return block()

        def is_kept(place: Place) -> bool:
            return bool(self._need(place, None))

        return record(self.backend, self._journal, side, self.where, is_kept, merges_settings=True)

    def _plan(self) -> tuple[Builder, dict[Place, Builder]]:
        sides = self._sides
        inner = {id(value) for side in sides for value in side.outputs}
        hiding = {key for side in sides for key in side.hiding}
        changes = [side.changes for side in sides]
        self._join = Join(self.backend, self._journal, changes, self.where, inner, hiding)
        may_broadcast = (lambda _: True) if self.broadcasts else None
        result = self._join.add([side.result for side in sides], "the result", may_broadcast, True)
        self._raised = pending_errors.merged(
            self._join, [UNNEEDED if s.error else s.raised for s in sides]
        )
        places = dict.fromkeys(p for side in sides if not side.error for p in side.changes.values)
        builders = {place: self._merge(place, needs) for place, needs in self._needs(places)}
        self._require_same_order()
        return result, builders

    def _require_same_order(self) -> None:
        first, second = (side.changes.contents for side in self._sides)
        for identity in first.keys() & second.keys():
            owner = self._journal.saved[identity].owner
            if isinstance(owner, Entries) and Entries.moved(first[identity], second[identity]):
                if not any(side.error for side in self._sides):
                    raise recording.order_is_traced(owner, self.where)

    def _needs(self, places: Iterable[Place]) -> Iterator[tuple[Place, list[Need]]]:
        """How much each place is needed after each side."""
        own = {
            place: [Need.NO if side.error else self._need(place, side) for side in self._sides]
            for place in places
        }
        pairs = {place: tuple(id(side.value_at(place)) for side in self._sides) for place in own}
        always_needed = {pairs[place] for place, needs in own.items() if all(needs)}
        for place, needs in own.items():
            # Names for one array must get one result, or they would no longer be aliases.
            is_alias = aliases.is_tracked(self.backend, self._sides[0].value_at(place))
            is_shared = is_alias and any(needs) and pairs[place] in always_needed
            yield place, [max(needs)] * 2 if is_shared else needs

    def _values_at(self, place: Place, needs: list[Need]) -> list[Any]:
        pairs = zip(self._sides, needs, strict=True)
        return [side.value_at(place) if need else UNNEEDED for side, need in pairs]

    def _merge(self, place: Place, needs: list[Need]) -> Builder:
        values = self._values_at(place, needs)
        require_same_size(place, values, [side.changes for side in self._sides])
        try:
            return self._join.add(
                values, holders.short_name_of(place), None, recording.may_be_missing(place)
            )
        except Mismatch as mismatch:
            raise recording.with_full_name(mismatch, place) from None

    # Emitting

    def _raise_at_run_time(self) -> None:
        then, orelse = self._sides
        if then.error is None and orelse.error is None:
            return
        # What a side does before it raises, such as printing, still happens.
        effects = [_effects_of(side) if side.error else list for side in self._sides]
        if any(side.error and not side.trace.pure for side in self._sides):
            self.backend.cond(self._test, *effects)
        error = then.error or orelse.error
        assert error is not None
        reached = self._test if then.error else conditions.negate(self.backend, self._test)
        checks.raise_at_run_time(self.backend, reached, error, self._has_checks)
        if then.error and orelse.error:
            raise orelse.error
        found = conditions.implications(self._test)
        TwoWay._begin_side(self, found.when_false if then.error else found.when_true)

    def _emit(self, slots: list[Slot]) -> list[Any]:
        backend, sides = self.backend, self._sides
        results: dict[int, Any] = {}
        if any(side.error for side in sides):
            self._form = "run-time check" if self._has_checks else "dropped check"
            # The program stops on the other path, so this one needs no condition.
            index = int(bool(sides[0].error))
            emitted = sides[index].replay()
            results = {id(slot): evaluated(emitted(slot.values[index])) for slot in slots}
        else:
            computed = [slot for slot in slots if any(map(self._join.is_inner, slot.values))]

            def side(index: int) -> Callable[[], Values]:
                def replay() -> Values:
                    emitted = sides[index].replay()
                    return [fill(backend, slot, emitted(slot.values[index])) for slot in computed]

                return replay

            if computed or not all(side.trace.pure for side in sides):
                self._form = "cond"
                values = backend.cond(self._test, side(0), side(1))
                results = dict(zip(map(id, computed), values, strict=True))
        filled = [
            results[id(slot)]
            if id(slot) in results
            else picking.selected(backend, self._test, slot)
            for slot in slots
        ]
        return [
            induction.note_choice(picking.noted(backend, slot, value), self._test, slot.values)
            for slot, value in zip(slots, filled, strict=True)
        ]


def _effects_of(side: RecordedBlock) -> Callable[[], Values]:
    def replay() -> Values:
        side.replay()
        return []

    return replay


class _Recursing(catching.Restart):
    def __init__(self, site: Site) -> None:
        self.site = site


class SiteBranch(TwoWay):
    """A branch between blocks of the user's code, which share a frame's variables."""

    def __init__(
        self,
        frame: Frame,
        site: Site,
        backend: Backend,
        live: Live | None = None,
        *,
        after_jump: bool = False,
        enters_loop: bool = False,
        binds_for_test: bool = False,
    ) -> None:
        """`live` is None for an expression, where liveness is not known.

        after_jump: the test is whether a jump was taken, not one that the user wrote.
        enters_loop: it is whether a loop runs at all, so a scalar may take the loop's shape.
        binds_for_test: the result is a test, and a name that one side binds is read only if it ran.
        """
        super().__init__(backend, frame.location(site))
        self.frame, self.site, self.live = frame, site, live
        self.after_jump, self.enters_loop = after_jump, enters_loop
        self.binds_for_test, self._has_checks = binds_for_test, frame.runtime.checks
        #: Names bound on one side only, with that side.
        self._one_sided: dict[str, bool] = {}

    _is_users = True

    def stage(self, test: Any, then: Block, orelse: Block) -> Any:
        observe("checkpoint", self)
        try:
            return super().stage(test, then, orelse)
        except _Recursing as found:
            if found.site is not self.site or self.site in state.session.active_sites:
                raise
            key, recursive = recursion.key_of(self.frame.origin.f_code), recursion.recursive()
            if key in recursive:
                raise failures.endless_recursion(self.where) from None
        # From now on a call of this function is staged as a whole.
        recursive[key] = self.backend
        observe("rewind", self)
        return self.stage(test, then, orelse)

    def _new_journal(self) -> Journal:
        return self.frame.journal(self.site)

    def _observe(self, event: str, **details: Any) -> None:
        if not (self.after_jump or self.enters_loop):
            observe(event, self.where, site=self.site, **details)

    def _report(self, merged: dict[Place, Any]) -> None:
        if state.observer is not None:
            self._observe("staged", form=self._form, carried=named(self.frame, merged))

    def _record(self, block: Block, outcome: bool) -> RecordedBlock:
        self._observe("traced", detail=outcome)
        active = state.session.active_sites
        depth = active.count(self.site)
        if depth >= _DEEPEST_RECURSION or depth > 1 and stack.is_mostly_used():
            raise _Recursing(self.site)
        active.append(self.site)
        try:
            return super()._record(block, outcome)
        finally:
            active.pop()

    def _begin_side(self, refinements: list[Refinement | Narrowing]) -> None:
        super()._begin_side(refinements)
        frame, variables = self.frame, self.frame.usage(self.site).variables
        for found in refinements:
            if isinstance(found, Refinement) and found.name in variables:
                if frame.get(found.name) is found.old:
                    frame.place(found.name).set(found.new)

    def _jump_of(self, side: RecordedBlock | None) -> Jump | None:
        if side is None:
            return self.frame.jump
        jump: Jump | None = side.value_at(self.frame.place(self.frame.program.sites.jump))
        return jump

    def _need(self, place: Place, side: RecordedBlock | None) -> Need:
        if side is not None and side.has_always_raised and self.frame.variable_at(place):
            is_outer = self.frame.variable_at(place) in self.frame.usage(self.site).always_needed
            return Need.YES if is_outer else catching.need(place)
        live = live_after(self._jump_of(side), self.live) if self.live else None
        return self.frame.need(place, self.site, live)

    def _merge(self, place: Place, needs: list[Need]) -> Builder:
        frame, join, values = self.frame, self._join, self._values_at(place, needs)
        broadcast = (lambda _: True) if self.enters_loop else None
        if frame.is_jump(place):
            return join.add_jump(values, broadcast)
        if (name := frame.variable_at(place)) is None:
            return super()._merge(place, needs)
        for index, side in enumerate(self._sides):
            if values[index] is UNBOUND and needs[index] is Need.PERHAPS:
                if self.binds_for_test and values[1 - index] is not UNBOUND:
                    self._one_sided[name] = bool(index)
                if self.binds_for_test or self.live and self._jump_of(side) or self.enters_loop:
                    values[index] = UNNEEDED
        usage = frame.usage(self.site)
        try:
            return join.add(values, name, broadcast, may_be_missing=name in usage.optional)
        except Mismatch as mismatch:
            # A variable that may never be read is left unbound, and fails only if it is read.
            may_wait = max(needs) is Need.PERHAPS or any(value is UNBOUND for value in values)
            if not may_wait or name in usage.always_needed:
                raise
            state.session.unbound[name] = self._word(mismatch), self.where
            return lambda _: UNBOUND

    def _word(self, mismatch: Mismatch) -> str:
        if self.enters_loop:
            mismatch.first, mismatch.second = mismatch.second, mismatch.first
            return wording.loop_mismatch(mismatch, self.backend)
        return wording.branch_mismatch(mismatch, self.backend, self.after_jump)

    def implications(self) -> Implications:
        """What the merged test says about the names that only one side bound."""
        found = Implications()
        for name, bound_when_true in self._one_sided.items():
            refinement = Refinement(name, self.frame.get(name), UNBOUND)
            (found.when_false if bound_when_true else found.when_true).append(refinement)
        return found


def named(frame: Frame, values: dict[Place, Any]) -> dict[str, Any]:
    """For `explain`."""
    places = (place for place in values if not frame.is_jump(place))
    return dict(_as_written(frame, place, values[place]) for place in places)


def _as_written(frame: Frame, place: Place, value: Any) -> tuple[str, Any]:
    """What is carried for a NumPy array is its contents, which no variable holds itself."""
    if isinstance(value, Staged) and not isinstance(place.owner, Variables):
        for holder, held in holders.Holders(frame.backends, of_arrays=False).all():
            array = isinstance(holder.owner, Variables) and current(held)
            if isinstance(array, Staged) and array.keeps_contents_in(place.owner.target):
                return holders.short_name_of(holder), array
        for lent in state.session.lent.values():
            if (
                isinstance(lent, Staged)
                and lent.label
                and lent.keeps_contents_in(place.owner.target)
            ):
                return lent.label, lent
    return holders.name_of(frame.backends, place), value


def chooser(frame: Frame, site: Site, live: Live) -> Chooser:
    """As `choose`, for a test of the runtime's own between blocks of the user's code."""
    branch = functools.partial(SiteBranch, frame, site, live=live, after_jump=True)
    return lambda backend, *test_and_sides: branch(backend).stage(*test_and_sides)


def unless_jumped(frame: Frame, site: Site, live: Live, block: Block, otherwise: Any = None) -> Any:
    """Run `block` on the paths where no jump is pending. The others give `otherwise`."""
    jump = frame.jump
    if jump is None:
        return block()
    if jump.is_certain:
        return otherwise
    backend = jump.backend(frame.backends)

    def skip() -> Any:
        changed_settings.apply_for(jump)
        frame.jump = Jump.of(jump.flags, jump.value, is_certain=True)
        return otherwise

    def go_on() -> Any:
        frame.jump = None
        return block()

    branch = SiteBranch(frame, site, backend, live, after_jump=True)
    return branch.stage(jump.taken(backend), skip, go_on)
