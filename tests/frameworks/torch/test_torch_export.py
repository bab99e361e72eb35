"""What export, and what follows it, make of a converted function."""

import io

import pytest
import torch
from torch_tracers import as_module, assert_same, assert_stages, exported, operators

from converter import StagingError, convert

X = torch.tensor([1.0, 2.0, 3.0])


def program(function, *example, **options):
    return torch.export.export(as_module(convert(function)), example, **options)


def compares(x):
    if torch.equal(x, x.abs()) or x.equal(x[:2]):
        return x + 1
    return x - 1 if torch.allclose(x, x.round(), atol=0.1) else x


def compares_selections(x):
    return x + 1 if torch.equal(x[x > 0], x[x > 1]) else x


@pytest.mark.parametrize("function", [compares, compares_selections])
def test_functions_that_answer_with_a_bool(function):
    assert_stages(exported, function, X, -X, -X / 4, X * 2)


class Stepped(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x + 1 if x.sum() > 0 else x.cumsum(0)


@pytest.mark.parametrize("grad", [False, True])
def test_a_branch_under_an_autograd_function(grad):
    with torch.set_grad_enabled(grad):
        assert_stages(exported, lambda x: Stepped.apply(x), X, -X)


@pytest.mark.parametrize("grad", [False, True])
def test_no_grad_beside_a_branch_in_a_loop(grad):
    def f(x):
        with torch.no_grad():
            limit = x.abs().sum() * 5
        while x.abs().sum() < limit:
            x = x.cumsum(0) if x.sum() > 0 else x * 3
        return x

    with torch.set_grad_enabled(grad):
        assert_stages(exported, f, X, -X)


def test_an_index_made_from_a_dynamic_size():
    def f(x):
        out = torch.zeros(16)
        if x.sum() > 0:
            out[x.shape[0] + 1] = x[x.shape[0] - 1]
        return out

    run = program(f, X, dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},),)).module()
    for x in (X, -X, torch.arange(5.0)):
        assert_same(run(x), f(x))


def test_attention_over_a_traced_slice_is_saved():
    def f(x):
        i = 1
        while x.sum() < 20:
            q, k, v = x[:i][None, :, None].expand(1, -1, 6).contiguous().split(2, -1)
            x = x + torch.nn.functional.scaled_dot_product_attention(q, k, v)[:, -1].abs().sum()
            i += 1
        return x

    saved = io.BytesIO()
    with torch.no_grad():
        torch.export.save(program(f, X), saved)
    assert_same(torch.export.load(saved).module()(X / 9), f(X / 9))


def test_the_bounds_of_a_slice_may_be_negative_or_beyond_the_end():
    def f(x, i):
        return x[i:].sum(), x[:i].sum(), x[i - 1 : i + 1].sum()

    assert_stages(exported, f, *((X, torch.tensor(i)) for i in range(-5, 6)))


def devices(graph):
    return {str(n.meta["val"].device) for n in graph.nodes if torch.is_tensor(n.meta.get("val"))}


def test_a_select_stays_on_its_device():
    graph = program(lambda x: x * 2 if x.sum() > 0 else x + 1, X.to("meta")).graph
    assert devices(graph) == {"meta"}


def test_a_number_follows_the_device_of_an_operator_that_needs_it():
    def f(x, n):
        limit = 0.0
        for _ in range(n):
            limit += 1
        return x.clamp(max=limit)

    graph = program(f, X.to("meta"), torch.tensor(2, device="meta")).graph
    (clamp,) = [node for node in graph.nodes if "clamp" in node.name]
    assert {str(node.meta["val"].device) for node in clamp.all_input_nodes} == {"meta"}


def test_without_a_traced_test_the_graph_is_pytorchs():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.GELU())

    def f(x):
        return model(x)[1:] * x.shape[0] if model.training else x

    assert operators(exported(convert(f), X)) == operators(exported(f, X))


@pytest.mark.filterwarnings("ignore")
class TestTheOldTracer:
    def test_a_test_of_contents_is_refused(self):
        with pytest.raises(StagingError, match="torch.jit.trace"):
            torch.jit.trace(convert(lambda x: x * 2 if x.sum() > 0 else x), X)

    def test_so_is_the_old_onnx_exporter(self):
        pytest.importorskip("onnx")
        model = as_module(convert(lambda x: x * int(x.sum())))
        with pytest.raises(StagingError, match="dynamo=False"):
            torch.onnx.export(model, (X,), io.BytesIO(), dynamo=False)

    def test_code_that_asks_only_about_sizes_is_traced(self):
        def f(x):
            assert x.shape[0] == 3
            total = 0
            for item in x:
                total = total + item
            return total

        assert torch.jit.trace(convert(f), X)(-X) == -6
