"""Checks and prints that happen when the graph runs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from converter.backends.values import Field
from converter.errors import StagingError
from converter.frameworks.tensorflow import internals, scopes
from converter.frameworks.tensorflow.values import types


def check(ok: Any, message: str, is_users: bool = True) -> None:
    if internals.is_for_xla():
        if not is_users:
            return
        raise StagingError(
            f"This needs a check when the program runs, which would say: {message}\n"
            "`jit_compile=True` drops such checks. Compile without it, or leave the checks out "
            "with `convert(checks=False)`."
        )
    ok = types.lower(ok)
    # XLA has no strings. If it is handed this graph later, it fails, and does not drop the check.
    tf.raw_ops.Assert(condition=ok, data=[tf.where(ok, "", message)])
    scopes.current().checks_made += 1
    scopes.current().has_users_checks |= is_users


def print_(parts: Sequence[str | Field], file: Any) -> None:
    """Python does the writing, because `tf.print` has its own format and cannot take a file."""
    if internals.is_for_xla():
        raise StagingError(
            "`jit_compile=True` cannot print when the program runs. Compile without it, or "
            "return the value and print it outside."
        )
    traced = [part.value for part in parts if not isinstance(part, str)]
    texts = [part if isinstance(part, str) else part._replace(value=None) for part in parts]

    def write(*values: Any) -> None:
        shown = iter(values)
        text = "".join(t if isinstance(t, str) else t.written(next(shown)) for t in texts)
        (file or sys.stdout).write(text)

    tf.numpy_function(write, [types.lower(part) for part in traced], [])


def may_assign(operation: Any) -> bool:
    """Whether it takes a variable for anything but to read it."""
    takes_variable = any(tensor.dtype == tf.resource for tensor in operation.inputs)
    return takes_variable and operation.type not in ("ReadVariableOp", "ResourceGather")
