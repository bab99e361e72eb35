"""Slices and masks whose length is traced."""

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees, compiled

from converter import StagingError, convert

A = np.array([[4.0, -1.0, 2.0], [1.0, 5.0, -2.0], [0.5, 1.0, 3.0]])
INPUTS = [(A, np.int64(0)), (A.T.copy(), np.int64(2)), (-A, np.int64(3))]


def eliminate(a, n):
    for k in range(n):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


def view_of_traced_length(a, n):
    head = a[0, :n]
    head *= 2
    a[0] += 1
    return head.sum(), np.dot(head, np.flip(a[1, :n])), len(head)


def masks(a, n):
    a[a > n] = a[a > n] ** 2
    a[a < 0] = 0
    return a[a > 0].mean() if n < 3 else a[0, 0]


def positions(a, n):
    rows, columns = np.nonzero(a > n - 2)
    return a[rows, columns].sum(), np.flatnonzero(a > 0).max(), np.argwhere(a > 0).sum(axis=0)


def distinct(a, n):
    values, counts = np.unique(np.round(a).astype(int) // 2, return_counts=True)
    return values @ counts, values[-1]


def window(a, n):
    start = np.minimum(n, 1)
    return a[start : start + 2, :2] @ a[:2, 0]


def shrinking(a, n):
    rest = a.ravel()
    while rest.size > n + 1 and rest.min() < rest.max():
        rest = rest[rest < rest.max()]
    return rest.sum()


def sized(a, n):
    return (np.arange(n) * a[0, :n]).sum() + np.ones(n).sum()


@pytest.mark.parametrize(
    "program", [eliminate, view_of_traced_length, masks, positions, distinct, window, shrinking]
)
def test_on_jax(program):
    assert_agrees("jax", program, *INPUTS)


def test_a_traced_size_takes_a_capacity():
    assert_agrees("jax", sized, *INPUTS, capacity=4)


@pytest.mark.parametrize("framework", FRAMEWORKS[1:])
def test_masks_on_the_other_frameworks(framework):
    def positive_part(a, n):
        a[a < n] = 0
        return a[a > 0].sum()

    assert_agrees(framework, positive_part, *INPUTS)


LABELS = [(np.array([1, 1, 2, 2, 2, 0]),), (np.array([3, 3, 0, 0, 1, 3]),), (np.zeros(6, int),)]


def counts(x):
    return np.bincount(x), np.bincount(x, x * 0.5), np.bincount(x[x > 0])


def at_selected_indices(x):
    total, grid, small = np.zeros(4, int), np.ones((4, 3)), np.full(4, 9, np.uint8)
    chosen = x[x > 0]
    np.add.at(total, chosen, 1)
    np.subtract.at(total, -chosen, chosen.astype(np.uint8))
    np.subtract.at(small, chosen, 1)
    np.add.at(grid, chosen, np.arange(3))
    np.add.at(grid, (chosen, chosen % 3), chosen)
    np.add.at(grid.T, (1, chosen), 0.5)
    np.add.at(grid, (slice(1, 3), chosen % 2), 2)
    return total, grid, small


def at_on_an_array_of_traced_length(x):
    rows = np.ones((6, 2))[x < 3]
    np.add.at(rows, [0, 0, -1], 1)
    np.add.at(rows, ([1, 1], [0, 0]), [2, 3])
    return rows


def at_with_other_ufuncs(x):
    product, least, most, grid = np.ones(4), np.full(4, 9), np.zeros(4, int), np.ones((4, 4))
    chosen = x[x > 0]
    np.multiply.at(product, chosen, 2)
    np.minimum.at(least, chosen, np.cumsum(chosen))
    np.maximum.at(most, chosen, 20 - np.cumsum(chosen))
    np.add.at(grid, (x, slice(x[0], None)), 1)
    return product, least, most, grid


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("program", [at_selected_indices, at_on_an_array_of_traced_length])
def test_a_repeated_index_counts_each_time(framework, program):
    assert_agrees(framework, program, *LABELS)


def test_bincount_of_traced_size():
    assert_agrees("jax", counts, *LABELS, capacity=8)
    with pytest.raises(StagingError, match="minlength"):
        assert_agrees("torch", counts, *LABELS)


def test_at_with_other_ufuncs():
    assert_agrees("jax", at_with_other_ufuncs, *LABELS)


def broadcast_selection(a, n):
    kept, gain, column = np.broadcast_arrays(a[a > n], 2.0, a[:, :1])
    a[0, 0] = 8
    return (kept * gain + column).sum(axis=1)


def traced_repeats(a, n):
    return np.repeat(a[0], (a[1] > 0) * n), a.repeat(n, axis=1).sum(axis=1), np.repeat(a[a > 2], n)


def traced_cuts(a, n):
    head, middle, tail = np.split(a.ravel(), [n, 5])
    middle *= 2
    return head, tail, np.hsplit(a, np.array([n]))[1], np.array_split(a[a > 0], 3)


def probes_for_a_length(a, n):
    rows = [value * 2 for value in a[a > 0]]
    try:
        return sum([len(row) for row in rows]) * 1.0
    except TypeError:
        return sum(rows)


@pytest.mark.parametrize(
    "program", [broadcast_selection, traced_repeats, traced_cuts, probes_for_a_length]
)
def test_everyday_functions_of_traced_sizes(program):
    assert_agrees("jax", program, *INPUTS, capacity=32)


@pytest.mark.parametrize(
    ("use", "message"),
    [(lambda a, n: np.repeat(a, n - 1), "negative"), (lambda a, n: np.split(a[n:], 2), "equal")],
)
def test_bad_counts_raise_when_the_program_runs(use, message):
    with pytest.raises(Exception, match=f"ValueError: .*{message}"):
        compiled("jax", use, INPUTS[0], capacity=32)(*INPUTS[0])


def test_jax_splits_at_traced_positions():
    jax = pytest.importorskip("jax")

    def difference(x, cuts):
        head, tail = jax.numpy.array_split(x, cuts)
        return head.sum() - tail.sum()

    run, x = jax.jit(convert(difference)), jax.numpy.arange(4.0)
    for cuts in jax.numpy.array([[0], [3]]):
        assert run(x, cuts) == difference(x, cuts)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_bincount_raises_for_a_value_beyond_minlength(framework):
    labels = np.array([0, 1, 1])
    run = compiled(framework, lambda x: np.bincount(x, minlength=3), (labels,))
    assert np.asarray(run(labels)).tolist() == [1, 2, 0]
    with pytest.raises(Exception, match="minlength"):
        run(labels + 2)


@pytest.mark.parametrize(
    ("framework", "message"),
    [("torch", "Runtime assertion"), ("tensorflow", "Incompatible shapes")],
)
def test_traced_lengths_that_differ_are_the_frameworks_error(framework, message):
    def added(x):
        return (x[x > 0] + x[x < 0]).sum()

    even, uneven, one = np.array([[1.0, 2, -4, -8, 0], [1, 2, -4, -8, -9], [1, 0, -4, -8, 0]])
    run = compiled(framework, added, (even,))
    assert run(even) == -9
    with pytest.raises(Exception, match=message):
        run(uneven)
    if framework == "torch":
        with pytest.raises(RuntimeError, match=message):
            run(one)
    else:
        assert run(one) == added(one)
