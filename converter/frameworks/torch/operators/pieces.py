"""What `split`, `chunk` and `unbind` give where the number of pieces depends on data."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.nn.functional as F

from converter.backends.growth import OnStacked
from converter.backends.protocol import Backend
from converter.frameworks.torch import sizes
from converter.frameworks.torch.control import resizing
from converter.frameworks.torch.taping.session import THREAD
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.values.growing import lengths
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.kinds import Staged
from converter.runtime.values.number import numbers, scalars

Tensor = torch.Tensor


class Pieces(Staged):
    python_type = tuple
    is_mergeable = has_traced_length = True

    def __init__(self, tensor: Tensor, axis: int, edges: Tensor | None) -> None:
        """`edges` has where each piece starts, and the last one ends. Without it the axis goes."""
        self.backend = _backend_of(tensor)
        self.tensor, self.axis, self.edges = tensor, axis % tensor.dim(), edges
        self._geometry = [*tensor.shape, *tensor.stride()]

    def length(self) -> Any:
        now = [*self.tensor.shape, *self.tensor.stride()]
        if list(map(sizes.expression, now)) != list(map(sizes.expression, self._geometry)):
            self.refuse("using it after its tensor has changed shape in place")
        count = self.tensor.shape[self.axis] if self.edges is None else self.edges.shape[0] - 1
        traced = scalars.to_int(self.backend, count)
        if (most := sizes.highest(count)) is not None:
            traced = lengths.noted(self.backend, traced, most)
        return numbers.as_number(self.backend, traced)

    def rows(self) -> Positions:
        return Positions.up_to(self.backend, self.length(), self._piece)

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice:
            self.refuse("slicing it")
        error = IndexError("tuple index out of range")
        return self._piece(lengths.position_in(self.backend, index, self.length(), error))

    def _piece(self, at: Any) -> Tensor:
        if self.edges is None:
            return self.tensor[(*[slice(None)] * self.axis, at)]
        start, most = self.edges[at], sizes.highest(self.tensor.shape[self.axis])
        start, count = (_size(n, 0, most) for n in (start, self.edges[at + 1] - start))
        return self.tensor.narrow(self.axis, start, count)

    def _in_another_way(self, *_: object) -> NoReturn:
        self.refuse("any use but a loop, an index or `len`")

    __iter__ = __len__ = __add__ = __radd__ = __eq__ = __hash__ = _in_another_way


def _backend_of(tensor: Tensor) -> Backend:
    backend = state.session.backends.owner(tensor)
    assert backend is not None
    return backend


def _size(scalar: Tensor, lowest: int, highest: int | None) -> Any:
    assert THREAD.session is not None
    return THREAD.session.run(resizing.as_size, scalar, lowest, highest)


def _split_by(tensor: Tensor, *args: Any, **kwargs: Any) -> Pieces:
    dim = kwargs.pop("dim", args[1] if len(args) > 1 else 0)
    counts, backend = [*args, *kwargs.values()][0], _backend_of(tensor)
    if counts.is_floating_point() or counts.dim() != 1:
        raise TypeError("The sizes of a split must be ints")
    counts = counts.cpu().long()
    edges = F.pad(counts.cumsum(0), (1, 0))
    is_wrong = (counts.sum() != tensor.shape[dim]) | (counts < 0).any()
    error = RuntimeError("The sizes of a split must add up to the tensor's, and not be negative")
    checks.require(backend, backend.truth(is_wrong), error)
    return Pieces(tensor, dim, edges)


def on_stacked(callee: Any) -> OnStacked | None:
    """For `split` by a list whose length is traced."""
    name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", None)
    if name not in ("split", "split_with_sizes"):
        return None
    if isinstance(owner, Tensor):
        return OnStacked(functools.partial(_split_by, owner))
    return OnStacked(_split_by) if callee is getattr(torch, name) else None


def _split(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    dim = kwargs.pop("dim", args[1] if len(args) > 1 else 0)
    if isinstance(each := [*args, *kwargs.values()][0], list | tuple):
        return NotImplemented
    size, most = tensor.shape[dim], sizes.highest(tensor.shape[dim])
    total, backend = resizing.as_scalar(size), _backend_of(tensor)
    step = each if isinstance(each, Tensor) else resizing.as_scalar(each)
    if type(each) is not int or each <= 0:
        error = RuntimeError("The size of a split must be positive, or 0 for an empty dimension")
        checks.require(backend, backend.truth(step < total.clamp(max=1)), error)
    count = ((total + step - 1) // step.clamp(min=1)).clamp(min=1)
    most = most and max(math.ceil(most / (max(each, 1) if type(each) is int else 1)), 1)
    return _evenly(tensor, dim, each, _size(count, 1, most))


def _chunk(input: Tensor, chunks: int, dim: int = 0) -> Pieces:
    size = resizing.as_scalar(input.shape[dim])
    each = (size + chunks - 1) // chunks
    count = torch.where(size == 0, chunks, (size + each - 1) // each.clamp(min=1))
    return _evenly(input, dim, each, _size(count, 1, chunks))


def _evenly(tensor: Tensor, dim: int, each: Any, count: Any) -> Pieces:
    edges = torch.arange(count + 1, device="cpu") * each
    return Pieces(tensor, dim, edges.minimum(resizing.as_scalar(tensor.shape[dim])))


def _unbind(input: Tensor, dim: int = 0) -> Pieces:
    return Pieces(input, dim, None)


#: By the name of the operator that has failed. NotImplemented says that the cause was another.
STAGED: dict[str, Callable[..., Any]] = {"split": _split, "chunk": _chunk, "unbind": _unbind}
