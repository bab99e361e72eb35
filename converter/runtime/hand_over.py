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
from converter.python import stack
from converter.python.callables import no_stack_level
from converter.runtime import scopes
from converter.runtime.core.context import Runtime
from converter.runtime.core.frames import Cells, cells_in
from converter.runtime.core.session import state
from converter.runtime.library import numpy
from converter.runtime.values import arguments, left_behind
from converter.state.places import Attributes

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
                result = self.function(*args, **kwargs)
                if rules and entered.is_outermost:
                    result = rules.with_real_arrays_staged(result)
                return scopes.for_caller(result, caller, entered.is_outermost)
            finally:
                state.handing_over.pop()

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
