"""Staging one two-way branch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from converter.backends.protocol import Backend, Values
from converter.errors import StagingError
from converter.pyct.liveness import Names
from converter.runtime.control.recording import Outcome, fill, record, require_same_size
from converter.runtime.core import checks, conditions
from converter.runtime.core.conditions import Implications, Refinement
from converter.runtime.core.frames import Frame, Need
from converter.runtime.core.jumps import Jump, live_after
from converter.runtime.core.session import UNBOUND, UNNEEDED, observe, state
from converter.runtime.values import aliases, copies, numbers, variables, wording
from converter.runtime.values.merge import Builder, Filled, Join, Mismatch, Slot
from converter.runtime.values.optionals import Optional
from converter.state.places import Place
from converter.transformers.sites import Site
from converter.transformers.usage import Live

Block = Callable[[], Any]


def nothing() -> None:
    pass


@dataclass
class Branch:
    frame: Frame
    site: Site
    backend: Backend
    #: None for an expression, where liveness is not known.
    live: Live | None = None
    #: The test is whether a jump was taken, not one that the user wrote.
    after_jump: bool = False
    #: It stands for whether a loop runs at all, so a scalar may take the shape that the loop gives.
    enters_loop: bool = False
    #: The result is a test, and a name that one side binds is read only if that side ran.
    binds_for_test: bool = False

    def stage(self, test: Any, then: Block, orelse: Block) -> Any:
        """Trace each side once, merge what they leave, and return the merged result."""
        self._test = test = conditions.truth(self.frame.backends, test)
        if type(test) is bool:
            return then() if test else orelse()
        self._snapshot = self.frame.snapshot(self.site)
        self._sides = [self._record(then, True), self._record(orelse, False)]
        self._live = [self._live_after(self._jump_of(side)) for side in self._sides]
        self._inner = {id(value) for side in self._sides for value in side.outputs}
        #: Names bound on one side only, with that side.
        self.one_sided: dict[str, bool] = {}
        self._raise_at_run_time()
        where = self.frame.location(self.site)
        changes = [side.changes for side in self._sides]
        self._join = join = Join(self.backend, self._snapshot, changes, self._inner, where)
        try:
            result = join.add([side.result for side in self._sides], "the result")
            places = dict.fromkeys(p for s in self._sides if not s.error for p in s.changes.values)
            builders = {place: self._merge(place, needs) for place, needs in self._needs(places)}
        except Mismatch as mismatch:
            raise StagingError(self._word(mismatch), where) from None
        self._form: str
        filled = Filled(self._emit(join.slots))
        merged = {place: build(filled) for place, build in builders.items()}
        merged = {place: value for place, value in merged.items() if value is not UNNEEDED}
        for place, value in merged.items():
            place.set(value)
        copies.watch(join, filled)
        self._observe("staged", form=self._form, carried=self.frame.named(merged, self._snapshot))
        return result(filled)

    def _observe(self, event: str, **details: Any) -> None:
        if not (self.after_jump or self.enters_loop):
            observe(event, self.frame.location(self.site), site=self.site, **details)

    def _record(self, block: Block, outcome: bool) -> Outcome:
        frame, outside = self.frame, self.backend.trace_identity()
        found = conditions.implications(self._test)
        self._observe("traced", detail=outcome)

        def side() -> Any:
            conditions.assume(self.backend, self._test, outcome, outside)
            _refine(frame, self.site, found.when_true if outcome else found.when_false)
            return block()

        def is_kept(place: Place) -> bool:
            return bool(frame.need(place, self.site, self._live_after(frame.jump)))

        return record(frame, self.site, self.backend, self._snapshot, side, is_kept)

    def _jump_of(self, side: Outcome) -> Jump | None:
        jump: Jump | None = side.value_at(self.frame.place(self.frame.program.sites.jump))
        return jump

    def _live_after(self, jump: Jump | None) -> Names | None:
        return None if self.live is None else live_after(jump, self.live)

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
        checks.raise_at_run_time(self.backend, reached, error, self.frame.runtime.checks)
        if then.error and orelse.error:
            raise orelse.error

    def _needs(self, places: Iterable[Place]) -> Iterator[tuple[Place, list[Need]]]:
        """How much each place is needed after each side."""
        own = {
            place: [
                Need.NO if side.error else self.frame.need(place, self.site, live)
                for side, live in zip(self._sides, self._live, strict=True)
            ]
            for place in places
        }
        pairs = {place: tuple(id(side.value_at(place)) for side in self._sides) for place in own}
        always_needed = {pairs[place] for place, needs in own.items() if all(needs)}
        for place, needs in own.items():
            # Names for one array must get one result, or they would no longer be aliases.
            is_alias = aliases.is_tracked(self.backend, self._sides[0].value_at(place))
            is_shared = is_alias and any(needs) and pairs[place] in always_needed
            yield place, [max(needs)] * 2 if is_shared else needs

    def _merge(self, place: Place, needs: list[Need]) -> Builder:
        frame, join = self.frame, self._join
        broadcast = (lambda _: True) if self.enters_loop else None
        values = [
            side.value_at(place) if n else UNNEEDED
            for side, n in zip(self._sides, needs, strict=True)
        ]
        if frame.is_jump(place):
            return join.add_jump(values, broadcast)
        name, label = frame.variable_at(place), self._snapshot.label(place)
        for index, side in enumerate(self._sides):
            if values[index] is UNBOUND and needs[index] is Need.PERHAPS:
                if self.binds_for_test and name and values[1 - index] is not UNBOUND:
                    self.one_sided[name] = bool(index)
                if self.binds_for_test or self.live and self._jump_of(side) or self.enters_loop:
                    values[index] = UNNEEDED
        try:
            require_same_size(place, values, [side.changes for side in self._sides], self._snapshot)
            if name in frame.usage(self.site).optional and is_optional(values):
                was_optional = type(self._snapshot.before(place)) is Optional
                return join.add_optional(values, label, self._stays_rare(place, was_optional))
            return join.add(values, label, broadcast)
        except Mismatch as mismatch:
            # A variable that may never be read is left unbound, and fails only if it is read.
            may_wait = max(needs) is Need.PERHAPS or any(value is UNBOUND for value in values)
            if name is None or not may_wait or name in frame.usage(self.site).always_needed:
                raise
            state.unbound[name] = self._word(mismatch), join.where
            return lambda _: UNBOUND

    def _stays_rare(self, place: Place, was_optional: bool) -> bool:
        return self._snapshot.before(place).is_rarely_none if was_optional else self.enters_loop

    def _word(self, mismatch: Mismatch) -> str:
        if self.enters_loop:
            mismatch.first, mismatch.second = mismatch.second, mismatch.first
            return wording.loop_mismatch(mismatch, self.backend)
        return wording.branch_mismatch(mismatch, self.backend, self.after_jump)

    def _emit(self, slots: list[Slot]) -> list[Any]:
        backend, sides = self.backend, self._sides
        self._form = "select"
        if any(side.error for side in sides):
            self._form = "run-time check" if self.frame.runtime.checks else "dropped check"
            # The program stops on the other path, so this one needs no condition.
            index = int(bool(sides[0].error))
            emitted = sides[index].replay()
            results = {id(slot): emitted(slot.values[index]) for slot in slots}
        else:
            computed = [slot for slot in slots if any(id(v) in self._inner for v in slot.values)]

            def side(index: int) -> Callable[[], Values]:
                def replay() -> Values:
                    emitted = sides[index].replay()
                    return [fill(backend, slot, emitted(slot.values[index])) for slot in computed]

                return replay

            results = {}
            if computed or not all(side.trace.pure for side in sides):
                self._form = "cond"
                values = backend.cond(self._test, side(0), side(1))
                results = dict(zip(map(id, computed), values, strict=True))
        filled = [results[id(s)] if id(s) in results else self._select(s) for s in slots]
        for slot, value in zip(slots, filled, strict=True):
            aliases.may_be(backend, value, slot.values)
            numbers.merged_from(backend, value, slot.values)
            variables.merged_from(backend, value, slot.values)
        return filled

    def _select(self, slot: Slot) -> Any:
        """Choose between two values that exist already. Flags need no more than `&` and `|`."""
        backend, test = self.backend, self._test
        first, second = slot.values
        if slot.type.shape == () and slot.type.dtype == "bool":
            is_flag = [type(v) is bool or backend.owns(type(v)) for v in slot.values]
            if all(is_flag) and type(second) is bool:
                taken = conditions.both(backend, test, first)
                return conditions.either(
                    backend, taken, second and conditions.negate(backend, test)
                )
            if all(is_flag) and type(first) is bool:
                other = conditions.both(backend, conditions.negate(backend, test), second)
                return conditions.either(backend, first and test, other)
        return backend.select(test, fill(backend, slot, first), fill(backend, slot, second))

    def implications(self) -> Implications:
        """What the merged test says about the names that only one side bound."""
        found = Implications()
        for name, bound_when_true in self.one_sided.items():
            refinement = Refinement(name, self.frame.get(name), UNBOUND)
            (found.when_false if bound_when_true else found.when_true).append(refinement)
        return found


def is_optional(values: list[Any]) -> bool:
    real = [value for value in values if value is not UNNEEDED]
    if any(value is UNBOUND for value in real):
        return False
    return any(type(v) is Optional for v in real) or len({v is None for v in real}) == 2


def _effects_of(side: Outcome) -> Callable[[], Values]:
    def replay() -> Values:
        side.replay()
        return []

    return replay


def _refine(frame: Frame, site: Site, refinements: list[Refinement]) -> None:
    for name, old, new in refinements:
        for candidate in [name] if name else frame.usage(site).optional:
            if frame.get(candidate) is old and (not name or name in frame.usage(site).variables):
                frame.place(candidate).set(new)


def unless_jumped(frame: Frame, site: Site, live: Live, block: Block, otherwise: Any = None) -> Any:
    """Run `block` on the paths where no jump is pending. The others give `otherwise`."""
    jump = frame.jump
    if jump is None:
        return block()
    if jump.is_certain:
        return otherwise
    backend = jump.backend(frame.backends)

    def skip() -> Any:
        frame.jump = Jump.of(jump.flags, jump.value, is_certain=True)
        return otherwise

    def go_on() -> Any:
        frame.jump = None
        return block()

    return Branch(frame, site, backend, live, after_jump=True).stage(
        jump.taken(backend), skip, go_on
    )
