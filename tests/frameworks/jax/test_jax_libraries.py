"""Modules of Flax and Equinox, whose methods are called by the library's own code."""

import numpy as np
import pytest

from converter import StagingError, convert

jax = pytest.importorskip("jax")
eqx = pytest.importorskip("equinox")
nn = pytest.importorskip("flax.linen")
nnx = pytest.importorskip("flax.nnx")
jnp = jax.numpy

KEY = jax.random.key(0)
INPUTS = [jnp.full(2, 9.0), jnp.full(2, -0.01)]


def shrink(x):
    for _ in range(6):
        if jnp.linalg.norm(x) < 1:
            break
        x = x / 2
    return x


def assert_same_with_gradients(loss, staged_loss, parameters, grad=jax.value_and_grad):
    for x in INPUTS:
        got, want = staged_loss(parameters, x), grad(loss)(parameters, x)
        for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6)


class EquinoxGate(eqx.Module):
    linear: eqx.nn.Linear

    def __call__(self, x, *, key=None):
        if x.sum() > 0:
            x = self.linear(x)
        return self.shrunk(x)

    def shrunk(self, x):
        return x / 4 if x[0] > 1 else x


class EquinoxModel(eqx.Module):
    layers: eqx.nn.Sequential
    gate: EquinoxGate

    def __call__(self, x):
        return jax.vmap(self.gate)(self.layers(x)[None])[0]


def test_equinox():
    gate = EquinoxGate(eqx.nn.Linear(2, 2, key=KEY))
    model = EquinoxModel(eqx.nn.Sequential([gate, eqx.nn.Lambda(shrink)]), gate)

    def loss(model, x):
        return model(x).sum()

    def eager_loss(model, x):
        return model.gate(model.layers(x)).sum()

    grad = eqx.filter_value_and_grad
    assert_same_with_gradients(eager_loss, eqx.filter_jit(grad(convert(loss))), model, grad)


def test_equinox_module_as_loop_state():
    def train(model, x):
        while (loss := jnp.sum(model(x) ** 2)) > 1e-3:
            gradients = eqx.filter_grad(lambda m: jnp.sum(m(x) ** 2))(model)
            model = eqx.apply_updates(model, jax.tree.map(lambda g: -0.1 * g, gradients))
        return model.weight, loss

    model, x = eqx.nn.Linear(2, 2, key=KEY), jnp.ones(2)
    np.testing.assert_allclose(
        eqx.filter_jit(convert(train))(model, x)[0], train(model, x)[0], 1e-4
    )


class LinenGate(nn.Module):
    def setup(self):
        self.dense = nn.Dense(2)

    def __call__(self, x):
        if self.is_initializing() or x.sum() > 0:
            x = self.dense(x)
        return shrink(x)


class LinenModel(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Sequential([LinenGate(), shrink])(x)
        dense = nn.Dense(2)
        x = dense(x)
        for _ in range(3):
            if x.sum() > 0:
                break
            x = dense(x) + 1
        return LinenGate()(x)


def test_flax_linen():
    model = LinenModel()
    parameters = model.init(KEY, INPUTS[0])

    def loss(parameters, x):
        return model.apply(parameters, x).sum()

    assert_same_with_gradients(loss, jax.jit(jax.value_and_grad(convert(loss))), parameters)
    initial = jax.jit(convert(lambda x: model.init(KEY, x)))(INPUTS[0])
    assert jax.tree.all(jax.tree.map(np.allclose, initial, parameters))
    np.testing.assert_allclose(
        jax.jit(convert(model.apply))(parameters, INPUTS[1]),
        model.apply(parameters, INPUTS[1]),
        1e-5,
    )


def test_flax_linen_mutable_collections():
    class Counter(nn.Module):
        @convert
        @nn.compact
        def __call__(self, x):
            count = self.variable("stats", "count", lambda: jnp.zeros((), int))
            if x > 0:
                count.value += 1
            return x

    variables = Counter().init(KEY, -1.0)
    apply = jax.jit(lambda x: Counter().apply(variables, x, mutable="stats")[1]["stats"]["count"])
    assert (apply(1.0), apply(-1.0)) == (1, 0)


def test_flax_linen_random_streams_are_refused_in_a_staged_loop():
    class Noisy(nn.Module):
        @convert
        def __call__(self, n):
            total = 0.0
            for _ in range(n):
                total += jax.random.normal(self.make_rng("noise"))
            return total

    with pytest.raises(StagingError, match="make_rng"):
        jax.jit(lambda n: Noisy().apply({}, n, rngs={"noise": KEY}))(2)


class NnxGate(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(2, 2, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.uses = nnx.BatchStat(jnp.zeros((), int))

    def __call__(self, x):
        if x.sum() > 0:
            x = self.dropout(self.linear(x))
            self.uses[...] += 1
        return shrink(x)


@pytest.mark.parametrize("x", INPUTS)
def test_flax_nnx(x):
    def run(model, x):
        return model(x) + model(x)

    models = [nnx.Sequential(NnxGate(nnx.Rngs(0)), NnxGate(nnx.Rngs(1))) for _ in range(2)]
    np.testing.assert_allclose(nnx.jit(convert(run))(models[0], x), run(models[1], x), rtol=1e-5)
    assert models[0].layers[0].uses[...] == models[1].layers[0].uses[...]


def test_flax_linen_cannot_make_parameters_in_a_staged_block():
    class Late(nn.Module):
        @convert
        @nn.compact
        def __call__(self, x):
            return nn.Dense(2)(x) if x.sum() > 0 else x

    with pytest.raises((StagingError, jax.errors.UnexpectedTracerError)):
        jax.jit(Late().init)(KEY, INPUTS[0])
