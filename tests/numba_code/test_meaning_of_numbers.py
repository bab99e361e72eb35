"""A Numba function computes as it does under Numba, and its plain caller as in Python."""

import math

import numpy as np
import pytest
from numba_code import assert_as_numba, numba

from converter import function

SHORT, LONG = ((np.arange(n) * 97 % 256).astype(np.uint8) for n in (3, 60))


@numba.njit
def arithmetic(a, b):
    chosen = a if a > b else 0
    return a + b, a * b, a / b, a // b, a - 300, a == 0.1, -a, min(a, b), a**2, chosen * 0.5


@pytest.mark.parametrize(
    "pair",
    [
        (np.uint8(200), np.int8(-100)),
        (np.uint64(2**63 + 5), -9),
        (np.float32(0.1), 2**62 + 3),
        (True, True),
    ],
)
def test_scalars(pair):
    assert_as_numba(arithmetic, pair)
    assert_as_numba(lambda: arithmetic(*pair)[2:6], ())


def test_divmod():
    both = numba.njit(lambda a, b: divmod(a, b))
    assert_as_numba(both, (7, -2), (7, 0), (-7.5, 2), (np.uint64(9), -2))


def test_a_quotient_that_overflows_is_zero():
    @numba.njit
    def quotients(a, b, items):
        again = items.copy()
        again //= b
        return divmod(a, b), a // b, a // -1, items[0] // np.int8(b), items // b, again

    least, items = -(2**63), np.array([-(2**63), 7])
    assert_as_numba(quotients, (least, -1, items), (least, -2, items), (7, -1, items))
    assert_as_numba(lambda: quotients(least, -1, items), ())


def test_bits_and_powers():
    @numba.njit
    def bits(a, n):
        whole = a << n, ~a, a & ((1 << 64) - 1), np.uint8(n + 300), int(a) * 2, 3 ** (n * 20)
        return whole, n**-n, (-1) ** -n, 10**-3, (-8.0) ** (1 / n), math.sqrt(-n), math.log(0)

    assert_as_numba(bits, (np.uint8(200), 3), (np.uint8(1), 0))
    assert_as_numba(lambda: bits(np.uint8(200), 3), ())


def test_an_expression_of_arrays_wraps_only_at_its_end():
    @numba.njit
    def mean(a):
        total, signed = a + a, a.astype(np.int8)
        signed += 300
        return (a + a) // 2, total // 2, signed, np.sqrt(a * a), a + 1, np.where(a > 99, a, -1)

    assert_as_numba(mean, (SHORT,))


def test_a_variable_has_one_type_whether_or_not_its_loop_is_unrolled():
    @numba.njit
    def steps(pixels):
        last, total, found = 0, 0, np.zeros(len(pixels), np.int16)
        for i in range(len(pixels)):
            found[i - 1] = pixels[i] - last
            last, total = pixels[i], total + pixels[i]
        return found, total, (pixels[0] - pixels[1]) / (len(pixels) - 1)

    assert_as_numba(steps, (SHORT,), (LONG,))


def test_integers_wrap_in_a_loop():
    @numba.njit
    def hashed(data):
        code, state, noise = np.uint64(14695981039346656037), 1, np.zeros(len(data), np.uint8)
        for i in range(len(data)):
            code = (code ^ data[i]) * np.uint64(1099511628211)
            state = state * 6364136223846793005 + 1
            noise[i] = state >> 33
        return code, noise

    assert_as_numba(hashed, (SHORT,), (LONG,))


def test_a_plain_caller_gets_pythons_numbers():
    first = numba.njit(lambda a: a[1])

    @numba.njit
    def doubled(a):
        for value in a:
            yield value + value

    assert_as_numba(lambda a: (first(a) * 100, a[1] * a[0], sum(doubled(a))), (SHORT,))
    with pytest.raises(OverflowError):
        function(lambda a: first(a) * 2**62, framework="jax")(SHORT)


def test_a_list_comes_back_with_pythons_numbers():
    @numba.njit
    def bright(a, given):
        return [(value, [value]) for value in a if value > 99], given

    def caller(a):
        found, same = bright(a, given := [a[0]])
        return found, found[0][0] * 100, same is given

    assert_as_numba(caller, (SHORT,), (LONG,))


@pytest.mark.parametrize("options", [{}, {"error_model": "numpy"}])
def test_division_by_zero(options):
    inverse = numba.njit(lambda x: 1 / x)
    assert_as_numba(numba.njit(**options)(lambda a, n: (inverse(a[0]), 1 // n)), (np.zeros(1), 0))


def test_prange_promises_nothing_without_parallel():
    def counted(a):
        counts, inverses = np.zeros(2, np.int64), np.zeros(len(a))
        for i in numba.prange(len(a)):
            counts[a[i] % 2] += 1
        for i in numba.prange(len(a)):
            inverses[i] = 1 / a[i]
        return counts, inverses

    assert_as_numba(numba.njit(counted), (np.arange(1, 100_000),), (np.arange(50),))
    # Numba takes seconds to compile this, and raises nothing inside its parallel loops.
    parallel = function(numba.njit(counted, parallel=True), framework="jax")
    assert parallel(np.arange(2))[1].tolist() == [np.inf, 1]


def test_one_of_several_signatures_is_chosen():
    product = numba.njit(["i4(i4, i4)", "f8(f8, f8)"])(lambda a, b: a * b)
    assert_as_numba(lambda a, b: (product(a, a), product(a, b=b)), (np.int32(2**20 + 1), 1.5))


def test_a_store_wraps_only_in_a_numba_function():
    def store(pixels, value):
        pixels[0] = value

    assert_as_numba(store, (SHORT, 300))
    assert_as_numba(numba.njit(store), (SHORT, 300))


def test_a_large_uint64_cannot_reach_a_plain_caller():
    first, large = numba.njit(lambda a: a[0]), np.array([2**63], np.uint64)
    assert repr(function(first, framework="jax")(large)) == repr(large[0])
    with pytest.raises(OverflowError):
        function(lambda a: first(a) + 1, framework="jax")(large)


def test_a_value_keeps_its_type_on_a_path_that_tracing_takes():
    def total(a):
        result = 0
        if a.ndim > 1:
            result = 0.5
        return result

    assert repr(function(numba.njit(total), framework="jax")(SHORT)) == "0"
