"""What the staging form does in place of a callee or an operator. Callees are known by identity."""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinMethodType, MethodDescriptorType, MethodType
from typing import Any, TypeVar

from converter.runtime.core import precedence

#: Takes the runtime, and then the call's arguments. None of them is "one of several".
Overload = Callable[..., Any]
F = TypeVar("F", bound=Callable[..., Any])

_overloads: dict[int, tuple[Any, Overload]] = {}
_methods: dict[tuple[type, str], Overload] = {}
_interceptors: dict[int, tuple[Any, Overload]] = {}
_method_interceptors: dict[type, Overload] = {}


def overload(*callees: Any) -> Callable[[F], F]:
    def register(staged: F) -> F:
        _overloads.update({id(callee): (callee, staged) for callee in callees})
        return staged

    return register


def method(kind: type, *names: str) -> Callable[[F], F]:
    """For methods of a builtin type. The overload takes the object after the runtime."""

    def register(staged: F) -> F:
        _methods.update({(kind, name): staged for name in names})
        return staged

    return register


def interceptor(*callees: Any) -> Callable[[F], F]:
    """For a rule that takes some calls of these. NotImplemented leaves a call as it would be."""

    def register(rule: F) -> F:
        _interceptors.update({id(callee): (callee, rule) for callee in callees})
        return rule

    return register


def method_interceptor(*kinds: type) -> Callable[[F], F]:
    """As `interceptor`. The rule takes the object and the method's name after the runtime."""

    def register(rule: F) -> F:
        _method_interceptors.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def interceptor_of(callee: Any) -> tuple[Overload, tuple[Any, ...]] | None:
    """The rule, with the arguments that `callee` is bound to."""
    if known := _interceptors.get(id(callee)):
        return known[1], ()
    if type(callee) in (BuiltinMethodType, MethodType):
        if rule := _method_interceptors.get(type(callee.__self__)):
            return rule, (callee.__self__, callee.__name__)
    return None


def overload_of(callee: Any) -> tuple[Overload, tuple[Any, ...]] | None:
    """The overload, with the arguments that `callee` is bound to."""
    if known := _overloads.get(id(callee)):
        return known[1], ()
    if type(callee) is BuiltinMethodType:
        if staged := _methods.get((type(callee.__self__), callee.__name__)):
            return staged, (callee.__self__,)
    elif type(callee) is MethodDescriptorType:
        if staged := _methods.get((callee.__objclass__, callee.__name__)):
            return staged, ()
    found = next(filter(None, (find(callee) for find in precedence.FAMILIES)), None)
    return found and (found, ())
