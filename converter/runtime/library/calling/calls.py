"""Calls in the staging form: what is called in a callee's place."""

from __future__ import annotations

import collections
import functools
import inspect
import sys
import types
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NoReturn

from converter.dispatch.operations import dispatching
from converter.errors import is_generated
from converter.python import references
from converter.python.callables import no_stack_level
from converter.runtime.control import recursion
from converter.runtime.control.branching import splitting
from converter.runtime.core import checks, failures, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import handed_numbers, in_rolled_loops, registry, treatments
from converter.runtime.library.calling.treatments import Arguments, Treatment
from converter.runtime.library.syntax import (
    widened_operands,
)
from converter.runtime.values import dict_orders, kinds
from converter.runtime.values.number import sized
from converter.runtime.values.one_of import OneOf
from converter.state import log, opaque, settings
from converter.state.markers import ATOMS

#: These look at their caller's frame, so no frame of ours may come between.
_SEE_THEIR_CALLER = frozenset(map(id, (
    locals, globals, vars, dir, eval, exec, super, breakpoint, sys._getframe, inspect.currentframe,
    inspect.stack, collections.namedtuple,
)))  # fmt: skip
_GENERATOR = inspect.CO_GENERATOR


class Forwarded:
    """A callee that is prepared anew for each call, because that depends on the trace."""

    def __init__(self, runtime: Runtime, callee: Any) -> None:
        self._runtime, self._callee = runtime, callee

    @no_stack_level
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._runtime.call(self._callee)(*args, **kwargs)


def prepare(runtime: Runtime, callee: Any) -> Any:
    """What to call, once, in place of `callee`, while something is being traced."""
    callee = kinds.current(callee)
    if type(callee) is OneOf:
        return functools.partial(_call_choice, runtime, callee)
    if type(callee) is Forwarded:
        return callee
    if type(callee) in ATOMS and not callable(callee):
        return functools.partial(_not_callable, callee)
    if id(callee) in _SEE_THEIR_CALLER:
        if state.reads is not None:
            state.reads.unconverted(callee, (), {})
        return runtime.callees.resolve(callee, runtime)
    for rule in precedence.CALLEES:
        if (own := rule(runtime, callee)) is not None:
            return own
    return as_usual(runtime, callee)


def _not_callable(callee: Any, /, *_: Any, **__: Any) -> NoReturn:
    """As for `jac(x)` with `jac=True`, on a path that a traced flag rules out."""
    raise checks.if_reported(TypeError(f"'{type(callee).__name__}' object is not callable"))


def as_usual(runtime: Runtime, callee: Any) -> Any:
    """As `prepare`, where no library gives the callee a meaning of its own."""
    if first := registry.interceptor_of(callee):
        return functools.partial(_by_interceptor, runtime, callee, *first)
    return past_interceptor(runtime, callee)


@no_stack_level
def _by_interceptor(
    runtime: Runtime, callee: Any, rule: Any, bound: Arguments, /, *args: Any, **kwargs: Any
) -> Any:
    result = NotImplemented
    if state.scope_depth:
        result = rule(runtime, *bound, *map(kinds.current, args), **kwargs)
    return (
        past_interceptor(runtime, callee)(*args, **kwargs) if result is NotImplemented else result
    )


def past_interceptor(runtime: Runtime, callee: Any) -> Any:
    for backend in runtime.backends.tracing():
        if replacement := backend.intercept(callee, functools.partial(_inside, runtime, callee)):
            is_ours = type(replacement) is Forwarded or _converted_in(replacement)
            return (
                replacement
                if is_ours
                else _guarded(treatments.by_framework, runtime, callee, replacement)
            )
    if found := registry.overload_of(callee):
        return dispatching(callee, _guarded(treatments.by_overload, runtime, callee, *found))
    target = runtime.callees.resolve(callee, runtime)
    if function := _converted_in(target):
        if state.reads is not None:
            state.reads.function(target)
        if recursion.key_of(function.__code__) in recursion.recursive():
            if function in (target, getattr(target, "__func__", None)):
                return functools.partial(recursion.call, target)
        is_new = function.__code__.co_flags & _GENERATOR and log.block()
        if is_new:
            return _guarded(treatments.as_it_is, runtime, callee, target)
        collects = function.__code__.co_flags & inspect.CO_VARKEYWORDS
        if collects and state.session.has_staged:
            return functools.partial(_with_known_options, function, target)
        return target
    return _guarded(treatments.treatment_of(runtime, callee, target), runtime, callee, target)


def _inside(runtime: Runtime, intercepted: Any, callee: Any) -> Any:
    """What a back end's replacement calls. To forward the callee would intercept it for ever."""
    found = runtime.callback(callee)
    is_circular = callee is intercepted and type(found) is Forwarded
    return runtime.callees.resolve(callee, runtime) if is_circular else found


@no_stack_level
def _with_known_options(function: FunctionType, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Split the call on an optional array that lands in `**kwargs`.

    Code that passes options on tends to add and drop keys by whether they are None.
    """
    code = function.__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if (orders := dict_orders.keywords(kwargs, named)) is not None:
        return splitting.split(orders, lambda each: target(*args, **each))
    kwargs = {name: kinds.current(v) if type(v) is OneOf else v for name, v in kwargs.items()}
    for name, value in kwargs.items():
        if type(value) is OneOf and name not in named and _is_optional_array(value):
            again = functools.partial(_with_known_options, function, target, *args, **kwargs)
            return splitting.split(value, lambda _: again(), tolerates_errors=False)  # noqa: B023
    return target(*args, **kwargs)


def _is_optional_array(choice: OneOf) -> bool:
    present = [value for value in choice.alternatives.values() if value is not None]
    return len(present) == 1 and choice.backend.owns(type(present[0]))


def _converted_in(target: Any) -> FunctionType | None:
    while type(target) in (MethodType, functools.partial):
        target = target.__func__ if type(target) is MethodType else target.func
    return target if type(target) is FunctionType and is_generated(target.__code__) else None


def _call_choice(runtime: Runtime, choice: OneOf, /, *args: Any, **kwargs: Any) -> Any:
    return splitting.split(choice, lambda callee: runtime.call(callee)(*args, **kwargs))


def _guarded(
    treat: Treatment, runtime: Runtime, callee: Any, target: Any, bound: Arguments = ()
) -> Callable[..., Any]:
    return functools.partial(_run, treat, runtime, callee, target, *bound)


@no_stack_level
def _run(
    treat: Treatment, runtime: Runtime, callee: Any, target: Any, /, *args: Any, **kwargs: Any
) -> Any:
    if state.reads is not None and treat is not treatments.as_it_is:
        state.reads.unconverted(callee, args, kwargs)
    if state.session.rolling and treat is not treatments.as_it_is:
        in_rolled_loops.require_repeatable(runtime, callee, args)
    if state.session.has_widened and treat in (treatments.by_overload, treatments.by_framework):
        backend = runtime.backends.tracing()[0]
        if widened_operands.can_tell(backend, callee, args):
            again = functools.partial(_run, treat, runtime, callee, target, **kwargs)
            return widened_operands.split(backend, again, args)
    state.session.traced_operations += treat is treatments.by_framework
    if state.session.region and args and not kwargs:
        if (settled := sized.applied(callee, args)) is not NotImplemented:
            return settled
    arguments = state.session.number_arguments
    try:
        with settings.around_call(callee, treat is treatments.by_other_code, args, kwargs):
            box = [sized.for_user(treat(runtime, callee, target, args, kwargs))]
        if type(box[0]) is str and treat is not treatments.by_other_code:
            handed_numbers.checked(box[0], [callee, *args, *kwargs.values()])
    except Exception as error:
        failures.blame(error, f"`{treatments.name_of(callee)}`")
        if arguments is None:
            raise
        run = functools.partial(treat, runtime, callee, target)
        return arguments.retry(error, run, args, kwargs)
    if arguments is not None and not kwargs:
        arguments.note(callee, args, box[0])
    if (log.block() or treat is treatments.by_other_code) and _may_be_written(
        runtime, type(box[0])
    ):
        # What nothing else holds has been made by the call.
        for made in references.held_only_by(box, functools.partial(_may_be_written, runtime)):
            if opaque.is_generator(log.made(made)):
                state.session.new_generators[id(made)] = made
    is_bound = type(callee) in (MethodType, BuiltinFunctionType)
    return log.taken_from(callee.__self__, box[0]) if is_bound else box[0]


def _may_be_written(runtime: Runtime, kind: type) -> bool:
    if kind in ATOMS or issubclass(kind, type | types.ModuleType | types.CodeType | FunctionType):
        return False
    return not any(backend.owns(kind) for backend in runtime.backends.all())
