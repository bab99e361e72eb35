import ast
import bisect
import os
import re
import runpy
import subprocess
import sys

import pytest

import converter
from converter.transformers.forms.pipeline import BUILT_IN

SOLVER = '''\
raise SystemExit("imported")

def newton(a):
    """The square root.

    By Newton's method.
    """
    x = a
    while abs(x * x - a) > 1e-6:
        x = (x + a / x) / 2
        if x < 0 and a > 0 and x != a:
            break
    return x

class Model:
    def step(self, xs):
        count = 0
        def bump():
            nonlocal count
            count += 1
        for x in xs:
            yield x

    async def fetch(self, x):
        if x:
            await x
'''
COMMAND = [sys.executable, "-m", "converter"]


@pytest.fixture(autouse=True)
def _solver(write):
    write("solver.py", SOLVER)


def functions_in(source):
    compile(source, "shown", "exec")
    names = [node.name for node in ast.parse(source).body]
    return [name for name in names if not name.endswith("_blocks")]


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("solver.py", ["newton", "step", "fetch"]),
        ("solver.py:newton", ["newton"]),
        ("solver.py:Model", ["step", "fetch"]),
        ("solver.py:Model.step", ["step"]),
        ("solver.py:Model.step.bump", ["enclosing_function"]),
        ("solver.py:Model.step.<locals>.bump", ["enclosing_function"]),
    ],
)
def test_it_prints_the_chosen_functions_as_python_that_compiles(cli, target, names):
    result = cli("show", target)
    assert (result.status, result.err) == (0, "")
    assert functions_in(result.out) == names


def test_it_prints_what_to_code_returns(cli, write):
    path = os.path.abspath(write("live.py", SOLVER.replace("raise ", "")))
    assert cli("show", "live.py:newton").out == converter.to_code(runpy.run_path(path)["newton"])


def test_blocks_have_distinct_names_and_the_users_line(cli):
    source = cli("show", "solver.py:newton").out
    assert '"""The square root.\n\n    By Newton\'s method.\n    """' in source
    assert re.search(
        r"# Site \d+, line 9: while abs\(x \* x - a\) > 1e-6:\n +def while_9_test", source
    )
    assert re.search(r"ag__.test\(\d+, .*  # -> while_9_test, while_9_body\n", source)
    names = [node.name for node in ast.parse(source).body[1].body]
    assert len(set(names)) == len(names) > 4


def test_a_docstring_that_looks_like_generated_code_is_left_as_it_is(cli, write):
    write("odd.py", 'def f(x):\n    """a\n    ag__.stage(0, x)\n    """\n    if x: return 1\n')
    function = ast.parse(cli("show", "odd.py").out).body[0]
    assert ast.get_docstring(function) == "a\nag__.stage(0, x)"


def test_diff_keeps_lines_that_were_only_indented(cli):
    lines = cli("show", "solver.py:newton", "--diff").out.splitlines()
    assert lines[0].startswith("--- solver.py")
    marked = {(line[0], line[1:].strip()) for line in lines[3:]}
    assert {(" ", "x = a"), ("-", "while abs(x * x - a) > 1e-06:")} < marked
    assert ("+", "with ag__.function_scope('newton'):") in marked
    after = "\n".join(line[1:] for line in lines[3:] if line[0] != "-") + "\n"
    assert after == cli("show", "solver.py:newton").out


def test_tree_dumps_the_converted_nodes(cli):
    dump = cli("show", "solver.py:newton", "--tree").out
    assert dump.startswith("FunctionDef(\n  name='newton',")
    assert "attr='function_scope'" in dump
    assert "function_scope" not in cli("show", "solver.py:newton", "--tree", "--after", "If").out


@pytest.mark.parametrize("kind", BUILT_IN)
def test_it_can_stop_after_each_pass(cli, kind):
    source = cli("show", "solver.py", "--after", kind.__name__).out
    assert functions_in(source) == ["newton", "step", "fetch"]
    done = [earlier.__name__ for earlier in BUILT_IN[: BUILT_IN.index(kind) + 1]]
    assert ("ag__.call(abs)" in source) == ("CallTransformer" in done)
    assert ("ag__.iterate" in source) == ("ForTransformer" in done)


def test_a_pass_may_be_spelt_as_its_module_is(cli):
    spellings = ("function_body", "FunctionBody", "FunctionBodyTransformer")
    (source,) = {cli("show", "solver.py:newton", "--after", name).out for name in spellings}
    assert "function_scope" in source


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["solver.py", "--after", "whle"], 2, "Did you mean While?"),
        (["solver.py", "--after", "zzz"], 2, "The passes are If, While"),
        (["solver.py:stp"], 2, "solver.py: It has no function `stp`. Did you mean Model.step?"),
        (["missing.py"], 2, "missing.py: No such file"),
        (["empty.py"], 2, "empty.py: It has no function"),
        (["broken.py"], 1, "broken.py:1: SyntaxError"),
    ],
)
def test_bad_input_is_named(cli, write, arguments, status, complaint):
    write("empty.py", "")
    write("broken.py", "def f(:")
    result = cli("show", *arguments)
    assert (result.status, result.out) == (status, "")
    assert complaint in result.err


def test_a_function_that_fails_does_not_stop_the_others(cli, write):
    write("two.py", "def bad():\n    set_loop_options()\ndef good():\n    pass\n")
    result = cli("show", "two.py")
    assert (result.status, functions_in(result.out)) == (1, ["good"])
    assert result.err.startswith("two.py:2: in bad: set_loop_options must be")


@pytest.mark.parametrize(
    ("header", "encoding", "newline"),
    [("#", "utf-8-sig", "\r\n"), ("# coding: latin-1", "latin-1", "\n"), ("#", "utf-8", "\r")],
)
def test_every_form_that_python_reads_gives_the_same_source(cli, write, header, encoding, newline):
    text = "\ndef café(x):\n    if x:  # é\n        return 'ü'\n"
    write("plain.py", text)
    write("other.py", (header + text).replace("\n", newline).encode(encoding))
    assert cli("show", "other.py").out == cli("show", "plain.py").out != ""


def test_a_pipe_gets_utf_8_whatever_the_locale(write):
    write("greek.py", "def π(θ):\n    return θ\n")
    variables = {**os.environ, "PYTHONIOENCODING": "ascii", "FORCE_COLOR": "1"}
    shown = subprocess.run([*COMMAND, "show", "greek.py"], env=variables, capture_output=True)
    assert functions_in(shown.stdout) == ["π"]


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        ended = subprocess.run(
            [*COMMAND, "show", bisect.__file__], stdout=closed, stderr=subprocess.PIPE
        )
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_a_terminal_gets_the_same_text_in_colour(cli, write, on_terminal):
    write(
        "loud.py", 'def f(x):\n    "[red]\x1b[2J[/]"\n    if x:  # [/b] \x1b]0;t\x07\n        x()\n'
    )
    plain = cli("show", "loud.py").out
    assert "\x1b" not in plain and "[red]" in plain and r"[/b] \x1b]0;t\x07" in plain
    shown, _ = on_terminal("show", "loud.py", COLUMNS="40")
    uncoloured, colours = re.subn(r"\x1b\[[\d;]*m", "", shown)
    assert colours and uncoloured.replace("\r\n", "\n") == plain


def test_no_color_is_honoured_on_a_terminal(on_terminal):
    shown, _ = on_terminal("show", "solver.py:newton", NO_COLOR="1")
    styles = set(re.findall(r"\x1b\[([\d;]*)m", shown))
    assert "def newton(a):" in shown and styles <= {"0", "1", "2"}  # Plain, bold and dim.
