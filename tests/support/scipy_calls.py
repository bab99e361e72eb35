"""Compares staged calls of SciPy with the real ones."""

import jax
import numpy as np
import pytest

from converter import convert, function
from converter.frameworks.jax.versions import with_64_bits
from converter.runtime.core.session import state


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def assert_close(found, expected, label=""):
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected), label
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, f"{label}[{at}]")
        return
    assert type(found) is type(expected), label
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), label
    tolerance = 1e-4 if expected.dtype.char in "fF" else 1e-9
    np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=label)


def assert_staged(calls, *inputs):
    """For each tuple of arguments, it has SciPy's results, and none of them from the host."""
    compiled, events = function(calls, framework="jax"), []
    with state.observed_by(lambda event, *_, **details: events.append((event, details))):
        for args in inputs:
            assert_close(compiled(*args), calls(*args))
    assert [details for event, details in events if event == "on the host"] == []


def assert_raises_alike(calls, good, *faulty):
    compiled = function(calls, framework="jax")
    compiled(*good)
    for args in faulty:
        with pytest.raises(Exception) as expected:
            calls(*args)
        with pytest.raises(expected.type):
            compiled(*args)


def assert_gradient(calls, *args):
    """Of a sum over all the results, along a random direction for each argument."""

    def loss(*given):
        return sum([np.sin(result).sum() for result in calls(*given)])

    with with_64_bits():
        gradients = jax.jit(jax.grad(convert(loss, numpy=True), range(len(args))))(*args)
    for at, gradient in enumerate(gradients):
        step = 1e-6 * normal(*np.shape(args[at]), seed=9)
        up, down = (loss(*args[:at], args[at] + by, *args[at + 1 :]) for by in (step, -step))
        assert np.sum(np.asarray(gradient) * step) == pytest.approx((up - down) / 2, 1e-5), at
