"""`torch.Size` with traced ints in it. It takes symbolic ones, but no tensor."""

from __future__ import annotations

import operator
from typing import Any

import torch

from converter.frameworks.torch import values
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime


def size(items: Any = (), /) -> torch.Size:
    return torch.Size([n.item() if _is_int(n) else n for n in items])


def _is_int(value: object) -> bool:
    is_scalar = isinstance(value, torch.Tensor) and value.dim() == 0
    return is_scalar and not values.is_differentiable(value)


@precedence.OPERATORS.add("PyTorch's sizes")
def _joined(_: Runtime, operation: Any, *operands: Any) -> Any:
    if operation not in (operator.add, operator.iadd) or torch.Size not in map(type, operands):
        return NotImplemented
    if not all(isinstance(each, tuple) for each in operands):
        return NotImplemented
    items = [*operands[0], *operands[1]]
    return size(items) if any(map(_is_int, items)) else NotImplemented
