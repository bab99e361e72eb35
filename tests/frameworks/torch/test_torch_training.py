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


def either(x, a, b, c):
    return (x * a).sum() if x.sum() > 0 else (x @ torch.diag(b)).sum()


def made_before(x, a, b, c):
    hidden, weight = (b - 1).sqrt(), a if x[0] > 0 else c
    if x.sum() > 0:
        return (x * weight).sum()
    return (hidden.cumsum(0) * 0).sum() + c.sum() if x[1] > 0 else a.sum() * 0


def routed(x, a, b, c):
    total, steps = x * 1, 0
    while steps < x[0]:
        if total.sum() > 20:
            total = total + torch.diag(b) @ total
        else:
            total = total * 2 * a
        steps += 1
    return total.sum() + c.sum()


@pytest.mark.parametrize(
    "function, backend",
    [(either, "inductor"), (either, "eager"), (made_before, "aot_eager"), (routed, "aot_eager")],
)
def test_a_weight_that_no_taken_path_uses_gets_no_gradient(function, backend):
    def gradients(run, *batches):
        weights = [nn.Parameter(torch.full((3,), value)) for value in (1.0, 1.0, 3.0)]
        sum(run(torch.tensor(x), *weights) for x in batches).backward()
        return [
            None if weight.grad is None else weight.grad.nan_to_num().tolist() for weight in weights
        ]

    run = compiled(convert(function), backend=backend)
    batches = (
        [1.0, 2.0, 3.0],
        [-1.0, -2.0, -3.0],
        [-9.0, 2.0, 1.0],
        [-1.0, 9.0, 1.0],
        [4.0, 2.0, 3.0],
    )
    for chosen in (*zip(batches), batches[:2]):
        assert gradients(run, *chosen) == gradients(function, *chosen)


def test_an_unused_weight_keeps_the_gradient_of_another_use_in_the_graph():
    inner, a, b = convert(either), nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(3))
    compiled(lambda x: inner(x, a, b, None) + (b * b).sum())(torch.ones(3)).backward()
    assert b.grad.tolist() == [2, 2, 2]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_hook_on_an_unused_weight_is_not_given_none(backend):
    a, b, c = (nn.Parameter(torch.ones(3)) for _ in range(3))
    b.register_hook(lambda gradient: gradient.clamp(-1, 1))
    c.register_post_accumulate_grad_hook(lambda weight: assert_same(weight.grad, torch.zeros(3)))
    run = compiled(convert(either), backend=backend)
    for unused in (b, 2 * c):
        run(torch.ones(3), a, unused, None).backward()
    assert not b.grad.any() and not c.grad.any()
