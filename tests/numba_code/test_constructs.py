"""`guvectorize`, `stencil` and `overload` are staged, and what has no Python is refused."""

import numpy as np
import pytest
from numba_code import assert_as_numba, numba

from converter import StagingError, explain, function

extending, types = pytest.importorskip("numba.extending"), numba.types
GRID = (np.arange(120) * 97 % 256).astype(np.uint8).reshape(30, 4)


def test_vectorize_computes_in_64_bits():
    mean = numba.vectorize(["u1(u1, u1)"])(lambda a, b: (a + b) // 2 + 300)
    assert_as_numba(lambda a: mean(a, a[0]), (GRID,))


def test_guvectorize():
    @numba.guvectorize(["void(i8[:], i8, i8[:], i8[:])"], "(n),()->(n),()")
    def running(row, start, sums, total):
        for i in range(len(row)):
            start += row[i]
            sums[i] = start
        total[0] = start

    def caller(a):
        given = np.zeros(a.shape), np.zeros(len(a))
        running(a, 1, *given)
        return given, running(a[0], a[:2, :3]), running(a[0], 2), running(a, 0, axis=0)

    assert_as_numba(caller, (GRID,))
    assert_as_numba(running, *((GRID, np.arange(n)) for n in (30, 1)), (GRID[:9], 3), (GRID[:0], 3))


def test_guvectorize_without_signatures():
    @numba.guvectorize("(n),()->(n)")
    def scaled(row, factor, out):
        out[0] = row[1] * factor

    assert_as_numba(scaled, (GRID, 3, np.zeros(GRID.shape, int)))


def test_stencils():
    @numba.stencil
    def around(a):
        return a[0, 1] + a[-2, 0] if a[0, 0] > 99 else 0.5

    @numba.stencil(neighborhood=((-2, 0),), cval=7, standard_indexing=("weights",))
    def weighted(a, weights):
        total = 0
        for i in range(-2, 1):
            total += a[i] * weights[i + 2]
        return total

    assert_as_numba(around, (GRID,), (GRID[:20],), (GRID[:9],), (GRID[:2],))
    assert_as_numba(lambda a: weighted(a[:, 0], a[0], out=np.ones(len(a), int)), (GRID,))


def first_of(x):
    return "Python's"


@extending.overload(first_of)
def _(x):
    if isinstance(x, types.Integer):
        return lambda x: x + x
    if isinstance(x, types.Array) and x.ndim == 1:
        return lambda x: x[0]


@extending.overload_method(types.Array, "second_plus")
def _(array, more):
    return lambda array, more: array[1] + more


@extending.overload_attribute(types.Array, "last_item")
def _(array):
    return lambda array: array[-1]


@extending.register_jitable
def squared(x):
    return x * x


def test_overloads_apply_inside_numbas_functions_only():
    @numba.njit
    def caller(a):
        casts = numba.int8(a[2]), types.uint8(300), isinstance(a[0], int), isinstance(len(a), int)
        return (
            first_of(a[2]),
            first_of(a[1:]),
            a.second_plus(200),
            a.last_item,
            squared(a[2]),
            casts,
        )

    assert_as_numba(lambda a: (caller(a), first_of(a)), (GRID[0],))


def test_a_stub_is_its_overload_in_a_plain_function_too():
    def stub(x):
        """It has no meaning of its own."""

    extending.overload(stub)(lambda x: lambda x: x + x)
    assert function(lambda a: stub(a[2]) * 100, framework="jax")(GRID[0]) == 38800


def test_literal_unroll():
    literal_unroll = numba.literal_unroll

    @numba.njit
    def total(parts):
        result = 0.0
        for part in literal_unroll(parts):
            result += part
        return result

    assert_as_numba(total, ((1, 2.5, np.uint8(200)),))


@extending.intrinsic
def lowered(context, x):
    return x(x), lambda context, builder, signature, args: args[0]


def calling(callee):
    return lambda a: callee(a)


def in_object_mode(a):
    with numba.objmode(y="f8"):
        y = a[0]
    return y


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: calling(lowered), "`lowered` is an `@intrinsic`"),
        (lambda: in_object_mode, "an `objmode` block"),
        (lambda: calling(numba.cfunc("f8(f8)")(lambda x: x)), "a `@cfunc`"),
        (lambda: calling(types.ExternalFunction("f", types.void())), "`ExternalFunction`"),
        (lambda: calling(numba.vectorize(lambda x, y: x).reduce), "`DUFunc.reduce`"),
        (lambda: lambda a: a.ctypes, "`.ctypes`"),
        (lambda: lambda a: numba.get_thread_id(), "`get_thread_id`"),
        (lambda: numba.njit(lambda a: a, locals={"a": numba.int8}), "`locals=`"),
    ],
)
def test_what_is_left_is_refused_by_name(make, words):
    inner = make()
    inner = inner if hasattr(inner, "py_func") else numba.njit(inner)
    with pytest.raises(StagingError, match=words) as refusal:
        function(inner, framework="jax")(np.ones(2))
    assert refusal.value.location.filename == __file__


def test_cuda_is_refused_by_name():
    cuda = pytest.importorskip("numba.cuda")
    with pytest.raises(StagingError, match="part of `numba.cuda`"):
        function(lambda a: cuda.to_device(a), framework="jax")(np.ones(2))


def test_out_and_axes_of_ufuncs():
    halved = numba.vectorize(lambda a: a // 2)

    @numba.guvectorize("(n)->(n)")
    def turned(row, out):
        out[:] = row[::-1]

    def caller(a, halves, flipped):
        halved(a, out=halves)
        turned(a, flipped, axes=[(0,), (0,)])

    halves, flipped = np.zeros(GRID.shape, int), np.zeros(GRID.shape, int)
    function(caller, framework="jax")(GRID, halves, flipped)
    assert (halves == GRID // 2).all() and (flipped == GRID[::-1]).all()


def test_literally_and_typeof():
    literal = numba.njit(lambda a, n: a[0] * numba.literally(n))
    assert function(literal, framework="jax")(GRID[1], 3) == 3 * int(GRID[1, 0])
    assert_as_numba(lambda a: numba.typeof(a[0]) == numba.uint8, (GRID[0],))


def test_a_parallel_ufunc_runs_on_the_host():
    doubled = numba.vectorize(["f8(f8)"], target="parallel")(lambda x: 2 * x)
    run = assert_as_numba(lambda a: doubled(a), (np.arange(3.0),))
    assert "on the host" in explain(run, np.ones(3)).text
