"""Calls a Keras layer with its `call` converted. Building, masks and casts are Keras's own."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

from converter.backends.keras import internals
from converter.backends.layers import Convert, LayerMethods, Patches, private_names, twin_of

_LAYER_NAMES = frozenset({"built", "build", "call"})
#: Keras's methods that run a layer's own `call`, and those that run only its children's.
_RUN_ITSELF = frozenset(
    "__call__ stateless_call symbolic_call train_step test_step predict_step".split()
)
_RUN_CHILDREN = ("call", "build")
#: What `fit`, `evaluate` and `predict` trace, and a model may override.
_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics")


def _is_instance(value: Any, name: str) -> bool:
    kind = getattr(getattr(sys.modules.get("keras"), "layers", None), name, None)
    return kind is not None and issubclass(type(value), kind)


def is_layer(value: Any) -> bool:
    return _is_instance(value, "Layer")


def is_from_keras(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("keras.")


class _Calls(LayerMethods):
    def patches(self, layer: Any, convert: Convert) -> Patches:
        if not (_is_instance(layer, "Lambda") and is_from_keras(type(layer).call)):
            return super().patches(layer, convert)
        stand_in = object.__new__(type(layer))
        vars(stand_in).update(vars(layer), function=convert(layer.function))
        return [(layer, MethodType(type(layer).call, stand_in))]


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


def converted_layer(layer: Any, convert: Convert) -> Callable[..., Any]:
    """A second layer with the same weights, sublayers and settings."""
    kind = type(layer)

    def with_patches(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if _is_instance(self, "Lambda") and method is kind.call:
                return _CALLS.patches(layer, convert)[0][1](*args, **kwargs)
            with _CALLS.installed(_CALLS.patches_of_children(self, convert)):
                return method(self, *args, **kwargs)

        return functools.wraps(method, assigned=["__doc__"])(call)

    members: dict[str, Any] = {"call": kind.call}
    if is_from_keras(kind.call):  # `__call__` builds the layer, which may call its children too.
        members = {name: with_patches(getattr(kind, name)) for name in ("call", "__call__")}
    members["call"] = convert(members["call"])
    steps = {name: getattr(kind, name) for name in _STEPS if hasattr(kind, name)}
    members |= {name: convert(step) for name, step in steps.items() if not is_from_keras(step)}
    twin: Callable[..., Any] = twin_of(layer, members)
    return twin


def bookkeeping(layer: Any) -> Callable[[str], bool] | None:
    """Whether an attribute of a layer is Keras's own, or is made by building the layer.

    A layer is built when it is first called, which may be in a staged block, and stays built.
    """
    if not is_layer(layer) or is_from_keras(type(layer)):
        return None
    own = private_names(type(layer), ("keras.", "tensorflow.", "torch."))
    keras_names, was_built = own | _LAYER_NAMES, layer.built
    assigned = {name for name, value in vars(layer).items() if value is not None}
    return lambda name: (
        name in keras_names or not was_built and layer.built and name not in assigned
    )
