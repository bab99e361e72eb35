import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "support" / "keras_cases.py"


@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
def test_the_cases_match_eager(backend):
    if not (find_spec("keras") and find_spec(backend)):
        pytest.skip(f"needs keras and {backend}")
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = subprocess.run([sys.executable, CASES], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("passed") == CASES.read_text().count("\ndef case_"), done.stdout
