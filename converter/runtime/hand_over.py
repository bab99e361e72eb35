"""From the plain form to the staging form, and out of `torch.compile`'s tracer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, FrameType, FunctionType
from typing import Any, TypeVar

from converter import progress
from converter.backends import registry
from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.errors import Location, StagingError
from converter.python import stack
from converter.python.callables import no_stack_level
from converter.runtime import scopes
from converter.runtime.core.context import Runtime
from converter.runtime.core.frames import Cells, cells_in
from converter.runtime.core.session import state
from converter.runtime.library import numpy
from converter.runtime.values import aliases, arguments, kinds, left_behind
from converter.state.log import Journal
from converter.state.places import Attributes, FrameVariables

F = TypeVar("F", bound=Callable[..., Any])


def staging_form(
    runtime: Runtime, caller: FrameType, number: int, shared: Cells, is_entry: bool
) -> Callable[..., Any]:
    """What to call in place of the plain form that has just started in `caller`."""
    code = runtime.program.staging_code(number, caller.f_code)
    cells = cells_in(shared) | {runtime.program.ctx.runtime: CellType(runtime)}
    if not cells.keys() >= set(code.co_freevars):  # Such as one that only an annotation names.
        variables = stack.read_variables(caller)
        cells = {name: CellType(value) for name, value in variables.items()} | cells
    closure = tuple(cells.get(name) or CellType() for name in code.co_freevars)
    function = FunctionType(code, caller.f_globals, closure=closure)
    return functools.partial(_run, runtime, function, caller, is_entry)


@no_stack_level
def _run(
    runtime: Runtime, function: Any, caller: FrameType, is_entry: bool, /, *args: Any, **kwargs: Any
) -> Any:
    call = _Call(runtime, function, caller, is_entry, args, kwargs)
    backend = None if state.scope_depth else next(iter(runtime.backends.tracing()), None)
    if backend is None:
        return call()
    with progress.shown(function.__qualname__, "tracing"):
        if type(backend).trace_whole_call is Backend.trace_whole_call:
            return call()
        return backend.trace_whole_call(call)


class _Given:
    """The arrays among the arguments of a call, for which writes in place are staged."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        values, backends = [*args, *kwargs.values()], state.session.backends
        self._buffers = [value.buffer for value in values if kinds.is_staged_array(value)]
        own = [v for v in values if (owner := backends.owner(v)) and aliases.is_tracked(owner, v)]
        self._memory = [(each, each.writes) for array in own for each in aliases.buffers_of(array)]

    @property
    def are_written(self) -> bool:
        is_replaced = any(memory.writes != writes for memory, writes in self._memory)
        return is_replaced or any(buffer.is_written for buffer in self._buffers)


def _has_other_effects(journal: Journal) -> bool:
    """Whether the call has stored one of the framework's arrays where its caller may look."""
    changes = journal.changes().values.items()
    stored = (value for place, value in changes if not isinstance(place.owner, FrameVariables))
    return any(map(state.session.backends.owner, stored))


@dataclass
class _Call:
    runtime: Runtime
    function: Callable[..., Any]
    caller: FrameType
    is_entry: bool
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def is_numpy_code(self) -> bool:
        return self.is_entry and bool(self.runtime.callees.options.numpy)

    @no_stack_level
    def __call__(self) -> Any:
        runtime, caller, args, kwargs = self.runtime, self.caller, self.args, self.kwargs
        with scopes.Entered(runtime.backends, runtime.callees.options) as entered:
            self._journal = entered.journal
            state.handing_over.append(caller)
            try:
                if entered.is_outermost or scopes.is_frameworks(caller.f_back):
                    arguments.note(runtime.backends, (args, kwargs))
                if self.is_numpy_code:
                    args, kwargs = arguments.adopted(runtime.backends, (args, kwargs))
                if rules := self.is_numpy_code and numpy.rules_in_force():
                    rules.require_widths(self.function)
                is_for_framework = entered.is_outermost and not state.is_compiling
                given = _Given(args, kwargs) if is_for_framework else None
                result = self.function(*args, **kwargs)
                if given is not None:
                    self._require_no_lost_write(given, result)
                if rules and entered.is_outermost:
                    result = rules.with_real_arrays_staged(result)
                return scopes.for_caller(result, caller, entered.is_outermost)
            finally:
                state.handing_over.pop()

    def _require_no_lost_write(self, given: _Given, result: Any) -> None:
        if rules := numpy.rules_in_force():
            rules.require_no_lost_write(self.function, (self.args, self.kwargs), self._journal)
        if result is None and given.are_written and not _has_other_effects(self._journal):
            code = self.caller.f_code
            raise StagingError(
                f"`{code.co_name}` writes to an array that it is given and returns nothing. The "
                "framework's arrays are passed by value, so its caller would see no change. Return "
                "the array, or use `converter.function(f, framework=...)`, which writes in place.",
                Location.of(code, code.co_firstlineno),
            )

    def left_behind(
        self, backend: Backend, result: list[Any]
    ) -> tuple[Values, Callable[[Values], None]] | None:
        return left_behind.find(self.runtime.backends, backend, result, self._journal)

    def undo(self) -> None:
        self._journal.undo()

    def attributes_set(self) -> list[tuple[Any, str, Any]]:
        changes = self._journal.changes().values.items()
        return [(p.owner.target, p.key, new) for p, new in changes if type(p.owner) is Attributes]


def _under_dynamo(function: F, replacement: Callable[..., Any]) -> F:
    # Dynamo interprets this attribute in place of the function, so ordinary calls need no torch.
    vars(function)["_torchdynamo_inline"] = replacement
    return function


def _true() -> bool:
    return True


def true_under_dynamo(test: F) -> F:
    return _under_dynamo(test, _true)


@true_under_dynamo
def compiling() -> bool:
    """Whether dynamo is interpreting the caller."""
    return False


def or_leave_dynamo(to_staging_form: F) -> F:
    """Dynamo cannot follow the runtime, so it gives the whole call to a bridge instead."""
    return _under_dynamo(to_staging_form, _to_bridge)


def _to_bridge(*_: Any) -> Callable[..., Any]:
    return _by_bridge


def _require_bridge() -> None:
    registry.require("torch", "bridge.call")


vars(_require_bridge)["_dynamo_marked_constant"] = True  # Dynamo runs it, instead of reading it.


def _by_bridge(*_: Any, **__: Any) -> Any:
    """The result of the call that the caller has just begun. Only dynamo runs this."""
    _require_bridge()
    from converter.frameworks.torch.bridge.call import take_over

    return take_over()
