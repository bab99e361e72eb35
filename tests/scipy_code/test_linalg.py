"""The banded and triangular solvers of `scipy.linalg`."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
linalg = pytest.importorskip("scipy.linalg")

from scipy_calls import assert_close, assert_gradient, assert_raises_alike, assert_staged, normal  # noqa: E402

from converter import function  # noqa: E402

HAS_BANDS = "tridiagonal" in linalg.solve.__doc__


def definite(band, row):
    return band + 9 * (np.arange(len(band)) == row)[:, None]


def test_banded():
    def calls(band, b):
        return [
            linalg.solve_banded((1, 1), band[:3], b[:, 0]),
            linalg.solve_banded((1, 1), band[:3] + 1j, b),
            linalg.solve_banded((1, 2), band, b),
            linalg.solve_banded((3, 0), np.float32(band[:, :2]), np.float32(b[:2, 0])),
        ]

    assert_staged(calls, (normal(4, 9), normal(9, 2)))


def test_hermitian():
    def calls(band, b):
        return [
            linalg.solveh_banded(definite(band, 2), b),
            linalg.solveh_banded(definite(band[:2], 0), b[:, 0], lower=True),
            linalg.solveh_banded(definite(band + [[1j], [1j], [0]], 2), b[:, 0]),
        ]

    assert_staged(calls, (normal(3, 9), normal(9, 2)))


def test_triangular():
    def calls(a, b):
        return [
            [linalg.solve_triangular(a, b[:, 0], t, lower) for t in (0, "T") for lower in (0, 1)],
            linalg.solve_triangular(a + 1j, b, "C"),
            linalg.solve_triangular(a, b, lower=True, unit_diagonal=True),
        ]

    assert_staged(calls, (normal(6, 6), normal(6, 2)))


@pytest.mark.parametrize(
    "solve",
    [
        lambda a: linalg.solve_banded((1, 1), a, np.ones(3)),
        lambda a: linalg.solve_banded((2, 0), a, np.ones(3)),
        lambda a: linalg.solveh_banded(a, np.ones(3)),
        lambda a: linalg.solve_triangular(a, np.ones(3)),
    ],
)
def test_faulty_matrices(solve):
    good = definite(normal(3, 3), 2)
    assert_raises_alike(solve, (good,), (good * 0,), (good * np.nan,))


def test_gradients():
    def calls(band, b):
        return [
            linalg.solve_banded((1, 1), band[:3], b),
            linalg.solve_banded((2, 2), band, b),
            linalg.solveh_banded(definite(band, 4), b),
            linalg.solve_triangular(band + 3 * np.eye(5), b),
        ]

    assert_gradient(calls, normal(5, 5), normal(5))


@pytest.mark.parametrize("size", [3, 40])
def test_a_solution_is_in_fortran_order(size):
    def calls(a, b):
        solutions = [
            linalg.solve_triangular(a, b),
            linalg.solve_banded((1, 1), a[:3], b),
            linalg.solveh_banded(definite(a[:2], 1), b),
        ]
        return solutions, [x.ravel("K") for x in solutions]

    args = normal(size, size) + 5 * np.eye(size), normal(size, 2)
    found, expected = function(calls, framework="jax")(*args), calls(*args)
    assert_close(found, expected)
    assert [x.strides for x in found[0]] == [x.strides for x in expected[0]]


def test_overwriting():
    def calls(band, b):
        whole, strided = b[:, 0].copy(), b.copy()
        assert linalg.solve_banded((1, 1), band, whole, overwrite_b=True) is whole
        linalg.solve_triangular(band, strided[:, 0], overwrite_b=True)
        return whole, strided

    assert_staged(calls, (normal(3, 3), normal(3, 2)))


def test_only_the_assumed_part_of_a_matrix_is_read():
    def calls(a, b):
        kinds = "sym", "pos", *(["upper triangular", "tridiagonal"] if HAS_BANDS else [])
        return [
            *(linalg.solve(a, b, assume_a=kind) for kind in kinds),
            linalg.cho_solve(linalg.cho_factor(a), b),
            linalg.eigh(a, lower=False)[0],
            np.linalg.eigvalsh(a),
            np.linalg.cholesky(a),
        ]

    a, b = normal(3, 3) + 5 * np.eye(3), normal(3)
    assert_staged(calls, (a, b))
    assert_gradient(calls, a, b)


def test_eigenvectors_that_only_a_check_reads_leave_the_gradient_finite():
    def calls(a):
        if np.linalg.eigh(a)[1].sum() > 9:
            raise ValueError("too large")
        return [linalg.solve_triangular(a, a[0] + 1)]

    assert_gradient(calls, np.eye(2))
