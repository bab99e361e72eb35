"""JAX drops a write outside its array. With an index of Python's or NumPy's, it is an error."""

import numpy as np
import pytest

from converter import convert

jax = pytest.importorskip("jax")
jnp = jax.numpy

SHAPE = 2, 3, 4
MASK = np.ones(SHAPE[:2], bool)
FORMS = {
    "after an ellipsis": lambda n: (..., n),
    "after a new axis": lambda n: (None, 0, 0, n),
    "after a mask": lambda n: (MASK, n),
    "after a listed mask": lambda n: (MASK.tolist(), n),
    "after a bool": lambda n: (True, 0, 0, n),
    "NumPy's int": lambda n: (0, 0, np.int64(n)),
    "list": lambda n: (0, 0, [0, n]),
    "tuple": lambda n: (0, 0, (0, n)),
    "array": lambda n: (0, 0, np.array([0, n])),
}


def write(x, index):
    x[index] = 1
    return x


def eagerly(index):
    return convert(write)(jnp.zeros(SHAPE), index)


def jitted(index):
    return jax.jit(lambda x: convert(write)(x, index))(jnp.zeros(SHAPE))


@pytest.mark.parametrize("run", [eagerly, jitted])
@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_the_bounds_are_numpys(form, run):
    for n in (-4, 3):
        np.testing.assert_array_equal(run(form(n)), write(np.zeros(SHAPE), form(n)))
    for n in (-5, 4):
        with pytest.raises(IndexError, match=f"index {n} is out of bounds for axis 2 with size 4"):
            run(form(n))


def beside_a_traced_mask(x, n):
    x[x[:, 0, 0] == 0, :, n] = 1
    return x


def beside_a_traced_slice(x, n):
    x[: (x[:, 0, 0] == 0).sum(), :, n] = 1
    return x


@pytest.mark.parametrize("function", [beside_a_traced_mask, beside_a_traced_slice])
def test_beside_an_index_of_traced_length(function):
    run = jax.jit(convert(function), static_argnums=1)
    np.testing.assert_array_equal(run(jnp.zeros(SHAPE), 3), function(np.zeros(SHAPE), 3))
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        run(jnp.zeros(SHAPE), 4)
