"""Compares a converted function under `tf.function` with the original run eagerly."""

import numpy as np
import pytest

from converter import convert

tf = pytest.importorskip("tensorflow")

MODES = {
    "autograph": {"autograph": True},
    "plain": {"autograph": False},
    "xla": {"jit_compile": True},
}
every_mode = pytest.mark.parametrize("mode", MODES)


def tensors(arguments):
    return [tf.constant(a) for a in (arguments if type(arguments) is tuple else [arguments])]


def staged(function, signature, mode="plain", **options):
    """A concrete function, which cannot be traced again."""
    return tf.function(convert(function, **options), **MODES[mode]).get_concrete_function(
        *signature
    )


def assert_same(got, want):
    for got_part, want_part in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        if tf.is_tensor(want_part):
            assert got_part.dtype == want_part.dtype
        got_part, want_part = np.asarray(got_part), np.asarray(want_part)
        assert got_part.shape == want_part.shape
        if want_part.dtype.kind == "f":
            tolerance = 1e-5 if got_part.dtype == np.float32 else 1e-13
            np.testing.assert_allclose(got_part, want_part, rtol=tolerance, atol=tolerance / 10)
        else:
            np.testing.assert_array_equal(got_part, want_part)


def assert_stages(function, *inputs, mode="plain", signature=None, **options):
    compiled = staged(function, signature or tensors(inputs[0]), mode, **options)
    for arguments in inputs:
        assert_same(compiled(*tensors(arguments)), function(*tensors(arguments)))
