"""`@dispatchable` and `@overload`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from types import FunctionType
from typing import Any, TypeVar, cast

from converter.decorators import make_decorator, signature_of, unwrap
from converter.dispatch.annotations import make_signature_checker, name_of
from converter.dispatch.dispatcher import Overload, choose
from converter.dispatch.operations import OPERATIONS, overload_operation
from converter.dispatch.parameters import Parameters

_Function = TypeVar("_Function", bound=Callable[..., Any])
Resolver = Callable[[Sequence[Any], Mapping[str, Any]], Callable[..., Any]]


class _Implementations:
    """The default implementation of a `@dispatchable` function, and its overloads."""

    wrapper: Callable[..., Any]

    def __init__(self, default: Callable[..., Any]) -> None:
        self.name = name_of(default)
        self.default = default
        self.parameters = Parameters(signature_of(default))
        self.overloads: list[Overload] = []

    def resolve(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Callable[..., Any]:
        chosen = choose(self.name, self.overloads, args, kwargs)
        return self.default if chosen is None else chosen

    def add(self, implementation: Callable[..., Any]) -> None:
        signature = signature_of(implementation)
        misfit = _misfit(signature, signature_of(self.default))
        if _is_async(implementation) != _is_async(self.default):
            misfit = "only one of them is `async`"
        if misfit:
            raise TypeError(f"{name_of(implementation)} cannot overload {self.name}: {misfit}")
        checker = make_signature_checker(implementation, signature)
        self.overloads.append(Overload(self.parameters, checker, implementation))


def dispatchable(function: _Function) -> _Function:
    """Lets `@overload(function)` add implementations. Its own body takes the remaining calls."""
    if isinstance(function, classmethod | staticmethod):
        return cast(_Function, type(function)(dispatchable(function.__func__)))
    if not callable(function):
        raise TypeError(f"@dispatchable takes a function, not {function!r}")
    implementations = _Implementations(function)

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        return implementations.resolve(args, kwargs)(*args, **kwargs)

    async def dispatch_async(*args: Any, **kwargs: Any) -> Any:
        return await implementations.resolve(args, kwargs)(*args, **kwargs)

    wrapper: Any = dispatch_async if inspect.iscoroutinefunction(function) else dispatch
    # PyTorch allows few compilations per code object, so these wrappers must not share one.
    wrapper.__code__ = wrapper.__code__.replace()
    wrapper._converter_implementations = implementations
    implementations.wrapper = wrapper
    return cast(_Function, make_decorator(function, wrapper))


def overload(function: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Makes the decorated function the implementation for arguments of its annotated types.

    `function` is a `@dispatchable` function, or an operation that converted code dispatches on.
    """
    implementations = next(filter(None, map(_implementations_of, unwrap(function)[0])), None)
    if implementations is None and not any(function is known for known in OPERATIONS):
        names = ", ".join(
            known.__name__ if known.__module__ == "builtins" else f"operator.{known.__name__}"
            for known in OPERATIONS
        )
        raise TypeError(
            f"{name_of(function)} cannot be overloaded: @overload(...) takes a @dispatchable "
            f"function, or one of {names}"
        )

    def register(implementation: _Function) -> _Function:
        is_descriptor = isinstance(implementation, classmethod | staticmethod)
        callee = cast(Any, implementation).__func__ if is_descriptor else implementation
        if not callable(callee):
            raise TypeError(f"an overload of {name_of(function)} must be callable, not {callee!r}")
        if implementations is None:
            overload_operation(function, callee)
        else:
            implementations.add(callee)
        return implementation

    return register


def resolver_of(function: object) -> Resolver | None:
    """For a `@dispatchable` function, what picks the implementation to pass a call on to."""
    implementations = _implementations_of(function)
    return None if implementations is None else implementations.resolve


def _implementations_of(function: object) -> _Implementations | None:
    if not isinstance(function, FunctionType):
        return None
    found: _Implementations | None = getattr(function, "_converter_implementations", None)
    # `functools.wraps` copies the attribute to wrappers that do more than dispatch.
    return found if found is not None and found.wrapper is function else None


def _is_async(function: Callable[..., Any]) -> bool:
    layers, target = unwrap(function)
    return any(map(inspect.iscoroutinefunction, [*layers, target]))


def _misfit(actual: inspect.Signature, expected: inspect.Signature) -> str | None:
    """Why some call would mean another thing to the overload than to the function, if any would."""
    for mine, theirs in zip_longest(actual.parameters.values(), expected.parameters.values()):
        if mine is None:
            return f"it lacks the parameter `{theirs.name}`"
        if theirs is None:
            return f"it has the extra parameter `{mine.name}`"
        is_named = theirs.kind in (theirs.POSITIONAL_OR_KEYWORD, theirs.KEYWORD_ONLY)
        if is_named and mine.name != theirs.name:
            return f"it has `{mine.name}` where the function has `{theirs.name}`"
        if mine.kind != theirs.kind:
            return f"`{mine.name}` must be {theirs.kind.description}, as in the function"
        # By `repr`, because `==` fails on NaNs and arrays, and takes 1 for True.
        if theirs.default is not theirs.empty and repr(mine.default) != repr(theirs.default):
            return f"`{mine.name}` must default to {theirs.default!r}, as in the function"
    return None
