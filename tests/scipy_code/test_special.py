"""The everyday functions of `scipy.special`: their values, their slopes, and where they run."""

import numpy as np
import pytest
from in_kernels import compiled, marks

from converter import StagingError, convert

jax = pytest.importorskip("jax")
special = pytest.importorskip("scipy.special")

EDGES = np.array([-np.inf, -800, -31, -29, -1, -1e-9, 0, 1e-3, 0.5, 1, 2, 8, 30, np.inf, np.nan])
#: Where each is differentiated. It has no gradient by an int.
POINTS = {
    **dict.fromkeys(
        """
        digamma ellipe erfcinv erfi erfinv exp1 expi exprel gamma gammaln j0 j1 k0 k0e k1 k1e
        log_expit log_ndtr ndtri rgamma y0 y1
        """.split(),
        (0.4,),
    ),
    **dict.fromkeys(
        """
        binom boxcox chdtr chdtri gammainc gammainccinv huber owens_t stdtr stdtrit
        """.split(),
        (2.5, 0.3),
    ),
    **dict.fromkeys("betainc betaincc betainccinv betaincinv".split(), (2.5, 1.2, 0.3)),
    **dict.fromkeys("expn iv ive jv kv kve yv".split(), (2, 1.3)),
    "hyp1f1": (2, 3, -6.3),
    "hyp2f1": (1, 2, 3, 0.3),
    "ndtri_exp": (-3.0,),
}
AT_SEAMS = [
    ("exprel", (0.0,)),
    ("log_expit", (0.0,)),
    ("log_ndtr", (0.0,)),
    ("log_ndtr", (-40.0,)),
    ("rgamma", (-2.0,)),
    ("binom", (2.0, 4.0)),
    ("binom", (0.3, -2.0)),
    ("boxcox", (3.0, 0.0)),
    ("digamma", (-30.3,)),
    ("ellipk", (-6.3,)),
    ("j1", (0.0,)),
    ("poch", (200.0, 3.0)),
    ("spence", (1.0,)),
    ("zeta", (2, -30.3)),
]


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64():
        yield


def staged(function):
    return convert(function, numpy=True, capacity=8)


def slope_of(function, x, step=1e-6):
    return (function(x + step) - function(x - step)) / (2 * step)


def test_values_at_the_edges():
    names = "cbrt erfcinv exp10 expm1 exprel log1p log_expit log_ndtr exp1 expi".split()

    def every_one(x):
        pairs = special.huber, special.gammainc, special.owens_t, special.binom, special.boxcox
        return [getattr(special, name)(x) for name in names] + [f(x[:, None], x) for f in pairs]

    for got, want in zip(compiled(every_one)(EDGES), every_one(EDGES), strict=True):
        np.testing.assert_allclose(got, want, 1e-12, strict=True)


def test_far_to_the_left():
    def sums(x):
        return special.zeta(3, x), special.polygamma(1, x), special.polygamma(2, x[x < 0])

    x = np.array([-200.3, -6.3, -3, 0, 2, np.inf])
    for got, want in zip(compiled(sums)(x), sums(x), strict=True):
        np.testing.assert_allclose(got, want, 1e-9, strict=True)
    curvature = jax.jit(jax.hessian(staged(lambda x: special.gammaln(x))))(x[0])
    np.testing.assert_allclose(curvature, special.polygamma(1, x[0]))


@pytest.mark.parametrize(("name", "point"), [*POINTS.items(), *AT_SEAMS])
def test_gradient(name, point):
    ufunc, moving = getattr(special, name), np.array([x for x in point if type(x) is float])

    def function(p):
        return ufunc(*point[: len(point) - len(p)], *p)

    value, slopes = jax.jit(jax.value_and_grad(staged(function)))(moving)
    want = [
        slope_of(lambda t, way=way: function(moving + t * way), 0) for way in np.eye(len(moving))
    ]
    np.testing.assert_allclose(value, function(moving), 1e-12)
    np.testing.assert_allclose(slopes, want, 1e-6, 1e-9)


def test_second_derivatives_and_lanes():
    def function(q):
        return special.gammaincinv(2.5, q) * special.j0(q)

    slope, points = jax.jit(jax.vmap(jax.grad(staged(function)))), np.array([0.2, 0.7])
    curvature = jax.jit(jax.vmap(jax.hessian(staged(function))))(points)
    np.testing.assert_allclose(curvature, slope_of(slope, points), 1e-6)


def test_a_gradient_by_an_order_is_refused():
    with pytest.raises(StagingError, match=r"scipy\.special\.jv.*no gradient"):
        jax.jit(jax.grad(staged(lambda v: special.jv(v, 1.3))))(2.0)


def test_a_second_derivative_by_a_shape_is_refused():
    with pytest.raises(StagingError, match=r"scipy\.special\.gammainc.*no gradient"):
        jax.jit(jax.hessian(staged(lambda a: special.gammainc(a, 1.3))))(2.0)


def test_items_that_a_mask_leaves_out_add_no_nan():
    def function(a):
        x = a * np.array([-1.0, 0.1, 0.3])
        return np.sum(special.gammainc(a, x[x > 0]) + special.gammaincinv(a, x[x > 0]))

    got = jax.jit(jax.grad(staged(function)))(0.7)
    np.testing.assert_allclose(got, slope_of(function, 0.7), 1e-6)


def test_what_is_slow_on_jax_runs_on_the_host_but_can_be_exported():
    def shares(a, x):
        return special.gammainc(a, x)

    x = np.linspace(0, 9, 50)
    assert "host" in marks(shares, 2.5, x)
    exported = jax.export.export(jax.jit(staged(shares)))(2.5, x)
    np.testing.assert_allclose(exported.call(2.5, x), shares(2.5, x), 1e-12)


def test_jaxs_own_functions_stand_in_for_an_export():
    def every_one(x):
        of_one = special.digamma, special.exp1, special.expi, special.gamma, special.spence
        of_two = special.expn, special.gammaincc, special.poch
        return [special.betainc(2, 3, x), *[f(x) for f in of_one], *[f(2, x) for f in of_two]]

    exported = jax.export.export(jax.jit(convert(every_one, numpy=True, checks=False)))(0.4)
    np.testing.assert_allclose(exported.call(0.4), every_one(0.4), 1e-7)


@pytest.mark.parametrize(
    ("transform", "function"),
    [
        (jax.hessian, lambda a: special.betainc(a, 2, 0.3)),
        (jax.hessian, lambda a: special.stdtrit(a, 0.3)),
        (jax.grad, lambda a: special.hyp1f1(a, 2, 0.3)),
        (jax.grad, lambda a: special.hyp2f1(1, a, 3, 0.3)),
    ],
)
def test_other_derivatives_by_a_parameter_are_refused(transform, function):
    with pytest.raises(StagingError, match=r"scipy\.special\..*no gradient"):
        jax.jit(transform(staged(function)))(2.0)
