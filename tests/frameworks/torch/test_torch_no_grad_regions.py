"""An exported `no_grad` around a staged block, with what comes before, inside and after it."""

import pytest
import torch
from torch_tracers import assert_stages, exported

from converter import convert

X = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)


def branch(x):
    return x.cumsum(0) if x.sum() > 0 else x.cumprod(0)


def loop(x):
    y = x * 2
    while y.abs().sum() < 50:
        y = y * 2
    return y


@pytest.mark.parametrize("block", [branch, loop])
def test_a_region_of_an_unconverted_caller(block):
    def caller(x, inner):
        with torch.no_grad():
            y = x.cos() + inner(x) + x.sin()
        return x * y

    program = exported(lambda x: caller(x, convert(block)), X)
    for x in (X, -X):
        got, want = (torch.autograd.grad(y.sum(), x) for y in (program(x), caller(x, block)))
        torch.testing.assert_close(got, want)


def returns_what_it_wrote(x):
    h = x * 2
    with torch.no_grad():
        assert x.sum() < 100
        h.add_(branch(x))
    return h


def casts_to_the_same_type(x):
    with torch.no_grad():
        same = x.contiguous().float()
        y = branch(torch.nn.functional.dropout(same, training=False))
    return x * y + same


def takes_a_whole_view(x):
    with torch.no_grad():
        view = x.view(3)
        y = branch(view)
    return x * y * view


@pytest.mark.parametrize(
    "function", [returns_what_it_wrote, casts_to_the_same_type, takes_a_whole_view]
)
def test_only_the_very_same_tensor_keeps_its_gradient(function):
    assert_stages(exported, function, X, -X)
