"""The staged distributions, beside SciPy's own."""

import warnings

import numpy as np
import pytest
from draws import assert_same_draws, jit
from in_kernels import marks

from converter import StagingError, convert

jax = pytest.importorskip("jax")
stats = pytest.importorskip("scipy.stats")
INF, NAN = np.inf, np.nan

#: For each shape parameter: an ordinary value, some at the edges, and an invalid one.
CONTINUOUS = {
    "beta": [(2.5, 1, 0.5, 40, -1), (1.5, 1, 0.3, 3, 2)],
    "cauchy": [],
    "chi2": [(3, 2, 1, 50, 0)],
    "expon": [],
    "gamma": [(2.5, 1, 0.5, 60, -1)],
    "halfnorm": [],
    "invgamma": [(2.5, 1, 0.5, 9, NAN)],
    "laplace": [],
    "logistic": [],
    "lognorm": [(0.7, 1, 0.1, 3, 0)],
    "norm": [],
    "t": [(4, 1, 1e9, 120, -2)],
    "truncnorm": [(-1, 0, -INF, 3, 1), (2, INF, 0.4, 30, 1)],
    "uniform": [],
    "weibull_min": [(1.5, 1, 0.5, 3, 0)],
}
DISCRETE = {
    "bernoulli": [(0.3, 0, 1, 1e-9, 1.5)],
    "binom": [(7, 3, 3, 100, 2.5), (0.3, 0, 1, 0.4, 0.5)],
    "geom": [(0.3, 1, 1e-9, 0.9, 0)],
    "nbinom": [(2.5, 1, 3, 80, 0), (0.3, 1, 1e-3, 0.7, 0.5)],
    "poisson": [(2.5, 0, 1e-9, 50, -1)],
}
POINTS = np.array([-INF, -30, -1, 0.5, 0.5001, 0.9, 1.7, 2.5, 9, 30, INF, NAN])[:, None]
SHARES = np.array([-0.1, 0, 1e-5, 0.01, 0.3, 0.5, 0.8, 0.99, 0.99999, 1, 1.1, NAN])[:, None]
COUNTS = np.array([-3, 0, 1, 2, 2.5, 3, 4, 8, 9, 45, NAN])[:, None]


def assert_like_scipy(original, *args, rtol=1e-9):
    with warnings.catch_warnings(action="ignore"):
        want = original(*args)
    for at, (ours, theirs) in enumerate(zip(jit(original)(*args), want, strict=True)):
        assert type(ours) is type(theirs), at
        np.testing.assert_allclose(ours, theirs, rtol, 1e-15, err_msg=f"result {at}", strict=True)


def assert_has_gradient(original, point):
    with jax.enable_x64():
        slopes = jax.jit(jax.grad(convert(original, numpy=True)))(point)
    steps = 1e-6 * np.eye(len(point))
    want = [(original(point + step) - original(point - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(slopes, want, 1e-5, 1e-7)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_inside_and_outside_the_support(name):
    def every_method(x, q, shapes, loc, scale):
        d = getattr(stats, name)
        of_points = d.pdf, d.logpdf, d.cdf, d.logcdf, d.sf, d.logsf
        quantiles = [method(q, *shapes, loc, scale) for method in (d.ppf, d.isf)]
        return [method(x, *shapes, loc=loc, scale=scale) for method in of_points] + quantiles

    shapes = tuple(np.array([*values, values[0]], float) for values in CONTINUOUS[name])
    assert_like_scipy(every_method, POINTS, SHARES, shapes, 0.5, np.array([2.0] * 5 + [-1]))


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_inside_and_outside_the_support(name):
    def every_method(k, shapes, loc):
        d = getattr(stats, name)
        methods = d.pmf, d.logpmf, d.cdf, d.logcdf, d.sf, d.logsf
        return [method(k, *shapes, loc=loc) for method in methods]

    assert_like_scipy(every_method, COUNTS, tuple(map(np.array, DISCRETE[name])), 1)


def test_tails_keep_their_digits():
    def shares(k, p):
        rare = stats.binom.cdf(k, 1e12, p * 1e-11)
        return (
            rare,
            -1e20 * stats.nbinom.logcdf(k, 10, p),
            stats.truncnorm.cdf(-(p + 1e200), -INF, 1),
        )

    assert_like_scipy(shares, 10, 0.999)


def test_many_trials_keep_their_digits():
    def chances(k, n):
        return stats.binom.pmf(k, n, 0.25), stats.nbinom.pmf(3 * k, k, 0.25)

    assert_like_scipy(chances, np.array([250_000_000, 250_010_000]), 10**9)


def test_result_types_and_keywords():
    def densities(x, single, count):
        return (
            stats.norm.pdf(x),
            stats.norm.logpdf(x=single, loc=single[0], scale=np.float32(2)),
            stats.gamma.logpdf([x, 2 * x], a=count, scale=x),
            stats.poisson.pmf(k=count, mu=x),
            stats.expon.ppf(q=x),
            stats.uniform.cdf(count, 0, 7),
        )

    assert_like_scipy(densities, 0.3, np.float32([0.5, 2]), 3, rtol=1e-6)


def test_frozen_outside_and_inside():
    prior = stats.gamma(2.0, scale=3.0)

    def densities(x, width):
        near, counts = stats.norm(x[0], scale=width), stats.poisson(width)
        return prior.logpdf(x), near.pdf(x), near.cdf(1.0), near.ppf(0.2), counts.pmf(2)

    assert_like_scipy(densities, np.array([0.5, 2.0]), 1.5)


def test_a_frozen_distribution_may_change_between_calls():
    cov, x = COV.copy(), np.array([0.5, 2.0])
    prior, normal = stats.norm(0, scale=2.0), stats.multivariate_normal([0, 1], cov)

    def density(x):
        return prior.logpdf(x) + normal.logpdf(x)

    compiled = jit(density)
    compiled(x)
    prior.kwds["scale"], prior.args, normal.mean[0], cov[0, 0] = 3.0, (1.0,), 4, 9
    np.testing.assert_allclose(compiled(x), density(x))


def test_a_traced_covariance_must_stay_as_it_was_frozen():
    def density(cov):
        normal = stats.multivariate_normal([0, 1], cov)
        cov *= 2
        return normal.logpdf([1, 1])

    with jax.enable_x64(), pytest.raises(RuntimeError, match="since it was frozen"):
        jax.jit(convert(density, numpy=True))(COV).block_until_ready()


def test_a_subclass_keeps_its_own_formula():
    class Tilted(type(stats.expon)):
        def _pdf(self, x):
            return 2 * np.exp(-2 * x)

    tilted = Tilted(a=0.0)
    assert_like_scipy(lambda x: [tilted.pdf(x)], np.array([0.5, 2.0]))


def test_a_missing_shape_is_scipys_error():
    with pytest.raises(TypeError, match="missing 1 required"):
        jit(lambda x: stats.gamma.pdf(x))(1.0)


def test_what_has_no_formula_is_still_scipys():
    assert_like_scipy(lambda x: [stats.poisson.ppf(0.9, x), stats.gumbel_r.cdf(x)], 2.5)


@pytest.mark.parametrize("name", ["beta", "gamma", "lognorm", "t", "truncnorm", "weibull_min"])
def test_points_outside_add_no_nan_to_a_gradient(name):
    d, x = getattr(stats, name), np.array([-INF, -3, 0.8, 1.7, 5])

    def total(p):
        logs = d.logpdf(x, *p)
        shares = d.pdf(x, *p).sum() + d.cdf(x, *p).sum() + d.sf(INF, *p) + d.ppf(0.3, *p)
        return np.where(logs > -INF, logs, 0).sum() + shares

    assert_has_gradient(total, np.array([*(values[0] for values in CONTINUOUS[name]), 0.5, 2.0]))


def test_a_point_at_the_edge_adds_no_nan():
    x = np.array([0, 0.5, 1])

    def total(p):
        densities = stats.gamma.pdf(x, p[0], scale=p[1]) + stats.beta.pdf(x, *p)
        return np.sum(densities + stats.poisson.pmf([1, 2, 0], p[0] * x))

    assert_has_gradient(total, np.array([2.5, 3.0]))


def test_gradients_of_counts():
    k = np.array([-1, 0, 1, 2.5, 3, 9])

    def total(p):
        chance, mean = p
        chances = stats.binom.pmf(k, 3, chance) + stats.nbinom.pmf(k, mean, chance)
        chances += stats.bernoulli.pmf(k, chance) + stats.geom.pmf(k, chance)
        shares = stats.poisson.cdf(k, mean) + stats.binom.cdf(k, 3, chance)
        return chances.sum() + shares.sum() + stats.poisson.logpmf(2, mean)

    assert_has_gradient(total, np.array([0.3, 2.5]))


def test_a_likelihood_is_one_kernel():
    def likelihood(x, k, width):
        of_points = stats.norm.logpdf(x, 1, width) + stats.t.logpdf(x, 4, scale=width)
        return np.sum(of_points + stats.gamma.logpdf(x, width) + stats.poisson.logpmf(k, x))

    said = marks(likelihood, np.linspace(1, 2, 50), np.arange(50), 1.5)
    assert "kernel" in said and "XLA" not in said and "host" not in said


COV = np.array([[2.0, 0.3], [0.3, 1.0]])


def test_multivariate_normal():
    normal, fixed = stats.multivariate_normal, stats.multivariate_normal([0, 1], COV)

    def densities(x, mean, cov):
        return (
            normal.logpdf(x, mean, cov),
            normal.pdf(x[0], mean=mean, cov=cov[0, 0]),
            normal.logpdf(x[:1], mean, np.diag(cov)),
            normal.logpdf(x[:, 0], mean[0], cov[1, 1]),
            normal.logpdf(x, cov=cov),
            fixed.pdf(x),
            normal(mean, cov).logpdf(x),
        )

    assert_like_scipy(densities, np.arange(6.0).reshape(3, 2), np.array([0.5, 1.0]), COV)


def test_a_bad_covariance_raises_as_in_scipy():
    density = jit(lambda cov: stats.multivariate_normal.logpdf([0, 1], [0, 0], cov))
    for cov, error in (np.ones((2, 2)), np.linalg.LinAlgError), (-COV, ValueError):
        with pytest.raises(error) as caught:
            density(cov)
        assert caught.type is error


def test_equal_variances_have_a_gradient():
    def density(p):
        cov = np.array([[p[0], p[1]], [p[1], 1.0]])
        frozen = stats.multivariate_normal(p, cov)
        return stats.multivariate_normal.logpdf([0.3, 1], p, cov) + frozen.pdf([1, 0.5])

    assert_has_gradient(density, np.array([1.0, 0.0]))


def test_draws_are_scipys():
    def sample(rng, x):
        return (
            stats.norm.rvs(x, 2, size=3, random_state=rng),
            stats.norm.rvs(random_state=rng),
            stats.norm.rvs([[x, 0]], random_state=rng),
            stats.norm.rvs(x, 0 * x, random_state=rng),
            stats.uniform.rvs([0, x], 2, random_state=rng),
            stats.expon(scale=x).rvs((2, 2), rng),
            stats.gamma.rvs(x, 0, 1, 2, random_state=rng),
            stats.beta.rvs(x, 2, random_state=rng),
            stats.poisson.rvs(x, random_state=rng),
            stats.binom.rvs(9, x / 4, loc=1, size=3, random_state=rng),
            stats.bernoulli.rvs(0.5, random_state=rng),
        )

    assert_same_draws(sample, np.random.default_rng(0), 1.5)


def test_the_other_families_draw_from_the_global_stream():
    families = [
        (getattr(stats, name), [values[0] for values in shapes])
        for name, shapes in (CONTINUOUS | DISCRETE).items()
        if name not in "bernoulli beta binom expon gamma norm poisson uniform".split()
    ]

    def sample(loc):
        seeded = stats.norm.rvs(loc, random_state=3)
        return [seeded, np.random.random(), *[d.rvs(*p, size=2) + loc for d, p in families]]

    found = []
    for run in sample, jit(sample):
        np.random.seed(0)
        found.append(np.hstack([*run(1), *run(1), np.random.random()]))
    np.testing.assert_allclose(*found, 1e-12)


@pytest.mark.parametrize("name", ["norm", "gumbel_r", "multivariate_normal"])
@pytest.mark.parametrize("generator", [None, np.random.default_rng(0)])
def test_a_bare_jit_does_not_repeat_a_draw(name, generator):
    def noisy(x, source=generator):
        return x + getattr(stats, name).rvs(random_state=source)

    with pytest.raises(StagingError, match="same numbers"):
        jax.jit(convert(noisy))(1.0)
    assert np.isclose(jax.jit(convert(noisy), static_argnums=1)(1.0, 3), noisy(1.0, 3))


def test_a_draw_checks_its_parameters():
    draw = jit(lambda rng, scale: stats.norm.rvs(0, scale, random_state=rng))
    with pytest.raises(ValueError, match="Domain error"):
        draw(np.random.default_rng(0), -1.0)
