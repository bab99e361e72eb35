"""How each kind of callee that is not converted is called, and what is done around it."""

from __future__ import annotations

import builtins
import collections
import contextlib
import functools
import itertools
import types
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from converter.backends.protocol import Backend
from converter.python import origins, references
from converter.python.callables import CACHED, UNBOUND_METHODS, no_stack_level
from converter.runtime.control.branching import splitting
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library import numpy
from converter.runtime.library.calling import handed_numbers, in_rolled_loops
from converter.runtime.library.stdlib import refusals, world
from converter.runtime.library.syntax import (
    attributes,
    items,
    iteration,
    membership,
)
from converter.runtime.values import kinds, packed, suspects
from converter.runtime.values.merging import picking
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.text import Text
from converter.state import log, unconverted
from converter.state.markers import ATOMS
from converter.state.places import container_owner

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
#: Makes a call, given the runtime, the callee, what to call in its place, and the arguments.
Treatment = Callable[[Runtime, Any, Any, Arguments, Keywords], Any]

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
_READING_METHODS = frozenset("""
    __contains__ __eq__ __getitem__ __iter__ __len__ __repr__ copy count difference get index
    intersection isdisjoint issubset issuperset items keys symmetric_difference union values
""".split())  # fmt: skip
_ITERATING_METHODS = frozenset("extend extendleft __init__ __iadd__".split())


def name_of(callee: Any) -> str:
    name = getattr(callee, "__name__", None)
    return name if isinstance(name, str) else type(callee).__name__


def treatment_of(runtime: Runtime, callee: Any, target: Any) -> Treatment:
    kind, library = type(callee), origins.library_of_callee(callee)
    is_back_ends = kind is MethodType and issubclass(type(callee.__self__), Backend)
    if is_back_ends or id(callee) in _ONLY_KEEP or _only_keeps(callee):
        return as_it_is
    if kind in (BuiltinFunctionType, MethodWrapperType, *UNBOUND_METHODS):
        is_unbound = kind in UNBOUND_METHODS
        owner = callee.__objclass__ if is_unbound else type(callee.__self__)
        if callee.__name__ in ("__setattr__", "__delattr__", "__setitem__", "__delitem__"):
            if library in (None, origins.STANDARD_LIBRARY):
                return _by_builtin_method
        if callee.__name__ == "__getattribute__" and getattr(callee, "__objclass__", 0) is object:
            return _by_lookup
        if issubclass(owner, BaseException) and callee.__name__ == "__init__":
            return as_it_is
        if issubclass(owner, list | dict | set | collections.deque):
            return _by_builtin_method
    if library in origins.TRACING_FRAMEWORKS or runtime.backends.owner(
        getattr(callee, "__self__", 0)
    ):
        return by_framework
    if library == "converter" and kind is MethodType:
        return _by_staged_value if kinds.is_staged(callee.__self__) else as_it_is
    if target is not callee and library is None:  # Something inside has been converted.
        is_model = any(backend.state_of(callee) is not None for backend in runtime.backends.all())
        return _by_model if is_model else as_it_is
    return as_it_is if library == "converter" else by_other_code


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
def as_it_is(runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords) -> Any:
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
def by_overload(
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
    if type(callee) in UNBOUND_METHODS:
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
    given = args if type(callee) in UNBOUND_METHODS else (callee.__self__, *args)
    if len(given) == 2 and type(given[1]) is str and not (kwargs or kinds.is_staged(given[0])):
        return attributes.read_past_method(runtime, object.__getattribute__, *given)
    return by_other_code(runtime, callee, target, args, kwargs)


def _change(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method.__name__ not in _READING_METHODS and (owner := container_owner(method.__self__)):
        log.will_change(owner)
    return method(*args, **kwargs)


@no_stack_level
def by_framework(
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
                value, lambda _: by_framework(runtime, callee, target, args, kwargs)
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
def by_other_code(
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
                value.refuse(f"passing it to `{name_of(callee)}`")
            if kinds.is_staged(value):
                if (result := value.passed_to(target, args, kwargs)) is not NotImplemented:
                    return result
            elif type(callee) is CACHED:
                membership.key(runtime, value, f"The cache of `{name_of(callee)}`")
            iteration.will_advance(runtime, value)
        if state.session.has_staged and (rules := numpy.rules_in_force()):
            unseen = (list, tuple) if id(callee) in _PASS_ITEMS_ON else ()
            seen = [value for value in given if type(value) not in unseen]
            rules.require_current_for(callee, name_of(callee), seen)
        args, kwargs = handed_numbers.plain_for(callee, name_of(callee), args, kwargs)
        with _watching(runtime, callee, given):
            result = world.call(runtime, callee, target, args, kwargs)
        refusals.note_opened(callee, result)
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
