"""Decorators that `inspect` and other tools can see through."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, SupportsIndex, TypeVar

__all__ = ["Decorator", "make_decorator", "unwrap"]

_Wrapper = TypeVar("_Wrapper", bound=Callable[..., Any])


def make_decorator(
    target: Callable[..., Any],
    wrapper: _Wrapper,
    *,
    name: str | None = None,
    doc: str | None = None,
    signature: inspect.Signature | None = None,
) -> _Wrapper:
    """Makes `wrapper` report the name, docstring, signature and source of `target`; returns it.

    `name`, `doc` and `signature` replace what would be taken from `target`.
    """
    for role, value in (("target", target), ("wrapper", wrapper)):
        if not callable(value):
            raise TypeError(f"the {role} of a decorator must be callable, not {value!r}")
    if not hasattr(wrapper, "__dict__") or isinstance(wrapper, MethodType):
        raise TypeError(f"the wrapper {wrapper!r} takes no attributes: call it from a function")
    if signature is not None and not isinstance(signature, inspect.Signature):
        raise TypeError(f"signature must be an inspect.Signature, not {signature!r}")
    layers, innermost = unwrap(target)
    if any(wrapper is layer for layer in (*layers, innermost)):
        raise ValueError(f"{wrapper!r} cannot wrap itself: that would be a cycle")

    if signature is None:
        with contextlib.suppress(ValueError):  # Some builtins have none.
            signature = signature_of(target)
    functools.update_wrapper(wrapper, target, updated=())
    # A function's attributes are marks, such as `abstractmethod`'s. An object's are live state.
    function = target.__func__ if isinstance(target, MethodType) else target
    if isinstance(function, FunctionType):
        for key, value in vars(function).items():
            if not hasattr(wrapper, key):
                setattr(wrapper, key, value)
    if signature is not None:
        # `getfullargspec` ignores `__wrapped__`, but reads this.
        wrapper.__signature__ = signature  # type: ignore[attr-defined]
    if name is None and not hasattr(wrapper, "__name__"):
        name = type(target).__name__
    if name is not None:
        scope, dot, _ = getattr(target, "__qualname__", "").rpartition(".")
        wrapper.__name__, wrapper.__qualname__ = name, scope + dot + name
    if doc is not None:
        wrapper.__doc__ = doc
    return wrapper


class Decorator:
    """Base class of wrappers that have state. Override `__call__`; the target is `__wrapped__`.

    In a class body an instance binds as its target would: as a method, or as a class or static
    method when it is placed above `@classmethod` or `@staticmethod`.
    """

    __wrapped__: Callable[..., Any]
    __name__: str
    __qualname__: str

    def __init__(
        self,
        target: Callable[..., Any] | classmethod[Any, ..., Any],
        *,
        name: str | None = None,
        doc: str | None = None,
        signature: inspect.Signature | None = None,
    ) -> None:
        if isinstance(target, Decorator):
            self.__binds_to: str = target.__binds_to
        elif isinstance(target, staticmethod | MethodType | BuiltinFunctionType):
            self.__binds_to = "nothing"
        else:
            self.__binds_to = "class" if isinstance(target, classmethod) else "instance"
        if isinstance(target, classmethod | staticmethod):
            target = target.__func__
        make_decorator(target, self, name=name, doc=doc, signature=signature)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if self.__binds_to == "class":
            return MethodType(self, type(instance) if owner is None else owner)
        if instance is None or self.__binds_to == "nothing":
            return self
        return MethodType(self, instance)

    def _is_found_by_name(self) -> bool:
        found: object = sys.modules.get(self.__module__)
        for part in self.__qualname__.split("."):
            found = getattr(found, part, None)
        return found is self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Where the decorator took its target's name, pickle could not find the target.
        return self.__qualname__ if self._is_found_by_name() else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        if "__wrapped__" not in vars(self):
            return super().__repr__()
        return f"<{type(self).__name__} of {self.__wrapped__!r}>"


def unwrap(obj: Any) -> tuple[list[Any], Any]:
    """Returns the wrappers around a callable, outermost first, and the callable inside them.

    A bound method stands for its function, and is not itself listed.
    """
    decorators: list[Any] = []
    seen: set[int] = set()
    while True:
        while isinstance(obj, MethodType):
            obj = obj.__func__
        # On a class, `__wrapped__` describes the instances.
        if isinstance(obj, type) or not hasattr(obj, "__wrapped__"):
            return decorators, obj
        # The limit stops a proxy that makes up a new `__wrapped__` each time it is asked.
        if id(obj) in seen or len(seen) > sys.getrecursionlimit():
            name = getattr(decorators[0], "__qualname__", type(decorators[0]).__name__)
            raise ValueError(f"the wrappers of {name} form a cycle: `__wrapped__` never ends")
        seen.add(id(obj))
        decorators.append(obj)
        obj = obj.__wrapped__


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # An annotation may name something that is not defined yet.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
