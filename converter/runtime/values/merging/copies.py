"""Guards the copy that stands for a mutable object after paths were merged.

After `if traced: d = {...}`, `d` is a new dict on both paths. On one of them it should still be
the old dict, which matters only if that has another name and one of the two is then changed.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from converter.errors import Location, StagingError
from converter.runtime.core.holders import Holders
from converter.runtime.core.session import state
from converter.runtime.values.kinds import Filled
from converter.runtime.values.merging.merge import Join
from converter.state.places import Contents, Owner, Place
from converter.state.structure import owners_of


class Copy(NamedTuple):
    copy: Any
    original: Any
    readings: list[tuple[Owner, Contents]]
    label: str
    other_name: str
    where: Location

    def error(self) -> StagingError:
        return StagingError(
            f"After this, whether `{self.label}` is the same object as `{self.other_name}` depends "
            "on a traced value, and one of the two is changed in place. Make a new object instead "
            "of changing it, or copy it first.",
            self.where,
        )


def _watched() -> list[Copy]:
    return state.session.table(_watched, list)


def require_known_identity(first: Any, second: Any) -> None:
    """For `first is second`."""
    for watched in _watched():
        if {id(first), id(second)} == {id(watched.copy), id(watched.original)}:
            raise StagingError(
                f"Whether `{watched.label}` is the same object as `{watched.other_name}` depends "
                f"on the traced path through line {watched.where.line}, which may make a new one. "
                "Compare their values, or keep a flag beside them."
            )


def _other_name(holders: Holders, original: Any, replaced: Collection[Place] = ()) -> str | None:
    names = [earlier.other_name for earlier in _watched() if earlier.copy is original]
    names += [
        holders.walk.label(place)
        for place, value in holders.all()
        if value is original and place not in replaced and holders.is_live(place)
    ]
    return next(iter(names), None)


def require_unchanged(join: Join, changed: Collection[int], replaced: Collection[Place]) -> None:
    """For a loop, before anything is emitted or assigned, since it may yet be unrolled instead.

    `changed` has the ids of the objects that it changes in place. `replaced` will get copies.
    """
    for original, _, label in join.copied:
        if id(original) in changed:
            holders = Holders(state.session.backends, of_arrays=False)
            if name := _other_name(holders, original, replaced):
                raise Copy(None, original, [], label, name, join.where).error()


def watch(join: Join, filled: Filled) -> None:
    holders = Holders(state.session.backends, of_arrays=False) if join.copied else None
    for original, build, label in join.copied:
        assert holders is not None
        if name := _other_name(holders, original):
            copy = build(filled)
            readings = [(o, o.read()) for o in owners_of(copy) + owners_of(original)]
            _watched().append(Copy(copy, original, readings, label, name, join.where))


def verify() -> None:
    for watched in _watched():
        if any(owner.differs(then, owner.read()) for owner, then in watched.readings):
            raise watched.error()
