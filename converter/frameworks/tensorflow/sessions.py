"""Graphs for `tf.compat.v1.Session`, which runs only what the fetched tensors depend on."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from converter.errors import StagingError
from converter.frameworks.tensorflow import scopes
from converter.frameworks.tensorflow.values import types
from converter.frameworks.tensorflow.values.numbers import Number


def after_effects(result: Any) -> Any:
    """`result`, made to wait for the checks, prints and staged blocks of the call."""
    call = scopes.current()
    if not call.effects:
        return result
    leaves = tf.nest.flatten(result, expand_composites=True)
    with tf.control_dependencies(call.effects):
        waiting = [_waiting(leaf) for leaf in leaves]
    if all(new is old for new, old in zip(waiting, leaves, strict=True)):
        if call.has_users_checks:
            raise StagingError(
                "This function has a traced `assert` or `raise` and returns no tensor, so a "
                "Session would never run the check. Return a tensor, or use `tf.function`."
            )
        return result
    return tf.nest.pack_sequence_as(result, waiting, expand_composites=True)


def _waiting(leaf: Any) -> Any:
    if isinstance(leaf, tf.Operation):
        return tf.group(leaf)
    if type(leaf) is Number or isinstance(leaf, tf.Tensor):
        return types.lift(tf.identity(types.lower(leaf)), types.type_of(leaf))
    return leaf
