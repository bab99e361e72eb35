"""Every private PyTorch name that tracing needs. Dynamo's are in `dynamo.py`."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensor, FakeTensorMode
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _python_dispatch, _pytree
from torch.utils._device import DeviceContext
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

aten = torch.ops.aten
pytree: Any = _pytree

# The public `torch.cond` and `torch.while_loop` run dynamo on their blocks. These do not.
cond = torch.ops.higher_order.cond
while_loop = torch.ops.higher_order.while_loop

assert_async: Callable[[Any, str], None] = aten._assert_async.msg
CHECKS: tuple[Callable[..., None], ...] = (torch._check, torch._check_value, torch._check_index)
GLOBAL_MODULE_HOOKS = ("_global_forward_hooks", "_global_forward_pre_hooks")
DATA_DEPENDENT_ERRORS = (GuardOnDataDependentSymNode, DataDependentOutputException)
DATA_DEPENDENT_MESSAGES = (".numpy() is not supported", "get value out of a tracing tensor")

_function_modes = torch._C._len_torch_function_stack
_dispatch_modes = torch._C._len_torch_dispatch_stack
_overrides: Any = torch.overrides


def has_tracer() -> bool:
    """Whether this thread's operations are being traced, or run on fake tensors."""
    if not _function_modes() and not _dispatch_modes():
        return False
    fake = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    return fake is not None or get_proxy_mode() is not None


def fake_mode() -> Any:
    """The tracer's fake mode, or a new one for a tracer that runs on real tensors."""
    mode = detect_fake_mode()
    if mode is None or mode.shape_env is None:
        return FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    return mode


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


class RandomnessProbe(_python_dispatch.TorchDispatchMode):
    """Notices whether the operations run under it draw random numbers."""

    seen = False
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in getattr(func, "tags", ()):
            # Attention has the tag whether or not it drops anything.
            names = [argument.name for argument in func._schema.arguments]
            given = dict(zip(names, args, strict=False), **kwargs)
            self.seen |= "dropout_p" not in names or bool(given.get("dropout_p"))
        return func(*args, **kwargs)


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


def registered_in(module: torch.nn.Module) -> list[Any]:
    return [module._parameters, module._buffers, module._modules]


def is_transformed(tensor: torch.Tensor) -> bool:
    """Whether `torch.vmap` or a `torch.func` transform has wrapped `tensor`."""
    return bool(torch._C._functorch.is_functorch_wrapped_tensor(tensor))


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


def has_symbols(number: Any) -> bool:
    return hasattr(number, "node") and bool(number.node.expr.free_symbols)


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


def is_known_to_tracer(tensor: torch.Tensor) -> bool:
    """False for a fake tensor that no traced operation made: it would be baked in, empty."""
    mode = get_proxy_mode()
    if mode is None or not isinstance(tensor, FakeTensor) or tensor.constant is not None:
        return True
    return tensor in mode.tracer.tensor_tracker


def is_graph_input(tensor: torch.Tensor) -> bool:
    mode = get_proxy_mode()
    slot = None if mode is None else mode.tracer.tensor_tracker.get(tensor)
    return slot is not None and slot.proxy.node.op in ("placeholder", "get_attr")


def forbid_use(errors: dict[Hashable, Callable[[], Exception]]) -> None:
    """Make the tracer raise a storage's error if it is used again. Graph inputs raise now."""
    mode = get_proxy_mode()
    if mode is None:
        return
    tracked: Any = mode.tracer.tensor_tracker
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
