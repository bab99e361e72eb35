"""A dispatcher as a callee and as a target, and what `function` guards of it."""

import contextlib
import functools
import io

import numpy as np
import pytest
from numpy_code import assert_agrees, compiled

from converter import StagingError, convert, explain, function

numba = pytest.importorskip("numba")
V = np.array([3.0, -1.0, 2.0])


def clamp(a, out):
    for i in numba.prange(len(a)):
        out[i] = a[i] if a[i] > 0 else numba.float64(0)
    return np.zeros(2, numba.int32) + len(a)


def test_a_dispatcher_as_a_callee():
    kernel = numba.njit(clamp)

    def caller(a):
        out = np.empty(3)
        return kernel(a, out), out

    got = compiled("jax", caller, (V,))(V)
    np.testing.assert_array_equal(got[1], [3, 0, 2])
    assert got[0].dtype == np.int64 and not kernel.signatures


def test_a_dispatcher_as_a_target():
    kernel = numba.njit(lambda x: x if x > 0 else -x)
    assert compiled("jax", kernel, (1.0,))(-2.0) == 2
    assert convert(kernel)(-3.0) == 3


def test_a_frameworks_array_is_one_of_numpys_inside():
    jax = pytest.importorskip("jax")
    doubled = numba.njit(lambda a: a[0] + a[0])
    assert jax.jit(convert(doubled))(np.array([200], np.uint8)) == 400


def test_a_dispatcher_can_be_explained():
    compiled = function(numba.njit(clamp), framework="jax")
    assert "out[i] = a[i]" in str(explain(compiled, V, np.empty(3)))


def test_a_generator_that_is_returned_runs_uncompiled():
    def positive(a):
        for value in a:
            if value > 0:
                yield value

    for target in positive, numba.njit(positive):
        run = function(target, framework="jax")
        assert list(run(V)) == [3, 2] and list(run(-V)) == [1]
        assert run.retraces == ["it returns a generator, so this call ran uncompiled"]


def test_declared_types_convert_scalars():
    half = numba.njit("int64(float64)")(lambda x: x / 2)
    assert_agrees("jax", lambda a: half(a[0]), (V,))


def test_vectorize():
    @numba.vectorize(["float32(float32, float32)"])
    def larger(x, y):
        return x if x > y else y

    def caller(a):
        small = a.astype(np.float32)
        return larger(small, small[:, None]), larger(small[0], np.float32(5))

    assert_agrees("jax", caller, (V,), (-V,))


SCALE = 2.0


def scaled(x):
    return x * numba.float64(SCALE)


@pytest.mark.parametrize("compiler", ["njit", "vectorize"])
def test_function_guards_what_a_dispatcher_reads_and_not_numba(compiler, monkeypatch):
    kernel = getattr(numba, compiler)(scaled)
    runs = [
        function(kernel, framework="jax"),
        function(lambda x: kernel(x), framework="jax"),
        functools.partial(function(lambda f, x: f(x), framework="jax"), kernel),
    ]
    for run in runs:
        np.testing.assert_array_equal(run(V), V * 2)
    kernel(V)
    runs[1](V)
    assert runs[1].trace_count == 1
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    for run in runs:
        np.testing.assert_array_equal(run(V), V * 3)


def test_function_sees_changes_to_numbas_containers():
    @numba.experimental.jitclass([("rate", numba.float64)])
    class Settings:
        def __init__(self):
            self.rate = 1.0

    rows, table, settings = numba.typed.List([V.copy()]), numba.typed.Dict(), Settings()
    table[1] = 2.0

    def read(x):
        return x * rows[0] * table[1] * settings.rate

    run = function(read, framework="jax")
    for change in (
        lambda: None,
        lambda: rows[0].fill(4),
        lambda: table.update({1: 5.0}),
        lambda: setattr(settings, "rate", 7.0),
    ):
        change()
        np.testing.assert_array_equal([run(V), run(V)], [read(V)] * 2)
    assert run.trace_count == 4
    with pytest.raises(StagingError, match="changes a Numba `List` that"):
        function(lambda x: rows.append(np.ones(3)), framework="jax")(V)


def test_a_bare_gufunc_is_never_run_on_shrunk_arrays():
    """With `target="parallel"`, Numba gives NumPy's own kind of ufunc, which checks no index."""

    @numba.guvectorize(["f8[:], i8, f8[:]"], "(n),()->(n)")
    def head(a, count, out):
        if count > len(a):
            print("outside")
        out[:] = a

    def first(a):
        return head.ufunc(a, 30, axis=-1)

    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(StagingError):
        compiled("jax", first, (np.ones((1, 2000)),))
    assert not printed.getvalue()


def test_draws_after_a_constant_seed_under_a_bare_jit():
    @numba.njit
    def noisy(a):
        np.random.seed(7)
        return a + np.random.normal(0.0, 1.0, size=3)

    assert_agrees("jax", noisy, (V,), (-V,))


def test_options_that_change_nothing():
    options = {"fastmath": True, "nogil": True, "inline": "always", "boundscheck": False}
    run = function(numba.njit(lambda a, i: a[i] / 49, **options), framework="jax")
    assert run(np.full(3, 49.0), 0) == 1
    with pytest.raises(IndexError):
        run(V, 3)


def test_forceobj_has_pythons_meaning():
    doubled = numba.jit(lambda a: a[0] + a[0], forceobj=True)
    assert function(doubled, framework="jax")(np.array([200], np.uint8)) == 400 % 256


def test_numba_cannot_call_a_function():
    inner = function(scaled, framework="jax")
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: inner(x))(1.0)


def test_a_yield_under_a_traced_test_is_refused():
    @numba.njit
    def positive(a):
        for value in a:
            if value > 0:
                yield value

    with pytest.raises(StagingError, match="yield"):
        function(lambda a: sum(positive(a)), framework="jax")(V)
