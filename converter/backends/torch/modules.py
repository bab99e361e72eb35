"""Calls a module with its `forward` converted. The call is PyTorch's own, so hooks run."""

from __future__ import annotations

import contextlib
import copy
import functools
import threading
import types
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch

from converter.backends.torch import internals

Convert = Callable[[Any], Any]

_lock = threading.Lock()
_users: Counter[int] = Counter()
_hidden: dict[int, Any] = {}


def converted_call(module: torch.nn.Module, convert: Convert) -> Callable[..., Any]:
    """What converted code calls in place of `module`."""
    forwards = list(_forwards(module, convert))
    own_call = type(module).__call__ is not torch.nn.Module.__call__
    call = convert(module.__call__) if own_call else module
    return functools.partial(_call_with, forwards, call) if forwards else call


def converted_method(method: Any, convert: Convert) -> Callable[..., Any] | None:
    """The same for PyTorch's own `forward`, called directly or through `super()`."""
    module = getattr(method, "__self__", None)
    if isinstance(module, torch.nn.Module) and method.__name__ == "forward" and _is_torchs(method):
        forwards = [pair for child in module.children() for pair in _forwards(child, convert)]
        return functools.partial(_call_with, forwards, method)
    return None


def _forwards(module: torch.nn.Module, convert: Convert) -> Iterator[tuple[Any, Any]]:
    if isinstance(module, torch.jit.ScriptModule) or internals.is_compiled(module):
        return  # Another compiler reads its `forward`.
    forward = module.forward
    if _is_torchs(forward):  # Such as `Sequential`'s: it calls its children without us.
        for child in module.children():
            yield from _forwards(child, convert)
    else:
        converted = convert(forward)
        if converted != forward or id(module) in _users:
            yield module, converted


def _is_torchs(forward: Any) -> bool:
    return str(getattr(forward, "__module__", "")).startswith("torch.")


def _call_with(forwards: list[tuple[Any, Any]], call: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _installed(forwards):
        return call(*args, **kwargs)


@contextlib.contextmanager
def _installed(forwards: list[tuple[Any, Any]]) -> Iterator[None]:
    """`Module.__call__` looks up `self.forward`, so that is ours until the last such call ends."""
    with _lock:
        for module, forward in forwards:
            _users[id(module)] += 1
            if _users[id(module)] == 1:
                _hidden[id(module)] = vars(module).get("forward")
                vars(module)["forward"] = forward
    try:
        yield
    finally:
        with _lock:
            for module, _ in forwards:
                _users[id(module)] -= 1
                if not _users[id(module)]:
                    del _users[id(module)], vars(module)["forward"]
                    if (own := _hidden.pop(id(module))) is not None:
                        vars(module)["forward"] = own


def converted_module(module: torch.nn.Module, convert: Convert) -> torch.nn.Module:
    """A second module with the same parameters, buffers, children, hooks and mode."""
    kind = type(module)
    if "forward" in vars(module):  # A patched instance: no class could override that.
        twin = copy.copy(module)
        twin.forward = convert(module.forward)
        return twin
    members = {"forward": convert(kind.forward), "__module__": kind.__module__}
    twin = object.__new__(types.new_class(kind.__name__, (kind,), {}, lambda n: n.update(members)))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
