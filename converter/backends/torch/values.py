"""Tensors, symbolic numbers, and the nests of them that operations take and return."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from converter.backends.torch import internals

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
TRACEABLE = (torch.Tensor, *SYMBOLIC)

# Marks live on the tensor, since the tracer knows tensors by identity and exact class.
_NUMBER = "_converter_number"
_CONSTANT = "_converter_constant"


def is_number(value: Any) -> bool:
    """Whether `value` is a tensor that stands for a Python number."""
    return isinstance(value, torch.Tensor) and _NUMBER in value.__dict__


def mark_number(tensor: torch.Tensor) -> torch.Tensor:
    tensor.__dict__[_NUMBER] = True
    return tensor


def is_constant(value: Any) -> bool:
    """Whether `value` is a real tensor that holds a literal of the traced code."""
    return isinstance(value, torch.Tensor) and _CONSTANT in value.__dict__


def constant(make: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> torch.Tensor:
    """A literal. Blocks take it as an operand: one inside a block breaks decomposition."""
    with internals.tracer_suspended():
        tensor = make(*args, **kwargs).clone()
    tensor.__dict__[_CONSTANT] = True
    return tensor


def admit(value: Any) -> Any:
    """`value` in the form that the tracer accepts."""
    return internals.aten.lift_fresh_copy.default(value) if is_constant(value) else value


def is_differentiable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def leaves(nest: Any) -> Iterator[Any]:
    """The tensors and symbolic numbers in the arguments or results of an operation."""
    if isinstance(nest, TRACEABLE):
        yield nest
    else:
        for child in children(nest):
            yield from leaves(child)


def tensors(nest: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, torch.Tensor)]


def children(nest: Any) -> Any:
    if isinstance(nest, (tuple, list)):
        return nest
    if isinstance(nest, dict):
        return nest.values()
    return (nest.start, nest.stop, nest.step) if isinstance(nest, slice) else ()


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    """A copy of `nest` with `change` applied to each of its `leaves`."""
    if isinstance(nest, TRACEABLE):
        return change(nest)
    if not isinstance(nest, (tuple, list, dict, slice)):
        return nest
    mapped = [map_leaves(change, child) for child in children(nest)]
    if isinstance(nest, dict):
        return dict(zip(nest, mapped, strict=True))
    if isinstance(nest, slice):
        return slice(*mapped)
    return type(nest)(*mapped) if hasattr(nest, "_make") else type(nest)(mapped)
