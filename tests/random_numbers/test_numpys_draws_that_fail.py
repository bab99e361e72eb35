"""NumPy's errors, what is refused, and draws under `grad` and `vmap`."""

import pytest

from converter import StagingError, convert
from tests.support.draws import assert_identical, jit, np, state_of

jax = pytest.importorskip("jax")
MODERN, LEGACY = np.random.default_rng, np.random.RandomState

#: Each is given a generator and `np.array([1.0, 2.0])`.
MISTAKES = [
    lambda rng, x: rng.normal(0, -x[0]),
    lambda rng, x: rng.exponential(-0.0 * x),
    lambda rng, x: rng.normal(x, 1, 3),
    lambda rng, x: rng.normal(x, [1, 2, 3]),
    lambda rng, x: rng.normal(x * 1j),
    lambda rng, x: rng.random(-1),
    lambda rng, x: rng.random(dtype=int),
    lambda rng, x: rng.random(3, out=x),
    lambda rng, x: rng.random(dtype=np.float32, out=x),
    lambda rng, x: rng.uniform(x[1], x[0]),
    lambda rng, x: rng.uniform(0, x * np.inf),
    lambda rng, x: rng.zipf(x),
    lambda rng, x: rng.poisson(x[0] * 1e19),
    lambda rng, x: rng.binomial(3, x),
    lambda rng, x: rng.binomial(x, 0.5),
    lambda rng, x: rng.multinomial(3, [0.7, x[0] / 2, 0]),
    lambda rng, x: rng.integers(int(x[0]), 1),
    lambda rng, x: rng.integers(x.astype(int) * 200, dtype=np.uint8),
    lambda rng, x: rng.integers(-int(x[0]), 5, dtype=np.uint64),
    lambda rng, x: rng.integers(5, dtype=float),
    lambda rng, x: rng.choice(x[0]),
    lambda rng, x: rng.choice(x[x > 5]),
    lambda rng, x: rng.choice(x, 3, False),
    lambda rng, x: rng.choice(2, p=x),
    lambda rng, x: rng.choice(3, p=x / 3),
    lambda rng, x: rng.choice(2, 2, False, x - 1),
    lambda rng, x: rng.shuffle(x, axis=1),
    lambda rng, x: rng.shuffle([1, 2], axis=1),
    lambda rng, x: rng.permuted(x, out=np.zeros(2, int)),
    lambda rng, x: rng.multivariate_normal(x, np.eye(3)),
    lambda rng, x: rng.multivariate_normal(x, np.diag(-x), check_valid="raise"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_error_is_numpys(mistake):
    mine, numpys = MODERN(0), MODERN(0)
    with pytest.raises((ValueError, TypeError, OverflowError, NotImplementedError)) as wanted:
        mistake(numpys, np.array([1.0, 2.0]))
    with pytest.raises(wanted.type):
        jit(mistake)(mine, np.array([1.0, 2.0]))
    assert state_of(mine) == state_of(numpys)


def test_error_names_the_users_line():
    def draw(rng, scale):
        return rng.normal(0, scale)

    with pytest.raises(ValueError, match=r"scale < 0.*that_fail.py, line \d+, in draw"):
        jit(draw)(MODERN(0), -1.0)


def test_warning_names_the_users_line():
    with pytest.warns(RuntimeWarning, match="positive-semidefinite") as caught:
        jit(lambda rng, cov: rng.multivariate_normal([0, 0], cov))(MODERN(0), -np.eye(2))
    assert caught[0].filename == __file__


def test_legacy_uniform_takes_its_bounds_in_any_order():
    def draw(rng, high):
        return rng.uniform(3, high)

    assert_identical(jit(draw)(LEGACY(0), 1.0), draw(LEGACY(0), 1.0))


def test_refusals_name_the_draw():
    with pytest.raises(StagingError, match="`hypergeometric`"):
        jit(lambda rng: rng.hypergeometric(3, 4, 5))(MODERN(0))
    with pytest.raises(StagingError, match="`choice`"):
        jit(lambda rng: rng.choice(["a", "b"], 3))(MODERN(0))


@pytest.fixture
def in_64_bits():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.mark.usefixtures("in_64_bits")
def test_gradient_by_location_and_scale():
    def total(x):
        rng = MODERN(1)
        arrays = rng.normal(x, x[1], (3, 2)) + rng.uniform(-x, x[1]) + rng.lognormal(x, x[0])
        vectors = rng.multivariate_normal(x, np.diag(x), method="cholesky")
        return (arrays * vectors).sum() + rng.exponential(x[0]) + rng.vonmises(x[1], 2.0)

    x = np.array([0.3, 0.8])
    slopes = [(total(x + step) - total(x - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(jax.jit(jax.grad(convert(total, numpy=True)))(x), slopes, rtol=1e-6)


WITHOUT_GRADIENT = {
    "gamma": lambda x: MODERN(2).gamma(x[0]),
    "poisson": lambda x: MODERN(2).poisson(x).sum() * x[0],
    "choice": lambda x: MODERN(2).choice(x, p=x),
    "multivariate_normal": lambda x: MODERN(2).multivariate_normal(x, np.diag(x))[0],
}


@pytest.mark.usefixtures("in_64_bits")
@pytest.mark.parametrize("name", WITHOUT_GRADIENT)
def test_gradient_by_another_parameter_is_refused(name):
    with pytest.raises(StagingError, match=f"`{name}`.*no gradient"):
        jax.jit(jax.grad(convert(WITHOUT_GRADIENT[name], numpy=True)))(np.array([0.3, 0.7]))


@pytest.mark.usefixtures("in_64_bits")
def test_lanes_that_skip_a_draw_may_have_any_parameter():
    def draw(a):
        rng = MODERN(3)
        return rng.zipf(a) + rng.poisson(a) + rng.beta(a - 1, 0.5) if a > 1 else 0.0

    lanes = np.array([1.5, 40.0, 1.0, -1e-9, np.nan])
    # What is exported has no kernels, and XLA runs both sides in every lane.
    batched = jax.export.export(jax.jit(jax.vmap(convert(draw, numpy=True, checks=False))))(lanes)
    np.testing.assert_allclose(batched.call(lanes), list(map(draw, lanes)), rtol=1e-12)
