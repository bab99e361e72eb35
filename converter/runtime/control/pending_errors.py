"""Ends a block in which exceptions are pending: each place gets what it held at the raise."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from converter.errors import NOWHERE, Location, StagingError
from converter.runtime.core import catching, checks, conditions, holders
from converter.runtime.core.catching import Continuation, Level, Raised
from converter.runtime.core.frames import Need
from converter.runtime.core.session import state
from converter.runtime.values import partial_dicts
from converter.runtime.values.kinds import Builder, Filled
from converter.runtime.values.merging import picking, wording
from converter.runtime.values.merging.merge import Join, Mismatch
from converter.state.log import Changes
from converter.state.markers import UNBOUND, UNNEEDED
from converter.state.places import Attributes, Elements, Entries, Members, Opaque, Place
from converter.state.settings import Watched


def merged(join: Join, paths: Sequence[Raised | None]) -> Builder:
    """Merge pending exceptions. UNNEEDED marks a path on which the program stops."""
    present = [raised for raised in paths if isinstance(raised, Raised)]
    flags, values = {}, {}
    for key in dict.fromkeys(key for raised in present for key in raised.flags):
        has_it = [isinstance(raised, Raised) and key in raised.flags for raised in paths]
        pairs: list[tuple[Any, bool]] = list(zip(paths, has_it, strict=True))
        own = [r.flags[key] if has else UNNEEDED if r is UNNEEDED else False for r, has in pairs]
        flags[key] = join.add(own, "the exception")
        values[key] = join.add(
            [r.values[key] if has else UNNEEDED for r, has in pairs], "the exception"
        )

    def build(filled: Filled) -> Raised | None:
        built = {key: flag(filled) for key, flag in flags.items()}
        built = {key: flag for key, flag in built.items() if flag is not False}
        return Raised(built, {key: values[key](filled) for key in built}) if built else None

    return build


def of_error(error: Exception) -> Raised:
    key = checks.raised_where(error), type(error)
    return Raised({key: True}, {key: error})


def end(
    level: Level, last: Raised | None, is_over: bool, keeps_writes: bool = False
) -> Raised | None:
    """What is pending once the continuations have been ended.

    `last` is what the paths that were left have raised. With `is_over`, the program stops on them.
    With `keeps_writes`, nothing reads the state of a path that has raised, so it is not put back.
    """
    if not level.continuations:
        return None if is_over else last
    in_order, backend = list(level.continuations), level.continuations[0].backend
    while level.continuations:
        continuation = level.continuations.pop()
        _end(continuation, is_over and continuation is in_order[-1], keeps_writes)
    flags, values, goes_on = dict[Hashable, Any](), dict[Hashable, Any](), True
    endings = [(each.raised, each.flag) for each in in_order]
    for raised, has_raised in endings + ([(last, True)] if last and not is_over else []):
        for key, flag in raised.flags.items():
            flag, value = conditions.both(backend, goes_on, flag), raised.values[key]
            if key in flags:
                value = picking.select(backend, flags[key], values[key], value, "the exception")
            flags[key], values[key] = conditions.either(backend, flags.get(key, False), flag), value
        goes_on = conditions.both(backend, goes_on, conditions.negate(backend, has_raised))
        if goes_on is False:
            break
    return Raised(flags, values)


def _end(continuation: Continuation, is_over: bool, keeps_writes: bool) -> None:
    backend, journal = continuation.backend, continuation.journal
    where = continuation.where or NOWHERE
    changes = journal.changes()
    changes.narrowed = conditions.narrowed()
    continuation.opened.close()
    if continuation.has_written_in_place():
        raise _cannot_undo("an array is written in place", where)
    if keeps_writes:
        return
    journal.undo()
    if continuation.flag is True or is_over:
        return
    join = Join(backend, journal, [Changes(), changes], where)
    builders = {place: _merge(join, place, after) for place, after in changes.values.items()}
    slots = join.slots
    filled = Filled(
        [picking.noted(backend, s, picking.selected(backend, continuation.flag, s)) for s in slots]
    )
    for place, build in builders.items():
        place.set(build(filled))


def _merge(join: Join, place: Place, after: Any) -> Builder:
    before, owner = join.journal.before(place), place.owner
    backends, catcher = state.session.backends, next(catching.catching_frames(place), None)
    need = catching.need(place) if catcher else Need.YES
    if need is Need.NO or need is Need.PERHAPS and before is UNBOUND:
        return lambda _: after
    is_resized = isinstance(owner, Elements | Entries | Members) and (
        before is UNBOUND or after is UNBOUND
    )
    if is_resized and type(owner.target) is dict:
        partial_dicts.allow_missing_keys(owner.target)
    elif isinstance(owner, Watched):
        raise _cannot_undo(f"comes a change to {owner.setting.label}", join.where)
    elif is_resized or isinstance(owner, Opaque):
        name = holders.name_of_object(backends, owner.target)
        raise Resized(
            owner.target,
            _cannot_undo(f"`{name}` is changed in a way that has no traced form", join.where),
        )
    is_optional = catcher and catcher[0].variable_at(place) in catcher[0].usage(catcher[1]).optional
    try:
        may_be_missing = bool(is_optional) or isinstance(owner, Attributes | Entries)
        return join.add([before, after], holders.short_name_of(place), None, may_be_missing)
    except Mismatch as mismatch:
        mismatch.label = holders.name_of(backends, place)
        raise StagingError(wording.raise_mismatch(mismatch, join.backend), join.where) from None


class Resized(catching.Restart):
    """A container has grown in a continuation. The `try` may run again, with a traced length."""

    def __init__(self, container: Any, refusal: StagingError) -> None:
        self.container, self.refusal = container, refusal


def _cannot_undo(what: str, where: Location) -> StagingError:
    return StagingError(
        f"Whether this raises depends on a traced value, and a handler would catch it. After it "
        f"{what}, which cannot be undone on the paths that have raised. Move that to the `else` of "
        "the `try`, or test the condition with `if`.",
        where,
    )
