"""JAX fixes its number of devices at start, so these cases run in one process of their own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

jax = pytest.importorskip("jax")

ROOT = Path(__file__).parents[3]
CASES = ROOT / "tests/support/on_four_devices.py"


def run(script):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def outcomes():
    return json.loads(run(CASES))


@pytest.mark.parametrize("case", re.findall(r"^def (case_\w+)", CASES.read_text(), re.MULTILINE))
def test_on_four_devices(case, outcomes):
    if case == "case_explicit_lanes" and jax.__version_info__ < (0, 7):
        pytest.skip("This JAX cannot map a `while` over an explicitly sharded axis.")
    assert outcomes[case] == "passed", outcomes[case]


def test_the_example():
    assert "on 4 devices" in run(ROOT / "examples/sharded_solver.py")
