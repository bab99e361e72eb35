"""Training steps under `torch.compile(fullgraph=True)`."""

import functools

import pytest
import torch
from torch import nn, optim
from torch_tracers import assert_same, compiled

from converter import StagingError, convert

X = torch.tensor([1.0, 2.0, 3.0])
OPTIMIZERS = {
    "momentum": functools.partial(optim.SGD, lr=0.1, momentum=0.9),
    "foreach": functools.partial(optim.AdamW, lr=0.1, foreach=True),
    "fused": functools.partial(optim.AdamW, lr=0.1, fused=True),
    "with branches of its own": functools.partial(optim.Adafactor, lr=0.1),
}


def trained(make_optimizer, wrap):
    torch.manual_seed(0)
    model = nn.Linear(3, 2)
    optimizer = make_optimizer(model.parameters())

    @wrap
    def step(loss):
        if not loss.isfinite():
            optimizer.zero_grad()
            return
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()

    for scale in (torch.nan, 1, 2, torch.inf, 3):
        loss = model(X * scale).square().sum()
        loss.backward()
        step(loss.detach())
        assert model.weight.grad is None
    return list(model.parameters())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_step_that_is_not_finite_is_skipped(name):
    want = trained(OPTIMIZERS[name], lambda step: step)
    assert_same(trained(OPTIMIZERS[name], lambda step: compiled(convert(step))), want)


def test_each_call_sees_the_gradient_of_the_moment():
    weight = nn.Parameter(torch.ones(3))

    def clipped():
        if weight.grad is None:
            return torch.zeros(3)
        return weight.grad / weight.grad.norm() if weight.grad.norm() > 1 else weight.grad * 1

    run = compiled(convert(clipped))
    for weight.grad in (X.clone(), X / 9, None, -X):
        assert_same(run(), clipped())


def test_a_gradient_that_may_or_may_not_be_dropped_is_refused():
    weight = nn.Parameter(torch.ones(3))
    weight.grad = X.clone()

    def drop():
        if weight.grad.sum() > 0:
            weight.grad = None

    with pytest.raises(StagingError, match="zero_grad"):
        compiled(convert(drop))()
    assert_same(weight.grad, X)
