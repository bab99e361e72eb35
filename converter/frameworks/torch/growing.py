"""PyTorch's functions that take a list, on a growing list that has been stacked."""

from __future__ import annotations

from typing import Any

import torch

from converter.backends.growth import OnStacked


def _stack(tensors: torch.Tensor, dim: int = 0, *, axis: int | None = None) -> torch.Tensor:
    moved = tensors.movedim(0, dim if axis is None else axis)
    return moved.clone(memory_format=torch.contiguous_format)


def _cat(tensors: torch.Tensor, dim: int = 0, *, axis: int | None = None) -> torch.Tensor:
    if tensors.dim() < 2:
        raise RuntimeError("zero-dimensional tensor (at position 0) cannot be concatenated")
    dim = (dim if axis is None else axis) % (tensors.dim() - 1)
    return _stack(tensors, dim).flatten(dim, dim + 1)


def _vstack(tensors: torch.Tensor) -> torch.Tensor:
    return (
        _cat(tensors)
        if tensors.dim() > 2
        else _stack(tensors[:, None] if tensors.dim() < 2 else tensors)
    )


def _hstack(tensors: torch.Tensor) -> torch.Tensor:
    return _stack(tensors) if tensors.dim() < 2 else _cat(tensors, int(tensors.dim() > 2))


def _tensor(data: torch.Tensor, dtype: torch.dtype | None = None, device: Any = None) -> Any:
    # Python's floats are staged in 64 bits.
    default = torch.get_default_dtype() if data.dtype == torch.float64 else data.dtype
    return data.detach().to(device, dtype or default, copy=True)


_FUNCTIONS = {
    id(torch.stack): OnStacked(_stack, joins=True),
    id(torch.vstack): OnStacked(_vstack, joins=True, concatenates=True),
    id(torch.hstack): OnStacked(_hstack, joins=True, concatenates=True),
    id(torch.tensor): OnStacked(_tensor),
    id(torch.as_tensor): OnStacked(_tensor),
    **{
        id(function): OnStacked(_cat, joins=True, concatenates=True)
        for function in (torch.cat, torch.concat, torch.concatenate)
    },
}


def on_stacked(callee: Any) -> OnStacked | None:
    return _FUNCTIONS.get(id(callee))
