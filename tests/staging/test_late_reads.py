"""A variable that only an error, a skipped `:=` or the rest of a statement leads to is live."""

import contextlib

import numpy as np
import pytest

from converter import StagingError, convert

jax = pytest.importorskip("jax")


def fail():
    raise KeyError


def branch_before_a_swallowed_error(n):
    x = n * 0
    with contextlib.suppress(KeyError):
        first = x
        if n > 0:
            x = n + 1
        fail()
        x = n + 2
    return x + first


def loop_before_a_swallowed_error(n):
    x = n * 0
    with contextlib.suppress(KeyError):
        first = x
        for i in range(n):
            x = n + i
        return fail()
    return x + first


@pytest.mark.parametrize("f", [branch_before_a_swallowed_error, loop_before_a_swallowed_error])
def test_a_staged_write_is_read_after_a_with_that_swallows_an_error(f):
    compiled = jax.jit(convert(f))
    assert [compiled(n) for n in (0, 3)] == [f(n) for n in (0, 3)]


def fill(a, *_):
    a[0, 0] = 7
    return 0


def later_in_the_statement(a):
    row = a[0]
    return fill(a) + row[0]


def on_a_later_line_of_the_statement(a):
    row = a[0]
    return [
        fill(a),
        row[0] if a.ndim else 0,
    ]


def in_a_staged_block(a):
    row, total = a[0], 0.0
    if a[1, 1] > 0:
        total = fill(a) + row[0]
    return total


def earlier_in_the_statement(a):
    row = a[0]
    return row + fill(a)


def fill_and_fail(a):
    fill(a)
    fail()


def in_a_handler(a):
    row = a[0]
    try:
        fill_and_fail(a)
    except KeyError:
        return row[0]
    return 0


def after_a_swallowed_error(a):
    row = a[0]
    with contextlib.suppress(KeyError):
        a[0, 0] = 7
        fail()
        row = a[1]
    return row[0]


def after_a_skipped_assignment(a):
    row = a[0]
    a[0, 0] = 7
    _ = a.ndim > 2 and (row := a[1])
    return row[0]


@pytest.mark.parametrize("compiler", [jax.jit, lambda f: f], ids=["traced", "eager"])
@pytest.mark.parametrize(
    "f",
    [
        later_in_the_statement,
        on_a_later_line_of_the_statement,
        in_a_staged_block,
        earlier_in_the_statement,
        in_a_handler,
        after_a_swallowed_error,
        after_a_skipped_assignment,
    ],
)
def test_a_write_is_refused_if_a_view_that_would_miss_it_is_read(f, compiler):
    with pytest.raises(StagingError, match="`row` may share"):
        compiler(convert(f))(jax.numpy.ones((2, 2)))


def used_up_before_each_write(a):
    for i in range(2):
        row = a[i]
        a[i, 0] = row[1] + 1
        row = a[i]
        a[1 - i] = row
        row = a[i]
        a[i] += row
        row = a[i]
        if a[0, 0] > 0:
            a[i, 1] = row.sum() + 1
        row = a[i]
        a[1, 1] = row[0] * 2 + fill(a, row[1])
    return a


@pytest.mark.parametrize("compiler", [jax.jit, lambda f: f], ids=["traced", "eager"])
def test_a_view_that_its_last_statement_has_used_up_does_not_matter(compiler):
    f = used_up_before_each_write
    np.testing.assert_array_equal(compiler(convert(f))(jax.numpy.ones((2, 2))), f(np.ones((2, 2))))
