"""Keeps the graph in a form that export's passes, `torch.export.save` and ONNX all take."""

from __future__ import annotations

import contextlib
import functools
import itertools
import linecache
import operator
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

from converter.errors import Location
from converter.frameworks.torch import internals, no_grad_regions

Block = Callable[..., Sequence[torch.Tensor]]


class _Emission(threading.local):
    #: The call has emitted a `cond` or a loop so far, and a loop.
    has_operators = False
    has_loop = False
    #: The block that is being emitted has a loop, or needs none.
    is_versioned = True
    #: The user's line for the step that is being emitted.
    location: Location | None = None


_emission = _Emission()


def cond(test: torch.Tensor, then: Block, orelse: Block, operands: Sequence[Any]) -> list[Any]:
    if not _emission.is_versioned and torch.compiler.is_exporting():
        if _emission.has_loop or torch.onnx.is_in_onnx_export():
            test = _through_empty_loop(test)
    # Export names a side's parameters after the operands, so no size may come twice.
    keys = [str(x) if isinstance(x, torch.SymInt) else at for at, x in enumerate(operands)]
    unique = dict(zip(keys, operands, strict=True))

    def side(block: Block) -> Block:
        return _as_block(
            lambda *given: block(*map(dict(zip(unique, given, strict=True)).get, keys))
        )

    with _emitting():
        return list(internals.cond(test, side(then), side(orelse), tuple(unique.values())))


def while_loop(body: Block, carried: Sequence[Any], fixed: Sequence[Any]) -> list[Any]:
    """Runs while the first carried value is true."""
    _emission.has_loop = _emission.is_versioned = True
    with _emitting():
        return list(internals.while_loop(_first, _as_block(body), tuple(carried), tuple(fixed)))


def finish() -> None:
    """A converted call has ended."""
    graph = internals.traced_graph()
    if graph is not None and _emission.has_operators:
        spell_out_sums(graph)
        if torch.compiler.is_exporting():
            internals.when_complete(graph, no_grad_regions.keep)
    _emission.has_loop = _emission.has_operators = False


def _first(*carried: torch.Tensor) -> torch.Tensor:
    return carried[0].clone()


def _through_empty_loop(test: torch.Tensor) -> torch.Tensor:
    """`test`, by way of a loop that never runs.

    The ONNX exporter gives a subgraph with a `cond` one version, and a graph with a loop another.
    It then fails with "Opset mismatch", unless that subgraph has a loop too.
    """
    never = torch.zeros((), dtype=torch.bool, device="cpu")
    same: torch.Tensor = while_loop(lambda *c: list(map(torch.clone, c)), [never, test], [])[1]
    return same


def _as_block(block: Block) -> Block:
    def emit(*operands: Any) -> Sequence[torch.Tensor]:
        outer, _emission.is_versioned = _emission.is_versioned, False
        if torch.compiler.is_exporting():  # They would all be the line of the outermost test.
            internals.stop_stack_traces()
        try:
            with located(_emission.location):
                return tuple(block(*operands))
        finally:
            _emission.is_versioned = outer

    return emit


@contextlib.contextmanager
def _emitting() -> Iterator[None]:
    _emission.has_operators = True
    root = internals.traced_module()
    before = set() if root is None else set(root.children())
    with _subgraphs_not_run(root):
        yield
    for child in () if root is None else set(root.children()) - before:
        if isinstance(child, fx.GraphModule):
            if spell_out_sums(child.graph):
                child.recompile()
            _keep_subgraphs(child)


@contextlib.contextmanager
def _subgraphs_not_run(root: torch.nn.Module | None) -> Iterator[None]:
    """PyTorch runs a new subgraph again for its results' shapes, and so at each level of a nest."""
    if root is None or not torch.compiler.is_exporting():
        yield
        return
    with contextlib.ExitStack() as stack:

        def on_new(parent: torch.nn.Module, _: str, child: torch.nn.Module) -> None:
            if parent is root and isinstance(child, fx.GraphModule):
                (results,) = child.graph.output_node().args
                examples: Any = fx.node.map_arg(results, lambda node: node.meta.get("val"))
                if isinstance(examples, tuple | list) and all(map(internals.is_fake, examples)):
                    vars(child)["forward"] = lambda *_: tuple(map(_blank, examples))
                    stack.callback(vars(child).pop, "forward")

        stack.enter_context(internals.lazy_graphs(True))
        stack.enter_context(
            torch.nn.modules.module.register_module_module_registration_hook(on_new)
        )
        yield


def _blank(model: torch.Tensor) -> torch.Tensor:
    return model.new_empty_strided(model.shape, model.stride())


@contextlib.contextmanager
def located(location: Location | None) -> Iterator[None]:
    """Give the new nodes the user's line, which a later compiler shows if it fails on one."""
    graph = internals.traced_graph() if location and torch.compiler.is_exporting() else None
    last = graph and next(iter(reversed(graph.nodes)), None)
    outer, _emission.location = _emission.location, location
    try:
        yield
    finally:
        _emission.location = outer
    if graph is not None and location is not None:
        source = linecache.getline(location.filename, location.line).strip()
        text = "".join(traceback.format_list([(*location, source)])).strip()
        for node in itertools.takewhile(lambda node: node is not last, reversed(graph.nodes)):
            if node.op == "call_function" and not (node.stack_trace and outer):
                node.stack_trace = text


def spell_out_sums(graph: fx.Graph) -> bool:
    """Replace sums and maxima of many sizes, which cannot be saved. True if there were any."""
    binary = {torch.sym_sum: operator.add, **internals.MANY_SIZE_OPERATORS}
    found = [node for node in graph.nodes if node.op == "call_function" and node.target in binary]
    for node in found:
        terms = node.args[0] if isinstance(node.args[0], tuple | list) else node.args
        with graph.inserting_before(node):
            combine = functools.partial(_combined, node, binary[node.target])
            first = functools.reduce(combine, terms[:-1] or [0])
        node.target, node.args = binary[node.target], (first, terms[-1])
    return bool(found)


def _combined(model: fx.Node, combine: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    with internals.tracer_suspended():
        value = combine(*(n.meta["val"] if isinstance(n, fx.Node) else n for n in (first, second)))
    if not isinstance(first, fx.Node) and not isinstance(second, fx.Node):
        return value
    node = model.graph.call_function(combine, (first, second))
    node.meta = {**model.meta, "val": value}
    return node


def _keep_subgraphs(block: fx.GraphModule) -> None:
    """Export's pass for `no_grad` and `autocast` deletes the subgraphs of subgraphs as unused."""

    def delete_if_unused(self: fx.GraphModule, name: str) -> None:
        used = {node.target for node in self.graph.find_nodes(op="get_attr")}
        if name not in used or not isinstance(getattr(self, name), fx.GraphModule):
            torch.nn.Module.__delattr__(self, name)

    if next(block.children(), None) is not None:
        # Each graph module has a class of its own.
        type(block).__delattr__ = delete_if_unused  # type: ignore[method-assign, assignment]
