"""One trace and one kernel for every size, with NumPy's results at each."""

import collections
import copy
import heapq

import numpy as np
import pytest

from converter import function

pytest.importorskip("jax")
pytest.importorskip("llvmlite")


def runoff(x):
    level, flow = np.zeros(len(x) + 1), np.zeros(len(x))
    for day in range(len(x)):
        flow[day] = 0.2 * level[day]
        level[day + 1] = level[day] + x[day] - flow[day]
    return flow[1:] - flow[:-1], x.mean(), x.shape


def counted_by_while(x):
    i, total = 0, 0.0
    while i < len(x):
        total, i = total + x[i], i + 1
    return total, i


def in_halves(x):
    def total(low, high):
        middle = (low + high) // 2
        return x[low] if high - low == 1 else total(low, middle) + total(middle, high)

    return total(0, len(x))


def turned_in_place(x):
    for i in reversed(range(len(x) // 2)):
        x[i], x[-1 - i] = x[-1 - i], x[i]
    return x[len(x) // 2 :]


def in_containers(x):
    counts, heap = [0] * len(x), []
    for i, value in enumerate(x):
        counts[i] = counts[i - 1] + int(value > 0.5)
        heapq.heappush(heap, value)
    return counts, heap[0], [value for value in x if value > 0.5], x.tolist()


def selections(x):
    order = np.sort(x)
    return x[x > 0.3], np.nonzero(x > 0.5), order[len(x) // 2], np.interp(x, order, x)


def alignment(x, y):
    best = np.zeros((len(x) + 1, len(y) + 1), int)
    for i in range(len(x)):
        for j in range(len(y)):
            best[i + 1, j + 1] = max(best[i, j + 1], best[i + 1, j], best[i, j] + (x[i] > y[j]))
    return best[1:, 1:]


def windows(x, width):
    out = np.empty(len(x) - width + 1)
    for i in range(len(out)):
        out[i] = x[i : i + width].mean()
    return out


def grid(width):
    line = np.linspace(0, 1, width)
    return np.eye(width) @ line, np.meshgrid(line, line)[1], np.arange(1, 3 * width, 2)


def views(m):
    rows, columns = m.shape
    return m.T, m[::-1, 1:].ravel(), m.reshape(columns, rows), np.diag(m), m[:, None][-1]


def triangle(m):
    for k in range(1, len(m)):
        m[k:, :k] = m[k:, k : k + 1] - m[:k, 0].sum()
    return m @ m.T, sum(m[index] * index[0] for index in np.ndindex(m.shape))


def arguments_for(program, size):
    draw = np.random.default_rng(size).random
    given = {"x": draw(size), "y": draw(size // 2 + 50), "m": draw((size, size + 3))}
    given["width"] = size // 4 + 4
    return [given[name] for name in program.__code__.co_varnames[: program.__code__.co_argcount]]


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_allclose(got, want, 1e-12, 1e-12, strict=True)


def assert_like_python(compiled, program, args):
    own = copy.deepcopy(args)
    assert_same((compiled(*own), own), (program(*args), args))


@pytest.mark.parametrize(
    "program",
    [
        *(runoff, counted_by_while, in_halves, turned_in_place, in_containers, selections),
        *(alignment, windows, grid, views, triangle),
    ],
)
def test_one_trace_serves_each_size(program):
    compiled = function(program, framework="jax")
    for size in 20, 33, 18, 57:
        assert_like_python(compiled, program, arguments_for(program, size))
    assert compiled.trace_count == 1


def test_what_depends_on_a_size_is_guarded_on_that_alone():
    def program(x):
        if len(x) % 2:
            return x[:10] * len(x)
        return x.reshape(-1, 2).sum(1)

    compiled = function(program, framework="jax")
    for size in range(11, 40):
        assert_like_python(compiled, program, [np.arange(float(size))])
    assert compiled.trace_count == 2
    for size in 9, 7, 3, 2, 1, 0:
        assert_like_python(compiled, program, [np.arange(float(size))])


def test_sizes_that_were_equal_may_differ_or_broadcast():
    compiled = function(lambda x, y: (x + y, np.array_equal(x[1:], y[:-1])), framework="jax")
    assert compiled(np.ones(9), np.ones(9))[1] is True
    assert compiled(np.ones(9), np.ones(1))[0].tolist() == [2] * 9
    with pytest.raises(ValueError, match="broadcast"):
        compiled(np.ones(9), np.ones(8))


def test_an_index_is_checked_at_each_size():
    compiled = function(lambda x, i: x[i] + x[7], framework="jax")
    assert compiled(np.arange(20), 15) == 22 and compiled(np.arange(9), -9) == 7
    for size, index in (12, 15), (7, 0):
        with pytest.raises(IndexError):
            compiled(np.arange(size), index)


@pytest.mark.parametrize(
    "program",
    [
        lambda x, k: np.diff(x, k),
        lambda x, k: np.insert(x, k, 0.0),
        lambda x, k: np.insert(x, -7, 0.0),
        lambda x, k: np.interp(0.5, x, np.ones(14)),
        lambda x, k: np.linspace(0, x[1], len(x) - 7),
    ],
)
def test_numpys_errors_depend_on_each_calls_sizes(program):
    def outcome(run, *args):
        try:
            return run(*args).tolist()
        except (IndexError, ValueError) as error:
            return type(error)

    compiled = function(program, framework="jax")
    for size, k in (14, 7), (21, 7), (6, 7), (10, 12):
        x = np.arange(size) ** 2.0
        assert outcome(compiled, x, k) == pytest.approx(outcome(program, x, k))


def test_code_that_needs_its_sizes_is_traced_for_each():
    def program(x):
        return f"{len(x)} items", np.linalg.solve(np.eye(len(x)), x)

    compiled = function(program, framework="jax")
    assert [compiled(np.ones(size))[0] for size in (6, 7, 6)] == ["6 items", "7 items", "6 items"]
    assert compiled.trace_count == 2


def test_a_handler_never_sees_what_only_a_size_has_raised():
    def program(x):
        try:
            return np.concatenate(np.array_split(x, 2)[::-1]), np.hanning(len(x))
        except Exception:
            return None

    compiled = function(program, framework="jax")
    for size in 9, 12:
        assert_like_python(compiled, program, [np.arange(float(size))])


def test_no_digit_depends_on_the_calls_before():
    def program(x):
        return np.exp(x).sum()

    used, x = function(program, framework="jax"), np.random.default_rng(0).random(100_000)
    for size in 100_000, 7, 3, 1000, 41:
        assert used(x[:size]) == function(program, framework="jax")(x[:size])


def appended(n):
    steps = []
    while n > 0:
        steps.append((n, n / 2))
        n -= 1
    return steps[::7][:5], sorted(half for _, half in steps)[0], np.array(steps).sum()


def keyed(n):
    table, seen = {}, set()
    while n > 0:
        table[7 * n] = n
        seen.add(n * n % 1001)
        n -= 1
    return len(table), table[7], len(seen)


def searched(n):
    queue, heap = collections.deque([1]), []
    while queue:
        heapq.heappush(heap, -(node := queue.popleft()))
        if 2 * node < n:
            queue.extend((2 * node, 2 * node + 1))
    return len(heap), heap[0]


@pytest.mark.parametrize("program", [appended, keyed, searched])
def test_containers_grow_with_no_new_trace(program):
    compiled = function(program, framework="jax")
    for count in 10, 5000, 200_000, 3:
        assert compiled(count) == program(count)
    assert compiled.trace_count == 1


def test_a_run_that_outgrows_its_room_writes_once():
    def program(counts, n):
        steps = []
        while n > 0:
            counts[n % 7] += 1
            steps.append(n)
            n -= 1
        return len(steps)

    assert_like_python(function(program, framework="jax"), program, [np.zeros(7), 200_000])


def test_a_size_or_an_argument_is_an_int_in_every_way():
    def program(x, n):
        return len(x).__class__, x.__class__, x[0].__class__, round(len(x), -1), round(n, -2)

    run = function(program, framework="jax")
    for size, n in (25, 250), (35, -350), (36, 2**60 + 12345):
        assert repr(run(np.ones(size), n)) == repr(program(np.ones(size), n))


@pytest.mark.parametrize(
    "program",
    [
        lambda x, n: np.zeros(3, [("a", int), ("v", float, len(x))]),
        lambda x, n: np.ones(3, (float, n)),
        lambda x, n: np.zeros(2, np.dtype([("v", "f4", n + 1)])),
    ],
)
def test_a_size_in_a_dtype_is_a_shape(program):
    run = function(program, framework="jax")
    for size in 20, 21:
        got, want = run(np.ones(size), size), program(np.ones(size), size)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)


def written_through_a_choice(x, a):
    if x[0] > 1:
        a = np.zeros(6)
    a[1] += 1
    return a[1]


def written_through_a_chosen_view(x, a):
    view = a[::2] if x[0] > 1 else a[:3]
    (view if x[1] > 1 else np.zeros(3))[1] += 1


@pytest.mark.parametrize("original", [written_through_a_choice, written_through_a_chosen_view])
def test_a_write_reaches_an_argument_that_was_merged_with_an_array_of_known_size(original):
    compiled = function(original, framework="jax")
    for x in [0.5, 2.0], [2.0, 2.0], [2.0, 0.5]:
        mine, pythons = np.zeros(6), np.zeros(6)
        assert compiled(np.array(x), mine) == original(np.array(x), pythons)
        assert mine.tolist() == pythons.tolist()


def test_the_log_says_why_a_trace_is_for_one_size(caplog):
    compiled = function(lambda x: np.fft.fft(x)[0].real, framework="jax")
    with caplog.at_level("INFO", "converter"):
        assert [compiled(np.ones(size)) for size in (20, 21)] == pytest.approx([20, 21])
    assert compiled.trace_count == 2 and "traced for one size" in caplog.text
