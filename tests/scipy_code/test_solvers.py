"""SciPy's routines that call back: SciPy's own results, and derivatives from their equations."""

import pytest

from converter import StagingError, convert, function, to_python

np = pytest.importorskip("numpy")
jax = pytest.importorskip("jax")
integrate, optimize = map(pytest.importorskip, ["scipy.integrate", "scipy.optimize"])
with_64_bits = pytest.importorskip("converter.frameworks.jax.versions").with_64_bits
TIMES, POINT = np.linspace(0, 2, 5), np.array([0.63, 0.8])
TIGHT = {"rtol": 1e-11, "atol": 1e-11}
compiled = function(framework="jax")


def ode(p):
    def slope(y, t, rate):
        return [t * y[1] - rate * y[0] ** 2, -y[0]]

    return integrate.odeint(slope, [1, p[1]], p[1] * TIMES + p[0], (p[0],), **TIGHT).sum()


def initial_value_problem(p):
    span, times = (p[1] - 1, 4), TIMES * p[0]
    found = integrate.solve_ivp(lambda t, y: t - p[0] * y**2, span, [p[1]], t_eval=times, **TIGHT)
    return (found.y * found.t).sum()


def integrals(p):
    def bell(t, width):
        return np.exp(-width * t * t) if t < 30 else 0.0

    return (
        integrate.quad(bell, -p[0], p[1], (p[0],))[0] + integrate.quad(bell, p[1], np.inf, p[1])[0]
    )


def roots(p):
    first = optimize.fsolve(lambda x: x**3 + p[0] * x - p[1], 1.0, xtol=1e-13)[0]
    both = optimize.root(
        lambda x: [x[0] ** 3 + x[1] - p[0], x[1] * first - x[0]], [1, 1], tol=1e-13
    )
    return both.x.sum()


def roots_in_a_loop(p):
    total = 0.0
    for step in range(40):
        if p[0] * step > 3:
            total += optimize.brentq(lambda x: x**3 + p[1] * x - p[0] * step, 0, 9, xtol=1e-14)  # noqa: B023
    return total


def minimum(p):
    found = optimize.minimize(
        lambda x: np.sum((x - p) ** 2) + p[0] * x[0] ** 4, np.zeros(2), tol=1e-13, jac="3-point"
    )
    return found.fun + found.x.sum()


def fit(p):
    data = p[0] * np.exp(-p[1] * TIMES) + 0.1 * TIMES
    tight = {"xtol": 1e-15, "ftol": 1e-15}
    return optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), TIMES, data, **tight)[0].sum()


@pytest.mark.parametrize(
    "original", [ode, initial_value_problem, integrals, roots, roots_in_a_loop, minimum, fit]
)
def test_values_and_gradients(original):
    run, steps = compiled(original), np.eye(2) * 1e-3
    for point in POINT, POINT[::-1] + 0.01:
        assert run(point) == pytest.approx(original(point), rel=1e-7)
    assert run.trace_count == 1
    want = [(original(POINT + step) - original(POINT - step)) / 2e-3 for step in steps]
    with with_64_bits():
        np.testing.assert_allclose(
            jax.jit(jax.grad(convert(original, numpy=True)))(POINT), want, 1e-3
        )


@pytest.mark.parametrize("original", [ode, integrals, roots])
def test_second_derivatives_and_batches(original):
    converted, steps = convert(original, numpy=True), np.eye(2) * 1e-4
    with with_64_bits():
        slopes = jax.jit(jax.vmap(jax.grad(converted)))(POINT + np.vstack([steps, -steps]))
        want = (slopes[:2] - slopes[2:]) / 2e-4
        np.testing.assert_allclose(jax.jit(jax.hessian(converted))(POINT), want, 1e-4, 1e-6)


def test_a_result_with_no_equation_has_no_gradient():
    bounded = convert(
        lambda c: optimize.minimize(lambda x: (x[0] - c) ** 2, [0.0], bounds=[(0, 1)]).x[0],
        numpy=True,
    )
    with with_64_bits(), pytest.raises(StagingError, match="`scipy.optimize.minimize` .* gradient"):
        jax.jit(jax.grad(bounded))(2.0)


def test_a_solver_of_many_problems_drops_those_that_are_solved():
    elementwise = pytest.importorskip("scipy.optimize.elementwise")

    def solved(c):
        ends = elementwise.bracket_root(lambda x, c: x**3 - c, 0.0, args=(c,)).bracket
        root = elementwise.find_root(lambda x, c: x**3 - c, ends, args=(c,)).x
        return elementwise.find_minimum(lambda x, c: (x - c) ** 4, (-99, root, 99), args=(root,)).x

    cubes = np.array([[0.001, 8], [-5, 1e4]])
    np.testing.assert_allclose(compiled(solved)(cubes), solved(cubes))


def bounce(height):
    def ground(t, y):
        return y[0]

    ground.terminal = True
    events = ground, lambda t, y: np.sin(9 * t + 1)
    return integrate.solve_ivp(
        lambda t, y: [y[1], -9.8], (0, 2), [height, 0], t_eval=TIMES, events=events, max_step=0.1
    )


def test_events_and_the_whole_result():
    with with_64_bits():
        jitted = jax.jit(convert(lambda height: dict(bounce(height)), numpy=True, capacity=9))
        for run in compiled(bounce), lambda height: to_python(jitted(height)):
            for height in 3.0, 100.0:
                got, want = run(height), bounce(height)
                assert [got[key] for key in ("status", "message", "nfev")] == [
                    want[key] for key in ("status", "message", "nfev")
                ]
                for mine, scipys in zip(
                    [got["y"], *got["t_events"]], [want.y, *want.t_events], strict=True
                ):
                    np.testing.assert_allclose(np.asarray(mine), scipys, strict=True)


class TooHot(Exception):
    pass


def heated(limit):
    def slope(y, t):
        if y[0] > limit:
            raise TooHot("it melts")
        return y

    return integrate.quad(lambda t: slope([t], t)[0], 0, 2)[0]


def test_an_error_of_the_callback_passes_through_the_routine():
    def guarded(limit):
        try:
            return heated(limit)
        except TooHot:
            return -1.0

    assert [compiled(guarded)(limit) for limit in (1.0, 5.0)] == [-1.0, heated(5.0)]
    with pytest.raises(TooHot, match="it melts"):
        compiled(heated)(1.0)


def test_nested_routines():
    def area(k):
        inner = lambda x: integrate.quad(lambda y: np.exp(-k * x * y), 0, x)[0]  # noqa: E731
        twice = integrate.dblquad(lambda y, x: k * x * y, 0, 1, 0, lambda x: x)[0]
        return optimize.brentq(lambda x: inner(x) - 0.3, 0, 1) + twice

    assert compiled(area)(0.5) == pytest.approx(area(0.5), rel=1e-12)


def test_a_callback_that_writes_is_refused():
    def counted(x):
        seen = []
        return integrate.quad(lambda t: seen.append(t) or t * x[0], 0, 1)[0], len(seen)

    with pytest.raises(StagingError, match="changes `seen"):
        compiled(counted)(np.ones(1))


def test_with_nothing_traced_scipy_runs_as_it_is():
    def scaled(x):
        seen = []
        return x * integrate.quad(lambda t: seen.append(t) or t, 0, 1)[0] * len(seen)

    assert jax.jit(convert(scaled))(2.0) == scaled(2.0)


def gradient(original, at):
    with with_64_bits():
        return np.asarray(jax.jit(jax.grad(convert(original, numpy=True)))(at))


def pulse(t):
    return np.exp(-(((t - 7) / 0.01) ** 2)) / (0.01 * np.pi**0.5)


@pytest.mark.parametrize(
    "area",
    [
        lambda p: integrate.quad(lambda t: p * pulse(t), 0, 999, points=[6.9, 5.8 + p])[0],
        lambda p: integrate.quad(lambda t: p / np.pi / np.sqrt(1 - t * t), -1, 1)[0],
        lambda p: integrate.quad(lambda t: 1 / (np.exp(t / p) + 1), 0, np.inf)[0] / np.log(2),
        lambda p: integrate.odeint(lambda y, t: p * pulse(t), 0, [0, 20], hmax=0.01, mxstep=9000)[
            1, 0
        ],
        lambda p: integrate.solve_ivp(
            lambda t, y: p * pulse(t), (0, 8), [0], t_eval=[8], max_step=p / 99, rtol=1e-7
        ).y[0, 0],
        lambda p: optimize.minimize(lambda x: (x[0] - p) ** 2 + p, [0.1, 0.2]).fun,
    ],
)
def test_gradients_at_peaks_poles_tails_and_valleys(area):
    assert area(1.3) == pytest.approx(1.3, 1e-4)
    assert gradient(area, 1.3) == pytest.approx(1, 1e-4)


def test_the_gradient_by_a_large_parameter_keeps_its_digits():
    def both(p):
        area = integrate.quad(lambda t: np.sin(p * 1e-12 * t * t), 0, 3)[0]
        return (
            area
            + integrate.odeint(lambda y, t: np.sin(9 * t) * (p - 2e13) * 1e-13, 0, [0, 5])[1, 0]
        )

    want = (both(2.0001e13) - both(1.9999e13)) / 2e9
    assert gradient(both, 2e13) == pytest.approx(want, rel=1e-2, abs=0)


def final(slope, start=0.0):
    return integrate.odeint(slope, start, [0, 1], **TIGHT)[1, 0]


@pytest.mark.parametrize(
    "original",
    [
        lambda p: final(lambda y, t: 2.0 if t < p else 0.0),
        lambda p: final(lambda y, t: 1.0 if y[0] < 0.7 else 3.0, p),
        lambda p: integrate.quad(lambda t: t * (abs(t - p) < 0.2), 0, 1)[0],
        lambda p: integrate.quad(lambda t: np.floor(t / p) + np.exp(t), 0, 1)[0],
        lambda p: integrate.solve_ivp(lambda t, y: -y + p * (y < 0.6), (0, 2), [1.0], t_eval=[2]).y[
            0, 0
        ],
    ],
)
def test_a_gradient_that_would_miss_a_jump_raises(original):
    with pytest.raises(Exception, match="has a jump at"):
        gradient(original, 0.4)


@pytest.mark.parametrize(
    "original",
    [
        lambda p: final(lambda y, t: p if t < 0.3 else max(y[0], p)),
        lambda p: final(lambda y, t: y[0] - p if y[0] > p else 2 * (y[0] - p) + 0 * t, 0.5) + p,
        lambda p: integrate.quad(lambda t: np.interp(t, [0, p, 1], [0, 1, 3]), 0, 1)[0],
        lambda p: integrate.quad(lambda t: np.exp(-t / p) if t < 50 * p else 0, 0, 99)[0],
    ],
)
def test_kinks_and_jumps_that_stay_have_a_gradient(original):
    want = (original(0.401) - original(0.399)) / 0.002
    assert gradient(original, 0.4) == pytest.approx(want, 1e-4)


def kinked(p):
    return optimize.minimize_scalar(lambda x: abs(x - p) + 0.1 * x * x, bracket=(0, 1))


@pytest.mark.parametrize(
    "original",
    [
        lambda p: kinked(p).x,
        lambda p: kinked(p).fun,
        lambda p: optimize.brentq(lambda x: 1 if x > p else -1.0, -1, 1),
        lambda p: optimize.root(lambda x: x * x + p, 1.0).x[0],
    ],
)
def test_a_gradient_raises_where_the_equation_does_not_hold(original):
    with pytest.raises(Exception, match="has not converged"):
        gradient(original, 0.4)


def test_a_lane_that_looks_for_no_root_needs_none():
    def root(p):
        return optimize.brentq(lambda x: x**3 + x - p, 0, 9) if p > 1 else 3 * p

    with with_64_bits():
        slopes = jax.jit(jax.vmap(jax.grad(convert(root, numpy=True))))(np.array([0.5, 2]))
    np.testing.assert_allclose(slopes, [3, 0.25])


def test_a_callback_may_write_to_the_solvers_state():
    def positive_root(p):
        def residual(x):
            x[0] = abs(x[0])
            return x**2 - p

        return optimize.fsolve(residual, [-1.0])

    np.testing.assert_allclose(compiled(positive_root)(POINT[:1]), positive_root(POINT[:1]))


@pytest.mark.parametrize(
    "original",
    [
        lambda p: optimize.brenth(lambda x: x**3 - p, 0, 9),
        lambda p: optimize.bisect(lambda x: x**3 - p, 0, 9),
        lambda p: optimize.ridder(lambda x: x**3 - p, 0, 9),
        lambda p: optimize.least_squares(lambda x: x**3 - p, [p]).x[0],
        lambda p: optimize.minimize_scalar(lambda x: x**4 / 4 - p * x).x,
    ],
)
def test_the_other_solvers_have_gradients(original):
    assert gradient(original, 8.0) == pytest.approx(1 / 12, 1e-5)


def fitted(p):
    return optimize.curve_fit(lambda t, a: a * t, TIMES, p * TIMES**2)


@pytest.mark.parametrize(
    "original",
    [
        lambda p: integrate.quad(lambda t: p * t, 0, 1, weight="sin", wvar=2)[0],
        lambda p: integrate.quad(lambda t: p * t * 1j, 0, 1, complex_func=True)[0].imag,
        lambda p: bounce(p).y[0, 1],
        lambda p: optimize.least_squares(lambda x: x - p, [0.0], loss="huber").x[0],
        lambda p: optimize.minimize(
            lambda x: (x[0] - p) ** 2, [0.0], constraints={"type": "ineq", "fun": lambda x: x[0]}
        ).x[0],
        lambda p: fitted(p)[1][0, 0],
    ],
    ids=["weight", "complex", "events", "loss", "constraints", "pcov"],
)
def test_options_and_results_that_have_no_gradient(original):
    with with_64_bits(), pytest.raises(StagingError, match="gradient"):
        jax.jit(jax.grad(convert(original, numpy=True, capacity=9)))(3.0)


def test_without_jit_forward_mode_gives_nan_for_a_result_with_no_gradient():
    area = convert(lambda p: integrate.quad(lambda t: p * t, 0, 1), numpy=True)
    with with_64_bits():
        slope, of_error = jax.jvp(area, (3.0,), (1.0,))[1]
    assert slope == pytest.approx(0.5) and np.isnan(of_error)


def test_the_first_guess_has_a_gradient_of_zero():
    assert gradient(lambda p: optimize.fsolve(lambda x: x**3 - 8, p)[0], 3.0) == 0


def test_events_that_repeat_need_a_capacity_under_a_bare_jit():
    with with_64_bits(), pytest.raises(StagingError, match="capacity"):
        jax.jit(convert(lambda height: bounce(height).t_events[1].sum(), numpy=True))(3.0)


def test_an_ode_that_fails_before_its_last_time_raises():
    def exploding(start):
        return integrate.solve_ivp(lambda t, y: y * y, (0, 2), [start], t_eval=TIMES).y

    run = compiled(exploding)
    np.testing.assert_allclose(run(0.1), exploding(0.1))
    with pytest.raises(RuntimeError):
        run(1.0)


@pytest.mark.parametrize(
    "original",
    [
        lambda p: optimize.minimize(lambda x: (x[0] + x[1] - 1) ** 2, [p, 0.0]).x[0],
        lambda p: optimize.minimize(lambda x: (x[0] * x[1] - p) ** 2, [1.0, 2.0]).x[0],
        lambda p: optimize.minimize(lambda x: np.maximum(abs(x[0] - p) - 1, 0) ** 2, 0.5).x[0],
    ],
)
def test_a_point_on_a_flat_valley_has_no_gradient(original):
    with pytest.raises(Exception, match="does not fix"):
        gradient(original, 0.4)


def test_bfgs_may_take_more_steps_than_its_trials():
    def least(centre):
        def bowl(x):
            return ((x - centre) ** 2).sum()

        found = optimize.minimize(bowl, np.zeros(3))
        return found.x, found.hess_inv, optimize.fmin_bfgs(bowl, np.zeros(3), full_output=True)[3]

    centre = np.array([1.0, 2, 3])
    for pair in zip(compiled(least)(centre), least(centre), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)


def test_a_bracket_of_ints_holds_a_root_that_is_a_float():
    def roots(p):
        first = optimize.toms748(lambda t: t**3 - p, 0, 9, full_output=True)[1]
        second = optimize.root_scalar(lambda t: t**3 - p, bracket=(0, 9), method="toms748")
        return first.root, second.root

    assert compiled(roots)(np.float64(2)) == pytest.approx(roots(2.0))


def test_a_traced_test_may_choose_a_solvers_arguments():
    def solved(p):
        f, options = (lambda t: t * p - 1, None) if p > 0 else (lambda t: t**3 + p, {"limit": 20})
        first = optimize.toms748(f, -9, 9) + integrate.nquad(f, [(0, 1)], opts=options)[0]
        return first + integrate.quad(f, 0, 1)[0]

    def area(p):
        return integrate.quad((lambda t: t * p) if p > 0 else (lambda t: t * p * p), 0, 1)[0]

    for p in 2.0, -2.0:
        assert compiled(solved)(np.float64(p)) == pytest.approx(solved(p))
        assert gradient(area, p) == pytest.approx(0.5 if p > 0 else p)


def test_a_solver_whose_error_is_caught_adds_nothing_to_a_gradient():
    def root_or_square(p):
        try:
            return optimize.brentq(lambda x: x * x - p, 0, 1)
        except ValueError:
            return p * p

    assert [gradient(root_or_square, p) for p in (0.25, 3.0)] == pytest.approx([1, 6])


def test_a_minimum_with_a_flat_bottom_has_a_gradient():
    found = gradient(
        lambda p: optimize.minimize(lambda x: (x[0] - p) ** 4, 0.0, tol=1e-12).x[0], 0.4
    )
    assert found == pytest.approx(1)
