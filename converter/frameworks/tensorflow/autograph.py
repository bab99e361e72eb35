"""AutoGraph's own directives, in code that was written for it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import tensorflow as tf

from converter.conversion.exemptions import do_not_convert
from converter.errors import is_generated
from converter.frameworks.tensorflow.values import types
from converter.frameworks.tensorflow.values.numbers import Number
from converter.runtime.control.looping.loop_options import LoopOptions

_experimental = tf.autograph.experimental
#: The code of the wrapper that marks a function.
_EXEMPTION = _experimental.do_not_convert(lambda: None).__code__


def _set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> LoopOptions:
    """The first two change no result, and the runtime finds the shapes by itself."""
    relaxes_shapes = bool(shape_invariants)
    if maximum_iterations is None:
        return LoopOptions(relaxes_shapes=relaxes_shapes)
    tensor = types.lower(maximum_iterations)
    if (known := tf.get_static_value(tensor)) is None:
        return LoopOptions(None, None, Number(tf.cast(tensor, tf.int64)), relaxes_shapes)
    bound = max(operator.index(known), 0)
    return LoopOptions(bound, None, bound, relaxes_shapes)


def replacement_of(callee: Any) -> Callable[..., Any] | None:
    if callee is _experimental.set_loop_options:
        return _set_loop_options
    if type(callee) is not FunctionType or callee.__code__ is not _EXEMPTION:
        return None
    # A function that is defined inside converted code has been converted with it.
    inner = vars(callee).get("__wrapped__")
    is_nested = type(inner) is FunctionType and is_generated(inner.__code__)
    return _experimental.do_not_convert(do_not_convert(inner)) if is_nested else None
