"""In an exported `no_grad`, a call with several results may give back its own operands."""

import pytest
import torch
from torch_tracers import assert_stages, exported

X = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)


@pytest.mark.parametrize("call", [torch.broadcast_tensors, torch.atleast_1d])
def test_they_keep_their_gradient(call):
    def scaled(x):
        other = x.sin()
        with torch.no_grad():
            y = x.cumsum(0) if x.sum() > 0 else x.cumprod(0)
            first, second = call(other, x)
            y = y + first.to(x.device) + second.to(x.device)
        return x * y * other

    assert_stages(exported, scaled, X, -X)
