"""The plan for a GPU: what `explain` says of it, and that it gives Python's results on the CPU."""

import math

import in_kernels
import numpy as np
import pytest
import random_loops
from sources import define

from converter import convert, explain, set_loop_options
from converter.kernels.analysis import independence

jax = pytest.importorskip("jax")
as_on_a_gpu = pytest.importorskip("as_on_a_gpu")
NUMBERS = np.random.default_rng(0)


@pytest.fixture(params=["many lanes", "few lanes"])
def by_the_plan(request, monkeypatch):
    as_on_a_gpu.use_the_plan(monkeypatch)
    as_on_a_gpu.launch_wherever_allowed(monkeypatch)
    if request.param == "few lanes":
        as_on_a_gpu.have_few_lanes(monkeypatch)


def plan_of(target, *args):
    text = explain(in_kernels.compiled(target, device="gpu"), *args).text
    return " ".join(" ".join(line.rpartition("|")[2] for line in text.splitlines()).split())


def smooth(grid, spare, sweeps):
    for _ in range(sweeps):
        for i in range(1, grid.shape[0] - 1):
            for j in range(1, grid.shape[1] - 1):
                spare[i, j] = (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1]) / 3
        grid[1:-1, 1:-1] = spare[1:-1, 1:-1]


def relax(x):
    change = 1.0
    while change > 0.01:
        new = np.cos(x)
        change = np.abs(new - x).max()
        x = new
    return x


def product(a, b):
    out = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                out[i, j] += a[i, k] * b[k, j]
    return out


def pairs(x):
    total, closest = 0.0, math.inf
    for i in range(len(x)):
        for j in range(i):
            total += math.exp(-abs(x[i] - x[j]))
            closest = min(closest, abs(x[i] - x[j]))
    return total, closest


def histogram(bins, weights):
    counts, sums = np.zeros(50, np.int64), np.zeros(50)
    for i in range(len(bins)):
        if weights[i] > 0.1:
            counts[bins[i]] += 1
        sums[bins[i]] -= weights[i]
    return counts, sums


def scatter(bins, weights):
    sums = np.zeros(50)
    np.add.at(sums, bins, weights)
    return sums


def ranks(bins):
    counts, out = np.zeros(50, np.int64), np.zeros(len(bins), np.int64)
    for i in range(len(bins)):
        out[i] = counts[bins[i]]
        counts[bins[i]] += 1
    return out


def best_and_last(x):
    best, at, last = -1.0, -1, 0.0
    for i in range(len(x)):
        last = 2 * x[i]
        if x[i] > best:
            best, at = x[i], i
    return best, at, last


def peak(a):
    best, at = -1, (0, 0)
    for j in range(a.shape[1]):
        for i in range(len(a)):
            if a[i, j] > best:
                best, at = a[i, j], (i, j)
    return best, *at


def two_parts(a, b, scale):
    for i in range(len(a)):
        set_loop_options(unroll=False)
        for j in range(a.shape[1]):
            a[i, j] *= scale[i]
        for j in range(b.shape[1]):
            b[i, j] += a[i, j % a.shape[1]]


def by_columns(a):
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            a[i, j] = math.sqrt(a[i, j]) + i


def rescale(a):
    for i in range(len(a)):
        first = a[i, 0]
        for j in range(a.shape[1]):
            a[i, j] /= first


def running(x):
    for i in range(1, len(x)):
        x[i] = math.sin(x[i - 1]) + x[i]


def filtered(x):
    for _ in range(50):
        x = np.fft.fft(x).real
    return x


def powers(a, count):
    for _ in range(count):
        a = np.tanh(a @ a)
    return a


def table(count):
    out = np.zeros(count)
    for i in range(count):
        out[i] = math.sin(i)
    return out


def floats(*shape):
    return NUMBERS.random(shape) + 0.01


def bins(count):
    return NUMBERS.integers(-50, 50, count)


@pytest.mark.parametrize(
    ("target", "args", "rtol"),
    [
        (smooth, (floats(40, 37), floats(40, 37), 3), 0),
        (relax, (floats(700),), 0),
        (product, (floats(40, 35), floats(35, 38)), 0),
        (pairs, (floats(70),), 1e-12),
        (histogram, (bins(900), floats(900)), 1e-12),
        (scatter, (bins(900), floats(900)), 1e-12),
        (ranks, (bins(900),), 0),
        (best_and_last, (NUMBERS.integers(0, 5, 900) / 1,), 0),
        (peak, (bins((40, 37)),), 0),
        (two_parts, (floats(5, 40), floats(5, 90), floats(5)), 0),
        (by_columns, (floats(40, 37),), 0),
        (rescale, (floats(40, 37),), 0),
    ],
)
def test_results(target, args, rtol, by_the_plan):
    in_kernels.assert_like_python(target, *args, rtol=rtol or 1e-15 * (target is relax))
    assert max(as_on_a_gpu.launched) > 4


@pytest.mark.parametrize("lengths", [(0, 5), (5, 0), (-3, -3), (1, 1), (40, 37)])
def test_lengths_that_only_the_call_knows(lengths, by_the_plan):
    def corner(a, rows, columns):
        total = 7
        for i in range(min(rows, len(a))):
            for j in range(min(columns, a.shape[1])):
                total += a[i, j] * (i + 1)
        return total

    in_kernels.assert_like_python(corner, bins((40, 37)), *lengths)


def test_the_earliest_failure_is_reported(by_the_plan):
    def logs(a, limits):
        out = np.zeros(a.shape)
        for j in range(a.shape[1]):
            if limits[j] < 0:
                raise ValueError(f"column {j}")
            for i in range(len(a)):
                if a[i, j] < 0:
                    raise ValueError(f"item {i}, {j}")
                out[i, j] = a[i, j] * limits[j]
        return out

    compiled, a, limits = in_kernels.compiled(logs), floats(40, 37), floats(37)
    a[30:, 9:] = a[3, 20] = limits[25:] = -1
    with pytest.raises(ValueError, match="item 30, 9"):
        compiled(a, limits)
    limits[9] = -1
    with pytest.raises(ValueError, match="column 9"):
        compiled(a, limits)
    assert max(as_on_a_gpu.launched) > 4


def test_a_gradient_and_a_batch(by_the_plan):
    def energy(x, others):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * x[others[i]] ** 2
        return total

    x, others = floats(3, 60).astype(np.float32), NUMBERS.integers(0, 60, 60, np.int32)
    got, want = (
        jax.jit(jax.vmap(jax.grad(each), (0, None)))(x, others)
        for each in (convert(energy, numpy="32-bit"), lambda x, at: (x * x[at] ** 2).sum())
    )
    np.testing.assert_allclose(got, want, 1e-5)
    assert max(as_on_a_gpu.launched) > 4


def check(seed):
    source = random_loops.source(seed, has_slices=seed % 2 == 1)
    nest = define(source, np=np, set_loop_options=set_loop_options)
    in_kernels.assert_like_python(nest, *random_loops.arguments(seed))


@pytest.mark.parametrize("seed", range(20))
def test_random_nests(seed, by_the_plan):
    check(seed)


def test_they_notice_when_the_dependence_test_is_taken_out(by_the_plan, monkeypatch):
    monkeypatch.setattr(independence, "_never_meet", lambda *_: True)
    with pytest.raises(AssertionError, match="not equal"):
        for seed in range(20):
            check(seed)


@pytest.mark.parametrize(
    ("target", "args", "said"),
    [
        (
            smooth,
            (floats(1002, 1002), floats(1002, 1002), 200),
            [
                "launches its inner loops in turn, because two iterations may touch",
                "1,000,000 lanes, over 2 nested loops",
                "lanes, with the loop around it",
                "enough parallel work",
            ],
        ),
        (relax, (floats(10**6),), ["each iteration waits for its test", "combine in a tree"]),
        (product, (floats(900, 900),) * 2, ["810,000 lanes", "inside each lane", "enough"]),
        (pairs, (floats(3000),), ["over 2 nested loops; their results combine in a tree"]),
        (
            histogram,
            (bins(10**5), floats(10**5)),
            ["100,000 lanes; additions to one item are atomic"],
        ),
        (scatter, (bins(10**5), floats(10**5)), ["additions to one item are atomic"]),
        (ranks, (bins(10**5),), ["one lane, because two iterations may touch"]),
        (two_parts, (floats(4, 10**5), floats(4, 10**5), floats(4)), ["400,000 lanes"]),
        (
            running,
            (floats(10**5),),
            ["too little parallel work", "most of the work is in one lane"],
        ),
        (
            smooth,
            (floats(30, 30), floats(30, 30), 10**4),
            ["most of the time would go on launches"],
        ),
        (lambda x, y: x + y, (floats(10**6),) * 2, ["most of the time would go on copying"]),
        (filtered, (floats(10**5),), ["Part of it has no plan, so there is no estimate"]),
        (powers, (floats(300, 300), 50), ["because a matrix product in it is a launch"]),
        (table, (500,), ["no loop is left after tracing"]),
    ],
)
def test_explain(target, args, said):
    text = plan_of(target, *args)
    assert [words for words in said if words not in text] == []
    assert "No kernel is made from this plan" in text


def test_the_plan_is_for_the_calls_own_numbers():
    def series(count):
        total = 0.0
        for i in range(count):
            total += math.sin(i) / (i + 1)
        return total

    assert "enough parallel work" in plan_of(series, 10**8)
    assert "too little parallel work" in plan_of(series, 100)
