"""Staged numbers for functions that take a Python number or a tensor, and nothing between."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from converter.backends.values import Values
from converter.frameworks.tensorflow import lite
from converter.frameworks.tensorflow.values import numbers
from converter.frameworks.tensorflow.values.numbers import Number, rank_of
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime

#: OperatorNotAllowedInGraphError is a TypeError.
_REFUSALS = (TypeError, ValueError)
_ON_ITEMS = (operator.getitem, operator.setitem, operator.delitem, operator.contains)


def call(function: Callable[..., Any], args: Values, kwargs: dict[str, Any]) -> Any:
    """If the function refuses a number before it has had any effect, it is given a tensor."""
    values = [*args, *kwargs.values()]
    if not numbers.holds_number(values) or any(map(callable, values)):
        return function(*args, **kwargs)
    graph = tf.compat.v1.get_default_graph()
    version = graph.version
    try:
        return function(*args, **kwargs)
    except _REFUSALS:
        dtypes = [v.dtype for v in values if isinstance(v, tf.Tensor | tf.RaggedTensor)]
        for may_widen in (False, True):
            operations = graph.get_operations()
            added = operations[len(operations) + version - graph.version :]
            if any(lite.has_effects(each) and each.type != "Assert" for each in added):
                break
            convert = functools.partial(_as_tensor, dtypes=dtypes, may_widen=may_widen)
            with contextlib.suppress(*_REFUSALS):
                return function(*map(convert, args), **{k: convert(v) for k, v in kwargs.items()})
        raise


def _as_tensor(value: Any, dtypes: list[Any], may_widen: bool) -> Any:
    """A number takes the dtype of another argument, as a Python number would."""
    if type(value) is not Number:
        return tf.convert_to_tensor(value) if numbers.holds_number([value]) else value
    own = rank_of(value.dtype)
    fitting = (d for d in dtypes if rank_of(d) == own or may_widen and rank_of(d) > own)
    return tf.convert_to_tensor(value, next(fitting, value.dtype))


@precedence.OPERATORS.add("TensorFlow's ragged tensors")
def _with_ragged(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    if len(operands) != 2 or Number not in map(type, operands) or operation in _ON_ITEMS:
        return NotImplemented
    dtypes = [value.dtype for value in operands if type(value) is tf.RaggedTensor]
    if not dtypes:
        return NotImplemented
    return operation(*(_as_tensor(value, dtypes, may_widen=True) for value in operands))
