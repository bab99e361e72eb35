"""Under `no_grad`, a variable that a branch or a loop leaves as it is keeps its gradient."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from converter.frameworks.torch.taping.tape import Compound, Role, Tape, TapedCall


class NoGrad:
    def __init__(self) -> None:
        self._began_with_gradients = torch.is_grad_enabled()

    def hides(self, value: Any) -> bool:
        """Whether a copy that is made here would lose a gradient that later code may ask for."""
        if torch.is_grad_enabled() or torch.is_inference_mode_enabled():
            return False
        has_one = isinstance(value, torch.Tensor) and value.requires_grad
        return has_one and (self._began_with_gradients or not value.is_leaf)

    def passing_on(
        self, tapes: Sequence[Tape], others: Sequence[Any] = ()
    ) -> contextlib.AbstractContextManager[Any]:
        """In it, the tapes' outputs and these others keep their gradients."""
        if not any(map(self.hides, [*others, *(x for tape in tapes for x in tape.outputs)])):
            return contextlib.nullcontext()
        for tape in tapes:  # Each step keeps its own mode.
            tape.settings = dataclasses.replace(tape.settings, grad=True)
        return torch.enable_grad()

    def replaying(self, step: TapedCall, args: Any) -> contextlib.AbstractContextManager[Any]:
        """A step may have been recorded on stand-ins that needed no gradient."""
        if isinstance(step.func, Compound):
            sources = step.func.sources[: len(step.result)]
            return self.passing_on(step.func.tapes, [args[at] for each in sources for at in each])
        return self.passing_on([], args[1:] if step.role is Role.SELECT else ())
