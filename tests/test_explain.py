import html
import io
import math
import queue
import re
import runpy
import sys
import zlib
from types import SimpleNamespace

import pytest

from converter import (
    Base,
    ConversionError,
    StagingError,
    convert,
    do_not_convert,
    explain,
    function,
    set_loop_options,
)


@pytest.fixture(params=["jax", "torch", "tensorflow"])
def framework(request):
    module = pytest.importorskip(request.param)
    if request.param == "jax":
        return SimpleNamespace(name="JAX", array=module.numpy.asarray, compile=module.jit)
    if request.param == "torch":
        return SimpleNamespace(name="PyTorch", array=module.tensor, compile=module.compile)
    return SimpleNamespace(name="TensorFlow", array=module.constant, compile=module.function)


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def one(jax):
    return jax.numpy.float32(1)


def marks(explanation):
    """The notes under each line of source that has any, but for those on kernels."""
    found, source = {}, None
    for number, text in re.findall(r"^ +(\d*) \|(.*)$", explanation.text, re.MULTILINE):
        if number:
            source = text.strip()
        elif text.strip().startswith("^"):
            found.setdefault(source, []).append(text.strip()[2:])
        else:
            found[source][-1] += " " + text.strip()
    return {line: [n for n in notes if not n.startswith("kernel")] for line, notes in found.items()}


def halve(x):
    if x > 1:
        x = x / 2
    return x


def shrink(x, xs, verbose=False):
    while x > 0.1:
        for _ in range(3):
            x = halve(x) * 0.5
    for row in xs:
        x = x + row
    if verbose:
        for _ in xs:
            print(x)
    return x


def test_each_branch_and_loop_is_marked_on_every_framework(framework):
    explanation = explain(shrink, framework.array(8.0), xs=framework.array([1.0, 2.0]))
    assert explanation.text.startswith(
        f"shrink(float32[], xs=float32[2]), traced by {framework.name}"
    )
    assert explanation.error is None
    assert marks(explanation) == {
        "while x > 0.1:": ["staged as a while loop, carrying x: float32[]"],
        "for _ in range(3):": ["unrolled 3 times"],
        "for row in xs:": ["staged as a scan, carrying x: float32[]"],
        "if verbose:": ["Python: false"],
        "for _ in xs:": ["not reached"],
        "if x > 1:": ["staged 3 times as a cond, carrying x: float32[]"],
    }


def test_it_looks_under_the_frameworks_compiler_however_often_that_has_run(framework):
    compiled, x = framework.compile(convert(halve)), framework.array(8.0)
    assert explain(compiled, x).text == explain(compiled, x).text == explain(halve, x).text


def test_a_staging_error_is_shown_with_what_came_before_it(framework):
    def grow(x):
        for _ in range(2):
            x = x + 1
        if x > 0:
            x = x.missing
        while x > 5:
            x = x - 1
        return x

    explanation = explain(grow, framework.array(1.0))
    assert isinstance(explanation.error, StagingError)
    assert marks(explanation) == {
        "for _ in range(2):": ["unrolled twice"],
        "if x > 0:": ["traced, until the error"],
        "x = x.missing": ["staging failed here"],
        "while x > 5:": ["not reached"],
    }
    assert "This raised AttributeError" in explanation.text
    assert explain(halve, framework.array(1.0)).error is None


def test_without_arrays_the_function_runs_once():
    def classify(values, seen):
        for value in values:
            if value < 0:
                seen.append("negative")
            elif value == 0:
                continue
            elif value > 9:
                break
        match values:
            case []:
                pass
            case [_, *_]:
                return [abs(v) if v else 1 for v in values]

    seen = []
    explanation = explain(classify, [-1, 0, 0, 5, 10, 3], seen)
    assert seen == ["negative"]
    assert explanation.text.startswith("classify([-1, 0, 0, 5, 10, 3], []), run as Python")
    assert marks(explanation) == {
        "for value in values:": ["Python: 5 iterations"],
        "if value < 0:": ["Python: true once, false 4 times"],
        "elif value == 0:": ["Python: true twice, false twice"],
        "elif value > 9:": ["Python: true once, false once"],
        "case []:": ["Python: not matched"],
        "case [_, *_]:": ["Python: matched"],
        "return [abs(v) if v else 1 for v in values]": [
            "Python: 6 elements",
            "Python: true 4 times, false twice",
        ],
    }


def test_a_body_that_is_traced_again_is_counted_once(one):
    traces = queue.SimpleQueue()  # Its state is in C, so a change is not undone.
    trace_counter = do_not_convert(lambda: traces.put(None))

    def widen(x, scales=True):
        a = b = 0
        while x > 0:
            trace_counter()
            a, b, x = b, x, x - 1
            for _ in range(4):
                if scales:
                    x = x * 1
        return a

    found = marks(explain(widen, one))
    assert traces.qsize() > 1
    assert found["for _ in range(4):"] == ["unrolled 4 times"]
    assert found["if scales:"] == ["Python: true 4 times"]


def test_alternatives_handlers_and_recursion_are_shown(one):
    def shrink(x):
        return x if x < 1 else shrink(x / 2)

    def solve(x):
        status = None
        if x > 0:
            status = "done"
        try:
            assert x < 5
        except AssertionError:
            x = -x
        return shrink(x), status is None

    found = marks(explain(solve, one))
    assert found["if x > 0:"] == ["staged as a select, carrying status: None or 'done'"]
    assert found["try:"] == ["staged as a handler under a condition"]
    assert "staged as a recursion, in a loop" in found["return x if x < 1 else shrink(x / 2)"]


def test_an_abandoned_attempt_to_stage_is_not_counted(one):
    def search(x, weights=("a", "bb", "ccc", "d")):
        for i in range(4):
            if weights:
                x = x * len(weights[i])
            if x > 100:
                break
        return x

    found = marks(explain(search, one))
    (loop,) = found["for i in range(4):"]
    assert loop.startswith("unrolled 4 times. The index into this tuple is traced")
    assert found["if weights:"] == ["Python: true 4 times"]
    assert found["if x > 100:"] == ["staged 4 times as a select"]


def test_a_loop_that_begins_as_python_has_both_marks(one):
    def settle(x):
        error = math.inf
        while error > 1e-3:
            x, error = x / 2, x
        return x

    assert marks(explain(settle, one))["while error > 1e-3:"] == [
        "unrolled once",
        "staged as a while loop, carrying x: float32[]",
    ]


def test_a_chain_may_mix_python_and_traced_arms(one):
    def choose(x, mode):
        if mode == 0:
            x = x + 1
        elif x > 0:
            x = x + 2
        elif mode == 1:
            x = x + 3
        return x

    assert marks(explain(choose, one, 1)) == {
        "if mode == 0:": ["Python: false"],
        "elif x > 0:": ["staged as a cond, carrying x: float32[]"],
        "elif mode == 1:": ["Python: true"],
    }


def test_loop_options_checks_and_nested_state_are_shown(one):
    def run(state):
        if state["x"] < 0:
            raise ValueError
        pair = (state["x"], 0)
        while pair[0] < 9:
            set_loop_options(maximum_iterations=5)
            pair = (pair[0] * 2, pair[1] + 1)
        return pair

    assert marks(explain(run, {"x": one})) == {
        'if state["x"] < 0:': ["staged as a run-time check"],
        "while pair[0] < 9:": ["staged as a bounded loop, carrying pair: (float32[], int32[])"],
    }


def test_callees_that_are_left_alone_come_with_the_reason(jax, one):
    @do_not_convert
    def marked(x):
        return x

    def calls(x):
        x = marked(x)
        return jax.numpy.sin(x) * (zlib.crc32(bytes(len([1]))) % 7)

    explanation = explain(calls, one)
    assert marks(explanation)["x = marked(x)"] == ["left alone: marked"]
    assert sorted(explanation.text.partition("Left alone\n")[2].splitlines()) == [
        "  crc32: it is not written in Python.",
        "  marked: it is marked with do_not_convert.",
        "  sin: it belongs to jax.",
    ]


def test_a_jitted_function_is_traced_as_jit_would_and_never_from_its_cache(jax, one):
    def power(x, n):
        for _ in range(n):
            x = x * x
        return x

    traced, static = jax.jit(convert(power)), jax.jit(power, static_argnums=1)
    staged = {"for _ in range(n):": ["staged as a while loop, carrying x: float32[]"]}
    for _ in range(2):
        assert marks(explain(traced, 1.0, 3)) == staged
        assert marks(explain(static, one, 3)) == {"for _ in range(n):": ["unrolled 3 times"]}
        caller = explain(lambda x: traced(x, 3), one)
        assert marks(caller) == staged and "Left alone" not in caller.text


def test_a_transformed_function_is_explained_where_it_is_made(jax, one):
    with pytest.raises(ConversionError, match="lambda x: jax.grad"):
        explain(jax.grad(halve), one)
    found = marks(explain(lambda x: jax.grad(halve)(x), one))
    assert found == {"if x > 1:": ["staged as a cond, carrying x: float32[]"]}


def test_a_callee_under_tf_function_is_listed():
    tf = pytest.importorskip("tensorflow")
    compiled = tf.function(convert(halve))
    explanation = explain(lambda x: compiled(x), tf.constant(1.0))
    assert "halve: tensorflow wraps it, and calls it itself." in explanation.text


def test_options_of_a_converted_function_and_of_a_converted_callee_are_kept():
    class Negate(Base):
        def visit_Constant(self, node):
            node.value = not node.value
            return node

    @convert(passes=[Negate])
    def flipped():
        if True:
            pass

    @convert(recursive=False)
    def outer():
        flipped()
        halve(4)

    for _ in range(2):  # The second time, every callee is cached.
        explanation = explain(outer)
        assert marks(explanation) == {
            "halve(4)": ["left alone: halve"],
            "if True:": ["Python: false"],
        }
        assert "halve: its caller was converted with recursive=False." in explanation.text


def test_methods_objects_lambdas_and_recursion():
    class Tree:
        def __call__(self, depth):
            return self(depth - 1) if depth else 0

    expected = {"return self(depth - 1) if depth else 0": ["Python: true twice, false once"]}
    for target in (Tree(), convert(Tree()), Tree().__call__, lambda depth: Tree()(depth)):
        explanation = explain(target, 2)
        assert marks(explanation) == expected
        assert explanation.text.count("def __call__") == 1


def test_a_pytorch_module_is_traced_and_not_changed():
    torch = pytest.importorskip("torch")

    class Gate(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(2)

        def forward(self, x):
            x += 1
            x = self.norm(x)
            if x.sum() > 0:
                x = x * 2
            return x

    model, x = Gate(), torch.ones(3, 2)
    for target in (model, convert(model), torch.compile(model)):
        found = marks(explain(target, x))
        assert found == {"if x.sum() > 0:": ["staged as a cond, carrying x: float32[3, 2]"]}
    assert model.norm.num_batches_tracked == 0 and torch.equal(x, torch.ones(3, 2))


def test_tensorflow_traces_once_though_the_call_makes_a_variable():
    tf = pytest.importorskip("tensorflow")
    found = marks(explain(lambda x: halve(x * tf.Variable(2.0)), tf.constant(1.0)))
    assert found == {"if x > 1:": ["staged as a cond, carrying x: float32[]"]}


def test_other_errors_are_raised():
    def rows():
        yield 1

    with pytest.raises(TypeError, match="missing 1 required"):
        explain(halve)
    with pytest.raises(ConversionError, match="generator"):
        explain(rows)
    with pytest.raises(ConversionError, match="not a function"):
        explain(3)


@pytest.fixture
def loud(tmp_path):
    path = tmp_path / "[red]<i>.py"
    line = '\treturn "日本[/b]<script>&amp;\x1b[2J" + (x if x else "") # ' + "long " * 40
    path.write_text(f"def loud(x):\n{line}\n", encoding="utf-8")
    return explain(runpy.run_path(str(path))["loud"], "<b>[bold]")


def test_a_pipe_gets_plain_text_with_the_mark_under_its_construct(loud, capsys):
    print(loud)
    assert capsys.readouterr().out == loud.text + "\n"
    *_, source, note = loud.text.splitlines()
    assert r"日本[/b]<script>&amp;\x1b[2J" in source and "\x1b" not in loud.text
    assert note.index("^") == source.index("x if x") + len("日本")  # Each is two columns wide.


def test_a_terminal_gets_the_same_text_in_colour(loud, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    uncoloured, colours = re.subn(r"\x1b\[[\d;]*m", "", str(loud))
    assert colours and uncoloured == loud.text


def test_a_notebook_gets_the_same_text_as_html(loud):
    formatters = pytest.importorskip("IPython.core.formatters")
    page = formatters.DisplayFormatter().format(loud)[0]["text/html"]
    assert set(re.findall(r"</?(\w+)", page)) == {"pre", "span"}
    assert html.unescape(re.sub(r"<[^>]*>", "", page)) == loud.text


def test_a_dropped_check_and_a_stack_are_marked(one):
    def depth(x):
        assert x < 99
        return 0 if x < 1 else depth(x / 2) + 1

    found = marks(explain(convert(depth, capacity=8, checks=False), one))
    assert any("dropped check" in mark for mark in found["assert x < 99"])
    assert "staged as a recursion, on a stack" in found["return 0 if x < 1 else depth(x / 2) + 1"]


def test_a_loop_over_a_dataset_is_a_fold():
    tf = pytest.importorskip("tensorflow")

    def count(x):
        for _ in tf.data.Dataset.range(3):
            x = x + 1
        return x

    found = marks(explain(count, tf.constant(1.0)))
    assert found["for _ in tf.data.Dataset.range(3):"] == [
        "staged as a fold, carrying x: float32[]"
    ]


def test_a_comprehension_of_traced_length_is_staged_also_in_a_function(one):
    def total(n):
        return sum(2 * i for i in range(int(n)))

    for target in total, function(total):
        assert list(marks(explain(target, one)).values()) == [["staged as a loop (`for`)"]]
