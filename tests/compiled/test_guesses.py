"""An int's power is an int or a float, by the sign of an exponent that is traced."""

import pytest

from converter import convert, function

jax = pytest.importorskip("jax")


@pytest.mark.parametrize("power", [lambda k: 3 ** (1 - k), lambda k: 3**-k, lambda k: 3**k])
def test_function_gives_the_value_however_the_exponent_is_spelt(power):
    compiled = function(power, framework="jax")
    for k in 3, -38, 0, 38, -3:
        want = power(k)
        assert compiled(k) == (want if type(want) is int else pytest.approx(want, rel=1e-15, abs=0))


def test_one_call_that_needs_both_types_raises():
    def total(k):
        result = 0
        for _ in range(k):
            result, k = result + 3**k % 2, -k
        return result

    with pytest.raises(OverflowError, match="exponent"):
        function(total, framework="jax")(39)


def test_under_jit_no_digits_are_lost():
    power = jax.jit(convert(lambda k: 3**-k))
    assert power(-3) == 27
    with pytest.raises(Exception, match="cannot hold"):
        jax.block_until_ready(power(-19))


def test_a_trace_made_under_an_older_guess_is_replaced():
    compiled = function(lambda k, size: (2**k, jax.numpy.ones(size)), framework="jax")
    assert [compiled(k, size)[0] for k, size in [(1, 2), (-1, 3), (-4, 2)]] == [2, 0.5, 0.0625]
