"""The installed package, and the list of slow tests."""

import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import slow_list

ROOT = Path(__file__).parent.parent
SOURCES = [
    path
    for folder in ("pyct", "transformers", "converter")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if path.resolve() == path
]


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


def test_the_slow_list_names_tests_that_exist():
    def exists(file, name):
        path = ROOT / "tests" / file
        return path.exists() and re.search(rf"\b{name}\b", path.read_text("utf-8"))

    named = [function.split("::") for function in slow_list.quick_cases()]
    assert named and [parts for parts in named if not exists(parts[0], parts[-1])] == []
