"""Tells the log of what Keras's own code changes: variables, seeds, metrics and losses.

These writes happen deep inside layers and optimizers, which run unconverted. So for the length of
a traced call, the few methods that they all go through are wrapped.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import keras
import numpy as np

from converter.frameworks.keras import internals
from converter.frameworks.layers import patched
from converter.runtime.core.session import state
from converter.state import log
from converter.state.places import Contents, Owner

#: A layer's loss on the paths that add none.
_NO_LOSS = 0.0


class _InScope(Owner):
    """What belongs to `subject`, and is kept in the stateless scope if there is one."""

    def __init__(self, subject: Any) -> None:
        self.subject, self.scope = subject, internals.stateless_scope()
        super().__init__(subject if self.scope is None else self.scope)

    @property
    def identity(self) -> Hashable:
        return id(self.subject), id(self.scope), type(self).__name__


class _Value(_InScope):
    def read(self) -> Contents:
        variable = self.subject
        value = None if self.scope is None else self.scope.get_current_value(variable)
        return {None: internals.stored_value(variable) if value is None else value}

    def write(self, key: Any, value: Any) -> None:
        if self.scope is None:
            internals.store_value(self.subject, value)
        else:
            self.scope.add_update((self.subject, value))

    def label(self, path: str, key: Any) -> str:
        return str(self.subject.path)


class _Losses(_InScope):
    def read(self) -> Contents:
        return dict(enumerate(internals.losses_of(self.subject, self.scope)))

    def get(self, key: Any) -> Any:
        """A loss from before this call may belong to a trace that has ended."""
        loss = self.read().get(key)
        return loss if id(loss) in _losses_of_this_call() else _NO_LOSS

    def write(self, key: Any, value: Any) -> None:
        _losses_of_this_call()[id(value)] = value
        losses = sorted((self.read() | {key: value}).items())
        kept = [loss for _, loss in losses if loss is not _NO_LOSS]
        internals.set_losses(self.subject, self.scope, kept)

    def label(self, path: str, key: Any) -> str:
        return f"{self.subject.name}.losses[{key}]"


def _losses_of_this_call() -> dict[int, Any]:
    return state.session.table(_losses_of_this_call, dict)


def _assign(method: Callable[..., Any], variable: Any, *args: Any, **kwargs: Any) -> Any:
    value = _Value(variable)
    # TensorFlow and PyTorch record a write to a variable's own memory, as they do any other.
    if log.block() and (value.scope is not None or keras.backend.backend() == "jax"):
        if value.get(None) is None:  # The model is being built, and only shapes matter.
            value.write(None, np.zeros(variable.shape, variable.dtype))
        log.will_write(value, None)
    return method(variable, *args, **kwargs)


def _add_loss(method: Callable[..., Any], layer: Any, loss: Any) -> None:
    """In a staged block their number would be traced, so they are added to the first."""
    losses = _Losses(layer)
    before = losses.read()
    method(layer, loss)
    added = list(losses.read().values())[len(before) :]
    _losses_of_this_call().update((id(each), each) for each in added)
    if log.block() and added:
        internals.set_losses(layer, losses.scope, list(before.values()))
        log.will_write(losses, 0)
        parts = [part for part in (losses.get(0), *added) if part is not _NO_LOSS]
        losses.write(0, functools.reduce(keras.ops.add, map(keras.ops.sum, parts)))


def _clear_losses(method: Callable[..., Any], layer: Any) -> None:
    losses = _Losses(layer)
    for position in losses.read() if log.block() else ():
        log.will_write(losses, position)
    method(layer)


def _make_scope(method: Callable[..., Any], scope: Any, *args: Any, **kwargs: Any) -> None:
    method(log.made(scope), *args, **kwargs)


def logging_writes() -> contextlib.AbstractContextManager[None]:
    """Every thread sees the wrappers, and they pass on the calls of those that are not tracing."""
    wrappers: list[tuple[type, str, Callable[..., Any]]] = [
        (keras.Variable, "assign", _assign),
        (keras.Layer, "add_loss", _add_loss),
        (keras.Layer, internals.CLEAR_LOSSES, _clear_losses),
        (keras.StatelessScope, "__init__", _make_scope),
    ]
    return patched((kind, name, _wrap(getattr(kind, name), by)) for kind, name, by in wrappers)


def _wrap(method: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(method, *args, **kwargs) if log.journals() else method(*args, **kwargs)

    return wrapped
