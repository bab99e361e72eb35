"""Runs a block once under the back end's tracer, notes what it changed, and undoes that."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.backends.protocol import ArrayType, Backend, Trace, Values
from converter.errors import Location, StagingError
from converter.runtime.core import checks, conditions, failures, holders
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.kinds import Computed
from converter.runtime.values.merge import Mismatch
from converter.state import log
from converter.state.log import Changes, Journal
from converter.state.markers import UNBOUND, UNNEEDED
from converter.state.places import Elements, Entries, Members, Opaque, Owner, Place
from converter.state.structure import made_in_block


@dataclass
class Recording:
    """One run of a block."""

    journal: Journal
    trace: Trace = field(init=False)
    result: Any = UNNEEDED
    #: What a `raise` or `assert` in the user's code raised.
    error: Exception | None = None
    changes: Changes = field(default_factory=Changes)
    #: The traced values that the block made, in the order in which a replay returns them.
    outputs: list[Any] = field(default_factory=list)
    #: By id: the objects that hold some of those where they cannot be replaced.
    hiding: dict[int, Any] = field(default_factory=dict)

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
) -> Recording:
    recording, backends, boundaries = Recording(journal), state.session.backends, _boundaries()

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

    def traced_block(*placeholders: Any) -> Values:
        with log.opened(journal, sys._getframe()):
            try:
                run(*placeholders)
            except StagingError:
                raise
            except Exception as error:
                if _reads_what_a_later_iteration_has(error):
                    checks.deliberately(error, failures.raised_at(error) or where)
                if not checks.is_deliberate(error):
                    raise failures.raised_in_block(error, backends, where) from error
                recording.error = error
            narrowed, recording.changes = recording.changes.narrowed, journal.changes()
            recording.changes.narrowed = narrowed
            _require_carriable(journal, recording.changes, where)
            if recording.error is None:
                kept = [
                    value for place, value in recording.changes.values.items() if is_kept(place)
                ]
                made = made_in_block([recording.result, *kept], backend, journal)
                recording.outputs, recording.hiding = made
        return recording.outputs

    boundaries.append((backend.trace_identity(), bool(inputs)))
    try:
        recording.trace = backend.trace(traced_block, inputs)
    finally:
        boundaries.pop()
        journal.undo()
    return recording


def _reads_what_a_later_iteration_has(error: Exception) -> bool:
    """Under a traced test in a loop, a variable may be read only once an iteration has assigned it."""
    if not isinstance(error, NameError) or "variable" not in str(error) or len(_boundaries()) < 2:
        return False
    is_in_loop = any(is_loop for _, is_loop in _boundaries()[:-1])
    return is_in_loop and failures.caused_by_staging(error, state.session.backends) is None


def name_of(owner: Owner) -> str:
    return holders.name_of_object(state.session.backends, owner.target)


def _require_carriable(journal: Journal, changes: Changes, where: Location) -> None:
    for identity, contents in changes.contents.items():
        saved = journal.saved[identity]
        if isinstance(saved.owner, Opaque):
            raise StagingError(saved.owner.complaint.format(name_of(saved.owner)), where)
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


def require_same_size(
    place: Place, values: Sequence[Any], sides: Sequence[Changes], journal: Journal
) -> None:
    """An item that exists on some paths only would make its container's size traced."""
    owner = place.owner
    real = [value is UNBOUND for value in values if value is not UNNEEDED]
    if isinstance(owner, Elements | Entries | Members) and any(real) and not all(real):
        if any(promote(owner.target) for promote in kinds.PROMOTERS):
            raise Promoted
        contents = [side.contents_of(owner) for side in sides]
        kind: Any = {Elements: list, Entries: dict, Members: set}[type(owner)]
        raise Mismatch("size", name_of(owner), kind(contents[0]), kind(contents[-1]))


def with_full_name(mismatch: Mismatch, place: Place) -> Mismatch:
    """Finding how the user reaches a place is a search, so it waits until there is a message."""
    short = holders.short_name_of(place)
    if mismatch.label.startswith(short):
        full = holders.name_of(state.session.backends, place)
        mismatch.label = full + mismatch.label.removeprefix(short)
    return mismatch
