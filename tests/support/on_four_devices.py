"""Sharded programs against the unconverted function. Needs a process with four JAX devices.

Run as a script, it prints each case's name and its outcome as JSON.
"""

import contextlib
import io
import json
import traceback

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from converter import convert, set_loop_options

ROWS = np.array([[0.5, 1], [9, 2], [100, 4], [3, 3]], np.float32)
WEIGHT = np.array([0.9, 0.6], np.float32)


def mesh(kind, shape=(4,), names=("d",)):
    return jax.make_mesh(shape, names, axis_types=(kind,) * len(shape))


def assert_close(got, want):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4), got, want)


def per_shard(function, grid=None):
    """`function(weight, row)` for each row, with one row on each shard."""
    converted = convert(function)
    return jax.shard_map(
        lambda w, rows: converted(w, rows[0])[None],
        mesh=grid or mesh(AxisType.Auto),
        in_specs=(P(), P("d")),
        out_specs=P("d"),
    )


def has_eager_gradients(function):
    def case():
        got = jax.value_and_grad(lambda w, rows: per_shard(function)(w, rows).sum(), (0, 1))
        want = jax.value_and_grad(lambda w, rows: sum(function(w, row) for row in rows), (0, 1))
        assert_close(jax.jit(got)(WEIGHT, ROWS), want(WEIGHT, jnp.asarray(ROWS)))

    return case


@has_eager_gradients
def case_a_shared_weight_in_a_branch(w, x):
    if x.sum() > 7:
        return jnp.logaddexp(w, x).sum() + jnp.linalg.norm(w * x)
    return (w * w).sum()


@has_eager_gradients
def case_a_shared_weight_in_loops(w, x):
    scale = 1.0
    assert x[0] > 0
    while x[0] > 1:
        x, scale = x * w / 2, scale * w[0]
        for value in w:
            if x[1] > value:
                x = x * value
    for _ in range(3):
        if x[1] < 0.5:
            break
        x = x * w
    return x.sum() * scale


@has_eager_gradients
def case_a_loop_that_all_shards_share_inside_a_branch(w, x):
    if x[0] > 2:
        t = 0.0
        while t < w[0]:
            x, t = jnp.sin(x * w), t + 0.5
    return x.sum()


def case_two_mesh_axes():
    def f(w, x, y):
        return ((w * x * y).sum() if x[0] > 2 else (w * y).sum()).reshape(1, 1)

    grid = mesh(AxisType.Auto, (2, 2), ("a", "b"))
    specs = {"in_specs": (P(), P("a"), P("b")), "out_specs": P("a", "b")}
    sharded, x, y = jax.shard_map(convert(f), mesh=grid, **specs), ROWS[:2], ROWS[2:]
    got = jax.jit(jax.grad(lambda w: sharded(w, x.ravel(), y.ravel()).sum()))(WEIGHT)
    assert_close(got, sum(jax.grad(lambda w: f(w, a, b).sum())(WEIGHT) for a in x for b in y))  # noqa: B023


def case_a_loop_with_a_collective():
    def f(w, x):
        while jax.lax.psum(x.sum(), "d") > 10:
            assert x[0] > 0, "not positive"
            x = x * w
        return x.sum()

    def whole(w, x):
        while x.sum() > 10:
            x = x * w
        return x.sum()

    got = jax.jit(jax.grad(lambda w: per_shard(f)(w, ROWS).sum()))(WEIGHT)
    assert_close(got, jax.grad(whole)(WEIGHT, ROWS))
    with np.testing.assert_raises_regex(Exception, "not positive"):
        jax.jit(per_shard(f))(WEIGHT, ROWS - 1).block_until_ready()


def case_prints():
    def f(w, x):
        print("first", x[0])
        print("second", x[0])
        return x.sum()

    rows = jax.device_put(ROWS, NamedSharding(mesh(AxisType.Auto), P("d")))
    for run in (per_shard(f), jax.vmap(convert(f), (None, 0))):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            jax.jit(run)(WEIGHT, rows).block_until_ready()
            jax.effects_barrier()
        lines = out.getvalue().splitlines()
        assert len(lines) == 8
        assert all(lines.index(f"first {x}") < lines.index(f"second {x}") for x in ROWS[:, 0])


@contextlib.contextmanager
def explicit():
    grid = mesh(AxisType.Explicit)
    with (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(grid):
        yield NamedSharding(grid, P("d"))


def is_right_when_explicit(function):
    def case():
        with explicit() as sharding:
            run = jax.jit(convert(function))
            results = [run(jax.device_put(ROWS, sharding), n) for n in (0, 3)]
        assert_close(results, [function(ROWS.copy(), n) for n in (0, 3)])

    return case


@is_right_when_explicit
def case_explicit_accumulator(x, n):
    total = jnp.zeros((4, 2))
    for i in range(n):
        assert x.min() > 0
        total = total + x * i
    return total


@is_right_when_explicit
def case_explicit_early_return(x, n):
    if n == 0:
        return jnp.ones((4, 2))
    for _ in range(5):
        if x.sum() < 40:
            return x
        x = x / 2
    return -x


@is_right_when_explicit
def case_explicit_item_writes(x, n):
    x[0] = 5.0
    for i in range(n):
        x[i + 1, 1] = i
        x[:, i % 2] += x[:, 0]
    return x


@is_right_when_explicit
def case_explicit_masks(x, n):
    x[x > 8] = n
    return x, x[x > 1].sum(), x[:n].sum()


@is_right_when_explicit
def case_explicit_loop_over_rows(x, n):
    total, doubled = 0, []
    for row in x:
        if row[0] > n:
            total = total + row
        doubled.append(row * 2)
    columns = [column + n for column in x.T]
    return total, jnp.stack(doubled), jnp.stack(columns)


def case_explicit_lanes():
    def f(w, x):
        while x[0] > 1:
            assert x[1] > 0, "not positive"
            x = x * w / 2
        while x[1] < 1:
            set_loop_options(maximum_iterations=20)
            x = x * 2
        return x.sum()

    lanes = jax.vmap(convert(f), (None, 0))
    want = jax.value_and_grad(lambda w: sum(f(w, row) for row in ROWS))(WEIGHT)
    with explicit() as sharding:
        rows = jax.device_put(ROWS, sharding)
        got = jax.jit(jax.value_and_grad(lambda w, x: lanes(w, x).sum()))(WEIGHT, rows)
        weight = jax.device_put(WEIGHT, sharding.update(spec=P()))
        each = jax.jit(jax.vmap(jax.grad(convert(f)), (None, 0)))(weight, rows)
    assert_close((got, np.sum(np.asarray(each), 0)), (want, want[1]))


def outcome(case):
    try:
        case()
    except Exception:
        return traceback.format_exc()
    return "passed"


if __name__ == "__main__":
    cases = {name: case for name, case in globals().items() if name.startswith("case_")}
    print(json.dumps({name: outcome(case) for name, case in cases.items()}))
