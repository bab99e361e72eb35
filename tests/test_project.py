"""The layout's rules, and the installed package."""

import ast
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from converter.python.origins import FRAMEWORKS

ROOT = Path(__file__).parent.parent
SOURCES = [
    path
    for folder in ("pyct", "transformers", "converter")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if path.resolve() == path
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offenders(is_forbidden):
    pairs = [
        (path.relative_to(ROOT).as_posix(), name) for path in SOURCES for name in imports_of(path)
    ]
    assert len(pairs) > 100
    return [(path, name) for path, name in pairs if is_forbidden(path, name)]


def test_imports_run_one_way():
    below = {
        "pyct": ("converter.pyct",),
        "transformers": ("converter.pyct", "converter.transformers"),
    }

    def goes_up(path, name):
        allowed = below.get(path.partition("/")[0], "converter")
        return name.startswith("converter") and not name.startswith(allowed)

    assert offenders(goes_up) == []


def test_only_back_ends_import_a_framework():
    def is_misplaced(path, name):
        return name.partition(".")[0] in FRAMEWORKS and not path.startswith("converter/backends/")

    assert offenders(is_misplaced) == []


def test_only_the_command_line_and_explain_import_rich():
    def is_misplaced(path, name):
        return name.startswith("rich") and not path.startswith(("converter/cli", "converter/expla"))

    assert offenders(is_misplaced) == []


def test_a_wheel_holds_every_module_under_one_name(tmp_path):
    pytest.importorskip("build")
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "build", "__pycache__")
    shutil.copytree(ROOT, checkout, symlinks=True, ignore=ignored)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, checkout]
    subprocess.run(command, check=True, capture_output=True, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packaged = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(site)
    expected = {
        "converter/" + path.relative_to(ROOT).as_posix().removeprefix("converter/")
        for path in SOURCES
    }
    assert packaged == expected | {"converter/py.typed"}

    bisect = Path(sysconfig.get_path("stdlib"), "bisect.py")
    command = [sys.executable, "-m", "converter", "show", f"{bisect}:bisect_left"]
    assert "function_scope('bisect_left')" in subprocess.check_output(command, cwd=site, text=True)
