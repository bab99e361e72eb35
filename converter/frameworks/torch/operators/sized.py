"""Operators that take a number as a constant, for one that depends on data.

Each function has the parameters of the operator of its name, which has failed on them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from converter.frameworks.torch import sizes
from converter.frameworks.torch.control import resizing, verdicts
from converter.frameworks.torch.taping.session import Session
from converter.frameworks.torch.taping.tape import Role

Tensor = torch.Tensor


def _unfold(session: Session, tensor: Tensor, dimension: int, size: Any, step: Any) -> Any:
    size, step = (_as_size(session, n) for n in (size, step))
    spare = tensor.shape[dimension] - size
    message = "The window of `unfold` must fit in the tensor, and its step be positive"
    session.run(_require_natural, [spare, size, step - 1], message, role=Role.EFFECT)
    # Eagerly it is a view, so a write to one of the two is refused if the other is read.
    return session.run(_windows, tensor, dimension % tensor.dim(), size, step, role=Role.PICK)


def _windows(tensor: Tensor, axis: int, size: Any, step: Any) -> Tensor:
    count = resizing.as_size(resizing.as_scalar(tensor.shape[axis] - size) // step + 1, 1)
    starts, offsets = (torch.arange(n, device=tensor.device) for n in (count, size))  # type: ignore[arg-type]
    return tensor[(*[slice(None)] * axis, starts[:, None] * step + offsets)].movedim(axis + 1, -1)


def _one_hot(session: Session, tensor: Tensor, num_classes: Any = -1) -> Any:
    if tensor.dtype != torch.int64:
        raise RuntimeError("one_hot is only applicable to index tensor of type LongTensor.")
    if type(num_classes) is int and num_classes == -1:
        num_classes = session.run(_past_largest, tensor)
    classes = _as_size(session, num_classes)
    session.run(_require_classes, tensor, classes, role=Role.EFFECT)
    return session.run(_matches, tensor, classes)


def _past_largest(tensor: Tensor) -> Tensor:
    verdicts.require(resizing.as_scalar(tensor.numel()) > 0, "An empty tensor has no classes")
    return torch.cat([tensor.flatten(), tensor.new_zeros(1)]).max() + 1


def _require_classes(tensor: Tensor, classes: Any) -> None:
    are_valid = ((tensor >= 0) & (tensor < classes)).all() & (resizing.as_scalar(classes) > 0)
    verdicts.require(are_valid, "Class values must be from 0 to below num_classes")


def _matches(tensor: Tensor, classes: Any) -> Tensor:
    return (tensor[..., None] == torch.arange(classes, device=tensor.device)).long()


def _linspace(session: Session, start: Any, end: Any, steps: Any, **options: Any) -> Any:
    return session.run(_spaced, start, end, _as_size(session, steps), **options)


def _spaced(start: Any, end: Any, steps: Any, dtype: Any = None, device: Any = None) -> Tensor:
    is_complex = any(
        x.is_complex() if isinstance(x, Tensor) else type(x) is complex for x in (start, end)
    )
    dtype = dtype or torch.result_type(1j if is_complex else 1.0, 1.0)
    if not (dtype.is_floating_point or dtype.is_complex):  # PyTorch cuts the ends first.
        start, end = (x.long() if isinstance(x, Tensor) else math.trunc(x) for x in (start, end))
    done = torch.arange(steps, dtype=torch.float64, device=device)
    last = resizing.as_scalar(steps - 1)
    step = (end - start) / last.clamp(min=1).double()
    # Each half counts from its own end, so that both ends are exact.
    is_early = 2 * done < last.clamp(min=1)
    return torch.where(is_early, start + step * done, end - step * (last - done)).to(dtype)


def _as_size(session: Session, number: Any) -> Any:
    if (known := session.size_of(number)) is not None:
        return known
    return session.run(resizing.as_size, number)


def _require_natural(numbers: list[sizes.Int], message: str) -> None:
    verdicts.require(torch.stack(list(map(resizing.as_scalar, numbers))).min() >= 0, message)


STAGED: dict[str, Callable[..., Any]] = {
    "unfold": _unfold,
    "one_hot": _one_hot,
    "linspace": _linspace,
}
