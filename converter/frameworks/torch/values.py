"""Tensors, symbolic numbers, and the nests of them that operations take and return."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from converter.frameworks.torch import internals
from converter.state import tree

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
TRACEABLE = (torch.Tensor, *SYMBOLIC)

# Marks live on the tensor, since the tracer knows tensors by identity and exact class.
_NUMBER = "_converter_number"
_CONSTANT = "_converter_constant"
_LOWEST = "_converter_lowest"


def is_number(value: Any) -> bool:
    """Whether `value` is a tensor that stands for a Python number."""
    return isinstance(value, torch.Tensor) and _NUMBER in value.__dict__


def is_users_tensor(obj: Any, /) -> bool:
    return isinstance(obj, torch.Tensor) and not is_number(obj)


def mark_number(tensor: torch.Tensor) -> torch.Tensor:
    tensor.__dict__[_NUMBER] = True
    return tensor


def lowest(number: object) -> int | None:
    """A bound that an int, or a tensor that stands for one, is known not to fall below."""
    if isinstance(number, torch.Tensor):
        return number.__dict__.get(_LOWEST)
    if isinstance(number, torch.SymInt):
        bound = internals.bounds(internals.simplified(number), number)[0]
        return None if math.isinf(bound) else int(bound)
    return number if type(number) is int else None


def mark_lowest(number: torch.Tensor, bound: int | None) -> torch.Tensor:
    if bound is not None:
        number.__dict__[_LOWEST] = bound
    return number


def mark_either(result: torch.Tensor, sides: Sequence[object]) -> torch.Tensor:
    """Keep what is known of all the values that `result` may be."""
    if all(map(is_number, sides)):
        bounds = [bound for bound in map(lowest, sides) if bound is not None]
        mark_lowest(mark_number(result), min(bounds) if len(bounds) == len(sides) else None)
    return result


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
    if isinstance(value, torch.SymInt | torch.SymBool):
        return internals.known_to_tracer(value)
    return internals.aten.lift_fresh_copy.default(value) if is_constant(value) else value


def is_differentiable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def leaves(nest: Any) -> Iterator[Any]:
    """The tensors and symbolic numbers in the arguments or results of an operation."""
    return (leaf for leaf in tree.leaves(nest) if isinstance(leaf, TRACEABLE))


def tensors(nest: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, torch.Tensor)]


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    """A copy of `nest` with `change` applied to each of its `leaves`."""
    return tree.mapped(
        lambda leaf: change(leaf) if isinstance(leaf, TRACEABLE) else leaf,
        nest,
        copying=tree.Copying.ALL,
    )
