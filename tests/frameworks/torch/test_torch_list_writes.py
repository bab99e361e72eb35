"""A growing list holds copies, so it must not miss a write to a tensor that was appended."""

import pytest
import torch
from torch_tracers import assert_same, exported

from converter import StagingError, convert, set_loop_options

X = torch.tensor([1.0, 2.0, 3.0, -1.0, 1.0])


def in_the_same_iteration(x):
    out = []
    while x[len(out)] > 0:
        out.append(y := x * 2)
        y += 1
    return torch.stack(out)


def in_the_next_iteration(x):
    out, y = [], x.clone()
    while x[len(out)] > 0:
        y += 1
        out.append(y)
    return torch.stack(out)


def to_the_first_item(x):
    out = [y := x.clone()]
    while x[len(out)] > 0:
        out.append(x * 2)
    y[0] = 5
    return torch.stack(out)


def in_a_scan(x):
    out, y = [], x.clone()
    for item in x:
        set_loop_options(unroll=False)
        y += item
        out.append(y := y * 2)
    return torch.stack(out)


def before_and_after_its_use(x):
    out, y = [], x.clone()
    while x[len(out)] > 0:
        y = y * 2
        y += 1
        out.append(y)
    stacked = torch.stack(out)
    y += 1
    return stacked + y


@pytest.mark.parametrize(
    "function", [in_the_same_iteration, in_the_next_iteration, to_the_first_item]
)
def test_a_write_that_the_list_would_miss(tracer, function):
    with pytest.raises(StagingError, match="would not see the write"):
        tracer(convert(function, capacity=8), X)


def test_a_write_that_a_scans_list_would_miss():
    with pytest.raises(StagingError, match="would not see the write"):
        exported(convert(in_a_scan), X)


def test_other_writes(tracer):
    staged = tracer(convert(before_and_after_its_use, capacity=8), X)
    assert_same(staged(X), before_and_after_its_use(X))
