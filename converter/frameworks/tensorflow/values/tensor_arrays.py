"""`tf.TensorArray`, whose writes change it in place eagerly, and give a new one in a graph.

A write whose result is dropped would be lost, so it changes the array in place in a graph too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

import tensorflow as tf

from converter.backends.values import Values
from converter.frameworks.tensorflow import internals
from converter.python import stack
from converter.runtime.core import precedence
from converter.runtime.core.session import state
from converter.runtime.values.kinds import Builder
from converter.runtime.values.merging.merge import Join
from converter.state import log
from converter.state.markers import UNNEEDED
from converter.state.places import Contents, Owner

_WRITES = ("write", "scatter", "unstack", "split")


class _Flow(Owner):
    """The tensor that stands for an array's contents."""

    def read(self) -> Contents:
        return {None: self.target.flow}

    def write(self, key: Any, value: Any) -> None:
        internals.set_flow(self.target, value)

    def label(self, path: str, key: Any) -> str:
        return path


def _is_array(value: Any) -> bool:
    return issubclass(type(value), tf.TensorArray)


def flatten(value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
    if not _is_array(value):
        return None
    return [value.flow], _structure(value), lambda flows: _with_flow(value, *flows)


def _structure(array: Any) -> Hashable:
    return array.dtype, bool(array.dynamic_size)


def _with_flow(array: Any, flow: Any) -> Any:
    return log.made(internals.with_flow(array, flow))


@precedence.MERGERS.add("TensorFlow's tensor arrays")
def _merged(join: Join, values: tuple[Any, ...], label: str) -> Builder | None:
    """An array that a path has written in place is merged as it was on that path."""
    real = [value for value in values if value is not UNNEEDED]
    if not all(map(_is_array, real)) or len(set(map(_structure, real))) > 1:
        return None
    flows = [
        value if value is UNNEEDED else changes.contents_of(_Flow(value))[None]
        for value, changes in zip(values, join.changes, strict=True)
    ]
    flow = join.part(flows, label)
    return lambda filled: _with_flow(real[0], flow(filled))


def replacement_of(callee: Any) -> Callable[..., Any] | None:
    is_ours = type(callee) is MethodType and _is_array(callee.__self__)
    is_write = is_ours and any(callee == getattr(callee.__self__, name) for name in _WRITES)
    return functools.partial(_write, callee) if is_write else None


def _sources() -> dict[int, tuple[Any, Any]]:
    """By the id of each write's result: that result, and the array that it was written to."""
    return state.session.table(_sources, dict)


def _write(method: MethodType, /, *args: Any, **kwargs: Any) -> Any:
    array: Any = method.__self__
    result = log.made(method(*args, **kwargs))
    if not stack.drops_result(next(stack.generated_frames())):
        _sources()[id(result)] = result, array
        return result
    getattr(result, "mark_used", bool)()  # Outside a function, TensorFlow would log an error.
    while array is not None:  # Eagerly, all the arrays of a chain of writes are one object.
        log.will_write(_Flow(array), None)
        internals.set_flow(array, result.flow)
        _, array = _sources().get(id(array), (None, None))
    return result
