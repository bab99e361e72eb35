"""Values that a traced test chooses, in the ways that models use them."""

import pytest
import torch
from torch import nn
from torch_tracers import assert_stages, exported

from converter import convert

X = torch.tensor([1.0, 2.0, 3.0])


def attend(x, **options):
    inputs = {}
    if options.get("mask") is not None:
        inputs["attn_mask"] = options["mask"][None]
    rows = x[:, None]
    return nn.functional.scaled_dot_product_attention(rows, rows, rows, **inputs)


def drops_a_full_mask(x):
    options = {"mask": x > 0}
    if options["mask"].all():
        options["mask"] = None
    return attend(x, **options)


EXPERTS = nn.ModuleDict({"expert_0": nn.ReLU(), "expert_1": nn.Tanh(), "expert_2": nn.Sigmoid()})


def picks_an_expert_by_name(x):
    return EXPERTS[f"expert_{x.argmax()}"](x) + (f"{x.argmin()}" != "0")


def uses_the_rank_that_a_test_chose(x):
    if x.sum() > 0:
        x = x[None]
    return torch.stack([x, x + 1], dim=x.dim()).flatten()


def writes_through_data(x):
    table = torch.zeros(3, 2)
    table.data[..., 0] = x
    if x.sum() > 0:
        table.data[..., 1] = x * 2
    return table


@pytest.mark.parametrize(
    "function",
    [
        drops_a_full_mask,
        picks_an_expert_by_name,
        uses_the_rank_that_a_test_chose,
        writes_through_data,
    ],
)
def test_it_exports(function):
    with torch.no_grad():
        assert_stages(exported, function, X, X - 2.5, -X, X.roll(2))


def test_export_warns_of_an_attribute_that_it_will_forget():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.positives = 0

        def forward(self, x):
            if x.sum() > 0:
                self.positives += 1
            return x * self.positives

    with pytest.warns(UserWarning, match=r"`Counting.positives`.*will not remember"):
        exported(convert(Counting()), X)
