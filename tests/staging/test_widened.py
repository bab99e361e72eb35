"""A variable with different types on different paths acts, on each, as the type that it has."""

import math
import warnings

import numpy as np
import pytest

from converter import convert, function


def outcome(run, *args):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return np.asarray(run(*args)).tolist()
    except (ArithmeticError, AttributeError, TypeError) as error:
        return type(error)


def assert_as_python(fn, framework, *inputs):
    pytest.importorskip(framework)
    compiled = function(fn, framework=framework)
    for args in inputs:
        got, want = outcome(compiled, *args), outcome(fn, *args)
        assert got == want or repr(got) == repr(want), args


def brightest(pixels):
    best = 0
    for value in pixels:
        if value > 100:
            best = value
    return best


def positive_sum(x):
    total = 0.0
    for value in x:
        if value > 0:
            total += value
    return total


def rows_added(x, n, start=0):
    total = start
    for _ in range(n):
        total += x
    return total


def mean_or_zero(x):
    try:
        return positive_sum(x) / int((x > 0).sum())
    except ZeroDivisionError:
        return -1


def counted_then_chosen(x):
    at = 1
    for value in x:
        at = at * 2**31 if value > 0 else value
    return at


PIXELS = [(np.array(values, np.uint8),) for values in ([5, 6], [200, 7], [101, 255])]
SIGNS = [(np.array(values),) for values in ([1.0, 3.0], [-1.0, -3.0], [-1.0, 2.0])]
TIMES = [(np.arange(3.0), n) for n in (0, 1, 2)]
CASES = {
    "narrow int": (lambda p: brightest(p) - 1, PIXELS),
    "narrow int wraps": (lambda p: brightest(p) + 100, PIXELS),
    "narrow int in NumPy": (lambda p: np.square(brightest(p) + 100), PIXELS),
    "type": (lambda p: isinstance(brightest(p), int), PIXELS),
    "handler": (mean_or_zero, SIGNS),
    "division": (lambda x: 1 / (positive_sum(x) * 2), SIGNS),
    "two of them": (lambda x: positive_sum(x) / positive_sum(-x), SIGNS),
    "attribute": (lambda x: positive_sum(x).item(), SIGNS),
    "int or float": (lambda x: isinstance(1 if x[0] > 0 else 0.5, int), SIGNS),
    "zero": (lambda x, n: np.sum(rows_added(x, n) + 1), TIMES),
    "other number": (lambda x, n: np.sum(rows_added(x, n, 5.0)), TIMES),
    "through a ufunc": (lambda x, n: np.sum(np.maximum(rows_added(x, n), 2)), TIMES),
    "item": (lambda x, n: rows_added(x, n)[1], TIMES),
    "in place": (lambda x, n: np.sum(rows_added(1, 2, rows_added(x, n))), TIMES),
    "dtypes": (lambda p: ((p if p[0] > 9 else p / 2) + 100)[0], PIXELS),
    "overflow": (counted_then_chosen, [(np.array(x),) for x in ([1, -1, 1], [1, 1, -5])]),
}


@pytest.mark.parametrize("name", CASES)
def test_as_python(framework, name):
    assert_as_python(CASES[name][0], framework, *CASES[name][1])


def earliest(times):
    first = math.inf
    for time in times:
        first = min(first, time)
    return first


@pytest.mark.parametrize(
    "fn, good, bad, message",
    [
        (earliest, [np.array([7, 5])], [np.array([2**60 + 1, 2**61])], "cannot hold its digits"),
        (counted_then_chosen, [np.array([1, 1, -1])], [np.array([1, 1, 1])], "does not fit"),
        (rows_added, [np.ones(2), 1, 5.0], [np.ones(2), 0, 5.0], "an array on another"),
    ],
)
def test_what_the_stored_type_cannot_hold_raises(fn, good, bad, message):
    pytest.importorskip("jax")
    compiled = function(fn, framework="jax")
    assert outcome(compiled, *good) == outcome(fn, *good)
    with pytest.raises((OverflowError, ValueError), match=message):
        compiled(*bad)


def test_a_frameworks_arrays():
    jax = pytest.importorskip("jax")
    jnp, staged = jax.numpy, lambda fn: jax.jit(convert(fn))
    total = staged(lambda x, n: jnp.sum(rows_added(x, n) + 1))
    assert [total(jnp.arange(3.0), n) for n in (0, 2)] == [1, 9]
    assert staged(rows_added)(jnp.ones(2), 0).tolist() == [0, 0]
    assert [staged(mean_or_zero)(jnp.array(x)) for x in ([-1.0], [4.0])] == [-1, 4]
    assert staged(lambda p: brightest(p) - 1)(jnp.array([5, 6], "uint8")) == -1


def test_an_accumulator_needs_no_check_and_no_branch():
    jax = pytest.importorskip("jax")
    program = str(jax.make_jaxpr(convert(lambda x: positive_sum(x) / 2 + 1))(np.ones(50)))
    assert "check" not in program.replace("checkif", "") and "cond" not in program


def test_a_value_that_two_places_hold_and_that_a_loop_first_assigns():
    def largest(n):
        items = [1]
        if n > 1:
            items.append(n % 7)
        best = key = n
        for step in range(n):
            best = key = np.int64(step) if step > 2 else 0
        return max(items) * 2**62, best + key

    assert_as_python(largest, "jax", (0,), (1,), (8,))


def positives(x):
    total = 0
    for value in x:
        if value > 0:
            total = total + x
    return total


def largest(x):
    best = -1
    for value in x:
        if value > best:
            best = value
    return best


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.sum([np.dot(positives(x), x), np.dot(positives(x), x * x)]),
        lambda x: np.outer(positives(x), x) + 1,
        lambda x: np.sum(positives(x) / x[0]),
        lambda x: np.ones(np.shape(positives(x))),
        lambda x: largest(x) ** 0.5,
    ],
)
def test_a_path_that_is_not_taken_changes_no_shape_or_dtype(fn):
    pytest.importorskip("jax")
    x = np.array([1.0, -2.0, 4.0])
    np.testing.assert_array_equal(function(fn, framework="jax")(x), fn(x), strict=True)


def test_a_number_is_not_iterable_and_an_index_may_start_as_inf():
    def first_index(x):
        at = math.inf
        for position, value in enumerate(x):
            if value > 0:
                at = min(at, position)
        return x[at] + len(range(at))

    assert_as_python(lambda x: len(list(positives(x))), "jax", (np.ones(2),), (-np.ones(2),))
    assert_as_python(first_index, "jax", (np.array([-1.0, 5.0, 7.0]),))


def test_an_int_keeps_its_digits_beside_floats():
    def appended(x):
        items = [0.5]
        for value in x:
            if value > 0:
                items.append(int(value))
        return items[1] % 2

    assert_as_python(lambda i: [2**53 + 1, 0.5][i] - 2**53, "jax", (0,), (1,))
    assert_as_python(appended, "jax", (np.array([3]),))
    with pytest.raises(OverflowError, match="cannot hold its digits"):
        function(appended, framework="jax")(np.array([2**60 + 1]))


def test_a_zero_does_not_count_as_zeros_in_numpys_functions():
    pytest.importorskip("jax")

    def projected(x, n):
        total = 0
        for _ in range(n):
            total = total + x
        return np.dot(total, x)

    compiled = function(projected, framework="jax")
    assert compiled(np.ones(2), 3) == 6
    with pytest.raises(ValueError, match="narrower type"):
        compiled(np.ones(2), 0)
