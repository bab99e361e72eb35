"""What the staging form does in place of a callee or an operator. Callees are known by identity."""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinMethodType, MethodDescriptorType, MethodType
from typing import Any, TypeVar

#: Takes the runtime, and then the call's arguments. None of them is "one of several".
Overload = Callable[..., Any]
#: Takes the runtime, a function of the `operator` module, and its operands.
#: NotImplemented leaves the operation to the next rule.
Rule = Callable[..., Any]
F = TypeVar("F", bound=Callable[..., Any])

RULES: list[Rule] = []
_overloads: dict[int, tuple[Any, Overload]] = {}
_methods: dict[tuple[type, str], Overload] = {}
_first: dict[int, tuple[Any, Overload]] = {}
_first_on_methods: dict[type, Overload] = {}
_families: list[Callable[[Any], Overload | None]] = []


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


def family(find: F) -> F:
    """`find(callee)` gives an overload or None, for callees that are too many to list."""
    _families.append(find)
    return find


def first_say(*callees: Any) -> Callable[[F], F]:
    """For a rule that takes some calls of these. NotImplemented leaves a call as it would be."""

    def register(rule: F) -> F:
        _first.update({id(callee): (callee, rule) for callee in callees})
        return rule

    return register


def first_say_on_methods(*kinds: type) -> Callable[[F], F]:
    """As `first_say`. The rule takes the object and the method's name after the runtime."""

    def register(rule: F) -> F:
        _first_on_methods.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def first_say_of(callee: Any) -> tuple[Overload, tuple[Any, ...]] | None:
    """The rule, with the arguments that `callee` is bound to."""
    if known := _first.get(id(callee)):
        return known[1], ()
    if type(callee) in (BuiltinMethodType, MethodType):
        if rule := _first_on_methods.get(type(callee.__self__)):
            return rule, (callee.__self__, callee.__name__)
    return None


def operation_rule(rule: F) -> F:
    RULES.append(rule)
    return rule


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
    found = next(filter(None, (find(callee) for find in _families)), None)
    return found and (found, ())
