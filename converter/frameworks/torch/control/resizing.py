"""Gets tensors of data-dependent size through `cond` and `while_loop`, which want fixed ones.

A tensor crosses as a flat buffer, and its sizes as scalars.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import sympy
import torch

from converter.frameworks.torch import internals, sizes
from converter.frameworks.torch.sizes import Int
from converter.frameworks.torch.taping.bindings import Bindings


def as_scalar(size: Int) -> torch.Tensor:
    return torch.scalar_tensor(size, dtype=torch.int64, device="cpu")  # type: ignore[arg-type]


def as_size(scalar: torch.Tensor, lowest: int = 0, highest: int | None = None) -> Int:
    """The value of `scalar`, which the caller knows to be in this range."""
    size: Any = scalar.item()
    internals.constrain(size, lowest, highest)
    return size  # type: ignore[no-any-return]


def padded(tensor: torch.Tensor, length: Int, is_known_to_fit: bool = True) -> torch.Tensor:
    flat = tensor.reshape(tensor.numel())
    if is_known_to_fit:  # PyTorch checks that, and in its own words, as soon as it has the size.
        zeros = flat.new_zeros(1).expand(length - tensor.numel())
        return resized(torch.cat([flat, zeros]), [length])
    return resized(torch.cat([flat, flat.new_zeros(length)]).narrow(0, 0, length), [length])


def unflattened(
    buffer: torch.Tensor, shape: Sequence[Int], always_runs: bool = True
) -> torch.Tensor:
    count = math.prod(shape)
    # From `narrow` PyTorch would learn that the buffer is not empty, even if this never runs.
    is_risky = sizes.depends_on_data(buffer.shape[0]) and not always_runs
    return resized(buffer if is_risky else buffer.narrow(0, 0, count), [count]).view(shape)


def resized(tensor: torch.Tensor, shape: Sequence[Int]) -> torch.Tensor:
    """`tensor`, whose sizes equal `shape` at run time, with `shape` as their symbolic form.

    Unlike a view, this does not tell PyTorch that the symbols are equal on every path.
    """
    for axis, size in enumerate(shape):
        if sizes.difference(tensor.shape[axis], size) != 0:
            positions = torch.arange(size, device=tensor.device)  # type: ignore[arg-type]
            tensor = tensor.index_select(axis, positions)
    return tensor


def with_own_symbols(
    recorded: Sequence[Any], given: Sequence[Any], symbols: Collection[sympy.Symbol]
) -> list[Any]:
    """`given`, with new symbols in place of those that `symbols` stand for in `recorded`.

    PyTorch takes what an operation needs of a size, as `max` needs one item, to hold on every
    path, and checks it where the symbol is made. A block's own symbol keeps that in the block.
    """
    bindings = Bindings()
    for model, value in zip(recorded, given, strict=True):
        if isinstance(model, torch.SymInt) and internals.expression_of(model).is_Symbol:
            if internals.expression_of(model) in symbols and sizes.depends_on_data(value):
                value = renamed(value)
            bindings.bind(model, value)

    def current(model: Any, value: Any) -> Any:
        if isinstance(model, torch.SymInt) and sizes.symbols_in([model]).keys() & symbols:
            found = bindings.evaluate(internals.expression_of(model))
            return value if found is None else found
        return value

    return [
        resized(value, list(map(current, model.shape, value.shape)))
        if isinstance(model, torch.Tensor)
        else current(model, value)
        for model, value in zip(recorded, given, strict=True)
    ]


def renamed(size: Int) -> Int:
    """A new symbol with the same value."""
    if not sizes.depends_on_data(size):
        return size
    low = sizes.bounds(size)[0]
    scalar = as_scalar(size).clone()
    if low < 0:
        return scalar.item()  # type: ignore[return-value]
    new = as_size(scalar, int(low), sizes.highest(size))
    if isinstance(new, torch.SymInt) and internals.expression_of(new).is_Symbol:
        sizes.note_ceilings(new, [sizes.expression(size)])
    return new
