"""A pure routine that is not staged runs on the host, and acts as it does in Python."""

import warnings

import pytest

from converter import StagingError, convert, explain, function, to_python

np = pytest.importorskip("numpy")
jax = pytest.importorskip("jax")
scipy = pytest.importorskip("scipy")
with_64_bits = pytest.importorskip("converter.frameworks.jax.versions").with_64_bits
V = np.array([1.0, 3, 2, 5, 1, 4, 0.5])
compiled = function(framework="jax")


def under_jit(original, transform=lambda f: f):
    def run(*args):
        with with_64_bits():
            return to_python(jax.jit(transform(convert(original, numpy=True)))(*args))

    return run


def assert_close(got, want):
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_close(*pair)
    else:
        np.testing.assert_allclose(np.asarray(got), want, 1e-12, 1e-13, strict=True)


def ufuncs(x):
    special, total = scipy.special, 0.0
    for value in x:
        if value > 1:
            total += special.pdtri(2, 1 / value) + special.jv(1.5, value)
    narrow = special.kv(np.float32(1), x.astype(np.float32))
    return total, special.airy(x), special.jv(2, x[x > 1]).sum(), special.erf(x + 1j), narrow


def routines(x):
    distances = scipy.spatial.distance.cdist(x[:, None], x[:3, None])
    return distances, scipy.signal.medfilt(x, 3), scipy.stats.rankdata(x), np.unique_counts(V)[1]


def lengths_that_depend_on_data(x):
    peaks, more = scipy.signal.find_peaks(x, prominence=1.5 if x[0] > 2 else None)
    return peaks, more.get("prominences", x[:0]).sum(), scipy.signal.medfilt(x[x > 0.7], 3).sum()


def objects(x):
    spline = scipy.interpolate.UnivariateSpline(np.arange(7.0), x)
    return spline(x), spline.get_residual(), scipy.stats.ttest_1samp(x, 1.0).pvalue


def real_or_complex(x):
    roots = np.roots(np.array([1, x[0], x[1]]))
    return roots + 0j, np.float64(np.iscomplexobj(roots))


def polynomials(x):
    return np.polynomial.legendre.legval(x, [1, 2, 3]), np.polynomial.polynomial.polyfit(V, x, 2)


@pytest.mark.parametrize("compile_", [compiled, under_jit])
@pytest.mark.parametrize(
    "original",
    [ufuncs, routines, lengths_that_depend_on_data, objects, real_or_complex, polynomials],
)
def test_results_are_pythons(original, compile_):
    run = compile_(original)
    for x in V, V[::-1] ** 2, np.array([4.0, 1, 1, 2, 1, 0.5, 3]):
        assert_close(run(x), original(x))


def test_a_ufunc_stays_in_the_kernel_and_serves_every_size():
    run = compiled(lambda x: scipy.special.jv(1.5, x).sum())
    for size in 20, 30, 41:
        x = np.linspace(1, 2, size)
        assert run(x) == pytest.approx(scipy.special.jv(1.5, x).sum(), rel=1e-13)
    assert run.trace_count == 1


def test_each_lane_of_a_batch_has_its_own_call():
    rows = np.stack([V, V**2, -V])
    for original in routines, lambda x: (scipy.special.jv(2, x), scipy.special.airy(x[0])[1]):
        want = [np.array(column) for column in zip(*map(original, rows), strict=True)]
        assert_close(under_jit(original, jax.vmap)(rows), want)


def test_a_write_to_an_argument_is_made():
    def smoothed(x, out):
        scipy.ndimage.median_filter(x, 3, output=out)
        own = np.zeros(len(x))
        assert scipy.ndimage.maximum_filter1d(x, 3, output=own) is own
        return own

    mine, pythons = np.zeros(7), np.zeros(7)
    assert_close((compiled(smoothed)(V, mine), mine), (smoothed(V, pythons), pythons))


def closest(x, log):
    log[0] = 1
    if x[1] > 0:
        return scipy.optimize.linear_sum_assignment(np.outer(x[:2], x[2:4]))[1]
    return np.zeros(2, int)


def guarded(x):
    try:
        return closest(x, np.zeros(1))[0]
    except KeyError:
        return -2
    except ValueError:
        return -1


def test_an_error_reaches_the_caller_or_the_handler_only_on_its_path():
    bad, skipped = np.array([np.nan, 1, 1, 2]), np.array([np.nan, -1, 1, 2])
    with pytest.raises(ValueError, match="invalid numeric entries"):
        compiled(closest)(bad, log := np.zeros(1))
    assert log[0] == 1
    with pytest.raises(Exception, match="invalid numeric entries"):
        np.asarray(under_jit(closest)(bad, np.zeros(1)))
    rows = np.stack([bad, skipped, V[:4]])
    want = list(map(guarded, rows))
    assert list(map(compiled(guarded), rows)) == want
    assert under_jit(guarded, jax.vmap)(rows).tolist() == want


def test_the_functions_own_warning_filters_hold():
    def is_flat(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                scipy.optimize.curve_fit(lambda t, a: a * x[0] * t, V, V)
            except scipy.optimize.OptimizeWarning:
                return True
        return False

    run = compiled(is_flat)
    assert [run(np.array([x])) for x in (0.0, 1.0)] == [True, False]


def test_a_gradient_is_refused_by_name_only_if_it_is_needed():
    with pytest.raises(StagingError, match="`scipy.special.struve` .* no gradient"):
        under_jit(lambda x: scipy.special.struve(1.5, x), jax.grad)(2.0)
    assert under_jit(lambda x: 3 * x * (scipy.special.struve(1.5, x) > 0), jax.grad)(2.0) == 3


def test_export_refuses_it_by_name():
    original = convert(lambda x: scipy.special.jv(1.5, x), numpy=True)
    with with_64_bits(), pytest.raises(StagingError, match="`scipy.special.jv` runs on the host"):
        jax.export.export(jax.jit(original))(2.0)


def test_narrow_types_work_too():
    run = jax.jit(convert(lambda x: scipy.stats.rankdata(scipy.special.jv(1, x)), numpy="32-bit"))
    assert run(V).tolist() == scipy.stats.rankdata(scipy.special.jv(1, V)).tolist()


def test_explain_marks_it():
    def original(x):
        return scipy.signal.medfilt(scipy.special.jv(1, x), 3)

    text = " ".join(explain(compiled(original), V).text.split())
    assert "on the host: `scipy.special.jv`: its own C loop" in text and "Python runs it" in text


@pytest.mark.parametrize(
    ("original", "words"),
    [
        (
            lambda x: scipy.optimize.dual_annealing(lambda y: y[0] * x[0], [(0, 1)], maxiter=2),
            "draws",
        ),
        (lambda x: scipy.linalg.hadamard(int(x[0])), "`scipy.linalg.hadamard` .* static"),
    ],
)
def test_what_is_not_pure_is_refused(original, words):
    with pytest.raises(StagingError, match=words):
        under_jit(original)(V)


def smooth(x):
    return scipy.interpolate.UnivariateSpline(np.arange(7.0), x)


@pytest.mark.parametrize(
    "original",
    [
        lambda x: smooth(x)(0.3) + x[0],
        lambda x: scipy.spatial.KDTree(x[:, None]).query([0.0])[0],
        lambda x: scipy.integrate.quad(smooth(x), 0, 1)[0],
    ],
)
def test_a_gradient_through_an_object_is_refused(original):
    with pytest.raises(StagingError, match="no gradient"):
        under_jit(original, jax.grad)(V)


def test_a_gradient_may_use_the_ints_of_an_object():
    def nearest(x):
        return x[scipy.spatial.KDTree(x[:, None]).query([2.2])[1]]

    assert under_jit(nearest, jax.grad)(V).tolist() == (V == 2).tolist()


@pytest.mark.parametrize(
    "change",
    [
        lambda spline: spline.set_smoothing_factor(0.1),
        lambda spline: setattr(spline, "ext", 1),
        lambda spline: spline.get_coeffs().fill(0),
    ],
)
def test_a_change_to_an_object_on_the_host_is_refused(change):
    def original(x):
        change(spline := smooth(x))
        return spline(9.0)

    with pytest.raises(StagingError, match="UnivariateSpline"):
        under_jit(original)(V)


def test_a_routine_sees_an_object_as_it_was_at_the_call():
    def original(x):
        density, spline = scipy.stats.gaussian_kde(V), scipy.interpolate.CubicSpline(range(7), V)
        before = density(x), scipy.integrate.quad(spline, 0, x[0])[0]
        density.set_bandwidth(0.1)
        spline.c *= 2
        return before, density(x)

    assert_close(under_jit(original)(V), original(V))


def test_an_outside_object_that_is_called_in_c_may_change():
    plane = scipy.interpolate.LinearNDInterpolator([[0, 0], [9, 0], [0, 9]], [1.0, 2, 3])
    run = compiled(lambda x: plane(x[:2]))
    for _ in range(3):
        assert_close(run(V), plane(V[:2]))
        plane.values *= 2


def test_a_traced_shape_in_scipys_python_leaves_the_call_to_the_host():
    skewed = scipy.stats.skewnorm(2.0, loc=1.0)
    assert_close(under_jit(lambda x: skewed.cdf(x))(V), skewed.cdf(V))


def test_operators_and_items_of_objects():
    def original(x):
        turn = total = scipy.spatial.transform.Rotation.from_euler("z", x[0])
        for _ in range(int(x[1])):
            total = total * turn
        rho, chance = result = scipy.stats.spearmanr(x, V**2 % 5, nan_policy="omit")
        return total.as_quat(), rho, chance, result[0]

    assert_close(under_jit(original)(V), original(V))


def stepped(x):
    return scipy.integrate.ode(lambda t, y: -y * x[1]).set_initial_value(x[:1], 0).integrate(1.0)


def filled(x):
    matrix = scipy.sparse.lil_array((3, 3))
    matrix[2, 0] = x[0]
    return matrix.toarray()


@pytest.mark.parametrize("original", [stepped, filled])
def test_a_method_that_keeps_state_is_refused(original):
    with pytest.raises(StagingError, match="changes an object"):
        under_jit(original)(V)


def test_a_write_that_no_trial_showed_is_not_lost():
    def original(x):
        matrix = scipy.sparse.csr_array((x.copy(), np.arange(7), np.array([0, 7])), shape=(1, 7))
        matrix.eliminate_zeros()
        return matrix.nnz

    try:
        assert compiled(original)(V - 1) == 5
    except RuntimeError as error:
        assert "has written to an argument" in str(error)


def test_a_sparse_matrix_with_a_traced_pattern():
    def original(x):
        matrix = scipy.sparse.diags([x[:2], x[:3] + 5, x[:2]], [-1, 0, 1]).tocsr()
        return scipy.sparse.linalg.spsolve(matrix, x[:3])

    run = compiled(original)
    for x in V, V - 1:
        assert_close(run(x), original(x))


def test_a_filter_with_a_traced_cutoff_is_real():
    def original(x):
        return scipy.signal.lfilter(*scipy.signal.butter(2, x[0] / 3), x)

    assert_close(compiled(original)(V), original(V))


def test_nothing_is_placed_by_an_empty_mask():
    def original(x):
        np.place(out := x * 0, x > 4, x[x > 4])
        return out

    for x in V, -V:
        assert_close(compiled(original)(x), original(x))


def is_on_the_host(run, *args):
    return "on the host" in explain(run, *args).text


NOT_STAGED = {
    "a batch of bands": lambda x: scipy.linalg.solve_banded((0, 0), np.stack([[x], [x + 1]]), V),
    "fht": lambda x: scipy.fft.fht(x, 0.1, 0.0),
    "gust": lambda x: scipy.signal.filtfilt([0.5], [1, -0.5], x, method="gust"),
    "overwrite_data": lambda x: scipy.signal.detrend(x.copy(), overwrite_data=True),
    "booleans": lambda x: scipy.signal.convolve(x > 2, V > 2) * 1.0,
    "integers": lambda x: scipy.ndimage.gaussian_filter((9 * x).astype(int), 1.0),
    "roots": lambda x: scipy.interpolate.CubicSpline(range(7), x - 2.5).roots(),
    "an integral": lambda x: scipy.interpolate.make_interp_spline(range(7), V).integrate(0, x[0]),
    "BPoly": lambda x: scipy.interpolate.BPoly(V[:, None], [0, 9])(x),
    "a cubic grid": lambda x: scipy.interpolate.interpn([np.arange(7.0)], V, x[:, None], "cubic"),
    "singular": lambda x: scipy.stats.multivariate_normal.pdf(x, V, allow_singular=True),
}


@pytest.mark.parametrize("name", NOT_STAGED)
def test_what_a_staged_routine_lacks_is_still_scipys(name):
    assert_close(compiled(NOT_STAGED[name])(V), NOT_STAGED[name](V))


def test_excluding_scipy_leaves_its_python_to_the_host():
    def root(c):
        return scipy.optimize.newton(lambda x: x**3 - c, 1.0, lambda x: 3 * x**2)

    on_the_host = function(root, framework="jax", exclude=["scipy"])
    assert on_the_host(8.0) == pytest.approx(2)
    assert is_on_the_host(on_the_host, 8.0) and not is_on_the_host(compiled(root), 8.0)


def test_another_framework_has_no_host():
    pytest.importorskip("torch")
    with pytest.raises(StagingError, match="jv"):
        function(lambda x: scipy.special.jv(1.5, x), framework="torch")(V)


def test_an_object_on_the_host_can_be_returned():
    assert_close(compiled(smooth)(V)(V), smooth(V)(V))


def test_a_process_keeps_the_last_1024_objects():
    def first_after(x, count):
        first, total = smooth(x), 0.0
        for k in range(count):
            total += smooth(x + k)(0.5)
        return first(total * 1e-9)

    run = compiled(first_after)
    assert_close(run(V, np.int64(1023)), first_after(V, 1023))
    with pytest.raises(RuntimeError, match="more than 1024 objects"):
        run(V, np.int64(1024))


def test_a_routine_that_returns_a_view_is_refused():
    with pytest.raises(StagingError, match="gives a view of its argument"):
        compiled(lambda x: np.trim_zeros(x))(V)


def test_a_converted_routine_can_be_exported():
    def root(c):
        return scipy.optimize.newton(lambda x: x**3 - c, 1.0, lambda x: 3 * x**2)

    with with_64_bits():
        exported = jax.export.export(jax.jit(convert(root, numpy=True, checks=False)))(8.0)
        assert exported.call(27.0) == pytest.approx(root(27.0))


def nearest_after_a_write(x):
    points = np.stack([x, x * x], 1)
    tree = scipy.spatial.cKDTree(points)
    points[0] += 5
    return tree.data[0]


def chosen_before_a_write(x):
    first, second = np.stack([x, x], 1), np.stack([x, -x], 1)
    tree = scipy.spatial.cKDTree(first) if x[0] > 5 else scipy.spatial.cKDTree(second)
    second[0] += 5
    return tree.data[0]


def read_before_a_write(x):
    data = scipy.spatial.cKDTree(points := np.stack([x, x * x], 1)).data
    points += 1
    return data[0]


def both_made_in_a_branch(x):
    if x[0] > 0:
        tree = scipy.spatial.cKDTree(points := np.stack([x, x], 1))
    else:
        tree = scipy.spatial.cKDTree(points := np.stack([x, -x], 1))
    points[0] += 5
    return tree.data[0]


def written_through_another_window(x):
    whole = np.stack([x, x * x], 1)
    first, second = whole[:3] if x[0] > 0 else whole[:3] * 2, whole[2:] if x[1] > 0 else -whole[2:]
    tree = scipy.spatial.cKDTree(first)
    second[0] += 5
    return tree.data[2]


def written_in_the_next_iteration(x):
    points = np.stack([x, x * x], 1)
    tree, total = scipy.spatial.cKDTree(points.copy()), 0.0
    for _ in range(int(x[0]) + 1):
        points[0] += 5
        total += tree.data[0, 0]
        tree = scipy.spatial.cKDTree(points := points + 1)
    return total


def kept_on_one_path(x):
    points = np.stack([x, x * x], 1)
    tree = scipy.spatial.cKDTree(points)
    data = (scipy.spatial.cKDTree(points.astype(int)) if x[0] < 0 else tree).data
    points[0] += 5
    return data[0]


def part_chosen_before_a_write(x):
    tree = scipy.spatial.cKDTree(points := np.stack([x, x * x], 1))
    data = tree.data if x[0] > 0 else points * 2
    points[0] += 5
    return data[0]


@pytest.mark.parametrize(
    "original", [nearest_after_a_write, read_before_a_write, both_made_in_a_branch]
)
def test_an_object_on_the_host_cannot_miss_a_write_to_its_array(original):
    with pytest.raises(StagingError, match="the memory of an array that has been written"):
        compiled(original)(V.copy())


@pytest.mark.parametrize(
    ("original", "harmless"),
    [
        (chosen_before_a_write, V + 5),
        (written_through_another_window, -V),
        (written_in_the_next_iteration, V - 1),
        (kept_on_one_path, -V),
        (part_chosen_before_a_write, -V),
    ],
)
def test_only_the_paths_that_miss_a_write_raise(original, harmless):
    run = compiled(original)
    assert_close(run(harmless), original(harmless))
    with pytest.raises(RuntimeError, match="has been written"):
        run(V)


def test_an_array_of_its_own_outlasts_a_write_to_one_that_an_object_keeps():
    def shifted(points):
        lowest = scipy.spatial.cKDTree(points).mins
        points -= lowest
        return lowest, points + lowest

    assert_close(*(run(np.stack([V, -V], 1)) for run in (compiled(shifted), shifted)))


def test_an_object_on_the_host_may_be_made_again_after_each_write():
    def drift(x, steps):
        points = np.stack([x, x * x], 1)
        kept = scipy.spatial.cKDTree(points.copy())
        for _ in range(steps):
            points += scipy.spatial.cKDTree(points).query([1.0, 2.0])[0]
        return points, kept.query([0.0, 0.0])[0]

    def remade(x, steps):
        tree = scipy.spatial.cKDTree(points := np.stack([x, x * x], 1))
        for _ in range(steps):
            points += tree.query([1.0, 2.0])[0]
            tree = scipy.spatial.cKDTree(points)
        if x[0] > 0:
            points *= 2
            tree = scipy.spatial.cKDTree(points)
        return tree.data

    for original in drift, remade:
        for run in compiled(original), under_jit(original):
            for args in (V, 3), (-V, 0):
                assert_close(run(*args), original(*args))


@pytest.mark.parametrize("step", [1, -1])
def test_a_staged_table_sees_a_write_to_its_values(step):
    def after_a_write(knots, values):
        table = scipy.interpolate.RegularGridInterpolator((knots,), values)
        values[:] *= 2
        return table([0.5])

    knots = np.arange(7.0)[::step].copy()
    assert_close(compiled(after_a_write)(knots, V.copy()), after_a_write(knots, V.copy()))


def bowl(point, x):
    return ((point - x[:2]) ** 2).sum()


def line(t, x):
    return t - x[0]


START, SQUARE = np.zeros(2), np.array([[2.0, 1], [1, 3]])
#: The solvers that the manual lists with no gradient.
SOLVERS = {
    "dblquad": lambda f, x: f(lambda a, b: a * x[0], 0, 1, 0, 1)[0],
    "nquad": lambda f, x: f(line, [(0, 1)], (x,))[0],
    "quad_vec": lambda f, x: f(lambda t: t * x, 0, 1)[0],
    "tplquad": lambda f, x: f(lambda a, b, c: x[0], 0, 1, 0, 1, 0, 1)[0],
    "fmin": lambda f, x: f(bowl, START, (x,), disp=False),
    "fmin_bfgs": lambda f, x: f(bowl, START, args=(x,), disp=False),
    "fmin_l_bfgs_b": lambda f, x: f(bowl, START, args=(x,), approx_grad=True)[0],
    "fmin_powell": lambda f, x: f(bowl, START, (x,), disp=False),
    "fminbound": lambda f, x: f(lambda t: line(t, x) ** 2, 0, 9),
    "leastsq": lambda f, x: f(lambda point: point - x[:2], START)[0],
    "linprog": lambda f, x: f(x[:2], bounds=(1, 2)).x,
    "lsq_linear": lambda f, x: f(SQUARE, x[:2]).x,
    "newton_krylov": lambda f, x: f(lambda point: point - x[:2], START),
    "nnls": lambda f, x: f(SQUARE, x[:2])[0],
    "root_scalar": lambda f, x: f(line, (x,), bracket=(0, 9)).root,
    "toms748": lambda f, x: f(line, 0, 9, (x,)),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_each_listed_solver_runs(name):
    solver, call = (
        getattr(scipy.integrate, name, None) or getattr(scipy.optimize, name),
        SOLVERS[name],
    )
    run = compiled(lambda x: call(solver, x))
    for x in V, V + 1:
        np.testing.assert_allclose(run(x), call(solver, x), 1e-6, 1e-6)
