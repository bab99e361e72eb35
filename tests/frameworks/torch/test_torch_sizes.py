"""Tensors whose size depends on data, or differs between paths or iterations."""

import io

import pytest
import torch
from torch_tracers import as_module, assert_same, assert_stages, exported, operators

from converter import StagingError, convert

X = torch.tensor([1.0, 2.0, 3.0])
CASES = X, -X, X * torch.tensor([5.0, -1.0, 0.5])


def returns_nothing_early(x):
    kept = x[x > 0]
    if kept.numel() == 0:
        return x.new_empty(0)
    return kept / kept.max()


def keeps_two_lengths_equal(x):
    rows, scores = torch.outer(x, x), x
    if x.sum() > 0:
        rows, scores = rows[x > 1], scores[x > 1]
    return rows * scores[:, None]


def grows_until_it_breaks(x):
    for _ in range(6):
        x = torch.cat([x, x[-1:] + 1])
        if x[-1] > 4:
            break
    return x


def grows_on_some_iterations(x):
    found = x[:0]
    for _ in range(5):
        x = x + 1
        if x[0] > 1:
            found = torch.cat([found, x[:2]])
        if x[2] > 5:
            break
    return found


def filters_its_own_work(x):
    count = 0
    while x.numel() > 0:
        x, count = x[(x - x[0]).abs() > 1.5], count + 1
    return torch.as_tensor(count)


def attends_to_a_cache(x):
    keys, mask = x[None, :], torch.ones(2)
    for _ in range(4):
        keys = torch.cat([keys, x[None].tanh()])
        x = x + ((keys @ x) * mask).softmax(0) @ keys
        mask = torch.cat([mask, mask[-1:] / 2])
        if x.abs().sum() > 20:
            break
    return keys


def needs_an_item_only_in_the_loop(x):
    kept, total = x[x > 0], x.new_zeros(())
    for item in kept:
        total = total + item / kept.max()
    return total


def appends_ragged_rows(x):
    kept = []
    for row in torch.stack([x, -x + 2]):
        kept.append(row[row > 0])
    return torch.cat(kept)


def loops_over_a_list_of_positions(x):
    positions, total = torch.where(x > 0)[0].tolist(), x.new_zeros(())
    for position in positions:
        total = total + x[position]
    return total + len(positions) + (1 in positions)


PROGRAMS = [
    loops_over_a_list_of_positions,
    returns_nothing_early,
    keeps_two_lengths_equal,
    grows_until_it_breaks,
    grows_on_some_iterations,
    filters_its_own_work,
    attends_to_a_cache,
    needs_an_item_only_in_the_loop,
    appends_ragged_rows,
]


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("function", PROGRAMS)
def test_the_result_has_its_true_size(function):
    saved = io.BytesIO()
    torch.export.save(torch.export.export(as_module(convert(function)), (X,)), saved)
    run = torch.export.load(saved).module()
    for x in CASES:
        assert_same(run(x), function(x))


@pytest.mark.parametrize("function", [returns_nothing_early, grows_until_it_breaks])
def test_onnxruntime_gives_the_true_size(function):
    onnxruntime = pytest.importorskip("onnxruntime")
    program = torch.onnx.export(as_module(convert(function)).eval(), (X,), verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for x in CASES:
        (result,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
        assert_same(torch.from_numpy(result), function(x))


def test_a_loop_that_grows_is_not_unrolled():
    assert operators(exported(convert(grows_until_it_breaks), X)).count("aten.gt.Scalar") <= 2


def test_a_loop_of_known_length_keeps_static_sizes():
    def f(x):
        out = x[:0]
        for item in x:
            out = torch.cat([out, item[None]])
        return out.view(len(out), 1).tolist()

    assert_stages(exported, f, X, -X)


def test_the_first_size_may_be_dynamic():
    dynamic = (({0: torch.export.Dim.DYNAMIC},),)
    run = exported(convert(grows_until_it_breaks), X, dynamic_shapes=dynamic)
    for x in (*CASES, torch.zeros(7)):
        assert_same(run(x), grows_until_it_breaks(x))


def halves(x):
    while x[-1] > 1:
        x = torch.cat([x, x[-1:] / 2])
    return x


def test_growth_without_a_bound_needs_a_capacity():
    with pytest.raises(StagingError, match="capacity="):
        exported(convert(halves), X)


def test_outgrowing_the_capacity_is_an_error():
    run = exported(convert(halves, capacity=8), X)
    for x in (X, -X, X * 10):
        assert_same(run(x), halves(x))
    with pytest.raises(RuntimeError, match="outgrew its capacity of 8"):
        run(X * 20)


def test_a_tensor_with_a_known_largest_size_needs_no_capacity():
    def f(x):
        kept, limit = x[:1], x.max()
        while limit > 1:
            limit = limit - 1
            kept = x[x >= limit]
        return kept

    assert_stages(exported, f, *CASES)
