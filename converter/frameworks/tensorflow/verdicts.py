"""Keeps a graph's checks when it goes on to TensorFlow Lite.

That converter deletes every `Assert`, and whatever no result needs. So whether the checks held is
also a value, which blocks hand outwards, and one result of the call is multiplied by
`lite.one_if` of it. TensorFlow's own optimiser folds that away.
"""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from converter.frameworks.tensorflow import lite
from converter.frameworks.tensorflow.values import types
from converter.frameworks.tensorflow.values.numbers import Number, rank_of
from converter.runtime.core.session import state


def _held() -> dict[object, list[Any]]:
    """By graph: scalars that are true unless a check has failed."""
    return state.session.table(_held, dict)


def hold(ok: Any) -> None:
    _held().setdefault(tf.compat.v1.get_default_graph(), []).append(ok)


def exist() -> bool:
    return bool(_held())


def taken() -> list[Any]:
    """One flag for the checks that the current graph has had so far, if it has had any."""
    flags = _held().get(tf.compat.v1.get_default_graph(), [])
    combined = [functools.reduce(tf.logical_and, flags)] if flags else []
    flags.clear()
    return combined


def gated(result: Any) -> Any:
    """The call's result. The tensor that was made last changes, since no other depends on it."""
    tensors = [leaf for leaf in _leaves(result) if _can_gate(leaf)] if exist() else []
    if not tensors or not (flags := taken()) or (one := lite.one_if(flags[0])) is None:
        return result
    made = {op: at for at, op in enumerate(one.graph.get_operations())}
    chosen = max(tensors, key=lambda leaf: made[types.lower(leaf).op])
    tensor = types.lower(chosen)
    multiply = tf.logical_and if tensor.dtype.is_bool else tf.multiply
    new = lite.compute(multiply, tensor, tf.cast(one, tensor.dtype))
    return _replaced(result, chosen, Number(new) if type(chosen) is Number else new)


def _leaves(nest: Any) -> list[Any]:
    if not (
        type(nest) in (tuple, list, dict) or isinstance(nest, tuple) and hasattr(nest, "_make")
    ):
        return [nest]
    return [
        leaf for item in (nest.values() if type(nest) is dict else nest) for leaf in _leaves(item)
    ]


def _can_gate(leaf: Any) -> bool:
    tensor = leaf.tensor if type(leaf) is Number else leaf
    if not tf.is_symbolic_tensor(tensor) or getattr(tensor, "_keras_mask", None) is not None:
        return False
    return tensor.graph is tf.compat.v1.get_default_graph() and 0 <= rank_of(tensor.dtype) <= 2


def _replaced(nest: Any, old: Any, new: Any) -> Any:
    """A list or a dict is changed in place, because it may have other holders."""
    if nest is old or not any(leaf is old for leaf in _leaves(nest)):
        return new if nest is old else nest
    if isinstance(nest, tuple):
        return getattr(nest, "_make", tuple)(_replaced(item, old, new) for item in nest)
    for key in list(nest) if type(nest) is dict else range(len(nest)):
        nest[key] = _replaced(nest[key], old, new)
    return nest
