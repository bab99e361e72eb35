"""What PyTorch alone compiles, it still compiles after conversion."""

import pytest
import torch
from functorch.experimental.control_flow import map as map_rows
from torch import nn
from torch_tracers import assert_same, assert_stages, compiled, exported

from converter import StagingError, convert

X = torch.tensor([1.0, 2.0, 3.0])


def graph_of(function):
    graphs = []
    compiled(function, backend=lambda module, _: graphs.append(module) or module)(X)
    return [str(node.target) for node in graphs[0].graph.nodes if node.op.startswith("call")]


def test_with_nothing_to_stage_dynamo_makes_its_own_graph():
    model = nn.Sequential(nn.Linear(3, 3), nn.GELU())

    def f(x, *more, scale=2, **options):
        return model(x) * scale if model.training else x

    assert graph_of(convert(f)) == graph_of(f)


def test_pytorchs_map_exports_strictly():
    def f(rows, by):
        return map_rows(lambda row, by: row + by, rows, by)

    rows = torch.ones(2, 3)
    assert_same(exported(convert(f), rows, X, strict=True)(rows, X), f(rows, X))


def test_a_test_of_a_size_that_cannot_be_staged_is_guarded():
    calls = []

    def f(x):
        calls.append(1)
        x += 1
        window = 4 if x.shape[0] > 4 else 1
        return torch.stack(x[:4].split(window)) if str(window) == "4" else x

    dynamic = (({0: torch.export.Dim.AUTO},),)
    run = exported(convert(f), torch.ones(8), dynamic_shapes=dynamic)
    assert calls == [1]
    assert_same(run(torch.arange(12.0)), f(torch.arange(12.0)))


def test_a_tensor_made_of_constants_gives_pythons_numbers():
    def f(x):
        factor = 2 ** float(torch.tensor(3.9).log2().round())
        wide = nn.functional.interpolate(x[None, None], scale_factor=factor)
        return wide.flatten().split(torch.arange(3, 6).tolist())

    assert_stages(exported, f, X, -X)


def test_such_a_tensor_is_traced_again_once_it_is_written():
    def f(x):
        count, total = torch.tensor(0), x * 0
        while total.sum() < 20:
            total = total + x.abs() * count.item()
            count += 1
        return total * count.item()

    with torch.no_grad():
        assert_stages(exported, f, X, X * 9)


def test_draws_after_a_seed_are_those_of_eager_code(tracer):
    def f(x):
        torch.manual_seed(3)
        return x + torch.randn(3) * torch.rand(3)

    assert_stages(tracer, f, X, -X)


def test_a_seeded_draw_that_depends_on_a_tensor_is_refused():
    def f(x):
        torch.manual_seed(3)
        return torch.bernoulli(x / 4)

    with pytest.raises(StagingError, match="manual_seed"):
        exported(convert(f), X)


def test_moving_a_module_to_where_it_is():
    class Model(nn.Linear):
        def forward(self, x):
            return nn.Linear.forward(self.to(x.dtype), x) if x.sum() > 0 else x

    assert_stages(exported, Model(3, 3), X, -X)
