"""Every Python block in the README and the manual runs. A page's blocks make one script."""

import ast
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
README, PERFORMANCE = ROOT / "README.md", ROOT / "docs" / "performance.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.parametrize("page", [p for p in PAGES[1:] if code_of(p)], ids=lambda page: page.name)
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


#: For each example: a package that it needs, and words that it prints once its own checks pass.
EXAMPLES = {
    "calibration.py": ("scipy", "all 24 parameters are within 0."),
    "cartpole.py": ("gymnasium", "4096 episodes"),
    "dask_cluster.py": ("distributed", "Of 4000 catchments"),
    "pendulum.py": ("gymnasium", "4096 steps agree"),
    "shallow_water.py": ("numba", "It runs as 1 kernel."),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(name):
    package, words = EXAMPLES[name]
    pytest.importorskip(package)
    assert words in run(ROOT / "examples" / name)


def test_the_readme_runs_on_kernels(tmp_path):
    program = "gradient.lower(guess, rain, warmth, observed).as_text()"
    (script := tmp_path / "readme.py").write_text(f"{code_of(README)}\nprint({program})", "utf-8")
    text = run(script)
    assert "converter_kernel" in text and "stablehlo.while" not in text


def test_the_readme_shows_the_model_that_is_timed():
    example = (ROOT / "examples" / "calibration.py").read_text("utf-8")
    assert example[example.index("def flow_of") : example.index("def problem")] in code_of(README)


def test_the_readme_repeats_only_figures_that_have_a_method():
    figure = re.compile(r"[\d.]+(?:x| ms| s)\b|\d+ of \d+")
    tables = "".join(re.findall(r"^\|.*\n", README.read_text("utf-8"), re.M))
    shown, known = figure.findall(tables), figure.findall(PERFORMANCE.read_text("utf-8"))
    assert shown and set(shown) - set(known) == set()


def test_the_demo():
    output = run(ROOT / "examples" / "newton.py")
    assert "with ag__.function_scope('newton_sqrt'):" in output and output.count("jitted:") == 4
