"""NumPy's meaning for arguments, writes and errors, and where a framework's own takes over."""

import contextlib
import itertools
import math
import warnings

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees, compiled

from converter import StagingError, convert, function

V = np.array([3.0, 1.0, 2.0])


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def writers(a, i):
    counts, spare, square = np.zeros(4), np.empty(3), np.ones((3, 3))
    np.add.at(counts, a.astype(np.intp) % 2, 1)
    np.multiply(a, 2, spare)
    np.sqrt(a, out=a, where=a > 1.5)
    np.copyto(a, spare, where=spare > 5)
    np.fill_diagonal(square, a)
    np.put(square, [i, 5], [-1, -2])
    np.putmask(spare, a > 1.2, [7, 8])
    np.place(counts, counts > 0, a)
    np.put_along_axis(square, np.array([[i], [0], [0]]), 9, 1)
    square[2].sort()
    square.T.flat[i] = np.sum(square, axis=0, out=spare)[0]
    return counts, spare, square


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_functions_that_write(framework):
    assert_agrees(framework, writers, (V, np.int64(1)), (V + 1, np.int64(2)))


def test_type_tests_answer_as_numpy_would():
    def describe(a, x, n):
        return (
            isinstance(a, np.ndarray),
            isinstance(a[0], float),
            type(a.sum()) is np.float64,
            np.isscalar(x) and isinstance(x, float) and not hasattr(x, "shape"),
            isinstance(n, int),
            type(a.item(0)) is float,
            np.asarray(a) is a,
            hasattr(a, "at"),
        )

    assert_agrees("jax", describe, (V, 2.0, 3))


def test_duck_typing_sees_what_python_would():
    names = "__call__ __name__ __dict__ __or__ __len__ __getitem__ index backend".split()

    def describe(a, n):
        values = a, a[0], n + 1, n / 2, a[a > 1], range(n), f"{n}", "a" if n > 1 else "b"
        return [
            [callable(v), isinstance(v, range), np.isscalar(v), *(hasattr(v, x) for x in names)]
            for v in values
        ]

    assert_agrees("jax", describe, (V, 3), (V, 0))


def test_itertools_pass_on_arrays_that_have_been_written():
    def products(a):
        rows = [np.zeros(3), np.ones(3)]
        rows[0][:] = a
        pairs = itertools.combinations_with_replacement(rows, 2)
        return [x * y for x, y in pairs], [2 * x for x in itertools.chain(rows, (a,))]

    assert_agrees("jax", products, (V,), (V + 1,))


def test_a_ufunc_reduces_a_sequence_of_arrays():
    def combined(a):
        return np.logical_and.reduce((a > 1, a < 3)), np.hypot.reduce([a, V, 2 * a])

    assert_agrees("jax", combined, (V,), (V + 1,))


def test_python_numbers_give_way_and_numpy_scalars_do_not():
    def scale(a, x, n):
        small = a.astype(np.float32)
        return small * x, small * np.float64(x), a.astype(np.uint8) + n, np.sqrt(n), a[0] / (n - 3)

    assert_agrees("jax", scale, (V, 2.0, 3))


def test_callbacks_are_staged():
    def apply(a):
        steps = np.vectorize(lambda x: x * 2 if x > 1 else -x)(np.outer(a, a))
        rows = np.apply_along_axis(lambda row: row[:2] if row[0] > 7 else row[1:], 0, steps)
        total = sum(value * index[0] for index, value in np.ndenumerate(a))
        return rows, total, np.r_[a, 0, a[0]], np.fromiter((x + 1 for x in a), float)

    assert_agrees("jax", apply, (V,), (V / 2,))


def test_the_rest_of_math():
    def compute(a, n):
        x = float(a[0])
        return [
            *(math.fsum(a), math.fsum([1e16, x, -1e16]), math.prod(a), math.dist(a, a[::-1])),
            *(
                math.gamma(x),
                math.gamma(-x / 2),
                math.ldexp(x, n),
                *math.frexp(x),
                *math.modf(-x / 2),
            ),
            *(math.remainder(x, 2), math.ulp(x) * 1e16, (math.nextafter(x, 9) - x) * 1e16),
            *(math.comb(n + 4, n), math.comb(2, n), math.perm(n + 2, 2), math.lcm(n, 6)),
        ]

    assert_agrees("jax", compute, (V, 3), (V + 2, 4))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda a, i: a[i], "IndexError"),
        (lambda a, i: np.arange(3)[[0, -i]], "IndexError"),
        (lambda a, i: np.take(a, i), "IndexError"),
        (lambda a, i: np.linalg.inv(np.diag(a - i + 4)), "LinAlgError"),
        (lambda a, i: np.linalg.cholesky(np.diag(a - i + 1)), "LinAlgError"),
        (lambda a, i: np.uint8(1) + int(i) * 100, "OverflowError"),
        (lambda a, i: np.arange(3) ** (2 - i), "ValueError"),
        (lambda a, i: divide_strictly(a, 7 - i), "FloatingPointError"),
    ],
)
def test_numpys_errors_are_raised_when_the_program_runs(program, message):
    run = compiled("jax", program, (V, np.int64(1)))
    np.testing.assert_allclose(run(V, np.int64(1)), program(V, np.int64(1)))
    with pytest.raises(Exception, match=message):
        run(V, np.int64(7))


def divide_strictly(a, b):
    with np.errstate(divide="raise"):
        return a / b


def add_halves(a):
    whole = a.astype(int)
    whole += 0.5


@pytest.mark.parametrize(
    "program",
    [
        lambda a: a + np.ones(4),
        lambda a: a[3],
        lambda a: a[1.0],
        lambda a: a.reshape(2),
        lambda a: np.dot(a, np.ones(2)),
        lambda a: np.concatenate([a, a[None]]),
        lambda a: np.broadcast_to(a, (2, 3)).fill(0),
        lambda a: 1 if a else 0,
        add_halves,
    ],
)
def test_errors_of_shape_and_dtype_are_numpys(program):
    with pytest.raises(Exception) as eager:
        program(V)
    with pytest.raises(eager.type):
        compiled("jax", program, (V,))


@pytest.mark.parametrize(
    ("framework", "program", "message"),
    [
        ("jax", lambda a: np.ma.atleast_2d(a).sum(), "np.ma.atleast_2d.*masked array"),
        ("torch", lambda a: np.sort_complex(a), "np.sort_complex"),
        ("jax", lambda a: a.tobytes(), "tobytes"),
        ("jax", lambda a: np.sum(a, axis=a.argmax()), "np.sum.*axis"),
        ("torch", lambda a: np.polyfit(a, a, 1), "np.polyfit.*PyTorch"),
        ("tensorflow", lambda a: np.fft.fft(a), "np.fft.fft.*TensorFlow"),
    ],
)
def test_a_refusal_names_the_function(framework, program, message):
    with pytest.raises(StagingError, match=message):
        compiled(framework, program, (V,))


def test_gradients_flow_through_writes(jax):
    def energy(x):
        y = np.zeros_like(x)
        for i in range(1, len(x)):
            y[i] = np.tanh(y[i - 1] + x[i]) if x[i] > 1.5 else np.exp(-x[i])
        y[1:] += y[:-1]
        return np.sum(y**2)

    want = [(energy(V + step) - energy(V - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    gradient = jax.grad(convert(energy, numpy=True))
    with jax.enable_x64():
        for run in gradient, jax.jit(gradient), lambda x: jax.vmap(gradient)(x[None])[0]:
            np.testing.assert_allclose(run(V), want, atol=1e-6)


def test_a_scratch_array_is_copied_each_time_it_is_captured(jax):
    def reuse(x):
        scratch = np.ones(3)
        first = x * scratch, jax.numpy.dot(x, scratch)
        scratch[0] = 5
        return first[0][0], first[1], (x * scratch)[0]

    assert [float(part) for part in jax.jit(convert(reuse))(V)] == [3, 6, 15]


def test_a_staged_buffer_goes_on_to_the_framework(jax):
    def mixed(x):
        buffer = np.zeros(3)
        buffer[0] = x[0]
        buffer += x
        snapshot = jax.numpy.asarray(buffer)
        snapshot[1] = 9
        return jax.nn.relu(buffer), (buffer * x).at[0].set(0), snapshot

    np.testing.assert_array_equal(jax.jit(convert(mixed))(V), [[6, 1, 2], [0, 1, 4], [6, 9, 2]])


@pytest.mark.parametrize("table", [np.array([2**40, 1]), np.array([1e300, 1.0])])
def test_a_table_that_does_not_fit_32_bits_is_refused(jax, table):
    with pytest.raises(StagingError, match="jax_enable_x64"):
        jax.jit(convert(lambda i: table[i] > 1))(0)


def kick(v):
    v += 1


def kick_and_measure(v):
    v += 1
    return np.linalg.norm(v)


@pytest.mark.parametrize("callee", [kick, kick_and_measure])
def test_an_ambiguous_operator_in_place_is_refused(jax, callee):
    def caller(v):
        callee(v)
        return v

    with pytest.raises(StagingError, match="numpy=True"):
        jax.jit(convert(caller))(V)
    assert_agrees("jax", caller, (V,))


def test_an_operator_in_place_still_rebinds_in_jax_code(jax):
    def residual(x):
        skip = x
        x += 1
        return x * skip

    np.testing.assert_array_equal(jax.jit(convert(residual))(V), (V + 1) * V)
    np.testing.assert_allclose(jax.jit(convert(kick_and_measure))(V), np.linalg.norm(V + 1), 1e-6)


@pytest.mark.parametrize("numpy", [False, True])
def test_float_and_math_keep_a_derivative_under_grad_alone(numpy):
    jax = pytest.importorskip("jax")

    def original(x):
        return float(x) * math.exp(x) + math.floor(x) + math.sqrt(x) / 2

    with jax.enable_x64():
        slope = jax.grad(convert(original, numpy=numpy))(1.5)
        with pytest.raises(ValueError, match="math domain error"):
            jax.grad(convert(original, numpy=numpy))(-1.0)
    assert slope == pytest.approx(2.5 * math.exp(1.5) + 0.25 / math.sqrt(1.5))


@pytest.mark.parametrize(
    "program",
    [
        lambda a: a * np.matrix([1.0, 2, 3]),
        lambda a: a * np.ma.masked_array([1.0, 2, 3], [0, 1, 0]),
        lambda a: a * np.array([1, 2, 3], object),
        lambda a: np.where(a > 1, np.array(["a", "b", "c"]), "d"),
        lambda a: np.argmax(a * 1j),
        lambda a: np.histogram(a * 1j)[0],
        lambda a: np.polyfit(a, a * 1j, 1),
    ],
)
def test_arrays_and_dtypes_that_are_refused(program):
    with pytest.raises(StagingError):
        compiled("jax", program, (V,))


def test_eigenvalues_are_real_or_complex_as_in_numpy():
    pytest.importorskip("jax")
    is_complex = function(lambda m: np.iscomplexobj(np.linalg.eigvals(m)), framework="jax")
    assert [is_complex(np.array([[0.0, sign], [1, 0]])) for sign in (1, -1)] == [False, True]


def test_a_compiled_program_gives_no_runtime_warning(jax):
    def inverse(a):
        return 1 / (a - 1)

    with pytest.warns(RuntimeWarning):
        want = inverse(V)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        np.testing.assert_array_equal(function(inverse, framework="jax")(V), want)


@pytest.mark.parametrize("name", ["var", "std"])
def test_a_variance_with_an_integer_dtype_is_refused(name):
    with pytest.raises(StagingError, match=name):
        compiled("jax", lambda a: getattr(np, name)(a, dtype=int), (V,))


@pytest.mark.parametrize(
    ("name", "pole"), [("beta", (-1.0, -2.0)), ("betaln", (-2.0, 1.0)), ("poch", (np.inf, -3.0))]
)
def test_a_quotient_of_gammas_at_a_pole_is_right_or_raises(jax, name, pole):
    special = getattr(pytest.importorskip("scipy.special"), name)
    run = function(lambda pair: special(pair[0], pair[1]), framework="jax")
    for pair in itertools.product([-np.inf, -2.5, -2, -1, 0, 1, 2.5, np.inf], repeat=2):
        with contextlib.suppress(NotImplementedError):
            np.testing.assert_allclose(run(np.array(pair, float)), special(*pair), 1e-9, 1e-12)
    with pytest.raises(NotImplementedError, match="pole"):
        run(np.array(pole))


@pytest.mark.parametrize(
    ("name", "count", "matrix"),
    [("expm_frechet", 2, [[-1e9, 0], [0, -1e9]]), ("sqrtm", 1, [[0.0, 1], [0, 0]])],
)
def test_a_matrix_function_with_no_finite_result_raises(jax, name, count, matrix):
    routine = getattr(pytest.importorskip("scipy.linalg"), name)
    run = function(lambda m: routine(*[m] * count), framework="jax")
    np.testing.assert_allclose(run(np.eye(2)), routine(*[np.eye(2)] * count), atol=1e-12)
    with pytest.raises(NotImplementedError, match="so large or so singular"):
        run(np.array(matrix))


@pytest.mark.parametrize("dtype", [np.complex128, np.uint64])
def test_pytorch_raises_for_a_dtype_that_has_no_kernel(dtype):
    a = V.astype(dtype)
    run = compiled("torch", lambda a, b: a < b, (a, a))
    with pytest.raises(RuntimeError, match="not implemented for"):
        run(a, a)


def test_a_structured_array_needs_function(jax):
    def total(rows):
        return rows["mass"].sum()

    rows = np.ones(3, [("mass", float), ("count", int)])
    assert function(total, framework="jax")(rows) == 3
    with pytest.raises(StagingError):
        compiled("jax", lambda a: rows[a.argmax()]["mass"], (V,))
