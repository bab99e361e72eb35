"""Chooses how a call of SciPy on traced values is made. A way that fails leaves it to the next."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from converter.errors import clear_pending_error
from converter.python.callables import no_stack_level, special_method
from converter.runtime.control.recording import CannotUndo, NotYetGrowing, Promoted
from converter.runtime.core.capacity import NeedsCapacity, TooLarge
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import observe, state
from converter.runtime.library.calling import calls, registry
from converter.runtime.library.scipy import definitions
from converter.runtime.library.stdlib import algorithms
from converter.runtime.values import kinds
from converter.sizes.dims import Dim
from converter.state import log
from converter.state.walk import Walk

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Way = Callable[[], Any]


def prepared(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    is_error = isinstance(callee, type) and issubclass(callee, BaseException)
    return None if is_error else functools.partial(_call, runtime, callee)


@no_stack_level
def _call(runtime: Runtime, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    function, given = _unbound(callee, args)
    definition = definitions.definition_of(function)
    is_inside = bool(runtime.callees.options.chooses(getattr(function, "__module__", None)))
    is_own = definition is None and is_inside and not _is_boundary(function)
    if is_own or not _reaches_traced([callee, args, kwargs]):
        return calls.as_usual(runtime, callee)(*args, **kwargs)
    ways: list[Way] = []
    if definition is not None:
        ways.append(lambda: _defined(runtime, definition.function, given, kwargs))
    ways += _other_ways(runtime, callee, args, kwargs)
    return _first_that_works(ways)


def _other_ways(runtime: Runtime, callee: Any, args: Arguments, kwargs: Keywords) -> Iterator[Way]:
    if registry.overload_of(callee):
        yield lambda: calls.as_usual(runtime, callee)(*args, **kwargs)
    else:
        yield lambda: _converted(runtime, callee)(*args, **kwargs)


def _unbound(callee: Any, args: Arguments) -> tuple[Any, Arguments]:
    if type(callee) is MethodType:
        return callee.__func__, (callee.__self__, *args)
    method = special_method(type(callee), "__call__")
    is_object = type(method) is FunctionType and not isinstance(callee, type)
    return (method, (callee, *args)) if is_object else (callee, args)


def _is_boundary(function: Any) -> bool:
    """Whether SciPy's own call of it is treated as the user's would be."""
    name = str(getattr(function, "__name__", ""))
    return type(function) is not FunctionType or name == "__call__" or not name.startswith("_")


def _reaches_traced(values: list[Any]) -> bool:
    backends = state.session.backends
    walk = Walk(backends, seeks_holders=True, skips_plain_data=True)
    walk.add_values(values)

    def is_traced(value: object) -> bool:
        if type(value) is Dim:
            return False
        return kinds.is_staged(kinds.current(value)) or bool(backends.stager_of_floats([value]))

    return any(map(is_traced, walk.objects.values()))


def _defined(runtime: Runtime, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    with state.observed_by(None):
        return algorithms.run(runtime, function, *args, **kwargs)


def _converted(runtime: Runtime, callee: Any) -> Callable[..., Any]:
    """As if `include` named SciPy."""
    options = runtime.callees.options
    if options.recursive and options.chooses("scipy") is None:
        wider = dataclasses.replace(options, include=(*options.include, "scipy"))
        runtime = type(runtime)(runtime.program, runtime.callees.of(wider))
    usual: Callable[..., Any] = calls.as_usual(runtime, callee)
    return usual


@no_stack_level
def _first_that_works(ways: list[Way]) -> Any:
    """A way that fails has made only checks that SciPy makes too, and its writes are undone."""
    *attempts, last = ways
    for attempt in attempts:
        observe("checkpoint", journal := log.Journal())
        try:
            with log.also_saving(journal):
                if (result := attempt()) is not NotImplemented:
                    return result
        except (CannotUndo, NeedsCapacity, NotYetGrowing, Promoted, TooLarge):
            raise
        except Exception:  # If the fault is the caller's, the next way meets it too.
            clear_pending_error()
        journal.undo()
        observe("rewind", journal)
    return last()
