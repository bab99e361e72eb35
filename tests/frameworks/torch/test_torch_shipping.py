"""An exported program is saved, and runs in onnxruntime and AOTInductor."""

import collections
import json
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from torch_tracers import (
    as_module,
    assert_serves,
    in_aotinductor,
    in_onnxruntime,
    inference_program,
    operators,
    saved_and_loaded,
)

from converter import StagingError, convert, to_python

X = torch.tensor([1.0, 2.0, 3.0])
CASES = X, -X, X * torch.tensor([1.0, -1.0, 2.0])


def numbers(x):
    return [value.item() for value in x if value > 0]


def records(x):
    found = []
    for at, value in enumerate(x[x > 0]):
        found.append({"at": at, "part": x[: at + 1], "tag": ("big", value) if value > 2 else None})
    return found


def list_or_reason(x):
    return ("kept", numbers(x), len(x)) if x.sum() > 0 else "nothing"


def best_or_nothing(x):
    return (x.max(), x) if x.sum() > 0 else (float("-inf"), None, {"bounds": [float("inf")]})


@pytest.mark.parametrize("function", [numbers, records, list_or_reason, best_or_nothing])
def test_a_result_whose_length_or_kind_is_traced_is_saved(function):
    assert_serves(function, *CASES, target=saved_and_loaded, capacity=4)


def test_a_strict_export_returns_such_a_result():
    program = torch.export.export(as_module(convert(numbers)), (X,), strict=True)
    assert to_python(program.module()(X)) == [1, 2, 3]


def test_it_loads_where_there_is_only_pytorch(tmp_path):
    torch.export.save(inference_program(numbers, X), tmp_path / "numbers.pt2")
    script = """if True:
        import sys, torch
        sys.modules["converter"] = None
        run = torch.export.load("numbers.pt2").module()
        length, (_, items) = run(torch.tensor([4., -1, 2])).values()
        print(items[:length].tolist())
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert json.loads(done.stdout) == [4, 2]


def test_the_first_format_of_a_saved_result_is_read():
    key = 'converter 1 ["rows","list",0,2,4,["record","tuple",[["number",0],["array",1],["constant","None"]]]]'  # noqa: E501
    saved = {"length": torch.tensor(1), key: (torch.tensor(0), torch.tensor([7, 8]), X)}
    assert to_python([saved]) == [[(7, X[0], None)]]


def test_an_object_in_such_a_result_is_refused_when_it_is_saved():
    box = collections.namedtuple("Box", "score")

    def boxes(x):
        return [box(value) for value in x[x > 0]]

    program = inference_program(boxes, X, capacity=4)
    assert to_python(program.module()(X)) == boxes(X)
    with pytest.raises(StagingError, match="holds a Box"):
        saved_and_loaded(program)


SCALE = torch.tensor(0.01)


def decodes(x):
    keys, values, tokens = x.repeat(1, 3, 1), x + 1, x[:, :1, 0]
    while tokens[0, -1] < 40:
        keys, values = torch.cat([keys, x], 1), torch.cat([values, x, x], -2).flip(0)
        tokens = torch.cat([tokens, tokens[:, -1:] + 1], dim=1)
        weights = (SCALE * torch.arange(1024).cos())[None, None]
        x = x + keys.mean(1, True) / 100 + values[:, -2:-1] * weights
    return keys, values, tokens


STARTS = [torch.linspace(n, n + 0.5, 2048).view(2, 1, 1024) for n in (0, 39, 50, 24, 23, -200)]


@pytest.mark.parametrize("target", [saved_and_loaded, in_onnxruntime, in_aotinductor])
def test_a_large_cache_grows_in_stretches(target):
    if target is in_onnxruntime:
        pytest.importorskip("onnxscript")
    if target is in_aotinductor and not shutil.which("g++"):
        pytest.skip("AOTInductor needs a C++ compiler")
    programs = []
    assert_serves(
        decodes,
        *STARTS[:-1],
        target=lambda p: programs.append(target(p)) or programs[0],
        capacity=128,
    )
    with pytest.raises(Exception, match=r"capacity|out of data bounds|call failed"):
        programs[0](STARTS[-1])


def test_no_iteration_copies_a_caches_whole_room():
    program = inference_program(decodes, STARTS[0], capacity=4096)
    *_, inner = (
        m for name, m in program.graph_module.named_modules() if "body" in name.split(".")[-1]
    )
    sizes = [n.meta["val"].numel() for n in inner.graph.nodes if torch.is_tensor(n.meta.get("val"))]
    assert "aten.mean.dim" in operators(inner) and "aten.cos.default" not in operators(inner)
    assert max(size for size in sizes if type(size) is int) < 64 * STARTS[0].numel()


def reports(x):
    while x.sum() < 9:
        x = x + x.sin()
        print(x)
    return x


def test_a_node_in_a_block_has_the_users_line():
    graphs = (module.graph for module in inference_program(reports, X).graph_module.modules())
    (node,) = (n for graph in graphs for n in graph.nodes if str(n.target) == "aten.sin.default")
    assert node.stack_trace.endswith("in reports\n    x = x + x.sin()")


def test_onnx_names_the_line_of_a_print():
    pytest.importorskip("onnxscript")
    with pytest.raises(Exception, match=r"print at .*test_torch_shipping.py, line \d+, in reports"):
        in_onnxruntime(inference_program(reports, X))


def test_a_strict_export_of_such_a_result_cannot_be_saved():
    program = torch.export.export(as_module(convert(numbers)), (X,), strict=True)
    with pytest.raises(Exception, match="Can't serialize"):
        saved_and_loaded(program)


def test_a_saved_program_prints(capsys):
    run = saved_and_loaded(inference_program(lambda x: print(x) or x + 1, X))
    capsys.readouterr()
    run(-X)
    assert capsys.readouterr().out == f"{-X}\n"


def test_a_nested_branch_before_the_first_loop_reaches_onnx_from_the_module():
    onnxruntime = pytest.importorskip("onnxruntime")

    def f(x):
        if x.sum() > 0:
            x = x.cumsum(0) if x[1] > 0 else x.flip(0)
        while x.abs().sum() < 20:
            x = x * 2
        return x

    with pytest.raises(Exception, match="InlinePass") as caught:
        in_onnxruntime(inference_program(f, X))
    assert "Opset mismatch" in str(caught.value.__cause__)
    model = torch.onnx.export(as_module(convert(f)).eval(), (X,), verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for x in CASES:
        assert (
            session.run(None, {session.get_inputs()[0].name: x.numpy()})[0].tolist()
            == f(x).tolist()
        )


def test_aotinductor_fails_on_a_program_that_has_been_through_onnx():
    pytest.importorskip("onnxscript")
    program = inference_program(lambda x: x[: int(x[0])].sum() if x[0] > 0 else x.sum(), X)
    in_onnxruntime(program)
    with pytest.raises(Exception, match="Pending unbacked symbols"):
        in_aotinductor(program)


BAD_INDEX = """
import resource, torch
from torch_tracers import in_aotinductor, inference_program

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
torch.set_num_threads(2)

def pick(x, at):
    return x[at] * 2 if x[0] > 0 else x[at]

x, at = torch.ones(1 << 17), torch.arange(1 << 17)
run = in_aotinductor(inference_program(pick, x, at))
print(run(x, at)[0].item(), flush=True)
run(x, at + 5)
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="It needs g++.")
def test_a_bad_index_in_a_parallel_kernel_of_aotinductor_ends_the_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import sys; sys.path[:] = {sys.path!r}\n{BAD_INDEX}")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.stdout, done.returncode) == ("2.0\n", -signal.SIGABRT), done.stderr
    assert "index out of bounds" in done.stderr
