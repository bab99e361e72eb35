"""Runs a block once under the back end's tracer, notes what it changed, and undoes that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.backends.protocol import ArrayType, Backend, Trace, Values
from converter.errors import Location, StagingError
from converter.runtime.core import checks, conditions, failures
from converter.runtime.core.frames import Frame
from converter.runtime.core.session import UNBOUND, UNNEEDED, state
from converter.runtime.values.merge import Mismatch, Slot
from converter.state.places import Elements, Entries, Members, Opaque, Place
from converter.state.structure import new_traced_values
from converter.state.walk import Changes, Snapshot
from converter.transformers.sites import Site

#: A recursion that Python values end is rarely deeper, and this is reached well before overflow.
_DEEPEST_RECURSION = 24


@dataclass
class Outcome:
    backend: Backend
    snapshot: Snapshot
    trace: Trace = field(init=False)
    result: Any = UNNEEDED
    #: What a `raise` or `assert` in the user's code raised.
    error: Exception | None = None
    changes: Changes = field(default_factory=Changes)
    #: The traced values that the block made, in the order in which a replay returns them.
    outputs: list[Any] = field(default_factory=list)

    def value_at(self, place: Place) -> Any:
        return self.changes.values.get(place, self.snapshot.before(place))

    def replay(self, *inputs: Any) -> Callable[[Any], Any]:
        """Emit the block. Returns what maps a value of the trace to the one just emitted."""
        emitted = dict(zip(map(id, self.outputs), self.trace.replay(*inputs), strict=True))
        return lambda value: emitted.get(id(value), value)


def fill(backend: Backend, slot: Slot, value: Any) -> Any:
    return backend.cast(False if value is UNNEEDED else value, slot.type)


def record(
    frame: Frame,
    site: Site,
    backend: Backend,
    snapshot: Snapshot,
    block: Callable[..., Any],
    is_kept: Callable[[Place], bool],
    inputs: Sequence[ArrayType] = (),
) -> Outcome:
    where = frame.location(site)
    outcome, outside = Outcome(backend, snapshot), backend.trace_identity()
    if state.active_sites.count(site) >= _DEEPEST_RECURSION:
        raise failures.endless_recursion(where)

    def traced_block(*placeholders: Any) -> Values:
        try:
            reached = snapshot.objects.values()
            with conditions.own_assumptions(), backend.admit(reached, outside, bool(inputs)):
                outcome.result = block(*placeholders)
        except StagingError:
            raise
        except Exception as error:
            if not checks.is_deliberate(error):
                raise failures.raised_in_block(error, frame.backends, where) from error
            outcome.error = error
        outcome.changes = snapshot.changes()
        for place in outcome.changes.values:
            if isinstance(place.owner, Opaque):
                raise StagingError(place.owner.complaint.format(snapshot.label(place)), where)
        if outcome.error is None:
            _require_same_order(snapshot, outcome.changes, where)
            kept = [value for place, value in outcome.changes.values.items() if is_kept(place)]
            outcome.outputs = new_traced_values([outcome.result, *kept], backend, snapshot)
        return outcome.outputs

    state.recordings.append((snapshot, frame))
    state.active_sites.append(site)
    try:
        outcome.trace = backend.trace(traced_block, inputs)
    except BaseException:
        snapshot.restore()
        raise
    finally:
        state.recordings.pop()
        state.active_sites.pop()
    snapshot.restore(outcome.changes)
    return outcome


def _require_same_order(snapshot: Snapshot, changes: Changes, where: Location) -> None:
    for identity, contents in changes.contents.items():
        entry = snapshot.entries[identity]
        if isinstance(entry.owner, Entries) and Entries.moved(entry.contents, contents):
            raise StagingError(
                f"This staged block changes the order of the keys of `{entry.path}`, so the order "
                "would be traced. Assign to the key without removing it.",
                where,
            )


def require_same_size(
    place: Place, values: Sequence[Any], sides: Sequence[Changes], snapshot: Snapshot
) -> None:
    """An item that exists on some paths only would make its container's size traced."""
    is_item = isinstance(place.owner, Elements | Entries | Members)
    real = [value is UNBOUND for value in values if value is not UNNEEDED]
    if is_item and any(real) and not all(real):
        entry = snapshot.entries[place.owner.identity]
        contents = [side.contents.get(place.owner.identity, entry.contents) for side in sides]
        kind: Any = {Elements: list, Entries: dict, Members: set}[type(place.owner)]
        raise Mismatch("size", entry.path, kind(contents[0]), kind(contents[-1]))
