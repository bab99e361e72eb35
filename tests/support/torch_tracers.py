"""PyTorch's tracers behind one signature, and comparisons with eager runs."""

import io

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from converter import convert, to_python


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def as_module(function):
    return function if isinstance(function, torch.nn.Module) else Calling(function)


def exported(function, *example, **options):
    return torch.export.export(as_module(function), copies(example), **options).module()


def compiled(function, *example, backend="aot_eager", **options):
    """With an example, the result fails instead of compiling again."""
    torch.compiler.reset()
    run = torch.compile(function, backend=backend, fullgraph=True, **options)
    if not example:
        return run
    run(*copies(example))
    return torch.compiler.set_stance("fail_on_recompile")(lambda *args: run(*args))


def fx_traced(function, *example):
    return make_fx(lambda *args: function(*args), tracing_mode="fake")(*copies(example))


def copies(args):
    return tuple(
        x.detach().clone().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x
        for x in args
    )


def assert_same(got, want):
    """A Python number may have become a tensor."""
    for one, other in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if torch.is_tensor(other):
            torch.testing.assert_close(one, other)
        else:
            assert (one.item() if torch.is_tensor(one) else one) == other


def assert_stages(tracer, function, *cases):
    """Traced once, it has eager's results, writes to arguments, and gradients, in every case."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    staged = tracer(convert(function), *cases[0])
    for case in cases:
        assert_same(_observe(staged, copies(case)), _observe(function, copies(case)))


def _observe(function, args):
    result = function(*args)
    wanted = [x for x in args if torch.is_tensor(x) and x.requires_grad]
    outputs = [x.sum() for x in tree_leaves(result) if torch.is_tensor(x) and x.requires_grad]
    gradients = [torch.zeros_like(x) for x in wanted]
    if wanted and outputs:
        gradients = torch.autograd.grad(sum(outputs), wanted, materialize_grads=True)
    return result, args, list(gradients)


def operators(module):
    """The names of the operators in a graph and its subgraphs."""
    graphs = [part.graph for part in module.modules() if isinstance(part, torch.fx.GraphModule)]
    return [str(n.target) for graph in graphs for n in graph.nodes if n.op == "call_function"]


def inference_program(function, *example, **options):
    with torch.no_grad():
        return torch.export.export(convert(as_module(function), **options), copies(example))


def assert_serves(function, *cases, target=torch.export.ExportedProgram.module, **options):
    """Exported for inference, it has eager's results, and raises where eager does."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    run = target(inference_program(function, *cases[0], **options))
    for case in cases:
        with torch.no_grad():
            try:
                want = function(*copies(case))
            except (RuntimeError, IndexError, ValueError):
                with pytest.raises(Exception, match=r"\w"):
                    run(*copies(case))
            else:
                assert_same(to_python(run(*copies(case))), want)


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(file).module()


def in_onnxruntime(program):
    import onnxruntime

    model = torch.onnx.export(program, verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(*args):
        feed = {entry.name: x.numpy() for entry, x in zip(session.get_inputs(), args, strict=True)}
        return [torch.from_numpy(result) for result in session.run(None, feed)]

    return run


def in_aotinductor(program):
    return torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))
