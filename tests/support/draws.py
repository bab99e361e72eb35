"""Compares compiled draws with the installed NumPy's and Python's, bit for bit."""

import copy
import pickle
import random

import pytest

from converter import function

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
jit = function(framework="jax")


def state_of(generator):
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(getattr(generator, "bit_generator", generator).state)


def is_generator(value):
    kinds = random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator
    return isinstance(value, kinds)


def assert_identical(got, want):
    assert type(got) is type(want), f"{got!r}, where Python gives {want!r}"
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_identical(*pair)
    elif is_generator(want):
        assert state_of(got) == state_of(want)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def assert_same_draws(original, *args, calls=2):
    """Each call gets what the last one left in the arguments. All come from one trace."""
    compiled, mine, pythons = jit(original), copy.deepcopy(args), copy.deepcopy(args)
    for _ in range(calls):
        assert_identical(compiled(*mine), original(*pythons))
        assert_identical(mine, pythons)
    assert compiled.trace_count == 1, compiled.retraces
