"""Checks and prints that happen when the graph runs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from converter.backends.failures import Check
from converter.backends.values import Field, text_of, without_values
from converter.errors import StagingError
from converter.frameworks.tensorflow import internals, scopes, verdicts
from converter.frameworks.tensorflow.values import types
from converter.runtime.core.session import state
from converter.runtime.values.merging import variables

_PRINT = "PyFunc_of_print"
_DRAWS = "Random", "Multinomial", "TruncatedNormal", "ParameterizedTruncatedNormal"


def check(ok: Any, check: Check) -> None:
    if internals.is_for_xla():
        if check.must_be_kept:
            raise check.refusal("`jit_compile=True` cannot raise")
        return
    ok = types.lower(ok)
    # XLA has no strings. If it is handed this graph later, it fails, and does not drop the check.
    message = tf.where(ok, "", check.message) if check.must_be_kept else check.message
    if check.must_be_kept:
        verdicts.hold(ok)
    tf.raw_ops.Assert(condition=ok, data=[message])
    scopes.current().checks_made += 1
    scopes.current().has_users_checks |= check.is_users


def print_(parts: Sequence[str | Field], file: Any) -> None:
    """Python does the writing, because `tf.print` has its own format and cannot take a file."""
    if internals.is_for_xla():
        raise StagingError(
            "`jit_compile=True` cannot print when the program runs. Compile without it, or "
            "return the value and print it outside."
        )
    traced = [part.value for part in parts if not isinstance(part, str)]
    texts = without_values(parts)

    def write(*values: Any) -> None:
        (file or sys.stdout).write(text_of(texts, values))

    tf.numpy_function(write, [types.lower(part) for part in traced], [], name=_PRINT)


def has_users(graph: tf.Graph) -> bool:
    """Whether it or one of its blocks draws, prints or calls Python, other than for our `print`."""
    whole = graph.as_graph_def()
    bodies = whole.node, *(function.node_def for function in whole.library.function)
    nodes = (node for body in bodies for node in body if _PRINT not in node.name)
    return any(node.op.startswith((*_DRAWS, "Print", "PyFunc", "EagerPyFunc")) for node in nodes)


def may_assign(operation: Any) -> bool:
    """Whether it takes a variable for anything but to read it."""
    takes_variable = any(tensor.dtype == tf.resource for tensor in operation.inputs)
    return takes_variable and operation.type not in ("ReadVariableOp", "ResourceGather")


@contextlib.contextmanager
def noticing_assignments(argument: Any) -> Iterator[None]:
    """Around a library's call, which may assign to a variable that a merged value stands for."""
    merged = {id(v): v for _, behind in variables.read_variables().values() for v in behind}
    graph = tf.compat.v1.get_default_graph()
    start = len(graph.get_operations()) if merged else 0
    yield
    operations = filter(may_assign, graph.get_operations()[start:] if merged else ())
    written = {id(handle) for each in operations for handle in internals.written_handles(each)}
    for variable in merged.values() if written else ():
        own = variable.value if types.is_keras_variable(type(variable)) else variable
        if id(getattr(own, "handle", None)) in written:
            variables.before_assigning(state.session.backends, variable, argument)
