"""Calls a Keras layer with its `call` converted. Building, masks and casts are Keras's own."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import types
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from converter.backends.tensorflow import internals

Convert = Callable[[Any], Any]

_LAYER_NAMES = frozenset({"built", "build", "call"})

_lock = threading.Lock()
_users: Counter[int] = Counter()
_hidden: dict[int, Any] = {}


def is_layer(value: Any) -> bool:
    layers = getattr(sys.modules.get("keras"), "layers", None)
    return layers is not None and issubclass(type(value), layers.Layer)


def is_from_keras(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("keras.")


def converted_call(layer: Any, convert: Convert) -> Callable[..., Any]:
    """What converted code calls in place of `layer`."""
    call = layer if is_from_keras(type(layer).__call__) else convert(layer.__call__)
    calls = list(_calls(layer, convert))
    return functools.partial(_call_with, calls, call) if calls else call


def converted_method(method: Any, convert: Convert) -> Callable[..., Any] | None:
    """The same for Keras's own `call` or `__call__`, called directly or through `super()`."""
    if type(method) is not types.MethodType or not is_layer(method.__self__):
        return None
    if not is_from_keras(method) or method.__name__ not in ("call", "__call__"):
        return None
    find = _calls_of_children if method.__name__ == "call" else _calls
    return functools.partial(_call_with, list(find(method.__self__, convert)), method)


def _calls(layer: Any, convert: Convert) -> Iterator[tuple[Any, Any]]:
    call = layer.call
    if is_from_keras(call):  # Such as `Sequential`'s: it calls its children without us.
        yield from _calls_of_children(layer, convert)
    elif (converted := convert(call)) != call or id(layer) in _users:
        yield layer, converted


def _calls_of_children(layer: Any, convert: Convert) -> Iterator[tuple[Any, Any]]:
    for child in internals.sublayers(layer):
        yield from _calls(child, convert)


def _call_with(calls: list[tuple[Any, Any]], call: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _installed(calls):
        return call(*args, **kwargs)


@contextlib.contextmanager
def _installed(calls: list[tuple[Any, Any]]) -> Iterator[None]:
    """`Layer.__call__` looks up `self.call`, so that is ours until the last such call ends."""
    with _lock:
        for layer, call in calls:
            _users[id(layer)] += 1
            if _users[id(layer)] == 1:
                _hidden[id(layer)] = vars(layer).get("call")
                vars(layer)["call"] = call
    try:
        yield
    finally:
        with _lock:
            for layer, _ in calls:
                _users[id(layer)] -= 1
                if not _users[id(layer)]:
                    del _users[id(layer)], vars(layer)["call"]
                    if (own := _hidden.pop(id(layer))) is not None:
                        vars(layer)["call"] = own


def converted_layer(layer: Any, convert: Convert) -> Callable[..., Any]:
    """A second layer with the same weights, sublayers and settings."""
    kind = type(layer)

    def with_converted_children(method: Any) -> Any:
        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            calls = list(_calls_of_children(self, convert))
            return _call_with(calls, method, self, *args, **kwargs)

        return functools.wraps(method, assigned=["__doc__"])(call)

    members = {"call": kind.call}
    if is_from_keras(kind.call):  # `__call__` builds the layer, which may call its children too.
        members = {n: with_converted_children(getattr(kind, n)) for n in ("call", "__call__")}
    members |= {"call": convert(members["call"]), "__module__": kind.__module__}
    subclass = types.new_class(kind.__name__, (kind,), {}, lambda n: n.update(members))
    twin: Callable[..., Any] = object.__new__(subclass)
    object.__setattr__(twin, "__dict__", vars(layer))
    return twin


def bookkeeping(layer: Any) -> Callable[[str], bool] | None:
    """Whether an attribute of a layer or module is the framework's own, or is made by building it.

    A layer is built when it is first called, which may be in a staged block, and stays built.
    """
    if tf.Module in type(layer).__mro__ and not is_layer(layer):
        return _frameworks_names(type(layer)).__contains__
    if not is_layer(layer) or is_from_keras(type(layer)):
        return None
    keras_names, was_built = _frameworks_names(type(layer)) | _LAYER_NAMES, layer.built
    assigned = {name for name, value in vars(layer).items() if value is not None}
    return lambda name: (
        name in keras_names or not was_built and layer.built and name not in assigned
    )


def _frameworks_names(kind: type) -> frozenset[str]:
    return frozenset[str]().union(
        *(_private_names(base) for base in kind.__mro__ if _is_from_a_framework(base))
    )


def _is_from_a_framework(kind: type) -> bool:
    return is_from_keras(kind) or kind.__module__.startswith("tensorflow.")


@functools.cache
def _private_names(kind: type) -> frozenset[str]:
    members = [getattr(m, "fset", None) or getattr(m, "__func__", m) for m in vars(kind).values()]
    members += [getattr(member, "__wrapped__", None) for member in members]
    pending, names = [m.__code__ for m in members if type(m) is types.FunctionType], set[str]()
    while pending:
        names.update((code := pending.pop()).co_names)
        pending += [constant for constant in code.co_consts if type(constant) is types.CodeType]
    return frozenset(name for name in names if name.startswith("_")) - {internals.LOSSES}
