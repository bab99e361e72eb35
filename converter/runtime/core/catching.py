"""Exceptions that are raised on some traced paths only, on the way to their handler.

Python cannot leave an expression on some paths and go on with it on others. So it goes on, and the
rest of the block becomes a *continuation*: its writes are logged, and at the block's end each
place gets back its earlier value on the paths that have raised, in `control/pending_errors.py`.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core.frames import Frame, Need
from converter.runtime.core.session import state
from converter.state import log
from converter.state.log import Journal
from converter.state.markers import Record
from converter.state.places import Place, Variables
from converter.transformers.analysis.sites import Site

#: More than this in one block is taken for a loop that only an exception could end.
_MOST_CONTINUATIONS = 2000
#: The code flags of generators and coroutines.
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True, eq=False)
class Raised(Record):
    """By where each was raised: whether it is pending, which is True or traced, and what it is."""

    flags: dict[Hashable, Any]
    values: dict[Hashable, Any]

    def any(self, backend: Backend) -> Any:
        if any(flag is True for flag in self.flags.values()):
            return True
        return functools.reduce(backend.logical_or, self.flags.values())


class Unwind(BaseException):
    """Every path has raised, so nothing is left of the block to trace."""


class Restart(BaseException):
    """Has the runtime trace something again in another way. It is none of the user's business."""


@dataclass
class Continuation:
    backend: Backend
    raised: Raised
    #: The paths that have raised: True, or traced.
    flag: Any
    journal: Journal
    opened: contextlib.ExitStack
    has_written_in_place: Callable[[], bool]
    where: Location | None


@dataclass(eq=False)
class Catch:
    """A `try` or a `with` whose body is running."""

    #: Whether it may stop this exception. If not, it still sees one that an outer catch stops.
    stops: Callable[[BaseException], bool]
    frame: Frame | None = None
    site: Site | None = None
    #: Its body is run several times for each time that Python would run it.
    runs_again: bool = False


@dataclass(eq=False)
class Level:
    """A block that is being traced, or the body of a catch."""

    origin: FrameType
    catch: Catch | None
    #: Each back end's `trace_identity` around it, and in it.
    outside: list[object]
    inside: list[object]
    continuations: list[Continuation] = field(default_factory=list)


def _levels() -> list[Level]:
    return state.session.table(_levels, list)


def traces() -> list[object]:
    return [backend.trace_identity() for backend in state.session.backends.all()]


@contextlib.contextmanager
def level(
    origin: FrameType, catch: Catch | None, outside: list[object] | None = None
) -> Iterator[Level]:
    levels = _levels()
    inside = traces() if catch or levels else []
    levels.append(entered := Level(origin, catch, inside if outside is None else outside, inside))
    try:
        yield entered
    finally:
        levels.remove(entered)
        for continuation in reversed(entered.continuations):
            continuation.opened.close()


@contextlib.contextmanager
def out_of_reach() -> Iterator[None]:
    """Around code whose errors get to these handlers by another way."""
    levels = _levels()
    outer, levels[:] = levels[:], []
    try:
        yield
    finally:
        levels[:] = outer


def _reachable() -> Iterator[Level]:
    """Innermost first, up to a boundary that traced values must not cross, such as a `jit`."""
    levels = _levels()
    here = traces() if any(each.catch for each in levels) else None
    for each in reversed(levels if here is not None else ()):
        if each.inside != here:
            return
        yield each
        here = each.outside


def innermost_catch() -> Catch | None:
    return next((each.catch for each in _reachable() if each.catch), None)


def would_stop(error: BaseException) -> bool:
    """Whether any catch on the stack would stop `error`."""
    return any(each.catch.stops(error) for each in reversed(_levels()) if each.catch)


def can_stop(error: BaseException) -> bool:
    """Whether one that a staged exception can reach would."""
    return any(each.catch.stops(error) for each in _reachable() if each.catch)


def runs_again() -> bool:
    return any(each.catch.runs_again for each in _levels() if each.catch)


def is_pending() -> bool:
    return any(each.continuations for each in _levels()[-1:])


def not_raised(backend: Backend) -> Any:
    """Whether no exception is pending: a bool, or traced."""
    if not any(each.continuations for each in _levels()):
        return True
    flags = [continuation.flag for each in _reachable() for continuation in each.continuations]
    if not flags or any(flag is True for flag in flags):
        return not flags
    return backend.logical_not(functools.reduce(backend.logical_or, flags))


def begin_continuation(backend: Backend, raised: Raised, is_certain: bool = False) -> None:
    """From here to the end of the innermost block, only the paths that have not raised count."""
    current, journal, opened = _levels()[-1], Journal(), contextlib.ExitStack()
    if len(current.continuations) >= _MOST_CONTINUATIONS:
        raise StagingError(
            "This loop may be endless: only an exception that depends on a traced value ends it. "
            "Give it a bound, or leave it with `break`."
        )
    for each in _levels():
        if each.catch and each.catch.frame and each.catch.site:
            journal.saved.update(each.catch.frame.journal(each.catch.site).saved)
    for saved in log.journals()[0].saved.values():
        # A function that is running has announced these already, and will not do so again.
        for key in saved.contents if isinstance(saved.owner, Variables) else ():
            journal.save(saved.owner, key)
    opened.enter_context(log.opened(journal, current.origin))
    flag = is_certain or raised.any(backend)
    watch = backend.watch_writes() if flag is True else backend.write_unless(flag, opened)
    current.continuations.append(
        Continuation(backend, raised, flag, journal, opened, watch, Location.current())
    )
    if flag is True:
        raise Unwind


def catching_frames(place: Place) -> Iterator[tuple[Frame, Site]]:
    """The functions that catch, and have `place` as a variable, innermost first."""
    for each in reversed(_levels()):
        if (catch := each.catch) and catch.frame and catch.site and catch.frame.variable_at(place):
            yield catch.frame, catch.site


def need(place: Place) -> Need:
    """Whether a path that has raised reads `place`, a variable of a function that catches."""
    catches = ((frame, site) for frame, site in catching_frames(place) if not frame.is_jump(place))
    needs = (frame.need(place, site, frame.usage(site).on_catch) for frame, site in catches)
    return max(needs, default=Need.NO)
