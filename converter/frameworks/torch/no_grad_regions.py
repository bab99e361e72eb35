"""Export drops a `no_grad` that holds a subgraph, so what enters such a region is detached."""

from __future__ import annotations

import operator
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
        for operand in _call_of(node).all_input_nodes:
            if operand in originals and _gives_back(node, operand):
                originals[node] = originals[operand]
                node.replace_all_uses_with(originals[node], lambda user: user not in inside)
                break


def _call_of(node: fx.Node) -> fx.Node:
    """The call that has computed it, perhaps among several results."""
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def _gives_back(node: fx.Node, operand: fx.Node) -> bool:
    """Whether its result is that very tensor, as after `add_`, or a `to` with nothing to do.

    The tracer takes such a node for the tensor from then on.
    """
    call = _call_of(node)
    target: Any = call.target
    result, given = node.meta.get("val"), operand.meta["val"]
    if not isinstance(result, torch.Tensor):
        return False
    if target.__name__.partition(".")[0].endswith("_"):
        return call.args[0] is operand
    if any(each.op == "get_attr" and "val" not in each.meta for each in call.all_input_nodes):
        return False  # A branch or a loop, whose results are new.
    if internals.storage_of(result) != internals.storage_of(given):
        return False
    examples: Any = fx.node.map_arg((call.args, call.kwargs), lambda each: each.meta["val"])
    with internals.tracer_suspended():
        again = target(*examples[0], **examples[1])
    return (again if call is node else again[node.args[1]]) is given
