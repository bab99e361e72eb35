"""One compiled program, and what must hold and be done around a run of it."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from converter.backends.compiler import Flat
from converter.backends.failures import Check
from converter.backends.hosting import Writes
from converter.compiled import growth
from converter.compiled.arrays import Objection
from converter.compiled.call_type import CallType
from converter.compiled.failures import WRITES_NOT_MADE, LostWrites, as_users, is_pythons
from converter.compiled.feedback import Feedback, Retrace
from converter.compiled.prints import HeldPrints
from converter.compiled.reach import Reach
from converter.compiled.recording import Recording
from converter.guards.framework import Framework
from converter.runtime.core.capacity import CapacityExceeded
from converter.runtime.core.guesses import WrongGuess
from converter.sizes.calls import CallSizes

T = TypeVar("T")


@dataclasses.dataclass(eq=False)
class Trace:
    type: CallType
    framework: Framework
    feedback: Feedback
    reason: str
    #: It serves other sizes than those that it was made with.
    is_relaxed: bool
    sizes: CallSizes
    #: Set if some of those stand for others.
    without_sizes: CallType | None = None

    def __post_init__(self) -> None:
        self.compiled: Flat
        #: What a cached call runs: `compiled`, or `attempt` if it may have to be undone.
        self.run: Flat
        #: A framework traces again for reasons of its own. Each time has a name.
        self.recorded: dict[str, Recording] = {}
        #: By that name, for those that have run: what delivers the result.
        self.ready: dict[str, Callable[..., Any]] = {}
        #: A call has been given it, so what it read may have changed since.
        self.is_in_use = False
        self.identities: object = None
        self.layout: Hashable = None
        self.writes = Writes()
        #: Whether a run that fails leaves out writes which Python would have made by then.
        self.loses_writes = False
        #: It would lose some too, but has effects that Python would have a second time.
        self._cannot_repeat = False
        self.objection: Objection | None = None
        self.prints = HeldPrints()
        #: The positions of the inputs that hold the state of a random generator.
        self.streams: Sequence[int] = ()
        self._checks: list[Check] = []
        self._tests: list[Objection] = []

    def add(self, name: str, recording: Recording) -> None:
        self.recorded[name] = recording
        self.writes.slots.update(recording.written)
        has_more_to_do = recording.outcome.has_writes or recording.has_cleanup
        if self.framework.host:
            self.loses_writes = has_more_to_do
        elif recording.checks:
            is_late = not self.framework.backend.immutable_arrays  # It may write at the end.
            self._cannot_repeat |= recording.has_lasting_effects and (has_more_to_do or is_late)
            self.loses_writes = has_more_to_do and not self._cannot_repeat
        self.writes.must_be_whole = (
            recording.may_overflow or self.loses_writes and bool(recording.checks)
        )
        self._checks += recording.checks
        self.prints.is_needed = recording.may_overflow
        self._tests = list(filter(None, [recording.changed, recording.require_separate]))
        self.objection = (
            self._either_objection if len(self._tests) > 1 else next(iter(self._tests), None)
        )

    def admit(self, name: str) -> None:
        deliver, host = self.recorded[name].outcome.deliver, self.framework.host
        if host is None:
            self.ready[name] = deliver
            return
        converters = list(map(host.converter_to, self.recorded[name].forms))
        self.ready[name] = lambda outputs, values: deliver(
            list(map(operator.call, converters, outputs)), values
        )

    def _either_objection(self, values: Sequence[Any]) -> str | None:
        return self._tests[0](values) or self._tests[1](values)

    def require_separate(self, values: Sequence[Any]) -> None:
        for recording in self.recorded.values():
            if recording.require_separate:
                recording.require_separate(values)

    @property
    def single_use(self) -> str | None:
        return next(filter(None, (each.single_use for each in self.recorded.values())), None)

    def serves(self, reach: Reach) -> bool:
        """For a call whose type fits, though it may be that of another copy of the function."""
        is_portable = self.recorded and all(each.is_portable for each in self.recorded.values())
        return bool(is_portable) or self.identities == reach.identities

    def is_spent(self, reach: Reach) -> bool:
        """Whether it must not serve another call, once it has been run for this one."""
        if self.ready:
            return self.single_use is not None
        # Another thread, or code that the log does not see, may have changed what it read.
        return not self.recorded or self.single_use is not None or not reach.is_current()

    def settle(self) -> None:
        """It has been traced, and cached calls are about to find it."""
        is_plain = not (self.prints.is_needed or self._is_on_copies or self.loses_writes)
        self.run = self.drawing(self.compiled) if is_plain else self.attempt

    def drawing(self, run: Callable[..., T]) -> Callable[..., T]:
        """`run`, which takes the inputs, with the state of each generator passed in and out."""
        if not self.streams:
            return run
        from converter.compiled.hosted import streams  # It needs NumPy.

        return streams.drawing(self.streams, run)

    @property
    def _is_on_copies(self) -> bool:
        host = self.framework.host
        return bool(host and self.writes.slots and not host.writes_in_place(self.compiled))

    @property
    def _may_be_repeated(self) -> bool:
        return bool(self._checks) and (self.loses_writes or self._is_on_copies)

    def _run(self, *arrays: Any) -> dict[str, Sequence[Any]]:
        if not self._is_on_copies:
            return self.compiled(*arrays)
        from converter.compiled.hosted import writing  # It needs NumPy.

        return writing.on_copies(self.compiled, self.writes.slots, *arrays)

    def attempt(self, *arrays: Any) -> dict[str, Sequence[Any]]:
        """A run that has no effect, and raises `Retrace`, if another trace may do better."""
        may_write = self.prints.is_needed or self.feedback.may_overflow
        undo = may_write and self.framework.compiler.checkpoint(self.compiled, arrays)
        with self.prints.holding(bool(self.recorded), self._may_be_repeated) as output:
            try:
                return self.drawing(self._run)(*arrays)
            except Exception as error:
                if not self.calls_for_another(error):
                    if self._may_be_repeated and self._is_pythons(error):
                        output.held.clear()
                        raise LostWrites(self._certain(error), output.said) from None
                    raise
                outgrown = as_users(error, self._checks)
                output.held.clear()
        if undo:
            undo()
        if type(outgrown) is WrongGuess:
            lines = self.feedback.reversed_guesses ^ {outgrown.where}
            feedback = dataclasses.replace(self.feedback, reversed_guesses=lines)
            raise Retrace(feedback, "a result has another type") from outgrown
        assert isinstance(outgrown, CapacityExceeded)
        if outgrown.is_of_run:
            raise growth.after_run(self.feedback, outgrown, self.sizes, arrays)
        feedback = growth.enlarged(self.feedback, outgrown)
        raise Retrace(feedback, f"it outgrew its capacity of {self.feedback.capacity}")

    def calls_for_another(self, error: Exception) -> bool:
        """Whether a run has failed in a way that another trace may not."""
        error = as_users(error, self._checks)
        # The same error after an enlargement comes from a callee with a capacity of its own.
        is_new = isinstance(error, CapacityExceeded) and (
            error.is_of_run or str(error) != self.feedback.outgrown
        )
        return type(error) is WrongGuess or self.prints.is_needed and is_new

    def _certain(self, error: Exception) -> Exception | None:
        """The error to raise if Python does not. It has no limit on an int, so then it is right."""
        error = as_users(error, self._checks)
        return None if self.framework.host or type(error) is OverflowError else error

    def _is_pythons(self, error: Exception) -> bool:
        error = as_users(error, self._checks)
        kinds = {type(check.error) for check in self._checks}  # A routine's may be any Exception.
        return is_pythons(error) and not kinds.isdisjoint({type(error), Exception})

    def raise_as_users(self, error: Exception) -> None:
        """Raises if `error` reports a check, and is not yet of the class that Python raises."""
        own = as_users(error, self._checks)
        if self._cannot_repeat and self._is_pythons(own):
            own.add_note(WRITES_NOT_MADE)
        if own is not error:
            raise own.with_traceback(error.__traceback__) from None
