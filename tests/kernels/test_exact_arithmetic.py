"""NumPy code has Python's arithmetic, under `function` and under a bare `jit`."""

import math
import types

import numpy as np
import pytest
from in_kernels import compiled

from converter import convert

jax = pytest.importorskip("jax")
pytest.importorskip("llvmlite")

from converter.frameworks.jax.versions import with_64_bits  # noqa: E402


def jitted(target):
    def run(*args):
        with with_64_bits():
            return jax.jit(convert(target, numpy=True))(*args)

    return run


def epsilon_steps(e):
    steps = 0
    while (1.0 + e) - 1.0 > 0:
        e, steps = e / 2, steps + 1
    return steps


def halvings(x):
    count = 0
    while x > 0:
        x, count = x / 2, count + 1
    return count


RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 1000))
POWERS = np.arange(-20, 21.0)

CASES = {
    "division by a constant": (lambda x: x / 49, np.arange(1000.0)),
    "division by a scalar": (lambda x: x / x[7], X),
    "no reassociation": (epsilon_steps, 1.0),
    "no fused multiply-add": (lambda x, y: x * y - y * x + (x * x + y), X, Y),
    "subnormals": (halvings, 1.0),
    "subnormal arguments": (lambda x: (x > 0, x * 2), np.array([1e-40, 1e-45], np.float32)),
    "log2": (lambda x: np.log2(x), 2**POWERS),
    "log10": (lambda x: np.log10(x), 10 ** POWERS[20:]),
    "exp2": (lambda x: np.exp2(x), POWERS),
    "math.log2": (lambda n: int(math.log2(n)), 8),
    "square roots": (lambda x: (np.sqrt(abs(x)), 1 / np.sqrt(abs(x))), X),
    "round of a float": (lambda x: (round(x, 1), round(x * 100, -1), round(x + 2.525, 2)), 0.15),
    "np.round": (lambda x: (x.round(3), np.round(x * 1000, -1)), X),
    "a large integer power": (lambda x, n: x**n, np.uint64([3, 2]), np.uint64([100, 64])),
    "a complex root on the cut": (lambda z: np.sqrt(np.conj(z)), np.array([-4 + 0j])),
    "complex()": (lambda x: (complex(x[0], x[1]), complex(imag=x[0])), np.array([2, np.inf])),
    "floor division": (lambda x, y: (x // y, x % y), X, Y),
    "a running sum": (lambda x: np.cumsum(x), X),
}


@pytest.mark.parametrize("way", [compiled, jitted])
@pytest.mark.parametrize("name", CASES)
def test_each_bit_is_pythons(name, way):
    target, *args = CASES[name]
    jax.tree.map(np.testing.assert_array_equal, way(target)(*args), target(*args))


@pytest.mark.parametrize("way", [compiled, jitted])
def test_the_root_of_a_cube_is_exact(way):
    """NumPy's own is so only with AVX-512."""
    roots = np.append(POWERS, 2**POWERS)
    np.testing.assert_array_equal(way(lambda x: np.cbrt(x))(roots * roots * roots), roots)


def test_under_jit_what_the_call_leaves_in_objects_and_closures_can_be_used():
    def outer(x):
        box, kept = types.SimpleNamespace(), []

        @convert(numpy=True)
        def inner(x):
            box.ratio = x / 49
            kept.append((x / 49, "label"))
            y, view = x / 49, np.full(3, x / 49)[1:]
            return lambda: (y, view.sum())

        read = inner(x)
        return jax.tree.map(jax.numpy.asarray, (box.ratio, kept[0][0], *read()))

    with with_64_bits():
        assert jax.jit(outer)(np.float64(49)) == (1, 1, 1, 2)
