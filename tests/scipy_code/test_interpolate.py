"""The splines and grids of `scipy.interpolate`."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
interpolate = pytest.importorskip("scipy.interpolate")

from scipy_calls import assert_close, assert_gradient, assert_raises_alike, assert_staged, normal  # noqa: E402

from converter import StagingError, function  # noqa: E402

X = np.cumsum(0.3 + abs(normal(8)))
Y = normal(8)
AT = np.r_[X[0] - 1, X[0], X[3], X[-1], X[-1] + 2, np.nan, np.linspace(X[0], X[-1], 6)[1:-1]]
INSIDE = AT[-4:]


def test_constant_objects():
    cubic, b_spline = (
        interpolate.CubicSpline(X, normal(2, 8), 1),
        interpolate.make_interp_spline(X, Y),
    )
    falling, tck = interpolate.PPoly(normal(3, 7), X[::-1], False), interpolate.splrep(X, Y)
    smooth, linear = interpolate.UnivariateSpline(X, Y), interpolate.interp1d(X, Y)

    def calls(at):
        return [
            [cubic(at.reshape(2, -1), nu) for nu in (0, 4)],
            [cubic(at[2]), cubic(at, extrapolate="periodic"), cubic.integrate(at[0], at[2])],
            [b_spline(at[2], 1), b_spline(at, 0, False), b_spline(at, 3, "periodic")],
            [interpolate.splev(at[:5], tck, der, ext) for der, ext in [(0, 0), (1, 1), (0, 3)]],
            [falling(at), smooth(at[:5]), linear(at[-4:])],
        ]

    assert_staged(calls, (AT,))


@pytest.mark.parametrize("ends", ["not-a-knot", "periodic", ("clamped", (2, 0.5))])
def test_cubic_splines(ends):
    def calls(x, y):
        spline = interpolate.CubicSpline(x, y, bc_type=ends)
        assert type(spline) is interpolate.CubicSpline
        return spline(AT), spline.c, spline.integrate(X[0] - 1, 20.0)

    y = np.r_[Y[:-1], Y[0]]
    assert_staged(calls, (X, y))


def test_many_breaks():
    spline = interpolate.CubicSpline(np.linspace(X[0], X[-1], 70), normal(70))
    assert_staged(lambda at: spline(at, 3), (np.stack([AT, AT]).T,), (np.stack([AT, AT[::-1]]).T,))


def test_other_cubics():
    def calls(y):
        spline = interpolate.CubicHermiteSpline(X, y, y[::-1], axis=0)
        return [
            spline.derivative()(AT),
            spline.antiderivative(2)(AT),
            interpolate.PchipInterpolator(X, y)(AT),
            interpolate.Akima1DInterpolator(X, y[:, 0])(AT, 1),
            interpolate.CubicSpline(X, y.T, axis=1)(AT),
        ]

    assert_staged(calls, (normal(8, 2),))


def test_a_spline_that_is_returned_is_scipys():
    spline = function(lambda y: interpolate.CubicSpline(X, y), framework="jax")(Y)
    assert_close(spline.roots(), interpolate.CubicSpline(X, Y).roots())


@pytest.mark.parametrize("make", [interpolate.CubicSpline, interpolate.make_interp_spline])
def test_a_changed_spline_is_noticed(make):
    spline = make(X, Y)
    compiled = function(lambda at: spline(at), framework="jax")
    compiled(AT)
    spline.c[...] *= 2
    spline.extrapolate = False
    assert_close(compiled(AT), spline(AT))


def test_made_up_points_outside_a_grid_are_not_the_callers_error():
    compiled = function(framework="jax")(
        lambda at: interpolate.interpn((X + 99, X + 99), normal(8, 8), at, "splinef2d")
    )
    with pytest.raises(StagingError, match="made-up values"):
        compiled(INSIDE[:2] + 99)


def test_b_splines():
    def calls(x, y):
        return [
            interpolate.make_interp_spline(X, y, 2)(AT),
            interpolate.make_interp_spline(x, np.stack([y, y**2]), axis=1)(AT),
            interpolate.make_interp_spline(X, y, bc_type=("natural", [(1, y[0])]))(AT),
            interpolate.BSpline(x, y, 2)(AT),
        ]

    assert_staged(calls, (X, Y))


def test_interp1d():
    def calls(y, at):
        return [
            interpolate.interp1d(X, y, kind, fill_value="extrapolate")(at)
            for kind in ("linear", "previous")
        ]

    assert_staged(calls, (Y, AT))


def test_grids():
    def calls(values, at):
        grid = interpolate.RegularGridInterpolator((X, X[::-1]), values, bounds_error=False)
        plane = interpolate.RegularGridInterpolator((X, X), values[..., 0], "linear", False, None)
        point = interpolate.interpn((X, X), values, at[2])
        return grid(at), grid(at, "nearest"), plane((at[:, :1], at[:, 1])), point

    assert_staged(calls, (normal(8, 8, 3), np.stack([AT, AT[::-1]], 1)))


def test_faulty_data():
    assert_raises_alike(lambda x: interpolate.CubicSpline(x, Y)(1.0), (X,), (-X,), (X * np.nan,))
    assert_raises_alike(lambda x: interpolate.make_interp_spline(x, Y)(1.0), (X,), (-X,))
    grid, line = interpolate.RegularGridInterpolator((X,), Y), interpolate.interp1d(X, Y)
    assert_raises_alike(lambda at: grid(at), (INSIDE,), (-INSIDE,))
    assert_raises_alike(lambda at: line(at), (INSIDE,), (-INSIDE,))


def test_gradients():
    def calls(x, y, at):
        return [
            interpolate.CubicSpline(x, y)(at),
            interpolate.make_interp_spline(X, y)(at),
            interpolate.RegularGridInterpolator((x,), y)(at),
        ]

    assert_gradient(calls, X, Y, INSIDE)
