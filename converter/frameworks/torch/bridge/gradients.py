"""`tensor.grad`, which is state that PyTorch keeps out of sight of attributes and items."""

from __future__ import annotations

import torch

from converter.errors import StagingError
from converter.frameworks.torch import internals
from converter.frameworks.torch.bridge.reach import Reach
from converter.runtime.values import kinds
from converter.state import log


class _Gradient:
    """An attribute, so that a staged block undoes and merges it like any other."""

    def __init__(self, tensor: torch.Tensor, value: object) -> None:
        self.tensor = tensor
        self.value = self.first = value


class Gradients:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._known: dict[int, _Gradient] = {}

    def get(self, tensor: torch.Tensor) -> object:
        value = kinds.current(self._of(tensor).value) if id(tensor) in self._reach.inputs else None
        if kinds.is_staged(value):
            raise _undecided()
        return value

    def set(self, tensor: torch.Tensor, value: object) -> None:
        if id(tensor) not in self._reach.inputs:
            raise StagingError(
                "Compiled code cannot set the `grad` of a tensor that it has made. Return the "
                "gradient, and set it outside."
            )
        gradient = self._of(tensor)
        log.will_set(gradient, "value")
        gradient.value = value

    def changes(self) -> list[tuple[torch.Tensor, object]]:
        changed = [(g.tensor, g.value) for g in self._known.values() if g.value is not g.first]
        if not all(value is None or isinstance(value, torch.Tensor) for _, value in changed):
            raise _undecided()
        return changed

    def _of(self, tensor: torch.Tensor) -> _Gradient:
        if id(tensor) not in self._known:
            frame, variable = self._reach.frame, self._reach.inputs[id(tensor)][1]
            with internals.tracer_suspended():  # Dynamo makes it an input, and guards on it.
                gradient = frame.call(getattr, variable, frame.variable("grad"))
                value = self._reach.materialiser.value_of(gradient)
                self._reach.walk()
            self._known[id(tensor)] = _Gradient(tensor, value)
        return self._known[id(tensor)]


def _undecided() -> StagingError:
    return StagingError(
        "Whether a `grad` is None depends on a traced value. Call `zero_grad()` on every path, or "
        "use `zero_grad(set_to_none=False)`."
    )
