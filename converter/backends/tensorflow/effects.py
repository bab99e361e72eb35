"""Checks and prints that happen when the graph runs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from converter.backends.tensorflow import internals, scopes, streams, types
from converter.backends.tensorflow.numbers import Number
from converter.errors import StagingError


def check(ok: Any, message: str) -> None:
    if internals.is_for_xla():
        raise StagingError(
            f"This needs a check when the program runs, which would say: {message}\n"
            "`jit_compile=True` drops such checks. Compile without it, or leave the checks out "
            "with `convert(checks=False)`."
        )
    ok = types.lower(ok)
    # XLA has no strings. If it is handed this graph later, it fails, and does not drop the check.
    tf.raw_ops.Assert(condition=ok, data=[tf.where(ok, "", message)])
    scopes.note_check()


def print_(parts: Sequence[Any], file: Any) -> None:
    """Python does the writing, because `tf.print` has its own format and cannot take a file."""
    if internals.is_for_xla():
        raise StagingError(
            "`jit_compile=True` cannot print when the program runs. Compile without it, or "
            "return the value and print it outside."
        )
    parts = [str(part) if isinstance(part, streams.KINDS) else part for part in parts]
    texts = [part if type(part) is str else None for part in parts]
    traced = [part for part in parts if type(part) is not str]
    are_numbers = [type(part) is Number for part in traced]

    def write(*values: Any) -> None:
        pairs = zip(values, are_numbers, strict=True)
        shown = (str(value.item() if is_number else value) for value, is_number in pairs)
        (file or sys.stdout).write("".join(next(shown) if t is None else t for t in texts))

    tf.numpy_function(write, [types.lower(part) for part in traced], [])
