"""Optimised nests of loops give what Python does, in place and as array operations."""

import re

import numpy as np
import pytest
import random_loops
from sources import define

from converter import convert, set_loop_options

jax = pytest.importorskip("jax")
jnp = jax.numpy

from jax.experimental import checkify  # noqa: E402

from converter.frameworks.jax.optimising import nests  # noqa: E402

N = 96
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.integers(-20, 20, (2, N)).astype(np.float32)
M = RANDOM.integers(-5, 5, (N, N)).astype(np.float32)
KEYS = RANDOM.integers(0, N, N).astype(np.int32)


def staged(body):
    """`def f(x, y, m, keys, n)` with this body, in which every loop is staged."""
    lines = [line for line in body.splitlines() if line.strip()]
    margin = len(lines[0]) - len(lines[0].lstrip())
    source = "def f(x, y, m, keys, n):\n" + "".join(f"    {line[margin:]}\n" for line in lines)
    source = re.sub(r"(?m)^( +)(for .*:)$", r"\1\2\n\1    options(unroll=False)", source)
    return define(source.replace("options", "set_loop_options"), **globals())


def arguments():
    return X.copy(), Y.copy(), M.copy(), KEYS.copy(), np.int32(N - 7)


def exported(function, *given):
    """The program for XLA alone, after checking its results and the kernel's."""
    jitted, want = jax.jit(convert(function)), function(*map(np.copy, given))
    program = jax.export.export(jitted)(*given)
    for got in jitted(*given), program.call(*given):
        jax.tree.map(np.testing.assert_array_equal, got, want)
    return program.mlir_module()


VECTORISED = {
    "stencil": """
        out = m * 0
        for i in range(1, N - 1):
            for j in range(1, N - 1):
                out[i, j] = m[i - 1, j] + m[i][j + 1] - m[j, i]
        return out""",
    "reads ahead": """
        for i in range(N - 1):
            x[i] = x[i + 1] * 2
        return x""",
    "backwards and strided": """
        for i in range(N // 2 - 1, -1, -1):
            x[2 * i] = x[2 * i + 1] + y[N - 1 - i]
        return x""",
    "flat rows": """
        for i in range(8):
            for j in range(10):
                x[12 * i + j] = m[i, j] + i
        return x""",
    "conditional write": """
        for i in range(N):
            if y[i] < 0:
                continue
            x[i] = y[keys[i]]
        return x""",
    "matrix product": """
        out = m * 0
        for i in range(N):
            for k in range(N):
                for j in range(N):
                    if j < 0:
                        break
                    out[i, j] += m[i, k] * m[k, j]
        return out""",
    "reductions": """
        total, count, bits, seen = 0.0, 0, 0, False
        for i in range(N):
            total -= x[i]
            bits ^= keys[i]
            if y[i] > 3:
                count += 1
                seen = True
        return total, count, bits, seen, i""",
    "first of equal maxima": """
        best, at = -100.0, (0, 0)
        for i in range(N):
            for j in range(N):
                if m[i, j] > best:
                    best, at = m[i, j], (i, j)
        return best, at""",
}

SEQUENTIAL = {
    "recurrence": """
        for i in range(1, N):
            x[i] = x[i - 1] + y[i]
        return x""",
    "write after break": """
        for i in range(n):
            if x[i] > 18:
                break
            x[i] = 1.0
        return x""",
    "swap under a test": """
        for i in range(N):
            for j in range(N - 1 - i):
                if x[j] > x[j + 1]:
                    x[j], x[j + 1] = x[j + 1], x[j]
        return x""",
    "read beside the write": """
        total = 0.0
        for i in range(N):
            total += x[keys[i]]
            x[i] = 3.0
        return x, total""",
    "loops on both sides": """
        for i in range(N):
            if y[i] > 0:
                for j in range(keys[i]):
                    x[keys[j]] += 1
            else:
                for j in range(keys[i]):
                    m[i, keys[j]] = x[j]
        return x, m""",
    "running sum that is read": """
        total = 0.0
        for i in range(N):
            total += y[i]
            x[i] = total
        return x""",
    "whole rows": """
        for i in range(1, N):
            m[i] = m[i - 1] - m[keys[i]] * 0 + m[i, 0]
        return m""",
    "triangle": """
        for i in range(N):
            for j in range(i):
                x[i] = (x[i] - m[i, j] * x[j]) % 7
        return x""",
    "traced length": """
        for i in range(2, n):
            x[i] = y[i - 2] + y[i + 1]
        return x""",
}


@pytest.mark.parametrize("name", [*VECTORISED, *SEQUENTIAL])
def test_xla_is_left_a_loop_only_where_iterations_depend_on_each_other(name):
    text = exported(staged({**VECTORISED, **SEQUENTIAL}[name]), *arguments())
    assert ("stablehlo.while" in text) == (name in SEQUENTIAL)


@pytest.mark.parametrize("name", ["stencil", "first of equal maxima", "histogram", "recurrence"])
def test_the_program_for_an_accelerator_gives_the_same(name, monkeypatch):
    histogram = "for i in range(N):\n    if y[i] > 0:\n        x[keys[i]] += y[i]\nreturn x"
    function = staged({**VECTORISED, **SEQUENTIAL, "histogram": histogram}[name])
    policy = nests.Policy(is_cpu=False, is_final=True)
    monkeypatch.setattr(nests, "Policy", lambda *_: policy)
    assert ("stablehlo.while" in exported(function, *arguments())) == (name == "recurrence")


@pytest.mark.parametrize("seed", range(12))
def test_random_nests(seed):
    function = define(random_loops.source(seed), set_loop_options=set_loop_options)
    exported(function, *random_loops.arguments(seed))


def test_the_first_failure_of_a_vectorised_loop_is_the_one_raised():
    function = staged("""
        for i in range(N):
            assert x[i] < 100, "in x"
            assert y[i] < 100, "in y"
        return x""")
    x, y, *others = arguments()
    x[50] = y[20] = 100
    with pytest.raises(Exception, match="in y"):
        jax.block_until_ready(jax.jit(convert(function))(x, y, *others))


def test_nan_and_the_sign_of_zero_follow_python():
    function = staged("""
        best = x[0]
        for i in range(N):
            if x[i] > best:
                best = x[i]
        return best""")
    run, (_, *others) = jax.jit(convert(function)), arguments()
    for start in [-1, np.nan, -0.0, 0.0], [np.nan, 1, 2, 3], [-1, 0.0, -0.0, np.nan]:
        x = np.array([*start, *[-2] * (N - 4)], np.float32)
        assert repr(float(run(x, *others))) == repr(float(function(x, *others)))


def test_memory_is_bounded_however_many_pairs_there_are():
    def energy(x):
        total = 0.0
        for i in range(len(x)):
            set_loop_options(unroll=False)
            for j in range(len(x)):
                set_loop_options(unroll=False)
                total += jnp.abs(x[i] - x[j])
        return total

    x = np.arange(3001, dtype=np.float32) % 2
    program = jax.jit(jax.export.export(jax.jit(convert(energy)))(x).call).lower(x).compile()
    assert program(x) == 2 * 1500 * 1501
    assert program.memory_analysis().temp_size_in_bytes < 2**20


@pytest.mark.parametrize("name", ["stencil", "conditional write", "recurrence"])
def test_transformations_see_the_plain_loop(name):
    function = staged({**VECTORISED, **SEQUENTIAL}[name])
    x, y, m, keys, n = arguments()

    def loss(function, y, m):
        return (function(x.copy(), y, m, keys, n) ** 2).sum()

    converted = convert(function)
    by_y, by_m = jax.jit(jax.grad(lambda *given: loss(converted, *given), (0, 1)))(y, m)
    # The loss is quadratic near these integers, so that a central difference is exact.
    step_y, step_m = np.where(y == 0, 0, np.sign(X) / 4), np.sign(M.T) / 4
    x = x.astype(float)
    ends = [loss(function, y + sign * step_y, m + sign * step_m.astype(float)) for sign in (1, -1)]
    slope = (by_y * step_y).sum() + (by_m * step_m).sum()
    np.testing.assert_allclose(slope, (ends[0] - ends[1]) / 2, rtol=1e-4)

    lanes = np.stack([y, -y])
    got = jax.jit(
        jax.vmap(lambda y: converted(jnp.asarray(X), y, jnp.asarray(m), jnp.asarray(keys), n))
    )(lanes)
    np.testing.assert_array_equal(got, [function(X.copy(), y, m, keys, n) for y in lanes])


def test_a_linear_loop_can_be_transposed():
    converted = convert(staged(SEQUENTIAL["recurrence"]))
    linear = lambda y: converted(jnp.zeros(N), y, M, KEYS, 0)  # noqa: E731
    (got,) = jax.jit(jax.linear_transpose(linear, Y))(X)
    np.testing.assert_array_equal(got, [0, *np.cumsum(X[::-1])[::-1][1:]])


def test_checkify_sees_inside():
    function = staged("for i in range(N):\n    x[i] = jnp.log(y[i])\nreturn x")
    checked = checkify.checkify(jax.jit(convert(function)), checkify.float_checks)
    assert "nan" in checked(*arguments())[0].get()


@pytest.mark.parametrize("dtype", ["float32", "complex64", "bfloat16", "float16", "uint8"])
def test_a_kernel_compiles_each_kind_of_operation(dtype, monkeypatch):
    def function(m, keys):
        for i in range(1, len(m)):
            set_loop_options(unroll=False)
            row = jnp.concatenate([m[i - 1, 1:], m[i, :1]])[::-1] + jnp.pad(m[i, 2:], 1)[keys]
            largest = jnp.argmax(jnp.abs(row)) + (jnp.abs(m[:8]) > 1).any(0).sum()
            m[i] = jnp.where(jnp.tanh(jnp.abs(row) / 2) > 0.5, row[largest % N], m[i])
        return m

    m, keys = jnp.asarray(np.abs(M) % 3, dtype), jnp.asarray(KEYS)
    got = jax.jit(convert(function))(m, keys)
    monkeypatch.setattr(nests, "nest", lambda loop, inputs, *_: loop(*inputs))
    np.testing.assert_array_equal(got, jax.jit(lambda *given: convert(function)(*given))(m, keys))
