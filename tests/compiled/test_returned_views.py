"""Under `framework=`, a result lies in memory where it does on NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from converter import StagingError, function

TABLE, OTHER = np.arange(6.0).reshape(2, 3), np.ones((2, 3))


def place(array, *bases):
    """Which base it lies in, and where."""
    steps = [stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1]
    for index, base in enumerate(bases):
        if isinstance(base, np.ndarray) and np.shares_memory(array, base):
            return index, array.ctypes.data - base.ctypes.data, steps, array.flags.writeable
    return None


def lies_alike(original, arrays, numbers, framework="jax"):
    compiled = function(original, framework=framework)
    for each in numbers:
        got, want = compiled(*arrays, each), original(*arrays, each)
        got, want = (x if type(x) is tuple else (x,) for x in (got, want))
        for at, (ours, theirs) in enumerate(zip(got, want, strict=True)):
            assert_array_equal(ours, theirs, strict=True)
            outside = *arrays, TABLE, OTHER
            assert place(ours, *outside, *got[:at]) == place(theirs, *outside, *want[:at])
            assert all(ours is array for array in outside if theirs is array)
    assert compiled.trace_count == 1, compiled.retraces


def swapped(a, b, n):
    for _ in range(n):
        a, b = b, a
    return a, b[1]


def halved(a, b, n):
    for _ in range(n):
        a = a[len(a) // 2 :]
    return a


def early(a, b, n):
    if n == 0:
        return a[:0]
    if n == 1:
        return b[::-1, 1:][n:]
    return a * 2 if n == 2 else a[n - 2 :: 2]


def view_of_chosen(a, b, n):
    chosen = a if n > 1 else b
    return chosen[n, 1:] if n % 2 else chosen[n:, 0]


def made(a, b, n):
    first, second, zeros = a + 1, b + 1, np.zeros(3)
    return first, first if n > 1 else second, second[n:], zeros, zeros[1:]


PROGRAMS = {
    "one of two": lambda a, b, n: a if n > 1 else b,
    "or a new one": lambda a, b, n: a if n > 1 else b + 1,
    "picked": lambda a, b, n: [a, b][n % 2],
    "rows": lambda a, b, n: (a[0] if n > 1 else b[n], a[n]),
    "traced bounds": lambda a, b, n: (a[n:], a[: n + 1, n], b[n : n + 2][1:].T, a[n::-1]),
    "other lengths": lambda a, b, n: a if n > 1 else b[n:],
    "other shapes": lambda a, b, n: (a if n > 1 else b[1:])[n % 2 :],
    "broadcast": lambda a, b, n: np.broadcast_to(a[n], (2, 4)),
    "globals": lambda a, b, n: (TABLE[n % 2], TABLE[:, 1], TABLE if n > 1 else OTHER),
} | {each.__name__: each for each in (swapped, halved, early, view_of_chosen, made)}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_result_that_a_traced_value_chooses_is_the_callers_array(on_jax, name):
    a, b = np.arange(16.0).reshape(4, 4), -np.arange(64.0).reshape(8, 8)[::2, ::-2]
    lies_alike(PROGRAMS[name], (a, b), range(4))


@pytest.mark.parametrize("name", ["one of two", "rows", "swapped"])
def test_in_fortrans_order_on_each_framework(xp, name):
    a, b = np.arange(16.0).reshape(4, 4).T, np.ones((4, 4), order="F")
    lies_alike(PROGRAMS[name], (a, b), [1, 2], type(xp).__name__.lower())


def test_parts_and_other_dtypes(on_jax):
    lies_alike(lambda z, n: (z.imag[n:], z[n].view(float)), [np.ones((2, 2), complex)], [0, 1])
    with pytest.raises(StagingError, match="view of `z` on some traced paths"):
        function(lambda z: z.real if z[0] == 1 else z.imag, framework="jax")(np.ones(2, complex))


def test_a_view_of_a_global_follows_its_replacement(on_jax):
    tables = [np.zeros((2, 2))]
    compiled = function(lambda i: tables[0][i], framework="jax")
    for _ in range(2):
        tables[0] = np.zeros((2, 2))
        compiled(1)[:] = 5
        assert tables[0].tolist() == [[0, 0], [5, 5]]


def test_a_new_array_has_numpys_order_and_owns_its_data(on_jax):
    def new(a):
        return (
            np.asfortranarray(a + 1),
            a.T * 2,
            (a * 2).T,
            a[a > 0],
            np.fft.fft(a),
            np.eye(2, 3, order="F"),
        )

    a = np.ones((100, 100))
    for ours, theirs in zip(function(new, framework="jax")(a), new(a), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
        assert (ours.strides, ours.flags.owndata) == (theirs.strides, theirs.flags.owndata)


def test_overlap_that_the_code_can_tell_without_a_second_written_array(on_jax):
    def bump(a):
        a[0, 1] += 1
        return a.sum()

    assert function(bump, framework="jax")(as_strided(np.zeros(3), (2, 2), (8, 8))) == 2
    shares, a = function(lambda a, b: np.shares_memory(a, b), framework="jax"), np.zeros(4)
    assert [shares(a[:2], a[2:]), shares(a[:2], a[1:3])] == [False, True]
    total = function(lambda a, b: a @ b, framework="jax")
    assert total(a[:3], a[1:]) == 0 and not total.retraces


def test_many_written_views_are_tested_for_overlap(on_jax):
    def bump(rows):
        for row in rows:
            row += 1

    compiled = function(bump, framework="jax")
    for starts in range(0, 28, 2), [*range(0, 26, 2), 3]:
        memory = np.zeros(28)
        compiled([memory[start : start + 2] for start in starts])
        assert memory.sum() == 28
    assert ["uncompiled" in reason for reason in compiled.retraces] == [True]


def test_an_argument_owns_its_data_if_the_callers_does(on_jax):
    def owners(x):
        return x.flags.owndata, x[1:].flags["O"], (x + 1).flags.owndata

    compiled, whole = function(owners, framework="jax"), np.ones(20)
    for x in 3 * [whole] + 3 * [whole[:]] + [whole, np.frombuffer(bytearray(160))]:
        assert compiled(x) == owners(x)


def test_a_base_is_right_or_refused(on_jax):
    def bases(x):
        return x.base is None, x[1:].base is x, x.copy().base

    compiled, whole = function(bases, framework="jax"), np.ones(20)
    for _ in range(3):
        assert compiled(whole) == bases(whole)
    with pytest.raises(StagingError, match="outside the compiled function"):
        compiled(whole[:])
    chosen = function(lambda x: (x[::-1] if x[0] > 0 else x + 1).base is None, framework="jax")
    with pytest.raises(StagingError, match="owns its data"):
        chosen(whole)
