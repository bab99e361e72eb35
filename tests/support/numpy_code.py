"""Runs NumPy code compiled by each framework, and compares it with NumPy itself."""

import copy
import warnings

import numpy as np
import pytest

from converter import convert, to_python

FRAMEWORKS = ["jax", "torch", "tensorflow"]


def on_jax(function, example):
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        lowered = jax.jit(function, keep_unused=True).lower(*example)
        compiled = lowered.compile({"xla_backend_optimization_level": 0})

    def run(*args):
        with jax.enable_x64():
            return jax.block_until_ready(compiled(*args))

    return run


def on_torch(function, example):
    torch = pytest.importorskip("torch")

    class Program(torch.nn.Module):
        def forward(self, *args):
            return function(*args)

    def tensors(args):
        return tuple(torch.tensor(np.array(arg)) for arg in args)

    module = torch.export.export(Program(), tensors(example)).module()
    return lambda *args: module(*tensors(args))


def on_tensorflow(function, example):
    tf = pytest.importorskip("tensorflow")

    def tensors(args):
        return [tf.constant(np.array(arg)) for arg in args]

    compiled = tf.function(function, autograph=False).get_concrete_function(*tensors(example))
    return lambda *args: compiled(*tensors(args))


def compiled(framework, function, example, **options):
    stage = {"jax": on_jax, "torch": on_torch, "tensorflow": on_tensorflow}[framework]
    return stage(convert(function, **{"numpy": True} | options), example)


def on_numpy(function, args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*copy.deepcopy(args))


def assert_same(got, want, label=""):
    """Values, shapes and, where NumPy gives one, dtypes."""
    if isinstance(want, list | tuple):
        assert len(got) == len(want), label
        for got_part, want_part in zip(got, want, strict=True):
            assert_same(got_part, want_part, label)
        return
    got = np.asarray(got)
    assert got.shape == np.shape(want), (label, got.shape, np.shape(want))
    if isinstance(want, np.ndarray | np.generic):
        assert got.dtype == want.dtype, (label, got.dtype, want.dtype)
    if got.dtype.kind in "fc":
        tolerance = max(np.finfo(got.dtype).eps ** 0.6, 1e-7)
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=label)
    else:
        np.testing.assert_array_equal(got, want, label)


def assert_agrees(framework, function, *inputs, **options):
    """Compiled once, it gives NumPy's result and leaves NumPy's arguments, for each input."""

    def with_arguments(*args):
        result = function(*args)
        return [] if result is None else result, args

    run = compiled(framework, with_arguments, inputs[0], **options)
    for args in inputs:
        assert_same(to_python(run(*args)), on_numpy(with_arguments, args))
