"""The user's special methods, which Python would call with no call for us to see."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from converter.backends.protocol import Backend
from converter.python import origins
from converter.python.callables import special_method
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import handed_numbers


def is_users(runtime: Runtime, kind: type, name: str) -> bool:
    """Whether the class has this method, in Python that we convert or watch."""
    if not kind.__flags__ & origins.HEAP_TYPE:
        return False
    method = special_method(kind, name)
    if type(method) is not FunctionType or issubclass(kind, Backend):
        return False
    is_owned = any(backend.owns(kind) for backend in runtime.backends.all())
    return not is_owned and is_followed(runtime, method)


def is_followed(runtime: Runtime, function: object) -> bool:
    """Whether the runtime must make the call of it that Python would make unseen."""
    if type(function) is FunctionType and origins.library_of_function(function) == "scipy":
        return True
    return runtime.callees.converts(function, runtime) or handed_numbers.is_watched(function)


def bound(runtime: Runtime, value: Any, name: str) -> Callable[..., Any] | None:
    """What to call for a special method, looked up as Python does: on the class."""
    method = special_method(type(value), name)
    if method is None:
        return None
    if bind := special_method(type(method), "__get__"):
        method = bind(method, value, type(value))
    staged: Callable[..., Any] = runtime.call(method)
    return staged


def converted(runtime: Runtime, value: Any, name: str) -> Callable[..., Any] | None:
    """The same, if the method is the user's."""
    return bound(runtime, value, name) if is_users(runtime, type(value), name) else None
