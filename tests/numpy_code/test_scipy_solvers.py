"""SciPy's own solvers, unmodified. Each meets several kinds of staged value in a row."""

import numpy as np
import pytest
from numpy_code import assert_agrees

optimize = pytest.importorskip("scipy.optimize")
integrate = pytest.importorskip("scipy.integrate")
linalg = pytest.importorskip("scipy.sparse.linalg")


def newton(c):
    return optimize.newton(lambda x: x**3 - c, 1.0, lambda x: 3 * x**2)


def bounded_minimum(c):
    return np.round(optimize.fminbound(lambda x: (x - c) ** 2, 0.0, 9.0), 4)


def fixed_point(c):
    return optimize.fixed_point(lambda x: (x + c / x) / 2, 1.0, method="iteration")


def decay(c):
    return integrate.solve_ivp(lambda t, y: -y, (0.0, 1.0), np.array([c, 1.0])).y[:, -1]


def least_squares(c):
    return linalg.lsqr(np.array([[c, 1], [1, 3]]), np.ones(2), atol=1e-12, btol=1e-12)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("solver", [newton, bounded_minimum, fixed_point, decay, least_squares])
def test_on_jax(solver):
    inputs = (np.float64(2),), (np.float64(7),)
    assert_agrees("jax", solver, *inputs, include=["scipy"], capacity=16)
