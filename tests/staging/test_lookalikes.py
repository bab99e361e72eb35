"""Values that are equal, or are rebuilt, keep what Python can tell them apart by."""

import time

import numpy as np
import pytest

from converter import convert

jax = pytest.importorskip("jax")


def equal_ranges(n):
    steps = range(0, 3, 2) if n < 1 else range(0, 4, 2)
    return n + steps.stop


def equal_frozensets(n):
    members = frozenset({1}) if n < 1 else frozenset({1.0})
    return n + isinstance(max(members), float)


class Flags:
    ON, NOTHING = True, None


def named_constants_match_by_equality(n):
    match n - 2:
        case Flags.NOTHING:
            return 10
        case False | None:
            return 20
        case Flags.ON:
            return 30
    return 40


@pytest.mark.parametrize("f", [equal_ranges, equal_frozensets, named_constants_match_by_equality])
def test_equal_values_are_told_apart_as_in_python(f):
    compiled = jax.jit(convert(f))
    assert [compiled(n) for n in (0, 2, 3)] == [f(n) for n in (0, 2, 3)]


class Pair(tuple):
    scale = 1


def with_attributes(a):
    pair = Pair((a, 1))
    pair.scale = 5
    a[0] = 2
    return pair.scale * pair[0][0]


def beside_a_native_tuple(a):
    pair = a, time.gmtime(0)
    a[0] = 2
    return pair[0][0] + pair[1].tm_year


def with_other_names(a):
    inner = (a.ndim, 2)
    pair = again = a, inner
    a[0] = 2
    return pair[0][0] + (pair[1] is inner) + (pair is again)


@pytest.mark.parametrize("compiler", [jax.jit, lambda f: f], ids=["traced", "eager"])
@pytest.mark.parametrize("f", [with_attributes, beside_a_native_tuple, with_other_names])
def test_an_item_write_changes_nothing_else_about_a_tuple_that_holds_the_array(f, compiler):
    assert compiler(convert(f))(jax.numpy.ones(2)) == f(np.ones(2))
