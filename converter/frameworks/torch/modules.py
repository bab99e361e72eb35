"""Calls a module with its `forward` converted. The call is PyTorch's own, so hooks run."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from converter.frameworks.layers import Convert, LayerMethods, twin_of
from converter.frameworks.torch import internals
from converter.frameworks.torch.taping.session import THREAD


def _is_torchs(forward: object) -> bool:
    return str(getattr(forward, "__module__", "")).startswith("torch.")


def _has_own_compiler(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.jit.ScriptModule) or internals.is_compiled(module)


FORWARDS = LayerMethods("forward", torch.nn.Module.children, _is_torchs, _has_own_compiler)


def converted_call(module: torch.nn.Module, convert: Convert) -> Callable[..., Any]:
    """What converted code calls in place of `module`."""
    own_call = type(module).__call__ is not torch.nn.Module.__call__
    call = convert(module.__call__) if own_call else module
    return functools.partial(_call, FORWARDS.around(FORWARDS.patches(module, convert), call))


def _call(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    session = THREAD.session  # In a block the tracer is out of sight, but still follows modules.
    with internals.module_stack_kept(session.module_stack if session else internals.module_stack()):
        return call(*args, **kwargs)


def converted_method(method: Any, convert: Convert) -> Callable[..., Any] | None:
    """The same for PyTorch's own `forward` or `__call__`, called by name or through `super()`."""
    module = getattr(method, "__self__", None)
    if not isinstance(module, torch.nn.Module):
        return None
    if getattr(method, "__func__", None) is torch.nn.Module.__call__:
        return functools.partial(_call, FORWARDS.around(FORWARDS.patches(module, convert), method))
    if getattr(method, "__func__", None) is torch.nn.Module.to:
        return functools.partial(_moved, module)
    if method.__name__ == "forward" and _is_torchs(method):
        patches = FORWARDS.patches_of_children(module, convert)
        return functools.partial(_call, FORWARDS.around(patches, method))
    return None


def _moved(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> torch.nn.Module:
    """`Module.to` fails on traced parameters, even where it has nothing to do."""
    device, dtype, _, layout = internals.parse_destination(*args, **kwargs)
    is_there = layout is None and all(
        device in (None, tensor.device)
        and (dtype in (None, tensor.dtype) or not tensor.is_floating_point())
        for tensor in (*module.parameters(), *module.buffers())
    )
    return module if is_there else module.to(*args, **kwargs)


def converted_module(module: torch.nn.Module, convert: Convert) -> torch.nn.Module:
    """A second module with the same parameters, buffers, children, hooks and mode."""
    if "forward" in vars(module):  # A patched instance: no class could override that.
        twin = copy.copy(module)
        twin.forward = convert(module.forward)
        return twin
    return twin_of(module, {"forward": convert(type(module).forward)})
