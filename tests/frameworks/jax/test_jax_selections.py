"""Traced slices and masks, and writes that only immutable arrays make hard."""

import functools
import itertools

import numpy as np
import pytest
from targets import assert_stages

from converter import StagingError, convert

jax = pytest.importorskip("jax")
jnp = jax.numpy

A = [0.5, -1.5, 2.0, 0.25, -3.0]
GRID = np.arange(20.0).reshape(4, 5).tolist()


def windows(xp, grid, i, size=2):
    patch = grid[i : i + size, i * size : (i + 1) * size] * 2
    grid[0, i + 1 : i + 3] += patch[1]
    return grid, patch


def prefixes(xp, a, n):
    total = 0
    for x in a[:n]:
        total += x
    return total, xp.sum(xp.exp(a[n:])), a[:n] @ a[:n], len(a[n:]), a[n:][-1], a[n:].argmin()


def masks(xp, a, n):
    a[a > n] *= 2
    roots = xp.zeros_like(a)
    roots[a > 0] = xp.sqrt(a[a > 0])
    return a, roots, a[a < n].mean(), a[a < 0].max()


def rows(xp, grid, n):
    grid[[0, n]] = grid[[n, 0]]
    grid[grid > 17] = -1
    return grid[grid[:, 0] > 5 * n].sum(axis=0), grid[n:, 1].sum(), grid[n, :n].sum()


def selections_of_selections(xp, a, n):
    tail = a[n:]
    steps, positive = tail[1:] - tail[:-1], tail[tail > 0]
    return abs(steps).max(), positive.mean(), positive[::-1][0], tail[n::2].sum(), len(tail[9:])


def parts_of_rows(xp, grid, n):
    lower = grid[n:]
    return lower[1:, 2].sum(), lower[lower[:, 0] > 5].min(axis=0), lower[::-2, :2].sum(axis=0)


@pytest.mark.parametrize(
    ("program", "array"),
    [
        (windows, GRID),
        (prefixes, A),
        (masks, A),
        (rows, GRID),
        (selections_of_selections, A),
        (parts_of_rows, GRID),
    ],
)
def test_agrees_with_numpy(program, array):
    assert_stages("jax", program, [(array, 1), (array, 0)])


def test_slice_bounds_follow_python():
    def program(a, start, stop, step):
        weights = a * 0
        weights[start:stop:step] = a[start:stop:step] + 1
        return weights, len(a[start:stop:step])

    staged, a = jax.jit(convert(program)), np.float32(A)
    for bounds in itertools.product([-7, -2, 0, 3, 7], [-7, -1, 0, 4, 7], [-2, -1, 1, 3]):
        np.testing.assert_equal(jax.device_get(staged(a, *bounds)), program(a, *bounds))


def test_a_window_past_the_end_fails_at_run_time():
    with pytest.raises(Exception, match="fewer than 2 items"):
        jax.jit(convert(lambda a, i: a[i : i + 2]))(jnp.array(A), 4).block_until_ready()


def test_items_outside_a_mask_give_no_nan_gradient():
    def loss(a):
        return jnp.sum(jnp.sqrt(a[a > 0]))

    a = jnp.array(A)
    np.testing.assert_allclose(jax.jit(jax.grad(convert(loss)))(a), jax.grad(loss)(a), rtol=1e-6)


def transforms_a_prefix(a, n):
    return jnp.fft.fft(jnp.tile(a, 8)[:n])


def repeats_a_list(a, n):
    return [0] * n


def writes_under_a_slice(a, n):
    head = a[:n]
    a[0] = 1
    return head.sum()


def writes_to_a_split(a, n):
    head, _ = jnp.split(a, [2])
    head[0] = 1
    return a


def writes_under_a_partial(a, n):
    first = functools.partial(jnp.take, a)
    a[0] = 1
    return first(0)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (transforms_a_prefix, "traced length, and `fft` needs a static one"),
        (repeats_a_list, "capacity=n"),
        (writes_under_a_slice, "`head` may share"),
        (writes_to_a_split, "`a` may share"),
        (writes_under_a_partial, "a partial object holds"),
    ],
)
def test_refused(program, message):
    with pytest.raises(StagingError, match=message):
        jax.jit(convert(program))(jnp.array(A), 2)


def test_an_f_string_prints_at_run_time(capsys):
    def program(x):
        print(f"x is {x}!")

    jax.jit(convert(program))(3)
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is 3!\n"


def test_a_traced_prefix_backwards():
    def horner(xp, a, n):
        total = 0.0
        for x in reversed(a[:n]):
            total = total * 2 + x
        return total, a[:n][::-1][0]

    assert_stages("jax", horner, [(A, 1), (A, 3), (A, 5)])


def test_a_traced_slice_after_an_early_return():
    def mean_of_prefix(xp, a, n):
        if n == 0:
            return 0.0
        prefix = a[:n]
        if n > 4:
            return -1.0
        return prefix.mean()

    assert_stages("jax", mean_of_prefix, [(A, 0), (A, 3), (A, 5)])


@pytest.mark.parametrize("dtype, missing", [("uint8", -1), ("int8", 1000), ("float16", 1e6)])
def test_a_python_number_that_a_narrow_dtype_cannot_hold(dtype, missing):
    def first_large(values):
        for value in values:
            if value > 100:
                return value
        return missing

    compiled = jax.jit(convert(first_large))
    assert compiled(jnp.array([1, 2], dtype)).item() == missing
    assert compiled(jnp.array([1, 120], dtype)).item() == 120
