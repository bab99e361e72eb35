"""Tells the log of what Keras's own code changes: variables, seeds, metrics and losses.

These writes happen deep inside layers and optimizers, which run unconverted. So for the length of
a traced call, the few methods that they all go through are wrapped.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from converter.frameworks.keras import internals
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
    keras, value = sys.modules["keras"], _Value(variable)
    # TensorFlow and PyTorch record a write to a variable's own memory, as they do any other.
    if log.block() and (value.scope is not None or keras.backend.backend() == "jax"):
        if value.get(None) is None:  # The model is being built, and only shapes matter.
            value.write(None, sys.modules["numpy"].zeros(variable.shape, variable.dtype))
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
        ops = sys.modules["keras"].ops
        losses.write(0, functools.reduce(ops.add, map(ops.sum, parts)))


def _clear_losses(method: Callable[..., Any], layer: Any) -> None:
    losses = _Losses(layer)
    for position in losses.read() if log.block() else ():
        log.will_write(losses, position)
    method(layer)


def _make_scope(method: Callable[..., Any], scope: Any, *args: Any, **kwargs: Any) -> None:
    method(log.made(scope), *args, **kwargs)


class _Wrapped:
    """Every thread sees the wrappers, and they pass on the calls of those that are not tracing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        keras = sys.modules["keras"]
        with self._lock:
            if not self._users:
                self._wrap(keras.Variable, "assign", _assign)
                self._wrap(keras.Layer, "add_loss", _add_loss)
                self._wrap(keras.Layer, internals.CLEAR_LOSSES, _clear_losses)
                self._wrap(keras.StatelessScope, "__init__", _make_scope)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()

    def _wrap(self, kind: type, name: str, wrapper: Callable[..., Any]) -> None:
        method = getattr(kind, name)

        @functools.wraps(method)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(method, *args, **kwargs) if log.journals() else method(*args, **kwargs)

        if name in vars(kind):
            self._undo.callback(setattr, kind, name, method)
        else:
            self._undo.callback(delattr, kind, name)
        setattr(kind, name, wrapped)


logging_writes = _Wrapped()
