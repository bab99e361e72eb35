"""Runs NumPy code as kernels, beside plain Python."""

import copy
import warnings

import numpy as np
import pytest

from converter import explain, function
from converter.kernels.analysis import schedule


def compiled(target, **options):
    pytest.importorskip("jax")
    pytest.importorskip("llvmlite")
    return function(target, framework="jax", **options)


def outcome(target, args):
    """The results and then the arguments, or else the type of the error."""
    args = copy.deepcopy(args)
    try:
        with warnings.catch_warnings(action="ignore"):
            result = target(*args)
    except (IndexError, ValueError, AssertionError) as error:
        return type(error)
    return [*(result if type(result) is tuple else [result]), *args]


def assert_like_python(target, *args, rtol=0):
    got, want = outcome(compiled(target), args), outcome(target, args)
    if isinstance(want, type):
        assert got is want
        return
    for ours, theirs in zip(got, want, strict=True):
        if rtol and theirs is not None:
            np.testing.assert_allclose(ours, theirs, rtol, strict=np.ndim(theirs) > 0)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=np.ndim(theirs) > 0)


def marks(target, *args):
    """What `explain` says of kernels and XLA, in one line."""
    text = explain(compiled(target), *args).text
    return " ".join(line.partition("|")[2].strip() for line in text.splitlines())


def use_vectors_and_threads_wherever_allowed(monkeypatch):
    for name, value in ("_LEAST_GAIN", 0), ("WORTH_THREADS", 1), ("_GRAIN", 1):
        monkeypatch.setattr(schedule, name, value)
