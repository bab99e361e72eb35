"""Runs a block once under the back end's tracer, notes what it changed, and undoes that."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Trace, Values
from converter.errors import Location, StagingError
from converter.runtime.control import pending_errors
from converter.runtime.core import catching, checks, conditions, failures, holders
from converter.runtime.core.catching import Raised, Unwind
from converter.runtime.core.session import state
from converter.runtime.values import partial_dicts
from converter.runtime.values.growing import containers
from converter.runtime.values.kinds import Computed
from converter.runtime.values.made import made_in_block
from converter.runtime.values.merging.merge import Mismatch
from converter.state import log
from converter.state.log import Changes, Journal
from converter.state.markers import UNBOUND, UNNEEDED
from converter.state.places import Attributes, Elements, Entries, Members, Opaque, Owner, Place
from converter.state.settings import Watched


@dataclass
class RecordedBlock:
    """One run of a block."""

    journal: Journal
    trace: Trace = field(init=False)
    result: Any = UNNEEDED
    #: What a `raise` or `assert` in the user's code raised.
    error: Exception | None = None
    #: What is on its way to a handler, and whether every path that goes on has such an exception.
    raised: Raised | None = None
    has_always_raised: bool = False
    changes: Changes = field(default_factory=Changes)
    #: The traced values that the block made, in the order in which a replay returns them.
    outputs: list[Any] = field(default_factory=list)
    #: By id: the objects that hold some of those where they cannot be replaced.
    hiding: dict[int, Any] = field(default_factory=dict)
    #: For a side of a branch: the settings that it changed. They are not among `changes`.
    settings: dict[Place, Any] = field(default_factory=dict)

    def value_at(self, place: Place) -> Any:
        values = self.changes.values
        return values[place] if place in values else self.journal.before(place)

    def replay(self, *inputs: Any) -> Callable[[Any], Any]:
        """Emit the block. Returns what maps a value of the trace to the one just emitted."""
        emitted = dict(zip(map(id, self.outputs), self.trace.replay(*inputs), strict=True))

        def translate(value: Any) -> Any:
            if type(value) is Computed:
                return Computed(value.function, tuple(map(translate, value.operands)))
            return emitted.get(id(value), value)

        return translate


def _boundaries() -> list[tuple[object, bool]]:
    """For each block that is being traced: the trace outside it, and whether it is a loop's."""
    return state.session.table(_boundaries, list)


def record(
    backend: Backend,
    journal: Journal,
    block: Callable[..., Any],
    where: Location,
    is_kept: Callable[[Place], bool] = lambda _: True,
    inputs: Sequence[ArrayType] = (),
    merges_settings: bool = False,
) -> RecordedBlock:
    """With `inputs` it is a loop's iteration, whose result says whether to go on."""
    recording, boundaries = RecordedBlock(journal), _boundaries()

    def run(*placeholders: Any) -> None:
        with conditions.own_assumptions(), contextlib.ExitStack() as admitted:

            def admit(objects: list[Any]) -> None:
                for outside, is_loop in boundaries:
                    admitted.enter_context(backend.admit(objects, outside, is_loop))

            journal.admit = admit
            admit([value for saved in journal.saved.values() for value in saved.contents.values()])
            try:
                recording.result = block(*placeholders)
            finally:
                recording.changes.narrowed = conditions.narrowed()

    def run_to_end(placeholders: Values, level: catching.Level) -> None:
        last = None
        try:
            run(*placeholders)
        except StagingError:
            raise
        except Unwind:
            recording.has_always_raised = True
        except Exception as error:
            _require_deliberate(error, where)
            if checks.is_staged_as_jump(error, checks.raised_where(error)):
                last, recording.has_always_raised = pending_errors.of_error(error), True
            elif level.continuations:
                checks.raise_at_run_time(backend, True, error, bool(state.session.options.checks))
                recording.has_always_raised = True
            else:
                checks.before_leaving_block(backend, error)
                recording.error = error
        is_over = recording.has_always_raised and last is None
        recording.raised = pending_errors.end(level, last, is_over)
        if inputs and recording.raised is not None:
            has_raised = recording.has_always_raised or recording.raised.any(backend)
            goes_on = conditions.negate(backend, has_raised)
            recording.result = goes_on is not False and conditions.both(
                backend, goes_on, recording.result
            )

    def traced_block(*placeholders: Any) -> Values:
        with log.opened(journal, sys._getframe()):
            with catching.level(sys._getframe(), None, outside) as level:
                run_to_end(placeholders, level)
            narrowed, recording.changes = recording.changes.narrowed, journal.changes()
            recording.changes.narrowed = {} if recording.raised else narrowed
            if merges_settings:
                recording.settings = _take_settings(recording.changes)
            _require_carriable(journal, recording.changes, where)
            if recording.error is None:
                values = recording.changes.values.items()
                kept = [
                    value
                    for place, value in values
                    if is_kept(place) or recording.raised and catching.need(place)
                ]
                left = [recording.result, recording.raised, *kept]
                recording.outputs, recording.hiding = made_in_block(left, backend, journal)
        return recording.outputs

    outside = catching.traces()
    boundaries.append((backend.trace_identity(), bool(inputs)))
    try:
        recording.trace = backend.trace(traced_block, inputs)
    finally:
        boundaries.pop()
        journal.undo()
    return recording


def _require_deliberate(error: Exception, where: Location) -> None:
    """Any other error may come from tracing a path that the program never takes."""
    backends, raised_at = state.session.backends, failures.raised_at(error) or where
    is_in_loop = any(is_loop for _, is_loop in _boundaries()[:-1])
    if failures.may_be_due_to_sizes(error) and not checks.is_deliberate(error):
        raise failures.raised_in_block(error, backends, where) from error
    if isinstance(error, LookupError | ZeroDivisionError) and catching.can_stop(error):
        checks.deliberately(error, raised_at)
    elif failures.caused_by_staging(error, backends) is None:
        # A traced test may keep a read waiting until a later iteration has assigned the name.
        if isinstance(error, NameError) and "variable" in str(error):
            if is_in_loop or state.session.options.checks:
                checks.deliberately(error, raised_at)
        # These may be the first iteration's alone, as is a division by a count that is still 0.
        elif is_in_loop and isinstance(error, ArithmeticError | LookupError | AttributeError):
            if state.session.loop_depth and not checks.is_deliberate(error):
                provisional_errors().append((checks.deliberately(error, raised_at), where))
    if not checks.is_deliberate(error):
        raise failures.raised_in_block(error, backends, where) from error


def provisional_errors() -> list[tuple[Exception, Location]]:
    """Errors in loops that may go once the loop's state is traced. Those that stay are refused."""
    return state.session.table(provisional_errors, list)


def name_of(owner: Owner) -> str:
    return holders.name_of_object(state.session.backends, owner.target)


def _take_settings(changes: Changes) -> dict[Place, Any]:
    places = [place for place in changes.values if isinstance(place.owner, Watched)]
    for place in places:
        del changes.contents[place.owner.identity]
    return {place: changes.values.pop(place) for place in places}


def _require_carriable(journal: Journal, changes: Changes, where: Location) -> None:
    for identity, contents in changes.contents.items():
        saved = journal.saved[identity]
        if isinstance(saved.owner, Opaque):
            error = StagingError if saved.owner.can_reset else CannotUndo
            raise error(saved.owner.complaint.format(name_of(saved.owner)), where)
        if isinstance(saved.owner, Entries) and Entries.moved(saved.contents, contents):
            raise order_is_traced(saved.owner, where)


def order_is_traced(owner: Owner, where: Location) -> StagingError:
    return StagingError(
        f"This staged block changes the order of the keys of `{name_of(owner)}`, so the order "
        "would be traced. Give it all its keys first, and assign to them without removing any.",
        where,
    )


class Promoted(Exception):
    """A container has become one of traced length, so the block has to be traced again."""


class CannotUndo(StagingError):
    """Unconverted code has changed something for good, so no other way may be tried."""


class NotYetGrowing(StagingError):
    """A loop that is being rolled changes a size. After a real iteration that may be traced."""


def require_same_size(
    place: Place,
    values: Sequence[Any],
    sides: Sequence[Changes],
    may_grow: bool = True,
) -> None:
    """An item that exists on some paths only would make its container's size traced."""
    owner = place.owner
    real = [value is UNBOUND for value in values if value is not UNNEEDED]
    if isinstance(owner, Elements | Entries | Members) and any(real) and not all(real):
        # A loop that is being rolled may yet be unrolled, and the size then be Python's.
        is_field = type(owner.target) is dict and type(place.key) is str
        may_grow = may_grow and not (is_field or state.session.rolling)
        if may_grow and containers.promote_resized(owner.target):
            raise Promoted
        if type(owner.target) is dict:
            return partial_dicts.allow_missing_keys(owner.target)
        contents = [side.contents_of(owner) for side in sides]
        kind: Any = {Elements: list, Entries: dict, Members: set}[type(owner)]
        raise Mismatch("size", name_of(owner), kind(contents[0]), kind(contents[-1]))


def may_be_missing(place: Place) -> bool:
    """Whether every read of it goes through the runtime, which can check that it is there."""
    return isinstance(place.owner, Attributes) or id(place.owner.target) in state.session.stand_ins


def with_full_name(mismatch: Mismatch, place: Place) -> Mismatch:
    """Finding how the user reaches a place is a search, so it waits until there is a message."""
    short = holders.short_name_of(place)
    if mismatch.label.startswith(short):
        full = holders.name_of(state.session.backends, place)
        mismatch.label = full + mismatch.label.removeprefix(short)
    return mismatch
