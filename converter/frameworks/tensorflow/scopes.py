"""What holds throughout a converted function: its name scope, and the order of its checks."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import tensorflow as tf

from converter.frameworks.tensorflow import internals, lite
from converter.frameworks.tensorflow.values import wrappers
from converter.runtime.core.session import state

#: What a failed check would have prevented: these might never end, or fail in their own words.
_GUARDED = ("While", "StatelessWhile", "GatherNd", "TensorScatter")
_MAY_CHECK = frozenset({"Assert", "If", "While", "StatefulPartitionedCall"})
_EFFECTS = _MAY_CHECK | {"PyFunc"}


@dataclass
class TracedCall:
    #: The graphs to which converted code is adding operations.
    graphs: list[object] = field(default_factory=list)
    #: The function's graph that the call began in. Its checks are ordered when the call ends.
    first_graph: object = None
    checks_made: int = 0
    has_users_checks: bool = False
    #: Those added to a graph that is no function's, and so runs them only if asked.
    effects: list[tf.Operation] = field(default_factory=list)


def current() -> TracedCall:
    return state.session.table(TracedCall, TracedCall)


@contextlib.contextmanager
def converted_code() -> Iterator[None]:
    graph, call = tf.compat.v1.get_default_graph(), current()
    is_outermost = graph not in call.graphs
    start, checks_made = len(graph.get_operations()) if is_outermost else 0, call.checks_made
    call.graphs.append(graph)
    try:
        yield
    finally:
        call.graphs.pop()
        if is_outermost:
            wrappers.trust_all()
    if is_outermost and not graph.building_function:  # Nothing else keeps its effects in order.
        _wait_for(_EFFECTS, added := graph.get_operations()[start:])
        call.effects += [op for op in added if op.type in _EFFECTS]
    elif is_outermost and graph is not call.first_graph and checks_made != call.checks_made:
        _wait_for(_MAY_CHECK, graph.get_operations()[start:])


@contextlib.contextmanager
def whole_call() -> Iterator[None]:
    """Orders the call's checks. A name scope would not do, since a lambda has none."""
    graph = tf.compat.v1.get_default_graph() if tf.inside_function() else None
    start = len(graph.get_operations()) if graph else 0
    current().first_graph = graph
    yield
    if graph and current().checks_made:
        _wait_for(_MAY_CHECK, graph.get_operations()[start:])


def _wait_for(kinds: frozenset[str], operations: list[tf.Operation]) -> None:
    """A graph runs what it can at once, so a later write, loop or index has to be told to wait."""
    latest = None
    for operation in operations:
        if latest is not None and (
            lite.has_effects(operation) or operation.type.startswith(_GUARDED)
        ):
            internals.run_after(operation, latest)
        if operation.type in kinds:
            latest = operation


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[None]:
    with tf.name_scope(_valid(name)), converted_code():
        yield


def _valid(name: str) -> str:
    name = re.sub(r"[<>]", "", name).strip("/")
    name = re.sub(r"[^A-Za-z0-9_./-]", lambda found: f"u{ord(found[0]):04x}", name)
    is_root = not tf.get_current_name_scope()
    return f"fn{name}" if not name or is_root and name[0] in "_-" else name
