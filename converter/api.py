"""`convert`, and the functions that go with it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any, Literal, TypeVar, cast, overload

from converter.backends.protocol import Backend
from converter.conversion import cache, listing, switch
from converter.conversion.cache import Role
from converter.conversion.callees import Callees
from converter.decorators import Decorator, make_decorator, unwrap
from converter.errors import is_generated
from converter.options import DEFAULT, Options
from converter.pyct.errors import ConversionError
from converter.python import callables, function_holders, origins
from converter.runtime.library import numba
from converter.transformers.base import Base

T = TypeVar("T")
_ENTRY = Role(is_entry=True)
_NOT_GIVEN: Any = object()


@overload
def convert(target: T, /, **options: Any) -> T: ...
@overload
def convert(**options: Any) -> Callable[[T], T]: ...
def convert(  # type: ignore[misc]
    target: Any = _NOT_GIVEN,
    /,
    *,
    recursive: bool = True,
    passes: Iterable[type[Base]] = (),
    strict: bool = False,
    checks: bool | Literal["all"] = True,
    backends: Iterable[Backend | type[Backend]] = (),
    include: Iterable[str | ModuleType] = (),
    exclude: Iterable[str | ModuleType] = (),
    numpy: bool | Literal["32-bit"] = False,
    capacity: int | None = None,
) -> Any:
    """Convert a function, so that its control flow is staged when it meets traced values.

    Use it as `@convert`, as `@convert(...)`, or as `convert(f, ...)`.

    recursive: also convert callees, when they are first called.
    passes: subclasses of `Base`, which run before the built-in passes.
    strict: a callee that has source and cannot be converted is an error, not a warning.
    checks: `assert` and `raise` under a traced condition become errors at run time. With "all",
        so do a framework array's indices, integer overflow, division by zero and math domains.
    backends: back ends for this function and its callees, ahead of the registered ones.
    include, exclude: modules whose functions are, or are not, converted as callees.
    numpy: the arguments mean NumPy arrays and Python numbers. On JAX that needs `jax_enable_x64`,
        unless it is "32-bit", which takes narrow types and checks their integers for overflow.
    capacity: the most items, or levels of recursion, where no bound is known.
    """
    options = Options.checked(
        recursive=recursive,
        passes=passes,
        strict=strict,
        checks=checks,
        backends=backends,
        include=include,
        exclude=exclude,
        numpy=numpy,
        capacity=capacity,
    )
    if target is _NOT_GIVEN:
        return functools.partial(convert_with, options=options)
    return convert_with(target, options)


convert.__module__ = "converter"  # Pickles name it, and only this name is public.


def convert_with(target: Any, options: Options) -> Any:
    """Pickles of the first release name this function, in this module."""
    if switch.is_enabled():
        return convert_for(target, Callees.of(options))
    name = getattr(target, "__qualname__", type(target).__qualname__)
    cache.logger.info("skipped: %s: %s is set.", name, switch.VARIABLE)
    return target


def convert_for(target: Any, callees: Callees) -> Any:
    again = functools.partial(convert_for, callees=callees)
    if type(target) is FunctionType:
        return _convert_function(target, callees)
    if isinstance(target, MethodType):
        if origins.library_of(getattr(target, "__module__", None), None) in origins.FRAMEWORKS:
            return make_decorator(target, again(_calling(target)))
        return MethodType(again(target.__func__), target.__self__)
    if function_holders.functions_in(target):
        return function_holders.replacing(target, again)
    if callable(target) and not isinstance(target, type):
        return _convert_object(target, callees)
    remedy = (
        "Convert its methods, or a function that calls it."
        if isinstance(target, type)
        else "Pass a function."
    )
    raise ConversionError(f"Cannot convert {target!r}: it is not a function. {remedy}")


def _calling(method: Callable[..., Any]) -> FunctionType:
    """For what is worth converting only as a callee: Flax's `apply`, or a Numba dispatcher."""

    def _(*args: Any, **kwargs: Any) -> Any:
        return method(*args, **kwargs)

    return cast(FunctionType, _)


def _convert_function(function: FunctionType, callees: Callees) -> FunctionType:
    if is_generated(function.__code__):
        original = original_of(function)
        if original is None or callees.options is DEFAULT or callees_of(function) is callees:
            return function
        function = original
    if origins.library_of_function(function) is not None:
        if rebuilt := callables.around_converted(
            function, lambda inner: convert_for(inner, callees)
        ):
            return rebuilt
    converted = cache.convert_function(function, callees, _ENTRY)
    attributes = vars(converted)
    if "__wrapped__" in attributes and "__signature__" not in attributes:
        # `getfullargspec` does not follow `__wrapped__`.
        attributes["__signature__"] = inspect.signature(function)
    attributes["__wrapped__"] = function
    # TensorFlow's AutoGraph would read the original source again, and run that.
    attributes["autograph_info__"] = None
    return converted


def original_of(converted: FunctionType) -> FunctionType | None:
    """None for a function that was defined inside converted code."""
    original = vars(converted).get("__wrapped__")
    if type(original) is not FunctionType:
        return None
    codes = original.__code__, converted.__code__
    is_same = len({(code.co_filename, code.co_firstlineno, code.co_name) for code in codes}) == 1
    return original if is_same else None


def callees_of(converted: FunctionType) -> Callees | None:
    return cast(Callees, runtime.callees) if (runtime := cache.runtime_of(converted)) else None


def _convert_object(target: Any, callees: Callees) -> Any:
    if isinstance(target, ConvertedObject):
        again = _convert_function(target._method, callees)
        return target if again is target._method else ConvertedObject(target.__wrapped__, again)
    converted = callees.by_backend(target, lambda inner: convert_for(inner, callees), explicit=True)
    if converted is not None:
        return converted
    if numba.is_compiled(target):
        return make_decorator(target, _convert_function(_calling(target), callees))
    wrapped = getattr(target, "__dict__", {}).get("__wrapped__")
    if wrapped is not None and origins.library_of_class(type(target)) is not None:
        return _convert_inside(target, wrapped, callees)
    method = callables.special_method(type(target), "__call__")
    if type(method) is not FunctionType:
        raise ConversionError(
            f"Cannot convert {target!r}: it is not written in Python, so it has no source. "
            "Convert a Python function that calls it."
        )
    return ConvertedObject(target, _convert_function(method, callees))


def _convert_inside(wrapper: Any, wrapped: Any, callees: Callees) -> Any:
    """A copy of a library's wrapper object, around the converted target."""
    holders = [name for name, value in vars(wrapper).items() if value is wrapped]
    if type(callables.special_method(type(wrapper), "__call__")) is not FunctionType:
        raise ConversionError(
            f"Cannot convert {wrapper!r}: its decorator is not written in Python, so the function "
            "inside cannot be replaced. Put `@convert` below that decorator."
        )
    rebuilt = object.__new__(type(wrapper))
    vars(rebuilt).update(vars(wrapper), **dict.fromkeys(holders, convert_for(wrapped, callees)))
    return rebuilt


class ConvertedObject(Decorator):
    """A callable object whose `__call__` is converted. Its attributes are the object's."""

    def __init__(self, target: Any, method: FunctionType) -> None:
        super().__init__(target)
        self._method = method

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(convert, **options_of(self).as_keywords()), (self.__wrapped__,)

    @callables.no_stack_level
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._method(self.__wrapped__, *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = hasattr(type(self.__wrapped__), "__get__")
        return super().__get__(instance, owner) if binds else self

    def __getattr__(self, name: str) -> Any:
        if "_method" not in vars(self) or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_method" in vars(self):
            setattr(self.__wrapped__, name, value)
        else:
            super().__setattr__(name, value)


def _converted_functions(target: Any) -> list[FunctionType]:
    if functions := function_holders.functions_in(target):
        return [f for function in functions for f in _converted_functions(function)]
    if isinstance(target, ConvertedObject):
        return [target._method]
    decorators, inner = unwrap(target)
    layers = [getattr(layer, "__func__", layer) for layer in (*decorators, inner)]
    return [f for f in layers if type(f) is FunctionType and is_generated(f.__code__)]


def is_converted(target: Any) -> bool:
    """Whether calling `target` runs converted code, under any decorators."""
    return bool(_converted_in(target))


def options_of(target: Any) -> Options:
    """The options that `target` was converted with, or else the default ones."""
    callees = next(filter(None, map(callees_of, _converted_in(target))), None)
    return callees.options if callees else DEFAULT


def _converted_in(target: Any) -> list[FunctionType]:
    """Its own converted functions, or those that calling a PyTorch module or Keras layer runs."""
    if functions := _converted_functions(target):
        return functions
    own = getattr(target, "__dict__", {})
    methods = [own.get(name) or getattr(type(target), name, None) for name in ("forward", "call")]
    return [f for method in methods if method for f in _converted_functions(method)]


def to_code(target: Any, /, **options: Any) -> str:
    """The source that `convert(target, **options)` generates: the staging form, then its blocks."""
    return source_with(target, Options.checked(**options))


def source_with(target: Any, options: Options) -> str:
    function = _converted_in(convert_for(target, Callees.of(options)))[0]
    original, callees = original_of(function), callees_of(function)
    if original is None:
        return listing.of_nested(function)
    unit = cache.unit_of(original, callees or Callees.of(options), _ENTRY)
    return listing.render(unit)
