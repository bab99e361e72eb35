"""`choice`, `shuffle`, `permutation` and `permuted`."""

import enum

import pytest

from tests.support.draws import assert_same_draws, np

MODERN = np.random.default_rng
both = pytest.mark.parametrize("make", [MODERN, np.random.RandomState])
ITEMS, GRID = np.arange(4.0) + 1, np.arange(12).reshape(3, 4)
Move = enum.Enum("Move", "LEFT RIGHT")


@both
def test_choice(make):
    def draw(rng, n, items):
        numbers = rng.choice(n), rng.choice(5, (2, 3)), rng.choice(0, 0), rng.choice([1, n], 3)
        return numbers, rng.choice(items), rng.choice(items, ()), rng.choice(items[items > 1])

    assert_same_draws(draw, make(1), 7, ITEMS)


@both
def test_choice_by_weight(make):
    def draw(rng, items, p):
        distinct = rng.choice(items, 3, replace=False, p=p)
        return distinct, rng.choice(items, 10_000, p=p), rng.choice(3, p=[0.1, 0.2, 0.7])

    assert_same_draws(draw, make(2), ITEMS, np.array([0.9, 0, 0.07, 0.03], np.float32), calls=5)


@both
def test_choice_without_replacement(make):
    def draw(rng, n):
        few = rng.choice(n, replace=False), rng.choice(n, (2, 3), False)
        return few, rng.choice(20_000, 400, False), rng.choice(10_001, 10_001, False)

    assert_same_draws(draw, make(3), 7)


def test_choice_along_an_axis_and_unshuffled():
    def draw(rng, grid):
        rows = rng.choice(grid), rng.choice(grid, (2, 2), axis=-1)
        unshuffled = [rng.choice(20_000, count, False, shuffle=False) for count in (1000, 1001)]
        return rows, unshuffled, rng.choice(10**12, 5, False)

    assert_same_draws(draw, MODERN(4), GRID)


@both
def test_choice_of_strings_and_objects(make):
    def draw(rng):
        return rng.choice(["up", "down"], p=[0.3, 0.7]), rng.choice(list(Move))

    assert_same_draws(draw, make(5), calls=6)


@both
def test_shuffle_of_arrays(make):
    def draw(rng, items, grid):
        for array in items[1:], grid, grid.T, grid[:, :0]:
            rng.shuffle(array)
        return rng.permutation(9), rng.permutation(grid), rng.permutation(items[items > 1])

    assert_same_draws(draw, make(6), ITEMS, GRID)


@both
def test_shuffle_of_lists(make):
    def draw(rng, items):
        lists = list(range(52)), [("a", 1), ("b", 2), ("c", 3)], [x for x in items if x > 1], []
        for each in lists:
            rng.shuffle(each)
        return lists

    assert_same_draws(draw, make(7), ITEMS)


def test_axes_and_permuted():
    def draw(rng, grid):
        rng.shuffle(grid, axis=1)
        rng.permuted(grid, axis=0, out=grid)
        whole = rng.permuted(grid), rng.permuted(grid.T), rng.permuted([1, 2, 3])
        return whole, rng.permutation(grid, axis=-1), rng.permuted(grid.reshape(2, 3, 2), axis=1)

    assert_same_draws(draw, MODERN(8), GRID)
