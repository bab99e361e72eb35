"""`ag__`: all that generated code calls."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType, WrapperDescriptorType
from typing import TYPE_CHECKING, Any

from converter.errors import Location, StagingError, raised
from converter.python import stack
from converter.runtime import fast_paths, hand_over, scopes
from converter.runtime.control import conditionals
from converter.runtime.control.branches import unless_jumped
from converter.runtime.control.for_loops import (
    ForRunner,
    backend_for,
    may_stage_range,
    must_stay_native,
)
from converter.runtime.control.loop_aliases import unwritten_rows
from converter.runtime.control.loops import WhileRunner
from converter.runtime.core import checks, conditions, failures
from converter.runtime.core.frames import Frame, frame_running
from converter.runtime.core.jumps import Jump, without
from converter.runtime.core.program import Program
from converter.runtime.core.session import UNBOUND, UNNEEDED, state
from converter.runtime.library import items, ordering, printing, reductions
from converter.runtime.values import merge, numbers, scalars, sequences
from converter.runtime.values.optionals import Optional
from converter.transformers.sites import Arm, Assertion, Choice, Filter, Loop, Match, Site

if TYPE_CHECKING:
    from converter.conversion.callees import Callees

Cells = Callable[[], Any] | None


class Runtime:
    """One for each converted definition. Its closures and nested functions share it."""

    __slots__ = (
        "_ordinary", "backends", "call", "callees", "checks", "compiling", "function_scope",
        "helpers", "idle", "items", "plain", "program", "traced", "type",
    )  # fmt: skip

    def __init__(self, program: Program, callees: Callees) -> None:
        self.program, self.callees = program, callees
        self.backends, self.checks = callees.backends, bool(callees.options.checks)
        self.helpers = program.ctx.helpers
        self._ordinary = self.backends.ordinary
        self.type = type  # Generated code cannot name a builtin: the user may have rebound it.
        self.plain, self.idle = fast_paths.PLAIN, fast_paths.IDLE_BUILTINS
        self.traced = fast_paths.make_traced(self)
        self.function_scope = fast_paths.make_function_scope(self)
        self.call = fast_paths.make_call(self)
        self.items = fast_paths.make_items(self)
        self.compiling = hand_over.compiling
        hand_over.skip_under_dynamo(self.function_scope)

    hand_over = staticmethod(hand_over.hand_over)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self.program, self.callees)

    def for_untraced_call(self) -> Runtime:
        """For a call whose caller knows that nothing is being traced, so that it need not ask."""
        if len(self.program.sites.bodies) != 1:
            return self  # A function defined inside may be called at any other time.
        runtime = Runtime(self.program, self.callees)
        runtime.function_scope = fast_paths.IDLE_SCOPES.__getitem__
        return runtime

    def call_unscoped(self, callee: Any) -> Any:
        """`call` for a lambda or a generator, where no function scope says that tracing began."""
        return self.callees.resolve(callee, self) if self.tracing() else self.call(callee)

    def tracing(self) -> bool:
        return self.backends.is_tracing()

    def enter_scope(self, name: str, frame: FrameType) -> Any:
        # While a generator is suspended, its scope would apply to other code.
        if frame.f_code.co_flags & scopes.SUSPENDS or not self.backends.is_tracing():
            return fast_paths.IDLE_SCOPE
        return scopes.TracingScope(name, self.backends, frame)

    def callback(self, function: Any) -> Any:
        """`function`, converted, for a library to call any number of times."""
        return self.callees.callback(function, self)

    def stand_in(self, container: Any) -> Any:
        return items.Items(self, container) if items.needs_stand_in(self, container) else container

    def windows(self, container: Any, sizes: tuple[str | None, ...]) -> Any:
        """As `items`, for a subscript with a slice whose size the source shows."""
        found = self.items(container)
        return container if found is container else items.Items(self, container, sizes)

    def getters(self, instance: Any) -> Any:
        return _Getters(self, instance) if state.scope_depth else instance

    def shown(self, value: Any, is_printed: bool) -> Any:
        is_traced = state.scope_depth and self.backends.tracer(value)
        return printing.Placeholder(value, is_printed) if is_traced else value

    def first_of(self, callee: Any) -> Any:
        is_staged = callee is next and state.scope_depth
        return functools.partial(reductions.next_, self) if is_staged else callee

    def parts(self, whole: Any) -> Any:
        if type(whole) in self.plain or not (
            type(whole) is items.Part or items.needs_stand_in(self, whole)
        ):
            return whole
        return items.Parts(self, whole)

    def transposable(self, value: Any) -> Any:
        backend = self.backends.owner(value)
        return items.Transposable(backend, value) if backend and backend.immutable_arrays else value

    def elements(self, iterable: Any, layout: tuple[Any, ...] = ()) -> Any:
        if type(iterable) in self.plain:
            return iterable
        return sequences.elements(self.backends, iterable, layout)

    def iterate(self, index: int, iterable: Any, cells: Cells = None) -> Any:
        if self.plain and type(iterable) in self._ordinary:
            return iterable
        if not self.backends.is_tracing():
            return self.elements(iterable)
        site, caller = self.program.sites.all[index], sys._getframe(1)
        assert isinstance(site, Loop)
        backend, iterable = backend_for(self.backends, iterable)
        if backend and not site.options and must_stay_native(site, backend, iterable):
            rows = sequences.rows_of(backend, iterable)
            return unwritten_rows(backend, rows, self.program.location(site))
        if backend or site.options or may_stage_range(site, iterable):
            with Frame(self, caller, site, cells) as frame:
                ForRunner(frame, site).run(backend, iterable)
            state.loop_was_staged = bool(site.node.orelse)
            return ()
        source = sequences.elements(self.backends, iterable)
        if not site.jumps - {"continue"} or not state.scope_depth or hasattr(source, "gi_frame"):
            state.iterators.pop((caller, site), None)
            return source
        # Kept, in case a traced jump leaves the rest of the loop to us.
        state.iterators[caller, site] = iterable, (iterator := iter(source))
        return iterator

    def was_staged(self) -> bool:
        was_staged, state.loop_was_staged = state.loop_was_staged, False
        return was_staged

    def hold(self, name: str, value: Any) -> Any:
        state.held[name] = value
        return value

    def held(self, name: str) -> Any:
        return state.held[name]

    def caught(self, broadly: bool) -> None:
        """An `except` clause begins."""
        if not state.scope_depth:
            return
        error = sys.exception()
        if raised.error is not None:
            raise raised.error
        if broadly and error and (cause := failures.caused_by_staging(error, self.backends)):
            raise cause from error
        # The error was raised on every path, so it has cancelled any pending jump.
        caller, name = sys._getframe(1), self.program.sites.jump
        if frame := frame_running(caller):
            frame.jump = None
        elif name in caller.f_code.co_varnames:
            stack.write_variables(caller, {name: None})

    # Variables that may be None

    def present(self, value: Any) -> Any:
        return value.present() if type(value) is Optional else value

    def required(self, value: Any) -> Any:
        return value.required() if type(value) is Optional else value

    def is_none(self, value: Any, expected: bool) -> Any:
        return value.test(expected) if type(value) is Optional else (value is None) is expected

    def testable(self, value: Any) -> Any:
        if type(value) is not Optional:
            return value
        exists = value.test(False)
        found = conditions.Implications(conditions.implications(exists).when_true)
        truth = conditions.truth(self.backends, value.value)
        return conditions.implying(
            value.backend.logical_and(exists, exists if truth is True else truth), found
        )

    # Traced expressions

    def not_(self, value: Any) -> Any:
        test = conditions.truth(self.backends, value)
        backend = self.backends.tracer(test)
        return (
            numbers.standing_for_python(conditions.negate(backend, test)) if backend else not test
        )

    def exponent(self, value: Any) -> Any:
        backend = None if type(value) in self._ordinary else self.backends.tracer(value)
        if backend and backend.type_of(value).weak and scalars.is_integral(backend, value):
            return scalars.to_float(backend, value)
        return value

    def natural(self, value: Any) -> Any:
        """The exponent of an int, which makes the power a float if it is negative."""
        backend = None if type(value) in self._ordinary else self.backends.tracer(value)
        if backend and self.checks and scalars.is_integral(backend, value):
            if backend.type_of(value).shape == () and (where := Location.current()):
                message = "An int has a negative traced exponent. Make the base a float, as in 2.0"
                checks.fail_if(backend, value < 0, message, where)
        return value

    def divisor(self, value: Any) -> Any:
        """Dividing by a Python 0 raises, and dividing by an array of them does not."""
        backend = None if type(value) in self._ordinary else self.backends.tracer(value)
        if backend and backend.type_of(value).weak and backend.type_of(value).shape == ():
            checks.refuse_if_expected(ZeroDivisionError)
        return value

    def addend(self, value: Any) -> Any:
        """Python's bools add as ints, and a framework's as `or`."""
        backend = self.backends.tracer(value) if id(value) in state.python_numbers else None
        is_flag = backend and backend.type_of(value).dtype == "bool"
        return scalars.to_int(backend, value) if backend and is_flag else value

    def is_bool(self, value: Any, constant: bool) -> Any:
        """`value is True`, or `value is False`."""
        backend = None if type(value) in self._ordinary else self.backends.tracer(value)
        return numbers.is_constant(backend, value, constant) if backend else value is constant

    def comparable(self, items: tuple[Any, ...]) -> Any:
        if state.scope_depth:
            items = ordering.Comparable(items)
            items.backends = self.backends
        return items

    def holds_traced(self, items: Any) -> bool:
        return bool(state.scope_depth and ordering.tracer_in(self.backends, items))

    def is_in(self, item: Any, container: Any) -> Any:
        backend = ordering.tracer_in(self.backends, [item]) or ordering.tracer_in(
            self.backends, container
        )
        assert backend is not None
        if type(item) is tuple:
            rows = sequences.elements(self.backends, container)
            tests = [ordering.compare(self.backends, operator.eq, item, row) for row in rows]
            return functools.reduce(functools.partial(conditions.either, backend), tests, False)
        if type(container) in (list, tuple, set, frozenset, range, dict):
            if backend.type_of(item).dtype == "string":
                alike = [o for o in container if type(o) in (str, bytes) or backend.owns(type(o))]
            else:
                alike = [other for other in container if merge.is_number(other, backend)]
            tests = [conditions.truth(self.backends, item == other) for other in alike]
            return functools.reduce(functools.partial(conditions.either, backend), tests, False)
        if sequences.has_rows(backend, container) and backend.type_of(item).shape == ():
            found = item == container
            for _ in backend.type_of(container).shape or ():
                found = backend.apply("any", found)
            return found
        return item in container

    def matches(self, part: Any, *literals: Any) -> Any:
        """Whether part of a `match` subject is one of a pattern's literals."""
        backend = self.backends.tracer(part)
        if backend is None:
            return any(part is v if v is None or type(v) is bool else part == v for v in literals)
        tests = [self.is_bool(part, v) for v in literals if type(v) is bool]
        equals = self.is_in(part, [v for v in literals if type(v) is not bool])
        return functools.reduce(functools.partial(conditions.either, backend), tests, equals)

    # Sites

    def _enter(self, index: int, cells: Cells, run: Callable[[Frame, Any], Any]) -> Any:
        site, caller = self.program.sites.all[index], sys._getframe(2)
        if frame := frame_running(caller):
            return run(frame, site)
        with Frame(self, caller, site, cells) as frame:
            return run(frame, site)

    def stage(self, index: int, value: Any = UNBOUND, cells: Cells = None) -> Any:
        """Run a construct, given the value of its test, iterable or subject."""
        return self._enter(index, cells, functools.partial(_run_site, value=value))

    def resume(self, index: int, cells: Cells = None) -> None:
        """Run the statements after one that may have jumped."""

        def run(frame: Frame, site: Site) -> None:
            unless_jumped(frame, site, frame.usage(site).after, lambda: frame.run(site, "rest"))

        self._enter(index, cells, run)

    def finish_loop(self, index: int, cells: Cells = None) -> bool:
        """A staged block has jumped in an iteration of a native loop. True if the loop is over."""

        def run(frame: Frame, site: Loop) -> bool:
            frame.jump = without(frame.jump, "continue")
            if frame.jump is None:
                return False
            if hasattr(site.node, "test"):
                WhileRunner(frame, site).run()
            else:
                ForRunner(frame, site).go_on(
                    *state.iterators.pop((frame.origin, site), (None, None))
                )
            return True

        return bool(self._enter(index, cells, run))

    def jump(self, kind: str, value: Any = None) -> None:
        state.frames[-1].jump = Jump({kind: True}, value if kind == "return" else UNNEEDED, True)

    def after_finally(self, pending: Jump | None, taken: Jump | None) -> Jump | None:
        if pending is None or taken is None or taken.is_certain:
            return taken or pending
        raise StagingError(
            "This `finally` suite jumps under a traced condition, while another jump is leaving "
            "the `try`. Move the jump out of the `finally` suite."
        )

    def returned(self, jump: Jump) -> Any:
        """The result of a function whose native copy has come to its end."""
        if not jump.is_certain and jump.value is not None:
            raise StagingError(
                "This function returns a value under a traced condition, and returns None if it "
                "reaches its end. End it with a `return` of the same shape."
            )
        return jump.value


class _Getters:
    """Reads an object's attributes, through the converted getter where one is a property."""

    def __init__(self, runtime: Runtime, instance: Any) -> None:
        self._held = runtime, instance

    def __getattribute__(self, name: str) -> Any:
        runtime, instance = object.__getattribute__(self, "_held")
        kind: Any = type(instance)
        found = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
        is_usual = type(kind.__getattribute__) is WrapperDescriptorType  # Not the user's own.
        if type(found) is not property or not is_usual:
            return getattr(instance, name)
        try:
            return runtime.call(found.fget)(instance)
        except AttributeError:
            if not hasattr(kind, "__getattr__"):
                raise
        return kind.__getattr__(instance, name)


def _run_site(frame: Frame, site: Site, value: Any) -> Any:
    if isinstance(site, Loop) and hasattr(site.node, "test"):
        return WhileRunner(frame, site).run(value)
    if isinstance(site, Loop):
        return ForRunner(frame, site).run(*backend_for(frame.backends, value))
    return _RUNNERS[type(site)](frame, site, value)


_RUNNERS: dict[type[Site], Callable[[Frame, Any, Any], Any]] = {
    Arm: conditionals.run_if,
    Match: conditionals.run_match,
    Choice: conditionals.run_choice,
    Assertion: conditionals.run_assert,
    Filter: conditionals.run_filter,
}
