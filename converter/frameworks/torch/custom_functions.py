"""`torch.autograd.Function.apply`, with its `forward` converted where that keeps the gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from converter.frameworks.layers import Convert
from converter.frameworks.torch import items, values
from converter.frameworks.torch.control import operands
from converter.frameworks.torch.taping.mode import staging
from converter.frameworks.torch.taping.tape import Role
from converter.state import log


def is_apply(callee: object) -> bool:
    owner = getattr(callee, "__self__", None)
    is_custom = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    return is_custom and getattr(callee, "__name__", "") == "apply"


def apply(method: Any, convert: Convert, /, *args: Any, **kwargs: Any) -> Any:
    function = method.__self__
    forward = convert(function.forward)
    with staging() as session:
        given = values.tensors((args, kwargs))
        if not (torch.is_grad_enabled() and any(map(operands.may_need_gradient, given))):
            return _forward_alone(function, forward, args, kwargs)
        if session.recorder is None:
            twin: Any = type(function.__name__, (function,), {"forward": staticmethod(forward)})
            return twin.apply(*args, **kwargs)
        with session.being_busy():
            args = values.map_leaves(lambda value: items.up_to_date(session, value), args)
            return session.run(method, *args, role=Role.CUSTOM_GRADIENT, **kwargs)


def _forward_alone(
    function: Any, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if function.setup_context is torch.autograd.Function.setup_context:
        context: Any = log.made(torch.autograd.function.FunctionCtx())
        context.needs_input_grad = (False,) * len(args)
        args = (context, *args)
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    with torch.no_grad():
        return forward(*args, **kwargs)
