"""Overloads of builtins and of item access, which take effect in converted code."""

from __future__ import annotations

import builtins
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from converter.decorators import signature_of
from converter.dispatch.annotations import make_signature_checker, name_of
from converter.dispatch.dispatcher import Dispatcher, Overload, choose
from converter.dispatch.parameters import Parameters
from converter.pyct import locks
from converter.python.builtins import MAX, MIN

Operation = Callable[..., Any]

OVERLOADED: dict[Operation, Dispatcher] = {}
"""Has an entry only for the operations that have an overload."""

REPLACED: set[int] = set()
"""The ids of the builtins that converted code does not simply call, those operations among them."""

INTACT = ModuleType("builtins")
"""Python's builtins, for a loop to call with no call to us. One that has overloads is None here."""
vars(INTACT).update(vars(builtins))

# The calls that each operation takes. `inspect` has no signature for half of them.
OPERATIONS: dict[Operation, Operation] = {
    len: lambda obj, /: ...,
    abs: lambda x, /: ...,
    MIN: lambda first, /, *rest, key=..., default=...: ...,
    MAX: lambda first, /, *rest, key=..., default=...: ...,
    sum: lambda iterable, /, start=...: ...,
    any: lambda iterable, /: ...,
    all: lambda iterable, /: ...,
    int: lambda x=..., /, base=...: ...,
    float: lambda x=..., /: ...,
    bool: lambda x=..., /: ...,
    round: lambda number, ndigits=...: ...,
    range: lambda start_or_stop, stop=..., step=..., /: ...,
    print: lambda *objects, sep=..., end=..., file=..., flush=...: ...,
    enumerate: lambda iterable, start=...: ...,
    zip: lambda *iterables, strict=...: ...,
    reversed: lambda sequence, /: ...,
    operator.getitem: lambda container, key, /: ...,
    operator.setitem: lambda container, key, value, /: ...,
}

_adding = locks.lock()


class _OperationDispatcher(Dispatcher):
    """A builtin has several forms, so each overload takes the calls that fit its own signature."""

    def __init__(self, operation: Operation) -> None:
        self.name = operation.__name__
        self._parameters = Parameters(inspect.signature(OPERATIONS[operation]))
        self._overloads = []

    def dispatch(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Any:
        kwargs = kwargs or {}
        if self._parameters.bind(args, kwargs) is None:
            return NotImplemented  # The operation itself words the error.
        if kwargs:
            # Passed by position, so that an overload may name these parameters as it likes.
            args, kwargs = list(args), dict(kwargs)
            for name in self._parameters.positional[len(args) :]:
                if name not in kwargs:
                    break
                args.append(kwargs.pop(name))
        function = choose(self.name, self._overloads, args, kwargs)
        return NotImplemented if function is None else function(*args, **kwargs)


def dispatching(operation: Any, fallback: Operation) -> Operation:
    """`fallback`, after the overloads of `operation` if that is a builtin which has some."""
    dispatcher = next((found for known, found in OVERLOADED.items() if known is operation), None)
    if dispatcher is None:
        return fallback

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        result = dispatcher.dispatch(args, kwargs)
        return fallback(*args, **kwargs) if result is NotImplemented else result

    return dispatch


def overload_operation(operation: Operation, implementation: Callable[..., Any]) -> None:
    signature = signature_of(implementation)
    parameters = Parameters(signature)
    misfit = _misfit(parameters, Parameters(inspect.signature(OPERATIONS[operation])))
    if misfit:
        raise TypeError(f"{name_of(implementation)} cannot overload {operation.__name__}: {misfit}")
    checker = make_signature_checker(implementation, signature)
    with _adding:
        dispatcher = OVERLOADED.get(operation) or _OperationDispatcher(operation)
        dispatcher._overloads.append(Overload(parameters, checker, implementation))
        OVERLOADED[operation] = dispatcher
        REPLACED.add(id(operation))
        setattr(INTACT, operation.__name__, None)


def _misfit(overload: Parameters, operation: Parameters) -> str | None:
    """Why `overload` is not one of the operation's forms, if it is not."""
    least = max(1, sum(name not in operation.defaults for name in operation.positional))
    most = len(operation.positional)
    count = len(overload.positional)
    if count < least and not overload.has_var_positional:
        return f"it takes {count} positional arguments, and the operation passes at least {least}"
    if count > most and not operation.has_var_positional:
        return f"it takes {count} positional arguments, and the operation passes at most {most}"
    for name in overload.keyword_only:
        if name in operation.positional:
            return f"the operation passes `{name}` by position"
        if name not in operation.keyword_only:
            return f"the operation has no keyword `{name}`"
    return None
