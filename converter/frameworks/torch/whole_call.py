"""The outermost converted call under export: staged if it can be, else as PyTorch would have it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from converter.backends.hooks import WholeCall
from converter.backends.values import Values
from converter.frameworks.torch import internals, values
from converter.frameworks.torch.taping.mode import staging
from converter.frameworks.torch.taping.session import THREAD, Session
from converter.runtime.values.kinds import PackedType


def trace(call: WholeCall) -> Any:
    graph = internals.traced_graph()
    if THREAD.session is not None or graph is None:
        return call()
    start, failure = _Start(graph), None
    try:
        with staging() as session:
            result = call()
        if not (session.could_guard and holds_choice(result)) or internals.has_declared_ranges():
            return _finished(call, session, result)
    except Exception as error:
        if not session.could_guard:
            raise
        failure = error
    if not start.go_back():
        if failure is not None:
            raise failure
        return _finished(call, session, result)
    call.undo()
    try:
        with staging() as session:
            session.guards_sizes = True
            return _finished(call, session, call())
    except Exception as error:
        if failure is None:
            raise
        raise failure from failure.__cause__ or error


def trace_only(function: Callable[..., Any], args: Values, kwargs: dict[str, Any]) -> None:
    """Trace a call, and keep nothing. `torch.compile` would compile it and run it too."""
    leaves, structure = internals.pytree.tree_flatten((args, kwargs))
    tensors = {i: x for i, x in enumerate(leaves) if isinstance(x, torch.Tensor)}

    class Call(torch.nn.Module):
        function: Callable[..., Any]

        def forward(self, traced: dict[int, torch.Tensor]) -> None:
            given = [traced.get(i, x) for i, x in enumerate(leaves)]
            args, kwargs = internals.pytree.tree_unflatten(given, structure)
            self.function(*args, **kwargs)

    call = Call()
    call.function = function  # If it is a module, its parameters become the program's.
    torch.export.export(call, (tensors,), strict=False)


def holds_choice(result: Any) -> bool:
    """Whether part of a result is "one of several", which a guard on a size might have avoided."""

    def is_packed(value: object) -> bool:
        return type(type(value)) is PackedType

    return any(map(is_packed, internals.pytree.tree_leaves(result, is_packed)))


class _Start:
    """The graph as it was before the call."""

    def __init__(self, graph: fx.Graph) -> None:
        self._graph, self._count = graph, len(graph.nodes)
        self._tensors = list(internals.traced_tensors().items())

    def go_back(self) -> bool:
        """False if a size depends on a step with an effect, which would then happen twice."""
        new = list(self._graph.nodes)[self._count :]
        kept: set[fx.Node] = set()
        for node in reversed(new):
            value = node.meta.get("val")
            # The tracer makes one node for a size, and will use it again.
            is_size = isinstance(value, values.SYMBOLIC) and internals.has_hint(value)
            if is_size or not kept.isdisjoint(node.users):
                kept.add(node)
        if any(node.is_impure() for node in kept):
            return False
        for node in reversed(new):
            if node not in kept:
                self._graph.erase_node(node)
        internals.traced_tensors().update(self._tensors)
        return True


def _finished(call: WholeCall, session: Session, result: Any) -> Any:
    if session.merged and torch.compiler.is_exporting():
        for owner, name, value in call.attributes_set():
            is_staged = any(id(tensor) in session.merged for tensor in values.tensors(value))
            if is_staged and isinstance(owner, torch.nn.Module):
                warnings.warn(
                    f"A staged block sets `{type(owner).__name__}.{name}`, and the exported "
                    "program will not remember it from one call to the next. Make it a buffer.",
                    stacklevel=2,
                )
    return result
