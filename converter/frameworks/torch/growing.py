"""Tensors in a growing list, and PyTorch's functions that take a list, once it has been stacked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from converter.backends.growth import OnStacked
from converter.frameworks.torch import internals, sizes, values
from converter.frameworks.torch.control import resizing, verdicts
from converter.frameworks.torch.operators import pieces
from converter.frameworks.torch.taping.blocks import busy
from converter.frameworks.torch.taping.session import THREAD
from converter.frameworks.torch.taping.tape import Role
from converter.runtime.core import capacity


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
    return _FUNCTIONS.get(id(callee)) or pieces.on_stacked(callee)


def as_padded(array: Any) -> tuple[torch.Tensor, list[Any]] | None:
    session, tensor = THREAD.session, array
    if session is None or not isinstance(tensor, torch.Tensor):
        return None
    varying = session.symbols_of_loops()
    own = [n if sizes.symbols_in([n]).keys() & varying else None for n in tensor.shape]
    if all(n is None for n in own):
        return None
    with busy():
        for axis, size in enumerate(own):
            if size is not None:
                most = max(internals.bounds(c, size)[1] for c in sizes.ceilings(size, varying))
                if math.isinf(most):
                    most = capacity.given("a tensor whose size varies, in a list that grows")
                    session.run(_require_room, size, most, role=Role.EFFECT)
                tensor = session.run(_padded, tensor, axis, int(most))
    return holding(tensor, [array]), own


def holding(array: Any, items: Sequence[Any]) -> Any:
    tensors = [x for x in items if isinstance(x, torch.Tensor) and not values.is_number(x)]
    if tensors and isinstance(array, torch.Tensor):
        with busy() as session:
            session.run(_hold, array, *tensors, role=Role.HOLD)
    return array


def _hold(*_: torch.Tensor) -> None:
    """Only its arguments matter."""


def _require_room(size: sizes.Int, room: int) -> None:
    error = capacity.CapacityExceeded.of("A tensor in a list", room)
    verdicts.require(resizing.as_scalar(size) <= room, str(error))


def _padded(tensor: torch.Tensor, axis: int, room: int) -> torch.Tensor:
    blank = tensor.new_zeros([room if at == axis else n for at, n in enumerate(tensor.shape)])
    return torch.cat([tensor, blank], axis).index_select(
        axis, torch.arange(room, device=tensor.device)
    )
