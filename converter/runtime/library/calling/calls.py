"""Calls in the staging form, and what must be done around one that runs unconverted."""

from __future__ import annotations

import builtins
import collections
import contextlib
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any, NoReturn

from converter.backends.protocol import Backend
from converter.dispatch.operations import dispatching
from converter.errors import is_generated
from converter.python import origins, references
from converter.python.callables import CACHED, no_stack_level
from converter.runtime.control import recursion
from converter.runtime.control.branching import splitting
from converter.runtime.core import checks, failures, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library import numpy
from converter.runtime.library.calling import handed_numbers, in_rolled_loops, registry
from converter.runtime.library.stdlib import world
from converter.runtime.library.syntax import (
    attributes,
    items,
    iteration,
    membership,
    widened_operands,
)
from converter.runtime.values import dict_orders, kinds, packed, suspects
from converter.runtime.values.merging import picking
from converter.runtime.values.number import sized
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.text import Text
from converter.state import log, opaque, unconverted
from converter.state.markers import ATOMS
from converter.state.places import container_owner

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
#: Makes a call, given the runtime, the callee, what to call in its place, and the arguments.
Treatment = Callable[[Runtime, Any, Any, Arguments, Keywords], Any]

#: These look at their caller's frame, so no frame of ours may come between.
_SEE_THEIR_CALLER = frozenset(map(id, (
    locals, globals, vars, dir, eval, exec, super, breakpoint, sys._getframe, inspect.currentframe,
    inspect.stack, collections.namedtuple,
)))  # fmt: skip
#: These neither change their arguments nor look inside them, so any kind of value can pass.
_ONLY_KEEP = frozenset(map(id, (
    id, issubclass, slice, object, property, staticmethod, classmethod,
    functools.partial, types.SimpleNamespace, MethodType,
)))  # fmt: skip
#: These hand on the items of a list or tuple, and do not look inside them.
_PASS_ITEMS_ON = frozenset(map(id, (
    itertools.chain, itertools.combinations, itertools.combinations_with_replacement,
    itertools.cycle, itertools.islice, itertools.pairwise, itertools.permutations,
    itertools.product, itertools.tee, itertools.zip_longest,
)))  # fmt: skip
_UNBOUND_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_READING_METHODS = frozenset("""
    __contains__ __eq__ __getitem__ __iter__ __len__ __repr__ copy count difference get index
    intersection isdisjoint issubset issuperset items keys symmetric_difference union values
""".split())  # fmt: skip
_ITERATING_METHODS = frozenset("extend extendleft __init__ __iadd__".split())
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
            return replacement if is_ours else _guarded(_by_framework, runtime, callee, replacement)
    if found := registry.overload_of(callee):
        return dispatching(callee, _guarded(_by_overload, runtime, callee, *found))
    target = runtime.callees.resolve(callee, runtime)
    if function := _converted_in(target):
        if state.reads is not None:
            state.reads.function(target)
        if recursion.key_of(function.__code__) in recursion.recursive():
            if function in (target, getattr(target, "__func__", None)):
                return functools.partial(recursion.call, target)
        is_new = function.__code__.co_flags & _GENERATOR and log.block()
        if is_new:
            return _guarded(_as_it_is, runtime, callee, target)
        collects = function.__code__.co_flags & inspect.CO_VARKEYWORDS
        if collects and state.session.has_staged:
            return functools.partial(_with_known_options, function, target)
        return target
    return _guarded(_treatment_of(runtime, callee, target), runtime, callee, target)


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
    if state.reads is not None and treat is not _as_it_is:
        state.reads.unconverted(callee, args, kwargs)
    if state.session.rolling and treat is not _as_it_is:
        in_rolled_loops.require_repeatable(runtime, callee, args)
    if state.session.has_widened and treat in (_by_overload, _by_framework):
        backend = runtime.backends.tracing()[0]
        if widened_operands.can_tell(backend, callee, args):
            again = functools.partial(_run, treat, runtime, callee, target, **kwargs)
            return widened_operands.split(backend, again, args)
    state.session.traced_operations += treat is _by_framework
    if state.session.region and args and not kwargs:
        if (settled := sized.applied(callee, args)) is not NotImplemented:
            return settled
    arguments = state.session.number_arguments
    try:
        box = [sized.for_user(treat(runtime, callee, target, args, kwargs))]
        if type(box[0]) is str and treat is not _by_other_code:
            handed_numbers.checked(box[0], [callee, *args, *kwargs.values()])
    except Exception as error:
        failures.blame(error, f"`{_name_of(callee)}`")
        if arguments is None:
            raise
        run = functools.partial(treat, runtime, callee, target)
        return arguments.retry(error, run, args, kwargs)
    if arguments is not None and not kwargs:
        arguments.note(callee, args, box[0])
    if (log.block() or treat is _by_other_code) and _may_be_written(runtime, type(box[0])):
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


def _name_of(callee: Any) -> str:
    name = getattr(callee, "__name__", None)
    return name if isinstance(name, str) else type(callee).__name__


def _treatment_of(runtime: Runtime, callee: Any, target: Any) -> Treatment:
    kind, library = type(callee), origins.library_of_callee(callee)
    is_back_ends = kind is MethodType and issubclass(type(callee.__self__), Backend)
    if is_back_ends or id(callee) in _ONLY_KEEP or _only_keeps(callee):
        return _as_it_is
    if kind in (BuiltinFunctionType, MethodWrapperType, *_UNBOUND_METHODS):
        is_unbound = kind in _UNBOUND_METHODS
        owner = callee.__objclass__ if is_unbound else type(callee.__self__)
        if callee.__name__ in ("__setattr__", "__delattr__", "__setitem__", "__delitem__"):
            if library in (None, origins.STANDARD_LIBRARY):
                return _by_builtin_method
        if callee.__name__ == "__getattribute__" and getattr(callee, "__objclass__", 0) is object:
            return _by_lookup
        if issubclass(owner, BaseException) and callee.__name__ == "__init__":
            return _as_it_is
        if issubclass(owner, list | dict | set | collections.deque):
            return _by_builtin_method
    if library in origins.TRACING_FRAMEWORKS or runtime.backends.owner(
        getattr(callee, "__self__", 0)
    ):
        return _by_framework
    if library == "converter" and kind is MethodType:
        return _by_staged_value if kinds.is_staged(callee.__self__) else _as_it_is
    if target is not callee and library is None:  # Something inside has been converted.
        is_model = any(backend.state_of(callee) is not None for backend in runtime.backends.all())
        return _by_model if is_model else _as_it_is
    return _as_it_is if library == "converter" else _by_other_code


def _only_keeps(callee: Any) -> bool:
    """For the class of a record or an error, whose constructor is not the user's."""
    if type(callee) in (MethodWrapperType, types.WrapperDescriptorType):
        return callee.__name__ == "__init__" and issubclass(callee.__objclass__, BaseException)
    if type(callee) is BuiltinFunctionType and callee.__name__ == "__new__":
        return isinstance(callee.__self__, type) and issubclass(callee.__self__, BaseException)
    if not issubclass(type(callee), type):
        return False
    is_record = hasattr(callee, "__dataclass_fields__") or hasattr(callee, "_make")
    return is_record or issubclass(callee, BaseException)


@no_stack_level
def _as_it_is(runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords) -> Any:
    return target(*args, **kwargs)


@no_stack_level
def _with_known(
    run: Callable[[Arguments, Keywords], Any], args: Arguments, kwargs: Keywords
) -> Any:
    """Run once none of the arguments is "one of several"."""
    args, kwargs = tuple(map(kinds.current, args)), {k: kinds.current(v) for k, v in kwargs.items()}
    for value in (*args, *kwargs.values()):
        if type(value) is OneOf:
            return splitting.split(value, lambda _: _with_known(run, args, kwargs))
    return run(args, kwargs)


@no_stack_level
def _by_overload(
    runtime: Runtime, callee: Any, overload: Any, args: Arguments, kwargs: Keywords
) -> Any:
    if callee is builtins.print:
        return overload(runtime, *args, **kwargs)
    if state.session.rolling and not kwargs:
        call = functools.partial(_with_known, lambda args, _: overload(runtime, *args), args, {})
        return in_rolled_loops.through_overload(runtime, callee, args, call)
    return _with_known(lambda args, kwargs: overload(runtime, *args, **kwargs), args, kwargs)


def _by_staged_value(
    runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords
) -> Any:
    return _with_known(lambda args, kwargs: target(*args, **kwargs), args, kwargs)


def _by_builtin_method(
    runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords
) -> Any:
    """A builtin container's method can change one level, and `__setattr__` one place."""
    name = callee.__name__
    if type(callee) in _UNBOUND_METHODS:
        if not args:
            return callee(**kwargs)
        if (stand_in := kinds.stand_in_of(args[0])) is not None:
            return runtime.call(getattr(stand_in, name))(*args[1:], **kwargs)
        callee, args = callee.__get__(args[0]), args[1:]
    receiver = callee.__self__

    def plainly(_: Any, *given: Any) -> Any:
        return callee(*given)

    if name in ("__setattr__", "__delattr__") and args:
        return attributes.write_past_method(runtime, plainly, receiver, *args)
    if name in ("__setitem__", "__delitem__") and args:
        # A bare function would be taken for a library's own method, which may write anywhere.
        return items.write_past_method(runtime, functools.partial(plainly), receiver, *args)
    if name == "__getitem__" and len(args) == 1:
        return items.read_past_method(runtime, plainly, receiver, *args)
    if name != "append":
        kinds.current(receiver)
    if isinstance(receiver, dict | set) and args:
        if name in ("add", "discard", "remove", "pop", "setdefault", "move_to_end"):
            return _with_known(
                lambda key, _: _change(
                    callee, membership.key(runtime, key[0], f"`{name}`"), *args[1:]
                ),
                args[:1],
                {},
            )
        if isinstance(receiver, set):
            args = tuple(runtime.call(set)(other) for other in args)
    if args and (name in _ITERATING_METHODS or name == "update" and not hasattr(args[0], "keys")):
        return _with_known(
            lambda given, _: _change(
                callee, iteration.elements(runtime, given[0]), *args[1:], **kwargs
            ),
            args[:1],
            {},
        )
    return _change(callee, *args, **kwargs)


@no_stack_level
def _by_lookup(
    runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords
) -> Any:
    """`object.__getattribute__`, which a class's own `__getattribute__` ends in."""
    given = args if type(callee) in _UNBOUND_METHODS else (callee.__self__, *args)
    if len(given) == 2 and type(given[1]) is str and not (kwargs or kinds.is_staged(given[0])):
        return attributes.read_past_method(runtime, object.__getattribute__, *given)
    return _by_other_code(runtime, callee, target, args, kwargs)


def _change(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method.__name__ not in _READING_METHODS and (owner := container_owner(method.__self__)):
        log.will_change(owner)
    return method(*args, **kwargs)


@no_stack_level
def _by_framework(
    runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords
) -> Any:
    staged = (
        kinds.staged_in((args, kwargs))
        if state.session.has_staged or state.session.loop_depth
        else []
    )
    for value in staged:
        if type(value) is OneOf and (_are_ints(value) or picking.collapsed(value) is value):
            return splitting.split(
                value, lambda _: _by_framework(runtime, callee, target, args, kwargs)
            )
    for value in staged:
        if (result := value.passed_to(target, args, kwargs)) is not NotImplemented:
            return result
    if state.session.has_staged:
        args, kwargs = packed.exported(kinds.replaced_in((args, kwargs), _text_as_str))
    if log.block():
        is_passed_on = _wraps_converted(callee, target)
        _hand_objects(runtime, callee, [] if is_passed_on else [*args, *kwargs.values()])
    args, kwargs = kinds.captured((args, kwargs))
    for backend in runtime.backends.all():
        if backend.wraps_numbers and backend.is_tracing():
            return backend.call_with_numbers(target, args, kwargs)
    return target(*args, **kwargs)


def _wraps_converted(callee: Any, target: Any) -> bool:
    """Whether `target` is a decorator's wrapper, made anew around the converted function."""
    old, new = (x.__func__ if type(x) is MethodType else x for x in (callee, target))
    is_copy = type(old) is type(new) is FunctionType and new is not old
    return is_copy and new.__code__ is old.__code__


def _are_ints(choice: OneOf) -> bool:
    """Ints that have been kept apart may be axes or sizes."""
    return all(type(value) is int for value in choice.alternatives.values())


@no_stack_level
def _by_model(runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The framework passes the arguments on to the user's converted method."""
    if state.session.has_staged:
        args, kwargs = packed.exported((args, kwargs), keeps_choices=True)
    if log.block():
        _hand_objects(runtime, callee, [])
    return target(*args, **kwargs)


def _hand_objects(runtime: Runtime, callee: Any, arguments: list[Any]) -> None:
    """A framework's function writes to no Python container, but may run or change an object."""
    model = getattr(callee, "__self__", callee) if type(callee) is MethodType else callee
    answers = (backend.runs_unconverted(model) for backend in runtime.backends.all())
    parts = next((answer for answer in answers if answer is not None), [model])
    objects = [
        value
        for value in (*parts, *arguments)
        if type(value) not in references.CONTAINERS or any(value is part for part in parts)
        if type(value) not in ATOMS and not runtime.backends.owner(value)
    ]
    if objects:
        unconverted.hand(runtime.backends, objects)


def _text_as_str(value: kinds.Staged) -> Any:
    return str(value) if type(value) is Text else value


def _as_message(value: kinds.Staged) -> Any:
    if type(value) is OneOf and all(isinstance(v, str | Text) for v in value.alternatives.values()):
        return " or ".join(map(str, value.alternatives.values()))
    return _text_as_str(value)


@no_stack_level
def _by_other_code(
    runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords
) -> Any:
    if world.takes_text(callee):
        return world.with_text(runtime, callee, args, kwargs)
    if origins.library_of_callee(callee) == "pytest":  # Its reports have a gap for each value.
        args, kwargs = kinds.replaced_in((args, kwargs), _as_message)
        return target(*args, **kwargs)
    if not args and isinstance(callee, type) and issubclass(callee, dict):
        if callee.__init__ is dict.__init__:  # A record, which only keeps its keywords.
            return target(**kwargs)

    def run(args: Arguments, kwargs: Keywords) -> Any:
        given: list[Any] = [getattr(callee, "__self__", None), *args, *kwargs.values()]
        for value in given:
            if type(value) is Text:
                value.refuse(f"passing it to `{_name_of(callee)}`")
            if kinds.is_staged(value):
                if (result := value.passed_to(target, args, kwargs)) is not NotImplemented:
                    return result
            elif type(callee) is CACHED:
                membership.key(runtime, value, f"The cache of `{_name_of(callee)}`")
            iteration.will_advance(runtime, value)
        if state.session.has_staged and (rules := numpy.rules_in_force()):
            unseen = (list, tuple) if id(callee) in _PASS_ITEMS_ON else ()
            seen = [value for value in given if type(value) not in unseen]
            rules.require_current_for(callee, _name_of(callee), seen)
        args, kwargs = handed_numbers.plain_for(callee, _name_of(callee), args, kwargs)
        with _watching(runtime, callee, given):
            result = world.call(runtime, callee, target, args, kwargs)
        return handed_numbers.checked(result, [callee, *given])

    def judged(args: Arguments, kwargs: Keywords) -> Any:
        try:
            return run(args, kwargs)
        except Exception as error:
            suspects.of_call(error, callee, [*args, *kwargs.values()])
            raise

    return _with_known(judged, args, kwargs)


@contextlib.contextmanager
def _watching(runtime: Runtime, callee: Any, given: list[Any]) -> Any:
    if log.block() is None:
        log.note_unlogged()
        yield
        return
    with unconverted.running(runtime.backends, [callee, *given]) as walk:
        yield
    if state.session.loop_depth:
        kinds.lists_read().update(key for key, v in walk.objects.items() if type(v) is list)
