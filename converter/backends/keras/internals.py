"""Every private name of Keras that the plug-in uses."""

from __future__ import annotations

from typing import Any

#: The one private attribute of a layer that users change, through `add_loss`.
LOSSES = "_losses"


def sublayers(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))
