"""PyTorch's functions that answer with a Python bool, as traced ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from converter.frameworks.torch import sizes
from converter.frameworks.torch.control import resizing


def _equal(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    gaps = list(map(sizes.difference, input.shape, other.shape))
    if input.dim() != other.dim() or any(gaps):
        return torch.zeros((), dtype=torch.bool, device="cpu")
    if None not in gaps:
        return (input == other).all()
    # The sizes are compared when the program runs. Until then, compare the part that both have.
    shape = list(map(torch.sym_min, input.shape, other.shape))
    same = (resizing.resized(input, shape) == resizing.resized(other, shape)).all()
    for first, second in zip(input.shape, other.shape, strict=True):
        same = same & (resizing.as_scalar(first - second) == 0)
    return same


def _allclose(*args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.isclose(*args, **kwargs).all()


def _is_nonzero(input: torch.Tensor) -> torch.Tensor:
    return input.reshape(()) != 0


TRACED: dict[str, Callable[..., torch.Tensor]] = {
    "equal": _equal,
    "allclose": _allclose,
    "is_nonzero": _is_nonzero,
}
