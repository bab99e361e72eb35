"""`ag__` in the staging form: all that it calls.

A generator has only this form, so each operation first lets ordinary values pass.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from converter.errors import pending_error
from converter.python import stack
from converter.runtime import scopes
from converter.runtime.control.looping import outdated
from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.core import conditions, failures
from converter.runtime.core.catching import SUSPENDS
from converter.runtime.core.context import Callees
from converter.runtime.core.frames import Cells, cells_in, frame_running
from converter.runtime.core.program import Program
from converter.runtime.core.session import state
from converter.runtime.library import rules  # noqa: F401
from converter.runtime.library.calling import calls
from converter.runtime.library.containers import constructors
from converter.runtime.library.syntax import (
    attributes,
    context_managers,
    formatting,
    items,
    iteration,
    membership,
    operators,
)
from converter.runtime.sites import SiteRuntime
from converter.runtime.values import kinds
from converter.runtime.values.dict_orders import InSeveralOrders
from converter.runtime.values.one_of import OneOf
from converter.state import log
from converter.state.markers import ATOMS, UNBOUND
from converter.state.places import Cell, Global


class StagingRuntime(SiteRuntime):
    def __init__(self, program: Program, callees: Callees) -> None:
        super().__init__(program, callees)
        self._plain_call = callees.quick_call(self)

    # Functions

    def function_scope(self, name: str) -> Any:
        # While a generator is suspended, its scope would apply to other code.
        if sys._getframe(1).f_code.co_flags & SUSPENDS or not self.backends.is_tracing():
            return scopes.IDLE_SCOPE
        return scopes.Entered(self.backends, self.callees.options, name, sys._getframe(1))

    def call(self, callee: Any) -> Any:
        if state.scope_depth:
            return calls.prepare(self, callee)
        if not self.backends.is_tracing():
            return self._plain_call(callee)
        return calls.prepare(self, callee)

    def result(self, value: Any) -> Any:
        """`value`, which is about to be returned or yielded."""
        if state.scope_depth:
            return scopes.for_caller(value, frame := sys._getframe(1), frame is state.session.entry)
        if not (kinds.is_staged(value) or type(value) is tuple and kinds.staged_in(value)):
            return value
        with self.in_session():
            return scopes.for_caller(value, sys._getframe(1), is_outermost=True)

    def new_cells(self, cells: Cells) -> None:
        for cell in cells_in(cells).values() if state.scope_depth else ():
            log.made(cell)

    def will_assign(self, cells: Cells, *names: str) -> None:
        """The function that has just begun may assign these outer variables, and these globals."""
        if state.scope_depth:
            for name, cell in cells_in(cells).items():
                log.will_write(Cell(cell, name), None)
            for name in names:
                log.will_write(Global(sys._getframe(1).f_globals, name), name)

    def read(self, value: Any, name: str) -> Any:
        """A variable that is unassigned on some paths."""
        if type(value) is not OneOf and value is not UNBOUND:
            return value
        error = UnboundLocalError(
            f"cannot access local variable '{name}' where it is not associated with a value"
        )
        with self.in_session():
            if (known := kinds.current(value)) is UNBOUND:
                raise error
            if type(known) is not OneOf or not known.may_be_missing:
                return known
            self.refuse_plain_read(known, name)
            return known.present(error)

    # Values

    def attrs(self, owner: Any) -> Any:
        return attributes.Attributes(self, owner) if state.scope_depth else owner

    def items(self, container: Any) -> Any:
        if state.scope_depth:
            return container if type(container) is items.Part else items.Items(self, container)
        return items.Items(self, container) if self._needs_help(container) else container

    def parts(self, whole: Any) -> Any:
        is_needed = state.scope_depth or type(whole) is items.Part or self._needs_help(whole)
        return items.Parts(self, whole) if is_needed else whole

    def _needs_help(self, container: Any) -> bool:
        """Outside a session."""
        if type(container) in (str, bytes) or not self.backends.probes:
            return items.needs_help_eagerly(self, container)
        is_indexed = type(container) in (list, tuple, dict) or self.backends.owner(container)
        return bool(is_indexed and self.tracing()) or items.needs_help_eagerly(self, container)

    def updating(self, target: Any) -> Any:
        """The `x` of `x[i] += y` or `x.name += y`, after `items` or `attrs`."""
        if state.scope_depth and type(target) is items.Part:
            return items.Items(self, target, is_updating=True)
        if state.scope_depth and type(target) is items.Items:
            return items.Items(self, target.container, is_updating=True)
        if type(target) is attributes.Attributes:
            return attributes.Attributes(self, attributes.held_by(target)[1], is_updating=True)
        return target

    def wrapping(self, operation: Callable[..., Any], *operands: Any) -> Any:
        """One of the operators here, whose result goes only to `%` or `&`."""
        if not state.scope_depth or ATOMS.issuperset(map(type, operands)):
            return operation(*operands)
        with state.session.setting("may_wrap", operands):
            return operation(*operands)

    def new(self, made: Any) -> Any:
        """A list, set, dict or generator that the code has just made."""
        if state.scope_depth or state.has_masked:
            return constructors.displayed(self, made)
        return made

    def comprehension(self, make: Callable[[Any], Any], source: Any, is_nested: bool) -> Any:
        return constructors.comprehension(make, source, is_nested)

    def dict_of(self, pairs: Any) -> Any:
        return self.call(dict)(pairs) if state.scope_depth else dict(pairs)

    def set_of(self, members: list[Any]) -> Any:
        return self.call(set)(self.new(members)) if state.scope_depth else set(members)

    def key(self, value: Any) -> Any:
        return constructors.key(self, value) if state.scope_depth else value

    def mapping(self, value: Any, is_in_display: bool = False) -> Any:
        """The `x` of `**x`."""
        value = kinds.current(value)
        if type(value) is InSeveralOrders:
            return value.unpacked(is_in_display)
        if kinds.is_staged(value):
            return value.refuse("unpacking it with `**`")
        if state.reads is not None:
            state.reads.unconverted(dict, (value,), {})
        return value

    def elements(self, iterable: Any, layout: tuple[Any, ...] = ()) -> Any:
        if not state.scope_depth and type(iterable) in self.backends.ordinary and not layout:
            return iterable
        return iteration.elements(self, iterable, layout)

    def each(self, iterable: Any, layout: tuple[Any, ...] | None = None) -> Any:
        """What a comprehension runs over. `layout` is that of its target."""
        source = self.elements(iterable)
        if not state.scope_depth:
            return source
        return iteration.unpacking(self, outdated.guarded(source), layout)

    def context(self, manager: Any) -> Any:
        return context_managers.converted(self, manager) if state.scope_depth else manager

    def text(self, *pieces: Any) -> Any:
        if all(type(piece) is str for piece in pieces):
            return "".join(pieces)
        with self.in_session():
            return formatting.joined(self, *pieces)

    def field(self, value: Any, spec: Any = "", conversion: str = "") -> Any:
        return formatting.field(self, value, spec, conversion)

    def loop_options(self, callee: Any) -> Callable[..., Any]:
        """For a loop's first statement, which the runtime evaluates once before the loop."""
        prepared = self.call(callee)
        is_it = getattr(callee, "__name__", "") == set_loop_options.__name__
        return prepared if is_it else lambda *_, **__: None

    # Tests

    def truth(self, value: Any) -> Any:
        if type(value) is bool:
            return value
        return self._apply(operators.truth, bool, value)

    def not_(self, value: Any) -> Any:
        return self._apply(operators.not_, operator.not_, value)

    def is_(self, first: Any, second: Any) -> Any:
        return self._apply(operators.is_, operator.is_, first, second)

    def is_not(self, first: Any, second: Any) -> Any:
        return self._negated(self.is_(first, second))

    def is_in(self, item: Any, container: Any) -> Any:
        return self._apply(membership.contains, operator.contains, container, item)

    def is_not_in(self, item: Any, container: Any) -> Any:
        return self._negated(self.is_in(item, container))

    def _negated(self, test: Any) -> Any:
        return not test if type(test) is bool else self.not_(test)

    def matches(self, part: Any, *values: Any, singletons: tuple[Any, ...]) -> Any:
        """Whether part of a `match` subject equals one of `values`, or is one of `singletons`."""
        tests = [self.is_in(part, list(values)), *(self.is_(part, value) for value in singletons)]
        backend = self.backends.tracer_among(tests)
        if backend is None:
            return any(tests)
        return functools.reduce(functools.partial(conditions.either, backend), tests)

    def has_type(self, part: Any, *classes: type) -> Any:
        """Whether part of a `match` subject is an instance of one of a pattern's classes."""
        return self.call(isinstance)(part, classes)

    def _apply(self, staged: Callable[..., Any], native: Callable[..., Any], *values: Any) -> Any:
        if state.scope_depth:
            return staged(self, *values)
        for value in values:
            if type(value) not in self.backends.ordinary:
                if kinds.is_staged(value) or self.backends.tracer(value):
                    with self.in_session():
                        return staged(self, *values)
        return native(*values)

    def caught(self, broadly: bool) -> None:
        """An `except` clause begins."""
        if not state.scope_depth:
            return
        error = sys.exception()
        if (refusal := pending_error()) is not None:
            raise refusal
        if broadly and error and (cause := failures.caused_by_staging(error, self.backends)):
            raise cause from error
        # The error was raised on every path, so it has cancelled any pending jump.
        caller: FrameType = sys._getframe(1)
        if frame := frame_running(caller):
            frame.jump = None
        elif (name := self.program.sites.jump) in caller.f_code.co_varnames:
            stack.write_variables(caller, {name: None})


def _operator(operation: operators.Operation) -> Callable[..., Any]:
    def staged(runtime: StagingRuntime, *operands: Any) -> Any:
        return operators.operate(runtime, operation, *operands)

    def binary(runtime: StagingRuntime, first: Any, second: Any) -> Any:
        if type(first) in ATOMS and type(second) in ATOMS and not state.session.is_numba:
            return operation(first, second)
        return runtime._apply(staged, operation, first, second)

    def unary(runtime: StagingRuntime, value: Any) -> Any:
        return runtime._apply(staged, operation, value)

    return binary if operators.SPELLINGS[operation].reflected else unary


for _operation in operators.SPELLINGS:
    setattr(StagingRuntime, _operation.__name__, _operator(_operation))
