"""Export drops a `no_grad` that holds a subgraph, so what enters such a region is detached."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from converter.frameworks.torch import internals, values


def keep(output: fx.Node) -> None:
    """It needs the whole graph, since code that is not converted may begin or end a region."""
    region: list[fx.Node] = []
    for node in list(output.graph.nodes):
        if node is output or node.target is internals.set_grad_enabled and node.args[0]:
            if any(each.op == "get_attr" for each in region):
                _detach_inputs(output.graph, region)
            region = []
        elif region or node.target is internals.set_grad_enabled:
            region.append(node)


def _detach_inputs(graph: fx.Graph, region: Sequence[fx.Node]) -> None:
    inside, detach = set(region), internals.aten.detach.default
    detached: dict[fx.Node, fx.Node] = {}
    #: For each node that is a tensor from outside again: the node that has its gradient.
    originals: dict[fx.Node, fx.Node] = {}
    for node in region:
        for given in node.all_input_nodes if node.target is not detach else ():
            value = given.meta.get("val")
            if given in inside or not values.is_differentiable(value):
                continue
            if given not in detached:
                with graph.inserting_before(node):
                    detached[given] = graph.call_function(detach, (given,))
                detached[given].meta = {**node.meta, "val": value}
                detached[given].meta.pop("unbacked_bindings", None)
                originals[detached[given]] = given
            node.replace_input_with(given, detached[given])
        first = node.args[0] if node.args else None
        if isinstance(first, fx.Node) and first in originals and _gives_back(node, first):
            originals[node] = originals[first]
            node.replace_all_uses_with(originals[node], lambda user: user not in inside)


def _gives_back(node: fx.Node, operand: fx.Node) -> bool:
    """Whether its result is that very tensor, as after `add_`, or a `to` with nothing to do.

    The tracer takes such a node for the tensor from then on.
    """
    operator: Any = node.target
    result, given = node.meta.get("val"), operand.meta["val"]
    if not isinstance(result, torch.Tensor):
        return False
    if operator.__name__.partition(".")[0].endswith("_"):
        return True
    if internals.storage_of(result) != internals.storage_of(given):
        return False
    examples: Any = fx.node.map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
    with internals.tracer_suspended():
        return operator(*examples[0], **examples[1]) is given
