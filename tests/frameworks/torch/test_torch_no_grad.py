"""Staged blocks inside `torch.no_grad()`, in a call that has gradients on."""

import pytest
import torch
from torch_tracers import assert_stages, exported

from converter import convert

X = torch.tensor([1.0, 2.0, 3.0])


def branch(x, a, b):
    y = x * a
    with torch.no_grad():
        if x.sum() > 0:
            y = y.cumsum(0) * b
    return y + b


def with_gradients_inside(x, a, b):
    y = x * a
    with torch.no_grad():
        if x.sum() > 0:
            with torch.enable_grad():
                y = y * b
    return y + b


def choice(x, a, b):
    with torch.no_grad():
        weight = a if x.sum() > 0 else b
    return x * weight


def loop(x, a, b):
    y = x * a
    with torch.no_grad():
        while y.sum() > 1:
            y = y / 2
    return y + b


def branch_in_a_loop(x, a, b):
    y, i = x * a, 0
    with torch.no_grad():
        while i < x.abs().max():
            i += 1
            if x.sum() > 0:
                y = y / 2
    return y + b


def around_a_branch(x, a, b):
    y = x * a
    with torch.no_grad():
        before = y * b
        z = y.cumsum(0) * b if x.sum() > 0 else y + b
        after = z * a
        y.mul_(2).add_(1)
    return y + before + z + after + b


@pytest.mark.parametrize(
    "function", [branch, with_gradients_inside, choice, loop, branch_in_a_loop, around_a_branch]
)
def test_gradients(tracer, function):
    weights = [torch.tensor(value, requires_grad=True) for value in (2.0, 3.0)]
    assert_stages(tracer, function, (X, *weights), (-X, *weights))


def test_a_variable_that_may_keep_its_gradient_requires_one_on_every_path():
    a, b = torch.tensor(2.0, requires_grad=True), torch.tensor(3.0)
    run = exported(convert(branch), X, a, b)
    assert run(X, a, b).requires_grad and not branch(X, a, b).requires_grad
