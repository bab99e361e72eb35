"""`try`, with its `except`, `else` and `finally`."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.errors import StagingError, clear_pending_error
from converter.runtime.control import pending_errors
from converter.runtime.control.branching.branches import (
    Block,
    Chooser,
    choose,
    chooser,
    nothing,
    unless_jumped,
)
from converter.runtime.core import catching, checks, holders
from converter.runtime.core.catching import Catch, Level, Raised, Unwind
from converter.runtime.core.frames import Frame
from converter.runtime.core.jumps import Jump
from converter.runtime.core.session import observe, state
from converter.runtime.values.growing import containers
from converter.runtime.values.merging import picking
from converter.runtime.values.merging.merge import RETURN_VALUE
from converter.state import log
from converter.transformers.analysis.sites import Try


class Ending(NamedTuple):
    """How the body of a catch has ended."""

    backend: Backend | None
    #: What is pending on some traced paths.
    raised: Raised | None
    #: What all the other paths have raised.
    error: BaseException | None
    #: There are no other paths.
    has_always_raised: bool


def ending_of(level: Level, error: BaseException | None) -> Ending:
    backend = level.continuations[0].backend if level.continuations else None
    is_over = isinstance(error, Unwind)
    return Ending(
        backend, pending_errors.end(level, None, is_over), None if is_over else error, is_over
    )


def _attempt(catch: Catch, body: Block) -> Ending:
    with catching.level(sys._getframe(), catch) as level:
        try:
            body()
        except (StagingError, catching.Restart):
            raise
        except BaseException as error:
            return ending_of(level, error)
        return ending_of(level, None)


def run_try(frame: Frame, site: Try) -> None:
    """It is Python's own `try` until something is raised on some traced paths only."""
    run = functools.partial(_with_finally if site.node.finalbody else _with_handlers, frame, site)
    while True:
        # Writes are saved so that it can run again, should a container need a traced length.
        journal = frame.journal(site)
        effects = [log.watch_unlogged(), *(b.watch_writes() for b in frame.backends.tracing())]
        try:
            with log.also_saving(journal):
                return run()
        except pending_errors.Resized as resized:
            journal.undo()
            would_repeat = any(has_happened() for has_happened in effects)
            if would_repeat or not containers.promote_resized(resized.container):
                raise resized.refusal.with_traceback(resized.__traceback__) from None
            clear_pending_error()


def _with_handlers(frame: Frame, site: Try) -> None:
    if not site.node.handlers:
        return frame.run_if_present(site, "body")

    live = frame.usage(site).after_handling

    def stops(error: BaseException) -> bool:
        with state.observed_by(None):
            return isinstance(error, frame.run(site, "types"))

    def handle(error: BaseException) -> None:
        frame.jump = None
        frame.run(site, "handlers", error)

    def go_on() -> None:
        if ending.error is not None:
            handle(ending.error)
        elif site.node.orelse:
            unless_jumped(frame, site, live, lambda: frame.run(site, "else"))

    ending = _attempt(Catch(stops, frame, site), lambda: frame.run(site, "body"))
    if ending.raised is not None:
        observe(
            "staged", frame.location(site), site=site, form="handler under a condition", carried={}
        )
    dispatch(ending, handle, go_on, chooser(frame, site, live))


def dispatch(
    ending: Ending,
    handle: Callable[[Any], None],
    go_on: Block,
    branch: Chooser = choose,
) -> None:
    """Run `handle` for each exception where it is pending, and `go_on` on the other paths."""
    backend, raised = ending.backend, ending.raised
    if backend is None or raised is None:
        go_on()
        return

    def among(keys: list[Any]) -> None:
        if len(keys) == 1:
            return handle(checks.deliberately(raised.values[keys[0]], keys[0][0]))
        first, second = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        is_first = Raised({key: raised.flags[key] for key in first}, {}).any(backend)
        branch(backend, is_first, lambda: among(first), lambda: among(second))

    is_pending = ending.has_always_raised or raised.any(backend)
    branch(backend, is_pending, lambda: among(list(raised.flags)), go_on)


def _raise_again(error: BaseException | None) -> None:
    if error is not None:
        raise error


def _with_finally(frame: Frame, site: Try) -> None:
    catch = Catch(lambda _: site.finally_jumps, frame, site)
    with checks.before_cleanup():
        ending = _attempt(catch, lambda: _with_handlers(frame, site))
    leaving, frame.jump = frame.jump, None
    with holders.pending(leaving and leaving.value, RETURN_VALUE) as returned:
        _while_raising(ending.error, lambda: frame.run(site, "finally"))
    leaving = leaving and dataclasses.replace(leaving, value=returned.cell_contents)
    taken: Jump | None = frame.jump
    frame.jump = overridden(None if ending.error else leaving, taken)
    if taken is not None and taken.is_certain:
        return

    def go_on() -> None:
        dispatch(ending, _raise_again, lambda: _raise_again(ending.error))

    if taken is None:
        go_on()
    elif ending.raised is not None or ending.error is not None:
        backend = taken.backend(frame.backends)
        choose(backend, taken.taken(backend), nothing, go_on)
        if ending.error is not None or ending.has_always_raised:
            frame.jump = Jump.of(taken.flags, taken.value, is_certain=True)


def _while_raising(error: BaseException | None, block: Block) -> None:
    """So that `sys.exception()` and a bare `raise` find the error, as in a `finally` suite."""
    if error is None:
        block()
        return
    traceback = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__ = traceback
        block()


def overridden(leaving: Jump | None, taken: Jump | None) -> Jump | None:
    """A jump that a `finally` suite has taken overrides the one that was leaving the `try`."""
    if leaving is None or taken is None or taken.is_certain:
        return taken or leaving
    backend = taken.backend(state.session.backends)
    overrides = taken.taken(backend)
    flags = {
        kind: picking.select(backend, overrides, taken.flags.get(kind, False), flag)
        for kind, flag in (dict.fromkeys(taken.flags, False) | leaving.flags).items()
    }
    value = picking.select(backend, overrides, taken.value, leaving.value, RETURN_VALUE)
    return Jump.of(flags, value, leaving.is_certain)
