"""Every private name of Keras that the plug-in uses."""

from __future__ import annotations

from typing import Any

from keras import Layer
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.common.stateless_scope import get_stateless_scope

#: The method with which a layer forgets its losses, at the start of each outermost call.
CLEAR_LOSSES: str = Layer._clear_losses.__name__

#: The `keras.StatelessScope` that takes this thread's assignments, or None.
stateless_scope = get_stateless_scope
mask_of, set_mask = get_keras_mask, set_keras_mask


def sublayers(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def stored_value(variable: Any) -> Any:
    """None while a model is being built."""
    return variable._value


def store_value(variable: Any, value: Any) -> None:
    variable._value = value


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
