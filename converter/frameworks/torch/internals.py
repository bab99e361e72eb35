"""Every private PyTorch name that tracing needs. Dynamo's are in `bridge/dynamo.py`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import json
import math
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensor, FakeTensorMode
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    ShapeEnv,
    StrictMinMaxConstraint,
)
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _python_dispatch, _pytree
from torch.utils._device import DeviceContext
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis
from torch.utils._sympy.value_ranges import bound_sympy

aten = torch.ops.aten
#: What a change of grad mode is in a traced graph.
set_grad_enabled = torch._C._set_grad_enabled
pytree: Any = _pytree

# The public `torch.cond` and `torch.while_loop` run dynamo on their blocks. These do not.
cond = torch.ops.higher_order.cond
while_loop = torch.ops.higher_order.while_loop

assert_async: Callable[[Any, str], None] = aten._assert_async.msg
assume: Callable[..., None] = torch._check
CHECKS: tuple[Callable[..., None], ...] = (assume, torch._check_value, torch._check_index)
MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
#: Attributes of a module that say nothing about a call of it.
MODULE_BOOKKEEPING = frozenset(
    "_non_persistent_buffers_set _state_dict_hooks _state_dict_pre_hooks _is_full_backward_hook "
    "_load_state_dict_pre_hooks _load_state_dict_post_hooks _forward_hooks_with_kwargs "
    "_forward_hooks_always_called _forward_pre_hooks_with_kwargs".split()
)
GLOBAL_MODULE_HOOKS = ("_global_forward_hooks", "_global_forward_pre_hooks")
DATA_DEPENDENT_ERRORS = (GuardOnDataDependentSymNode, DataDependentOutputException)
DATA_DEPENDENT_MESSAGES = (".numpy() is not supported", "get value out of a tracing tensor")

#: What the tracer may emit for a size, and the operator of two sizes that does the same.
MANY_SIZE_OPERATORS = {
    getattr(proxy_tensor, name): binary
    for name, binary in (("_nary_sym_max", torch.sym_max), ("_nary_sym_min", torch.sym_min))
    if hasattr(proxy_tensor, name)
}
#: PyTorch's stand-in for no bound is close to 2**63.
_UNBOUNDED = 2**48
#: An operator that fails may have added some sizes after its own node.
_NODES_OF_A_FAILURE = 16
_FINISHERS = "converter_finishers"

#: Under it a new graph's Python is written when it is first run, not after each change.
lazy_graphs: Any = _use_lazy_graph_module

in_transform = torch._C._are_functorch_transforms_active
running_backward_node: Callable[[], Any] = torch._C._current_autograd_node
is_jit_tracing = torch._C._is_tracing
#: The device, dtype, blocking and memory format that a call of `to` asks for, each perhaps None.
parse_destination: Any = torch._C._nn._parse_to
#: Whether `torch.vmap` or a `torch.func` transform has wrapped a tensor.
is_transformed = torch._C._functorch.is_functorch_wrapped_tensor
_function_modes = torch._C._len_torch_function_stack
_dispatch_modes = torch._C._len_torch_dispatch_stack
_overrides: Any = torch.overrides


def traced_nodes() -> list[torch.fx.Node]:
    """Those of the graph that is being made."""
    return [] if (tracer := _tracer()) is None else list(tracer.graph.nodes)


def has_tracer() -> bool:
    """Whether this thread's operations are being traced, or run on fake tensors."""
    if not _function_modes() and not _dispatch_modes():
        return False
    fake = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    return fake is not None or get_proxy_mode() is not None


def jit_reads_contents(tensor: torch.Tensor) -> bool:
    """Under `torch.jit.trace`, where sizes are tensors too: whether an input's values decide it."""
    try:
        waiting, seen = [torch._C._get_value_trace(tensor).node()], set()  # type: ignore[attr-defined]
    except RuntimeError:
        return False
    while waiting:
        node = waiting.pop()
        if node.kind() == "prim::Param":
            return True
        if node not in seen and node.kind() not in ("aten::size", "aten::numel"):
            seen.add(node)
            waiting += [value.node() for value in node.inputs()]
    return False


def _tracer() -> Any:
    mode = get_proxy_mode()
    return None if mode is None else mode.tracer


def traced_module() -> torch.nn.Module | None:
    """What holds the subgraphs of the graph that is being made."""
    return getattr(_tracer(), "root", None)


def stop_stack_traces() -> None:
    """For the graph that is being made."""
    if (tracer := _tracer()) is not None:
        tracer.record_stack_traces = False


def traced_tensors() -> Any:
    """The tracer's table of the node that holds each tensor."""
    return {} if (tracer := _tracer()) is None else tracer.tensor_tracker


def module_stack() -> Any:
    """The modules that the tracer is in."""
    return getattr(_tracer(), "module_stack", {})


@contextlib.contextmanager
def module_stack_kept(stack: Any) -> Iterator[None]:
    """The tracer does not leave a module that raises, so tracing could not go on after that."""
    depth = len(stack)
    try:
        yield
    finally:
        while len(stack) > depth:
            stack.popitem()


def is_recomputing() -> bool:
    """Whether the backward pass of a compiled graph, a branch or a loop is running."""
    node = running_backward_node()
    return node is not None and node.name().startswith(("CompiledFunction", "Cond", "WhileLoop"))


def has_declared_ranges() -> bool:
    """Whether export's caller has named a dimension, which no guard may then narrow."""
    inputs = fake_mode().shape_env.tracked_fakes or ()
    found = (c for x in inputs for c in getattr(x.symbolic_context, "constraint_sizes", None) or ())
    return any(isinstance(constraint, StrictMinMaxConstraint) for constraint in found)


def traced_graph() -> torch.fx.Graph | None:
    return None if (tracer := _tracer()) is None else tracer.graph


def when_complete(graph: torch.fx.Graph, finish: Callable[[torch.fx.Node], None]) -> None:
    """Call `finish` once with the output node, which the tracer makes after our call has ended."""
    finishers = vars(graph).setdefault(_FINISHERS, {})
    finishers[finish] = None

    def create_node(op: str, *args: Any, **kwargs: Any) -> torch.fx.Node:
        node = torch.fx.Graph.create_node(graph, op, *args, **kwargs)
        if op == "output":
            del vars(graph)["create_node"], vars(graph)[_FINISHERS]
            for each in finishers:
                each(node)
        return node

    vars(graph)["create_node"] = create_node


def fake_mode() -> Any:
    """The tracer's fake mode, or a new one for a tracer that runs on real tensors."""
    mode = detect_fake_mode()
    if mode is None or mode.shape_env is None:
        return FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    return mode


@contextlib.contextmanager
def uncached(mode: FakeTensorMode, applies: bool) -> Iterator[None]:
    """With data-dependent sizes the cache of fake results costs more to fill than it saves."""
    before, mode.cache_enabled = mode.cache_enabled, mode.cache_enabled and not applies
    try:
        yield
    finally:
        mode.cache_enabled = before


@contextlib.contextmanager
def tracer_suspended() -> Iterator[None]:
    """Hide what follows from the tracer. A default device still applies."""
    modes = [_overrides._pop_mode() for _ in range(_function_modes())][::-1]
    kept = [mode for mode in modes if isinstance(mode, DeviceContext)]
    for mode in kept:
        _overrides._push_mode(mode)
    try:
        with _python_dispatch._disable_current_modes():
            yield
    finally:
        for _ in kept:
            _overrides._pop_mode()
        for mode in modes:
            _overrides._push_mode(mode)


class OperatorWatcher(_python_dispatch.TorchDispatchMode):
    """Is shown each operator that runs under it."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def watch(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.OpOverload) and func.namespace != "prim":
            self.watch(func, args, kwargs or {})
        return func(*args, **kwargs or {})


@functools.cache
def parameters_of(operator: Any) -> dict[str, bool]:
    """An operator's parameters, in order, with whether it writes to them."""
    arguments = operator._schema.arguments
    return {a.name: a.alias_info is not None and a.alias_info.is_write for a in arguments}


def overloads_of(name: str) -> list[dict[str, bool]]:
    """The `parameters_of` each built-in operator of this name that takes tensors."""
    packet = getattr(aten, name, None)
    return [] if packet is None else [parameters_of(getattr(packet, n)) for n in packet.overloads()]


def builtin_behind(callee: Any) -> Any:
    """Export replaces `min` and `max` with versions that treat NaN and iterables differently."""
    is_partial = type(callee) is functools.partial
    if is_partial and getattr(callee.func, "__name__", "") == "_tensor_min_max":
        return callee.keywords["real_callable"]
    return None


def uncompiled(callee: Any) -> Any:
    """What `torch.compile` was given to make `callee`, if it made it."""
    if isinstance(callee, torch.nn.Module):
        return callee._modules.get("_orig_mod")
    is_function = isinstance(callee, types.FunctionType)
    if is_function and vars(callee).get("_is_torch_compile"):
        return vars(callee).get("_torchdynamo_orig_callable")
    return None


def is_compiled(module: torch.nn.Module) -> bool:
    return uncompiled(module) is not None or module._compiled_call_impl is not None


def hooks_of(module: torch.nn.Module) -> list[Any]:
    """The hooks of a module's forward pass, and the module itself if they may change it."""
    tables = (module._forward_pre_hooks, module._forward_hooks)
    hooks = [hook for table in tables for hook in table.values()]
    return [*hooks, module] if hooks else []


def registered_in(module: torch.nn.Module) -> list[Any]:
    return [module._parameters, module._buffers, module._modules]


def is_initialised(module: torch.nn.Module) -> bool:
    return "_modules" in vars(module)


def save_as_dict(kind: Any, keys: Callable[[], list[str]]) -> None:
    """For a named tuple. As that, it could be loaded only where its class has been registered."""
    kind._asdict = None  # PyTorch knows a named tuple by this.
    pytree._private_register_pytree_node(
        kind,
        lambda value: (list(value), None),
        lambda parts, _: kind(*parts),
        flatten_with_keys_fn=lambda value: (
            [(pytree.SequenceKey(n), x) for n, x in enumerate(value)],
            None,
        ),
    )
    pytree.SUPPORTED_SERIALIZED_TYPES[kind] = pytree.SUPPORTED_SERIALIZED_TYPES[dict]._replace(
        to_dumpable_context=lambda _: json.dumps(keys())
    )


def hook_tables(module: torch.nn.Module) -> list[dict[int, Any]]:
    return [vars(module)[name] for name in MODULE_HOOKS if name in vars(module)]


def initialise_group(optimizer: Any, group: dict[str, Any]) -> None:
    """Have one of PyTorch's optimizers make the state of a group of parameters, as `step` does."""
    if initialise := getattr(optimizer, "_init_group", None):
        initialise(group, *([] for _ in range(len(inspect.signature(initialise).parameters) - 1)))


def in_custom_function() -> bool:
    """Whether a `torch.autograd.Function`'s forward is running: it turns forward mode off."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def storage_of(tensor: torch.Tensor) -> Hashable:
    """Equal for tensors that share memory."""
    if tensor.layout != torch.strided or is_transformed(tensor):
        return id(tensor)
    return StorageWeakRef(tensor.untyped_storage())


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def version_of(tensor: torch.Tensor) -> int | None:
    """Grows with each write. Tensors made in inference mode keep no count."""
    return None if tensor.is_inference() else tensor._version


def expression_of(symbolic: Any) -> Any:
    """A symbolic number's expression as it was made, whatever has been learnt about it since."""
    return symbolic.node._expr


def simplified(symbolic: Any) -> sympy.Expr:
    return symbolic.node.expr


def shapes_of(symbolic: Any) -> Any:
    return symbolic.node.shape_env


def bounds(expression: sympy.Expr, beside: Any) -> tuple[float, float]:
    """The least and the most that an expression can be. `beside` is a number of the same trace."""
    if expression.is_number:
        return int(expression), int(expression)
    found = bound_sympy(sympy.expand(expression), shapes_of(beside).var_to_range)
    low, high = found.lower, found.upper
    return (
        int(low) if low > -_UNBOUNDED else -math.inf,
        int(high) if high < _UNBOUNDED else math.inf,
    )


def new_size(lowest: int, highest: int | None) -> Any:
    """A data-dependent size, for a recording. No graph computes it."""
    shapes = fake_mode().shape_env
    size = shapes.create_unbacked_symint()
    shapes._constrain_range_for_size(size.node.expr, lowest, highest)
    return size


def constrain(size: Any, lowest: int, highest: int | None) -> None:
    """Tell the tracer, and each later trace of its graph, the range of a data-dependent size."""
    if isinstance(size, torch.SymInt):
        aten.sym_constrain_range_for_size.default(size, min=lowest, max=None)
        if highest is not None:
            torch._check(size <= highest)


@contextlib.contextmanager
def facts_forgotten(shapes: ShapeEnv) -> Iterator[set[sympy.Symbol]]:
    """Undo what is learnt in here about older data-dependent sizes, and say which those were."""
    ranges, replacements = dict(shapes.var_to_range), dict(shapes.replacements)
    asserts, axioms = shapes.deferred_runtime_asserts, dict(shapes.axioms)
    counts = dict(zip(asserts, map(len, asserts.values()), strict=True))
    learnt: set[sympy.Symbol] = set()

    def older(symbols: Iterable[Any]) -> set[Any]:
        return {s for s in symbols if s in ranges and shapes.is_unbacked_symint(s)}

    try:
        yield learnt
    finally:
        for symbol in older(s for s, found in asserts.items() if len(found) > counts.get(s, 0)):
            new = asserts[symbol][counts.get(symbol, 0) :]
            learnt.update(*(older(check.expr.free_symbols) for check in new))
            del asserts[symbol][counts.get(symbol, 0) :]
        pairs = zip(ranges.items(), map(shapes.var_to_range.get, ranges), strict=True)
        narrowed = older(symbol for (symbol, was), now in pairs if now is not was and now != was)
        shapes.var_to_range.update({symbol: ranges[symbol] for symbol in narrowed})
        learnt |= narrowed | older(shapes.replacements.keys() - replacements.keys())
        if learnt:
            for symbol in older(shapes.replacements):
                del shapes.replacements[symbol]
            shapes.replacements.update({s: replacements[s] for s in older(replacements)})
            shapes.axioms = axioms
            shapes._version_counter += 1
            shapes._replacements_version_counter += 1
            for method in vars(ShapeEnv).values():
                if hasattr(method, "cache_clear"):
                    method.cache_clear()


def undecided_in(error: Exception, known: Mapping[Any, Any]) -> Any:
    """The test of these symbols that PyTorch could not answer, if that is what `error` says."""
    test = getattr(error, "cond", None)
    if not isinstance(test, sympy.logic.boolalg.Boolean) or test.is_Symbol:
        return None
    if not test.free_symbols <= known.keys():
        return None
    with tracer_suspended():
        found = evaluate(test, {s: from_symbol(s, known[s]) for s in test.free_symbols})
    return found if has_symbols(found) and not is_decided(found) else None


def drop_failed_nodes() -> None:
    """The tracer adds an operator's node before it runs the operator."""
    if (graph := traced_graph()) is not None:
        fake_mode().shape_env.pending_fresh_unbacked_symbols.clear()
        for node in list(itertools.islice(reversed(graph.nodes), _NODES_OF_A_FAILURE)):
            if node.op == "call_function" and "val" not in node.meta and not node.users:
                if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.returns:
                    constants = [n for n in node.all_input_nodes if n.op == "get_attr"]
                    graph.erase_node(node)
                    for constant in (n for n in constants if not n.users):
                        graph.erase_node(constant)


def has_symbols(number: Any) -> bool:
    return hasattr(number, "node") and bool(number.node.expr.free_symbols)


def is_decided(symbolic: Any) -> bool:
    """Whether it is a test that the ranges of its symbols answer."""
    if not isinstance(symbolic, torch.SymBool):
        return False
    return symbolic.node.shape_env._maybe_evaluate_static(symbolic.node.expr) is not None


def has_hint(symbolic: Any) -> bool:
    """Whether a symbolic number comes from sizes, so that PyTorch can guard on it."""
    return bool(symbolic.node.has_hint())


def evaluate(expression: Any, values: dict[Any, Any]) -> Any:
    return sympy_interp(PythonReferenceAnalysis, values, expression)


def from_symbol(symbol: Any, beside: Any) -> Any:
    """A symbolic number for one symbol of the symbolic number `beside`."""
    shapes = beside.node.shape_env
    make = shapes.create_symintnode if symbol.is_integer else shapes.create_symfloatnode
    hint = shapes.backed_var_to_val.get(symbol)
    return make(symbol, hint=None if hint is None else (int if symbol.is_integer else float)(hint))


def is_known_to_tracer(tensor: Any) -> bool:
    """False for a fake tensor or a size that no traced operation made: it would be baked in."""
    if isinstance(tensor, torch.SymInt) and has_symbols(tensor) and (tracer := _tracer()):
        return tensor in tracer.symnode_tracker
    if _tracer() is None or not isinstance(tensor, FakeTensor) or tensor.constant is not None:
        return True
    return tensor in traced_tensors()


def known_to_tracer(size: torch.SymInt | torch.SymBool) -> Any:
    """`size`, computed again if it was computed out of the tracer's sight."""
    mode = get_proxy_mode()
    if mode is None or size in mode.tracer.symnode_tracker:
        return size
    expression, tracked = simplified(size), mode.tracer.sympy_expr_tracker
    if expression in tracked:
        return tracked[expression].value
    if not expression.free_symbols <= tracked.keys():
        return size
    return evaluate(expression, {s: tracked[s].value for s in expression.free_symbols})


def is_fake(value: object) -> bool:
    return isinstance(value, FakeTensor)


def is_graph_input(tensor: torch.Tensor) -> bool:
    slot = traced_tensors().get(tensor)
    return slot is not None and slot.proxy.node.op in ("placeholder", "get_attr")


def forget_constant(tensor: torch.Tensor) -> None:
    """The tracer remembers a small literal's value, and misses a write to it through an alias."""
    tracked = traced_tensors()
    if any(x in tracked and tracked[x].constant is not None for x in (tensor, base_of(tensor))):
        for other in list(tracked):
            if storage_of(other) == storage_of(tensor):
                tracked[other].constant = None


def forbid_use(errors: dict[Hashable, Callable[[], Exception]]) -> None:
    """Make the tracer raise a storage's error if it is used again. Graph inputs raise now."""
    if not errors or not (tracked := traced_tensors()):
        return
    for tensor in list(tracked):
        if storage_of(tensor) in errors and is_graph_input(tensor):
            raise errors[storage_of(tensor)]()
    look_up = tracked.get

    def refusing_look_up(tensor: torch.Tensor, *default: Any) -> Any:
        if storage_of(tensor) in errors:
            raise errors[storage_of(tensor)]()
        return look_up(tensor, *default)

    tracked.get = refusing_look_up


@contextlib.contextmanager
def buffer_assignments_noted(assigned: list[tuple[torch.nn.Module, str]]) -> Iterator[None]:
    """Export learns of `self.buffer = x` from a hook, which fails on what it has not traced."""
    hooks = torch.nn.modules.module._global_buffer_registration_hooks
    exports = {key: hook for key, hook in hooks.items() if hook.__module__.startswith("torch.")}

    def note(module: torch.nn.Module, name: str, buffer: Any) -> None:
        assigned.append((module, name))

    hooks.update(dict.fromkeys(exports, note))
    try:
        yield
    finally:
        hooks.update(exports)


def has_gradient_hooks(tensor: Any) -> bool:
    return tensor is not None and bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)
