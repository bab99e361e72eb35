"""The part of `ag__` through which the staging form hands its control flow to the runtime."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from converter.errors import NOWHERE, Location, StagingError
from converter.runtime import scopes
from converter.runtime.control import exceptions
from converter.runtime.control.branching import conditionals
from converter.runtime.control.branching.branches import unless_jumped
from converter.runtime.control.looping import for_loops, outdated, rolling
from converter.runtime.control.looping.for_loops import ForRunner
from converter.runtime.control.looping.loop_aliases import CurrentRows
from converter.runtime.control.looping.rolled_loops import Roller
from converter.runtime.control.looping.while_loops import WhileRunner
from converter.runtime.core import catching
from converter.runtime.core.context import Runtime
from converter.runtime.core.frames import Cells, Frame, frame_running
from converter.runtime.core.jumps import Jump, without
from converter.runtime.core.session import state
from converter.runtime.library.stdlib import reductions
from converter.runtime.library.syntax import iteration
from converter.runtime.values import kinds, sequences
from converter.runtime.values.masked import length_is_traced
from converter.runtime.values.merging import picking, wording
from converter.runtime.values.merging.merge import RETURN_VALUE, Mismatch
from converter.runtime.values.number.induction import formula_of
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.partial_dicts import PartialDict
from converter.runtime.values.sequences import Range
from converter.state import log
from converter.state.markers import UNBOUND, UNNEEDED
from converter.transformers.analysis.sites import Arm, Choice, Filter, LoopSite, Match, Site, Try
from converter.transformers.items import layout_of

_NO_SESSION_NEEDED = contextlib.nullcontext()


class SiteRuntime(Runtime):
    #: Generated code cannot name a builtin: the user may have rebound it.
    BaseException = BaseException

    def tracing(self) -> bool:
        return self.backends.is_tracing()

    def in_session(self) -> contextlib.AbstractContextManager[Any]:
        """A generator that unconverted code resumes under a trace has no session around it."""
        if state.scope_depth:
            return _NO_SESSION_NEEDED
        return scopes.Entered(self.backends, self.callees.options)

    def _enter(self, index: int, cells: Cells, run: Callable[..., Any], *args: Any) -> Any:
        """`run(frame, site, *args)`, for the generated code that has called this one's caller."""
        site, caller = self.program.sites.all[index], sys._getframe(2)
        return self._in_frame(caller, site, cells, lambda frame: run(frame, site, *args))

    def _in_frame(
        self, caller: FrameType, site: Site, cells: Cells, run: Callable[[Frame], Any]
    ) -> Any:
        if frame := frame_running(caller):
            return run(frame)
        with self.in_session(), Frame(self, caller, site, cells) as frame:
            return run(frame)

    # Tests

    def test(self, index: int, value: Any, cells: Cells = None) -> bool | None:
        """The truth of the test of an `if` or a `while`, or None once that has been staged."""
        test = value if type(value) is bool else self.truth(value)
        if type(test) is bool:
            if not state.scope_depth or type(site := self.program.sites.all[index]) is not LoopSite:
                return test
            caller = sys._getframe(1)
            if not test:
                rolling.while_has_ended(site, caller)
                return False
            in_frame = functools.partial(self._in_frame, caller, site, cells)
            return None if rolling.rolls_while(self, site, caller, in_frame) else True
        self._enter(index, cells, _run_statement, test)
        return None

    def goes_on(self, index: int, cells: Cells = None) -> bool:
        """The test of a `while True`, which an exception may have left on some traced paths."""
        if not state.scope_depth:
            return True
        if not catching.is_pending():
            site, caller = self.program.sites.all[index], sys._getframe(1)
            assert isinstance(site, LoopSite)
            in_frame = functools.partial(self._in_frame, caller, site, cells)
            return not rolling.stages_endless(self, site, caller, in_frame)
        self._enter(index, cells, _run_statement, UNBOUND)
        return False

    def holds(self, index: int, value: Any, cells: Cells = None) -> bool:
        """For an `assert`."""
        test = self.truth(value)
        if type(test) is not bool:
            self._enter(index, cells, conditionals.run_assert, test)
        return test is not False

    def settles(self, index: int, value: Any, cells: Cells = None) -> bool:
        """Whether `value()` now has the result of an `and`, an `or` or a conditional expression.

        If not, for a conditional expression it has the truth of the test.
        """
        test, site = self.truth(value), self.program.sites.all[index]
        assert isinstance(site, Choice)
        if type(test) is not bool:
            value = self._enter(index, cells, conditionals.run_choice, value, test)
        elif site.keyword == "if":
            state.values.append(test)
            return False
        elif test is (site.keyword == "and"):
            return False
        elif (site.then if test else site.orelse) is not None:
            value = test  # Only its truth is used, which must not be asked for again.
        state.values.append(value)
        return True

    def value(self) -> Any:
        return state.values.pop()

    def keeps(self, index: int, value: Any, cells: Cells = None) -> bool:
        """For a comprehension's `if`. If its element can be masked, `masks()` comes next."""
        test, site = self.truth(value), self.program.sites.all[index]
        assert isinstance(site, Filter)
        if type(test) is not bool:
            if site.is_lazy and sys._getframe(1) not in reductions.taking_masks():
                raise length_is_traced(self.program.location(site))
            element = self._enter(index, cells, conditionals.run_filter, test)
            state.has_masked = True
            state.values += element, True
        elif test and site.element is not None:
            state.values.append(False)
        return test is not False

    masks = value

    def hold(self, name: str, value: Any) -> Any:
        state.held[name] = value
        return value

    def held(self, name: str) -> Any:
        return state.held[name]

    def refuse_plain_read(self, choice: OneOf, name: str) -> None:
        """With no traced test around the read, the program is sure to fail on some inputs."""
        line = (Location.current() or choice.origin or NOWHERE).line
        if log.block() is not None or choice.origin is None or choice.may_be_completed:
            return
        loops = (site.line for site in self.program.sites.all if type(site) is LoopSite)
        if choice.origin.line not in loops:
            first, second = list(choice.alternatives.values())[:2]
            reason = wording.branch_mismatch(
                Mismatch("value", name, first, second), choice.backend, False
            )
            raise StagingError(f"{reason} Line {line} reads it.", choice.origin)

    # Statements

    def stage(self, index: int, value: Any = UNBOUND, cells: Cells = None) -> None:
        """Run a whole statement, given the value of its test, iterable or subject."""
        self._enter(index, cells, _run_statement, value)

    def iterate(self, index: int, iterable: Any, cells: Cells = None) -> Any:
        """What a native `for` runs over. That is nothing, if the runtime has run the loop."""
        if not state.scope_depth:
            is_ordinary = type(iterable) in self.backends.ordinary and not self.backends.probes
            if is_ordinary or not self.backends.is_tracing():
                return self.elements(iterable)
        site, caller = self.program.sites.all[index], sys._getframe(1)
        assert isinstance(site, LoopSite)
        if isinstance(table := kinds.current(iterable), PartialDict):
            iterable = table.keys()
        if type(kinds.current(iterable)) is not OneOf:
            iterable = iteration.iterable(self, iterable)
            backend, iterable = for_loops.backend_for(self.backends, iterable)
            if backend and not site.options and for_loops.must_stay_native(site, backend, iterable):
                rows = sequences.rows_of(backend, iterable)
                current = CurrentRows(backend, rows, self.program.location(site))
                return map(current.at, range(rows.length))
            if not (backend or site.options or for_loops.is_staged_again(site, iterable)):
                for_loops.note_declaration(site, iterable)
                in_frame = functools.partial(self._in_frame, caller, site, cells)
                source = self._watched(site, self._kept(caller, site, iterable), in_frame)
                return iteration.unpacking(self, source, layout_of(site.node.target))
        self._enter(index, cells, _run_statement, iterable)
        state.loop_was_staged = bool(site.node.orelse)
        return ()

    def _watched(self, site: LoopSite, source: Any, in_frame: Callable[..., Any]) -> Any:
        """The items of a native loop, which end early once the runtime has staged the rest."""
        if not state.scope_depth or not outdated.may_become(source):
            return rolling.watched(self, site, source, in_frame)

        def stage_rest(iterator: Any) -> None:
            in_frame(lambda frame: ForRunner(frame, site).go_on(source, iterator))
            state.loop_was_staged = bool(site.node.orelse)

        iterator = iter(source)
        items = rolling.watched(self, site, iterator, in_frame)
        return outdated.while_current(iterator, items, stage_rest)

    def _kept(self, caller: Any, site: LoopSite, iterable: Any) -> Any:
        """Its iterator is kept, in case a traced jump leaves the rest of the loop to us."""
        source, kept = sequences.elements(self.backends, iterable), state.session.iterators
        if not site.jumps - {"continue"} or not state.scope_depth or hasattr(source, "gi_frame"):
            kept.pop((caller, site), None)
            return source
        kept[caller, site] = iterable, (iterator := iter(source))
        return iterator

    def was_staged(self) -> bool:
        was_staged, state.loop_was_staged = state.loop_was_staged, False
        return was_staged

    # Jumps

    def resume(self, index: int, cells: Cells = None) -> None:
        """Run the statements after one that may have jumped."""

        def run(frame: Frame, site: Site) -> None:
            unless_jumped(frame, site, frame.usage(site).after, lambda: frame.run(site, "rest"))

        self._enter(index, cells, run)

    def finish_loop(self, index: int, cells: Cells = None) -> bool:
        """A staged block has jumped in an iteration of a native loop. True if the loop is over."""

        def run(frame: Frame, site: LoopSite) -> bool:
            frame.jump = without(frame.jump, "continue")
            if frame.jump is None:
                return False
            if hasattr(site.node, "test"):
                WhileRunner(frame, site).run()
            else:
                kept = state.session.iterators.pop((frame.origin, site), (None, None))
                ForRunner(frame, site).go_on(*kept)
            return True

        return bool(self._enter(index, cells, run))

    def jump(self, kind: str, value: Any = None) -> None:
        state.frames[-1].jump = Jump({kind: True}, value if kind == "return" else UNNEEDED, True)

    after_finally = staticmethod(exceptions.overridden)

    def returned(self, jump: Jump) -> Any:
        """The result of a function that has come to its end with a jump pending."""
        with self.in_session():
            value = jump.value
            if not jump.is_certain:
                backend = jump.backend(self.backends)
                value = picking.select(backend, jump.taken(backend), value, None, RETURN_VALUE)
            caller = sys._getframe(1)
            return scopes.for_caller(value, caller, caller is state.session.entry)


def _run_statement(frame: Frame, site: Site, value: Any) -> None:
    if isinstance(site, Arm):
        conditionals.run_arms(frame, site, value)
    elif isinstance(site, Try):
        exceptions.run_try(frame, site)
    elif isinstance(site, Match):
        conditionals.run_match(frame, site, value)
    elif isinstance(site, LoopSite) and hasattr(site.node, "test"):
        runner = WhileRunner(frame, site)
        rolls = functools.partial(rolling.rolls_while, frame.runtime, site, runner, frame)
        runner.run(value, rolls)
        rolling.while_has_ended(site, runner)
    elif isinstance(site, LoopSite):
        _run_for(frame, site, kinds.current(value))


def _run_for(frame: Frame, site: LoopSite, iterable: Any) -> None:
    for_loops.note_declaration(site, iterable)
    if type(iterable) is OneOf and not iteration.has_one_length(iterable):
        conditionals.for_each_alternative(
            frame, site, iterable, lambda one: _run_for(frame, site, one)
        )
    elif type(iterable) is Range and not site.options and (bounds := formula_of(iterable)):
        Roller(frame, site, iterable.backend).roll_inside(iterable, bounds)
    elif type(iterable) is OneOf and not site.options:
        ForRunner(frame, site).go_on(iterable, iteration.items_when_reached(iterable))
    else:
        iterable = iteration.iterable(frame.runtime, iterable)
        watch = functools.partial(rolling.watched, frame.runtime, site, host=frame)
        ForRunner(frame, site).run(*for_loops.backend_for(frame.backends, iterable), watch)
