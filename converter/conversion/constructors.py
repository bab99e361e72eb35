"""Calling a class, with the methods that make an instance converted."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from converter.conversion import cache
from converter.conversion.cache import Role
from converter.pyct.errors import ConversionError
from converter.python.callables import no_stack_level, special_method
from converter.python.names import any_names_in
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import special_methods
from converter.state import log
from converter.transformers.forms.constructors import ReturnSelfTransformer, Unsuitable

Convert = Callable[[FunctionType, Runtime], FunctionType | None]
_RETURNING_SELF = Role(first_passes=(ReturnSelfTransformer,))


def constructor(kind: type, convert: Convert, runtime: Runtime) -> Any:
    """What to call, once, instead of a class whose metaclass leaves calls to `type`."""
    new, init = special_method(kind, "__new__"), special_method(kind, "__init__")
    if new is type.__new__:
        return kind  # It would take the new class's `__module__` from a frame of ours.
    if new is object.__new__ and special_method(kind, "__del__") is None:
        if type(init) is not FunctionType or kind.__flags__ & inspect.TPFLAGS_IS_ABSTRACT:
            return kind
        if not convert(init, runtime):
            return _with_post_init(kind, init, convert, runtime)
        try:
            # It returns the instance, so that no frame of ours stands between it and its caller.
            is_staging = state.scope_depth > 0
            function = cache.convert_function(init, runtime.callees, _RETURNING_SELF, is_staging)
            return MethodType(function, log.made(object.__new__(kind)))
        except (Unsuitable, ConversionError):
            pass
    methods = [m.__func__ if type(m) is staticmethod else m for m in (new, init)]
    if any(type(m) is FunctionType and convert(m, runtime) for m in methods):
        return functools.partial(_construct, kind, runtime)
    return kind


@no_stack_level
def _construct(kind: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """What `type.__call__` does."""
    instance = runtime.call(kind.__new__)(kind, *args, **kwargs)
    if type.__subclasscheck__(kind, type(instance)):
        init: Any = special_methods.bound(runtime, instance, "__init__")
        if (result := init(*args, **kwargs)) is not None:
            raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def _with_post_init(kind: type, init: FunctionType, convert: Convert, runtime: Runtime) -> Any:
    """A dataclass's `__init__` has no source, so its call of `__post_init__` is not converted."""
    post_init = special_method(kind, "__post_init__")
    if type(post_init) is not FunctionType or "__post_init__" not in any_names_in(init.__code__):
        return kind
    if special_method(kind, "__dataclass_fields__") is None or not kind.__dictoffset__:
        return kind
    converted = convert(post_init, runtime)
    return functools.partial(_construct_dataclass, kind, init, converted) if converted else kind


@no_stack_level
def _construct_dataclass(kind: Any, init: Any, post_init: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = log.made(object.__new__(kind))
    attributes = object.__getattribute__(instance, "__dict__")

    def once(*given: Any) -> None:
        del attributes["__post_init__"]
        post_init(instance, *given)

    attributes["__post_init__"] = once
    init(instance, *args, **kwargs)
    return instance
