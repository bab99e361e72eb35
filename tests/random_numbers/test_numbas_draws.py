"""Draws inside Numba functions, against those that Numba compiles."""

import random
import threading

import pytest

from converter import StagingError, convert
from tests.support.draws import assert_identical, assert_same_draws, jit, np, state_of

numba = pytest.importorskip("numba")


@numba.njit
def seed(number):
    np.random.seed(number)
    random.seed(number + 1)


@numba.njit
def following():
    return np.random.randn(), np.random.random(), random.gauss(0.0, 1.0), random.random()


def assert_as_numba(original, *args):
    real, results = numba.njit(original), []
    compiled = jit(real)
    for run in compiled, real:
        seed(5)
        results.append([run(*args), following(), run(*args), following()])
    assert_identical(*results)
    assert compiled.trace_count == 1, compiled.retraces


def test_common_draws():
    def draw(n, x):
        found = np.zeros((300, 6))
        for at in range(len(found)):
            found[at, 0], found[at, 1] = np.random.random(), np.random.randn()
            found[at, 2], found[at, 3] = np.random.randint(at + 1), np.random.randint(-n, 2**40)
            found[at, 4], found[at, 5] = np.random.normal(x, -x), np.random.uniform(1, x)
        arrays = np.random.rand(2, 3), np.random.randn(3), np.random.randint(0, n, (2, 2))
        narrow = np.random.randint(np.int32(1), np.int32(n), 3)
        return found, arrays, narrow, np.random.exponential(x, 2), np.random.ranf()

    assert_as_numba(draw, 9, 2.5)


def test_other_floats():
    def draw(x):
        return (
            np.random.gamma(x, 2.0, 50),
            np.random.beta(0.5, x, 50),
            np.random.chisquare(x),
            np.random.standard_t(x),
            np.random.lognormal(0.0, x),
            np.random.standard_cauchy(),
            np.random.triangular(0.0, 1.0, x),
            np.random.pareto(x),
            np.random.weibull(x),
            np.random.vonmises(1.0, x),
            np.random.laplace(1.0, x),
            np.random.logistic(1.0, x),
            np.random.gumbel(1.0, x),
            np.random.rayleigh(x),
            np.random.dirichlet(np.array([0.5, x, 1.0]), 2),
        )

    assert_as_numba(draw, 2.5)


def test_counts():
    def draw(chances):
        found = np.zeros((600, 3), np.int64)
        for at in range(len(found)):
            p = chances[at % 5]
            found[at, 0], found[at, 1] = np.random.binomial(at * at, p), np.random.poisson(30 * p)
            found[at, 2] = np.random.geometric(max(p, 0.01))
        return found, np.random.multinomial(20, chances / 2, 3), np.random.negative_binomial(3, 0.4)

    assert_as_numba(draw, np.array([0, 0.001, 0.2, 0.7, 1]))


def test_arrangements():
    def draw(xs):
        items = xs.copy()
        np.random.shuffle(items), random.shuffle(items)
        chosen = np.random.choice(xs), np.random.choice(9, 3), np.random.choice(xs, 3, False)
        return items, chosen, np.random.permutation(xs)

    assert_as_numba(draw, np.arange(7.0))


def test_pythons_module():
    def draw(n, x):
        whole = random.randrange(n), random.randrange(n, 0, -2), random.randint(1, n)
        normal = random.gauss(1, x), random.normalvariate(1, x), random.lognormvariate(0.0, x)
        shaped = random.gammavariate(x, 2), random.betavariate(x, 1), random.vonmisesvariate(1.0, x)
        tailed = random.expovariate(x), random.paretovariate(x), random.weibullvariate(2, x)
        flat = random.uniform(1, x), random.triangular(0, x), random.triangular(0, x, 1)
        return (
            whole,
            normal,
            shaped,
            tailed,
            flat,
            np.array([random.getrandbits(64), random.getrandbits(n)]),
        )

    assert_as_numba(draw, 9, 2.5)


def test_a_staged_seed_reaches_numba_and_nothing_else():
    before = state_of(np.random.mtrand._rand), random.getstate()
    compiled = jit(seed)
    for number in 3, -1, 2**40 + 5:
        following(), compiled(number)
        got = following()
        seed(number)
        assert got == following()
    jit(following)()
    assert before == (state_of(np.random.mtrand._rand), random.getstate())


def test_python_and_numba_draw_from_their_own_states():
    def both():
        seed(1)
        return np.random.random(), following(), random.random()

    results = []
    for run in jit(both), both:
        np.random.seed(1), random.seed(2)
        results.append([run(), run()])
    assert_identical(*results)


def test_each_thread_has_its_own():
    compiled, found = jit(following), []
    seed(1), compiled(), seed(1)
    thread = threading.Thread(target=lambda: found.append((seed(2), compiled())[1]))
    thread.start(), thread.join()
    found.append(compiled())
    assert found == [(seed(number), following())[1] for number in (2, 1)]


def test_a_parallel_loop_keeps_its_order():
    def draw(n):
        found, total = np.zeros(n), 0
        for at in numba.prange(n):
            found[at] = np.random.random()
            total += np.random.randint(5)
        return found, total

    results = []
    for run in jit(numba.njit(parallel=True)(draw)), numba.njit(draw):
        seed(5)
        results.append(run(300_000))
    assert_identical(*results)


def test_a_generator_has_numpys_stream():
    @numba.njit
    def draw(rng):
        return rng.random(), rng.integers(0, 9, 3), rng.normal(1.0, 2.0)

    assert_same_draws(draw, np.random.default_rng(1))


def test_errors_and_refusals():
    with pytest.raises(ValueError, match="empty range"):
        jit(numba.njit(lambda n: np.random.randint(n)))(0)
    with pytest.raises(StagingError, match="Numba's `np.random.zipf`"):
        jit(numba.njit(lambda a: np.random.zipf(a)))(2.0)
    jax = pytest.importorskip("jax")
    with pytest.raises(StagingError, match="64-bit"):
        jax.jit(convert(following))()
    with jax.enable_x64(), pytest.raises(StagingError, match="same numbers"):
        jax.jit(convert(following))()


@pytest.mark.parametrize("name", ["f", "logseries", "power", "wald"])
def test_the_other_draws_that_are_not_staged(name):
    draw, args = getattr(np.random, name), (0.5, 2.0)[: 1 + (name in ("f", "wald"))]
    with pytest.raises(StagingError, match=f"`np.random.{name}`"):
        jit(numba.njit(lambda: draw(*args)))()
