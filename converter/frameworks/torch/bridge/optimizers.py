"""Gives PyTorch's optimizers their state before the first step, which may be skipped."""

from __future__ import annotations

import torch

from converter.frameworks.torch import internals


def create_state(optimizer: torch.optim.Optimizer) -> bool:
    """Make the state that `step` would start from. False if there was none to make."""
    if not type(optimizer).__module__.startswith("torch.optim"):
        return False
    before = sum(map(len, optimizer.state.values()))
    with internals.tracer_suspended(), torch.no_grad():
        for group in optimizer.param_groups:
            if not isinstance(optimizer, torch.optim.SGD):
                internals.initialise_group(optimizer, group)
            elif group["momentum"] and not group["dampening"]:  # Else zeros differ from no buffer.
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        zeros = torch.zeros_like(parameter.grad)
                        optimizer.state[parameter].setdefault("momentum_buffer", zeros)
    return sum(map(len, optimizer.state.values())) > before
