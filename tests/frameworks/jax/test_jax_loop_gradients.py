"""Derivatives of loops with no bound, against those of the unconverted function.

PYTEST_DONT_REWRITE: the programs' asserts are a user's.
"""

import math

import numpy as np
import pytest

from converter import convert, set_loop_options

jax = pytest.importorskip("jax")
jnp = jax.numpy

from converter.frameworks.jax.gradients import checkpoints  # noqa: E402


def assert_close(got, want, rtol=2e-4):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=rtol, atol=1e-6), got, want)


def relax(w, y, end):
    t = 0.0
    while t < end:
        y, t = y + 0.25 * jnp.tanh(w @ y - t), t + 0.25
    return (y * y).sum()


W, Y = jnp.array([[0.3, -0.8], [0.5, 0.1]]), jnp.array([1.0, -0.5])


def in_each_lane(function, *batches):
    results = [function(*arguments) for arguments in zip(*batches, strict=True)]
    return jax.tree.map(lambda *lanes: np.stack(lanes), *results)


def test_one_program_serves_every_number_of_iterations():
    gradient = jax.jit(jax.value_and_grad(convert(relax), (0, 1))).lower(W, Y, 1.0).compile()
    for end in (0.0, 0.25, 3.0):
        assert_close(gradient(W, Y, end), jax.value_and_grad(relax, (0, 1))(W, Y, end))


@pytest.mark.parametrize("room", [4, 16])
def test_every_iteration_is_visited_once_and_in_order(room, monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_STATES", room)
    monkeypatch.setattr(checkpoints, "FEWEST_STATES", room)

    @jax.jit
    def visit_backwards(length):
        def visit(state, carried):
            return carried[0] - 1, carried[1] & (state[1] == carried[0] - 1)

        reversal = checkpoints.Reversal(
            lambda state: [state[1] + 1 < length, state[1] + 1],
            [length > 0, jnp.int32(0)],
            jax.lax.while_loop,
        )
        return reversal.fold(visit, (length, True))

    for length in [*range(300), 1023, 1024, 1025, 20_001]:
        assert visit_backwards(jnp.int32(length)) == (0, True), length


def test_a_long_loop_in_memory_that_does_not_grow():
    def decay(x, rate):
        while x[0] > 1:
            x = x * rate
        return x[0]

    x = jnp.full(4096, 7.0)
    compiled = jax.jit(jax.value_and_grad(convert(decay), 1)).lower(x, 0.5).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * x.nbytes
    for rate in (0.5, 1 - 2**-10):
        value, gradient = compiled(x, rate)
        assert_close(gradient, math.ceil(math.log(7) / -math.log(rate)) * value / rate, 1e-3)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [(jax.jacfwd, jax.jacrev), (jax.jacrev, jax.jacrev), (jax.jacrev, jax.jacfwd)],
)
def test_second_derivatives(outer, inner):
    got = jax.jit(outer(inner(convert(relax), 1), 1))(W, Y, 0.75)
    assert_close(got, jax.hessian(relax, 1)(W, Y, 0.75))


def test_lanes_that_end_at_different_times():
    ends, ys = jnp.array([0.0, 0.5, 1.5]), jnp.stack([Y, 2 * Y, -Y])
    want = in_each_lane(lambda y, end: jax.grad(relax, (0, 1))(W, y, end), ys, ends)
    converted, axes = convert(relax), (None, 0, 0)
    assert_close(jax.jit(jax.vmap(jax.grad(converted, (0, 1)), axes))(W, ys, ends), want)
    total = jax.grad(lambda w, ys: jax.vmap(converted, axes)(w, ys, ends).sum(), (0, 1))
    assert_close(jax.jit(total)(W, ys), (want[0].sum(0), want[1]))


def test_a_lane_that_has_ended_adds_no_nan():
    def f(scale, x):
        while x > 1:
            x = jnp.sqrt(x - 1) * scale
        return x

    xs = jnp.array([[0.5, 30.0], [3.0, 1.5]])
    want = in_each_lane(lambda x: jax.grad(f, (0, 1))(0.9, x), xs.ravel())
    batched = jax.vmap(jax.vmap(convert(f), (None, 0)), (None, 0))
    got = jax.jit(jax.grad(lambda *args: batched(*args).sum(), (0, 1)))(0.9, xs)
    assert_close(got, (want[0].sum(), want[1].reshape(2, 2)))


def test_a_convergence_test_that_reaches_zero_adds_no_nan():
    def f(target):
        x, error, t = jnp.zeros(2), 1.0, 0.0
        while error > 1e-3:
            new = jnp.minimum(x + 1 + jnp.sqrt(t), target)
            x, error, t = new, jnp.linalg.norm(new - x), t + 1
        return (x * x).sum()

    target = jnp.array([1.5, 2.5])
    for derivative in (jax.grad, jax.jacfwd):
        assert_close(jax.jit(derivative(convert(f)))(target), 2 * target)


def test_nested_loops_with_a_branch_a_key_and_a_check():
    def f(x, key, n):
        for i in range(n):
            key, subkey = jax.random.split(key)
            x = x * (3 + jax.random.uniform(subkey))
            assert x > 0
            while x > 1:
                x = x / 2 if i % 2 else jnp.sqrt(x) - 0.5
        return x

    arguments = 1.3, jax.random.key(0), 3
    assert_close(jax.jit(jax.grad(convert(f)))(*arguments), jax.grad(f)(*arguments))


def test_inside_scan_and_checkpoint_with_a_custom_vjp():
    @jax.custom_vjp
    def halve(x):
        return x / 2

    halve.defvjp(lambda x: (x / 2, None), lambda _, g: (g * 0.75,))

    def shrink(x):
        while x > 1:
            x = halve(x)
        return x * 5

    scanned = jax.checkpoint(lambda x, _: (convert(shrink)(x), None))
    got = jax.jit(jax.grad(lambda x: jax.lax.scan(scanned, x, length=2)[0]))(7.0)
    assert_close(got, jax.grad(lambda x: shrink(shrink(x)))(7.0))


def test_a_mapped_tangent_can_be_transposed():
    def f(x):
        while x > 1:
            x = jnp.sqrt(x) * 0.8
        return x

    @jax.custom_jvp
    def g(x):
        return convert(f)(x)

    g.defjvp(lambda primals, tangents: jax.jvp(jax.jit(convert(f)), primals, tangents))
    xs = jnp.array([0.5, 9.0])
    assert_close(jax.grad(lambda xs: jax.vmap(g)(xs).sum())(xs), in_each_lane(jax.grad(f), xs))


def test_a_large_bound_costs_no_memory():
    def f(x):
        while x[0] > 1:
            set_loop_options(maximum_iterations=10**7)
            x = x * x / 9
        return x.sum()

    x = jnp.full(100, 7.0)
    compiled = jax.jit(jax.grad(convert(f))).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**20
    assert_close(compiled(x), jax.grad(f)(x))


def test_prints_are_not_repeated(capfd):
    def f(x):
        while x > 1:
            print("x is", x)
            x = x * x / 8
        return x

    assert_close(jax.jit(jax.grad(convert(f)))(4.0), 0.5)
    jax.effects_barrier()
    assert capfd.readouterr().out == "x is 4.0\nx is 2.0\n"


def test_without_a_derivative_it_is_one_plain_while():
    text = jax.jit(convert(relax)).lower(W, Y, 1.0).as_text()
    assert text.count("stablehlo.while") == 1 and "dynamic_update_slice" not in text


def test_a_print_under_two_tests_in_a_loop(capfd):
    def halve(x):
        while x > 1:
            if x < 4:
                if x > 2:
                    print("near")
                break
            x = x / 2
        return x

    assert jax.jit(jax.grad(convert(halve)))(12.0) == 0.25
    jax.effects_barrier()
    assert capfd.readouterr().out == "near\n"
