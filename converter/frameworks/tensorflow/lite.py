"""Keeps the arithmetic of staged Python numbers within reach of TensorFlow Lite.

Lite can carry and cast a float64, but cannot compute with one, and nothing says while tracing that
a graph is meant for it. So each such operation is a choice by device. TensorFlow's optimiser folds
that to the exact operation, and Lite's converter, which has no device, to one that Lite can run.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from converter.frameworks.tensorflow import internals
from converter.python.stack import frames_from

Operation = Callable[..., Any]

_NAME = "python_number"
#: Datasets cannot be saved with a choice by device in them, and `vectorized_map` has no rule.
_NEVER_FOR_LITE = ("tensorflow.python.data.", "tensorflow.python.ops.parallel_for.")


def compute(operation: Operation, *tensors: Any) -> Any:
    """`operation(*tensors)`. It is part of a cache's key, so it must not be made for each call."""
    is_wide = any(tensor.dtype == tf.float64 for tensor in tensors)
    is_scalar = all(tensor.shape.rank == 0 for tensor in tensors)
    if not (is_scalar and (is_wide or operation is tf.math.floordiv) and _may_be_for_lite()):
        return operation(*tensors)
    return _chosen(*_branches(operation, tuple(tensor.dtype for tensor in tensors)), tensors)


def one_if(ok: Any) -> Any:
    """The int 1, which Lite fails to compute unless `ok`. None if this cannot be for Lite."""
    return _chosen(*_ones(), (ok,)) if _may_be_for_lite() else None


@functools.cache
def _ones() -> tuple[Any, Any]:
    def for_lite(ok: Any) -> Any:
        return tf.gather([1, 0], 2 * tf.cast(tf.logical_not(ok), tf.int32))

    return _concrete(lambda _: tf.constant(1), for_lite, [tf.TensorSpec((), tf.bool)])


def _chosen(exact: Any, for_lite: Any, tensors: tuple[Any, ...]) -> Any:
    devices = _device_types()
    index = tf.raw_ops.DeviceIndex(device_names=devices, name=_NAME)
    # The optimiser replaces it with a constant, which would cut the chain of prints and checks.
    internals.leave_unordered(index.op)
    # Not StatelessCase, which the optimiser would leave to run.
    return tf.raw_ops.Case(
        branch_index=index,
        input=tensors,
        Tout=[exact.structured_outputs.dtype],
        branches=[*[exact] * len(devices), for_lite],
        output_shapes=[()],
        name=_NAME,
    )[0]


def has_effects(operation: tf.Operation) -> bool:
    """TensorFlow counts a choice by device as stateful."""
    is_choice = operation.type in ("Case", "DeviceIndex") and _NAME in operation.name
    return bool(operation.op_def.is_stateful) and not is_choice


def _may_be_for_lite() -> bool:
    if tf.executing_eagerly() or internals.is_for_xla():
        return False
    modules = (str(frame.f_globals.get("__name__")) for frame in frames_from(sys._getframe(1)))
    return not any(module.startswith(_NEVER_FOR_LITE) for module in modules)


@functools.cache
def _device_types() -> list[str]:
    present = {device.device_type for device in tf.config.list_physical_devices()}
    return sorted(present | {"CPU", "GPU"})


@functools.cache
def _branches(operation: Operation, dtypes: tuple[Any, ...]) -> tuple[Any, Any]:
    def exact(*tensors: Any) -> Any:
        # The optimiser inlines this. What waited for the call must then still wait for its inputs,
        # or it would run outside the branch that it is in.
        return internals.as_control_output(operation(*tensors))

    def in_32_bits(*tensors: Any) -> Any:
        result = operation(*[_recast(tensor, tf.float64, tf.float32) for tensor in tensors])
        return _recast(result, tf.float32, tf.float64)

    specs = [tf.TensorSpec((), dtype) for dtype in dtypes]
    for_lite = in_32_bits if tf.float64 in dtypes else _floor_divide_integers
    return _concrete(exact, for_lite, specs)


def _concrete(exact: Operation, for_lite: Operation, specs: list[Any]) -> tuple[Any, Any]:
    with tf.init_scope():
        first, second = (
            tf.function(function, autograph=False).get_concrete_function(*specs)
            for function in (exact, for_lite)
        )
    return first, second


def _recast(tensor: Any, old: Any, new: Any) -> Any:
    return tf.cast(tensor, new) if tensor.dtype == old else tensor


def _floor_divide_integers(dividend: Any, divisor: Any) -> Any:
    """Exact without a division of int64: each estimate in float32 gets 20 more bits right."""
    multiple = dividend - tf.math.floormod(dividend, divisor)
    twice = tf.cast(divisor, tf.float32) * 2  # So that the first estimate fits in an int64.
    quotient = tf.cast(tf.cast(multiple, tf.float32) / twice, dividend.dtype) * 2
    for _ in range(3):
        rest = tf.cast(multiple - quotient * divisor, tf.float32)
        quotient += tf.cast(tf.round(rest / tf.cast(divisor, tf.float32)), dividend.dtype)
    return quotient
