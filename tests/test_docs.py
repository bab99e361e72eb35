"""Every Python block in the README and the manual runs. A page's blocks make one script."""

import ast
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FRAMEWORKS = re.compile(
    r"\b(?:import |from |framework=.)(jax|torch|tensorflow|keras|flax|equinox|numba|onnxruntime)\b"
)


def code_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
    return "\n\n".join(blocks)


def run(script):
    for framework in set(FRAMEWORKS.findall(script.read_text("utf-8"))):
        if not find_spec(framework):
            pytest.skip(f"needs {framework}")
    done = subprocess.run(
        [sys.executable, script], cwd=script.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(code_of(page), "utf-8")
    run(script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["architecture.md", "versions.md"])
def test_the_files_that_a_page_names_exist(page):
    folders = "converter", "pyct", "transformers", "tests"
    paths = [f"/{path.as_posix()}/" for name in folders for path in (ROOT / name).rglob("*")]
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs" / page).read_text("utf-8"))
    assert named and [x for x in named if not any(f"/{x.rstrip('/')}/" in p for p in paths)] == []


def test_the_errors_page_quotes_messages_that_exist():
    texts = "\0".join(
        node.value
        for path in (ROOT / "converter").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    page = (ROOT / "docs" / "errors.md").read_text("utf-8")
    tables = re.findall(r"^\| The message says .*\n.*\n((?:\|.*\n)+)", page, re.M)
    cells = re.findall(r"^\| (.*?) \|", "".join(tables), re.M)
    quotes = [quote for cell in cells for quote in re.split("; | … ", cell)]
    assert quotes and [quote for quote in quotes if quote not in texts] == []


def test_the_pendulum():
    pytest.importorskip("gymnasium")
    assert "4096 steps agree" in run(ROOT / "examples" / "pendulum.py")


def test_the_cartpole():
    pytest.importorskip("gymnasium")
    assert "4096 episodes" in run(ROOT / "examples" / "cartpole.py")


def test_the_shallow_water():
    pytest.importorskip("numba")
    assert "It runs as 1 kernel." in run(ROOT / "examples" / "shallow_water.py")


def test_the_calibration():
    pytest.importorskip("numba")
    assert "all 24 parameters are within 0." in run(ROOT / "examples" / "calibration.py")


def test_the_dask_example():
    pytest.importorskip("jax"), pytest.importorskip("distributed")
    assert "Of 4000 catchments" in run(ROOT / "examples" / "dask_cluster.py")


def test_the_first_example_runs_on_kernels(tmp_path):
    pytest.importorskip("scipy")
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    program = "jax.jit(jax.vmap(jax.grad(cube_root))).lower(slopes).as_text()"
    (script := tmp_path / "first.py").write_text(f"{example}print({program})")
    text = run(script)
    assert "converter_kernel" in text and "stablehlo.while" not in text


def test_the_demo():
    output = run(ROOT / "examples" / "newton.py")
    assert "with ag__.function_scope('newton_sqrt'):" in output and output.count("jitted:") == 4
