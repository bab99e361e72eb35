"""`Ref`, `checkify`, Pallas and other versions. PYTEST_DONT_REWRITE: the asserts are a user's."""

import numpy as np
import pytest

from converter import StagingError, convert, set_loop_options

jax = pytest.importorskip("jax")
jnp = jax.numpy
checkify = pytest.importorskip("jax.experimental.checkify")

needs_refs = pytest.mark.skipif(not hasattr(jax, "new_ref"), reason="This JAX has no Ref.")


def count_into(counts, values, n):
    counts[0] = 7.0
    alias = counts
    for value in values:
        if value > 0:
            alias[value] += 1
    while n > 0:
        n -= 1
        counts[...] = counts[...] * 2
        if counts[0] > 20:
            break
    return counts[1]


@needs_refs
@pytest.mark.parametrize("way", ["eager", "argument", "closure"])
def test_a_ref_is_written_in_place(way):
    values, want, got = jnp.array([1, -1, 2, 1]), np.zeros(3), jax.new_ref(jnp.zeros(3))
    converted = convert(count_into)
    run = {
        "eager": converted,
        "argument": jax.jit(converted),
        "closure": lambda ref, *rest: jax.jit(lambda *rest: converted(ref, *rest))(*rest),
    }[way]
    assert run(got, values, 5) == count_into(want, np.asarray(values), 5)
    assert got[...].tolist() == want.tolist()


def errors_of(function, *arguments):
    return checkify.checkify(function, checkify.all_checks)(*arguments)[0].get()


def guarded(a, i):
    value = a[i] if i < len(a) else -1.0
    return jnp.sqrt(value) if value >= 0 else jnp.log(value + 2)


def test_checkify_reports_only_the_side_that_is_taken():
    a, jitted = jnp.array([4.0, -5.0]), jax.jit(convert(guarded))
    assert jitted(a, 0) == 2 and "case" not in jitted.lower(a, 0).as_text()
    for function in (jitted, convert(guarded), jax.grad(jitted)):
        assert errors_of(function, a, 5) is None
        assert "nan" in errors_of(function, a, 1)


@pytest.mark.parametrize("bound", [None, 20])
def test_checkify_sees_into_loops(bound):
    def f(a, n):
        total = 0.0
        for i in range(n):
            set_loop_options(maximum_iterations=bound)
            checkify.check(total < 100, "too large")
            assert i < 10
            total += a[i]
        return total

    assert errors_of(convert(f), jnp.ones(3), 3) is None
    assert "out-of-bounds" in errors_of(convert(f), jnp.ones(3), 5)
    assert "too large" in errors_of(jax.jit(convert(f)), jnp.full(3, 60.0), 3)


def kernel(source, target):
    x, scale = source[...], 1.0
    while x.max() > 1:
        x = x / 2
    for _ in range(3):
        if x.sum() < scale:
            break
        scale = scale * 2
    if x.min() > 0:
        target[...] = x * scale
    else:
        target[...] = -x


def test_a_pallas_kernel():
    pallas = pytest.importorskip("jax.experimental.pallas")
    x, want = jnp.full((8, 128), 6.0), np.zeros((8, 128))
    kernel(np.asarray(x), want)
    got = pallas.pallas_call(convert(kernel), out_shape=x, interpret=True)(x)
    np.testing.assert_allclose(got, want)
    for_tpu = jax.jit(pallas.pallas_call(convert(kernel), out_shape=x))
    assert "tpu_custom_call" in jax.export.export(for_tpu, platforms=["tpu"])(x).mlir_module()


@jax.custom_jvp
def root(x):
    assert x > 0, "not positive"
    guess = 1.0
    while abs(guess * guess - x) > 1e-5:
        guess = (guess + x / guess) / 2
    return guess


@root.defjvp
def root_jvp(primals, tangents):
    result = root(*primals)
    return result, tangents[0] / 2 / result if result < 3 else tangents[0] * 7


@jax.custom_vjp
def clipped(x):
    return x if x > 0 else 2 * x


def clipped_backward(x, cotangent):
    if cotangent > 1:
        cotangent = 1.0 + 0 * cotangent
    return (cotangent if x > 0 else 2 * cotangent,)


clipped.defvjp(lambda x: (clipped(x), x), clipped_backward)


def test_custom_derivatives_are_converted_with_their_rules():
    def f(x):
        return clipped(x) * x + (root(x) if x > 0 else 0.0)

    xs, converted = jnp.array([-2.0, 0.25, 16.0]), convert(f)
    want = np.array([jax.value_and_grad(f)(x) for x in xs]).T
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.value_and_grad(converted)))(xs), want, 1e-4)
    np.testing.assert_allclose(jax.grad(jax.jit(converted))(16.0), want[1, 2], 1e-4)
    np.testing.assert_allclose(jax.grad(converted)(16.0), want[1, 2], 1e-4)
    np.testing.assert_allclose(jax.jit(jax.grad(convert(root)))(4.0), 0.25, 1e-4)
    with pytest.raises(Exception, match="not positive"):
        jax.jit(convert(root))(-1.0).block_until_ready()


@needs_refs
def test_a_loop_that_uses_a_ref_has_no_reverse_mode():
    def f(x):
        count = jax.new_ref(0.0)
        while x > 1:
            count[...] += 1
            x = x / 2
        return x * count[...]

    assert jax.jit(convert(f))(3.0) == f(3.0)
    with pytest.raises(ValueError, match="Reverse-mode differentiation does not work"):
        jax.jit(jax.grad(convert(f)))(3.0)


def test_a_pallas_kernel_off_the_cpu_needs_the_converters_checks_left_out(monkeypatch):
    pallas = pytest.importorskip("jax.experimental.pallas")

    def lookup(source, target):
        target[...] = source[...] * [1.0, 2.0][int(source[...].min())]

    x = jnp.ones((8, 128))
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    jax.eval_shape(pallas.pallas_call(convert(lookup, checks=False), out_shape=x), x)
    with pytest.raises(StagingError, match="A Pallas kernel cannot raise"):
        jax.eval_shape(pallas.pallas_call(convert(lookup), out_shape=x), x)


def test_an_exported_pallas_kernel_does_not_drop_an_assert():
    pallas = pytest.importorskip("jax.experimental.pallas")

    def positive(source, target):
        assert source[...].min() > 0
        target[...] = source[...]

    x = jnp.ones((8, 128))
    call = jax.jit(pallas.pallas_call(convert(positive), out_shape=x))
    with pytest.raises(StagingError, match="A Pallas kernel cannot raise"):
        jax.export.export(call, platforms=["tpu"])(x)
