"""A write that somebody would not see is refused, and a chosen array keeps its order."""

import functools
import types

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees, compiled

from converter import StagingError, convert, function

V, M = np.array([3.0, 1.0, 2.0]), np.arange(6.0).reshape(2, 3)


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def fill(out, x):
    out[0] = x[0]
    return out


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_write_to_an_outside_array_is_refused(framework):
    box = types.SimpleNamespace(history=np.zeros(2))
    with pytest.raises(StagingError, match=r"`box\.history`.*old contents"):
        compiled(framework, lambda x: fill(box.history[:1], x) + 1, (V,))


def test_a_real_argument_is_refused_only_if_the_caller_keeps_it(jax):
    kept, converted = np.zeros(2), convert(fill)
    assert jax.jit(lambda x: converted(np.zeros(2), x))(V)[0] == 3
    with pytest.raises(StagingError, match="old contents"):
        jax.jit(functools.partial(converted, kept))(V)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_function_that_only_writes_to_its_argument_is_refused(framework):
    def clear(x):
        x[0] = 0

    with pytest.raises(StagingError, match="returns nothing"):
        compiled(framework, clear, (V,))
    if framework != "torch":
        with pytest.raises(StagingError, match="returns nothing"):
            compiled(framework, clear, (V,), numpy=False)


def test_unconverted_code_does_not_see_old_contents(jax):
    total = eval("lambda box: box.values.sum()")

    def f(x):
        box = types.SimpleNamespace(values=np.zeros(2))
        box.values[0] = x[0]
        return total(box)

    with pytest.raises(StagingError, match="not converted"):
        function(f, framework="jax")(V)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_view_of_the_frameworks_array_misses_no_write(framework):
    def f(x):
        x = x + 0
        view = np.asarray(x)
        x[0] = 9
        return view * 1

    with pytest.raises(StagingError, match="has been written to"):
        compiled(framework, f, (V,), numpy=False)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_chosen_view_of_the_frameworks_array_misses_no_write(framework):
    def f(x):
        x = x + 0
        view = np.asarray(x) if x[0] > 0 else np.asarray(x) * 2
        x[0] = 9
        return view * 1

    with pytest.raises(StagingError, match="has been written to"):
        compiled(framework, f, (V,), numpy=False)


def test_an_operand_that_was_read_before_a_write_is_refused(jax):
    def pair(a):
        return a, fill(a, a + 1)

    def in_order(a):
        return fill(a, a + 1), a

    for stage in jax.jit, lambda f: f:
        with pytest.raises(StagingError, match="under way"):
            stage(convert(pair))(jax.numpy.ones(2))
        assert stage(convert(in_order))(jax.numpy.ones(2))[1][0] == 2


def by_columns(m, c):
    chosen = m.T if c > 0 else -m.T
    chosen.ravel()[1] = 99
    chosen.T.ravel()[2] = 7
    return chosen.ravel("K")


def by_columns_in_a_loop(m, c):
    chosen = m.T
    for _ in range(c):
        chosen = chosen * 2
    chosen.reshape(-1)[1] = 99
    return chosen.ravel("K"), chosen[1:].T


def read_in_any_order(m, c):
    chosen = m.T if c > 0 else m.reshape(3, 2)
    chosen.flat[1] = 5
    return chosen.ravel() + chosen.reshape(-1)


@pytest.mark.parametrize("case", [by_columns, by_columns_in_a_loop, read_in_any_order])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_chosen_array_keeps_its_order(framework, case):
    assert_agrees(framework, case, (M, np.int64(2)), (M, np.int64(0)))


@pytest.mark.parametrize(
    "use",
    [
        lambda a: (fill(a.ravel(), [9]), a),
        lambda a: (b := a * 2, fill(b.reshape(-1), [9])),
        lambda a: (fill(np.ascontiguousarray(a), [9]), a),
        lambda a: a.flatten("K"),
        lambda a: a.flags.c_contiguous,
        lambda a: a.strides,
    ],
)
def test_what_depends_on_a_traced_order_is_refused(jax, use):
    def f(m, c):
        return use(m.T * 1 if c > 0 else m.reshape(3, 2) * 1)

    with pytest.raises(StagingError, match=r"\.copy\(\)"):
        function(f, framework="jax")(M, np.array(1))


def test_a_chosen_array_may_be_read_only(jax):
    @function(framework="jax")
    def f(x, c):
        return fill(np.broadcast_to(x[0], 3) if c > 0 else x * 2, x)

    assert f(V, 0).tolist() == [3, 2, 4]
    with pytest.raises(ValueError, match="read-only"):
        f(V, 1)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_write_through_a_view_of_the_frameworks_array_is_refused(framework):
    def f(x):
        np.asarray(x)[0] = 9
        return x * 1

    with pytest.raises(StagingError, match="numpy=True"):
        compiled(framework, f, (V,), numpy=False)
    assert_agrees(framework, f, (V,))


def test_function_writes_an_outside_array_back(jax):
    history = np.zeros(2)
    function(lambda x: fill(history, x) + 1, framework="jax")(V)
    assert history.tolist() == [3, 0]
