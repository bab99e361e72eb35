"""Models: submodules, hooks, buffers, `convert(module)`, ONNX and the example."""

import copy
import pickle
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_tracers import as_module, assert_same, copies

from converter import convert, current_scope

X = torch.tensor([[1.0, 2.0, 3.0], [2.0, 0.0, 5.0]])


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        if x.sum() > 0:
            return self.linear(x)
        return -x


class Stack(nn.Sequential):
    def forward(self, x):
        return super().forward(x) + 1


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Sequential(Gate()), nn.Tanh(), Stack(Gate()))

    @convert
    def forward(self, x):
        return self.layers(x)


def gradients(output, model):
    return torch.autograd.grad(output.sum(), list(model.parameters()), materialize_grads=True)


def test_submodules_are_converted_and_their_hooks_run(tracer):
    torch.manual_seed(0)
    model = Model()
    gate = model.layers[0][0]
    gate.register_forward_pre_hook(lambda module, args: args[0] * 2)
    gate.register_forward_hook(lambda module, args, output: output + module.linear.bias)
    run = tracer(model, X)
    for x in (X, -X):
        eager = model.layers(x)
        assert_same([run(x), gradients(run(x), model)], [eager, gradients(eager, model)])
    assert not any("forward" in vars(module) for module in model.modules())


def test_submodules_are_converted_when_eager_and_hooks_get_the_module_itself():
    class Reporter(nn.Module):
        def forward(self, fails):
            if fails:
                raise KeyError
            return current_scope()

    reporter, seen = Reporter(), []
    reporter.register_forward_hook(lambda module, args, output: seen.append(module))
    model = nn.Sequential(reporter)

    @convert
    def run(fails):
        return model(fails)

    assert run(False).endswith("Reporter/forward") and seen[0] is reporter
    with pytest.raises(KeyError):
        run(True)
    assert "forward" not in vars(reporter) and model(False) == ""


@pytest.mark.parametrize("make", [Gate, lambda: nn.Sequential(Gate(), nn.Tanh())])
def test_convert_takes_a_module(tracer, make):
    model = make()
    converted = convert(model)
    assert isinstance(converted, type(model))
    assert converted.state_dict().keys() == model.state_dict().keys()
    assert list(map(id, converted.parameters())) == list(map(id, model.parameters()))
    assert not converted.eval().training and not model.training
    run = tracer(converted, X)
    assert_same([run(X), run(-X), gradients(run(X), model)],
                [model(X), model(-X), gradients(model(X), model)])  # fmt: skip


def test_buffers_change_only_on_the_path_taken(tracer):
    class Normalising(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(3)
            self.last = nn.Buffer(torch.zeros(2, 3))
            self.skipped = nn.Buffer(torch.zeros(()))

        def forward(self, x):
            if x.sum() > 0:
                return self.norm(x)
            self.skipped += 1
            self.last = x * 2
            return x

    eager = Normalising()
    model = convert(copy.deepcopy(eager))
    run = tracer(model, X)
    holder = run if isinstance(run, nn.Module) else model
    holder.load_state_dict(eager.state_dict())
    for x in (X, -X, X * 2):
        assert_same(run(x), eager(x))
    for name, value in eager.state_dict().items():
        assert_same(holder.state_dict()[name], value)
    assert not any(buffer.requires_grad for buffer in holder.buffers())


def test_a_recurrent_layer_in_a_branch(tracer):
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(3, 3)

        def forward(self, x):
            return self.lstm(x)[0] if x.sum() > 0 else x

    model = Recurrent()
    with torch.no_grad():
        run = tracer(convert(model), X)
        assert_same([run(X), run(-X)], [model(X), -X])


def test_the_users_own_torch_cond_still_works(tracer):
    def f(x):
        return torch.cond(x.sum() > 0, lambda v: v + 1, lambda v: v * 2, (x,))

    run = tracer(convert(f), X)
    assert_same([run(X), run(-X), convert(f)(X)], [X + 1, -2 * X, X + 1])


def test_the_users_own_torch_while_loop_still_works(tracer):
    def f(x):
        def double(y, count):
            return y * 2, count + 1

        return torch.while_loop(lambda y, _: y.sum() < 100, double, (x, torch.tensor(0)))

    run = tracer(convert(f), X)
    assert_same([run(X), run(X * 5), convert(f)(X)], [f(X), f(X * 5), f(X)])


def test_the_users_own_torch_cond_counts_only_the_side_that_runs(tracer):
    def f(x):
        calls = {"then": 0}

        def then(v):
            calls["then"] += 1
            return v + 1

        return torch.cond(x.sum() > 0, then, lambda v: v * 2, (x,)) + calls["then"]

    run = tracer(convert(f), X)
    assert_same([run(X), run(-X)], [X + 2, -2 * X])


def test_the_users_own_torch_while_loop_on_an_int_stays_a_loop():
    class Model(torch.nn.Module):
        @convert
        def forward(self, x):
            return torch.while_loop(lambda i, _: i < 9, lambda i, y: (i + 1, y * 2), (0, x))[1]

    program = torch.export.export(Model(), (X,))
    assert "while_loop" in program.graph_module.print_readable(print_output=False)
    assert_same(program.module()(X), X * 512)


def branch(x):
    if x.sum() > 0:
        x = x.cumsum(1)
    return x + 1


def loop(x):
    steps = 0
    while x.abs().sum() < 100:
        x = x * 2
        steps += 1
        if steps == 2:
            x = x + 1
    return x, steps


def branch_in_loop(x):
    while x.abs().sum() < 100:
        x = x.cumsum(1) if x.sum() > 0 else x * 3
    return x


def two_tests_and_an_item(x):
    steps = 0
    while x.abs().sum().item() < 100 and steps < 3:
        x, steps = x * 2, steps + 1
    return x


@pytest.mark.parametrize("function", [branch, loop, branch_in_loop, two_tests_and_an_item])
def test_onnxruntime_agrees(function):
    onnxruntime = pytest.importorskip("onnxruntime")
    program = torch.onnx.export(as_module(convert(function)).eval(), copies([X]), verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for x in (X, -X, X * 50):
        results = session.run(None, {session.get_inputs()[0].name: x.numpy()})
        assert_same([torch.from_numpy(result) for result in results], function(x))


def test_the_greedy_decoder_example(capsys):
    example = Path(__file__).parents[3] / "examples" / "greedy_decoder.py"
    runpy.run_path(str(example), run_name="__main__")
    lengths = {line.count(",") for line in capsys.readouterr().out.splitlines()}
    assert len(lengths) > 1


def test_a_converted_module_shares_hooks_and_cannot_be_pickled():
    model = Gate()
    converted = convert(model)
    assert pickle.loads(pickle.dumps(model)).state_dict().keys() == model.state_dict().keys()
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(converted)
    model.register_forward_hook(lambda module, args, output: output * 2)
    assert_same(converted(-X), 2 * X)


def test_a_hook_is_not_converted():
    model, scopes = nn.Sequential(nn.Tanh()), []

    def hook(module, args, output):
        scopes.append(current_scope())

    model[0].register_forward_hook(hook)
    convert(model)(X)
    convert(hook)(None, None, None)
    assert [scope.endswith("hook") for scope in scopes] == [False, True]
