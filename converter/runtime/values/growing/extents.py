"""How much room a growing value needs after a branch, or throughout a loop."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from converter.runtime.core import capacity
from converter.sizes import dims

#: A bound from a loop's length that is above this gives way to `capacity=`, if there is one.
_MOST_INFERRED = 1 << 22
#: How often a loop's growth may turn out larger than was thought, before it counts as unbounded.
_MOST_REVISIONS = 2


@dataclass(frozen=True)
class Extent:
    """A static bound on a length."""

    most: int
    #: Shared by bounds that differ only by so many pushes and pops.
    origin: object = None
    #: It rests on `capacity=`, so a loop that repeats it must not multiply it.
    is_limited: bool = False

    def shifted(self, change: int) -> Extent:
        return dataclasses.replace(self, most=max(self.most + change, 0))


@dataclass(frozen=True)
class Allotment:
    """The bound that a merged value gets, and what a loop has shown of its growth so far."""

    extent: Extent
    #: The most that an iteration adds.
    step: int = 0
    revisions: int = 0
    #: The bound is a capacity: the length is checked between iterations and after the last.
    is_checked: bool = False

    @property
    def room(self) -> int:
        return self.extent.most + self.step


def after_branch(extents: Sequence[Extent]) -> Allotment:
    origin = extents[0].origin
    origin = origin if all(extent.origin is origin for extent in extents) else object()
    is_limited = any(extent.is_limited for extent in extents)
    return Allotment(
        Extent(dims.covering(*(extent.most for extent in extents)), origin, is_limited)
    )


def through_loop(
    so_far: Allotment,
    after: Extent,
    iterations: int | None,
    what: Callable[[], str],
    before: Extent,
) -> Allotment:
    """Revise a plan, now that an iteration that began within its bound has ended within `after`."""
    entering = so_far.extent
    step = after.most - entering.most
    is_shift = entering.origin is not None and after.origin is entering.origin
    if step <= so_far.step:
        origin = entering.origin if is_shift else object()
        extent = Extent(entering.most, origin, entering.is_limited or after.is_limited)
        return dataclasses.replace(so_far, extent=extent)
    if so_far.is_checked:
        return dataclasses.replace(so_far, step=step)
    if not so_far.revisions and not is_shift:
        # The body may set the length, and not add to it. Then this is all the room it needs.
        return Allotment(Extent(after.most, object(), after.is_limited), revisions=1)
    if iterations is not None and so_far.revisions <= _MOST_REVISIONS and not after.is_limited:
        start = before.most if is_shift and not so_far.revisions else entering.most
        most = start + step * iterations
        if dims.has_room(most) or most <= _MOST_INFERRED or capacity.available() is None:
            extent = Extent(most, entering.origin if is_shift else object(), before.is_limited)
            return Allotment(extent, step, so_far.revisions + 1)
    most = dims.covering(capacity.given(what()), before.most)
    return Allotment(
        Extent(most, object(), is_limited=True), step, so_far.revisions, is_checked=True
    )
