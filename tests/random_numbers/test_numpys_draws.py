"""The numbers of each of NumPy's distributions, in quantities that reach their rare branches."""

import inspect

import pytest

from tests.support.draws import assert_identical, assert_same_draws, jit, np

MANY = 100_000
MODERN, LEGACY = np.random.default_rng, np.random.RandomState
both = pytest.mark.parametrize("make", [MODERN, LEGACY])

#: For each method, rows of parameters that take it down each of its ways.
PARAMETERS = {
    "uniform": [(-1, 3), (2, 2)],
    "normal": [(0, 1), (-3, 0.1), (1, 0), (0, np.nan)],
    "exponential": [(1,), (0.3,)],
    "laplace": [(1, 2)],
    "gumbel": [(1, 2)],
    "logistic": [(1, 2)],
    "rayleigh": [(2,)],
    "lognormal": [(0.1, 2), (800, 1)],
    "pareto": [(2,)],
    "weibull": [(0,), (0.7,)],
    "power": [(0.3,)],
    "triangular": [(0, 1, 3), (0, 0, 1)],
    "wald": [(1.5, 2), (1e6, 1e-3)],
    "vonmises": [(1, 1e-9), (3, 1e-6), (-3, 2), (3.141, 1e7), (0, np.nan)],
    "gamma": [(0, 1), (0.01, 1), (0.5, 2), (1, 1), (1.01, 1), (30, 2), (np.nan, 1)],
    "beta": [(0.5, 0.5), (1, 1), (0.001, 0.002), (1e-200, 1e-150), (2, 0.5)],
    "chisquare": [(1,), (5,)],
    "f": [(3, 7)],
    "standard_t": [(2.5,)],
    "poisson": [(0,), (3,), (10,), (1e4,), (1e15,)],
    "binomial": [(0, 0.5), (5, 0), (5, 1), (20, 0.3), (200, 0.5), (1000, 0.7), (10**17, 1e-16)],
    "negative_binomial": [(3, 0.4), (0.5, 0.01), (5, 1e-14)],
    "geometric": [(1,), (0.5,), (0.01,)],
    "zipf": [(1.1,), (3,)],
    "logseries": [(0,), (0.9,)],
}


@both
@pytest.mark.parametrize("name", PARAMETERS)
def test_distribution(name, make):
    def draw(rng, *columns):
        return getattr(rng, name)(*columns, size=(MANY, len(columns[0])))

    columns = map(np.array, zip(*PARAMETERS[name], strict=True))
    assert_same_draws(draw, make(1), *columns, calls=1)


@both
def test_signatures_are_numpys(make):
    from converter.runtime.library.random.rules import DRAWS

    def described(method):
        return [(x.name, x.kind) for x in inspect.signature(method).parameters.values()]

    real = make(0)
    ours = DRAWS[type(real)](None, None)
    for name in set(dir(real)) & set(dir(ours)) - set(dir(tuple)) - {"seed", "spawn"}:
        try:
            wanted = described(getattr(real, name))
        except ValueError:
            pytest.skip("This NumPy has no signatures.")
        assert described(getattr(ours, name)) == wanted, name


@both
def test_scalars_are_pythons_numbers(make):
    def draw(rng, x, n):
        floats = rng.random(), rng.uniform(high=x), rng.normal(x), rng.standard_normal()
        return *floats, rng.exponential(x), rng.lognormal(x), rng.poisson(x), rng.binomial(n, 0.5)

    compiled = jit(draw)
    for x, n in (1.5, 7), (20.0, 300):
        assert_identical(compiled(make(2), x, n), draw(make(2), x, n))
    assert compiled.trace_count == 1


def test_constant_exponents_use_pow():
    def draw(rng):
        return rng.weibull(2, MANY), rng.weibull(0.5, MANY), rng.power(2, MANY), rng.zipf(3, MANY)

    assert_same_draws(draw, MODERN(3), calls=1)


@pytest.mark.parametrize("source", [np.random.PCG64, np.random.MT19937])
def test_ziggurats(source):
    def draw(rng):
        normal, exponential = rng.standard_normal, rng.standard_exponential
        return normal(10 * MANY), normal(10 * MANY, "f"), exponential(10 * MANY, np.float32)

    assert_same_draws(draw, np.random.Generator(source(4)), calls=1)


def test_options_of_standard_draws():
    def draw(rng):
        inverted = rng.standard_exponential(MANY, method="inv")
        singles = rng.random(9, np.float32), rng.standard_exponential(MANY, np.float32, "inv")
        gammas = rng.standard_gamma([0, 0.3, 1, 4.1], (MANY, 4), np.float32)
        return inverted, singles, gammas, rng.random(dtype=np.float32), rng.standard_cauchy(9)

    assert_same_draws(draw, MODERN(5))


def test_legacy_names_and_the_spare_normal():
    def draw(rng):
        normals = rng.randn(), rng.randn(2, 3), rng.standard_exponential(2)
        return normals, rng.rand(), rng.rand(2, 1), rng.random_sample(3)

    assert_same_draws(draw, LEGACY(np.random.PCG64(6)))


def test_out_is_filled_in_the_order_of_memory():
    def draw(rng, grid):
        made = np.empty((2, 3), np.float32)
        assert rng.random(dtype=np.float32, out=made) is made
        rng.standard_normal(out=grid.T)
        rng.random(3, out=grid[1])
        return made

    assert_same_draws(draw, MODERN(7), np.zeros((2, 3)))


def test_sizes():
    def draw(rng, x, n):
        fixed = rng.normal(size=()), rng.random([2, n]), rng.random(x.shape), rng.random(0)
        broadcast = rng.uniform(-x, [[8], [9]]), rng.normal(x[:, None], 1, (len(x), 2))
        count = rng.integers(1, 9)
        return (
            fixed,
            broadcast,
            rng.random(count),
            rng.normal(x, 1, (count, 3)),
            rng.normal(x[x > 1]),
        )

    assert_same_draws(draw, MODERN(8), np.arange(3.0), 4)


def test_one_trace_serves_all_lengths():
    def draw(rng, x):
        return rng.normal(x, 1), rng.integers(len(x), size=len(x)), rng.choice(x, 2, False)

    compiled = jit(draw)
    for x in map(np.ones, (5, 7, 12, 30)):
        assert_identical(compiled(MODERN(9), x), draw(MODERN(9), x))
    assert compiled.trace_count <= 2


@pytest.mark.parametrize(("make", "name"), [(MODERN, "integers"), (LEGACY, "randint")])
class TestIntegers:
    @pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
    def test_dtype(self, make, name, dtype):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max

        def draw(rng, lows, n):
            integers = getattr(rng, name)
            whole, mixed = integers(least, most + 1, 33, dtype), integers(lows, n, (99, 3), dtype)
            return whole, mixed, integers(least, most // 3 * 2, MANY, dtype)

        assert_same_draws(draw, make(10), np.array([least, 0, 6], dtype), 7)

    def test_scalars_and_bools(self, make, name):
        def draw(rng, n, highs):
            integers = getattr(rng, name)
            scalars = (
                integers(n),
                integers(3, 4),
                integers(n / 2, dtype=int),
                integers(2, dtype=bool),
            )
            bools = integers([0, 1, 0], [2, 2, 1], (40, 3), bool)
            return scalars, bools, integers(highs, size=(9, 3)), integers(3, 3, 0)

        assert_same_draws(draw, make(11), 7, np.array([2**32 - 1, 2**32, 2**32 + 1]))


def test_endpoint():
    def draw(rng, n, highs):
        widest = rng.integers(highs, dtype=np.uint64, endpoint=True)
        return widest, rng.integers(n, n, endpoint=True), rng.integers(255, None, 9, "u1", True)

    assert_same_draws(draw, MODERN(12), 3, np.array([2**64 - 1, 7], np.uint64))


def test_random_integers():
    def draw(rng, n):
        return rng.random_integers(n), rng.random_integers(2, n, 30)

    with pytest.warns(DeprecationWarning, match="deprecated"):
        assert_same_draws(draw, LEGACY(13), 5)


@both
def test_multinomial(make):
    def draw(rng, n, chances):
        return rng.multinomial(n, chances, (1000, 2))

    assert_same_draws(draw, make(14), 300, np.array([0.02, 0, 0.6, 0.38, 0, 0]))


def test_multinomial_broadcasts():
    def draw(rng, counts):
        return rng.multinomial(counts, [[0.2, 0.8], [0.5, 0.5]])

    assert_same_draws(draw, MODERN(15), np.array([[3], [0], [400]]))


@both
def test_dirichlet(make):
    def draw(rng, alpha):
        return rng.dirichlet(alpha, 1000)

    compiled, last = jit(draw), 0.0 if make is MODERN else 0.01
    for alpha in np.array([[1, 2, 0.5, 1], [0.01, 0.02, last, last]]):
        assert_identical(compiled(make(16), alpha), draw(make(16), alpha))


@pytest.mark.parametrize(
    ("make", "options"),
    [(MODERN, {}), (LEGACY, {}), (MODERN, {"method": "eigh"}), (MODERN, {"method": "cholesky"})],
)
def test_multivariate_normal(make, options):
    def draw(rng, mean, cov):
        constant = rng.multivariate_normal(mean[:2], [[2, -0.3], [-0.3, 1]], **options)
        return constant, rng.multivariate_normal(mean, cov, (4, 2), **options), rng.random()

    # Two of its variances are equal, so its axes are LAPACK's choice.
    given = np.arange(3.0), np.eye(3) + 0.5
    for got, want in zip(jit(draw)(make(17), *given), draw(make(17), *given), strict=True):
        # NumPy's product of matrices rounds as its BLAS does.
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-14, strict=True)
