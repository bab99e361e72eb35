"""Programs of each kind run as one kernel, and give what Python does."""

import collections
import heapq

import numpy as np
import pytest
from in_kernels import assert_like_python, compiled, marks, use_vectors_and_threads_wherever_allowed

from converter import StagingError, convert

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.integers(-50, 50, (2, 300)) / 4
M = RANDOM.integers(-9, 9, (70, 90)) / 2
KEYS = RANDOM.integers(0, 70, 300)


def escape_times(x, y):
    out = np.zeros(len(x), np.int32)
    for i in range(len(x)):
        z = c = complex(x[i], y[i]) / 10
        while out[i] < 30 and z.real * z.real + z.imag * z.imag < 4:
            z = z * z + c
            out[i] += 1
    return out


def swapped_grids(m):
    old, new = m, m.copy()
    for _ in range(41):
        new[1:-1, 1:-1] = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) / 4
        old, new = new, old
    return old


def shifted_in_place(x):
    for k in range(1, 40):
        x[k:] = x[:-k] - x[k:] / 2
    return x


def elimination(m):
    for k in range(len(m) - 1):
        pivot = k + np.argmax(np.abs(m[k:, k]))
        m[[k, pivot]] = m[[pivot, k]]
        m[k + 1 :, k:] -= np.outer(m[k + 1 :, k] / m[k, k], m[k, k:])
    return m


def blocks(m):
    for k in range(1, 60):
        m[k:, 2 * k :: 3] += m[k - 1, 0]
        m[:k, k:] = m[1 : k + 1, k - 1 : -1] / 2
        m[k : k + 2, :k] -= m[-1, :k]
        m[k:, :k] = m[k:, k : k + 1] - m[k:, :k]
    return m


def windows(x, keys):
    for i in range(40):
        x[i : i + 3] = x[keys[i] % 46 : keys[i] % 46 + 3]
    return x


def masked_means(x, keys):
    out = np.zeros(70)
    for key in range(70):
        chosen = x[keys == key]
        out[key] = chosen.sum() / max(len(chosen), 1)
    return out


def transposed(m):
    out = np.empty(m.shape[::-1])
    for i in range(m.shape[0]):
        for j in range(m.shape[1]):
            out[j, i] = m[i, j]
    return out


def partly_overwritten(m):
    diagonal, rows, read = np.full((70, 70), 7.0), np.full(m.shape, 7.0), np.full(70, 7.0)
    for i in range(70):
        diagonal[i, i], read[i] = m[i, 0], read[69 - i] + 1
        for j in range(89):
            rows[i, j] = m[i, j]
    return diagonal, rows, read


def peaks(x):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            found.append(i)
    return np.array(found)


def reachable(keys):
    seen, queue = np.zeros(70, bool), collections.deque([keys[0]])
    while queue:
        node = queue.popleft()
        for k in range(2):
            if not seen[following := keys[2 * node + k]]:
                seen[following] = True
                queue.append(following)
    return seen


def smallest(x):
    heap = [x[0]]
    for item in x:
        heapq.heappush(heap, item)
        if len(heap) > 9:
            heapq.heappop(heap)
    return heap[0]


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def rolling_medians(x):
    out = np.empty(len(x) - 20)
    for i in range(len(out)):
        out[i] = np.median(x[i : i + 21])
    return out


def interpolated(x, y):
    table, out = np.sort(x), np.empty(len(y))
    for i in range(len(y)):
        out[i] = table[np.searchsorted(table, y[i]) - 1]
    return out


def last_state_is_read(keys):
    out = np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        d = 2
        while d * d <= keys[i]:
            if keys[i] % d == 0:
                break
            d += 1
        out[i] = d
    return out


PROGRAMS = {
    escape_times: (X, Y),
    swapped_grids: (M,),
    shifted_in_place: (X,),
    elimination: (M,),
    blocks: (M,),
    windows: (X, KEYS),
    masked_means: (X, KEYS),
    transposed: (M,),
    partly_overwritten: (M,),
    peaks: (X,),
    reachable: (KEYS,),
    smallest: (X,),
    fibonacci: (np.int64(12),),
    rolling_medians: (X,),
    interpolated: (X, Y),
    last_state_is_read: (np.arange(100_000, 101_000),),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_all_of_it_is_a_kernel(program):
    assert_like_python(program, *PROGRAMS[program])
    assert "XLA" not in marks(program, *PROGRAMS[program])


@pytest.mark.parametrize("program", PROGRAMS)
def test_with_vectors_and_threads_wherever_allowed(program, monkeypatch):
    use_vectors_and_threads_wherever_allowed(monkeypatch)
    assert_like_python(program, *PROGRAMS[program])


@pytest.mark.parametrize("code", "?bBhHiIlLefdFD")
def test_each_dtype(code):
    def mixed(a, b):
        out = np.empty_like(a)
        for i in range(len(a)):
            out[i] = a[i] * b[i] + a[i - 1] if a[i] != b[i] else b[i]
        return out, np.where(a == b, a, a + b), a.astype(np.complex128), np.cumsum(b[:9])

    a, b = (RANDOM.integers(0, 120, 100).astype(code) for _ in range(2))
    assert_like_python(mixed, a, b)
    assert "XLA" not in marks(mixed, a, b)


@pytest.mark.parametrize("code", "bBiIlL")
def test_integer_division_in_vectors(code):
    kind = np.iinfo(code)
    edges = [kind.min, kind.min + 1, -7, -1, 0, 1, 7, 2**52 - 1, 2**53 + 1, kind.max - 1, kind.max]
    edges = np.array([n for n in edges if kind.min <= n <= kind.max], code)
    divisors = edges[edges != 0]
    a, b = np.repeat(edges, 32 * len(divisors)), np.tile(np.repeat(divisors, 32), len(edges))
    assert_like_python(lambda a, b: (a // b, a % b), a, b)


@pytest.mark.parametrize("length", [1, 2, 5, 64, 1001])
@pytest.mark.parametrize("code", "?bLefd")
def test_sorting(code, length):
    def orders(a):
        stable = np.argsort(a, kind="stable")
        table = np.sort(a[0])
        return stable, np.sort(a, axis=0), np.lexsort(a), np.searchsorted(table, a[1], "right")

    special = [np.nan, -np.nan, -0.0, np.inf, -np.inf, -1.5] if code in "efd" else []
    assert_like_python(orders, RANDOM.choice([0, 1, 2, 100, *special], (3, length)).astype(code))


@pytest.mark.parametrize("length", [0, 1, 2, 3, 4])
def test_a_slice_of_traced_length_fills_one_of_known_length(length):
    def fill(x, m, ends):
        x[4:7] = x[ends[0] : ends[1]]
        m[:3, :5] = m[ends[0] : ends[1], 8:9]

    assert_like_python(fill, X, M, np.array([9, 9 + length]))


def test_a_large_product_in_a_loop_is_a_library_call():
    def power(m):
        result = m
        for _ in range(40):
            result = np.sign(result @ m.T @ m)
        return result

    assert_like_python(power, M)


def test_what_a_kernel_cannot_hold_splits_it():
    def solved(m, x):
        for i in range(40):
            x[:70] = np.linalg.solve(m[:, :70] + 99 * np.eye(70), x[:70] + i)
            for j in range(1, len(x)):
                x[j] = x[j - 1] / 2 + x[j] / 3
        return x

    assert_like_python(solved, M, X, rtol=1e-9)
    line = solved.__code__.co_firstlineno + 2
    assert f"XLA: a kernel does not hold `lu` (line {line})" in marks(solved, M, X)
    assert "kernel: no vectors or threads" in marks(solved, M, X)


@pytest.mark.parametrize("dtype", [int, bool])
def test_both_sides_of_an_operation_may_broadcast(dtype):
    def table(v, w):
        column = v[:, None]
        return column != w, column == w, column >= w, column * w, column & w, np.maximum(w, column)

    assert_like_python(table, np.array([0, 1, 2], dtype), np.array([1, 0, 2, 2], dtype))


def test_round_gives_a_python_int():
    assert_like_python(lambda v: round(v[0]) + 200, np.array([200], np.uint8))


@pytest.mark.parametrize("side", [1, 2, 5, 8])
def test_small_matrices_are_factorised_in_the_kernel(side):
    def program(stack, right):
        spread = stack[0] @ stack[0].T + np.eye(side)
        solved = np.linalg.solve(stack, right), np.linalg.inv(stack[1]), np.linalg.det(stack)
        return *solved, np.linalg.cholesky(spread)

    stack, right = np.random.default_rng(side).normal(size=(2, 3, side, side))
    assert_like_python(program, stack, right, rtol=1e-9)
    assert "XLA" not in marks(program, stack, right)
    for wrong in np.zeros((3, side, side)), np.ones((3, side, side)) * (side > 1):
        assert_like_python(program, wrong, right)
    assert_like_python(lambda a: np.linalg.cholesky(a), -np.eye(side))


def test_nan_is_no_error_to_cholesky():
    spread = np.eye(3) + 1
    spread[2, 1] = np.nan
    factor = compiled(lambda a: np.linalg.cholesky(a))(spread)
    assert np.isnan(factor[2, 2]) and np.allclose(factor[0, 0], np.sqrt(2))


def test_an_item_of_a_join_with_an_empty_part():
    def program(x):
        joined = np.concatenate([np.array([1, -x[1]]), np.zeros(0, x.dtype)])
        total = 0.0
        for value in x:
            total = total / 2 + value * joined[1]
        return total

    assert_like_python(program, X)


def test_an_empty_slice_among_many_adds_no_rows():
    jax = pytest.importorskip("jax")

    def program(x):
        x = jax.numpy.asarray(x)
        return jax.lax.concatenate([jax.lax.slice(x, [0], [n]) for n in range(9)], 0)

    x = np.arange(9, dtype=np.float32)
    np.testing.assert_array_equal(jax.jit(convert(program, numpy="32-bit"))(x), program(x))


def test_the_rows_that_a_loop_appends_are_stacked_as_one():
    def program(x):
        level, path = 0.0, [x[0]]
        for value in x:
            path.append(level := level / 2 + value)
        return np.array(path[:100] + path[200:])

    jax = pytest.importorskip("jax")
    jaxprs = pytest.importorskip("converter.frameworks.jax.jaxprs")
    traced = jax.make_jaxpr(convert(program, numpy="32-bit"))(X)
    joins = [x for top in traced.eqns for x in jaxprs.walk(top) if len(x.outvars) == 1]
    assert (
        max(len(equation.invars) for equation in joins) < 20
        and len(str(traced).split("concatenate")) < 9
    )
    assert_like_python(program, X)


def test_a_longdouble_that_meets_a_traced_value_is_refused():
    if np.dtype(np.longdouble).itemsize == 8:
        pytest.skip("It is a float64 here.")
    with pytest.raises(StagingError, match="has no such dtype"):
        compiled(lambda x: x.astype(np.longdouble))(X)
