import asyncio
import json
import os

import pytest

GOOD = """
    raise SystemExit("imported")

    def outer(xs):
        def inner(x):
            if x:
                yield x
        return [inner(x) for x in xs]
"""
BAD = """
    class Solver:
        def run(self, n):
            for i in range(n):
                i += 1
                set_loop_options(unroll=True)
"""
FINDING = "in Solver.run: set_loop_options must be the first statement of a loop."


def test_clean_files_get_only_the_count(cli, write):
    result = cli("check", write("good.py", GOOD), "good.py")
    assert (result.status, result.err) == (0, "")
    assert result.out == "Checked 2 functions in 1 file: 0 problems.\n"


def test_a_finding_has_its_file_line_and_reason(cli, write):
    result = cli("check", write("bad.py", BAD))
    assert result.status == 1
    assert result.out == f"bad.py:6: {FINDING}\nChecked 1 function in 1 file: 1 problem.\n"


def test_it_compiles_the_blocks_too(cli, write, monkeypatch):
    from converter.transformers.forms.blocks import Blocks

    monkeypatch.setattr(Blocks, "function", lambda *_: 1 / 0)
    result = cli("check", write("good.py", GOOD))
    assert result.status == 1
    assert "good.py:4: in outer: This is a bug in converter: ZeroDivisionError" in result.out


def test_folders_are_searched_but_not_environments_or_hidden_ones(cli, write):
    for name in ("a.py", "deep/er/b.py"):
        write(f"project/{name}", GOOD)
    for name in (".tox/c.py", "env/d.py", "env/pyvenv.cfg", "site-packages/e.py", "notes.txt"):
        write(f"project/{name}", BAD)
    assert cli("check", "project").out == "Checked 4 functions in 2 files: 0 problems.\n"
    assert cli("check", "project/env").status == 1


def test_a_name_chooses_one_function(cli, write):
    write("both.py", GOOD + BAD)
    assert cli("check", "both.py:outer").status == 0
    assert cli("check", "both.py:Solver.run").status == 1


@pytest.mark.parametrize(
    ("argument", "content", "status", "line"),
    [
        ("missing.py", None, 2, "missing.py: No such file or directory."),
        ("a.py:outr", GOOD, 2, "a.py: It has no function `outr`. Did you mean outer?"),
        ("a.py", "x = 1\ndef f(:\n", 1, "a.py:2: SyntaxError: "),
        ("a.py", "return 1\n", 1, "a.py:1: SyntaxError: 'return' outside function"),
        ("a.py", b"\x89PNG\r\n\x1a\n\0\0", 1, "a.py: This is a binary or UTF-16 file"),
        ("a.py", "def f(): pass".encode("utf-16"), 1, "a.py: This is a binary or UTF-16 file"),
        ("a.py", b"x = '\xe9'\n", 1, "a.py:1: SyntaxError: "),
        ("a.py", b"# coding: klingon\n", 1, "a.py: SyntaxError: unknown encoding"),
        ("empty", None, 2, "empty: This folder holds no .py file."),
        ("new\nline\x1b[2J.py", None, 2, r"new\nline\x1b[2J.py: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_stops_nothing(cli, write, argument, content, status, line):
    os.mkdir("empty")
    if content is not None:
        write("a.py", content)
    result = cli("check", argument, write("bad.py", BAD))
    first, second, count = result.out.splitlines()
    assert first.startswith(line)
    assert (result.status, second) == (status, f"bad.py:6: {FINDING}")
    assert count.endswith("2 problems.")


@pytest.mark.parametrize("arguments", [[], ["check"], ["check", "--jason", "."], ["chek", "."]])
def test_a_wrong_call_exits_with_2(cli, arguments):
    result = cli(*arguments)
    assert result.status == 2 and "usage:" in result.err


def test_json_is_all_that_it_prints(cli, write):
    result = cli("check", "--json", write("bad.py", BAD), write("good.py", GOOD))
    reason = FINDING.partition(": ")[2]
    problem = {"file": "bad.py", "line": 6, "function": "Solver.run", "reason": reason}
    assert json.loads(result.out) == {"files": 2, "functions": 3, "problems": [problem]}
    assert result.status == 1


def test_the_progress_bar_stays_out_of_the_pipe(cli, write, on_terminal):
    files = write("[red]bad.py", BAD), write("good.py", GOOD)
    shown, piped = on_terminal("check", *files, streams=["stderr"])
    assert "Checking" in shown and "2/2" in shown
    assert piped == cli("check", *files).out


def test_all_of_asyncio_converts(cli):
    result = cli("check", os.path.dirname(asyncio.__file__))
    assert result.status == 0, result.out
    assert int(result.out.split()[1]) > 900


def test_links_to_folders_and_lambdas_outside_functions_are_left_out(cli, write):
    write("project/a.py", "double = lambda x: 2 * x\ndef f(): pass\n")
    write("elsewhere/bad.py", BAD)
    os.symlink(os.path.abspath("elsewhere"), "project/link")
    assert cli("check", "project").out == "Checked 1 function in 1 file: 0 problems.\n"


def test_json_has_null_for_a_problem_with_a_whole_file(cli):
    (problem,) = json.loads(cli("check", "--json", "missing.py").out)["problems"]
    assert (problem["file"], problem["line"], problem["function"]) == ("missing.py", None, None)


def test_an_interrupt_exits_with_130(cli, write, monkeypatch):
    from converter.transformers.forms.blocks import Blocks

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Blocks, "function", interrupt)
    assert cli("check", write("good.py", GOOD)).status == 130
