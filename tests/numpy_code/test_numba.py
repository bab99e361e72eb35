"""Numba's dispatchers are staged through their Python functions."""

import numpy as np
import pytest
from numpy_code import assert_agrees, compiled

from converter import convert

numba = pytest.importorskip("numba")
V = np.array([3.0, -1.0, 2.0])


def clamp(a, out):
    for i in numba.prange(len(a)):
        out[i] = a[i] if a[i] > 0 else numba.float64(0)
    return np.zeros(2, numba.int32) + len(a)


def test_a_dispatcher_as_a_callee():
    kernel = numba.njit(clamp)

    def caller(a):
        out = np.empty(3)
        return kernel(a, out), out

    got = compiled("jax", caller, (V,))(V)
    np.testing.assert_array_equal(got[1], [3, 0, 2])
    assert got[0].dtype == np.int32 and not kernel.signatures


def test_a_dispatcher_as_a_target():
    kernel = numba.njit(lambda x: x if x > 0 else -x)
    assert compiled("jax", kernel, (1.0,))(-2.0) == 2
    assert convert(kernel)(-3.0) == 3


def test_declared_types_convert_scalars():
    half = numba.njit("int64(float64)")(lambda x: x / 2)
    assert_agrees("jax", lambda a: half(a[0]), (V,))


def test_vectorize():
    @numba.vectorize(["float32(float32, float32)"])
    def larger(x, y):
        return x if x > y else y

    def caller(a):
        small = a.astype(np.float32)
        return larger(small, small[:, None]), larger(small[0], np.float32(5))

    assert_agrees("jax", caller, (V,), (-V,))
