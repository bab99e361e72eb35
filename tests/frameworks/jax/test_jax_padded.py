"""JAX's functions on arrays of traced length, against the same functions at each static length."""

import numpy as np
import pytest

from converter import convert, to_python

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

ROWS = np.float32([[0.5, 2, 1], [3, 0.25, 1.5], [1.25, 0.75, 4], [2.5, 3.5, 0.125], [9, 8, 7]])
W = np.float32([0.5, -1, 2])


@jax.custom_vjp
def clipped_gradient(x):
    return x


clipped_gradient.defvjp(lambda x: (x, None), lambda _, change: (change.clip(-0.5, 0.5),))

# Each takes `x`, which is `ROWS[:n]`, and `w`.
OPERATIONS = {
    "elementwise": lambda x, w: jnp.log(x) * w / x.shape[0],
    "reductions": lambda x, w: (x.sum(0), x.prod(), (x > 1).all(), (x * w).cumsum(0), x.sum(1)),
    "moments": lambda x, w: (x.mean(0), x.var()),
    "extremes": lambda x, w: (x.max(), (-x).argmax(0), lax.top_k(x[:, 0], 1)[0]),
    "attention": lambda x, w: jax.nn.softmax(x @ x.T, axis=-1) @ jnp.einsum("td,d->td", x, w),
    "sorts": lambda x, w: (jnp.sort(x, 0), jnp.argsort(-x[:, 1]), jnp.median(x)),
    "reshapes": lambda x, w: (x.T.reshape(-1), x.reshape(x.shape[0], 1, 3), jnp.repeat(x, 2, 0)),
    "joins": lambda x, w: (jnp.concatenate([x, w[None], x]), jnp.tile(x, (2, 1)), jnp.pad(x, 1)),
    "moves": lambda x, w: (jnp.flip(x), jnp.diff(x, axis=0), jnp.roll(x, 1, 0), jnp.tril(x @ x.T)),
    "slices": lambda x, w: (x[1:], x[::-2, 1], x[-2:, None], x[x[:, 0] > 1], x[x > 1], x[-1]),
    "gathers": lambda x, w: (jnp.take_along_axis(x, x.argsort(0), 0), jnp.asarray(w)[x.argmin(1)]),
    "scatters": lambda x, w: (
        x.at[1:].set(w),
        x.at[x > 1].mul(2),
        x.at[:, 0].add(1),
        jnp.asarray(w).at[x.argmin(1)].add(x[:, 0]),
    ),
    "custom derivatives": lambda x, w: (jax.nn.relu(x - 2), clipped_gradient(x * w)),
    "scan": lambda x, w: lax.scan(lambda total, row: (total / row + w, total), w, x),
    "gradient": lambda x, w: jax.grad(lambda w, x: jnp.sqrt(x @ w**2).sum())(w, x),
    "random": lambda x, w: x + jax.random.normal(jax.random.key(0), x.shape),
    "cholesky": lambda x, w: jnp.linalg.cholesky(x @ x.T + jnp.eye(x.shape[0])),
    "without a rule": lambda x, w: jnp.convolve(x[:, 0], w),
    "other lengths": lambda x, w: x[1:] - x[:-1],
}
#: JAX itself can run these only eagerly.
WITH_MASKS = {"slices", "scatters"}


def total(result):
    floats = [leaf for leaf in jax.tree.leaves(result, is_leaf=is_array) if leaf.dtype == "float32"]
    return sum([(leaf**2).sum() for leaf in floats])


def is_array(value):
    return hasattr(value, "dtype")


def assert_same(got, want):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert one.shape == other.shape
        np.testing.assert_allclose(one, other, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", OPERATIONS)
def test_value_and_gradient_at_every_length(name):
    operation = OPERATIONS[name]

    def program(rows, w, n):
        result = operation(rows[:n], w)
        return total(result), result

    staged = jax.jit(jax.grad(convert(program), (0, 1), has_aux=True))
    plain = jax.grad(program, (0, 1), has_aux=True)
    jitted = jax.jit(plain, static_argnums=2)
    for n in (0, 1, 3):
        rows = ROWS.copy()
        rows[n:] = np.nan
        try:
            want = plain(jnp.asarray(rows), W, n) if name in WITH_MASKS else jitted(rows, W, n)
        except (ValueError, IndexError, TypeError, ZeroDivisionError):
            with pytest.raises(Exception, match="Error"):
                jax.block_until_ready(staged(rows, W, n))
        else:
            assert_same(to_python(staged(rows, W, n)), want)
