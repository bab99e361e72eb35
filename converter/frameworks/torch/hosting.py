"""NumPy's arrays into and out of `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from converter.backends.compiler import Shapes
from converter.backends.hosting import Flat, Host, Weighted


class TorchHost(Host):
    def __init__(self, compile: Callable[[Flat, Shapes, Sequence[Any]], Flat]) -> None:
        self._compile = compile

    def from_numpy(self, value: Any) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return value
        return torch.from_numpy(np.require(value, requirements=["C", "W"]))

    def to_numpy(self, array: torch.Tensor) -> NDArray[Any]:
        return (array.float() if array.dtype is torch.bfloat16 else array).numpy(force=True)

    def compile(self, flat: Flat, examples: Sequence[Any], written: Mapping[int, int]) -> Flat:
        tensors = list(map(self.from_numpy, examples))
        with torch.no_grad():
            _trace(flat, tensors)
        compiled = self._compile(flat, [tuple(tensor.shape) for tensor in tensors], tensors)

        def run(*values: Any) -> dict[str, Sequence[Any]]:
            with torch.no_grad():
                name, outputs = compiled(*map(self.from_numpy, values)).popitem()
            return {name: list(map(self.to_numpy, outputs))}

        return run

    def copy(self, array: torch.Tensor) -> torch.Tensor:
        copy = array.detach().clone()
        if isinstance(array, torch.nn.Parameter):
            return torch.nn.Parameter(copy, array.requires_grad)
        return copy.requires_grad_(array.requires_grad)

    def assign(self, array: torch.Tensor, contents: torch.Tensor) -> None:
        if not torch.equal(array, contents):
            array.detach().copy_(contents.detach())

    def is_differentiable(self, array: torch.Tensor, is_attribute: bool) -> bool:
        return array.is_floating_point() and (array.requires_grad or not is_attribute)

    def is_trained(self, array: torch.Tensor) -> bool:
        return array.requires_grad and array.is_leaf

    def gradients(
        self, function: Weighted, arrays: Sequence[Any], trained: Sequence[Any]
    ) -> list[Any]:
        leaves = [array.detach().requires_grad_() for array in arrays]
        with torch.enable_grad():
            # Clones, because a leaf cannot be written in place.
            results = function(*(leaf.clone() for leaf in leaves))
            terms = [
                (result * torch.as_tensor(weights, device=result.device)).sum()
                for result, weights in results
                if result.requires_grad
            ]
            sources = [*leaves, *trained]
            if not terms:
                return [torch.zeros_like(source) for source in sources]
            return list(torch.autograd.grad(terms, sources, materialize_grads=True))


def _trace(flat: Flat, tensors: Sequence[torch.Tensor]) -> None:
    """`torch.compile` cannot trace without compiling and running too."""

    class Call(torch.nn.Module):
        def forward(self, *stand_ins: torch.Tensor) -> None:
            flat(*stand_ins)

    torch.export.export(Call(), tuple(tensor.clone() for tensor in tensors), strict=False)
