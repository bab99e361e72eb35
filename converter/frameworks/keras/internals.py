"""Every private name of Keras that the plug-in uses."""

from __future__ import annotations

import sys
from typing import Any

#: The method with which a layer forgets its losses, at the start of each outermost call.
CLEAR_LOSSES = "_clear_losses"
_SCOPES = "keras.src.backend.common.stateless_scope"
_MASKS = "keras.src.backend.common.masking"


def is_supported() -> bool:
    """TensorFlow imports Keras unasked, so another version must not stop programs without it."""
    has_modules = _SCOPES in sys.modules and _MASKS in sys.modules
    return has_modules and hasattr(getattr(sys.modules["keras"], "Layer", None), CLEAR_LOSSES)


def sublayers(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def stateless_scope() -> Any:
    """The `keras.StatelessScope` that takes this thread's assignments, or None."""
    return sys.modules[_SCOPES].get_stateless_scope()


def stored_value(variable: Any) -> Any:
    """None while a model is being built."""
    return variable._value


def store_value(variable: Any, value: Any) -> None:
    variable._value = value


def mask_of(tensor: Any) -> Any:
    return sys.modules[_MASKS].get_keras_mask(tensor) if _MASKS in sys.modules else None


def set_mask(tensor: Any, mask: Any) -> None:
    sys.modules[_MASKS].set_keras_mask(tensor, mask)


def losses_of(layer: Any, scope: Any) -> list[Any]:
    if scope is None:
        return list(layer._losses)
    return [loss for loss in scope.losses if id(loss) in layer._loss_ids]


def set_losses(layer: Any, scope: Any, losses: list[Any]) -> None:
    if scope is None:
        layer._losses[:] = losses
    else:
        others = [loss for loss in scope.losses if id(loss) not in layer._loss_ids]
        scope.losses[:] = others + losses
        layer._loss_ids.clear()
        layer._loss_ids.update(map(id, losses))
