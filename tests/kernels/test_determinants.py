import pytest

from converter import convert

np = pytest.importorskip("numpy")
jax = pytest.importorskip("jax")
with_64_bits = pytest.importorskip("converter.frameworks.jax.versions").with_64_bits


@pytest.mark.parametrize("size", [4, 10])
def test_the_gradient_at_a_singular_matrix_has_its_cofactors(size):
    both = jax.jit(jax.value_and_grad(convert(lambda m: np.linalg.det(m), numpy=True)))
    for column in 0, size - 1:
        regular = np.random.default_rng(column).normal(size=(size, size))
        singular, want = regular.copy(), np.zeros_like(regular)
        singular[:, column] = 0
        want[:, column] = np.linalg.det(regular) * np.linalg.inv(regular)[column]
        with with_64_bits():
            value, slopes = both(singular)
        assert value == 0
        np.testing.assert_allclose(slopes, want, atol=1e-9 * abs(want).max())
