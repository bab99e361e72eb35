"""JAX's functions on arrays of traced length, against the same functions at each static length."""

import numpy as np
import pytest

from converter import StagingError, convert, to_python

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


# Each takes a vector `x` and a count `n`. The data decide the size of a result or an operand.
SIZED_BY_DATA = {
    "delete and repeat": lambda x, n: (jnp.delete(x, n), jnp.delete(x, x > 1), jnp.repeat(x, n)),
    "unique": lambda x, n: jnp.unique(x[:n], True, True, True),
    "bincount": lambda x, n: (
        jnp.bincount((x > 0) * 2 - 1),
        jnp.bincount(x[:n] > 0),
        jnp.bincount(jnp.uint8(x[:n] > 0), x[:n]),
    ),
    "searches": lambda x, n: (jnp.trim_zeros(x), jnp.searchsorted(jnp.sort(x[:n]), x)),
    "interp": lambda x, n: [
        jnp.interp(x, jnp.arange(6.0)[: n + 1], (jnp.arange(6.0) ** 2)[: n + 1], end, end)
        for end in (None, "extrapolate")
    ],
    "ranges": lambda x, n: (
        jnp.arange(7, n, -2),
        jnp.arange(n / 2, 4),
        jnp.arange(jnp.uint8(n), 9, 2),
        jnp.linspace(x[1], 1, n),
        jnp.linspace(1, x[1], n, endpoint=False),
    ),
    "windows": lambda x, n: (
        lax.conv(x[None, None, :n], jnp.ones((1, 1, 2)), (1,), [(1, 2)]),
        jnp.split(jnp.stack([x, -x], 1)[:n], 2, axis=1),
        lax.dynamic_update_slice(jnp.concatenate([x[:3], x[x > 0]]), jnp.ones(2), (n,)),
    ),
}


@pytest.mark.parametrize("name", SIZED_BY_DATA)
def test_sizes_that_the_data_decide(name):
    program = SIZED_BY_DATA[name]
    staged = jax.jit(convert(program, capacity=16))
    for x, n in ([0, np.inf, 1, 3, -2, 0], 2), ([0] * 6, 0), ([1, np.nan, 2, 2, 0, 7], 1):
        args = jnp.float32(x), jnp.int32(n)
        assert_same(to_python(staged(*args)), program(*args))


@pytest.mark.parametrize(
    "program",
    [lambda n: jnp.arange(n / 2, 4, dtype=int), lambda n: jnp.linspace(0, 7, n, dtype=int)],
)
def test_a_traced_range_of_floats_is_not_cut_to_integers(program):
    with pytest.raises(StagingError, match="integer `dtype`"):
        jax.jit(convert(program, capacity=8))(3)
