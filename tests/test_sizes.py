"""A `Dim` answers as an int would, for every call that its guards admit."""

import itertools
import operator
import random

import pytest

from converter.sizes import dims
from converter.sizes.calls import CallSizes

np = pytest.importorskip("numpy")

ARITHMETIC = [
    operator.add,
    operator.sub,
    operator.sub,
    operator.mul,
    operator.floordiv,
    operator.mod,
]
TESTS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
OTHERS = [min, max, lambda x, y: abs(x), lambda x, y: dims.span(abs(x), slice(y, None, -2))[2]]


def inputs(*lengths):
    return [np.empty(length) for length in lengths]


def run(seed, sizes):
    draw, values = random.Random(seed), [*sizes, 2, 3, -1, 7]
    for _ in range(7):
        operation = draw.choice(ARITHMETIC * 2 + TESTS + OTHERS)
        try:
            values.append(operation(*draw.choices(values, k=2)))
        except ZeroDivisionError:
            values.append(-99)
    return [int(x) if type(x) is bool else x for x in values]


def test_random_arithmetic_is_pythons_wherever_the_guards_hold():
    admitted = 0
    for seed in range(300):
        example = random.Random(seed).choices(range(5, 14), k=2)
        sizes = CallSizes(inputs(*example), [], is_fixed=False)
        results = sizes.function_for([run(seed, [shape[0] for shape in sizes.shapes])])
        assert sizes.fits(inputs(*example))
        for lengths in itertools.product(range(3, 18), repeat=2):
            if sizes.fits(given := inputs(*lengths)):
                assert list(results(given)[0]) == run(seed, lengths), (seed, example, lengths)
                admitted += 1
    assert admitted > 300 * 50


@pytest.mark.parametrize("use", [int, float, str, hash, range, "{:3}".format])
def test_a_use_as_an_int_ties_the_trace_to_that_size_alone(use):
    sizes = CallSizes(inputs(9, 20), [], is_fixed=False)
    assert use(sizes.shapes[0][0]) == use(9)
    assert sizes.fits(inputs(9, 31)) and not sizes.fits(inputs(10, 20))


def test_a_collision_in_a_cache_of_jaxs_adds_no_guard():
    jax = pytest.importorskip("jax")
    pytest.importorskip("converter.frameworks.jax.dims")
    sizes = CallSizes(inputs(20), [], is_fixed=False)
    (size,) = sizes.shapes[0]
    shapes = [shape for more in range(1000) for shape in [(size + more,), (20 + more,)]]
    types = [jax.core.ShapedArray(shape, np.float32) for shape in shapes]
    assert [type(each.shape[0]) for each in types] == [dims.Dim, int] * 1000
    assert all(sizes.fits(inputs(length)) for length in range(10, 1000))


@pytest.mark.parametrize(
    ("shapes", "dtype", "fixed"),
    [
        ([(3,), (100, 3), (50,)], float, {3}),
        ([(100, 12), (9, 9)], float, {12}),
        ([(500, 500), (7, 7)], float, {7}),
        ([(3,), (1,), (500,)], int, {1}),
    ],
)
def test_some_short_axes_keep_their_sizes(shapes, dtype, fixed):
    sizes = CallSizes([np.empty(shape, dtype) for shape in shapes], [], is_fixed=False)
    assert {size for shape in sizes.shapes for size in shape if type(size) is int} == fixed
