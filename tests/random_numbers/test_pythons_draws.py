"""The methods of `random.Random`, against the running Python's."""

import random
import sys

import pytest

from converter import StagingError, convert
from tests.support.draws import assert_identical, assert_same_draws, jit, np


def new():
    return random.Random(7)


def test_integers():
    def draw(rng, low, high, width):
        found = np.zeros((200, 9), np.int64)
        for at in range(len(found)):
            found[at] = (
                rng.randrange(high + at),
                rng.randrange(low, high, 3),
                rng.randrange(high, low, low),
                rng.randint(low, high),
                rng.randint(0, sys.maxsize),
                rng.randrange(1),
                rng.randrange(2**32 + at - 100),
                rng.getrandbits(at % 64),
                rng.getrandbits(width),
            )
        return found, rng.randrange(np.int32(5)), rng.getrandbits(3)

    assert_same_draws(draw, new(), -4, 20, 40)


def test_floats():
    def draw(rng, a, b):
        found = np.zeros((300, 10))
        for at in range(len(found)):
            found[at] = (
                rng.uniform(a, b),
                rng.triangular(),
                rng.triangular(a, b, 1),
                rng.triangular(a, a, a),
                rng.gauss(a, b),
                rng.normalvariate(a, sigma=b),
                rng.lognormvariate(a, b),
                rng.expovariate(b),
                rng.paretovariate(b),
                rng.weibullvariate(a, b),
            )
        return found, rng.gauss(), rng.uniform(1, 2), rng.gauss(np.float64(a))

    assert_same_draws(draw, new(), 0.5, 2.5)
    assert_same_draws(lambda rng: rng.gauss(0, 1), new(), calls=3)


def test_draws_that_reject():
    def draw(rng, shapes):
        found = np.zeros((400, 3))
        for at in range(len(found)):
            shape = float(shapes[at % 5])
            found[at, 0], found[at, 1] = rng.gammavariate(shape, 2), rng.betavariate(shape, 2)
            found[at, 2] = rng.vonmisesvariate(1, shape)
        return found

    assert_same_draws(draw, new(), np.array([1e-7, 0.4, 1, 1.5, 40]))


@pytest.mark.skipif(sys.version_info < (3, 12), reason="Python 3.12 added it")
def test_binomial():
    def draw(rng, trials, chances):
        found = np.zeros((600,), np.int64)
        for at in range(len(found)):
            found[at] = rng.binomialvariate(int(trials[at % 5]), float(chances[at % 6]))
        return found, rng.expovariate()

    chances = np.array([0, 1e-20, 0.1, 0.5, 0.8, 1])
    assert_same_draws(draw, new(), np.array([0, 1, 12, 60, 10**6]), chances)


POPULATIONS = {
    "numbers": lambda x: [x, 2.0, 3.0, x * 2],
    "tuples": lambda x: [(0, 1), (1, 0), (-1, 0), (0, -1)],
    "strings": lambda x: ["north", "east", "south", "west"],
    "range": lambda x: range(3, 15, 3),
    "traced range": lambda x: range(int(x), int(x) + 4),
    "text": lambda x: "ACGT",
    "traced length": lambda x: [at * 2 for at in range(9) if at < x + 2],
}


@pytest.mark.parametrize("make", POPULATIONS.values(), ids=POPULATIONS)
def test_picks(make):
    def draw(rng, x):
        items = make(x)
        weighted = (
            rng.choices(items, [x, 1, 0, 2.5], k=4),
            rng.choices(items, cum_weights=(1, 2, 5, 9)),
        )
        return rng.choice(items), rng.choices(items, k=3), weighted, rng.sample(items, 3)

    assert_same_draws(draw, new(), 1.5, calls=5)


@pytest.mark.parametrize("name", ["numbers", "tuples", "strings", "traced length"])
def test_shuffle(name):
    def draw(rng, x):
        items = POPULATIONS[name](x)
        rng.shuffle(items)
        return items

    assert_same_draws(draw, new(), 1.5, calls=4)


def test_arrays_and_arguments():
    def draw(rng, xs, deck):
        rng.shuffle(xs), rng.shuffle(deck)
        return rng.choice(xs), rng.choices(xs, xs, k=2), rng.choices(xs, xs.astype(np.float32))

    assert_same_draws(draw, new(), np.linspace(0.1, 1, 9), list(range(52)), calls=3)


def test_samples_of_any_size():
    def draw(rng, length, count):
        repeated = rng.sample("abc", 3, counts=[1, length, 2])
        return rng.sample(range(length), count), rng.choices(range(length), k=count), repeated

    compiled, mine, pythons = jit(draw), new(), new()
    for sizes in (21, 5), (22, 5), (85, 6), (86, 6), (277, 22), (278, 85), (50, 50), (10**6, 9):
        assert_identical((compiled(mine, *sizes), mine), (draw(pythons, *sizes), pythons))
    assert compiled.trace_count == 1, compiled.retraces


def test_long_samples():
    def draw(rng):
        return sum(rng.choices([1, 2, 3], k=5000)), rng.sample(range(10**12), 40)

    assert_same_draws(draw, new())


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.randrange(n),
        lambda rng, n: rng.randint(1, n),
        lambda rng, n: rng.randrange(0, 5, n),
        lambda rng, n: rng.randrange(n + 0.5),
        lambda rng, n: rng.getrandbits(n - 1),
        lambda rng, n: rng.choice(range(n)),
        lambda rng, n: rng.choices([1, 2], [n, n]),
        lambda rng, n: rng.choices([1, 2], [1]),
        lambda rng, n: rng.choices([1, 2], 3),
        lambda rng, n: rng.sample(range(n), 1),
        lambda rng, n: rng.sample(np.ones(3), 1),
        lambda rng, n: rng.shuffle((1, 2)),
        lambda rng, n: rng.gammavariate(n, 1),
        lambda rng, n: rng.expovariate(n),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_errors(draw):
    with pytest.raises(Exception) as pythons:
        draw(new(), 0)
    with pytest.raises(pythons.type):
        jit(draw)(new(), 0)


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (lambda rng: rng.randbytes(2), "randbytes"),
        (lambda rng: rng.getrandbits(64), "getrandbits"),
        (lambda rng: rng.randrange(2**64), "randrange"),
        (lambda rng: rng.gammavariate(np.float32(2), 1), "gammavariate"),
    ],
)
def test_refusals(draw, name):
    with pytest.raises(StagingError, match=name):
        jit(draw)(new())


def test_gradients():
    jax = pytest.importorskip("jax")

    def draw(scale, shape, seed):
        rng = random.Random(int(seed))
        return rng.gauss(0, scale) + rng.gammavariate(shape, scale)

    with jax.enable_x64():
        staged = convert(draw, numpy=True)
        assert jax.jit(jax.grad(staged))(2.0, 3.0, 5) == pytest.approx(draw(1.0, 3.0, 5))
        with pytest.raises(StagingError, match="gammavariate"):
            jax.jit(jax.grad(staged, 1))(2.0, 3.0, 5)
