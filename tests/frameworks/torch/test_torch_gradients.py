"""Gradients equal eager's, where PyTorch's own operators would get them wrong."""

import pytest
import torch
from torch_tracers import assert_same, assert_stages, compiled, exported

from converter import StagingError, convert


def tensor(*numbers):
    return torch.tensor(numbers, requires_grad=True)


UP, DOWN, LARGE = tensor(1.0, 2.0, 3.0), tensor(-1.0, -2.0, -3.0), tensor(30.0, 40.0, 50.0)


def doubling(x):
    while x.sum() < 40:
        x = x * x + 1
    return x


def accumulating(x):
    total, i = torch.zeros(3), 0
    while i < x[2]:
        total = total * 1.5 + x
        i += 1
    return total


def test_a_loop_that_runs_zero_times(tracer):
    assert_stages(tracer, doubling, UP, LARGE)


def test_an_accumulator_that_starts_without_a_gradient(tracer):
    assert_stages(tracer, accumulating, UP, DOWN)


@pytest.mark.parametrize("function, x", [(doubling, LARGE), (accumulating, UP)])
def test_the_example_of_an_export_need_not_ask_for_gradients(function, x):
    run = exported(convert(function), UP.detach())
    assert_same(*(torch.autograd.grad(f(x).sum(), x) for f in (run, function)))


def test_flags_and_large_counters_beside_floats(tracer):
    def f(x):
        flag, count = False, -(2**60) - 1
        if x.sum() > 0:
            x, flag, count = x.cumsum(0), True, 2**60 + 1
        return x, flag, count

    assert_stages(tracer, f, UP, DOWN)


def test_a_branch_that_returns_a_transposed_operand(tracer):
    def f(weight):
        y = weight.T if weight.sum() > 0 else weight @ weight
        return y * torch.arange(4.0).reshape(2, 2)

    weight = torch.arange(4.0).reshape(2, 2)
    assert_stages(tracer, f, weight.clone().requires_grad_(), (-weight).requires_grad_())


def test_the_side_not_taken_gives_no_nan(tracer):
    def f(x):
        return x.sqrt() if x.sum() > 0 else -x

    assert_stages(tracer, f, UP, DOWN)


def test_rows_writes_and_a_branch_in_a_loop(tracer):
    def f(x):
        out, hidden = torch.zeros(3), torch.zeros(())
        for i, value in enumerate(x):
            hidden = torch.tanh(hidden + value)
            if hidden > 0:
                out[i] = hidden * x.sum()
        return out

    assert_stages(tracer, f, UP, tensor(-1.0, 2.0, -3.0))


def test_a_later_write_to_an_operand_does_not_reach_backward(tracer):
    def f(x):
        scale, total = x.detach() * 1, x * 1
        for value in x:
            total = total + value * scale.cumsum(0)
        if x.sum() > 0:
            total = total * scale.cumsum(0)
        scale += 5
        total += 1
        return total

    assert_stages(tracer, f, UP, DOWN)


def test_no_grad_in_a_block(tracer):
    def f(x):
        y = x
        if x.sum() > 0:
            with torch.no_grad():
                scale = x.cumsum(0)
            y = x * scale
        return y

    assert_stages(tracer, f, UP, DOWN)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 7


def rounding(x):
    if x.sum() > 0:
        x = StraightThrough.apply(x)
    return StraightThrough.apply(x)


def test_a_custom_backward_is_kept_by_compile():
    assert_stages(compiled, rounding, UP, DOWN)


def test_a_custom_backward_is_refused_by_export_unless_gradients_are_off():
    with pytest.raises(StagingError, match="autograd.Function"):
        exported(convert(rounding), UP)
    with torch.no_grad():
        assert_same(exported(convert(rounding), UP)(UP + 0.25), UP)


def test_a_custom_backward_that_we_cannot_see_is_refused(tracer):
    from converter import do_not_convert

    hidden = do_not_convert(lambda x: StraightThrough.apply(x))
    with pytest.raises(StagingError, match="not converted applies"):
        tracer(convert(lambda x: hidden(x) if x.sum() > 0 else x), UP)


def test_dropout_in_a_branch_has_the_gradient_of_the_items_that_it_kept(tracer):
    def f(x):
        if x.sum() > 0:
            x = torch.nn.functional.dropout(x, 0.5)
        return x

    x = torch.ones(64, requires_grad=True)
    run = tracer(convert(f), x)
    kept = run(x)
    assert set(kept.tolist()) == {0, 2}
    assert torch.equal(torch.autograd.grad(kept.sum(), x)[0], kept)
    assert torch.equal(run((-x).detach().requires_grad_()), -x)


def test_randomness_in_a_differentiated_loop_is_refused(tracer):
    def f(x):
        while x.sum() > 1:
            x = torch.nn.functional.dropout(x, 0.5) / 4
        return x

    with pytest.raises(StagingError, match="random numbers"):
        tracer(convert(f), UP)
    with torch.no_grad():
        run = tracer(convert(f), UP)
        torch.manual_seed(0)
        assert len({tuple(run(UP).tolist()) for _ in range(20)}) > 1


def test_complex_values_in_a_differentiated_block_are_refused(tracer):
    def f(z):
        while z.abs().sum() < 40:
            z = z * z
        return z

    with pytest.raises(StagingError, match="complex"):
        tracer(convert(f), tensor(1 + 1j, 2j))


def test_a_random_branch_that_could_fail_is_refused():
    def f(x):
        if x.sum() > 0:
            x = torch.nn.functional.dropout(x, 0.5) * x[x[0].long()]
        return x

    with pytest.raises(StagingError, match="random numbers"):
        exported(convert(f), UP)
