"""What a branch leaves of the settings that its sides change. All paths must agree in the end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from converter.errors import Location, StagingError
from converter.runtime.control.recording import RecordedBlock
from converter.runtime.core.jumps import Jump
from converter.runtime.core.session import state
from converter.state.places import Place
from converter.state.settings import Watched

Settings = dict[Place, Any]


@dataclass
class _Kept:
    """What the paths that have returned have set, while the others are still being traced."""

    jump: Jump | None
    settings: Settings
    where: Location
    is_taken: bool = False


def merged(
    sides: Sequence[RecordedBlock],
    jump_of: Callable[[RecordedBlock], Jump | None],
    where: Location,
) -> tuple[Settings, Settings]:
    """What every path has set, and what only those that have returned have."""
    if not (_kept() or any(side.settings for side in sides)):
        return {}, {}
    state.session.has_cleanup |= any(side.settings for side in sides if side.error)
    live = [(side.settings, jump_of(side)) for side in sides if not side.error]
    changed = next((own for own, _ in live if own), {})
    if changed and all(own == changed for own, _ in live):
        return changed, {}
    on_return = []
    for own, jump in live:
        only_returns = jump is not None and jump.flags.keys() == {"return"}
        if own and not (jump and only_returns and jump.is_certain):
            raise _refusal(own, where)
        if jump:
            on_return.append(own or _taken_for(jump))
    agreed = next(filter(None, on_return), {})
    if any(each != agreed for each in on_return):
        raise _refusal(agreed, where)
    return {}, agreed


def keep_for(jump: Jump | None, settings: Settings, where: Location) -> None:
    """The rest of the function is a branch on `jump`, whose other side must set the same."""
    if not _kept():
        state.session.on_exit.append(_require_taken)
    _kept().append(_Kept(jump, settings, where))


def apply_for(jump: Jump) -> None:
    """On the paths that have taken `jump`."""
    for place, value in _taken_for(jump).items():
        place.set(value)


def _taken_for(jump: Jump) -> Settings:
    for kept in _kept():
        if kept.jump is jump:
            kept.is_taken = True
            return kept.settings
    return {}


def _kept() -> list[_Kept]:
    return state.session.table(_kept, list)


def _require_taken() -> None:
    for kept in _kept():
        if not kept.is_taken:
            raise _refusal(kept.settings, kept.where)


def _refusal(settings: Settings, where: Location) -> StagingError:
    owner = next(iter(settings)).owner
    assert isinstance(owner, Watched)
    return StagingError(owner.complaint, where)
