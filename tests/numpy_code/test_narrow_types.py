"""NumPy code on a JAX that is set to 32 bits."""

import pickle

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees

from converter import StagingError, convert, function, to_python

jax = pytest.importorskip("jax")
SMALL, LARGE = np.array([3, -2, 5]), np.array([2_000_000_000, 1_999_999_999, 1_500_000_000])


def narrow(function, **options):
    compiled = jax.jit(convert(function, **{"numpy": "32-bit"} | options))
    return lambda *args: to_python(jax.block_until_ready(compiled(*args)))


def added_at(a):
    totals = np.zeros(2, int)
    np.add.at(totals, [0, 0, 1], a)
    return totals


def in_a_loop(a):
    total = 0
    for item in a:
        total += item
    return total


def stored(a):
    out = np.zeros(3, int)
    out[:] = a * 2.0
    return out


def handled(a):
    try:
        return a + a
    except OverflowError:
        return a


ARITHMETIC = {
    "multiply": lambda a: a * a,
    "subtract": lambda a: -a - a,
    "power": lambda a: a**5,
    "shift": lambda a: a << 3,
    "lcm": lambda a: np.lcm(a, 7),
    "sum": lambda a: a.sum(),
    "masked sum": lambda a: a[a > 0].sum(),
    "cumprod": lambda a: np.cumprod(a),
    "matmul": lambda a: a @ a,
    "einsum": lambda a: np.einsum("i,j", a, a),
    "cast": lambda a: (a * 2.0).astype(int),
    "unsigned": lambda a: abs(a).astype(np.uint64) * 4,
    **{function.__name__: function for function in (added_at, in_a_loop, stored, handled)},
}


def test_numpy_code_is_refused_with_both_upgrades():
    with pytest.raises(StagingError, match='jax_enable_x64.*numpy="32-bit"'):
        narrow(in_a_loop, numpy=True)(SMALL)


@pytest.mark.parametrize("name", ARITHMETIC)
def test_integers_are_right_or_raise(name):
    run = narrow(function := ARITHMETIC[name])
    np.testing.assert_array_equal(run(SMALL), function(SMALL))
    with pytest.raises(Exception, match="does not fit u?int32"):
        run(LARGE)


def test_the_largest_integers_fit():
    ends = np.array([2**31 - 2, -(2**31) + 1])
    np.testing.assert_array_equal(narrow(lambda a: a + [1, -1])(ends), ends + [1, -1])
    assert narrow(lambda a: np.multiply(a, a, out=0 * a, where=a < 9).sum())(LARGE) == 0


def test_products_that_cancel_do_not_hide_an_overflow():
    with pytest.raises(Exception, match="does not fit int32"):
        narrow(lambda a, b: a @ b)(np.array([2**30 + 4, 2**30]), np.array([2**30, -(2**30)]))


def test_a_table_is_checked_without_the_option():
    table = np.array([3, 100_000])
    run = narrow(lambda i: table[i] * table[i], numpy=False)
    assert run(0) == 9
    with pytest.raises(Exception, match="does not fit int32"):
        run(1)


def test_what_numpy_has_in_32_bits_still_wraps():
    def mixed(a):
        return a.astype(np.uint32) * np.uint32(2654435761)

    np.testing.assert_array_equal(narrow(mixed)(LARGE), mixed(LARGE))
    square, items = lambda a: np.square(a), LARGE.astype(np.int32)
    np.testing.assert_array_equal(narrow(square, numpy=False)(items), square(items))


def test_a_count_needs_no_check():
    lowered = jax.jit(convert(lambda a: (a > 0).sum(), numpy="32-bit")).lower(SMALL)
    assert "callback" not in lowered.as_text()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_64_bits_are_used_where_there_are_any(framework):
    assert_agrees(framework, ARITHMETIC["multiply"], (LARGE,), numpy="32-bit")


def test_the_option_is_checked_and_pickled():
    with pytest.raises(ValueError, match="32-bit"):
        convert(in_a_loop, numpy="16-bit")
    again = pickle.loads(pickle.dumps(convert(Doubling(), numpy="32-bit")))
    np.testing.assert_array_equal(jax.jit(again)(SMALL), 2 * SMALL)


class Doubling:
    def __call__(self, a):
        return 2 * a


def test_a_loop_writes_to_a_view_of_a_real_array():
    jax = pytest.importorskip("jax")

    def f(n):
        grid = np.arange(6).reshape(2, 3)
        column, fuel = grid.T[0], 2
        while fuel > 0 and n != 2:
            fuel -= 1
            column += 2
        return grid

    run = jax.jit(convert(f)).lower(np.int32(1)).compile()
    assert run(np.int32(1)).tolist() == f(1).tolist()


def test_a_function_takes_the_option_into_a_narrow_trace():
    halved = function(lambda a: np.sum(a / 2), framework="jax", numpy="32-bit")
    assert jax.jit(halved)(np.ones(3, np.float32)) == 1.5
    assert halved(np.ones(3)).dtype == np.float64
