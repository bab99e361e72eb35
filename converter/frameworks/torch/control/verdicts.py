"""Keeps the checks of an exported program when it goes on to ONNX.

That exporter deletes every assert, and then whatever no output needs. So one result of each graph
is read at an index that is out of range if a check has failed, which onnxruntime reports.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from converter.frameworks.torch import internals

_KEY = "converter_verdicts"
aten = internals.aten


@dataclass(eq=False)
class _Held:
    """A graph's scalars that are true unless a check has failed."""

    graph: fx.Graph
    flags: list[tuple[torch.Tensor, fx.Node]] = field(default_factory=list)

    def finish(self, output: fx.Node) -> None:
        del vars(self.graph)[_KEY]
        with self.graph.inserting_before(output):
            output.args = self._with_gate(output.args)

    def _with_gate(self, outputs: Any) -> Any:
        present, results = set(self.graph.nodes), list[fx.Node]()
        flags = [node for _, node in self.flags if node in present]
        fx.node.map_arg(outputs, results.append)
        tensors = [node for node in results if _is_dense(node.meta.get("val"))]
        if not flags or not tensors:
            return outputs
        # A copy of an input or of a view would not share its memory any more.
        chosen = next((node for node in tensors if _is_new(node)), tensors[0])
        new = _gate(functools.partial(_added, flags[-1]), flags, chosen, chosen.meta["val"].device)
        return fx.node.map_arg(outputs, lambda node: new if node is chosen else node)


def require(ok: torch.Tensor, message: str) -> None:
    internals.assert_async(ok, message)
    _hold(ok)


def _hold(ok: torch.Tensor) -> None:
    """Have the graph that is being exported fail, by its results, unless `ok`."""
    graph = internals.traced_graph() if torch.compiler.is_exporting() else None
    if graph is None or (slot := internals.traced_tensors().get(ok)) is None:
        return
    if _KEY not in vars(graph):
        held = vars(graph)[_KEY] = _Held(graph)
        internals.when_complete(graph, held.finish)
    vars(graph)[_KEY].flags.append((ok, slot.proxy.node))


class Block:
    """The checks of one branch or loop."""

    def __init__(self) -> None:
        self._has_checks = False

    def gated(self, scalar: torch.Tensor) -> torch.Tensor:
        """At the end of one of its graphs: `scalar`, which fails if a check in there has."""
        graph = internals.traced_graph()
        if graph is None or (held := vars(graph).get(_KEY)) is None or not held.flags:
            return scalar
        flags, held.flags, self._has_checks = [ok for ok, _ in held.flags], [], True
        gated: torch.Tensor = _gate(lambda op, *a, **k: op(*a, **k), flags, scalar, scalar.device)
        return gated

    def hand_on(self, token: torch.Tensor) -> None:
        """`token` is true, and comes from what `gated` gave."""
        if self._has_checks:
            _hold(token)


def _gate(call: Any, flags: list[Any], value: Any, device: torch.device) -> Any:
    failures = [
        call(
            aten._to_copy.default,
            call(aten.logical_not.default, ok),
            dtype=torch.int64,
            device=device,
        )
        for ok in flags
    ]
    count = functools.reduce(functools.partial(call, aten.add.Tensor), failures)
    index, rows = call(aten.unsqueeze.default, count, 0), call(aten.unsqueeze.default, value, 0)
    return call(aten.squeeze.dim, call(aten.index_select.default, rows, 0, index), 0)


def _added(model: fx.Node, operator: Any, *args: Any, **kwargs: Any) -> fx.Node:
    with internals.tracer_suspended():
        examples: Any = fx.node.map_arg(args, lambda node: node.meta["val"])
        value = operator(*examples, **kwargs)
    node = model.graph.create_node("call_function", operator, args, kwargs)
    kept: dict[str, Any] = {
        key: model.meta[key] for key in ("stack_trace", "torch_fn") if key in model.meta
    }
    root = dict(list(model.meta.get("nn_module_stack", {}).items())[:1])
    node.meta = {**kept, "nn_module_stack": root, "val": value}
    return node


def _is_dense(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.layout is torch.strided


def _is_new(node: fx.Node) -> bool:
    return node.op == "call_function" and not getattr(node.target, "is_view", False)
