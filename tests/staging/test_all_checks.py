"""`checks="all"` fails where Python or NumPy would, and changes no other result."""

import pytest
from sources import define
from staging_cases import on_every_target
from targets import Compiled


def fails_with_all_checks(message, good, *bad):
    def make_test(program):
        def test(target):
            compiled = Compiled(target, program, good, checks="all")
            compiled.assert_agrees(good)
            for arguments in bad:
                with pytest.raises(Exception, match=message):
                    compiled(*arguments)

        return on_every_target()(test)

    return make_test


GRID = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


@fails_with_all_checks("out of bounds|not index", (GRID, -2, 2), (GRID, 2, 0), (GRID, 0, -4))
def test_indices(xp, a, i, j):
    a = xp.copy(a)
    a[i] = 0.0
    return a[..., j] + (a[j, 0] if j < 2 and j >= 0 else 0.0)


@fails_with_all_checks(r"OverflowError: The result of `\*` does not fit int", (12,), (21,))
def test_overflow(xp, n):
    product = 1
    for i in range(1, n + 1):
        product *= i
    return product


@fails_with_all_checks("ZeroDivisionError", ([1.0, 2.0], 3), ([1.0, 0.0], 3), ([1.0, 2.0], 0))
def test_division(xp, x, n):
    return 1 / x + 7 // int(n)


@fails_with_all_checks("ValueError", (4.0, 2.0), (-4.0, 2.0), (4.0, -0.5))
def test_domains(xp, x, y):
    return x**0.5 + y**y


@pytest.mark.parametrize(
    ("expression", "fits", "overflows"),
    [
        ("a + b", (2**31 - 2, 1), (2**31 - 1, 1)),
        ("a - b", (-(2**31) + 1, 1), (-(2**31), 1)),
        ("a * b", (46340, 46341), (65536, 65536)),
        ("-a + 0 * b", (-(2**31) + 1, 0), (-(2**31), 0)),
        ("a ** b", (-2, 31), (2, 31)),
        ("a << b", (1, 30), (1, 40)),
    ],
)
def test_overflow_is_found_at_the_exact_limit(expression, fits, overflows):
    f = define(f"def f(xp, a, b):\n    return {expression}")
    compiled = Compiled("jax", f, fits, checks="all")
    assert compiled(*fits) == f(None, *fits)
    with pytest.raises(Exception, match="OverflowError"):
        compiled(*overflows)
