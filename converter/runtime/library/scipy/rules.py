"""Chooses how a call of SciPy on traced values is made. A way that fails leaves it to the next."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from converter.errors import clear_pending_error
from converter.python import origins
from converter.python.callables import no_stack_level, special_method
from converter.runtime.control.recording import CannotUndo, NotYetGrowing, Promoted
from converter.runtime.core.capacity import NeedsCapacity, TooLarge
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import observe, state
from converter.runtime.library.calling import calls, registry
from converter.runtime.library.foreign import calls as foreign
from converter.runtime.library.foreign.arguments import reaches_traced
from converter.runtime.library.scipy import definitions, solvers, unstaged_draws
from converter.runtime.library.stdlib import algorithms
from converter.runtime.values import kinds
from converter.state import effects, log, opaque

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Way = Callable[[], Any]
_POLYNOMIALS = "numpy.polynomial"
_CONVERTED = "scipy", _POLYNOMIALS


def prepared(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    if origins.library_of_callee(callee) == "numpy" and not _is_numpys_python(callee):
        return None
    is_error = isinstance(callee, type) and issubclass(callee, BaseException)
    return None if is_error else functools.partial(_call, runtime, callee)


def _is_numpys_python(callee: Any) -> bool:
    function = _unbound(callee, ())[0]
    is_python = type(function) is FunctionType or _is_polynomial(function)
    is_listed = registry.overload_of(callee) or registry.interceptor_of(callee)
    return is_python and not is_listed and effects.may_run_on_host(callee)


def _is_polynomial(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith(_POLYNOMIALS)


@no_stack_level
def _call(runtime: Runtime, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    function, given = _unbound(callee, args)
    definition = definitions.definition_of(function)
    if definition is not None and definition.draws:
        if (drawn := _defined(runtime, definition.function, given, kwargs)) is not NotImplemented:
            return drawn
        definition = None
    is_inside = bool(runtime.callees.options.chooses(getattr(function, "__module__", None)))
    is_own = definition is None and is_inside and not _is_boundary(function)
    if is_own or not reaches_traced([callee, args, kwargs]):
        if given and getattr(function, "__name__", None) == "rvs":
            draw = functools.partial(calls.as_usual(runtime, callee), *args, **kwargs)
            return unstaged_draws.watched(runtime, draw, *given, *kwargs.values())
        return calls.as_usual(runtime, callee)(*args, **kwargs)
    ways: list[Way] = []
    if definition is not None:
        ways.append(lambda: _defined(runtime, definition.function, given, kwargs))
    ways += _other_ways(runtime, callee, args, kwargs)
    return _first_that_works(ways, [*given, *kwargs.values()])


def _other_ways(runtime: Runtime, callee: Any, args: Arguments, kwargs: Keywords) -> list[Way]:
    function, given = _unbound(callee, args)
    name, is_python = foreign.name_of(callee), isinstance(function, FunctionType | type)

    def converted() -> Any:
        return _converted(runtime, callee)(*args, **kwargs)

    def on_host() -> Any:
        return solvers.call(runtime, name, function, given, kwargs)

    if registry.overload_of(callee):  # It turns to the host by itself.
        return [lambda: calls.as_usual(runtime, callee)(*args, **kwargs)]
    if foreign.tracing() is None or not effects.may_run_on_host(callee):
        return [converted]
    short, is_included = name.rpartition(".")[2], runtime.callees.options.chooses("scipy")
    if short in solvers.COMPILED | solvers.DESIGNS or not is_python:
        return [on_host]
    if short == "solve_ivp":
        is_quick = solvers.has_plain_steps(solvers.parameters_of(function, args, kwargs))
        return [converted, on_host] if is_quick else [on_host]
    return [on_host] if short in solvers.LONG and not is_included else [converted, on_host]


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


def _defined(runtime: Runtime, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    with state.observed_by(None):
        return algorithms.run(runtime, function, *args, **kwargs)


def _converted(runtime: Runtime, callee: Any) -> Callable[..., Any]:
    """As if `include` named the packages whose Python is worth converting."""
    options = runtime.callees.options
    if options.recursive and (more := [x for x in _CONVERTED if options.chooses(x) is None]):
        wider = dataclasses.replace(options, include=(*options.include, *more))
        runtime = type(runtime)(runtime.program, runtime.callees.of(wider))
    usual: Callable[..., Any] = calls.as_usual(runtime, callee)
    return usual


@no_stack_level
def _first_that_works(ways: list[Way], arguments: list[Any]) -> Any:
    """A way that fails has made only checks that SciPy makes too, and its writes are undone."""
    *attempts, last = ways
    for attempt in attempts:
        observe("checkpoint", journal := log.Journal())
        try:
            with log.also_saving(journal):
                for array in (x for x in arguments if kinds.is_concrete_array(x)):
                    if owner := opaque.opaque_owner(array):  # Python's writes to it are not logged.
                        journal.save_whole(owner)
                if (result := attempt()) is not NotImplemented:
                    return result
        except (CannotUndo, NotYetGrowing, Promoted, TooLarge):
            raise
        except NeedsCapacity:
            if state.session.growing_sizes is not None:  # `function` will supply one.
                raise
            clear_pending_error()
        except Exception:  # If the fault is the caller's, the next way meets it too.
            clear_pending_error()
        journal.undo()
        observe("rewind", journal)
    return last()
