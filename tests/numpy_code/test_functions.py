"""Every staged function against NumPy: values, shapes, dtypes, memory and errors.

A call is compiled once, and run on ordinary and on awkward arguments. It may be refused, but it may
not give another answer than NumPy. EXAMPLES=2000 makes every call in every dtype.
"""

import copy
import importlib
import linecache
import os
import random
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy_calls import (
    BAD_CALLS,
    CALLS,
    MENDED,
    NAMES,
    OTHER_CALLS,
    REFUSED,
    SPECIAL_CALLS,
    UFUNC_CALLS,
    arguments,
    awkward_arguments,
    split,
    with_memory,
    without_items,
)
from numpy_code import FRAMEWORKS, assert_agrees, compiled

from converter import StagingError, function, to_python
from converter.runtime.library.numpy import listing, table

ALL = CALLS + UFUNC_CALLS + SPECIAL_CALLS
ROOT = Path(__file__).parents[2]
DTYPES = "float64 float32 int64 uint8 bool complex128".split()
#: The sign of a zero is compared for these. NumPy does not say which of two zeros is the larger.
SIGNED = {
    call
    for call in ALL
    if (call in UFUNC_CALLS or re.match(r"np.round|v [*/%]", call))
    and not re.search("max|min", call)
}
#: What these make of an infinity depends on the build of LAPACK. Some never return.
BY_LAPACK = re.compile(r"linalg\.(?!norm\(v|vec|outer|matmul|cross|tensordot|trace)|polyfit")
#: Whether these make NaN of a NaN or an infinity depends on the order of the terms, which BLAS,
#: LAPACK and the FFT leave open. Each pattern has the arguments that matter.
BY_ORDER = {
    r"(det|inv|solve|cholesky|matrix_power)\(m": "m",
    r"(det|inv|solve|cholesky|matrix_power)\(s": "s",
    r"fft\.(h|ir)fft": "v m",
    r"dot\(x, v": "v",
    r"histogram.*weights=w": "w",
}
#: Refusals that come when the program runs. The last three are a framework's own.
REFUSAL = re.compile(
    r"is not staged|WrongGuess|not implemented for|expression Eq\(u0, u1\)|Incompatible shapes"
)


def function_of(call):
    """It has a source, and so can be converted."""
    names, file = ", ".join(NAMES), f"<{call}>.py"
    source = f"def program({names}):\n    return with_memory({call}, ({names}))\n"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"np": np, "scipy": sys.modules["scipy"], "with_memory": with_memory}
    exec(compile(source, file, "exec"), scope)
    return scope["program"]


def outcome(run, *args):
    try:
        return run(*args)
    except Exception as error:
        return error


def difference(got, want, call, args):
    """In words, or None."""
    if isinstance(want, Exception):
        is_same = isinstance(got, type(want)) or f"{type(want).__name__}: " in str(got)
        return None if is_same else f"{got!r:.90} in place of {want!r}"
    if isinstance(got, Exception):
        return f"raises {got!r}"
    if isinstance(want, list):
        if not isinstance(got, list) or len(got) != len(want):
            return f"{got} in place of {len(want)} results"
        found = (difference(*pair, call, args) for pair in zip(got, want, strict=True))
        return next(filter(None, found), None)
    mine, numpys = np.asarray(got["value"]), np.asarray(want["value"])
    if (mine.shape, mine.dtype) != (numpys.shape, numpys.dtype):
        return f"{mine.dtype}{mine.shape} in place of {numpys.dtype}{numpys.shape}"
    if not are_close(mine, numpys, call, args):
        return f"{mine.tolist()} in place of {numpys.tolist()}"
    if numpys.size > 1 or not numpys.ndim:
        if got["memory"] != want["memory"]:
            return f"memory {got['memory']} in place of {want['memory']}"
    return None


def are_close(got, want, call, args):
    if want.dtype.kind not in "fc":
        return np.array_equal(got, want)
    precision = max(np.finfo(a.dtype).eps for a in (want, args[0]) if a.dtype.kind in "fc")
    if call.startswith("scipy.linalg.det") and args[0].itemsize == 1:  # SciPy computes in float32.
        precision = np.finfo(np.float32).eps
    sizes = [np.abs(a[np.isfinite(a)] * 1.0).max(initial=1) for a in (want, *args[:3], *args[4:7])]
    tolerance = max(precision**0.6, 1e-9)
    if call not in UFUNC_CALLS:  # Terms may cancel.
        floor = tolerance * sizes[0] + 1e2 * precision * max(sizes)
    else:
        floor = precision * 10
    # Whether a number is lost to NaN or to an infinity depends on the order of the terms.
    if want.dtype.kind == "c" or BY_LAPACK.search(call):
        got, want = (np.where(np.isfinite(a), a, np.nan) for a in (got, want))
    elif call in SIGNED and (np.signbit(got) != np.signbit(want))[want == 0].any():
        return False
    return np.allclose(got, want, tolerance, floor, equal_nan=True)


def is_undefined(call, args):
    is_complex_power = args[0].dtype.kind == "c" and re.search(r"power\(v, w|(log|geom)space", call)
    if (is_complex_power or BY_LAPACK.search(call)) and any(np.isinf(arg).any() for arg in args):
        return True
    names = [
        n for pattern in BY_ORDER if re.search(pattern, call) for n in BY_ORDER[pattern].split()
    ]
    return not all(np.isfinite(args[NAMES.index(name)]).all() for name in names)


def differences(framework, call, inputs):
    """For each input on which the compiled call is not NumPy's: the input, and what differs."""
    program = function_of(call)
    casts = "cast|reciprocal" + "|reduce" * ("dtype=np.int" in call)  # Of NaN or inf to an int.
    if framework == "jax":
        run = function(program, framework="jax")
    else:
        run = outcome(compiled_with_memory, framework, program, inputs[0])
    for args in inputs:
        if is_undefined(call, args):
            continue
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            want = outcome(program, *copy.deepcopy(args))
        if any(re.match(f"invalid value encountered in ({casts})", str(w.message)) for w in warned):
            continue
        got = run if isinstance(run, Exception) else outcome(run, *copy.deepcopy(args))
        if isinstance(got, StagingError):
            yield args, f"refused: {str(got).splitlines()[-1]}"
            return
        if isinstance(got, Exception) and REFUSAL.search(str(got)):
            yield args, f"refused: {got}"
            continue
        with np.errstate(all="ignore"):
            if found := difference(got, want, call, args):
                yield args, found


def compiled_with_memory(framework, program, example):
    """The other frameworks cannot return strings, which are known when the program is traced."""
    traced = []

    def values(*args):
        traced.append(program(*args))
        return [part["value"] for part in parts_of(traced[0])]

    def run(*args):
        results = zip(parts_of(traced[0]), to_python(staged(*args)), are_known, strict=True)
        for part, value, is_known in results:
            part["value"] = part["value"] if is_known else value
        return traced[0]

    staged = compiled(framework, values, example)
    are_known = [type(part["value"]) is int for part in parts_of(traced[0])]  # Not yet int32.
    return run


def parts_of(result):
    return [result] if isinstance(result, dict) else [p for r in result for p in parts_of(r)]


def inputs_of(dtype):
    if dtype == "empty":
        return [without_items(arguments("float64"))]
    return [arguments(dtype), *(awkward_arguments(dtype, seed) for seed in range(12))]


def sample(calls, count, seed):
    count = min(int(os.environ.get("EXAMPLES", count)), len(calls))
    return random.Random(seed).sample(calls, count)


def assert_calls_agree(framework, calls, inputs, may_refuse=True):
    pytest.importorskip("scipy.linalg"), pytest.importorskip("scipy.special")
    pytest.importorskip(framework)
    found = [
        f"{call}: {text}"
        for call in calls
        for _, text in differences(framework, call, inputs)
        if not (may_refuse and text.startswith("refused"))
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("dtype", [*DTYPES, "empty"])
def test_on_jax(dtype):
    assert_calls_agree("jax", sample(ALL, 6, dtype), inputs_of(dtype))


@pytest.mark.parametrize("dtype", ["float64", "int64"])
@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_on_the_other_frameworks(framework, dtype):
    assert_calls_agree(framework, sample(ALL, 6, dtype), inputs_of(dtype))


def test_bad_arguments():
    assert_calls_agree("jax", sample(BAD_CALLS, 30, "bad"), [arguments("float64")])


@pytest.mark.parametrize("framework, dtype", MENDED)
def test_calls_that_a_framework_computes_otherwise(framework, dtype):
    calls = split(MENDED[framework, dtype])
    assert_calls_agree(framework, calls, inputs_of(dtype), may_refuse=False)


@pytest.mark.parametrize("call", split(REFUSED))
def test_calls_that_are_refused(call):
    pytest.importorskip("scipy.linalg"), pytest.importorskip("jax")
    found = [text for _, text in differences("jax", call, inputs_of("int64"))]
    assert found and all(text.startswith("refused") for text in found)


def test_the_parts_of_a_complex_array_are_not_contiguous():
    def written(m):
        z = m + 1j
        z.real.ravel()[0] = np.ascontiguousarray(z.imag)[0, 0] = 9
        return z, z.real.flags.c_contiguous

    assert_agrees("jax", written, (np.ones((2, 3)),))


def test_the_shape_of_an_array_is_assigned_unless_it_is_the_callers():
    def reshaped(x, is_own):
        y = x[:] if is_own else x
        y.shape = 2, -1
        y[1, 0] = 9
        return y

    pytest.importorskip("jax")
    assert_agrees("jax", lambda x: reshaped(x, True), (np.zeros(4),))
    assert function(lambda x: reshaped(x, True), framework="jax")(np.zeros(4)).shape == (2, 2)
    with pytest.raises(StagingError, match="assigns the shape"):
        function(lambda x: reshaped(x, False), framework="jax")(np.zeros(4))


def test_pytorch_does_not_drop_the_imaginary_part_of_an_average():
    pytest.importorskip("scipy.linalg"), pytest.importorskip("torch")
    [(_, text)] = differences("torch", "np.average(v, weights=w)", [arguments("complex128")])
    assert text.startswith("refused")


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_numpy_integer_repeats_a_list_of_traced_values(framework):
    def repeated(x):
        grown = [x]
        grown *= np.int64(2)
        return [x] * np.int64(3), np.int32(2) * (x, x), grown, [x] * np.array(2)

    assert_agrees(framework, repeated, (np.float64(2),))


def test_each_entry_of_the_table_has_a_call():
    text = " ".join(ALL)
    assert [name for name in table.TABLE if f"{name}(" not in text] == []


def call_of(name):
    """A ufunc gets floats between 0 and 1, or integers where it takes no float."""
    start = f"{name}(" if name.startswith("scipy.") else f"np.{name}("
    ufunc = table.real_function(name)
    if isinstance(ufunc, np.ufunc) and not ufunc.signature:
        loops = [loop[: ufunc.nin] for loop in ufunc.types]
        kinds = max(loops, key=lambda loop: loop.count("d"))
        return start + ", ".join("abs(v) / 5" if kind == "d" else "i" for kind in kinds) + ")"
    calls = [call for call in OTHER_CALLS + ALL if start in call]
    return next((call for call in calls if call in OTHER_CALLS or call.startswith(start)), calls[0])


@pytest.mark.parametrize("part", range(8))
def test_each_listed_function_runs(part):
    """The tests above take samples. This makes one call of each, many to a program."""
    pytest.importorskip("scipy.linalg"), pytest.importorskip("scipy.special")
    names = sorted(listing.names().keys() - {"isnat"})
    calls, args = [*map(call_of, names[part::8])], arguments("float64")
    program = function_of(f"[{', '.join(calls)}]")
    with warnings.catch_warnings(action="ignore"):
        got, want = compiled_with_memory("jax", program, args)(*args), program(*args)
    found = {c: difference(a, b, c, args) for c, a, b in zip(calls, got, want, strict=True)}
    assert {call: text for call, text in found.items() if text} == {}


def test_the_manual_lists_what_is_staged():
    for package in "jax", "torch", "tensorflow", "scipy.special":
        pytest.importorskip(package)
    sys.path.insert(0, str(ROOT / "docs"))
    try:
        page = importlib.import_module("list_numpy_functions").page()
    finally:
        sys.path.pop(0)
    assert (ROOT / "docs" / "numpy-functions.md").read_text("utf-8") == page
