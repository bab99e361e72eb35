"""Products with sparse matrices."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
sparse = pytest.importorskip("scipy.sparse")

from scipy_calls import assert_close, assert_gradient, assert_staged, normal  # noqa: E402

from converter import function  # noqa: E402

DENSE = np.where(normal(5, 7) > 0.3, normal(5, 7, seed=1), 0)


@pytest.mark.parametrize("kind", "csr_array csc_matrix coo_array dia_matrix lil_array".split())
def test_products(kind):
    matrix = getattr(sparse, kind)(DENSE)

    def calls(x, y):
        results = [matrix @ x[:, 0], matrix.dot(x), y @ matrix, y[0] @ matrix, matrix.T @ y.T]
        return results + ([matrix * x, y[0] * matrix] if kind.endswith("matrix") else [])

    assert_staged(calls, (normal(7, 2), normal(3, 5) * 1j))


@pytest.mark.parametrize("size", [6, 30_000])
@pytest.mark.parametrize("kind", ["csr", "dia"])
def test_a_changed_matrix_is_noticed(size, kind):
    matrix, x = sparse.diags([1.0, -2.0], [0, 1], (size, size), kind), normal(size)

    def calls(x):
        return matrix @ x, matrix.T @ x

    compiled = function(calls, framework="jax")
    for _ in range(3):
        assert_close(compiled(x), calls(x))
    matrix.data[..., size // 2] = 7
    assert_close(compiled(x), calls(x))
    matrix.data = matrix.data * 2
    assert_close(compiled(x), calls(x))


def test_gaps_in_diagonals_do_not_spread_a_nan():
    matrix, x = sparse.csr_array(np.diag([1.0, 0, 2, 3]) + np.eye(4, k=1)), np.r_[1, np.nan, 2, 3]
    assert_staged(lambda x: (matrix @ x, x @ matrix), (x,))


def test_a_matrix_as_an_argument():
    compiled, x = function(lambda matrix, x: matrix @ x, framework="jax"), normal(7)
    for dense in DENSE, DENSE[::-1], DENSE + 1:
        assert_close(compiled(sparse.csr_array(dense), x), dense @ x)


def test_gradients():
    matrices = [each(DENSE) for each in (sparse.csr_array, sparse.csc_array, sparse.coo_array)]
    assert_gradient(lambda x: [matrix @ x for matrix in matrices], normal(7))


def test_a_changed_dictionary_of_keys_is_noticed():
    matrix = sparse.dok_array(DENSE)
    compiled = function(lambda x: matrix @ x, framework="jax")
    compiled(normal(7))
    matrix[0, 1] = 9
    assert_close(compiled(normal(7)), matrix @ normal(7))
