"""What the staging form does in place of a callee or an operator. Callees are known by identity."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinMethodType, MethodDescriptorType, MethodType
from typing import Any, TypeVar

from converter.runtime.core import precedence

#: Takes the runtime, and then the call's arguments. None of them is "one of several".
Overload = Callable[..., Any]
F = TypeVar("F", bound=Callable[..., Any])

#: By a callee's id, a type, or a type and a method's name. An entry keeps its subject alive.
_Table = dict[object, tuple[Any, Overload]]
_overloads: _Table = {}
_interceptors: _Table = {}


def _registering(table: _Table, subjects: dict[object, Any]) -> Callable[[F], F]:
    def register(rule: F) -> F:
        table.update({key: (subject, rule) for key, subject in subjects.items()})
        return rule

    return register


def overload(*callees: Any) -> Callable[[F], F]:
    return _registering(_overloads, {id(callee): callee for callee in callees})


def method(kind: type, *names: str) -> Callable[[F], F]:
    """For methods of a builtin type. The overload takes the object after the runtime."""
    return _registering(_overloads, {(kind, name): kind for name in names})


def interceptor(*callees: Any) -> Callable[[F], F]:
    """For a rule that takes some calls of these. NotImplemented leaves a call to an earlier one."""

    def register(rule: F) -> F:
        for callee in callees:
            known = _interceptors.get(id(callee))
            both = functools.partial(_in_turn, rule, known[1]) if known else rule
            _interceptors[id(callee)] = callee, both
        return rule

    return register


def _in_turn(first: Overload, second: Overload, /, *args: Any, **kwargs: Any) -> Any:
    result = first(*args, **kwargs)
    return second(*args, **kwargs) if result is NotImplemented else result


def method_interceptor(*kinds: type) -> Callable[[F], F]:
    """As `interceptor`. The rule takes the object and the method's name after the runtime."""
    return _registering(_interceptors, {kind: kind for kind in kinds})


def interceptor_of(callee: Any) -> tuple[Overload, tuple[Any, ...]] | None:
    """The rule, with the arguments that `callee` is bound to."""
    if known := _interceptors.get(id(callee)):
        return known[1], ()
    if type(callee) in (BuiltinMethodType, MethodType):
        if known := _interceptors.get(type(callee.__self__)):
            return known[1], (callee.__self__, callee.__name__)
    return None


def overload_of(callee: Any) -> tuple[Overload, tuple[Any, ...]] | None:
    """The overload, with the arguments that `callee` is bound to."""
    if known := _overloads.get(id(callee)):
        return known[1], ()
    if type(callee) is BuiltinMethodType:
        if known := _overloads.get((type(callee.__self__), callee.__name__)):
            return known[1], (callee.__self__,)
    elif type(callee) is MethodDescriptorType:
        if known := _overloads.get((callee.__objclass__, callee.__name__)):
            return known[1], ()
    found = next(filter(None, (find(callee) for find in precedence.FAMILIES)), None)
    return found and (found, ())
