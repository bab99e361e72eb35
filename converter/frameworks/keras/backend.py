"""What the runtime asks about Keras's objects."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.frameworks.keras import internals, layers, state


class KerasBackend(Backend):
    """It has no values and stages nothing: the framework that Keras runs on does that."""

    name = "Keras"

    bookkeeping = staticmethod(layers.bookkeeping)
    around_call = staticmethod(state.logging_writes)

    def is_tracing(self) -> bool:
        return False

    def state_of(self, value: Any) -> Values | None:
        return internals.sublayers(value) if layers.is_layer(value) else None

    def convert_object(
        self, callee: Any, convert: Callable[[Any], Any], explicit: bool
    ) -> Callable[..., Any] | None:
        if type(callee) is MethodType:
            return layers.converted_method(callee, convert)
        if layers.is_layer(callee):
            return (layers.converted_layer if explicit else layers.converted_call)(callee, convert)
        return None
