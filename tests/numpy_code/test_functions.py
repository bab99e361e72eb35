"""Every function of the table against NumPy: values, shapes and dtypes."""

import importlib
import os
import random
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy_calls import CALLS, NAMES, SPECIAL_CALLS, UFUNC_CALLS, arguments
from numpy_code import assert_same, compiled, on_numpy

from converter.runtime.library.numpy import listing, table

ALL = CALLS + UFUNC_CALLS + SPECIAL_CALLS
ROOT = Path(__file__).parents[2]
#: The differences that the manual lists: by dtype, the calls that have them.
DIFFERENT = {
    "float64": r"^$",
    "nan": r"astype|scipy",
    "float32": r"histogram2d|expm",
    "uint8": r"unwrap|trapezoid|companion|reciprocal|scipy.special",
    "int32": r"reciprocal",
    "complex128": r"histogram|median|partition|np.(nan)?arg|np.lexsort|searchsorted|digitize",
}


def function_of(calls, folder, monkeypatch):
    """One function that makes all the calls. It needs a file, to be converted."""
    lines = ["import numpy as np", "import scipy.linalg, scipy.special", ""]
    lines += [
        f"def every({', '.join(NAMES)}):",
        "    return [",
        *(f"        {c}," for c in calls),
        "    ]",
    ]
    name = f"calls_{folder.name}"
    (folder / f"{name}.py").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(folder)
    module = importlib.import_module(name)
    del sys.modules[name]
    return module.every


def eagerly(call, args):
    """NumPy's result, or None if it does not take these arguments."""
    try:
        return on_numpy(
            eval(f"lambda {', '.join(NAMES)}: {call}", {"np": np, "scipy": sys.modules["scipy"]}),
            args,
        )
    except Exception:
        return None


def assert_calls_agree(framework, calls, dtype, folder, monkeypatch):
    pytest.importorskip("scipy.linalg"), pytest.importorskip("scipy.special")
    args = arguments("float64" if dtype == "nan" else dtype, has_nan=dtype == "nan")
    wanted = {c: eagerly(c, args) for c in calls if not re.search(DIFFERENT[dtype], c)}
    wanted = {call: want for call, want in wanted.items() if want is not None}
    results = compiled(framework, function_of(wanted, folder, monkeypatch), args)(*args)
    for got, (call, want) in zip(results, wanted.items(), strict=True):
        assert_same(got, want, call)
    return len(wanted)


def sample(calls, count, seed):
    """ALL_NUMPY_CALLS=1 makes every call in every dtype, which takes minutes."""
    return calls if os.environ.get("ALL_NUMPY_CALLS") else random.Random(seed).sample(calls, count)


@pytest.mark.parametrize("dtype", DIFFERENT)
def test_on_jax(dtype, tmp_path, monkeypatch):
    assert assert_calls_agree("jax", sample(ALL, 35, dtype), dtype, tmp_path, monkeypatch)


@pytest.mark.parametrize("dtype", ["float64", "int32"])
@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_on_the_other_frameworks(framework, dtype, tmp_path, monkeypatch):
    backend = pytest.importorskip(f"converter.frameworks.{framework}").BACKEND
    known = {
        n for n, needs in listing.names().items() if listing.is_staged(needs, backend.numpy_layer())
    }
    simple = [
        call
        for call in ALL
        if (found := re.fullmatch(r"np\.([\w.]+)\([vwms, ]+\)", call)) and found[1] in known
    ]
    assert assert_calls_agree(framework, sample(simple, 20, dtype), dtype, tmp_path, monkeypatch)


def test_each_entry_of_the_table_has_a_call():
    text = " ".join(ALL)
    assert [name for name in table.TABLE if f"{name}(" not in text] == []


def test_the_manual_lists_what_is_staged():
    for package in "jax", "torch", "tensorflow", "scipy.special":
        pytest.importorskip(package)
    sys.path.insert(0, str(ROOT / "docs"))
    try:
        page = importlib.import_module("list_numpy_functions").page()
    finally:
        sys.path.pop(0)
    assert (ROOT / "docs" / "numpy-functions.md").read_text("utf-8") == page
