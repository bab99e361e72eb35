"""The values and buffers of a lowered program that hold tangents. It must be linear in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from converter.kernels.analysis.independence import independence_of
from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value


class NotLinear(Exception):
    pass


def read_by(node: Operation) -> Sequence[Value]:
    """The buffers."""
    return node.inputs[:1] if node.name == "load" else node.inputs[1:3] * (node.name == "gemm")


class Linear:
    """Whatever else is added to a tangent, or stored among tangents, is zero."""

    def __init__(self, block: Block, tangents: Iterable[Value]) -> None:
        nodes, count = list(block.walk()), -1
        self.values = values = set(tangents)
        flows = [flow for node in nodes for flow in _flows(node)]
        while count < len(values):
            count = len(values)
            for sources, target in flows:
                if not values.isdisjoint(sources):
                    values.add(target)
        for node in nodes:
            flags = [value in values for value in node.inputs]
            if any(flags) and not _is_linear(node, flags):
                raise NotLinear(getattr(node, "name", "a test"))
        #: Those that use a tangent.
        self.nodes = {node for node in nodes if not values.isdisjoint(node.uses())}
        loops = [node for node in nodes if isinstance(node, Loop) and node.runs_to_the_end]
        self.independent = {loop for loop in loops if not independence_of(loop).obstacle}


def _flows(node: Node) -> list[tuple[Sequence[Value], Value]]:
    if isinstance(node, Operation):
        return [(node.inputs, node.inputs[0] if node.has_effects else node.output)]
    if isinstance(node, Loop):
        slots = zip(node.initial, node.following, node.state, node.outputs, strict=True)
        return [(slot, target) for slot in slots for target in slot[2:]]
    sides = zip(*(side.results for side in node.blocks), strict=True)
    return list(zip(sides, node.outputs, strict=True))


def _is_linear(node: Node, flags: list[bool]) -> bool:
    if not isinstance(node, Operation):
        return isinstance(node, Loop) and not any(flags[:2])
    match node.name:
        case "add" | "sub" | "neg" | "load" | "store":
            return True
        case "convert":
            return bool(node.output.dtype.kind == "f")
        case "mul":
            return not all(flags)
        case "gemm":
            return not all(flags[1:3]) and node.inputs[0].dtype.kind == "f"
        case "div":
            return not flags[1]
    return node.name == "select_n"
