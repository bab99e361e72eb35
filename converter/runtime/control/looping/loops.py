"""What `while` and `for` loops share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.errors import StagingError, clear_pending_error
from converter.runtime.control.branching.branches import SiteBranch, nothing, unless_jumped
from converter.runtime.control.looping.carry import MOST_UNROLLED, Carry, CarryError
from converter.runtime.control.looping.loop_options import LoopOptions
from converter.runtime.control.recording import CannotUndo
from converter.runtime.core import catching, checks, conditions
from converter.runtime.core.frames import Frame
from converter.runtime.core.jumps import Jump, without
from converter.runtime.core.session import observe, state
from converter.transformers.analysis.sites import LoopSite
from converter.transformers.analysis.usage import Live

SETTLES_TYPES = "The first iteration stands apart, to settle the carried types."


def failure_of(stage: Callable[[], object], kind: Any = StagingError) -> StagingError | None:
    """Run `stage`. An error of this `kind` is returned, so that the caller can try another way."""
    observe("checkpoint", stage)
    try:
        stage()
    except CannotUndo:
        raise
    except kind as error:
        clear_pending_error()
        observe("rewind", stage)
        return cast(StagingError, error)
    return None


class LoopRunner:
    """Runs a loop as Python for as long as it can, and stages the rest."""

    def __init__(self, frame: Frame, site: LoopSite) -> None:
        self.frame, self.site = frame, site
        self.usage, self.where = frame.usage(site), frame.location(site)
        options = frame.run(site, "options") if site.options else None
        self.options = options if isinstance(options, LoopOptions) else LoopOptions()
        self.completed = 0
        self._is_attempt = False

    def iterate(self, *item: Any) -> None:
        self.frame.run(self.site, "body", *item)
        self.frame.jump = without(self.frame.jump, "continue")

    def iterate_unless_left(self, *item: Any) -> None:
        """One unrolled iteration."""
        unless_jumped(
            self.frame, self.site, self.usage.between_iterations, lambda: self.iterate(*item)
        )
        self.completed += 1

    @property
    def has_left(self) -> bool:
        return self.frame.jump is not None and self.frame.jump.is_certain

    def has_not_left(self, backend: Backend) -> Any:
        jump = self.frame.jump
        return jump is None or conditions.negate(backend, jump.taken(backend))

    #: Something other than an `else` asks afterwards whether a `break` has ended the loop.
    keeps_break = False

    def forget_break(self) -> None:
        """Once the loop's test has taken it in, only an `else` needs to know of a `break`."""
        if not (self.site.node.orelse or self.keeps_break):
            self.frame.jump = without(self.frame.jump, "break")

    def note_endless(self) -> None:
        """A loop that only `return` leaves has returned, once it is over."""
        if not self.site.jumps - {"continue"} and catching.is_pending():
            raise catching.Unwind
        if "break" not in self.site.jumps and (jump := self.frame.jump):
            self.frame.jump = Jump.of(jump.flags, jump.value, is_certain=True)

    def finish(self) -> None:
        frame, jump = self.frame, self.frame.jump
        if jump is not None and "break" in jump.flags:
            # Renamed, because a `break` in the `else` belongs to the loop outside.
            flags = {"done" if kind == "break" else kind: f for kind, f in jump.flags.items()}
            frame.jump = Jump(flags, jump.value, jump.is_certain)
        if self.site.node.orelse:
            unless_jumped(frame, self.site, self.usage.after, lambda: frame.run(self.site, "else"))
        frame.jump = without(frame.jump, "done")

    def note_unrolled(self, reason: str) -> None:
        observe("unrolled", self.where, site=self.site, detail=reason)

    def backend_to_stage_early(self) -> Backend | None:
        """The back end, if the loop should be staged though its values are still Python."""
        # Inside a staged loop, a Python first iteration at each level would double the program.
        is_repeat = state.session.loop_depth > 0 and self.site in state.session.staged_loops
        if self.options.unroll is False or is_repeat and self.options.unroll is None:
            return next(iter(self.frame.backends.tracing()), None)
        return None

    def attempt(
        self, stage: Callable[[], None], may_peel: bool = False, over_python_values: bool = True
    ) -> bool:
        """Stage a loop that could be unrolled instead. False if it has to be."""
        counts = self.options.unroll is not False and over_python_values
        if_forced = CarryError if may_peel else ()
        state.session.could_unroll += counts
        self._is_attempt = True
        try:
            error = failure_of(stage, if_forced if self.options.unroll is False else StagingError)
        finally:
            state.session.could_unroll -= counts
            self._is_attempt = False
        if error:
            self.failure = error
        return not error

    def could_unroll(self, length: Any = 0) -> bool:
        """Whether to keep shapes known by unrolling, where the back end could forget them."""
        is_free = self.options.unroll is None and not self.options.relaxes_shapes
        return self._is_attempt and is_free and type(length) is int and length <= MOST_UNROLLED

    def refuse_to_unroll(self) -> StagingError:
        return StagingError(
            "This loop has `unroll=True`, but the number of its iterations is traced. Remove "
            "that option, or loop over a Python range and `break` early.",
            self.where,
        )

    def stage_or_peel(
        self, backend: Backend, starts: Any, stage: Callable[[], None], peel: Callable[[], None]
    ) -> None:
        """Stage a loop of traced length. If its state changes type, set one iteration apart."""
        if (error := failure_of(stage, CarryError)) is None:
            return
        self.note_unrolled(SETTLES_TYPES)
        live = Live(self.usage.on_exhaustion, self.usage.between_iterations.on_jump)

        def first_and_rest() -> None:
            self.frame.jump = None
            peel()

        branch = SiteBranch(self.frame, self.site, backend, live, enters_loop=True)
        try:
            branch.stage(starts, first_and_rest, nothing)
        except StagingError:
            raise StagingError(error.reason, error.site).instead_of(error) from None

    def emit(
        self,
        carry: Carry,
        length: Any = None,
        items_at: Callable[[Any], Values] | None = None,
    ) -> None:
        """Emit a settled loop that ends on its own test, or after `length` iterations."""
        backend = carry.backend
        stops = self.options.stops_after is not None
        limit = self.options.stops_after if stops else self.options.maximum_iterations
        limit = limit if limit is None else limit - self.completed
        limit = max(limit, 0) if type(limit) is int else limit
        bound = min((n for n in (length, limit) if type(n) is int), default=None)
        if type(length) is type(limit) is int and length <= limit:
            limit = None
        start = carry.start()
        if items_at is None and limit is None:
            final = backend.while_loop(lambda *s: carry.iterate(s, [])[0], start, None, self.where)
            return carry.finish(final, "while loop")

        def runs(wanted: Any, count: Any) -> Any:
            return wanted if limit is None else conditions.both(backend, wanted, count < limit)

        def body(running: Any, count: Any, *carried: Any) -> Values:
            # Without a limit, slot 0 is `running` itself.
            state_before = [running, *carried] if limit is None else carried
            wanted, *others = carry.iterate(state_before, items_at(count) if items_at else [])[0]
            count = count + 1
            if length is not None:
                wanted = (
                    count < length
                    if carry.always_goes_on
                    else backend.logical_and(wanted, count < length)
                )
                wanted = backend.cast(wanted, backend.type_of(running))
            return [runs(wanted, count), count, *([] if limit is None else [wanted]), *others]

        first = backend.cast(runs(start[0], 0), backend.type_of(start[0]))
        zero = backend.cast(0, backend.type_of(0))
        carried = start[1:] if limit is None else start
        running, _, *final = backend.while_loop(body, [first, zero, *carried], bound, self.where)
        # A loop that only `return` leaves has no result if it is stopped.
        may_stop = stops and ("break" in self.site.jumps or not self.usage.is_endless)
        if limit is not None and self.frame.runtime.checks and not may_stop:
            maximum = self.options.maximum_iterations
            option = "maximum_iterations" + ("" if maximum is None else f"={maximum}")
            message = f"This loop reached {option} before it ended"
            checks.fail_if(backend, final[0], message, self.where, is_users=True)
        carry.finish(
            [running, *final] if limit is None else final,
            "while loop" if bound is None else "bounded loop",
        )
