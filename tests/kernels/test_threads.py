"""Threads change no result, and stay within the cores that the process may use."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from in_kernels import compiled, marks

from converter.kernels.cpu import threads

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="It sets affinity.")

X = np.random.default_rng(0).normal(size=300_000)


def energy(x):
    total = 0.0
    for i in range(len(x)):
        total += np.sin(x[i]) * x[i]
    return total, (x * x).sum()


@pytest.fixture
def four_threads(monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: 4)


def test_a_sum_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    run, sums = compiled(energy), set()
    for count in 1, 2, 3, 7:
        monkeypatch.setattr(threads, "count", lambda count=count: count)
        sums.update(run(X) for _ in range(5))
    assert len(sums) == 1
    np.testing.assert_allclose(sums.pop(), energy(X), rtol=1e-12)


def test_the_affinity_is_honoured():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert "no threads, because this process has one core" in marks(energy, X)
    finally:
        os.sched_setaffinity(0, cores)


def test_a_small_loop_stays_on_one_thread(four_threads):
    assert "4 threads" in marks(energy, X)
    assert "4 threads" not in marks(energy, X[:200])


def test_the_earliest_iteration_reports_its_error(four_threads):
    def roots(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError(f"item {i}")
            out[i] = np.exp(np.sqrt(x[i]))
        return out

    run = compiled(roots)
    assert "4 threads" in marks(roots, X)
    for first in 0, 74_999, 150_000, 299_998:
        x = np.ones(len(X))
        x[first], x[first + 1 :: 1000] = -1, -1
        with pytest.raises(ValueError, match=f"^item {first}\\b"):
            run(x)


def test_an_endless_iteration_after_an_error_is_given_up(four_threads):
    def halvings(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            if x[i] <= 0:
                raise ValueError("not positive")
            size = x[i]
            while size > 1:
                size /= 2
            out[i] = size
        return out

    x = np.full(100_000, np.inf)
    x[:20], x[20] = 5, 0
    with pytest.raises(ValueError, match="not positive"):
        compiled(halvings)(x)


def test_python_threads_can_share_a_function(four_threads):
    run = compiled(energy)
    want = [run(X * scale) for scale in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda scale: run(X * scale), [*range(8)] * 4)) == want * 4


def test_python_runs_while_a_kernel_does():
    def fill(out, steps):
        x = 0.3
        for i in range(len(out)):
            for _ in range(steps):
                x = 3.9 * x * (1 - x)
            out[i] = x

    run, out, seen = compiled(fill, checks=False), np.zeros(100), set()
    run(out.copy(), np.int64(1))
    worker = threading.Thread(target=run, args=(out, np.int64(1_000_000)))
    worker.start()
    while worker.is_alive():
        seen.add(sum(map(bool, out.tolist())))
    assert seen - {0, 100}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_threads_of_its_own(four_threads):
    run = compiled(energy)
    want = run(X)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(run(X) != want))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def summaries(x):
    product, least, is_found = np.int64(1), np.inf, False
    for i in range(len(x)):
        product *= np.int64(x[i] > -9)
        least = min(least, x[i])
        if x[i] > 3:
            is_found = True
    return product, least, is_found


def best_position(x):
    best, at = -np.inf, -1
    for i in range(len(x)):
        if x[i] > best:
            best, at = x[i], i
    return best, at


@pytest.mark.parametrize("program", [summaries, best_position])
def test_reductions_leave_iterations_independent(program, four_threads):
    assert "4 threads" in marks(program, X) and compiled(program)(X) == program(X)


def test_prange_declares_that_computed_writes_do_not_collide(four_threads):
    def scattered(x, order, counting):
        out = np.zeros(len(x))
        for i in counting(len(x)):
            out[order[i]] = np.sin(x[i])
        return out

    prange, order = pytest.importorskip("numba").prange, np.argsort(X)
    declared, plain = (marks(scattered, X, order, each) for each in (prange, range))
    assert "may touch" in plain and "may touch" not in declared
    np.testing.assert_allclose(compiled(scattered)(X, order, prange), scattered(X, order, range))
