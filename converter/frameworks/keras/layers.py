"""Calls a Keras layer with its `call` converted. Building, masks and casts are Keras's own."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from keras.layers import Lambda, Layer

from converter.frameworks.keras import internals
from converter.frameworks.layers import Convert, LayerMethods, Patches, private_names, twin_of
from converter.python import origins

_LAYER_NAMES = frozenset({"built", "build", "call"})
#: Keras's methods that run a layer's own `call`, and those that run only its children's.
_RUN_ITSELF = frozenset(
    "__call__ stateless_call symbolic_call train_step test_step predict_step".split()
)
_RUN_CHILDREN = ("call", "build")
#: What `fit`, `evaluate` and `predict` trace, and a model may override.
_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics")


def is_layer(value: Any) -> bool:
    return issubclass(type(value), Layer)


def is_from_keras(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("keras.")


def _with_converted_function(layer: Any, convert: Convert) -> Any:
    """A copy of a `Lambda` layer."""
    copy, function = object.__new__(type(layer)), layer.function
    is_users = type(function) is FunctionType and origins.library_of_function(function) is None
    vars(copy).update(vars(layer), function=convert(function) if is_users else function)
    return copy


class _Calls(LayerMethods):
    def patches(self, layer: Any, convert: Convert) -> Patches:
        if not (issubclass(type(layer), Lambda) and is_from_keras(type(layer).call)):
            return super().patches(layer, convert)
        return [(layer, MethodType(type(layer).call, _with_converted_function(layer, convert)))]


_CALLS = _Calls("call", internals.sublayers, is_from_keras)


def converted_call(layer: Any, convert: Convert) -> Callable[..., Any]:
    """What converted code calls in place of `layer`."""
    call = layer if is_from_keras(type(layer).__call__) else convert(layer.__call__)
    return _CALLS.around(_CALLS.patches(layer, convert), call)


def converted_method(method: MethodType, convert: Convert) -> Callable[..., Any] | None:
    """The same for a method of Keras's own, called directly or through `super()`."""
    layer = method.__self__
    if not is_layer(layer) or not is_from_keras(method):
        return None
    if method.__name__ in _RUN_CHILDREN:
        return _CALLS.around(_CALLS.patches_of_children(layer, convert), method)
    if method.__name__ in _RUN_ITSELF:
        return _CALLS.around(_CALLS.patches(layer, convert), method)
    return None


def _passing_to_children(layer: Any, convert: Convert) -> dict[str, Callable[..., Any]]:
    """The methods for the twin of a layer whose `call` is Keras's own."""
    kind = type(layer)

    def run(method: Callable[..., Any], twin: Any, /, *args: Any, **kwargs: Any) -> Any:
        if issubclass(type(layer), Lambda) and method is kind.call:
            twin = _with_converted_function(layer, convert)
        with _CALLS.installed(_CALLS.patches_of_children(layer, convert)):
            return method(twin, *args, **kwargs)

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return run(kind.call, self, *args, **kwargs)

    def symbolic_call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return run(kind.symbolic_call, self, *args, **kwargs)

    def build_and_call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.built:  # So `torch.compile` meets nothing of ours before the converted `call`.
            return kind.__call__(self, *args, **kwargs)
        return run(kind.__call__, self, *args, **kwargs)

    vars(call)["__signature__"] = inspect.signature(kind.call)
    return {"call": call, "symbolic_call": symbolic_call, "__call__": build_and_call}


def converted_layer(layer: Any, convert: Convert) -> Callable[..., Any]:
    """A second layer with the same weights, sublayers and settings."""
    kind = type(layer)
    members = _passing_to_children(layer, convert) if is_from_keras(kind.call) else {}
    members["call"] = convert(members.get("call", kind.call))
    steps = {name: getattr(kind, name) for name in _STEPS if hasattr(kind, name)}
    members |= {name: convert(step) for name, step in steps.items() if not is_from_keras(step)}
    twin: Callable[..., Any] = twin_of(layer, members)
    return twin


def bookkeeping(value: Any) -> Callable[[str], bool] | None:
    """Whether an attribute of a layer is Keras's own, or is made by building the layer.

    A layer is built when it is first called, which may be in a staged block, and stays built.
    """
    if not is_layer(value) or is_from_keras(type(value)):
        return None
    own = private_names(type(value), ("keras.", "tensorflow.", "torch."))
    keras_names, was_built = own | _LAYER_NAMES, value.built
    assigned = {name for name, held in vars(value).items() if held is not None}
    return lambda name: (
        name in keras_names or not was_built and value.built and name not in assigned
    )
