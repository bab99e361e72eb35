import pytest

from converter import convert

np = pytest.importorskip("numpy")
jax = pytest.importorskip("jax")
with_64_bits = pytest.importorskip("converter.frameworks.jax.versions").with_64_bits


@pytest.mark.parametrize(
    ("size", "row", "scale"), [(4, 1, 1), (10, 1, 1), (4, 1e9, 1), (4, 1, 1e9)]
)
def test_the_gradient_at_a_singular_matrix_has_its_cofactors(size, row, scale):
    both = jax.jit(jax.value_and_grad(convert(lambda m: np.linalg.det(m), numpy=True)))
    for column in 0, size - 1:
        regular = np.random.default_rng(column).normal(size=(size, size))
        regular[1] *= row
        regular[:, 1] *= scale
        singular, want = regular.copy(), np.zeros_like(regular)
        singular[:, column] = 0
        want[:, column] = np.linalg.det(regular) * np.linalg.inv(regular)[column]
        with with_64_bits():
            value, slopes = both(singular)
        assert value == 0
        np.testing.assert_allclose(slopes, want, atol=1e-9 * abs(want).max())
