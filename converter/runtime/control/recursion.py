"""Recursion under a traced test, as a loop over an explicit stack.

The function is made pure: what it writes becomes part of its arguments and of its result. Each step
of the loop runs it on the top level's arguments, with the results of the recursive calls that this
level has made so far. The first call that has no result yet stops the step as an exception would,
and is pushed. A tail call takes the level's place instead.
"""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Values
from converter.errors import Location, StagingError
from converter.python import stack
from converter.runtime.control import call_stack, pending_errors
from converter.runtime.control.recording import RecordedBlock, record
from converter.runtime.core import catching, frames
from converter.runtime.core.catching import Catch, Raised, Unwind
from converter.runtime.core.session import observe, state
from converter.runtime.values import aliases
from converter.runtime.values.kinds import Builder, Filled
from converter.runtime.values.merging import picking, wording
from converter.runtime.values.merging.merge import RETURN_VALUE, Join, Mismatch, fill
from converter.state import log
from converter.state.log import Changes, Journal
from converter.state.markers import UNBOUND, UNNEEDED
from converter.state.places import Place

_MOST_TRACES = 16


def key_of(code: CodeType) -> Hashable:
    """The same for both forms of a function."""
    return code.co_filename, code.co_firstlineno, code.co_name


def recursive() -> dict[Hashable, Backend]:
    """The functions that have been seen to call themselves under a traced test, without end."""
    return state.session.table(recursive, dict)


def _running() -> dict[Hashable, Recursion]:
    return state.session.table(_running, dict)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of one of those, or of a method that is one."""
    if type(function) is MethodType:
        function, args = function.__func__, (function.__self__, *args)
    key = key_of(function.__code__)
    # However two calls spell their arguments, they fill the same slots.
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    arguments = bound.args, tuple(bound.kwargs.items())
    if recursion := _running().get(key):
        return recursion.call_again(function, arguments)
    _running()[key] = recursion = Recursion(recursive()[key], function)
    try:
        return recursion.run(arguments)
    finally:
        del _running()[key]


@dataclass
class _Layout:
    """How the arguments, or the result, are made from slots."""

    join: Join
    build: Builder

    @property
    def types(self) -> list[ArrayType]:
        return [slot.type for slot in self.join.slots]

    def from_values(self, values: Values) -> Any:
        join = self.join
        for slot, value in zip(join.slots, values, strict=True):
            picking.noted(join.backend, slot, value, slot.values[::2])
        return self.build(Filled(values))

    def is_settled(self, placeholders: Values) -> bool:
        slots = self.join.slots
        are_same = [id(slot.values[1]) for slot in slots] == list(map(id, placeholders))
        types = [self.join.backend.type_of(value) for value in placeholders]
        return are_same and types == self.types and not self.join.is_unsettled


@dataclass
class _Step:
    """One trace of the function, and the placeholders that it ran on."""

    arguments: Values = ()
    has_result: Values = ()
    results: list[Values] = field(default_factory=list)
    #: What the layouts make of the placeholders, and nothing has changed.
    given: Any = UNNEEDED
    first_result: Any = UNNEEDED
    call_count: int = 0
    tail_calls: set[int] = field(default_factory=set)


class Recursion:
    def __init__(self, backend: Backend, function: FunctionType) -> None:
        self._backend, self._function = backend, function
        self._where = Location.current() or Location.of(function.__code__, None)
        self._journal, self._catch = Journal(), Catch(lambda _: False, runs_again=True)
        self._places: list[Place] = []
        self._loop_depth, self._call_count = state.session.loop_depth, 0
        self._result: _Layout | None = None

    def run(self, arguments: Any) -> Any:
        try:
            body = self._settle(arguments)
        except Mismatch as mismatch:
            raise StagingError(
                wording.call_mismatch(mismatch, self._backend), self._where
            ) from None
        assert self._result is not None
        observe("recursion", self._where, form="in a loop" if self._is_loop(body) else "on a stack")
        result, written = self._result.from_values(self._emit(body))
        self._set_state(written)
        return result

    def _refuse(self, reason: str) -> StagingError:
        return StagingError(
            f"`{self._function.__name__}` calls itself under a traced test, and {reason}. Write it "
            "as a loop, or limit its depth with a Python int."
        )

    # Tracing

    def _settle(self, given: Any) -> RecordedBlock:
        self._arguments = self._layout([(given, ()), UNNEEDED, UNNEEDED], None, "an argument")
        observe("checkpoint", self)
        for _ in range(_MOST_TRACES):
            observe("rewind", self)
            step, body = self._trace()
            places = [place for place in body.changes.values if place not in self._places]
            if places:
                self._places += places
                self._result, step.given = None, UNNEEDED
            returned, pushed = body.result
            first = given, tuple(map(self._journal.before, self._places))
            calls = [] if places else list(pushed.values.values() if pushed else ())
            self._arguments = self._layout(
                [first, step.given, *calls, UNNEEDED], body, "an argument"
            )
            if places:
                continue
            if returned is UNNEEDED:
                if not self._arguments.is_settled(step.arguments):
                    continue  # The first call's Python arguments may rule out the base case.
                raise self._refuse("no path of it returns without doing so")
            self._result = self._layout([UNNEEDED, step.first_result, returned], body, RETURN_VALUE)
            has_all_results = (
                step.call_count <= self._call_count and step.first_result is not UNNEEDED
            )
            self._call_count = max(self._call_count, step.call_count, 1)
            if has_all_results and self._arguments.is_settled(step.arguments):
                if self._result.is_settled(step.results[0]):
                    return body
        raise self._refuse("the types of its arguments or results keep changing")

    def _layout(self, paths: list[Any], body: RecordedBlock | None, label: str) -> _Layout:
        inner = set()
        if body is not None:
            step = self._step
            inner = set(map(id, itertools.chain(body.outputs, step.arguments, *step.results)))
        changes = [Changes(), Changes(), *[body.changes if body else Changes()] * (len(paths) - 2)]
        hiding = body.hiding if body else ()
        join = Join(self._backend, self._journal, changes, self._where, inner, hiding, is_loop=True)
        return _Layout(join, join.add(paths, label))

    def _trace(self) -> tuple[_Step, RecordedBlock]:
        step = self._step = _Step()
        count = self._call_count if self._result else 0
        result_types = self._result.types if self._result else []
        flag = self._backend.type_of(True)

        def body(*placeholders: Any) -> tuple[Any, Raised | None]:
            remaining = iter(placeholders)
            step.arguments = list(itertools.islice(remaining, len(self._arguments.types)))
            step.has_result = list(itertools.islice(remaining, count))
            step.results = [
                list(itertools.islice(remaining, len(result_types))) for _ in range(count)
            ]
            step.given = self._arguments.from_values(step.arguments)
            if self._result and count:
                step.first_result = self._result.from_values(step.results[0])
            (args, kwargs), written = self._arguments.from_values(step.arguments)
            self._set_state(written)
            return self._run_once(args, dict(kwargs), written)

        types = [*self._arguments.types, *[flag] * count, *result_types * count]
        recording = record(self._backend, self._journal, body, self._where, inputs=types)
        if recording.error is not None:
            raise self._refuse(f"it always raises {type(recording.error).__name__}")
        return step, recording

    def _run_once(self, args: Any, kwargs: Any, written: Any) -> tuple[Any, Raised | None]:
        # The stack holds copies, so a caller would not see a write to an argument that is its own.
        own = [a for a in (*args, *kwargs.values()) if aliases.is_tracked(self._backend, a)]
        own = [array for array in own if not any(array is value for value in written)]
        writes = aliases.count_writes(own)
        has_written_in_place = self._backend.watch_writes()
        with log.opened(Journal(), sys._getframe()) as watch:
            with catching.level(sys._getframe(), self._catch) as level:
                try:
                    returned = self._function(*args, **kwargs), self._state()
                except Unwind:
                    returned = UNNEEDED
                has_written = any(x.has_written_in_place() for x in level.continuations)
                if has_written or has_written_in_place():
                    raise self._refuse("writes to a tensor in place")
                pushed = pending_errors.end(level, None, returned is UNNEEDED, keeps_writes=True)
            targets = [place.owner.target for place in watch.changes().values]
        if pushed and any(type(key) is not int for key in pushed.flags):
            raise self._refuse("raises an exception that a handler outside it catches")
        if not all(map(self._journal.is_outer, targets)) or aliases.count_writes(own) != writes:
            # The arguments of the first call are written through the places that hold them.
            if self._result is not None:
                raise self._refuse("changes an argument that it has made itself")
        return returned, pushed

    def _state(self) -> tuple[Any, ...]:
        return tuple(place.owner.get(place.key) for place in self._places)

    def _set_state(self, values: Sequence[Any]) -> None:
        backends = state.session.backends
        for place, value in zip(self._places, values, strict=False):
            if (old := place.owner.get(place.key)) is value:
                continue
            if aliases.is_tracked(self._backend, old) and self._is_written(place):
                aliases.replace(backends, old, value)  # Its other names must see the writes too.
            elif value is not UNBOUND:
                log.write(place, value)

    def _is_written(self, place: Place) -> bool:
        """Whether the function writes items of the array there, and does not put another there."""
        before = self._journal.before(place)
        return aliases.is_tracked(self._backend, before) and bool(aliases.count_writes([before]))

    def call_again(self, function: FunctionType, arguments: Any) -> Any:
        if state.session.loop_depth > self._loop_depth:
            raise self._refuse("does so in a loop of traced length")
        if catching.innermost_catch() is not self._catch:
            raise self._refuse("does so in a `try`, a `with` or a transformation")
        if _cells_of(function) != _cells_of(self._function):
            raise self._refuse("does so through another closure")
        step, index = self._step, self._step.call_count
        step.call_count += 1
        if _is_tail_call(self._function.__code__):
            step.tail_calls.add(index)
        has_result = index < len(step.results) and index not in step.tail_calls
        is_needed = self._backend.logical_not(step.has_result[index]) if has_result else True
        pushed = Raised({index: is_needed}, {index: (arguments, self._state())})
        catching.begin_continuation(self._backend, pushed)
        assert self._result is not None
        result, written = self._result.from_values(step.results[index])
        self._set_state(written)
        return result

    # Emitting

    def _is_loop(self, body: RecordedBlock) -> bool:
        pushed = body.result[1]
        return pushed is None or pushed.flags.keys() <= self._step.tail_calls

    def _emit(self, body: RecordedBlock) -> Values:
        backend, arguments, result = self._backend, self._arguments.join.slots, self._result
        assert result is not None
        flags = body.result[1].flags if body.result[1] else {}

        def step(given: Values, has_result: Values, results: list[Values]) -> call_stack.Transition:
            emitted = body.replay(*given, *has_result, *itertools.chain(*results))
            calls = [
                call_stack.Invocation(
                    index,
                    backend.cast(emitted(flag), backend.type_of(True)),
                    [fill(backend, slot, emitted(slot.values[2 + at])) for slot in arguments],
                    index in self._step.tail_calls,
                )
                for at, (index, flag) in enumerate(flags.items())
            ]
            returned = [fill(backend, slot, emitted(slot.values[2])) for slot in result.join.slots]
            return call_stack.Transition(calls, returned)

        first = [fill(backend, slot, slot.values[0]) for slot in arguments]
        what = f"the recursion of `{self._function.__name__}`"
        machine = call_stack.Machine(backend, self._call_count, result.types, self._where)
        start: tuple[call_stack.Stepper, Values] = step, first
        most = state.session.options.checks and state.session.most_tail_calls
        if most and self._step.tail_calls:
            start = machine.with_depth(*start, most)
        return machine.run(*start, None if self._is_loop(body) else what)


def _cells_of(function: FunctionType) -> dict[str, int]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: id(cell) for name, cell in cells if not name.startswith("ag_")}


def _is_tail_call(code: CodeType) -> bool:
    """Whether the innermost converted code is that function's, and is making a tail call."""
    frame = next(stack.generated_frames())
    program = frames.program_of(frame)
    if program is None or frame.f_code.co_name != code.co_name:
        return False
    position = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return (position[1], position[3]) in program.tail_call_ends(code.co_name)
