"""The bridge: under `torch.compile`, nothing goes stale and no write is lost."""

import collections
import contextvars
import dataclasses
import functools
import math
import random
import subprocess
import sys
import threading
import time
import types

import numpy as np
import pytest
import torch
from indirect_holders import Held, every_route
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch_tracers import assert_same, assert_stages, compiled
from ways_to_read import WAYS

from converter import StagingError, convert

X = torch.tensor([1.0, 2.0, 3.0])
SCALE = 2.0
CALLS = 0
WEIGHT = torch.ones(3, requires_grad=True)


def scaled(x):
    return x * SCALE


@dataclasses.dataclass
class Point:
    position: torch.Tensor
    label: str = "point"


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: torch.Tensor


Pair = collections.namedtuple("Pair", "first second")


class Output(collections.OrderedDict):
    pass


class Settings:
    offset = 1

    def __init__(self):
        self.factor = 2
        self.history = []

    @property
    def shifted(self):
        return self.factor + self.offset


def test_ordinary_calls_import_no_torch(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, converter\n"
        "assert converter.convert(lambda x: x + 1)(1) == 2\n"
        "assert 'torch' not in sys.modules\n"
    )
    subprocess.run([sys.executable, script], check=True)


FIRST_USED_IN_AN_EXPORT = """
import torch
import converter

def spread(x):
    return max(x) - min(x)

class Model(torch.nn.Module):
    def forward(self, x):
        return converter.convert(spread)(x)

x = torch.tensor([1.0, 5.0, 2.0])
assert torch.export.export(Model(), (x,)).module()(2 * x) == 8
assert torch.compile(converter.convert(spread), fullgraph=True, backend="eager")(x) == 4
"""


def test_the_runtime_can_load_while_export_has_replaced_builtins(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(FIRST_USED_IN_AN_EXPORT)
    subprocess.run([sys.executable, script], check=True)


def test_a_global_that_a_callee_reads_is_guarded(monkeypatch):
    run = compiled(convert(lambda x: scaled(x)))
    for scale in (2.0, 3.0, 4.0, "replace the callee"):
        if isinstance(scale, str):
            monkeypatch.setitem(globals(), "scaled", lambda x: -x)
        else:
            monkeypatch.setitem(globals(), "SCALE", scale)
        assert_same(run(X), scaled(X))


def test_attributes_items_cells_and_arrays_are_guarded(monkeypatch):
    settings, table, bias, array = Settings(), {"steps": [1], (0, 1): 5}, 0, np.ones(2)

    def f(x):
        return x * settings.shifted + sum(table["steps"]) + table[0, 1] + bias + array.sum().item()

    run = compiled(convert(f))

    def check():
        assert_same(run(X), f(X))

    check()
    settings.factor = 5
    check()
    monkeypatch.setattr(Settings, "offset", 7)
    check()
    table["steps"].append(4)
    check()
    table[0, 1] = 6
    check()
    bias = 10
    check()
    array[0] = 9
    check()


def test_state_in_library_objects_is_guarded():
    local, variable = threading.local(), contextvars.ContextVar("variable", default=1)
    local.value, table = 1, collections.UserDict(value=1)
    optimizer = torch.optim.SGD([nn.Parameter(X.clone())], lr=1.0)

    def f(x):
        return x * local.value * variable.get() * table["value"] * optimizer.param_groups[0]["lr"]

    run = compiled(convert(f))
    for change in (
        lambda: None,
        lambda: setattr(local, "value", 2),
        lambda: variable.set(3),
        lambda: table.update(value=5),
        lambda: optimizer.param_groups[0].update(lr=0.5),
    ):
        change()
        assert_same(run(X), f(X))


#: These need JAX, or the value of a number that dynamo has made symbolic.
OTHER_WAYS = """
    custom_vjp_rule custom_jvp_rule bound_format object_by_format object_by_formatter
    module_by_format module_by_formatter deepcopy pickle
""".split()


@pytest.mark.parametrize("way", sorted(WAYS.keys() - OTHER_WAYS))
def test_no_way_to_read_goes_stale(way, monkeypatch, tmp_path):
    read, change = WAYS[way](monkeypatch, tmp_path)
    counter = CompileCounter()
    run = compiled(convert(lambda x: x * float(read()) if x.sum() > 0 else x), backend=counter)
    assert_same([run(X), run(X)], [X, X])
    assert counter.frame_count == 1
    change()
    assert_same(run(X), X * 5)


def test_two_arguments_that_become_one():
    def f(x, first, second):
        if x.sum() > 0:
            first.position = first.position + 1
        return second.position * 1

    run, point = compiled(convert(f)), Point(X)
    assert_same(run(X, Point(X), Point(X)), X)
    assert_same(run(X, point, point), X + 1)


def test_the_sign_of_a_zero_among_the_arguments():
    run = compiled(convert(lambda x, zero: x / zero if x.sum() > 0 else x))
    assert [run(X, zero)[0] for zero in (0.0, -0.0)] == [math.inf, -math.inf]


def test_an_ordered_dict_that_was_rearranged_before_the_first_call():
    weights = collections.OrderedDict({(1,): X * 2, (2,): X * 3})
    weights.move_to_end((1,))
    assert_same(compiled(convert(lambda x: weights[1,] + x if x.sum() > 0 else x))(X), X * 3)


def test_a_module_imported_in_the_call_is_guarded(monkeypatch):
    module = types.ModuleType("imported_settings")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def f(x):
        from imported_settings import rate

        return x * rate

    run = compiled(convert(f))
    for module.rate in (2, 3):
        assert_same(run(X), X * module.rate)


def test_a_computed_attribute_name_is_guarded():
    settings = Settings()
    run = compiled(convert(lambda x, end: x * getattr(settings, "fac" + end)))
    run(X, "tor")
    settings.factor = 9
    assert_same(run(X, "tor"), X * 9)


def test_state_that_the_call_does_not_name_causes_no_recompilation():
    settings = Settings()
    run = compiled(convert(lambda x: x * settings.factor), X)
    settings.history.append("an epoch")
    assert_same(run(X), X * 2)


def test_tensors_in_globals_and_closures_are_inputs_with_gradients():
    layer = nn.Linear(3, 3)

    def f(x):
        return (layer(x) * WEIGHT).sum()

    run = compiled(convert(f), X)
    layer.bias = nn.Parameter(torch.full((3,), 5.0))
    wanted = [WEIGHT, layer.weight, layer.bias]
    assert_same(torch.autograd.grad(run(X), wanted), torch.autograd.grad(f(X), wanted))


def test_training_mode_and_new_hooks_are_guarded():
    model = nn.Sequential(nn.Dropout(1.0))
    run = compiled(convert(lambda x: model(x) + 1))
    assert_same(run(X), torch.ones(3))
    model.eval()
    assert_same(run(X), X + 1)
    model[0].register_forward_hook(lambda module, args, output: output * 2)
    assert_same(run(X), X * 2 + 1)


def test_a_tensor_that_cannot_be_an_input_is_refused():
    @functools.cache
    def hidden():
        return torch.ones(3)

    hidden()
    with pytest.raises(StagingError, match="Pass it as an argument"):
        compiled(convert(lambda x: x + hidden() if x.sum() > 0 else x))(X)


def test_arguments_of_every_kind():
    def f(xp, nothing, function, point, /, *rest, scale=2, **named):
        assert nothing is None
        return function(xp.sin(point.position)) * scale + rest[0] + named["pair"].second

    run = compiled(convert(f))
    for shift in (1, 2):
        args = torch, None, lambda v, shift=shift: v + shift, Point(X * shift), X
        assert_same(run(*args, pair=Pair(0, X)), f(*args, pair=Pair(0, X)))


def test_arguments_made_by_compiled_code():
    @convert
    def inner(point, items, function, pair, method):
        items.append(function(point.position))
        point.position = items[0] + pair.first + method()
        return point

    class Counter:
        def three(self):
            return 3

    def outer(x):
        items, y = [], x + 1
        point = Point(x * 2)
        result = inner(point, items, lambda v: v * y, Pair(y, None), Counter().three)
        return result is point, point.position, items

    assert_same(compiled(outer)(X), outer(X))


def test_results_of_every_kind():
    settings = Settings()

    def f(x):
        y = x + 1
        record = Settings()
        record.y, record.size = y, y.shape
        return [Point(y, "new"), Frozen(y), Pair(x, None), Output(y=y), record, settings, {1, 2}]

    point, frozen, pair, output, record, same, members = compiled(convert(f))(X)
    assert_same(point.position, X + 1)
    assert point.label == "new" and type(frozen) is Frozen and type(output) is Output
    assert point.position is frozen.value is output["y"] is record.y
    assert pair.first is X and same is settings and members == {1, 2} and record.size == (3,)


def test_writes_take_effect_on_every_call():
    settings, latest, total = Settings(), {"old": 1}, torch.zeros(3)

    @convert
    def f(x):
        nonlocal total
        settings.factor += 1
        settings.history[:] = [x * 2]
        latest["x"] = x + 1
        latest.pop("old", None)
        total = total + x
        return x

    run = compiled(f)
    for call in range(1, 13):  # More calls than dynamo would compile.
        run(X * call)
        assert settings.factor == 2 + call
        assert_same([settings.history, latest], [[X * call * 2], {"x": X * call + 1}])
    assert_same(total, X * 78)


def test_writes_are_shared_with_the_compiled_code_around_the_call(monkeypatch):
    monkeypatch.setitem(globals(), "CALLS", 0)
    settings = Settings()

    @convert
    def bump(x):
        global CALLS
        CALLS += 1
        settings.factor += 1
        settings.history.append(x * settings.factor)

    def outer(x):
        settings.factor = 10
        bump(x)
        settings.history.append(x)
        bump(x)
        return x * settings.factor * CALLS

    assert_same(compiled(outer)(X), X * 24)
    assert_same(settings.history, [X * 11, X, X * 12])
    assert (CALLS, settings.factor) == (2, 12)


def test_buffers_are_updated_in_place_and_by_assignment():
    class Tracker(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = nn.Buffer(torch.zeros(()))
            self.total = nn.Buffer(torch.zeros(3))

        @convert
        def forward(self, x):
            self.count += 1
            self.total = self.total + x
            return self.total / self.count

    model = Tracker()
    run = compiled(model, X)
    assert_same(run(X * 3), X * 2)
    assert_same(dict(model.state_dict()), {"count": torch.tensor(2.0), "total": X * 4})


NUMBERS = iter(range(100))
ARRAY = np.zeros(2)


def draws(x):
    return x * random.random()


def advances(x):
    return x * next(NUMBERS)


def writes_an_array(x):
    ARRAY[0] += 1
    return x * ARRAY[0].item()


def returns_a_closure(x):
    return lambda: x


@pytest.mark.parametrize(
    "function, reason",
    [
        (draws, "draws from `random`"),
        (advances, "NUMBERS"),
        (lambda x: x * time.perf_counter(), "a new value each time"),
        (writes_an_array, "NumPy array"),
        (returns_a_closure, "makes a function"),
    ],
)
def test_what_compiled_code_would_not_repeat_is_refused(function, reason):
    with pytest.raises(StagingError, match=reason):
        compiled(convert(lambda x: function(x if x.sum() > 0 else -x)))(X)
    assert not ARRAY.any()


def test_with_nothing_to_stage_dynamo_repeats_what_it_can():
    run = compiled(convert(advances))
    assert_same(run(X) + X, run(X))


@pytest.mark.parametrize("nested", [False, True])
def test_without_fullgraph_a_refusal_is_a_graph_break(nested):
    numbers = iter(range(100))

    @convert
    def f(x):
        if x.sum() > 0:
            return x * next(numbers)
        return x

    torch.compiler.reset()
    counter = CompileCounter()
    run = torch.compile((lambda x: f(x + 0) + 0) if nested else f, backend=counter)
    assert_same([run(X), run(X), run(-X), run(X)], [X * 0, X, -X, X * 2])
    assert counter.frame_count == (2 if nested else 0)


def test_without_fullgraph_an_exception_is_the_users_own():
    @convert
    def f(x):
        if x.dim() != 2:
            raise ValueError("not a matrix")
        return x

    torch.compiler.reset()
    with pytest.raises(ValueError, match="not a matrix"):
        torch.compile(f, backend="eager")(X)


def test_a_staging_error_has_its_line_and_variable():
    @convert
    def f(x):
        if x.sum() > 0:
            y = x
        return y

    with pytest.raises(StagingError, match=r"(?s)test_torch_compile.py, line \d+, in f.*`y`"):
        compiled(f)(X)


def running_sum(x, repeats):
    total = torch.zeros(())
    for row in x:
        if row > 1:
            total = total + row
    for _ in range(repeats):
        total = total * 2
    return total, x.shape[0] + 1


@pytest.mark.parametrize("dynamic, graphs", [(True, 1), (None, 2)])
def test_dynamic_shapes(dynamic, graphs):
    counter = CompileCounter()
    run = compiled(convert(running_sum), backend=counter, dynamic=dynamic)
    for size in (3, 4, 7, 9):
        x = torch.arange(float(size))
        assert_same(run(x, size - 1), running_sum(x, size - 1))
    assert counter.frame_count == graphs


def test_a_branch_on_a_size_that_cannot_be_staged_is_guarded():
    def f(x):
        return x.sum() if x.shape[0] > 4 else x[None]

    run = compiled(convert(f), dynamic=True)
    for size in (3, 6):
        assert_same(run(torch.ones(size)), f(torch.ones(size)))


def test_float_arguments_and_item_results():
    def f(x, rate):
        if x.sum() > rate:
            x = x * rate
        return x, x.argmax().item() + 1

    run = compiled(convert(f))
    for rate in (0.5, 0.25, 7.0):
        assert_same(run(X, rate), f(X, rate))


def test_inference_mode():
    def f(x):
        y = x * 1
        while y.sum() < 20:
            y += x
        return y

    with torch.inference_mode():
        assert_same(compiled(convert(f))(X.clone()), X * 4)


def test_inductor_gets_the_gradient_of_a_loop_right():
    def f(x):
        total, steps = torch.zeros(3), 0
        while steps < x[2]:
            total = total * 1.25 + x * x[steps % 3]
            steps += 1
        return total, steps

    inductor = functools.partial(compiled, backend="inductor")
    assert_stages(inductor, f, X.clone().requires_grad_(), (-X).requires_grad_())


def test_print_happens_on_every_call(capsys):
    run = compiled(convert(lambda x: print("called") or x + 1), X)
    run(X)
    assert capsys.readouterr().out == "called\n" * 2


def test_a_callee_that_is_compiled_already():
    def flip(x):
        return x.flip(0)

    inner = torch.compile(flip, backend="eager", fullgraph=True)
    layer = torch.compile(nn.Sequential(Doubling()), backend="eager", fullgraph=True)

    def f(x):
        return layer(inner(x)) if x.sum() > 0 else x

    assert_same(convert(f)(X), X.flip(0) * 2)
    assert_stages(compiled, f, X, -X)


def test_converted_code_can_compile_a_function_that_it_defines():
    @convert
    def main():
        def step(x):
            return x * 2 if x.sum() > 0 else x

        run = torch.compile(step, backend="eager", fullgraph=True)
        return run(X), run(-X)

    assert_same(main(), (X * 2, -X))


class Doubling(nn.Module):
    def forward(self, x):
        return x * 2


@every_route(without=["weak proxy"])  # That is refused.
def test_an_object_that_is_held_indirectly_is_guarded(hold, get):
    holder = hold(counter := Held())

    def scale(x):
        return x * get(holder).count

    torch.compiler.reset()
    scaled = torch.compile(convert(scale), fullgraph=True, backend="eager")
    assert scaled(torch.tensor(1)) == 1
    counter.count = 5
    assert scaled(torch.tensor(1)) == 5


LOCAL, VARIABLE = threading.local(), contextvars.ContextVar("variable", default=0)
NOT_REPEATED = {
    "numpy.random": (lambda x: x * np.random.rand(), "draws from"),
    "unseeded generator": (lambda x: x * np.random.default_rng().random(), "with no seed"),
    "threading.local": (lambda x: setattr(LOCAL, "value", 1), "changes `LOCAL`"),
    "ContextVar": (lambda x: VARIABLE.set(1) and x, "changes `VARIABLE`"),
    "library object": (lambda x: threading.Event(), "outlives the call"),
    "backward": (lambda x: (x * WEIGHT).sum().backward(), "`backward` cannot"),
    "register_hook": (lambda x: (x * WEIGHT).register_hook(abs) and x, "`register_hook` cannot"),
    "vmap": (lambda x: torch.vmap(torch.sin)(x), "torch.vmap"),
    "func": (lambda x: torch.func.grad(torch.sum)(x), "torch.func"),
}


@pytest.mark.parametrize(("function", "reason"), NOT_REPEATED.values(), ids=NOT_REPEATED)
def test_refused_anywhere_in_a_call_that_stages(function, reason):
    with pytest.raises(StagingError, match=reason):
        compiled(convert(lambda x: function(x if x.sum() > 0 else -x)))(X)


def slope(x):
    return torch.autograd.grad((x * WEIGHT**2).sum(), WEIGHT)[0]


@pytest.mark.parametrize(
    ("function", "reason"),
    [(slope, "`grad` cannot"), (lambda x: torch.manual_seed(0) and x, "manual_seed")],
)
def test_refused_only_under_a_traced_test(function, reason):
    assert_stages(compiled, lambda x: function(x if x.sum() > 0 else -x), X, -X)
    with pytest.raises(StagingError, match=reason):
        compiled(convert(lambda x: function(x) if x.sum() > 0 else x))(X)


def test_a_write_to_a_file_is_refused(tmp_path):
    path = str(tmp_path / "written")

    def f(x):
        x = x if x.sum() > 0 else -x
        open(path, "w").close()
        return x

    with pytest.raises(StagingError, match="writes to a file"):
        compiled(convert(f))(X)
    assert not list(tmp_path.iterdir())
